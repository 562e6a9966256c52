"""Bayes factors of a whole vector of models, without a logarithm or an exponential.

A model whose Bayes factor is below `tolerance` times the sum of all weights (prior times Bayes
factor) is skipped. Prior weights add to one at most, so the skipped models hold at most that share
of the posterior. The rest lie in a narrow window of rho for each width. There the 64th root of the
Bayes factor is a short polynomial in z = (rho - c)/(rho + c), checked against the table. The few
models outside a window are looked up in the table one by one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import Lanes
from pepbayes.core.piecewise import Interpolation
from pepbayes.linear import table as tables
from pepbayes.linear.staged import StagedTable
from pepbayes.linear.tree.stages import StagePath, new_path
from pepbayes.linear.tree.tail import TAIL

_DEGREE = 12
_SQUARINGS = 6
_CHARGE_POINTS = 64
_MOST_LOG_CHARGE = 20.0
_INTERPOLATION = Interpolation(_DEGREE)

CUT, REACH, LOW, HIGH, CENTRE, TAIL_LOW, CHARGE = range(7)


class WeightApproximation(NamedTuple):
    """What is known before a batch is walked. Weights are in units of e^log_unit.

    `limits` has a row for each width. From rho = CUT on, a model is skipped; from REACH on, so is
    every wider one. The window runs from LOW to HIGH, and CENTRE is its c. From TAIL_LOW
    on, a model of this width or up to `TAIL` more is either skipped or in its window. In any
    window, one more column multiplies the Bayes factor at the same rho by CHARGE at most.
    """

    table: tables.BayesFactorTable
    limits: Floats
    coefficients: Floats  # (widths, LOG_BF .. LOG_T_SQUARED, degree + 1)
    singles: Floats  # the same in single precision
    single_error: float  # the relative error of a tail that is weighed in it
    log_unit: float


class PruningBounds(NamedTuple):
    """Where Bayes factors matter, in logs and relative to the sum of all weights."""

    table: tables.BayesFactorTable
    log_least: float  # below this they are negligible
    log_most: float  # above this there are very few
    skips: bool
    allowance: float  # the further mass that each task may skip
    single_error: float
    staged: tuple[StagedTable, Ints, Ints] | None = None  # the first arguments of `new_path`

    def stage_path(self, log_total: float) -> StagePath | None:
        """For one task's walk, if there are several stages."""
        log_least_bf = log_total + self.log_least if self.skips else -np.inf
        return new_path(*self.staged, log_least_bf) if self.staged else None


def approximate_weights(
    bounds: PruningBounds, log_total: float, moments: bool = False
) -> WeightApproximation:
    """Fit the windows, given a lower bound on the log of the sum of all weights."""
    table = bounds.table
    widths, functions = table.most_width + 1, 3 if moments else 1
    high, low = np.empty((2, widths))
    tables.fill_crossings(table, log_total + bounds.log_least, high)
    tables.fill_crossings(table, log_total + bounds.log_most, low)
    cut = high if bounds.skips else np.full(widths, 2.0)
    high = np.minimum(high, 1.0)
    low = np.minimum(low, high)
    values = np.empty((widths, functions, len(_INTERPOLATION.points)))
    for _ in range(40):
        centre = np.sqrt(low * high)
        radius = np.maximum((high - centre) / (high + centre), 1e-15)
        z = radius[:, None] * _INTERPOLATION.points
        tables.fill_values(table, centre[:, None] * (1 + z) / (1 - z), values)
        tolerance = 4 * tables.tolerance(values, table.n)
        values[:, tables.LOG_BF] -= log_total
        roots = np.exp(np.clip(values, -700, 700) / 2**_SQUARINGS)
        coefficients, error = _INTERPOLATION.fit(roots)
        poor = (2**_SQUARINGS * error > tolerance * roots.min(axis=-1)).any(axis=1)
        if not poor.any():
            break
        low = np.where(poor, low * (high / low) ** 0.25, low)
    coefficients /= radius[:, None, None] ** np.arange(_DEGREE + 1)
    high = np.where(poor | (values[:, tables.LOG_BF].max(axis=1) > 600), 0, high * (1 + 1e-15))
    reach = np.maximum.accumulate(cut[::-1])[::-1]
    covered_from = np.append(np.where(high >= np.minimum(cut, 1), low, np.inf), np.zeros(TAIL))
    tail_low = np.max([covered_from[i : i + widths] for i in range(TAIL + 1)], axis=0)
    limits = np.column_stack([cut, reach, low, high, centre, tail_low, _charges(table, low, high)])
    singles: Any = coefficients.clip(-1e30, 1e30).astype(np.float32)
    return WeightApproximation(table, limits, coefficients, singles, bounds.single_error, log_total)


def _charges(table: tables.BayesFactorTable, low: Floats, high: Floats) -> Floats:
    """The ratio is smooth in rho, so a margin covers what lies between the points of a grid."""
    values = np.empty((len(low), 1, _CHARGE_POINTS))
    grid = np.geomspace(low.min(), min(max(high.max(), low.max()), 1.0), _CHARGE_POINTS)
    tables.fill_values(table, np.tile(grid, (len(low), 1)), values)
    steps = np.diff(values[:, 0], axis=0)
    margin = np.abs(np.diff(steps, axis=1)).max(axis=1)
    # From width 0 the ratio is a whole Bayes factor. One too large to use must not be capped.
    log_charge = np.append(steps.max(axis=1) + margin, -np.inf)
    return np.exp(np.where(log_charge < _MOST_LOG_CHARGE, log_charge, np.inf))


@compiled(inline=True)
def in_window(approx: WeightApproximation, width: int, z: Lanes, which: int) -> Lanes:
    """The exponential of one of the table's functions; the Bayes factor is over e^log_unit."""
    return from_root(root(approx.coefficients[width, which], z))


@compiled(inline=True)
def root(c: Floats, z: Lanes) -> Lanes:
    """The 64th root of `in_window`, from the coefficients, in their precision and that of z."""
    square = z * z
    even, odd = square * c[_DEGREE] + c[_DEGREE - 2], square * c[_DEGREE - 1] + c[_DEGREE - 3]
    even = even * square + c[_DEGREE - 4]
    for power in range(_DEGREE - 6, -1, -2):  # two chains, which the processor runs side by side
        even, odd = even * square + c[power], odd * square + c[power + 1]
    return even + z * odd


@compiled(inline=True)
def from_root(value: Lanes) -> Lanes:
    """The 64th power."""
    for _ in range(_SQUARINGS):
        value = value * value
    return value
