"""A prior as data: `BayesFactor.evaluate` as piecewise polynomials, in place of quadrature.

For each width the variable is log rho. A piece is halved until its polynomial has converged and
matches the quadrature at points that were not used to fit it. The fitted points include both ends,
so the layer of width 1/n at rho = 1, where heavy-tailed priors bend, cannot go unseen.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.linear.bayes_factor import BayesFactor

LOG_BF, LOG_T, LOG_T_SQUARED = range(3)


class Interpolation:
    """Polynomials of one degree on [-1, 1], from values at the Chebyshev points and test points."""

    def __init__(self, degree: int) -> None:
        nodes = -np.cos(np.pi * np.arange(degree + 1) / degree)
        tests = -np.cos(np.pi * np.array([0.5, degree // 2 - 0.5, degree - 0.5]) / degree)
        self.points = np.concatenate([nodes, tests])
        self._to_chebyshev = np.linalg.inv(chebyshev.chebvander(nodes, degree)).T
        self._at_tests = chebyshev.chebvander(tests, degree).T
        self._to_powers = np.zeros((degree + 1, degree + 1))
        for i, unit in enumerate(np.eye(degree + 1)):
            self._to_powers[i, : i + 1] = chebyshev.cheb2poly(unit)

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """From values at `points` (last axis): coefficients of 1, x, x^2, ..., and the error."""
        nodes, level = len(self._to_powers), values[..., :1]
        series = (values[..., :nodes] - level) @ self._to_chebyshev
        missed = np.abs(series @ self._at_tests + level - values[..., nodes:]).max(axis=-1)
        series[..., :1] += level
        return series @ self._to_powers, np.maximum(missed, np.abs(series[..., -1]))


_DEGREE = 15
_INTERPOLATION = Interpolation(_DEGREE)
_NARROWEST = 1e-7  # over n: a piece this narrow can differ from the quadrature only by rounding


class BayesFactorTable(NamedTuple):
    """Width w has the pieces first[w]:first[w + 1], by rising rho."""

    first: Ints
    start: Floats  # log rho
    stretch: Floats  # 2 / the piece's length
    coefficients: Floats  # (pieces, LOG_BF .. LOG_T_SQUARED, degree + 1)
    least_rho: float
    n: int


def tabulate(bayes_factor: BayesFactor, most_width: int, least_rho: float) -> BayesFactorTable:
    """The table for widths 0 to `most_width` and rho from `least_rho` to 1."""
    n = bayes_factor.n
    least_rho = min(least_rho * (1 - 1e-9), 1 - 0.1 / n)
    count = math.ceil(-math.log(least_rho) / 3)
    width = np.repeat(np.arange(most_width + 1), count)
    radius = np.full(len(width), -math.log(least_rho) / count / 2)
    start = -2 * radius * (1 + np.arange(len(width)) % count)
    pieces = []
    while len(width):
        log_rho = start[:, None] + radius[:, None] * (1 + _INTERPOLATION.points)
        values = bayes_factor.evaluate(width[:, None], np.exp(log_rho)).transpose(0, 2, 1)
        coefficients, error = _INTERPOLATION.fit(values)
        good = (error <= tolerance(values, n)).all(axis=1) | (radius < _NARROWEST / n)
        pieces.append((width[good], start[good], radius[good], coefficients[good]))
        width, radius = np.repeat(width[~good], 2), np.repeat(radius[~good] / 2, 2)
        start = np.repeat(start[~good], 2) + radius * np.resize([0, 2], len(width))
    width, start, radius, coefficients = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((start, width))
    first = np.searchsorted(width[order], np.arange(most_width + 2))
    return BayesFactorTable(
        first, start[order], 1 / radius[order], coefficients[order], least_rho, n
    )


def tolerance(values: Floats, n: float) -> Floats:
    """What an approximation to these values (last axis) may be off by, rounding of rho included."""
    return 5e-9 + 1e-13 * np.abs(values).max(axis=-1) + 1e-15 * n


@compiled(inline="always")
def look_up(table: BayesFactorTable, width: int, rho: float, which: int) -> float:
    """One of LOG_BF, LOG_T and LOG_T_SQUARED."""
    log_rho = math.log(min(max(rho, table.least_rho), 1.0))
    piece, last = table.first[width], table.first[width + 1] - 1
    while piece < last:
        half = (piece + last + 1) >> 1
        if log_rho < table.start[half]:
            last = half - 1
        else:
            piece = half
    x = (log_rho - table.start[piece]) * table.stretch[piece] - 1
    even = odd = 0.0
    for power in range(_DEGREE, 0, -2):  # two chains, which the processor runs side by side
        odd = odd * (x * x) + table.coefficients[piece, which, power]
        even = even * (x * x) + table.coefficients[piece, which, power - 1]
    return even + x * odd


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
