"""Weighted draws of imaginary data y*, aimed at where one model, the anchor, has its evidence.

The null predictive is a mixture over the null model's intercept a, with J its Jeffreys prior:

    M(y*) = h(y*) * integral of J(a) exp((s a - W b(a)) / psi) da

where h is the product of choose(w_i, y*_i), or of w_i^y*_i / y*_i!. Given a, the sum over y* of
M R has a saddle point, at which y* has the natural parameters

    theta = (delta a / psi + eta) / (1 + delta),   where eta = X beta maximises
    Phi(a) = l(y; beta) - sum_i w_i b(eta_i) / delta + (1 + 1/delta) sum_i w_i b(theta_i)

So a is drawn from close to J(a) exp(Phi(a) - W b(a) / psi), and each y*_i from its own binomial or
Poisson law at theta_i. The weights are exact, and stay even whatever the totals and delta.

Far rows give Phi a second peak, with a slope of nearly 0, so the saddle point is sought with y* = y
there. Their tilt can make that certain, and so some data sets are drawn without it.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.families.likelihood import Work, work_space
from pepbayes.likelihood import scoring
from pepbayes.likelihood.newton import newton
from pepbayes.likelihood.pep.null import Powers
from pepbayes.likelihood.pep.piecewise import PiecewiseExponential, empty_density, invert, normalise
from pepbayes.likelihood.pep.sample import (
    TOLERANCE,
    Sample,
    Tilted,
    blend,
    blend_near,
    cumulant,
    cumulants,
    far_rows,
    fit,
    link,
)

_MOST_KNOTS = 128
_DEPTH = 14.0  # how far below its peak, in logs, the density of a is followed
_MISFIT = 2e-3  # the share of the mass that one side of the density may misplace
UNTILTED_SHARE = 0.3  # of data sets, in far rows


class Imaginary(NamedTuple):
    """Imaginary data sets. As a rule, its nodes are the data sets and its score is omega R."""

    delta: Floats
    y: Floats  # (draws, rows)
    log_weight: Floats  # omega: the prior of (delta, y*) over the chance of drawing it


@compiled(inline=True)
def log_ratio(data: Sample, work: Work, columns: Ints, delta: float, imaginary: Floats) -> float:
    """log R = (1 + 1/delta) L(z) - L(y*)/delta - (d/2) log(1 + delta), in the Laplace forms.

    Here z = (delta y + y*) / (1 + delta).
    """
    value = -len(columns) / 2 * math.log1p(delta)
    for kind in range(2):
        share = delta / (1 + delta) if kind == 0 else 0.0
        blend(work, share, data.y, 1 / (1 + delta) if kind == 0 else 1.0, imaginary)
        power = 1 + 1 / delta if kind == 0 else -1 / delta
        value += power * fit(data, work, columns, kind, 100 * TOLERANCE / abs(power))
    return value


@implements(scoring.log_evidence, Imaginary)
def _score(rule: Imaginary, data: Sample, work: Work, columns: Ints, node: int, _: Floats) -> float:
    return rule.log_weight[node] + log_ratio(data, work, columns, rule.delta[node], rule.y[node])


class _Node(NamedTuple):
    delta: float
    psi: float
    total: float  # a typical s


class Proposal:
    """The law of y* for one anchor, at each node of delta. `totals` are typical values of s."""

    def __init__(self, data: Sample, nodes: Powers, totals: Floats, anchor: Ints) -> None:
        self._data, self._nodes, self._totals, self._anchor = data, nodes, totals, anchor
        self._polygons: dict[int, tuple[PiecewiseExponential, int]] = {}

    def draw(self, nodes: Ints, quantiles: Floats, random: np.random.Generator) -> Imaginary:
        """One data set at each given node, with a at the given quantile."""
        data, (delta, psi, log_mass) = self._data, self._nodes
        work = work_space(data.x, len(self._anchor))
        theta, mean = np.empty((2, len(nodes), len(data.y)))
        log_weight = log_mass[nodes] + (math.log(data.W) / 2 if data.poisson else 0.0)
        level = np.empty(len(nodes))
        order = np.lexsort((quantiles, nodes))  # neighbours start each other's fits
        for draws in np.split(order, np.flatnonzero(np.diff(nodes[order])) + 1):
            j = int(nodes[draws[0]])
            node = _Node(delta[j], psi[j], self._totals[j])
            density, knots = self._polygons.get(j) or (empty_density(_MOST_KNOTS, False), 0)
            out = (theta, mean, log_weight, level)
            knots = _aim(data, work, self._anchor, node, density, knots, draws, quantiles, out)
            self._polygons[j] = density, knots
        far = np.flatnonzero(data.near == 0)
        if len(far):
            untilted = random.random(len(nodes)) < UNTILTED_SHARE
            rate = (np.exp if data.poisson else expit)(level[untilted])
            mean[np.ix_(untilted, far)] = np.outer(rate, data.w[far])
        if data.poisson:
            y = random.poisson(mean).astype(float)
        elif len(data.w) == data.W:
            y = (random.random(mean.shape) < mean).astype(float)
        else:
            y = random.binomial(data.w.astype(np.int64), np.minimum(mean / data.w, 1)).astype(float)
        if len(far):  # weigh each data set as a draw from the mixture of the two laws
            b = np.exp if data.poisson else partial(np.logaddexp, 0)
            tilt, flat = theta[:, far], level[:, None]
            log_odds = (data.w[far] * (b(flat + tilt) - b(flat)) - tilt * y[:, far]).sum(axis=1)
            log_weight -= np.logaddexp(np.log1p(-UNTILTED_SHARE), np.log(UNTILTED_SHARE) + log_odds)
        return Imaginary(delta[nodes], y, log_weight - np.einsum("ji,ji->j", theta, y))


@kernel
def _aim(
    data: Sample,
    work: Work,
    anchor: Ints,
    node: _Node,
    density: PiecewiseExponential,
    knots: int,
    draws: Ints,
    quantiles: Floats,
    out: tuple[Floats, Floats, Floats, Floats],
) -> int:
    """For each draw fill theta - a/psi, the mean of y* and a/psi, and add to the log weight what
    does not depend on y*. Builds the density of a if it has no knots, and returns their count.
    """
    tilts, means, log_weight, levels = out
    if knots == 0:
        knots = _outline(data, work, anchor, node, density)
    for j in draws:
        a, log_density = invert(density, knots, quantiles[j])
        _saddle(data, work, anchor, node, a)
        theta, b = work.spare[2], work.spare[0]
        cumulants(data, theta, data.w, b, means[j], work.v)
        log_weight[j] += _log_mixing(data, node, a) + vectorised.total(b) - log_density
        levels[j] = a / node.psi
        for i in range(len(theta)):
            tilts[j, i] = theta[i] - levels[j]
    return knots


@compiled(inline=True)
def _log_mixing(data: Sample, node: _Node, a: float) -> float:
    """log J(a) - W b(a) / psi."""
    b = cumulant(data, a)
    return a / 2 - (0.0 if data.poisson else b) - data.W * b / node.psi


@compiled()
def _saddle(data: Sample, work: Work, anchor: Ints, node: _Node, a: float) -> float:
    """The log density of a at the saddle point; leaves theta in work.spare[2]."""
    pull = 1 / (1 + node.delta)
    share = node.delta * pull
    shift = share * a / node.psi
    theta = shift + pull * link(data, data.S)
    mean = math.exp(theta) if data.poisson else 1 / (1 + math.exp(-theta))
    blend_near(data, work, share, 0.0)
    total = share * data.S + pull * data.W * mean
    tilted = Tilted(data, work.z, data.w, total, shift, pull)
    top = newton(tilted, work, anchor, work.guesses[0], 1e-4 * share, data.reach)
    return _log_mixing(data, node, a) + (top + far_rows(data, work.eta, shift, pull)) / share


@compiled(inline=True)
def _outline(
    data: Sample, work: Work, anchor: Ints, node: _Node, density: PiecewiseExponential
) -> int:
    """Approximate the density of a: step outwards, then halve the worst pieces."""
    knots, heights = density.knots, density.heights
    # DR with a small power has its peaks far out, on both sides of a deep valley.
    reach = 2 + math.log(data.W / node.psi) if node.psi < 1 else 0.0
    centre = 0.0 if node.psi < 1 else link(data, (data.S + node.total) / 2)
    count, at, a, top = 0, 0, centre, -np.inf
    while at >= 0 and count < _MOST_KNOTS:
        for i in range(count, at, -1):
            knots[i], heights[i] = knots[i - 1], heights[i - 1]
        knots[at], heights[at] = a, _saddle(data, work, anchor, node, a)
        count, top = count + 1, max(top, heights[at])
        left, right = centre - knots[0], knots[count - 1] - centre
        if heights[0] > top - _DEPTH or left < reach:
            at, a = 0, centre - max(2 * left, 1.0)
        elif heights[count - 1] > top - _DEPTH or right < reach:
            at, a = count, centre + max(2 * right, 1.0)
        else:
            at = _worst_side(density, count, top)
            a = (knots[at - 1] + knots[at]) / 2
    normalise(density, count)
    return count


@compiled()
def _worst_side(density: PiecewiseExponential, count: int, top: float) -> int:
    """The right end of the side that misplaces most mass, judged by its bends; -1 if none does."""
    knots, heights = density.knots, density.heights
    worst, most, mass = -1, -np.inf, 0.0
    for i in range(1, count):
        width, rise = knots[i] - knots[i - 1], heights[i] - heights[i - 1]
        bulge, overshoot = 1e-12, np.inf
        for j in (i - 1, i + 1):
            if 0 < j < count:
                other = knots[j] - knots[j - 1]
                slope = (heights[j] - heights[j - 1]) / other
                bulge = max(bulge, abs(slope - rise / width) * width**2 / (4 * (width + other)))
                # A concave curve stays below each neighbouring side's extension.
                end = heights[i - 1] + max(slope, 0.0) * width
                overshoot = min(overshoot, end if j < i else heights[i] - min(slope, 0.0) * width)
        higher = max(heights[i - 1], heights[i])
        mass += math.exp(higher - top) * width / (1 + abs(rise))
        misplaced = max(min(higher + bulge, overshoot), higher) + math.log(width * min(bulge, 1.0))
        if misplaced > most:
            worst, most = i, misplaced
    return worst if most - top > math.log(_MISFIT * mass) else -1
