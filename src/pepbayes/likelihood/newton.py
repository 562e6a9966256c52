"""The supremum of a concave log-likelihood l, by Newton's method with step halving.

Under separation beta diverges while l converges, so convergence is judged on l alone.

A row with an outlying value can hold nearly all the curvature while its own fit becomes perfect.
The Newton decrement then dips to about the other rows' gradient over its distance, long before the
top. So the tolerance falls with that distance, except where the curvature is singular to rounding,
as it becomes under separation.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.cholesky import cholesky
from pepbayes.core.jit import compiled, kernel
from pepbayes.errors import DataError
from pepbayes.families.likelihood import (
    Work,
    information,
    is_separated,
    log_likelihood,
    newton_step,
    null_model,
    work_space,
)
from pepbayes.likelihood.data import Data

_MOST_STEPS = 5000  # with halvings
_LONGEST_STEP = 20.0  # or the largest coefficient, so that a distant top takes few steps
_LEAST_GRADIENT = 1e-3  # per spread, that an outlying row may not hide
_LARGEST_GUESS = 12.0
_NO_CONVERGENCE = (
    "A model's fit did not converge. Look for columns with extreme values, or that are nearly "
    "dependent, and transform or drop them."
)


def seconds_per_fit(rows: int, d: float) -> float:
    """The rough cost of a warm-started fit with d columns, judged from sizes."""
    return 1e-6 + 1e-9 * (rows * (4 + 0.6 * d + 0.05 * d * d) + 0.5 * d**3)


@compiled()
def newton(
    likelihood: Any, work: Work, columns: Ints, guess: Floats, tolerance: float, reach: float
) -> float:
    """sup l, to a `tolerance` on the Newton decrement, which is twice the distance from it.

    The search starts from `guess`, which is measured from the null model, and updates it.
    `reach` is that of `Data`.
    """
    d, beta, step, origin = len(columns), work.beta, work.step, work.origin
    hopeless = null_model(likelihood, work) - 10 - 2 * d
    for j in range(d):
        beta[j] = origin[j] + guess[columns[j]]
    strict = min(tolerance, _LEAST_GRADIENT / reach) if reach > 0 else tolerance
    singular = False
    value, decrement = -np.inf, 0.0
    for attempt in range(_MOST_STEPS):
        reached, rounding = log_likelihood(likelihood, work, columns)
        if attempt == 0 and not reached >= hopeless:
            for j in range(d):
                beta[j] = origin[j]
            continue
        # Sums of many equal terms round the same way each time, so their error grows with the rows.
        rounding *= 1 + len(work.eta) / 1000
        if not reached >= value - rounding:
            for j in range(d):
                step[j] /= 2
                beta[j] -= step[j]
            continue
        if singular and reached < value + rounding:  # no curvature guides a step, and none gains
            break
        # Close to the top, the last curvature serves and the costliest pass is saved.
        value, before = reached, decrement
        decrement = newton_step(work, d) if before > 0 else np.inf
        if decrement > min(strict, 1e-3 * before):
            information(likelihood, work, columns)
            singular = cholesky(work.factor, d) < d
            decrement = newton_step(work, d)
        if decrement <= (tolerance if singular else strict):
            value += decrement / 2
            break
        allowed, longest = _LONGEST_STEP, 0.0
        for j in range(d):
            allowed, longest = max(allowed, abs(beta[j])), max(longest, abs(step[j]))
        for j in range(d):
            step[j] *= allowed / max(allowed, longest)
            beta[j] += step[j]
    else:
        raise DataError(_NO_CONVERGENCE)
    largest = 0.0
    for j in range(d):
        largest = max(largest, abs(beta[j] - origin[j]))
    if largest < _LARGEST_GUESS:
        for j in range(d):
            guess[columns[j]] = beta[j] - origin[j]
    return value


@compiled(inline=True)
def maximise(data: Data, work: Work, columns: Ints) -> tuple[float, bool]:
    """sup l, and whether the data are separated. If not, `work` is left at the maximum."""
    value = newton(data.likelihood, work, columns, work.guesses[1], data.tolerance, data.reach)
    if is_separated(data.likelihood, work, columns, data.tolerance):
        return value, True
    for j in range(len(columns)):  # all but l changes to first order with the last step
        work.beta[j] += work.step[j]
    log_likelihood(data.likelihood, work, columns)
    return value, False


class Fit(NamedTuple):
    """One maximum likelihood fit, for callers outside the kernels."""

    value: float
    separated: bool
    beta: Floats
    eta: Floats
    factor: Floats  # the lower Cholesky factor of H
    u: Floats  # these two as in `Work`
    v: Floats


def fit_columns(data: Data, columns: Ints) -> Fit:
    """Fit the given rows of `data.x`."""
    d = len(columns)
    work = work_space(data.x, d, data.likelihood)
    value, separated = _fit_once(data, work, columns)
    return Fit(value, separated, work.beta, work.eta, np.tril(work.factor[:d, :d]), work.u, work.v)


@kernel
def _fit_once(data: Data, work: Work, columns: Ints) -> tuple[float, bool]:
    value, separated = maximise(data, work, columns)
    information(data.likelihood, work, columns)
    cholesky(work.factor, len(columns))
    return value, separated
