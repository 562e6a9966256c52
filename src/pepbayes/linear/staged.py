"""The Bayes factor of a linear model whose terms lie in several stages.

Stage s adds w_s to the rank and takes r_s from the RSS ratio. With v = n - k0, and L as in
`priors.nodes`,

    BF = rho^(-v/2) * mean of prod_s L_s(tau r_s),    tau ~ Gamma(v/2, rate rho/2)

In u = log(tau rho / v) the integrand is a mixture of log-gamma densities of shape v/2. So the
trapezoid rule has the same small error for every model, at a step that depends on v alone. Its
nodes fill the lanes of a vector, and a table gives log L at all of them at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import loggamma

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.core.lanes import LANES, load, store, zeros
from pepbayes.core.logs import log_sum
from pepbayes.core.piecewise import DEGREE, Pieces, locate, piecewise, value_at
from pepbayes.linear.table import LOG_BF, BayesFactorTable, look_up
from pepbayes.priors import Comparison
from pepbayes.priors.nodes import Nodes, fill_log_factors, nodes_of
from pepbayes.priors.staged import Stage

_DEPTH = 18.5  # in logs: what the sum over tau may leave out, and its error
_LOG_LEAST_X = -20.0  # below this L(x) is L(0)


class StagedTable(NamedTuple):
    """Lane i of a row's function at z is log L(exp(z - i step))."""

    pieces: Pieces  # but its coefficients are (pieces, degree + 1, lanes)
    row: Ints  # (stages, ranks); -1 where there is none
    ceiling: Floats  # log L(0), by row
    log_gamma: Floats  # (blocks, lanes): the nodes' log weights, from the largest tau down
    log_tail: Floats  # the log weight of all the blocks after each
    log_top: float  # log(tau rho) at the first node
    step: float
    half_df: float
    least_rho: float
    n: int


def tabulate_stages(
    priors: Sequence[Stage], ranks: Sequence[Ints], n: int, k0: int, least_rho: float
) -> StagedTable:
    """For the given ranks of each stage."""
    a = (n - k0) / 2
    step, u, log_gamma = _gamma_rule(a, least_rho)
    log_top = math.log(2 * a) + u[0]
    span = _LOG_LEAST_X, log_top - math.log(least_rho) + 1e-6
    row = np.full((len(priors), max(own.max(initial=0) for own in ranks) + 1), -1)
    rows: list[tuple[Floats, Floats]] = []
    for s, (prior, own) in enumerate(zip(priors, ranks, strict=True)):
        for w in own.tolist():
            row[s, w] = len(rows)
            rows.append(_stage_nodes(prior, w, n, k0, math.exp(span[1])))
    nodes = Nodes.joined(rows)

    def by_quadrature(which: Ints, z: Floats) -> Floats:
        out = np.empty(z.shape)
        fill_log_factors(nodes, which, np.exp(z), nodes.scratch(), out)
        return out[:, None]

    def by_lane(which: Ints, z: Floats) -> Floats:
        out = np.empty((len(z), LANES, z.shape[1]))
        _fill_lanes(single, which, z, step, out)
        return out

    def tolerance(values: Floats) -> Floats:
        return 2e-9 + 1e-13 * np.abs(values).max(axis=-1)

    single = piecewise(
        by_quadrature, len(rows), (span[0] - LANES * step, span[1]), tolerance, 1e-3, 6
    )
    pieces = piecewise(by_lane, len(rows), span, lambda values: 5 * tolerance(values), 1e-3, 6)
    coefficients = zeros(len(pieces.start) * (DEGREE + 1)).reshape(-1, DEGREE + 1, LANES)
    coefficients[:] = pieces.coefficients.transpose(0, 2, 1)
    ceiling = np.array([log_sum(log_weight) for _, log_weight in rows])
    after = np.logaddexp.accumulate(np.append(-np.inf, log_sum(log_gamma)[:0:-1]))[::-1].copy()
    pieces = pieces._replace(coefficients=coefficients)
    return StagedTable(pieces, row, ceiling, log_gamma, after, log_top, step, a, least_rho, n)


def log_bf_of_one(
    priors: Sequence[Stage], ranks: Ints, falls: Floats, rho: float, n: int, k0: int
) -> float:
    """The same sum for a single model, which does not repay a table."""
    a, used = (n - k0) / 2, np.flatnonzero(ranks)
    if not len(used):
        return 0.0
    _, u, log_gamma = _gamma_rule(a, rho)
    tau = 2 * a / rho * np.exp(u)
    nodes = Nodes.joined([_stage_nodes(priors[int(s)], int(ranks[s]), n, k0, tau[0]) for s in used])
    log_factors = np.empty((len(used), len(tau)))
    x = np.outer(np.maximum(falls[used], 0), tau)
    fill_log_factors(nodes, np.arange(len(used)), x, nodes.scratch(), log_factors)
    return float(log_sum(log_gamma.ravel() + log_factors.sum(axis=0))) - a * math.log(rho)


def _stage_nodes(prior: Stage, w: int, n: int, k0: int, largest: float) -> tuple[Floats, Floats]:
    return nodes_of(prior.g_laws(Comparison(*np.array([n, k0 + w, k0, 1.0, w]))), w, largest)


def _gamma_rule(a: float, least_rho: float) -> tuple[float, Floats, Floats]:
    """The step, the nodes in u and their log weights, down to where no model has any mass."""
    steps = np.geomspace(0.05, 1.1, 200) / math.sqrt(a)
    error = loggamma(a + 2j * np.pi / steps).real - loggamma(a).real  # by Poisson's summation
    step = float(steps[error < -_DEPTH - 1].max())
    above = step * np.arange(1, 200)
    top = above[np.argmax(a * (np.expm1(above) - above) > _DEPTH)]
    bottom = math.log(least_rho) - _DEPTH / a - math.sqrt(2 * _DEPTH / a) - 1
    u = top - step * np.arange(LANES * math.ceil((top - bottom) / step / LANES))
    log_weight = a * (u - np.expm1(u))
    return step, u, (log_weight - log_sum(log_weight)).reshape(-1, LANES)


@kernel
def _fill_lanes(single: Pieces, rows: Ints, z: Floats, step: float, out: Floats) -> None:
    for i in range(len(rows)):
        for lane in range(LANES):
            for j in range(z.shape[1]):
                out[i, lane, j] = value_at(single, rows[i], z[i, j] - lane * step, 0)


def log_bf_of_fit(table: Any, ranks: Ints, falls: Floats, rho: float, scratch: Floats) -> float:
    """From what `least_squares.by_stage` gives, under either table. `scratch` holds one `Lanes`."""
    raise NotImplementedError


@implements(log_bf_of_fit, BayesFactorTable)
def _one_stage(table: BayesFactorTable, ranks: Ints, falls: Floats, rho: float, _: Floats) -> float:
    return look_up(table, ranks[0], rho, LOG_BF)


@implements(log_bf_of_fit, StagedTable)
def _stages(table: StagedTable, ranks: Ints, falls: Floats, rho: float, scratch: Floats) -> float:
    return staged_log_bf(table, ranks, falls, rho, scratch)


@compiled()
def staged_log_bf(t: StagedTable, ranks: Ints, falls: Floats, rho: float, scratch: Floats) -> float:
    """Blocks of nodes are added until L <= L(0) shows that the rest cannot matter."""
    log_rho, total = math.log(min(max(rho, t.least_rho), 1.0)), -np.inf
    for block in range(len(t.log_tail)):
        log_tau, ceiling = t.log_top - log_rho - block * LANES * t.step, 0.0
        values = load(t.log_gamma, block)
        for stage in range(len(ranks)):
            if ranks[stage]:
                row = t.row[stage, ranks[stage]]
                z = max(math.log(max(falls[stage], 1e-300)) + log_tau, _LOG_LEAST_X)
                piece, x = locate(t.pieces, row, z)
                c = t.pieces.coefficients[piece]
                even, odd = load(c, DEGREE - 1), load(c, DEGREE)
                for power in range(DEGREE - 2, 0, -2):
                    even, odd = even * (x * x) + load(c, power - 1), odd * (x * x) + load(c, power)
                values += even + x * odd
                ceiling += t.ceiling[row]
        if ceiling == 0:  # the reference model
            return 0.0
        store(scratch, 0, values)
        part = vectorised.log_sum_exp(scratch)
        total = np.logaddexp(total, part) if block else part
        if t.log_tail[block] + ceiling < total - _DEPTH:
            break
    return total - t.half_df * log_rho


@compiled()
def log_factor_at(t: StagedTable, row: int, x: float) -> float:
    """log L(x), for one row."""
    piece, place = locate(t.pieces, row, max(math.log(max(x, 1e-300)), _LOG_LEAST_X))
    value = 0.0
    for power in range(DEGREE, -1, -1):
        value = value * place + t.pieces.coefficients[piece, power, 0]
    return value


def log_bayes_factors(table: StagedTable, ranks: Ints, falls: Floats, rho: Floats) -> Floats:
    """One model to a row."""
    out = np.empty(len(rho))
    _fill_log_bf(table, ranks, falls, rho, np.empty(LANES), out)
    return out


@kernel
def _fill_log_bf(
    table: StagedTable, ranks: Ints, falls: Floats, rho: Floats, scratch: Floats, out: Floats
) -> None:
    for m in range(len(rho)):
        out[m] = staged_log_bf(table, ranks[m], falls[m], rho[m], scratch)
