"""Draws from exp(power l) J, with J = det(H)^(1/2), that stay quick with many columns.

Moves are Hamiltonian, split into a rotation for the normal part and kicks for the rest (Shahbaba,
Lan, Johnson and Neal 2014). The kicks follow a stand-in that needs no H: J is taken as a power of
the likelihood times a linear tilt. Each move is then accepted on the true density.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.cholesky import cholesky, solve_lower, solve_transposed
from pepbayes.core.jit import compiled, dot, kernel, uniform
from pepbayes.families.likelihood import information, log_likelihood, newton_step
from pepbayes.likelihood.data import Data
from pepbayes.likelihood.newton import newton
from pepbayes.likelihood.sampler import Slicer, advance, log_height, log_t, normal, place

_NORMAL_ENOUGH = 0.01  # in the log density, at typical points
_ROUGH = 0.25  # from here on, slice steps help where the columns are few
_MOST_COLUMNS_SLICED = 12
_MOST_KICKS = 8
_WARM_UP = 4
_LONGEST_STEP = 5.0


@kernel
def draw_tempered(
    data: Data, at: Slicer, columns: Ints, powers: Floats, stop: Bools, out: Floats
) -> None:
    """Fill row i of `out` with a draw at powers[i]; equal powers should be adjacent."""
    likelihood, d = data.likelihood, len(columns)
    roughness = extra = height = 0.0
    for i in range(len(powers)):
        power, new = powers[i], i == 0 or powers[i] != powers[i - 1]
        if new:
            roughness, extra = _prepare(data, at, columns, power)
        if new or roughness < _NORMAL_ENOUGH:
            for j in range(d):
                at.u[j] = normal(at.random)
        if roughness >= _NORMAL_ENOUGH:
            kicks = min(1 + int(3 * math.sqrt(roughness)), _MOST_KICKS)
            slices = data.reach > 0 or (roughness > _ROUGH and d <= _MOST_COLUMNS_SLICED)
            height = _start(likelihood, at, columns, power) if new else height
            for _ in range(1 + _WARM_UP * new):
                if stop[0]:
                    return
                height = _move(likelihood, at, columns, power, extra, kicks, height)
                for _ in range(2 * slices):
                    height = advance(likelihood, at, columns, power, height)
        place(at, d, at.u)
        for j in range(d):
            out[i, j] = at.work.beta[j]


@compiled(inline=True)
def _start(likelihood: Any, at: Slicer, columns: Ints, power: float) -> float:
    """Draw at.u towards the centre while the density there is negligible; return its height.

    Under separation a normal draw can land so far out that rounding has left the density flat.
    """
    d, peak, height = len(columns), np.nan, 0.0
    for halvings in range(-1, 40):
        for j in range(d):
            at.trial[j] = 0.0 if halvings < 0 else at.u[j] / 2.0**halvings
        height = log_height(likelihood, at, columns, power, at.trial)
        peak = height if halvings < 0 else peak
        if halvings >= 0 and height + log_t(at.trial, d) > peak - 10 - 2 * d:
            break
    for j in range(d):
        at.u[j] = at.trial[j]
    return height


@compiled()
def _evaluate(likelihood: Any, at: Slicer, columns: Ints) -> tuple[float, float]:
    """l and log J at work.beta, leaving U and the factor of H there."""
    work, log_j = at.work, 0.0
    value = log_likelihood(likelihood, work, columns)[0]
    information(likelihood, work, columns)
    cholesky(work.factor, len(columns))
    for j in range(len(columns)):
        log_j += math.log(work.factor[j, j])
    return value, log_j


@compiled()
def _gradient(likelihood: Any, at: Slicer, columns: Ints) -> None:
    log_likelihood(likelihood, at.work, columns)


@compiled(inline=True)
def _prepare(data: Data, at: Slicer, columns: Ints, power: float) -> tuple[float, float]:
    """Centre the sampler. Return how far from normal the density is, and J's power of l.

    The search starts from the maximum likelihood fit, never the null: with an outlying value, J
    has a narrow spike where its slope is 0. A nearly normal density has its mean at that fit.
    """
    likelihood, work, d = data.likelihood, at.work, len(columns)
    newton(likelihood, work, columns, work.guesses[0], 1e-2, data.reach)
    for j in range(d):
        at.centre[j] = work.beta[j] + work.step[j]
    roughness, extra = _probe(likelihood, at, columns, power)
    if roughness < _NORMAL_ENOUGH and data.reach == 0:
        return roughness, extra
    _draw_back(likelihood, at, columns, power)
    _find_mode(likelihood, at, columns, power)
    roughness, extra = _probe(likelihood, at, columns, power)
    for j in range(d):
        for k in range(j + 1):
            at.factor[j, k] *= math.sqrt(1 + extra / power)
    return max(roughness, _NORMAL_ENOUGH), extra


@compiled()
def _probe(likelihood: Any, at: Slicer, columns: Ints, power: float) -> tuple[float, float]:
    """Set the factor and the tilt at the centre, and compare two pairs of opposite points."""
    work, d = at.work, len(columns)
    for j in range(d):
        work.beta[j] = at.centre[j]
    value, log_j = _evaluate(likelihood, at, columns)
    for j in range(d):
        at.tilt[j] = work.gradient[j]
        for k in range(j + 1):
            at.factor[j, k] = math.sqrt(power) * work.factor[j, k]
    roughness = fall = fall_of_j = 0.0
    for point in range(4):
        for j in range(d):
            at.trial[j] = -at.trial[j] if point % 2 else normal(at.random)
        length = math.sqrt((d + 2) / dot(at.trial, at.trial, d))
        for j in range(d):
            at.trial[j] *= length
        place(at, d, at.trial)
        there, j_there = _evaluate(likelihood, at, columns)
        roughness = max(roughness, abs(power * (there - value) + j_there - log_j + (d + 2) / 2))
        fall, fall_of_j = fall + value - there, fall_of_j + log_j - j_there
    extra = fall_of_j / fall
    return roughness if roughness < 1e3 else 1e3, min(extra, 1.0) if extra > 0 else 0.0


@compiled()
def _draw_back(likelihood: Any, at: Slicer, columns: Ints, power: float) -> None:
    """Halve the centre while the density is flat there, or gains much by it.

    Under separation the fit ends far out in the tail, where Newton's steps cannot find the mode.
    """
    work, d, last = at.work, len(columns), -np.inf
    for halvings in range(60):
        for j in range(d):
            work.beta[j] = at.centre[j] / (2 if halvings else 1)
        value, log_j = _evaluate(likelihood, at, columns)
        if halvings and not power * value + log_j > last + 1:
            return
        last = -np.inf if _is_flat(work.factor, d) else power * value + log_j
        for j in range(d):
            at.centre[j] = work.beta[j]


@compiled()
def _find_mode(likelihood: Any, at: Slicer, columns: Ints, power: float) -> None:
    """Halved Newton steps with the curvature power H. J's gradient is from differences of U."""
    work, d, gradient, step = at.work, len(columns), at.direction, at.trial
    best = -np.inf
    for j in range(d):
        step[j] = 0.0
    for _ in range(60):
        for j in range(d):
            work.beta[j] = at.centre[j] + step[j]
        value, log_j = _evaluate(likelihood, at, columns)
        if not power * value + log_j > best:
            for j in range(d):
                step[j] /= 2
            if dot(step, step, d) < 1e-8:
                return
            continue
        best = power * value + log_j
        for j in range(d):
            at.centre[j], at.tilt[j] = work.beta[j], work.gradient[j]
            gradient[j] = power * work.gradient[j]
        for k in range(d):
            _add_curvature(likelihood, at, columns, k)
        for j in range(d):
            work.gradient[j] = gradient[j] / power
        decrement, allowed, longest = power * newton_step(work, d), _LONGEST_STEP, 0.0
        for j in range(d):
            allowed, longest = max(allowed, abs(at.centre[j]) / 2), max(longest, abs(work.step[j]))
        for j in range(d):
            step[j] = work.step[j] * allowed / max(allowed, longest)
        if decrement < 0.05:
            for j in range(d):
                at.centre[j] += step[j]
            return


@compiled()
def _is_flat(factor: Floats, d: int) -> bool:
    least = np.inf
    for j in range(d):
        least = min(least, factor[j, j])
    return least < 1e-100


@compiled(inline=True)
def _add_curvature(likelihood: Any, at: Slicer, columns: Ints, k: int) -> None:
    """Add to at.direction J's part from column k of C, where C C' is the inverse of H."""
    work, d, c = at.work, len(columns), at.trial
    for j in range(d):
        c[j] = j == k
    solve_transposed(work.factor, d, c)
    longest = 1.0
    for j in range(d):
        longest = max(longest, abs(c[j]))
    b = 0.01 / longest
    for side in range(-1, 2, 2):
        for j in range(d):
            work.beta[j] = at.centre[j] + side * b * c[j]
        _gradient(likelihood, at, columns)
        for j in range(d):
            at.direction[j] -= (work.gradient[j] - at.tilt[j]) / (2 * b * b)


@compiled(inline=True)
def _kick(at: Slicer, d: int, total_power: float, size: float) -> None:
    """Change the momentum by the stand-in's gradient beyond its normal part, from work.gradient."""
    force = at.work.step
    for j in range(d):
        force[j] = total_power * (at.work.gradient[j] - at.tilt[j])
    solve_lower(at.factor, d, force)
    for j in range(d):
        at.direction[j] += size * (force[j] + at.trial[j])


@compiled()
def _move(
    likelihood: Any,
    at: Slicer,
    columns: Ints,
    power: float,
    extra: float,
    kicks: int,
    height: float,
) -> float:
    """About a quarter turn, which would make a normal draw independent of the last."""
    d, u, momentum = len(columns), at.trial, at.direction
    for j in range(d):
        u[j], momentum[j] = at.u[j], normal(at.random)
    before = height + log_t(u, d) - dot(momentum, momentum, d) / 2
    angle = math.pi * (0.35 + 0.25 * uniform(at.random)) / kicks
    for turn in range(kicks + 1):
        share = angle / 2 if turn == 0 or turn == kicks else angle
        cos, sin = math.cos(share), math.sin(share)
        for j in range(d):
            u[j], momentum[j] = cos * u[j] + sin * momentum[j], cos * momentum[j] - sin * u[j]
        if turn < kicks:
            place(at, d, u)
            _gradient(likelihood, at, columns)
            _kick(at, d, power + extra, angle)
    reached = log_height(likelihood, at, columns, power, u)
    gain = reached + log_t(u, d) - dot(momentum, momentum, d) / 2 - before
    if not math.log1p(-uniform(at.random)) < gain:
        return height
    for j in range(d):
        at.u[j] = u[j]
    return reached
