"""Draws of one model's coefficients, given delta and the imaginary data.

With z = (delta y + y*) / (1 + delta), their density is proportional to

    exp((1 + 1/delta) l(z; beta)) J(beta),    J = det(X' diag(w b''(eta)) X)^(1/2)

J keeps the mode finite under separation. Elliptical slice sampling about a t law at the mode
(Nishihara, Murray and Adams 2014) needs no tuning, and copes with the long tails of that case.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, kernel, uniform
from pepbayes.likelihood.data import Data
from pepbayes.likelihood.newton import Work, blend, cholesky, newton, solve_transposed
from pepbayes.likelihood.pep.imaginary import Imaginary

_DF = 8  # of the t law
_NORMAL_ENOUGH = 1e-4  # a `roughness` at which the normal law's mean is off by under 0.005 sd
_MOST_STEPS_A_DRAW = 12
_MOST_SHRINKS = 60
_RESCALINGS_A_STEP = 8


class Slicer(NamedTuple):
    """Work space. The sampler moves u, where beta = centre + L'^-1 u."""

    work: Work
    z: Floats
    w: Floats  # the weights, with what J adds to them
    solved: Floats  # (columns, rows)
    centre: Floats
    factor: Floats  # L
    u: Floats
    direction: Floats
    trial: Floats
    random: np.ndarray
    far: Bools  # whether each row of x has a far value


def slicer(data: Data, work: Work, random: np.ndarray) -> Slicer:
    d, n = len(work.beta), len(work.z)
    (z, w), (centre, u, direction, trial) = np.zeros((2, n)), np.zeros((4, d))
    far = np.abs(data.x[:, data.near == 0]).max(axis=1, initial=0)
    is_far = far > 10 * np.abs(data.x[:, data.near > 0]).max(axis=1, initial=0)
    return Slicer(
        work, z, w, np.zeros((d, n)), centre, np.zeros((d, d)), u, direction, trial, random, is_far
    )


@kernel
def draw_coefficients(
    data: Data, at: Slicer, columns: Ints, drawn: Imaginary, sets: Ints, stop: Bools, out: Floats
) -> None:
    """Fill row i of `out` with a draw given the data set sets[i]; equal sets should be adjacent."""
    d, steps, height = len(columns), 0, 0.0
    for i in range(len(sets)):
        delta = drawn.delta[sets[i]]
        power, new = 1 + 1 / delta, i == 0 or sets[i] != sets[i - 1]
        if new:
            blend(at.work, delta / (1 + delta), data.y, 1 / (1 + delta), drawn.y[sets[i]])
            roughness = _find_mode(data, at, columns, power)
            steps = min(1 + int(3 * roughness), _MOST_STEPS_A_DRAW) * (roughness > _NORMAL_ENOUGH)
        if new or steps == 0:
            for j in range(d):
                at.u[j] = _normal(at.random)
            height = _height(data, at, columns, power, at.u) if steps else 0.0
        for _ in range(4 * steps if new else steps):
            if stop[0]:
                return
            height = _slice(data, at, columns, power, height)
            for j in range(d):
                for _ in range(_RESCALINGS_A_STEP * at.far[columns[j]]):
                    height = _rescale(data, at, columns, power, height, j)
        _place(at, d, at.u)
        for j in range(d):
            out[i, j] = at.work.beta[j]


@compiled(inline="source")
def _find_mode(data: Data, at: Slicer, columns: Ints, power: float) -> float:
    """Set the centre and curvature for the response work.z; return how far from normal it is.

    A far row makes J huge where its slope is nearly 0, which gives a second mode: high but narrow.
    J cancels the curvature, so a mode's mass is about exp(power l), and one is drawn by that.
    """
    work, d = at.work, len(columns)
    for i in range(len(data.y)):
        at.z[i] = work.z[i]
    log_total, roughness = -np.inf, 0.0
    for start in range(2 if data.reach > 0 else 1):
        own_roughness = _firth(data, at, columns, power, data.near if start else data.w)
        vectorised.moments(data.poisson, work.eta, data.w, work.spare[0], work.mean, work.v)
        log_mass = power * (vectorised.dot(at.z, work.eta) - vectorised.total(work.spare[0]))
        log_total = np.logaddexp(log_total, log_mass)
        if start == 0 or uniform(at.random) < math.exp(log_mass - log_total):
            roughness = own_roughness
            for j in range(d):
                at.centre[j] = work.beta[j]
                for k in range(j + 1):
                    at.factor[j, k] = math.sqrt(power) * work.factor[j, k]
    # Leverages at the mode do not show the wall that an outlying row puts near it.
    return min(max(roughness, 0.5 if data.reach > 0 else 0.0), 1e3)


@compiled(inline="source")
def _firth(data: Data, at: Slicer, columns: Ints, power: float, first: Floats) -> float:
    """Climb to a mode, from leverages in proportion to `first`, and return its roughness.

    At the mode, J acts as h_i / 2 more events in row i, and h_i more trials, with h the leverages
    (Firth 1993). The roughness is the sum of h_i var(eta_i), about d^2 over the information.
    """
    work, d, n = at.work, len(columns), len(data.y)
    variance, leverage, roughness = work.spare[2], work.spare[3], 0.0
    for i in range(n):
        leverage[i] = d * first[i] / data.W
    for attempt in range(6):
        for i in range(n):
            work.z[i] = at.z[i] + leverage[i] / (2 * power)
            at.w[i] = data.w[i] + (0.0 if data.poisson else leverage[i] / power)
        newton(
            data,
            work,
            columns,
            at.w,
            work.guesses[0],
            vectorised.total(at.z),
            1e-6 / power,
            0.0,
            0.0,
        )
        _fill_variances(data, at, columns, variance)
        roughness = 0.0
        for i in range(n):
            leverage[i] = min(work.v[i] * variance[i], 1.0)
            roughness += leverage[i] * variance[i] / power
        if attempt > 0 and roughness < 0.5:
            break
    return roughness


@compiled(inline="never")
def _fill_variances(data: Data, at: Slicer, columns: Ints, variance: Floats) -> None:
    """x_i' H^-1 x_i for each row, from the last fit's factor of H."""
    factor = at.work.factor
    for j in range(len(columns)):
        row, x = at.solved[j], data.x[columns[j]]
        for i in range(len(row)):
            row[i] = x[i]
        for k in range(j):
            earlier, share = at.solved[k], factor[j, k]
            for i in range(len(row)):
                row[i] -= share * earlier[i]
        scale = 1 / factor[j, j]
        for i in range(len(row)):
            row[i] *= scale
            variance[i] = (variance[i] if j else 0.0) + row[i] * row[i]


@compiled(inline="always")
def _normal(random: np.ndarray) -> float:
    return math.sqrt(-2 * math.log1p(-uniform(random))) * math.cos(2 * math.pi * uniform(random))


@compiled(inline="never")
def _place(at: Slicer, d: int, u: Floats) -> None:
    beta = at.work.beta
    for j in range(d):
        beta[j] = u[j]
    solve_transposed(at.factor, d, beta)
    for j in range(d):
        beta[j] += at.centre[j]


@compiled(inline="never")
def _height(data: Data, at: Slicer, columns: Ints, power: float, u: Floats) -> float:
    """The log density at u, less that of the t law."""
    work, d, b = at.work, len(columns), at.work.spare[0]
    _place(at, d, u)
    vectorised.combine(data.x, columns, work.beta, work.eta)
    vectorised.moments(data.poisson, work.eta, data.w, b, work.mean, work.v)
    vectorised.cross_products(data.x, columns, work.v, work.factor)
    cholesky(work.factor, d)
    value = power * (vectorised.dot(at.z, work.eta) - vectorised.total(b))
    for j in range(d):
        value += math.log(work.factor[j, j])
    return value - _log_t(u, d)


@compiled(inline="never")
def _log_t(u: Floats, d: int) -> float:
    return -(_DF + d) / 2 * math.log1p(vectorised.dot(u[:d], u[:d]) / _DF)


@compiled(inline="source")
def _rescale(data: Data, at: Slicer, columns: Ints, power: float, height: float, j: int) -> float:
    """A Metropolis step in the logarithm of slope j.

    A far row gives a weak slope a narrow peak at 0 beside a broad part, thousands of times wider.
    No step of one size reaches both.
    """
    d, log_factor = len(columns), (2 * uniform(at.random) - 1) * (math.log(data.reach) + 2)
    _place(at, d, at.u)
    change = at.work.beta[j] * math.expm1(log_factor)
    for k in range(d):
        at.trial[k] = at.u[k] + (at.factor[j, k] * change if k <= j else 0.0)
    reached = _height(data, at, columns, power, at.trial)
    gain = reached + _log_t(at.trial, d) - height - _log_t(at.u, d) + log_factor
    if not math.log1p(-uniform(at.random)) < gain:
        return height
    for k in range(d):
        at.u[k] = at.trial[k]
    return reached


@compiled(inline="source")
def _slice(data: Data, at: Slicer, columns: Ints, power: float, height: float) -> float:
    """One step: draw the t law's scale given u, then slice along an ellipse through u."""
    d, random, u = len(columns), at.random, at.u
    chi_square = 0.0
    for _ in range(_DF + d):
        chi_square += _normal(random) ** 2
    scale = math.sqrt((_DF + vectorised.dot(u[:d], u[:d])) / chi_square)
    for j in range(d):
        at.direction[j] = scale * _normal(random)
    level, angle = height + math.log1p(-uniform(random)), 2 * math.pi * uniform(random)
    low, high = angle - 2 * math.pi, angle
    for _ in range(_MOST_SHRINKS):
        for j in range(d):
            at.trial[j] = u[j] * math.cos(angle) + at.direction[j] * math.sin(angle)
        reached = _height(data, at, columns, power, at.trial)
        if reached > level:
            for j in range(d):
                u[j] = at.trial[j]
            return reached
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * uniform(random)
    return height
