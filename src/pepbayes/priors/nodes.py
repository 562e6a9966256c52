"""Laws of g as weighted nodes, for the factor that a stage of rank w brings to a Bayes factor:

    L(x) = mean over g of (1 + g)^(-w/2) exp(-x / (2 (1 + g)))

The rule is the trapezoid in log U, whose error falls geometrically with the step. It is below 1e-9.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.core.logs import log_sum
from pepbayes.priors.base import GLaw, Laws


class Nodes(NamedTuple):
    """Row i, one law at one w, has the nodes first[i]:first[i + 1]."""

    first: Ints
    t: Floats  # 1 / (1 + g)
    log_weight: Floats  # with (1 + g)^(-w/2)

    @staticmethod
    def joined(rows: Sequence[tuple[Floats, Floats]]) -> Nodes:
        """From each row's t and log weights."""
        first = np.cumsum([0, *(len(t) for t, _ in rows)])
        return Nodes(first, *(np.concatenate(parts) for parts in zip(*rows, strict=True)))

    def scratch(self) -> Floats:
        """Work space for `log_factor`."""
        return np.empty(np.diff(self.first).max())


def nodes_of(laws: Laws, w: int, largest: float) -> tuple[Floats, Floats]:
    """t and the log weights of one row, for x up to `largest`."""
    parts = [_nodes(law, w, largest) for _, law in laws]
    rows = [
        (1 / (1 + g), log_prior + math.log(share) - w / 2 * np.log1p(g))
        for (g, log_prior), share in zip(
            parts, (float(np.asarray(s)) for s, _ in laws), strict=True
        )
        if share > 0
    ]
    return Nodes.joined(rows)[1:]


def _nodes(law: GLaw, w: int, largest: float) -> tuple[Floats, Floats]:
    shift, scale, alpha, beta = (float(np.asarray(value)) for value in law[:4])
    if scale == 0:
        return np.array([shift]), np.zeros(1)
    mode, sd = math.log((alpha if alpha < np.inf else 1) / beta), math.sqrt(1 / alpha + 1 / beta)
    # The data can pull g far into the prior's tails, but no further than x and w allow.
    depth, margin = 45 + w, min(8 * sd, 4)
    down = math.log1p(scale * math.exp(mode) * w / (1 + shift)) + 28 / alpha + margin
    up = max(math.log(largest / scale) - mode, 0) + 50 / (w + 2 * beta) + margin
    low = mode - min(sd * math.sqrt(2 * depth) + depth / alpha, down)
    high = mode + min(sd * math.sqrt(2 * depth) + depth / beta, up)
    step = min(0.33, 0.8 / math.sqrt(1 / sd**2 + w / 2 + 1))
    z = np.arange(low, high, step)
    log_prior = math.log(step) + law.log_density(z)
    if sd < 0.1:  # the nodes hold all the mass, and the density's constant has lost digits
        log_prior -= log_sum(log_prior)
    return shift + scale * np.exp(z), log_prior


@compiled()
def log_factor(nodes: Nodes, row: int, x: float, scratch: Floats) -> float:
    """log L(x)."""
    own = slice(nodes.first[row], nodes.first[row + 1])
    t, log_weight = nodes.t[own], nodes.log_weight[own]
    for i in range(len(t)):
        scratch[i] = log_weight[i] - 0.5 * x * t[i]
    return vectorised.log_sum_exp(scratch[: len(t)])


@kernel
def fill_log_factors(nodes: Nodes, rows: Ints, x: Floats, scratch: Floats, out: Floats) -> None:
    """out[i, j] is log L(x[i, j]) in the row rows[i]."""
    for i in range(len(rows)):
        for j in range(x.shape[1]):
            out[i, j] = log_factor(nodes, rows[i], x[i, j], scratch)
