"""The deterministic score: one fit for each delta, with X'y* given s integrated as a Gaussian.

With s1 the mean of s under the null table, the fit L to z = (delta y + s1 w/W) / (1 + delta) gives

    S1 = sum z_i,    m = sum w_i eta_i / W,    Q = sum w_i (eta_i - m)^2
    gain(s) = (1 + 1/delta)(L - L_0(S1)) + (s - s1)(m - link(S1)) / delta
              + v(s) Q (1 + delta) / (2 delta^2 (2 + delta))
    m(y) ~ sum of exp(base(delta, s) + clip(gain, 0, L(y) - L_0(S))) (2 + delta)^(-k/2)

where v(s) is the variance of one trial or unit of exposure given s.

No Gaussian describes a far row, whose y* must nearly equal its y for a slope to survive. There
z = y, the row is left out of m and Q, and the gain gets log E exp((y* - y) t) under the null
model at s, with t = (eta - link(S1)) / (1 + delta).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.core.logs import softmax
from pepbayes.families.likelihood import CELLS, Work
from pepbayes.likelihood import scoring
from pepbayes.likelihood.pep.null import Powers, null_table
from pepbayes.likelihood.pep.sample import (
    TOLERANCE,
    Sample,
    blend,
    blend_near,
    cumulant,
    far_rows,
    fit,
    link,
    null_fit,
)

_TOLERANCE_IN_A_SUM = 1e-5  # over many nodes; its error is far below that of the Gaussian


class Deterministic(NamedTuple):
    """The rule, by node of delta and then by cell of s."""

    delta: Floats
    s1: Floats
    s: Floats
    base: Floats
    v: Floats


def table(data: Sample, nodes: Powers) -> Deterministic:
    s, base = null_table(data, nodes, CELLS if data.poisson else CELLS // 2)
    s1 = np.clip((softmax(base) * s).sum(axis=1), 0.5, np.inf if data.poisson else data.W - 0.5)
    v = s / data.W if data.poisson else s / data.W * (data.W - s) / (data.W - 1)
    return Deterministic(nodes.delta, s1, s, base, v)


@compiled()
def _far_gain(data: Sample, eta: Floats, pull: float, origin: float, a: float) -> float:
    """log E exp((y* - y) t) over the far rows, if y* has the natural parameter a; at most 0."""
    value, flat = far_rows(data, eta, a - pull * origin, pull), cumulant(data, a)
    for i in range(len(eta)):
        if data.near[i] == 0:
            value -= data.w[i] * flat - pull * origin * data.y[i]
    return min(value, 0.0)


@implements(scoring.log_evidence, Deterministic)
def _score(
    rule: Deterministic, data: Sample, work: Work, columns: Ints, node: int, memo: Floats
) -> float:
    delta, s1, s, v = rule.delta[node], rule.s1[node], rule.s[node], rule.v[node]
    pull = 1 / (1 + delta)
    blend_near(data, work, delta * pull, s1 / data.W * pull)
    S1 = vectorised.total(work.z)
    tolerance = TOLERANCE if len(rule.delta) == 1 else _TOLERANCE_IN_A_SUM
    # Slopes are nearly in proportion to the real data's share of z, so that gives the next guess.
    for column in columns:
        work.guesses[0, column] *= delta * pull
    L = fit(data, work, columns, 0, tolerance * min(delta, 1.0))
    for column in columns:
        work.guesses[0, column] /= delta * pull
    origin, near = link(data, S1), vectorised.total(data.near) if data.reach > 0 else data.W
    m = vectorised.dot(data.near, work.eta) / near if near > 0 else origin
    level = (1 + 1 / delta) * (L - null_fit(data, S1))
    slope = (m - origin) / delta
    bend = vectorised.spread(work.eta, data.near, m) * (1 + delta) / (2 * delta**2 * (2 + delta))

    gain, highest = work.cells, 0.0
    for i in range(len(s)):
        gain[i] = level + (s[i] - s1) * slope + v[i] * bend
        if near < data.W:
            gain[i] += _far_gain(data, work.eta, pull, origin, link(data, s[i]))
        highest = max(highest, gain[i])
    # l(y) at this fit is a floor under L(y), and mostly shows that the cap needs no fit.
    cap = (
        L
        + vectorised.dot(data.y, work.eta)
        - vectorised.dot(work.z, work.eta)
        - null_fit(data, data.S)
    )
    if highest > cap:
        if math.isnan(memo[0]):
            blend(work, 1.0, data.y, 0.0, data.y)
            memo[0] = fit(data, work, columns, 1, TOLERANCE) - null_fit(data, data.S)
        cap = memo[0]
    for i in range(len(s)):
        gain[i] = rule.base[node, i] + max(min(gain[i], cap), 0.0)
    return vectorised.log_sum_exp(gain) - (len(columns) - 1) / 2 * math.log(2 + delta)
