"""A note where a fixed delta or g moves the best model's slopes far, for their standard errors.

Slopes lose 1 / (1 + g) of their size, or about 1 / (2 + delta). Under Poisson DR, or with outlying
values, they can lose much more, so there the loss is measured on imaginary data.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import softmax
from pepbayes.likelihood.data import Data, columns_of
from pepbayes.likelihood.laplace import Laplace, information_factor
from pepbayes.likelihood.newton import fit_columns
from pepbayes.likelihood.pep.evidence import PEPEvidence, Score
from pepbayes.priors import DEFAULT_PRIORS

_NOTABLE = 0.5  # standard errors
_DATA_SETS = 16


def shrinkage_note(
    source: PEPEvidence | Score, best: Ints, random: np.random.Generator
) -> str | None:
    data, columns = source.data, columns_of(source.data, best)
    if isinstance(source, PEPEvidence):
        symbol, scales = "delta", source.powers.delta
    else:
        assert isinstance(source.rule, Laplace)
        symbol, scales = "g", source.rule.g[:1].ravel()
    # A random delta or g follows the data, and a criterion has neither.
    if len(scales) != 1 or len(columns) == 1:
        return None
    scale, found = scales[0], fit_columns(data, columns, data.y)
    if found.separated:
        return None

    if not isinstance(source, PEPEvidence):
        loss = found.beta / (1 + scale)
    elif source.rough or data.reach > 0:
        loss = found.beta - _mean_estimate(source, best, random)
    else:
        loss = found.beta / (2 + scale)
    factor = information_factor(data, columns, found.eta)
    errors = np.linalg.norm(solve_triangular(factor, np.eye(len(columns)), lower=True), axis=0)
    shifts = loss * np.sign(found.beta) / errors
    worst = 1 + shifts[1:].argmax()
    if shifts[worst] < _NOTABLE:
        return None
    percent = float(f"{100 * loss[worst] / found.beta[worst]:.2g}")
    return (
        f"With {symbol} = {scale:g} the prior shrinks a slope of the best model by about "
        f"{percent:g}%, or {shifts[worst]:,.1f} standard errors, so "
        "intervals may miss what the data alone say. For less shrinkage use "
        f"{_remedy(data, symbol, scale)}."
    )


def _mean_estimate(evidence: PEPEvidence, model: Ints, random: np.random.Generator) -> Floats:
    """The fit to (delta y + y*) / (1 + delta), averaged over the posterior of y*."""
    data, delta = evidence.data, evidence.powers.delta[0]
    quantiles = (np.arange(_DATA_SETS) + 0.5) / _DATA_SETS
    drawn = evidence.proposal(model).draw(np.zeros(_DATA_SETS, np.int64), quantiles, random)
    weights = softmax(Score(drawn, data, _DATA_SETS).by_node(model[None])[0])
    responses, columns = (delta * data.y + drawn.y) / (1 + delta), columns_of(data, model)
    return weights @ np.array([fit_columns(data, columns, z).beta for z in responses])


def _remedy(data: Data, symbol: str, scale: float) -> str:
    name = "g" if symbol == "g" else DEFAULT_PRIORS["poisson" if data.poisson else "binomial"]
    adaptive = "hyper-g" if symbol == "g" else f"{name}-hyper-delta"
    remedy = f"{adaptive!r}, which lets the data choose {symbol}"
    total, unit = (data.S, "event") if data.poisson else (data.W, "trial")
    if total > 2 * scale:
        return f"'{name}({symbol}={total:.0f})', which is worth one {unit}, or {remedy}"
    return remedy
