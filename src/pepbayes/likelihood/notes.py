"""What the user should know about the data: separation, overdispersion and dependent columns."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtrc, expit

from pepbayes.core.arrays import Ints
from pepbayes.core.rank import dependency_note
from pepbayes.design.design import Design
from pepbayes.errors import listing
from pepbayes.likelihood.data import Data, Units, centred, columns_of
from pepbayes.likelihood.newton import DEPENDENT, Fit, fit_columns
from pepbayes.space.model_space import ModelSpace

_MOST_COLUMNS_FITTED_AT_ONCE = 300
_NOTABLE_DISPERSION = 1.5
_DISPERSION_LEVEL = 1e-3


def full_model(data: Data, space: ModelSpace) -> Ints | None:
    """The model with every term, unless it is ruled out or so wide that it fits anything."""
    most = min(data.N / 2, _MOST_COLUMNS_FITTED_AT_ONCE)
    allowed = space.prior.max_size is None or space.prior.max_size >= space.n_free
    return np.arange(space.n_free) if allowed and len(data.x) <= most else None


def separation(data: Data, space: ModelSpace, model: Ints) -> str:
    """A sentence naming the terms of a separated model that cause its separation."""
    widths = [len(space.terms[j].columns) for j in space.kept + space.free]
    own = np.split(np.arange(1, len(data.x)), np.cumsum(widths)[:-1])
    terms = [*range(len(space.kept)), *(len(space.kept) + model[model >= 0])]

    def separates(some: list[int]) -> bool:
        columns = np.concatenate([np.zeros(1, np.int64), *(own[j] for j in some)])
        return fit_columns(data, columns, data.y).separated

    causes = alone = [j for j in terms if separates([j])]
    if not alone:
        causes = terms
        for j in reversed(terms):
            if separates(rest := [i for i in causes if i != j]):
                causes = rest
    names = listing([space.terms[(space.kept + space.free)[j]].name for j in causes])
    verb = "predicts" if len(causes) == 1 else "each predict" if alone else "together predict"
    outcomes = "zero counts" if data.poisson else "outcomes"
    return (
        f"The data show separation: {names} {verb} some {outcomes} perfectly, so the maximum "
        "likelihood estimate is infinite."
    )


def dependence(data: Data, design: Design, units: Units, count: int | None = None) -> str | None:
    """A note naming the linearly dependent ones among the first `count` rows of x, if any."""
    if data.independent:
        return None
    names = [design.columns[j - 1] for j in units.position[1:count]]
    columns = centred(data, data.x[1:count])
    if note := dependency_note(columns, names, DEPENDENT):
        return note
    if len(design.y) > len(names) >= len(data.y):
        return (
            f"The data have {len(data.y):,} distinct rows, so a model with more than "
            f"{len(data.y) - 1:,} columns besides the intercept is rank deficient and has "
            "probability 0."
        )
    return None


def on_fit(design: Design, data: Data, units: Units, space: ModelSpace, best: Ints) -> list[str]:
    """Notes on separation and overdispersion, from the full model, or else from the best."""
    full = full_model(data, space)
    model = best if full is None else full
    found = fit_columns(data, columns_of(data, model), data.y)
    notes = []
    if found.separated:
        notes.append(
            f"{separation(data, space, model)} Bayes factors stay finite. Under a PEP prior so do "
            "the coefficients, but the prior then shapes their size."
        )
    if data.poisson or design.weights.max() > 1:
        which = "best" if full is None else "full"
        notes += _overdispersion(design, units, found, which)
    return notes


def _overdispersion(design: Design, units: Units, found: Fit, which: str) -> list[str]:
    eta = found.eta[units.row]
    if design.family == "poisson":
        mean = variance = design.weights * np.exp(eta - units.log_exposure)
    else:
        mean = design.weights * expit(eta)
        variance = mean * expit(-eta)
    pearson = ((design.y - mean) ** 2 / np.maximum(variance, 1e-300)).sum()
    df = len(eta) - found.rank
    if df < 1 or pearson < _NOTABLE_DISPERSION * df:
        return []
    if chdtrc(df, pearson) > _DISPERSION_LEVEL:
        return []
    return [
        f"The data show overdispersion: the {which} model's Pearson dispersion is "
        f"{pearson / df:,.2f}, where the {design.family} family assumes 1. The evidence for "
        "terms is overstated, and intervals are too narrow."
    ]
