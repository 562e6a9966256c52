"""The deterministic score: one fit for each delta, with X'y* given s integrated as a Gaussian.

With s1 the mean of s under the null table, the fit L to z = (delta y + s1 w/W) / (1 + delta) gives

    S1 = sum z_i,    m = sum w_i eta_i / W,    Q = sum w_i (eta_i - m)^2
    gain(s) = (1 + 1/delta)(L - L_0(S1)) + (s - s1)(m - link(S1)) / delta
              + v(s) Q (1 + delta) / (2 delta^2 (2 + delta))
    m(y) ~ sum of exp(base(delta, s) + clip(gain, 0, L(y) - L_0(S))) (2 + delta)^(-k/2)

where v(s) is the variance of one trial or unit of exposure given s.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.arrays import Floats, Ints
from pepbayes.glm import rows, scoring
from pepbayes.glm.data import Data
from pepbayes.glm.fit import CELLS, TOLERANCE, Work, blend, fit, link, null_fit
from pepbayes.glm.logs import shares
from pepbayes.glm.null import Powers, null_table
from pepbayes.jit import implements


class Table(NamedTuple):
    """The rule, by node of delta and then by cell of s."""

    delta: Floats
    s1: Floats
    s: Floats
    base: Floats
    v: Floats


def table(data: Data, nodes: Powers) -> Table:
    s, base = null_table(data, nodes, CELLS if data.poisson else CELLS // 2)
    s1 = np.clip((shares(base) * s).sum(axis=1), 0.5, np.inf if data.poisson else data.W - 0.5)
    v = s / data.W if data.poisson else s / data.W * (data.W - s) / (data.W - 1)
    return Table(nodes.delta, s1, s, base, v)


@implements(scoring.log_evidence, Table)
def _score(rule: Table, data: Data, work: Work, columns: Ints, node: int, memo: Floats) -> float:
    delta, s1, s, v = rule.delta[node], rule.s1[node], rule.s[node], rule.v[node]
    blend(work, delta / (1 + delta), data.y, s1 / data.W / (1 + delta), data.w)
    S1 = (delta * data.S + s1) / (1 + delta)
    L = fit(data, work, columns, 0, TOLERANCE * min(delta, 1.0))
    m = rows.dot(data.w, work.eta) / data.W
    level = (1 + 1 / delta) * (L - null_fit(data, S1))
    slope = (m - link(data, S1)) / delta
    bend = rows.spread(work.eta, data.w, m) * (1 + delta) / (2 * delta**2 * (2 + delta))

    gain, highest = work.cells, 0.0
    for i in range(len(s)):
        gain[i] = level + (s[i] - s1) * slope + v[i] * bend
        highest = max(highest, gain[i])
    # l(y) at this fit is a floor under L(y), and mostly shows that the cap needs no fit.
    cap = L + rows.dot(data.y, work.eta) - rows.dot(work.z, work.eta) - null_fit(data, data.S)
    if highest > cap:
        if math.isnan(memo[0]):
            blend(work, 1.0, data.y, 0.0, data.y)
            memo[0] = fit(data, work, columns, 1, TOLERANCE) - null_fit(data, data.S)
        cap = memo[0]
    for i in range(len(s)):
        gain[i] = rule.base[node, i] + max(min(gain[i], cap), 0.0)
    return rows.log_sum_exp(gain) - (len(columns) - 1) / 2 * math.log(2 + delta)
