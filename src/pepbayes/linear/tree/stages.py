"""What a walk adds when the terms lie in several stages, which it then takes in their order.

Taking a column in lowers the RSS ratio by d u_y^2, from the triangle's first row, so each stage's
fall is a sum along the path. The Bayes factor is at most rho^(-v/2) prod_s L_s(0), which bounds
what may be skipped.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import lanes
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import Lanes, filled, load, store
from pepbayes.linear.staged import StagedTable, staged_log_bf


class StagePath(NamedTuple):
    """Entry d of `rank`, `fall` and `closed` describes the path down to depth d."""

    table: StagedTable
    stage: Ints  # of the term at each depth
    end: Ints  # the depth at which each stage is complete
    wide: Ints  # whether each stage's terms are
    root: Floats  # (stages, ranks): the most that L(0)^(2/v) can be, at this rank or more
    rank: Ints  # of the latest stage
    fall: Floats  # in that stage, as `Lanes`
    closed: Floats  # the RSS ratio from which models are skipped, given the stages before that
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
        np.zeros(depths, np.int64),
        lanes.zeros(depths),
        np.full(depths, math.exp(min(-log_least_bf / table.half_df, 600))),
        np.zeros(stages, np.int64),
        np.zeros(stages),
        lanes.zeros(1)[0],
    )


@compiled(inline="always")
def reach(path: StagePath, d: int) -> float:
    """The RSS ratio from which every model below a node at depth d is skipped."""
    if d == 0:
        return path.closed[0]
    rank = min(path.rank[d], path.root.shape[1] - 1)
    return path.closed[d] * path.root[path.stage[d - 1], rank]


@compiled(inline="always")
def step(path: StagePath, d: int, columns: int, fall: Lanes) -> None:
    """Go down from depth d, taking so many columns in."""
    same = d > 0 and path.stage[d] == path.stage[d - 1]
    path.closed[d + 1] = path.closed[d] if same else reach(path, d)
    path.rank[d + 1] = columns + (path.rank[d] if same else 0)
    store(path.fall, d + 1, fall + (load(path.fall, d) if same else filled(0.0)))


@compiled(inline="always")
def fall_of(stack: Floats, at: int, m: int) -> Lanes:
    """What the first of the m columns of the triangle at `at` takes from the RSS ratio."""
    u = load(stack, at + m)
    return load(stack, at) * u * u


@compiled(inline="always")
def enter_leaf(path: StagePath) -> bool:
    """Note the stages' ranks; return whether the models take the flat limit."""
    weight = 0
    for stage in range(len(path.end)):
        path.ranks[stage] = path.rank[path.end[stage]]
        weight += (1 + path.wide[stage]) * (path.ranks[stage] > 0)
    return weight > 1


@compiled(inline="always")
def log_bf(path: StagePath, lane: int, rho: float) -> float:
    """Of one lane's model, after `enter_leaf`."""
    for stage in range(len(path.end)):
        path.falls[stage] = path.fall[path.end[stage], lane]
    return staged_log_bf(path.table, path.ranks, path.falls, rho, path.scratch)
