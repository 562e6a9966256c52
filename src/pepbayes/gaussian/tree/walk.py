"""The depth-first walk. Each node stands for one model or subtree in every lane.

No model is more than one step for each column from the root, so rounding does not build up.
Weights are summed on the way back up, which gives inclusion probabilities at O(1) a model.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.arrays import Bools, Floats, Ints
from pepbayes.gaussian.table import LOG_BF, look_up
from pepbayes.gaussian.tree import averages as moments
from pepbayes.gaussian.tree.averages import Averages
from pepbayes.gaussian.tree.plan import Batches, Tree
from pepbayes.gaussian.tree.triangle import drop_first, entries
from pepbayes.gaussian.tree.weights import CENTRE, CUT, HIGH, LOW, REACH, Guide, in_window
from pepbayes.jit import hot_part, kernel, part
from pepbayes.lanes import LANES, Lanes, below, count_bits, filled, first_bit, load, only, store
from pepbayes.search.rank import LEAST_PIVOT

LOG_WEIGHT_LIMIT = 300.0  # in the guide's units; past it the sums are void and need a new guide

AT, WIDTH, MODEL, ALLOWED, LIVE = range(5)
LANE_PRIOR, WEIGHT, TOTAL = range(3)
SCORED, LEAF_VISITS = range(2)


class Work(NamedTuple):
    """The state of the walk, and what it has summed. Arrays of floats hold `Lanes` unless said."""

    stack: Floats
    path: Ints  # (depth, AT .. LIVE): the node's triangle, two bit sets of terms, one of lanes
    prior: Floats  # a number for each depth: the prior weight of the steps after the batch's own
    taken: Floats  # by depth: the weight of the branch that took the term in
    rows: Floats  # at LANE_PRIOR .. TOTAL
    batch_inclusion: Floats
    inclusion: Floats
    sizes: Floats
    top_log_weight: Floats  # numbers: a heap with the least first
    top_models: Ints
    top_weight: Floats  # one number: the weight of that least
    counts: Ints  # at SCORED and LEAF_VISITS
    stop: Bools


@kernel
def walk(tree: Tree, batches: Batches, guide: Guide, w: Work, averages: Averages | None) -> None:
    """Add the models of some batches to the sums."""
    terms, columns = len(tree.parents), tree.remaining[0]
    for b in range(len(batches.models)):
        models, log_prior = batches.models[b], batches.log_prior[b]
        _enter(tree, models, log_prior, batches.allowed[b], w)
        total = _descend(tree, models, log_prior, guide, w, averages)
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


@part
def _lanes_with(models: Ints, d: int) -> int:
    lanes = 0
    for lane in range(LANES):
        lanes |= (models[lane] >> d & 1) << lane
    return lanes


@part
def _enter(tree: Tree, models: Ints, log_prior: Floats, allowed: int, w: Work) -> None:
    """From the root, make each lane's own first choices."""
    at, width, live = tree.slot[0], 0, 0
    for lane in range(LANES):
        w.rows[LANE_PRIOR, lane] = math.exp(log_prior[lane])
        live |= (log_prior[lane] > -np.inf) << lane
    for i in range(len(tree.root)):
        store(w.stack, at + i, tree.root[i])
    for d in range(tree.decided):
        lanes = _lanes_with(models, d)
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


@part
def _descend(
    tree: Tree, models: Ints, log_prior: Floats, guide: Guide, w: Work, averages: Averages | None
) -> Lanes:
    """Walk a batch's subtrees, and return the total weight of each."""
    d, terms = tree.decided, len(tree.parents)
    while True:
        total, live = filled(0.0), w.path[d, LIVE]
        if live:
            # The fullest model below a node has the least RSS, so it bounds all the others.
            rho = load(w.stack, w.path[d, AT] + entries(tree.remaining[d]) - 1)
            live &= below(rho, guide.limits[w.path[d, WIDTH], REACH if d < terms else CUT])
        if live and d < terms and not w.stop[0]:
            w.path[d, LIVE] = live
            _take(tree, w, d)
            if averages is not None:
                moments.count_pairs(averages, w.batch_inclusion, d, -1.0)
            d += 1
            continue
        if live and d == terms:
            total = _leaf(tree, models, log_prior, guide, w, averages, live)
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
        d += 1


@hot_part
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


@hot_part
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


@hot_part
def _leaf(
    tree: Tree,
    models: Ints,
    log_prior: Floats,
    guide: Guide,
    w: Work,
    averages: Averages | None,
    live: int,
) -> Lanes:
    """Weigh one model in each live lane."""
    node, prior = w.path[len(tree.parents)], w.prior[len(tree.parents)]
    at, width, suffix = node[AT], node[WIDTH], node[MODEL] >> tree.decided << tree.decided
    rho, limits = load(w.stack, at), guide.limits[width]
    slow = live & (below(rho, limits[LOW]) | below(limits[HIGH], rho))
    z = (rho - limits[CENTRE]) / (rho + limits[CENTRE])
    weight = only(live, in_window(guide, width, z, LOG_BF) * (prior * load(w.rows, LANE_PRIOR)))
    special = slow | below(w.top_weight[0], weight)
    if special:
        store(w.rows, WEIGHT, weight)
        _weigh_singly(models, log_prior, guide, w, special, at, width, suffix, prior)
        weight = load(w.rows, WEIGHT)
    size = count_bits(node[MODEL])
    store(w.sizes, size, load(w.sizes, size) + weight)
    w.counts[SCORED] += count_bits(live)
    w.counts[LEAF_VISITS] += 1
    if averages is not None:
        moments.start_leaf(averages, guide, at, width, rho, z, weight, slow)
        moments.draw_models(averages, weight, models, suffix)
    return weight


@part
def _weigh_singly(
    models: Ints,
    log_prior: Floats,
    guide: Guide,
    w: Work,
    lanes: int,
    at: int,
    width: int,
    suffix: int,
    prior: float,
) -> None:
    """Take from the table the models that lie outside their window, or that may be among the top."""
    log_suffix_prior = math.log(prior)
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        log_bf = look_up(guide.table, width, w.stack[at, lane], LOG_BF)
        log_weight = log_bf + log_prior[lane] + log_suffix_prior
        w.rows[WEIGHT, lane] = math.exp(min(log_weight - guide.log_unit, LOG_WEIGHT_LIMIT))
        if log_weight > w.top_log_weight[0]:
            _replace_least(w.top_log_weight, w.top_models, log_weight, models[lane] | suffix)
            w.top_weight[0] = math.exp(w.top_log_weight[0] - guide.log_unit)


@hot_part
def _replace_least(keys: Floats, values: Ints, key: float, value: int) -> None:
    parent, child = 0, 1
    while child < len(keys):
        child += child + 1 < len(keys) and keys[child + 1] < keys[child]
        if key <= keys[child]:
            break
        keys[parent], values[parent] = keys[child], values[child]
        parent, child = child, 2 * child + 1
    keys[parent], values[parent] = key, value
