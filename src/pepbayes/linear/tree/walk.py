"""The depth-first walk. Each node stands for one model or subtree in every lane.

No model is more than one step for each column from the root, so rounding does not build up.
Weights are summed on the way back up, which gives inclusion probabilities at O(1) a model.
"""

from __future__ import annotations

import math

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.core.lanes import LANES, Lanes, below, count_bits, filled, load, only, store
from pepbayes.core.rank import LEAST_PIVOT
from pepbayes.linear.tree import allowance, stages
from pepbayes.linear.tree import averages as moments
from pepbayes.linear.tree.averages import Averages
from pepbayes.linear.tree.leaves import is_plain_tail, weigh_leaf, weigh_tail
from pepbayes.linear.tree.plan import Batches, Tree
from pepbayes.linear.tree.stages import StagePath
from pepbayes.linear.tree.state import (
    ALLOWED,
    AT,
    LANE_LOG_PRIOR,
    LANE_PRIOR,
    LIVE,
    MODEL,
    TOTAL,
    WIDTH,
    Work,
)
from pepbayes.linear.tree.triangle import drop_first, entries
from pepbayes.linear.tree.weights import CUT, REACH, WeightApproximation


@kernel
def walk(
    tree: Tree,
    batches: Batches,
    approx: WeightApproximation,
    w: Work,
    averages: Averages | None,
    staged: StagePath | None,
) -> None:
    """Add the models of some batches to the sums."""
    terms, columns = len(tree.parents), tree.remaining[0]
    for b in range(len(batches.models)):
        models = batches.models[b]
        _enter(tree, models, batches.log_prior[b], batches.allowed[b], w, staged)
        allowance.set_threshold(tree, w, len(batches.models) - b)
        total = _descend(tree, approx, w, averages, staged)
        for d in range(tree.decided):
            store(w.batch_inclusion, d, only(_lanes_with(models, d), total))
        if averages is not None and below(0.0, total):
            for d in range(tree.decided - 1, -1, -1):
                m, lanes = tree.remaining[d], _lanes_with(models, d)
                at = tree.slot[1] - entries(m)
                moments.add_columns(averages, w.stack, at, m, m - tree.remaining[d + 1], lanes)
                for j in range(d + 1, terms):
                    both = only(lanes, load(w.batch_inclusion, j))
                    store(averages.joint, d * terms + j, load(averages.joint, d * terms + j) + both)
            so_far = load(w.rows, TOTAL)
            moments.mix(averages, tree.slot[-1], columns, so_far, tree.slot[0], columns, total)
        store(w.rows, TOTAL, load(w.rows, TOTAL) + total)
        for d in range(terms):
            store(w.inclusion, d, load(w.inclusion, d) + load(w.batch_inclusion, d))
            store(w.batch_inclusion, d, 0.0)


@compiled()
def _lanes_with(models: Ints, d: int) -> int:
    lanes = 0
    for lane in range(LANES):
        lanes |= (models[lane] >> d & 1) << lane
    return lanes


@compiled()
def _enter(
    tree: Tree, models: Ints, log_prior: Floats, allowed: int, w: Work, staged: StagePath | None
) -> None:
    """From the root, make each lane's own first choices."""
    at, width, live = tree.slot[0], 0, 0
    for lane in range(LANES):
        w.lane_models[lane], w.rows[LANE_LOG_PRIOR, lane] = models[lane], log_prior[lane]
        w.rows[LANE_PRIOR, lane] = math.exp(log_prior[lane])
        live |= (log_prior[lane] > -np.inf) << lane
    for i in range(len(tree.root)):
        store(w.stack, at + i, tree.root[i])
    for d in range(tree.decided):
        lanes = _lanes_with(models, d)
        if staged is not None:
            _step_stages(tree, w, staged, d, at, lanes)
        for m in range(tree.remaining[d], tree.remaining[d + 1], -1):
            pivot = load(w.stack, at)
            live &= ~(lanes & below(pivot, LEAST_PIVOT))
            if count_bits(lanes) < LANES:  # a weight of 0 leaves the lanes that take it unchanged
                drop_first(w.stack, at, at + m + 1, m, only(~lanes, pivot))
            at += m + 1
            width += lanes & 1
    node = w.path[tree.decided]
    node[AT], node[WIDTH], node[MODEL], node[ALLOWED], node[LIVE] = (
        at,
        width,
        models[0],
        allowed,
        live,
    )
    w.prior[tree.decided] = 1.0


@compiled()
def _descend(
    tree: Tree,
    approx: WeightApproximation,
    w: Work,
    averages: Averages | None,
    staged: StagePath | None,
) -> Lanes:
    """Walk a batch's subtrees, and return the total weight of each."""
    d, terms = tree.decided, len(tree.parents)
    while True:
        total, live = filled(0.0), w.path[d, LIVE]
        if live:
            # The fullest model below a node has the least RSS, so it bounds all the others.
            rho = load(w.stack, w.path[d, AT] + entries(tree.remaining[d]) - 1)
            if staged is None:
                live &= below(rho, approx.limits[w.path[d, WIDTH], REACH if d < terms else CUT])
            if staged is not None:
                live &= below(rho, stages.reach(staged, d))
            if averages is None:  # on its own, Numba settles this when compiling
                bound = math.inf
                if live and d <= tree.tail.depth and terms - d < len(tree.tail.by_size):
                    bound = allowance.mass_bound(tree, approx, w, d, rho, live)
                    live = 0 if allowance.pays_to_skip(w, bound) else live
                if live and d == tree.tail.depth and is_plain_tail(tree, approx, w, rho):
                    total, live = _weigh_tail(tree, approx, w, rho, live, bound), 0
        if live and d < terms and not w.stop[0]:
            w.path[d, LIVE] = live
            _take(tree, w, d)
            if staged is not None:
                _step_stages(tree, w, staged, d, w.path[d, AT], -1)
            if averages is not None:
                moments.count_pairs(averages, w.batch_inclusion, d, -1.0)
            d += 1
            continue
        if live and d == terms:
            total = weigh_leaf(tree, approx, w, averages, staged, live)
        while True:
            if d == tree.decided:
                return total
            d -= 1
            at, m, m_below = w.path[d, AT], tree.remaining[d], tree.remaining[d + 1]
            if w.path[d + 1, MODEL] != w.path[d, MODEL]:
                break
            if averages is not None and below(0.0, total):
                taken = load(w.taken, d)
                if not below(0.0, taken):
                    moments.clear(averages, at, m)
                moments.mix(averages, at, m, taken, w.path[d + 1, AT], m_below, total)
            total += load(w.taken, d)
        store(w.taken, d, total)
        store(w.batch_inclusion, d, load(w.batch_inclusion, d) + total)
        if averages is not None:
            moments.count_pairs(averages, w.batch_inclusion, d, 1.0)
            if below(0.0, total):
                moments.add_columns(averages, w.stack, at, m, m - m_below, below(0.0, total))
        _leave(tree, w, d)
        if staged is not None:
            stages.step(staged, d, 0, filled(0.0))
        d += 1


@compiled(inline=True)
def _weigh_tail(
    tree: Tree, approx: WeightApproximation, w: Work, rho: Lanes, live: int, bound: float
) -> Lanes:
    if not allowance.is_light(approx, w, bound):
        return weigh_tail(
            tree, approx, w, rho, live, w.tail_rows, approx.coefficients, w.top_weight
        )
    total = weigh_tail(tree, approx, w, rho, live, w.single_rows, approx.singles, None)
    allowance.pay_for_rounding(approx, w, total)
    return total


@compiled(inline=True)
def _step_stages(tree: Tree, w: Work, staged: StagePath, d: int, at: int, lanes: int) -> None:
    """Term d, whose triangle is at `at`, is taken in some lanes."""
    fall = filled(0.0)
    for m in range(tree.remaining[d], tree.remaining[d + 1], -1):
        fall += stages.fall_of(w.stack, at, m)
        at += m + 1
    columns = tree.remaining[d] - tree.remaining[d + 1]
    stages.step(staged, d, columns * (lanes & 1), only(lanes, fall))


@compiled(inline=True)
def _take(tree: Tree, w: Work, d: int) -> None:
    """Step to the child with term d in; it has no live lanes if that is not allowed."""
    node, child = w.path[d], w.path[d + 1]
    at, live, model, allowed = node[AT], node[LIVE], node[MODEL], node[ALLOWED]
    width = node[WIDTH] + tree.remaining[d] - tree.remaining[d + 1]
    for m in range(tree.remaining[d], tree.remaining[d + 1], -1):
        if not tree.full_rank:
            live &= ~below(load(w.stack, at), LEAST_PIVOT)
        at += m + 1
    if tree.parents[d] & ~model or width > tree.max_width or count_bits(model) == tree.max_size:
        live = 0
    s, m = count_bits(model & tree.same_order[d]), count_bits(allowed & tree.same_order[d])
    w.prior[d + 1] = w.prior[d] * tree.weight_in[d] * tree.urn[0, s] * tree.urn[2, m]
    child[AT], child[WIDTH], child[LIVE] = at, width, live
    child[MODEL], child[ALLOWED] = model | 1 << d, allowed | 1 << d


@compiled(inline=True)
def _leave(tree: Tree, w: Work, d: int) -> None:
    """Step to the child with term d out."""
    node, child = w.path[d], w.path[d + 1]
    at, target, model, allowed = node[AT], tree.slot[d + 1], node[MODEL], node[ALLOWED]
    for m in range(tree.remaining[d], tree.remaining[d + 1], -1):
        drop_first(w.stack, at, target, m, load(w.stack, at))
        at, target = target, target + m
    prior = w.prior[d]
    if not tree.parents[d] & ~model:
        s, m = count_bits(model & tree.same_order[d]), count_bits(allowed & tree.same_order[d])
        prior *= tree.weight_out[d] * tree.urn[1, m - s] * tree.urn[2, m]
        allowed |= 1 << d
    w.prior[d + 1] = prior
    child[AT], child[WIDTH], child[LIVE] = at, node[WIDTH], node[LIVE]
    child[MODEL], child[ALLOWED] = model, allowed
