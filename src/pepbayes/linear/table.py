"""A prior as data: `BayesFactor.evaluate` as piecewise polynomials, in place of quadrature.

The fitted points include both ends, so the layer of width 1/n at rho = 1, where heavy-tailed priors
bend, cannot go unseen.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.core.piecewise import Pieces, piecewise, value_at
from pepbayes.linear.bayes_factor import BayesFactor

LOG_BF, LOG_T, LOG_T_SQUARED = range(3)
WIDTH, RHO = range(2)

_NARROWEST = 1e-7  # over n: a piece this narrow can differ from the quadrature only by rounding


class BayesFactorTable(NamedTuple):
    """Its rows are widths, its variable is log rho, and its functions LOG_BF to LOG_T_SQUARED."""

    pieces: Pieces
    most_width: int
    least_rho: float
    n: int
    asked: Floats  # the largest WIDTH and least RHO that were looked up beyond those two


def tabulate(bayes_factor: BayesFactor, most_width: int, least_rho: float) -> BayesFactorTable:
    """The table for widths 0 to `most_width` and rho from `least_rho` to 1."""
    n = bayes_factor.n
    least_rho = min(least_rho * (1 - 1e-9), 1 - 0.1 / n)

    def values(width: Ints, log_rho: Floats) -> Floats:
        return bayes_factor.evaluate(width[:, None], np.exp(log_rho)).transpose(0, 2, 1)

    span, allowed = (math.log(least_rho), 0.0), partial(tolerance, n=n)
    pieces = piecewise(values, most_width + 1, span, allowed, _NARROWEST / n)
    return BayesFactorTable(pieces, int(most_width), least_rho, n, np.array([0.0, 1.0]))


def tolerance(values: Floats, n: float) -> Floats:
    """What an approximation to these values (last axis) may be off by, rounding of rho included."""
    return 5e-9 + 1e-13 * np.abs(values).max(axis=-1) + 1e-15 * n


@compiled(inline=True)
def look_up(table: BayesFactorTable, width: int, rho: float, which: int) -> float:
    """One of LOG_BF, LOG_T and LOG_T_SQUARED."""
    if width > table.most_width:
        table.asked[WIDTH], width = max(table.asked[WIDTH], 1.0 * width), table.most_width
    if rho < table.least_rho:
        table.asked[RHO], rho = min(table.asked[RHO], rho), table.least_rho
    return value_at(table.pieces, width, math.log(min(rho, 1.0)), which)


@kernel
def fill_values(table: BayesFactorTable, rho: Floats, out: Floats) -> None:
    """out[width, which, i] is the value at rho[width, i]."""
    for width in range(len(out)):
        for which in range(out.shape[1]):
            for i in range(out.shape[2]):
                out[width, which, i] = look_up(table, width, rho[width, i], which)


@kernel
def fill_crossings(table: BayesFactorTable, log_bf: float, rho: Floats) -> None:
    """For each width, a rho from which on the log Bayes factor is below `log_bf`; 2 if none is."""
    for width in range(len(rho)):
        low, high = table.least_rho, 1.0
        for _ in range(40):
            middle = math.sqrt(low * high)
            if look_up(table, width, middle, LOG_BF) < log_bf:
                high = middle
            else:
                low = middle
        rho[width] = high if look_up(table, width, high, LOG_BF) < log_bf else 2.0
