"""The null model's evidence under a PEP prior, as a table over delta and the imaginary total s.

    base(delta, s) = u(delta) + log P(s) + log R_0(s, delta),    m_0(y) = sum of exp(base)

u is the log prior mass of a node of delta, P the null model's predictive weight with the power
psi = 1 (CR) or delta (DR), and R_0 the ratio of the Laplace forms.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, poch, xlog1py, xlogy

from pepbayes.core.arrays import Floats
from pepbayes.core.logs import log_sum
from pepbayes.likelihood.pep.sample import (
    Sample,
)
from pepbayes.priors import ConditionalPEP
from pepbayes.priors.base import hyper_law

_DEPTH = 20.0  # how far below its peak, in logs, a sum over s is followed
_SEARCH_CELLS = 48
_FINE_CELLS = 1024


class Powers(NamedTuple):
    """Nodes of delta, largest first."""

    delta: Floats
    psi: Floats
    log_mass: Floats  # u


def powers(data: Sample, prior: ConditionalPEP, most_slopes: int) -> Powers:
    """The fixed delta, or the trapezoid rule in log delta for its hyper-prior."""
    if not prior.random_power:
        delta = np.array([prior.delta or data.N], float)
        return Powers(delta, delta if prior.diffuse else np.ones(1), np.zeros(1))
    # The posterior of log delta has a standard deviation of about sqrt(2 / slopes).
    step = float(np.clip(1.8 / np.sqrt(most_slopes + 1), 0.25, 0.5))
    top = max(np.log(data.N) + (16 if data.poisson else 10), np.log(data.S) + 8)
    delta = np.exp(np.arange(-8, top + step, step)[::-1])
    c, shape = data.N if prior.delta == "hyper-n" else 1.0, prior.a / 2 - 1
    log_mass = np.log(step) + hyper_law(prior.a, c).log_density(np.log(delta / c))
    beyond = -shape * np.log1p(delta[0] * np.exp(step / 2) / c)
    log_mass[0] = np.logaddexp(log_mass[0], beyond)
    psi = delta if prior.diffuse else np.ones_like(delta)
    if prior.diffuse and getattr(prior, "normalised", True):
        predictive = partial(_log_predictive, data, psi[:, None, None])
        log_mass -= log_sum(_sum_over_totals(data, delta, predictive, _FINE_CELLS // 4)[1])
    return Powers(delta, psi, log_mass)


def null_table(data: Sample, nodes: Powers, cells: int) -> tuple[Floats, Floats]:
    """s and base, each (nodes, cells) or (nodes, 2 cells). A cell may stand for many totals."""
    delta, psi, log_mass = (values[:, None, None] for values in nodes)

    def base(s: Floats) -> Floats:
        joint = (1 + 1 / delta) * _null_fit(data, (delta * data.S + s) / (1 + delta))
        log_ratio = joint - _null_fit(data, s) / delta - np.log1p(delta) / 2
        return log_mass + _log_predictive(data, psi, s) + log_ratio

    return _sum_over_totals(data, nodes.delta, base, cells)


def null_evidence(data: Sample, nodes: Powers) -> float:
    """log m_0(y), to about 1e-4."""
    cells = int(min(_FINE_CELLS, np.inf if data.poisson else data.W + 2))
    return float(log_sum(null_table(data, nodes, cells)[1].ravel()))


def _null_fit(data: Sample, total: Floats) -> Floats:
    share = total / data.W
    if data.poisson:
        return xlogy(total, share) - total
    share = np.minimum(share, 1)
    return xlogy(total, share) + xlog1py(np.where(share < 1, data.W - total, 0), -share)


def _log_predictive(data: Sample, psi: Floats, s: Floats) -> Floats:
    """log P(s): Gamma(s + 1/2) / s!, or choose(W, s) Beta(s/psi + 1/2, (W - s)/psi + 1/2)."""
    if data.poisson:
        return -np.log(poch(s + 0.5, 0.5))
    log_choose = -np.log1p(data.W) - betaln(s + 1, data.W - s + 1)
    return log_choose + betaln(s / psi + 0.5, (data.W - s) / psi + 0.5)


def _sum_over_totals(
    data: Sample, delta: Floats, log_term: Callable[[Floats], Floats], cells: int
) -> tuple[Floats, Floats]:
    """Totals that stand for all, and the log of each one's part in the sum of exp(log_term).

    Each node's range shrinks to where the terms matter, so the cost does not grow with W or S.
    The two halves of a binomial range shrink apart, as DR with delta < 1 has a peak at each end.
    """
    if data.poisson:
        low = np.zeros((len(delta), 1, 1))
        high = np.ceil((np.sqrt(data.S) + 6 * np.sqrt(1 + delta[:, None, None]) + 3) ** 2)
    else:
        ends = np.tile([0, (data.W + 1) // 2, data.W + 1], (len(delta), 1))[..., None]
        low, high = ends[:, :2], ends[:, 1:]
    while (high - low).max() > cells:
        edges, s, log_width = _cells(data, low, high, _SEARCH_CELLS)
        values = log_term(s) + log_width
        live = values >= values.max(axis=-1, keepdims=True) - _DEPTH
        live |= s == np.take_along_axis(s, values.argmax(axis=-1)[..., None], axis=-1)
        first = np.maximum(live.argmax(axis=-1) - 1, 0)
        last = np.minimum(_SEARCH_CELLS + 1 - live[..., ::-1].argmax(axis=-1), _SEARCH_CELLS)
        before = high - low
        low, high = (np.take_along_axis(edges, end[..., None], axis=-1) for end in (first, last))
        if (high - low > before / 3)[before > cells].all():
            break
    _, s, log_width = _cells(data, low, high, cells)
    return s.reshape(len(delta), -1), (log_term(s) + log_width).reshape(len(delta), -1)


def _cells(data: Sample, low: Floats, high: Floats, cells: int) -> tuple[Floats, Floats, Floats]:
    """Split the whole numbers in [low, high) into cells: their edges, middles and log weights.

    The CR weight P(s) is close to (s + 1/4)^(-1/2), times (W - s + 1/4)^(-1/2) for binomial data.
    Cells are equal on the scale t that makes this flat, and are weighted to sum it correctly.
    """
    span = data.W + 0.5

    def to_t(edge: Floats) -> Floats:
        root = np.sqrt(np.maximum(edge - 0.25, 0))
        return root if data.poisson else np.arcsin(np.minimum(root / np.sqrt(span), 1))

    steps = np.arange(cells + 1)
    start = to_t(low)
    t = start + (to_t(high) - start) * (steps / cells)
    edges = np.rint((t * t if data.poisson else span * np.sin(t) ** 2) + 0.25)
    edges[..., -1:] = high
    edges = np.where(high - low <= cells, np.minimum(low + steps, high), edges)
    count, t = edges[..., 1:] - edges[..., :-1], to_t(edges)
    middle = (t[..., 1:] + t[..., :-1]) / 2
    s = (middle * middle if data.poisson else span * np.sin(middle) ** 2) - 0.25
    slope = 2 * middle if data.poisson else span * np.sin(2 * middle)
    wide = count > 1
    s = np.where(wide, s, np.minimum(edges[..., :-1], high - 1))
    with np.errstate(divide="ignore"):
        return edges, s, np.log(np.where(wide, slope * (t[..., 1:] - t[..., :-1]), count))
