"""What a walk carries: its path, its sums, and the heaviest models so far."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import lanes
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.parallel import stop_flag
from pepbayes.linear.tree import tail
from pepbayes.linear.tree.plan import Tree

LOG_WEIGHT_LIMIT = 300.0  # in the units of `approx`; past it the sums are void and need a new unit

AT, WIDTH, MODEL, ALLOWED, LIVE = range(5)
LANE_PRIOR, LANE_LOG_PRIOR, WEIGHT, TOTAL = range(4)
SCORED, VECTORS = range(2)
LEFT, MOST = range(2)


class Work(NamedTuple):
    """Arrays of floats hold `Lanes`, unless they are said to hold numbers."""

    stack: Floats
    tail_rows: Floats
    single_rows: Floats  # the same in single precision
    path: (
        Ints  # (depth, AT .. LIVE): the node's triangle and width, two sets of terms, one of lanes
    )
    prior: Floats  # numbers by depth: the prior weight of the steps after the batch's own
    lane_models: Ints  # the batch's choices
    rows: Floats  # at LANE_PRIOR .. TOTAL
    taken: Floats  # by depth: the weight of the branch that took the term in
    batch_inclusion: Floats
    inclusion: Floats
    tail_weights: Floats  # by leaf of the tail; not yet part of `inclusion`
    sizes: Floats
    top_log_weight: Floats  # numbers: a heap with the least first
    top_models: Ints
    top_weight: Floats  # one number: the weight of that least
    counts: Ints  # at SCORED, of models, and VECTORS
    allowance: Floats  # numbers: the mass LEFT to skip, and the MOST for one subtree
    stop: Bools


def new_work(
    tree: Tree, top: int, log_threshold: float, log_unit: float, allowance: float = 0.0
) -> Work:
    """Empty sums, and room for the `top` heaviest models above a threshold."""
    terms = len(tree.parents)
    return Work(
        stack=lanes.zeros(tree.slot[-1]),
        tail_rows=lanes.zeros(tail.ROWS),
        single_rows=lanes.zeros(tail.ROWS, np.float32),
        path=np.zeros((terms + 1, 5), np.int64),
        prior=np.zeros(terms + 1),
        lane_models=np.zeros(lanes.LANES, np.int64),
        rows=lanes.zeros(4),
        taken=lanes.zeros(terms),
        batch_inclusion=lanes.zeros(terms),
        inclusion=lanes.zeros(terms),
        tail_weights=lanes.zeros(tail.LEAVES),
        sizes=lanes.zeros(tree.max_size + 1),
        top_log_weight=np.full(top, log_threshold),
        top_models=np.full(top, -1),
        top_weight=np.array([math.exp(log_threshold - log_unit)]),
        counts=np.zeros(2, np.int64),
        allowance=np.array([allowance, 0.0]),
        stop=stop_flag(),
    )


def inclusion_sums(tree: Tree, w: Work) -> Floats:
    """The weight of the models with each term."""
    sums = w.inclusion.sum(axis=1)
    if tree.tail.depth >= 0:
        taken = tail.LEAF_TERMS[:, None] >> np.arange(tail.TAIL) & 1
        sums[tree.tail.depth :] += w.tail_weights.sum(axis=1) @ taken
    return sums
