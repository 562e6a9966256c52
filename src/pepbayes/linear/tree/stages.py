"""What a walk adds when the terms lie in several stages, which it then takes in their order.

Taking a column in lowers the RSS ratio by d u_y^2, from the triangle's first row, so each stage's
fall is a sum along the path. The Bayes factor is at most rho^(-v/2) prod_s L_s(0), which bounds
what may be skipped.

For a strong stage L(0) is far too high. But L falls, and tau is above its lower quantile at the RSS
ratio so far with all but the chance `_RARE`. So a complete stage tightens the bound.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from pepbayes.core import lanes
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import LANES, Lanes, filled, load, store
from pepbayes.linear.staged import StagedTable, log_factor_at, staged_log_bf

_RARE = 1e-8
_FEWEST_TERMS_BELOW = 6  # for the tighter bound to repay its cost


class StagePath(NamedTuple):
    """Entry d of each array from `rank` to `slack` describes the path down to depth d."""

    table: StagedTable
    stage: Ints  # of the term at each depth
    end: Ints  # the depth at which each stage is complete
    wide: Ints  # whether each stage's terms are
    root: Floats  # (stages, ranks): the most that L(0)^(2/v) can be, at this rank or more
    least_tau: float  # times rho
    rank: Ints  # of the latest stage
    fall: Floats  # in that stage, as `Lanes`
    closed: Floats  # the RSS ratio from which models are skipped, given the stages before that
    deficit: Floats  # the sum of log L(least tau r) - log L(0) over those stages
    slack: Floats  # what that multiplies the RSS ratio by
    ranks: Ints
    falls: Floats
    scratch: Floats


def new_path(table: StagedTable, stage: Ints, wide: Ints, log_least_bf: float) -> StagePath:
    """For a walk that may skip Bayes factors below the given one."""
    ceiling = np.where(table.row >= 0, table.ceiling[table.row], -np.inf)
    ceiling[:, 0] = 0
    root = np.exp(np.maximum.accumulate(ceiling[:, ::-1], axis=1)[:, ::-1] / table.half_df)
    depths, stages = len(stage) + 1, len(wide)
    return StagePath(
        table,
        stage,
        np.searchsorted(stage, np.arange(stages), side="right"),
        wide,
        np.ascontiguousarray(root),
        2 * gammaincinv(table.half_df, _RARE),
        np.zeros(depths, np.int64),
        lanes.zeros(depths),
        np.full(depths, math.exp(min(-log_least_bf / table.half_df, 600))),
        np.zeros(depths),
        np.ones(depths),
        np.zeros(stages, np.int64),
        np.zeros(stages),
        lanes.zeros(1)[0],
    )


@compiled(inline=True)
def reach(path: StagePath, d: int) -> float:
    """The RSS ratio from which every model below a node at depth d is skipped."""
    return _loose_reach(path, d) * path.slack[d]


@compiled(inline=True)
def _loose_reach(path: StagePath, d: int) -> float:
    if d == 0:
        return path.closed[0]
    rank = min(path.rank[d], path.root.shape[1] - 1)
    return path.closed[d] * path.root[path.stage[d - 1], rank]


@compiled(inline=True)
def step(path: StagePath, d: int, columns: int, fall: Lanes) -> None:
    """Go down from depth d, taking so many columns in."""
    same = d > 0 and path.stage[d] == path.stage[d - 1]
    path.closed[d + 1] = path.closed[d] if same else _loose_reach(path, d)
    path.rank[d + 1] = columns + (path.rank[d] if same else 0)
    store(path.fall, d + 1, fall + (load(path.fall, d) if same else filled(0.0)))
    path.deficit[d + 1], path.slack[d + 1] = path.deficit[d], path.slack[d]
    if d + _FEWEST_TERMS_BELOW < len(path.stage) and path.stage[d + 1] != path.stage[d]:
        _tighten(path, d + 1)


@compiled()
def _tighten(path: StagePath, d: int) -> None:
    """A stage is complete at depth d. The bound must hold in the lane where it gained least."""
    stage, table, least = path.stage[d - 1], path.table, np.inf
    if not 0 < path.rank[d] < table.row.shape[1] or table.row[stage, path.rank[d]] < 0:
        return
    for lane in range(LANES):
        rho = 1.0
        for earlier in range(stage + 1):
            rho -= path.fall[path.end[earlier], lane]
        ratio = path.fall[d, lane] / max(rho, 1e-6, table.least_rho)  # a difference loses digits
        least = min(least, ratio) if ratio > 0 else 0.0
    row = table.row[stage, path.rank[d]]
    path.deficit[d] += log_factor_at(table, row, path.least_tau * least) - table.ceiling[row]
    path.slack[d] = min(math.exp(path.deficit[d]) + _RARE, 1.0) ** (1 / table.half_df)


@compiled(inline=True)
def fall_of(stack: Floats, at: int, m: int) -> Lanes:
    """What the first of the m columns of the triangle at `at` takes from the RSS ratio."""
    u = load(stack, at + m)
    return load(stack, at) * u * u


@compiled(inline=True)
def enter_leaf(path: StagePath) -> bool:
    """Note the stages' ranks; return whether the models take the flat limit."""
    weight = 0
    for stage in range(len(path.end)):
        path.ranks[stage] = path.rank[path.end[stage]]
        weight += (1 + path.wide[stage]) * (path.ranks[stage] > 0)
    return weight > 1


@compiled(inline=True)
def log_bf(path: StagePath, lane: int, rho: float) -> float:
    """Of one lane's model, after `enter_leaf`."""
    for stage in range(len(path.end)):
        path.falls[stage] = path.fall[path.end[stage], lane]
    return staged_log_bf(path.table, path.ranks, path.falls, rho, path.scratch)
