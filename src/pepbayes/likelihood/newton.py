"""The fit L(z) = sup over beta of l(z; beta), by Newton's method.

    l(z; beta) = sum_i [z_i eta_i - w_i b(eta_i)],    eta = X beta

z need not be whole, and may be separated or all zero. Then beta diverges while l converges, so
convergence is judged on l alone.

A row with an outlying value can hold nearly all the curvature while its own fit becomes perfect.
The Newton decrement then dips to about the other rows' gradient over its distance, long before the
top. So the tolerance falls with that distance, except where the curvature is singular to rounding,
as it becomes under separation.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.errors import DataError
from pepbayes.likelihood.data import Data

TOLERANCE = 1e-7  # on the Newton decrement, which is twice the distance from the supremum
DEPENDENT = 1e-12  # the share of a column's sum of squares that the others must leave
CELLS = 128
_MOST_STEPS = 5000  # with halvings
_LONGEST_STEP = 20.0  # or the largest coefficient, so that a distant top takes few steps
_LEAST_GRADIENT = 1e-3  # per spread, that an outlying row may not hide
_LEAST_PIVOT = 1e-14
_LARGEST_GUESS = 12.0
_NO_CONVERGENCE = (
    "A model's fit did not converge. Look for columns with extreme values, or that are nearly "
    "dependent, and transform or drop them."
)


class Work(NamedTuple):
    """Work space for fits. After one, `beta`, `eta`, `mean`, `v` and `step` describe its end."""

    z: Floats
    eta: Floats
    mean: Floats  # w b'(eta)
    v: Floats  # w b''(eta)
    spare: Floats  # (4, rows)
    beta: Floats
    step: Floats
    gradient: Floats
    factor: Floats  # the lower Cholesky factor of the last curvature
    guesses: Floats  # (2, all columns): where earlier fits of two kinds ended
    cells: Floats  # for a rule's own sums


def work_space(data: Data, most_columns: int) -> Work:
    by_row, by_column = np.zeros((8, len(data.y))), np.zeros((3, most_columns))
    factor, guesses = np.zeros((most_columns + 3,) * 2), np.zeros((2, len(data.x)))
    (z, eta, mean, v), (beta, step, gradient) = by_row[:4], by_column
    return Work(z, eta, mean, v, by_row[4:], beta, step, gradient, factor, guesses, np.zeros(CELLS))


def seconds_per_fit(data: Data, d: float) -> float:
    """The rough cost of a warm-started fit with d columns, judged from sizes."""
    return 1e-6 + 1e-9 * (len(data.y) * (4 + 0.6 * d + 0.05 * d * d) + 0.5 * d**3)


@compiled(inline="never")
def link(data: Data, total: float) -> float:
    """The null model's intercept for a response with this total, kept inside the boundary."""
    if data.poisson:
        return math.log(max(total, 1e-9) / data.W)
    return math.log(max(total, 1e-9) / max(data.W - total, 1e-9))


@compiled(inline="never")
def cumulant(data: Data, eta: float) -> float:
    """b(eta)."""
    return math.exp(eta) if data.poisson else max(eta, 0.0) + math.log1p(math.exp(-abs(eta)))


@compiled(inline="never")
def null_fit(data: Data, total: float) -> float:
    """L_0: the null model's fit to a response with this total."""
    value = total * math.log(total / data.W) if total > 0 else 0.0
    if data.poisson:
        return value - total
    return value + ((data.W - total) * math.log1p(-total / data.W) if total < data.W else 0.0)


@compiled(inline="never")
def cholesky(factor: Floats, d: int) -> int:
    """Factorise the lower triangle in place, with floored pivots. Return the rank."""
    rank = 0
    for j in range(d):
        for k in range(j + 1):
            rest = factor[j, k]
            for i in range(k):
                rest -= factor[j, i] * factor[k, i]
            if k < j:
                factor[j, k] = rest / factor[k, k]
            else:
                rank += rest > DEPENDENT * factor[j, j]
                factor[j, j] = math.sqrt(max(rest, _LEAST_PIVOT * factor[j, j], 1e-280))
    return rank


@compiled(inline="never")
def solve_transposed(factor: Floats, d: int, values: Floats) -> None:
    """Replace values by L'^-1 values."""
    for j in range(d - 1, -1, -1):
        values[j] /= factor[j, j]
        for k in range(j):
            values[k] -= factor[j, k] * values[j]


@compiled(inline="never")
def _newton_step(work: Work, d: int) -> float:
    """Set step = H^-1 gradient, and return the decrement gradient' step."""
    decrement = 0.0
    for j in range(d):
        rest = work.gradient[j]
        for k in range(j):
            rest -= work.factor[j, k] * work.step[k]
        work.step[j] = rest / work.factor[j, j]
        decrement += work.step[j] * work.step[j]
    solve_transposed(work.factor, d, work.step)
    return decrement


@compiled(inline="source")
def _evaluate(
    data: Data, work: Work, columns: Ints, w: Floats, shift: float, pull: float
) -> tuple[float, float]:
    """The objective of `newton` and its rounding error. Sets the gradient and the weights v."""
    b, residual, eta, z, mean, v = work.spare[0], work.spare[1], work.eta, work.z, work.mean, work.v
    vectorised.combine(data.x, columns, work.beta, eta)
    vectorised.moments(data.poisson, eta, w, b, mean, v)
    linear, total_b, pulled = vectorised.dot(z, eta), vectorised.total(b), 0.0
    if pull > 0:
        theta, v_theta = work.spare[2], work.spare[3]
        for i in range(len(z)):
            theta[i] = shift + pull * eta[i]
        vectorised.moments(data.poisson, theta, data.near, b, residual, v_theta)
        pulled = vectorised.total(b)
        for i in range(len(z)):
            residual[i] = z[i] - mean[i] + pull * residual[i]
            v[i] = max(v[i] - pull * pull * v_theta[i], 0.5 * (1 - pull) * v[i])  # kept concave
    else:
        for i in range(len(z)):
            residual[i] = z[i] - mean[i]
    for j in range(len(columns)):
        work.gradient[j] = vectorised.dot(data.x[columns[j]], residual)
    return linear - total_b + pulled, 1e-13 * (abs(linear) + total_b + pulled)


@compiled(inline="never")
def newton(
    data: Data,
    work: Work,
    columns: Ints,
    w: Floats,
    guess: Floats,
    total: float,
    tolerance: float,
    shift: float,
    pull: float,
) -> float:
    """The supremum of l(work.z; beta), plus w_i b(shift + pull eta_i) in near rows if pull > 0.

    The search starts from `guess`, whose intercept is measured from that of the null model for
    a response that sums to `total`, and updates it.
    """
    d, beta, step, origin = len(columns), work.beta, work.step, link(data, total)
    for j in range(d):
        beta[j] = guess[columns[j]]
    beta[0] += origin
    hopeless = -np.inf if pull > 0 else null_fit(data, total) - 10 - 2 * d
    strict = min(tolerance, _LEAST_GRADIENT / data.reach) if data.reach > 0 else tolerance
    singular = False
    value, decrement = -np.inf, 0.0
    for attempt in range(_MOST_STEPS):
        reached, rounding = _evaluate(data, work, columns, w, shift, pull)
        if attempt == 0 and not reached >= hopeless:
            for j in range(d):
                beta[j] = origin if j == 0 else 0.0
            continue
        if not reached >= value - rounding:
            for j in range(d):
                step[j] /= 2
                beta[j] -= step[j]
            continue
        # Close to the top, the last curvature serves and the costliest pass is saved.
        value, before = reached, decrement
        decrement = _newton_step(work, d) if before > 0 else np.inf
        if decrement > min(strict, 1e-3 * before):
            vectorised.cross_products(data.x, columns, work.v, work.factor)
            singular = cholesky(work.factor, d) < d
            decrement = _newton_step(work, d)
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
    largest = abs(beta[0] - origin)
    for j in range(1, d):
        largest = max(largest, abs(beta[j]))
    if largest < _LARGEST_GUESS:
        for j in range(d):
            guess[columns[j]] = beta[j] - (origin if j == 0 else 0.0)
    return value


@compiled(inline="source")
def fit(data: Data, work: Work, columns: Ints, kind: int, tolerance: float) -> float:
    """L(work.z), started where the last fit of this kind (0 or 1) ended."""
    total = vectorised.total(work.z)
    return newton(data, work, columns, data.w, work.guesses[kind], total, tolerance, 0.0, 0.0)


@compiled(inline="never")
def blend(work: Work, share: float, first: Floats, other_share: float, other: Floats) -> None:
    """Make the response of the next fit a weighted sum of two."""
    for i in range(len(first)):
        work.z[i] = share * first[i] + other_share * other[i]


@compiled(inline="never")
def blend_near(data: Data, work: Work, share: float, rate: float) -> None:
    """Set z = share y + rate w in near rows, and z = y in far ones."""
    for i in range(len(data.y)):
        work.z[i] = share * data.y[i] + rate * data.w[i] if data.near[i] > 0 else data.y[i]


@compiled(inline="never")
def far_rows(data: Data, eta: Floats, shift: float, pull: float) -> float:
    """The sum over far rows of w_i b(shift + pull eta_i) - pull eta_i y_i."""
    value = 0.0
    for i in range(len(eta) if data.reach > 0 else 0):
        if data.near[i] == 0:
            value += data.w[i] * cumulant(data, shift + pull * eta[i]) - pull * eta[i] * data.y[i]
    return value


@compiled(inline="source")
def rank(data: Data, work: Work, columns: Ints) -> int:
    """The number of linearly independent columns."""
    if data.independent:
        return len(columns)
    vectorised.cross_products(data.x, columns, data.w, work.factor)
    return cholesky(work.factor, len(columns))


@compiled(inline="source")
def fit_likelihood(data: Data, work: Work, columns: Ints) -> tuple[float, bool]:
    """L(work.z), and whether z is separated, so that no beta attains it.

    It is separated if some direction of beta moves only rows that are fitted perfectly, at the
    edge of their range: that is, if the other rows have a lower rank.
    """
    tolerance = max(1e-8, 1e-12 * data.S)
    value = fit(data, work, columns, 1, tolerance)
    z, others, count = work.z, work.spare[0], 0
    for i in range(len(z)):
        at_edge = z[i] == 0 or (z[i] == data.w[i] and not data.poisson)
        perfect = at_edge and abs(z[i] - work.mean[i]) < 100 * tolerance
        others[i] = 0.0 if perfect else data.w[i]
        count += not perfect
    if count == len(z):
        return value, False
    vectorised.cross_products(data.x, columns, others, work.factor)
    rank_of_others = min(cholesky(work.factor, len(columns)), count)
    return value, rank_of_others < rank(data, work, columns)


class Fit(NamedTuple):
    """One fit, for callers outside the kernels."""

    value: float
    separated: bool
    rank: int
    beta: Floats
    eta: Floats


def fit_columns(data: Data, columns: Ints, z: Floats) -> Fit:
    """Fit the given rows of `data.x` to the response z."""
    work = work_space(data, len(columns))
    work.z[:] = z
    return Fit(*_fit_once(data, work, columns), work.beta, work.eta)


@kernel
def _fit_once(data: Data, work: Work, columns: Ints) -> tuple[float, bool, int]:
    value, separated = fit_likelihood(data, work, columns)
    if not separated:
        for j in range(len(columns)):
            work.beta[j] += work.step[j]
        vectorised.combine(data.x, columns, work.beta, work.eta)
    return value, separated, rank(data, work, columns)
