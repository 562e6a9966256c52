"""Draws of one model's coefficients, given delta and the imaginary data.

With z = (delta y + y*) / (1 + delta), their density is proportional to

    exp((1 + 1/delta) l(z; beta)) J(beta),    J = det(X' diag(w b''(eta)) X)^(1/2)

"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, kernel, uniform
from pepbayes.core.logs import pick, softmax
from pepbayes.core.parallel import stop_flag
from pepbayes.likelihood.data import columns_of, widths
from pepbayes.likelihood.newton import newton
from pepbayes.likelihood.pep.imaginary import Imaginary
from pepbayes.likelihood.pep.integral import PEPIntegral, node_chances, stratified_nodes
from pepbayes.likelihood.pep.sample import (
    Sample,
    Tilted,
    blend,
    cumulants,
)
from pepbayes.likelihood.posterior import Draws
from pepbayes.likelihood.sampler import Slicer, advance, log_height, normal, place, slicer
from pepbayes.likelihood.scoring import Score
from pepbayes.space.models import Models, distinct

_NORMAL_ENOUGH = 1e-4  # a `roughness` at which the normal law's mean is off by under 0.005 sd
_MOST_STEPS_A_DRAW = 12
_MOST_CELLS = 2**23  # of imaginary data in one batch
_LIGHT_DELTA = 50  # from here on the imaginary data hardly move the coefficients
_MODELS_FOR_NODES = 32


class Firth(NamedTuple):
    """Work space for the search for the mode."""

    z: Floats
    w: Floats  # the weights, with what J adds to them
    solved: Floats  # (columns, rows)


def draw(
    integral: PEPIntegral,
    models: Models,
    counts: Ints,
    random: np.random.Generator,
    state: np.ndarray,
) -> Draws:
    """Each model resamples some of a pool of imaginary data by omega R, then draws given them."""
    data, stop = integral.data, stop_flag()
    pool, tried_a_draw = _pool(integral, models, counts, random)
    d, n = int(widths(data.term_start, models).max()), len(data.y)
    at = slicer(data, d, state)
    room = Firth(np.zeros(n), np.zeros(n), np.zeros((d, n)))
    for model, count in zip(models, counts, strict=True):
        some = pool
        if tried_a_draw * count < len(pool.y):  # the pool is in order, so this spans it evenly
            step = len(pool.y) / (tried_a_draw * count)
            tried = ((np.arange(tried_a_draw * count) + random.random()) * step).astype(np.int64)
            some = Imaginary(*(field[tried] for field in pool))
        log_weight = Score(some, data, len(some.y)).by_node(model[None])[0]
        if stop[0]:
            return
        sets = pick(softmax(log_weight), (np.arange(count) + random.random()) / count)
        columns = columns_of(data, model)
        beta = np.zeros((count, len(columns)))
        draw_coefficients(data, at, room, columns, some, sets, stop, beta)
        yield columns, beta, some.delta[sets]


def _pool(
    integral: PEPIntegral, models: Models, counts: Ints, random: np.random.Generator
) -> tuple[Imaginary, int]:
    """Imaginary data for a batch, and how many of them a model should weigh for each draw."""
    data, delta = integral.data, integral.powers.delta
    typical = models[pick(counts, (np.arange(_MODELS_FOR_NODES) + 0.5) / _MODELS_FOR_NODES)]
    chances = np.ones(1)
    if len(delta) > 1:
        typical, position = distinct(typical)
        by_node = softmax(integral.score.by_node(typical).clip(-1e300))
        chances = node_chances(by_node[position].sum(axis=0))
    light = not integral.is_poisson_dr and len(delta) == 1 and delta[0] >= _LIGHT_DELTA
    size = 16 if light else int(np.clip(_MOST_CELLS // len(data.y), 16, 256))
    nodes, quantiles = stratified_nodes(chances, 1, size, random)
    pool = integral.proposal(models[counts.argmax()]).draw(nodes, quantiles, random)
    return pool._replace(log_weight=pool.log_weight - np.log(chances[nodes])), 4 if light else 32


@kernel
def draw_coefficients(
    data: Sample,
    at: Slicer,
    room: Firth,
    columns: Ints,
    drawn: Imaginary,
    sets: Ints,
    stop: Bools,
    out: Floats,
) -> None:
    """Fill row i of `out` with a draw given the data set sets[i]; equal sets should be adjacent."""
    d, steps, height = len(columns), 0, 0.0
    target = Tilted(data, room.z, data.w, 0.0, 0.0, 0.0)
    for i in range(len(sets)):
        delta = drawn.delta[sets[i]]
        power, new = 1 + 1 / delta, i == 0 or sets[i] != sets[i - 1]
        if new:
            blend(at.work, delta / (1 + delta), data.y, 1 / (1 + delta), drawn.y[sets[i]])
            roughness = _find_mode(data, at, room, columns, power)
            steps = min(1 + int(3 * roughness), _MOST_STEPS_A_DRAW) * (roughness > _NORMAL_ENOUGH)
        if new or steps == 0:
            for j in range(d):
                at.u[j] = normal(at.random)
            height = log_height(target, at, columns, power, at.u) if steps else 0.0
        for _ in range(4 * steps if new else steps):
            if stop[0]:
                return
            height = advance(target, at, columns, power, height)
        place(at, d, at.u)
        for j in range(d):
            out[i, j] = at.work.beta[j]


@compiled(inline=True)
def _find_mode(data: Sample, at: Slicer, room: Firth, columns: Ints, power: float) -> float:
    """Set the centre and curvature for the response work.z; return how far from normal it is.

    A far row makes J huge where its slope is nearly 0, which gives a second mode: high but narrow.
    J cancels the curvature, so a mode's mass is about exp(power l), and one is drawn by that.
    """
    work, d = at.work, len(columns)
    for i in range(len(data.y)):
        room.z[i] = work.z[i]
    log_total, roughness = -np.inf, 0.0
    for start in range(2 if data.reach > 0 else 1):
        own_roughness = _firth(data, at, room, columns, power, data.near if start else data.w)
        cumulants(data, work.eta, data.w, work.spare[0], work.spare[1], work.v)
        log_mass = power * (vectorised.dot(room.z, work.eta) - vectorised.total(work.spare[0]))
        log_total = np.logaddexp(log_total, log_mass)
        if start == 0 or uniform(at.random) < math.exp(log_mass - log_total):
            roughness = own_roughness
            for j in range(d):
                at.centre[j] = work.beta[j]
                for k in range(j + 1):
                    at.factor[j, k] = math.sqrt(power) * work.factor[j, k]
    # Leverages at the mode do not show the wall that an outlying row puts near it.
    return min(max(roughness, 0.5 if data.reach > 0 else 0.0), 1e3)


@compiled(inline=True)
def _firth(
    data: Sample, at: Slicer, room: Firth, columns: Ints, power: float, first: Floats
) -> float:
    """Find a mode, from leverages in proportion to `first`, and return its roughness.

    At the mode, J acts as h_i / 2 more events in row i, and h_i more trials, with h the leverages
    (Firth 1993). The roughness is the sum of h_i var(eta_i), about d^2 over the information.
    """
    work, d, n = at.work, len(columns), len(data.y)
    variance, leverage, roughness = work.spare[2], work.spare[3], 0.0
    for i in range(n):
        leverage[i] = d * first[i] / data.W
    for attempt in range(6):
        for i in range(n):
            work.z[i] = room.z[i] + leverage[i] / (2 * power)
            room.w[i] = data.w[i] + (0.0 if data.poisson else leverage[i] / power)
        firth = Tilted(data, work.z, room.w, vectorised.total(room.z), 0.0, 0.0)
        newton(firth, work, columns, work.guesses[0], 1e-6 / power, data.reach)
        _fill_variances(data, at, room, columns, variance)
        roughness = 0.0
        for i in range(n):
            leverage[i] = min(work.v[i] * variance[i], 1.0)
            roughness += leverage[i] * variance[i] / power
        if attempt > 0 and roughness < 0.5:
            break
    return roughness


@compiled()
def _fill_variances(data: Sample, at: Slicer, room: Firth, columns: Ints, variance: Floats) -> None:
    """x_i' H^-1 x_i for each row, from the last fit's factor of H."""
    factor = at.work.factor
    for j in range(len(columns)):
        row, x = room.solved[j], data.x[columns[j]]
        for i in range(len(row)):
            row[i] = x[i]
        for k in range(j):
            earlier, share = room.solved[k], factor[j, k]
            for i in range(len(row)):
                row[i] -= share * earlier[i]
        scale = 1 / factor[j, j]
        for i in range(len(row)):
            row[i] *= scale
            variance[i] = (variance[i] if j else 0.0) + row[i] * row[i]
