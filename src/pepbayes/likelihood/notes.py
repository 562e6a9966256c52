"""What the user should know about the data: separation and strong shrinkage."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from pepbayes.core.arrays import Floats, Ints
from pepbayes.design.design import Design
from pepbayes.errors import listing
from pepbayes.families.base import Family
from pepbayes.likelihood.data import Data, Units, columns_of
from pepbayes.likelihood.newton import Fit, fit_columns
from pepbayes.space.model_space import ModelSpace

_MOST_COLUMNS_FITTED_AT_ONCE = 300
_NOTABLE_SHRINKAGE = 0.5  # standard errors


def full_model(data: Data, space: ModelSpace) -> Ints | None:
    """The model with every term, unless it is ruled out or so wide that it fits anything."""
    most = min(data.N / 2, _MOST_COLUMNS_FITTED_AT_ONCE)
    allowed = space.prior.max_size is None or space.prior.max_size >= space.n_free
    return np.arange(space.n_free) if allowed and len(data.x) <= most else None


def separation(data: Data, space: ModelSpace, family: Family, model: Ints) -> str:
    """A sentence naming the terms of a separated model that cause its separation."""
    widths = [len(space.term_columns[j]) for j in space.kept + space.free]
    own = np.split(np.arange(family.n_nuisance, len(data.x)), np.cumsum(widths)[:-1])
    terms = [*range(len(space.kept)), *(len(space.kept) + model[model >= 0])]

    def separates(some: list[int]) -> bool:
        columns = np.concatenate([np.arange(family.n_nuisance), *(own[j] for j in some)])
        return fit_columns(data, columns).separated

    causes = alone = [j for j in terms if separates([j])]
    if not alone:
        causes = terms
        for j in reversed(terms):
            if separates(rest := [i for i in causes if i != j]):
                causes = rest
    names = listing([space.terms[(space.kept + space.free)[j]].name for j in causes])
    verb = "predicts" if len(causes) == 1 else "each predict" if alone else "together predict"
    return (
        f"The data show {family.separation}: {names} {verb} some {family.extremes} perfectly, so "
        "the maximum likelihood estimate is infinite."
    )


def assumptions(design: Design, data: Data, units: Units, model: Ints, found: Fit) -> list[str]:
    """The family's review of one model's fit."""
    if not len(columns := columns_of(data, model)[units.n_nuisance :]):
        return []
    names = np.array([term.name for term in design.terms for _ in term.columns])
    own = names[units.position[columns] - 1]
    terms = {str(name): columns[own == name] for name in np.unique(own)}
    beta = found.beta[units.n_nuisance :][np.argsort(own, kind="stable")]
    return design.family.review(data.likelihood, design.response, beta, terms)


def shrinkage(design: Design, found: Fit, symbol: str, scale: float, loss: Floats) -> str | None:
    """Where a fixed delta or g takes `loss` from the slopes, which is much for their errors."""
    inverse = solve_triangular(found.factor, np.eye(len(loss)), lower=True)
    shifts = loss * np.sign(found.beta) / np.linalg.norm(inverse, axis=0)
    family, response = design.family, design.response
    worst = family.n_nuisance + shifts[family.n_nuisance :].argmax()
    if shifts[worst] < _NOTABLE_SHRINKAGE:
        return None
    name = "g" if symbol == "g" else family.published_prior
    adaptive = "hyper-g" if symbol == "g" else f"{name}-hyper-delta"
    remedy = f"{adaptive!r}, which lets the data choose {symbol}"
    if (total := family.sample_size(family.discounted(response))) > 2 * scale:
        remedy = f"'{name}({symbol}={total:.0f})', which is worth one {family.unit}, or {remedy}"
    percent = float(f"{100 * loss[worst] / found.beta[worst]:.2g}")
    return (
        f"With {symbol} = {scale:g} the prior shrinks a slope of the best model by about "
        f"{percent:g}%, or {shifts[worst]:,.1f} standard errors, so "
        f"intervals may miss what the data alone say. For less shrinkage use {remedy}."
    )
