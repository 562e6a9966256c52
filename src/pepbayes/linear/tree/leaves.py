"""Weighing the models at the bottom of the tree: a whole tail, one leaf, or a single lane."""

from __future__ import annotations

import math

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import Lanes, below, count_bits, filled, first_bit, load, only, store
from pepbayes.linear.table import LOG_BF, look_up
from pepbayes.linear.tree import averages as moments
from pepbayes.linear.tree import stages, tail
from pepbayes.linear.tree.averages import Averages
from pepbayes.linear.tree.plan import Tree
from pepbayes.linear.tree.stages import StagePath
from pepbayes.linear.tree.state import (
    ALLOWED,
    AT,
    LANE_LOG_PRIOR,
    LANE_PRIOR,
    LOG_WEIGHT_LIMIT,
    MODEL,
    SCORED,
    VECTORS,
    WEIGHT,
    WIDTH,
    Work,
)
from pepbayes.linear.tree.weights import (
    CENTRE,
    CUT,
    HIGH,
    LOW,
    TAIL_LOW,
    WeightApproximation,
    from_root,
    in_window,
    root,
)


@compiled(inline=True)
def is_plain_tail(tree: Tree, approx: WeightApproximation, w: Work, least_rho: Lanes) -> bool:
    """Whether every model below the node at the tail is allowed, and skipped or in its window."""
    model, width = w.path[tree.tail.depth, MODEL], w.path[tree.tail.depth, WIDTH]
    fits = count_bits(model) + tail.TAIL <= tree.max_size and width + tail.TAIL <= tree.max_width
    if not fits or tree.tail.parents & ~model:
        return False
    return not below(least_rho, approx.limits[width, TAIL_LOW])


@compiled()
def weigh_tail(
    tree: Tree,
    approx: WeightApproximation,
    w: Work,
    least_rho: Lanes,
    live: int,
    rows: Floats,
    coefficients: Floats,
    top_weight: Floats | None,
) -> Lanes:
    """Weigh the models below a plain node at the tail; return their total.

    The work has the precision of `rows` and `coefficients`. Without the `top_weight`, no model
    is among the top.
    """
    d = tree.tail.depth
    model, same_order = w.path[d, MODEL], tree.same_order[d]
    urn = tree.tail.urn[count_bits(w.path[d, ALLOWED] & same_order), count_bits(model & same_order)]
    tail.expand(w.stack, w.path[d, AT], rows)
    total, scored, vectors = filled(0.0), 0, 0
    for size in range(tail.TAIL + 1):
        width, prior = w.path[d, WIDTH] + size, w.prior[d] * urn[size]
        cut, centre = approx.limits[width, CUT], approx.limits[width, CENTRE]
        if not below(least_rho, cut):
            continue
        first, end = tail.FIRST_LEAF[size], tail.FIRST_LEAF[size + 1]
        store(rows, 0, prior * load(w.rows, LANE_PRIOR))
        lane_prior, c = load(rows, 0), coefficients[width, LOG_BF]
        of_size = only(0, lane_prior)
        # Three short loops, since the processor overlaps few passes of a long one.
        for leaf in range(first, end):
            rho = load(rows, tail.LEAF_ROW[leaf])
            store(rows, tail.SPARE + leaf, (rho - centre) / (rho + centre))
            scored += count_bits(below(rho, cut) & live)
        for leaf in range(first, end):
            kept = below(load(rows, tail.LEAF_ROW[leaf]), cut)
            store(rows, tail.SPARE + leaf, only(kept, root(c, load(rows, tail.SPARE + leaf))))
        for leaf in range(first, end):
            bf = from_root(load(rows, tail.SPARE + leaf))
            weight = bf * (tree.tail.own_weight[leaf] * lane_prior)
            store(w.tail_weights, leaf, load(w.tail_weights, leaf) + weight)
            of_size += weight
        if top_weight is not None:
            heavy = below(top_weight[0], of_size)
            for leaf in range(first, end if heavy else first):
                row, own = tail.LEAF_ROW[leaf], tree.tail.own_weight[leaf]
                lanes = heavy & below(load(rows, row), cut)
                suffix = _suffix(tree, model) | tail.LEAF_TERMS[leaf] << d
                _weigh_singly(approx, w, lanes, rows[row], width, suffix, prior * own)
        row = count_bits(model) + size
        store(w.sizes, row, load(w.sizes, row) + of_size)
        total += of_size
        vectors += end - first
    w.counts[SCORED] += scored
    w.counts[VECTORS] += vectors
    return total


@compiled(inline=True)
def weigh_leaf(
    tree: Tree,
    approx: WeightApproximation,
    w: Work,
    averages: Averages | None,
    staged: StagePath | None,
    live: int,
) -> Lanes:
    """Weigh one model in each live lane."""
    node, prior = w.path[len(tree.parents)], w.prior[len(tree.parents)]
    at, width, suffix = node[AT], node[WIDTH], _suffix(tree, node[MODEL])
    rho, z, slow, flat = load(w.stack, at), filled(0.0), live, False
    if staged is None:
        limits = approx.limits[width]
        slow &= below(rho, limits[LOW]) | below(limits[HIGH], rho)
        z = (rho - limits[CENTRE]) / (rho + limits[CENTRE])
        weight = only(
            live, in_window(approx, width, z, LOG_BF) * (prior * load(w.rows, LANE_PRIOR))
        )
        special = slow | below(w.top_weight[0], weight)
        if special:
            store(w.rows, WEIGHT, weight)
            _weigh_singly(approx, w, special, w.stack[at], width, suffix, prior)
            weight = load(w.rows, WEIGHT)
    if staged is not None:  # not "else", so that Numba settles both when compiling
        store(w.rows, WEIGHT, 0.0)
        flat, lanes, log_prior = stages.enter_leaf(staged), live, math.log(prior)
        while lanes:
            lane = first_bit(lanes)
            lanes &= lanes - 1
            log_bf = stages.log_bf(staged, lane, w.stack[at, lane])
            _record(w, lane, log_prior + log_bf, suffix, approx.log_unit)
        weight = load(w.rows, WEIGHT)
    size = count_bits(node[MODEL])
    store(w.sizes, size, load(w.sizes, size) + weight)
    w.counts[SCORED] += count_bits(live)
    w.counts[VECTORS] += 1
    if averages is not None:
        moments.start_leaf(averages, approx, at, width, rho, z, weight, slow, flat)
        moments.draw_models(averages, weight, w.lane_models, suffix)
    return weight


@compiled(inline=True)
def _suffix(tree: Tree, model: int) -> int:
    """The terms that all lanes share: those after the batch's own choices."""
    return model >> tree.decided << tree.decided


@compiled()
def _weigh_singly(
    approx: WeightApproximation,
    w: Work,
    lanes: int,
    rho: Floats,
    width: int,
    suffix: int,
    prior: float,
) -> None:
    """Take from the table the models that lie outside their window or may be among the top."""
    log_suffix_prior = math.log(prior)
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        log_bf = look_up(approx.table, width, rho[lane], LOG_BF)
        _record(w, lane, log_suffix_prior + log_bf, suffix, approx.log_unit)


@compiled(inline=True)
def _record(w: Work, lane: int, log_weight: float, suffix: int, log_unit: float) -> None:
    """Set a lane's weight, given without its own prior, and keep its model if among the top."""
    log_weight += w.rows[LANE_LOG_PRIOR, lane]
    w.rows[WEIGHT, lane] = math.exp(min(log_weight - log_unit, LOG_WEIGHT_LIMIT))
    if log_weight > w.top_log_weight[0]:
        _replace_least(w.top_log_weight, w.top_models, log_weight, w.lane_models[lane] | suffix)
        w.top_weight[0] = math.exp(w.top_log_weight[0] - log_unit)


@compiled(inline=True)
def _replace_least(keys: Floats, values: Ints, key: float, value: int) -> None:
    parent, child = 0, 1
    while child < len(keys):
        child += child + 1 < len(keys) and keys[child + 1] < keys[child]
        if key <= keys[child]:
            break
        keys[parent], values[parent] = keys[child], values[child]
        parent, child = child, 2 * child + 1
    keys[parent], values[parent] = key, value
