"""MCMC for the density exp(power l(beta)) det(H(beta))^(1/2), under any likelihood.

The second factor, Jeffreys's prior, keeps the mode finite under separation. Elliptical slice
sampling about a t law at the mode (Nishihara, Murray and Adams 2014) needs no tuning, and copes
with the long tails of that case.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.cholesky import cholesky, solve_transposed
from pepbayes.core.jit import compiled, uniform
from pepbayes.families.likelihood import Work, information, log_likelihood, work_space

_DF = 8  # of the t law
_MOST_SHRINKS = 60
_RESCALINGS_A_STEP = 8


class Slicer(NamedTuple):
    """Work space. The sampler moves u, where beta = centre + L'^-1 u."""

    work: Work
    centre: Floats
    factor: Floats  # L
    u: Floats
    direction: Floats
    trial: Floats
    tilt: Floats  # U at the centre
    random: np.ndarray
    far: Bools  # whether each row of x has a far value
    reach: float


def slicer(data: Any, d: int, random: np.ndarray, likelihood: Any = None) -> Slicer:
    """For models of up to d columns. `data` has the fields of `Data`."""
    x, near, reach = data.x, data.near, data.reach
    centre, u, direction, trial, tilt = np.zeros((5, d))
    sides = (near == 0, near > 0) if not near.all() else (slice(0),) * 2
    far, rest = (np.abs(x[:, rows]).max(axis=1, initial=0) for rows in sides)
    work, factor = work_space(x, d, likelihood), np.zeros((d, d))
    return Slicer(work, centre, factor, u, direction, trial, tilt, random, far > 10 * rest, reach)


@compiled(inline=True)
def advance(likelihood: Any, at: Slicer, columns: Ints, power: float, height: float) -> float:
    """One step from at.u, whose `log_height` is given. Returns the new one."""
    height = _slice(likelihood, at, columns, power, height)
    for j in range(len(columns)):
        for _ in range(_RESCALINGS_A_STEP * at.far[columns[j]]):
            height = _rescale(likelihood, at, columns, power, height, j)
    return height


@compiled(inline=True)
def normal(random: np.ndarray) -> float:
    """A standard normal draw."""
    return math.sqrt(-2 * math.log1p(-uniform(random))) * math.cos(2 * math.pi * uniform(random))


@compiled()
def place(at: Slicer, d: int, u: Floats) -> None:
    """Set work.beta from u."""
    beta = at.work.beta
    for j in range(d):
        beta[j] = u[j]
    solve_transposed(at.factor, d, beta)
    for j in range(d):
        beta[j] += at.centre[j]


@compiled()
def log_height(likelihood: Any, at: Slicer, columns: Ints, power: float, u: Floats) -> float:
    """The log density at u, less that of the t law."""
    work, d = at.work, len(columns)
    place(at, d, u)
    value = power * log_likelihood(likelihood, work, columns)[0]
    information(likelihood, work, columns)
    cholesky(work.factor, d)
    for j in range(d):
        value += math.log(work.factor[j, j])
    return value - log_t(u, d)


@compiled()
def log_t(u: Floats, d: int) -> float:
    """The log density of the t law, up to a constant."""
    return -(_DF + d) / 2 * math.log1p(vectorised.dot(u[:d], u[:d]) / _DF)


@compiled(inline=True)
def _rescale(
    likelihood: Any, at: Slicer, columns: Ints, power: float, height: float, j: int
) -> float:
    """A Metropolis step in the logarithm of slope j.

    A far row gives a weak slope a narrow peak at 0 beside a broad part, thousands of times wider.
    No step of one size reaches both.
    """
    d, log_factor = len(columns), (2 * uniform(at.random) - 1) * (math.log(at.reach) + 2)
    place(at, d, at.u)
    change = at.work.beta[j] * math.expm1(log_factor)
    for k in range(d):
        at.trial[k] = at.u[k] + (at.factor[j, k] * change if k <= j else 0.0)
    reached = log_height(likelihood, at, columns, power, at.trial)
    gain = reached + log_t(at.trial, d) - height - log_t(at.u, d) + log_factor
    if not math.log1p(-uniform(at.random)) < gain:
        return height
    for k in range(d):
        at.u[k] = at.trial[k]
    return reached


@compiled(inline=True)
def _slice(likelihood: Any, at: Slicer, columns: Ints, power: float, height: float) -> float:
    """One step: draw the t law's scale given u, then slice along an ellipse through u."""
    d, random, u = len(columns), at.random, at.u
    chi_square = 0.0
    for _ in range(_DF + d):
        chi_square += normal(random) ** 2
    scale = math.sqrt((_DF + vectorised.dot(u[:d], u[:d])) / chi_square)
    for j in range(d):
        at.direction[j] = scale * normal(random)
    level, angle = height + math.log1p(-uniform(random)), 2 * math.pi * uniform(random)
    low, high = angle - 2 * math.pi, angle
    for _ in range(_MOST_SHRINKS):
        for j in range(d):
            at.trial[j] = u[j] * math.cos(angle) + at.direction[j] * math.sin(angle)
        reached = log_height(likelihood, at, columns, power, at.trial)
        if reached > level:
            for j in range(d):
                u[j] = at.trial[j]
            return reached
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * uniform(random)
    return height
