"""The order of the terms, and the batches of subtrees that are walked together.

The first terms are decided up front. Choices of them with equal width and equal standing under the
model prior lead to subtrees of the same shape, so they fill the lanes of one batch. Models are bit
sets over the terms in the tree's order.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.lanes import LANES
from pepbayes.core.rank import LEAST_PIVOT
from pepbayes.linear.least_squares import Layout
from pepbayes.linear.tree.tail import TAIL, Tail, tail_prior, weights_by_size
from pepbayes.linear.tree.triangle import entries, pack
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, from_indicators, model_columns

MOST_TERMS = 62
MOST_STACK_ROWS = 2**19
_LANE_TERMS = 7
_WORTH_REORDERING, _MODELS_TRIED = 2**26, 64
_MOST_BOUNDED = 12  # terms in a subtree whose mass is worth bounding


class Tree(NamedTuple):
    """What the walk needs of the data and the space. Arrays go by depth, which is by term."""

    root: Floats  # the packed triangle of all columns
    remaining: Ints  # columns still undecided
    slot: Ints  # where in the stack a triangle of that depth can be written
    parents: Ints  # bit sets
    same_order: Ints  # bit sets
    weight_in: Floats
    weight_out: Floats
    urn: Floats  # `ModelPrior.urn`
    decided: int  # how many terms the batches decide
    max_size: int
    max_width: int
    full_rank: bool  # then no pivot needs checking
    tail: Tail


class Batches(NamedTuple):
    """One batch to a row. A lane that only fills up a batch has a log prior of -inf."""

    models: Ints  # (batches, LANES)
    log_prior: Floats  # (batches, LANES)
    allowed: Ints  # the decided terms that heredity allowed, as a bit set


@dataclass(frozen=True)
class Plan:
    """A tree, its batches from the most promising on, and the way back to the space's numbering."""

    tree: Tree
    batches: Batches
    terms: Ints  # the free term at each depth
    columns: Ints  # the free column at each place in the triangle

    def models(self, bit_sets: Ints) -> Models:
        """Bit sets as a list of models."""
        return from_indicators((bit_sets[:, None] >> np.argsort(self.terms)) & 1 == 1)


def seconds_per_model(space: ModelSpace, staged: bool) -> float:
    """What the walk takes on one core; infinite for a space that it cannot hold."""
    rules = space.rules
    if not 0 < space.n_free <= MOST_TERMS or least_log_prior(space) < -500 or space.most_aliased:
        return np.inf
    width = np.sort(rules.width)[:: -1 if staged else 1]  # from the leaves up
    remaining = np.cumsum(width)
    if sum(map(entries, remaining[:-1])) + 2 * entries(remaining[-1]) > MOST_STACK_ROWS:
        return np.inf
    # Each level up has half the nodes, unless a limit on size thins the lower ones.
    nodes = (1 - min(0.5, rules.max_size / space.n_free)) ** np.arange(1, space.n_free + 1)
    # Heredity leaves lanes empty and steps through terms that are not allowed.
    return (
        2e-9
        * (0.6 + 20 * staged + 0.05 * float(nodes @ (width * remaining**2)))
        * (1 + 3 * space.has_parents)
    )


def least_log_prior(space: ModelSpace) -> float:
    """A lower bound on the log prior weight of a model."""
    rules = space.rules
    total = float(np.minimum(rules.log_in, rules.log_out).sum())
    for m in np.bincount(rules.order):
        total += (rules.log_urn[0, : m + 1] + rules.log_urn[1, m::-1]).min() + rules.log_urn[2, m]
    return total


def forward_order(tested: Floats, space: ModelSpace) -> Ints:
    """The terms by forward selection, parents first: strong terms early let whole subtrees go."""
    residual, start = tested.copy(), space.column_start
    waiting = np.diff(space.rules.parent_start).astype(float)
    order = []
    for _ in range(space.n_free):
        length = np.einsum("ij,ij->i", residual, residual)[:-1]
        gain = (residual[:-1] @ residual[-1]) ** 2 / np.maximum(length, LEAST_PIVOT)
        j = np.where(waiting, -1, np.add.reduceat(gain, start[:-1]) / space.rules.width).argmax()
        order.append(j)
        waiting[j] = np.inf
        waiting[space.rules.children[slice(*space.rules.child_start[j : j + 2])]] -= 1
        for column in residual[start[j] : start[j + 1]]:
            if (square := column @ column) >= LEAST_PIVOT:
                residual -= np.outer(residual @ column / square, column)
    return np.array(order)


def typical_order(tested: Floats, space: ModelSpace) -> Ints:
    """The terms by how much they change log rho in random models, which is what the walk meets.

    With the least of them in the tail and across the lanes, a subtree's bound is tightest.
    """
    gram, random = tested @ tested.T, np.random.default_rng(0)
    effect = np.zeros(len(gram) - 1)
    for held in random.random((_MODELS_TRIED, len(effect))) < 0.5:
        inside, outside = np.flatnonzero(held), np.flatnonzero(~held)
        inverse = np.linalg.pinv(gram[np.ix_(inside, inside)], hermitian=True)
        slopes = inverse @ gram[inside]
        left = gram - gram[:, inside] @ slopes
        rho, lengths = max(left[-1, -1], LEAST_PIVOT), np.diag(left)[outside].clip(LEAST_PIVOT)
        effect[inside] += np.log1p(slopes[:, -1] ** 2 / np.diag(inverse).clip(1) / rho) ** 2
        effect[outside] += np.log((1 - left[outside, -1] ** 2 / lengths / rho).clip(1e-9)) ** 2
    return np.argsort(-np.add.reduceat(effect, space.column_start[:-1]), kind="stable")


def make_plan(layout: Layout, space: ModelSpace, ranking: Ints, guess: Ints, n_models: int) -> Plan:
    """Lay out the walk, given the terms from strongest to weakest and those of a good model."""
    rules = space.rules
    wanted = 2 ** min(20, round(math.log2(n_models) / 2 + 1))
    if n_models >= _WORTH_REORDERING and layout.full_rank and not layout.stage.any():
        ranking = typical_order(layout.tested, space)
    terms = _tree_order(space, ranking, round(math.log2(wanted)))
    terms = terms[np.argsort(layout.stage[terms], kind="stable")]
    depth = np.argsort(terms)
    columns = model_columns(terms, space.column_start)
    width, order = rules.width[terms], rules.order[terms]
    remaining = np.append(np.cumsum(width[::-1])[::-1], 0)
    root = pack(layout.tested[np.append(columns, -1)].T)
    # The work space and the root come first. A term's first column is dropped into the next slot.
    room = [remaining[0] + 1, len(root), *map(entries, remaining[:-1] - 1)]
    tree = Tree(
        root,
        remaining,
        np.cumsum(room),
        np.array([sum(1 << int(depth[i]) for i in space.parents[j]) for j in terms], np.int64),
        ((order[:, None] == order) << np.arange(len(terms))).sum(axis=1),
        np.exp(rules.log_in[terms]),
        np.exp(rules.log_out[terms]),
        np.exp(np.diff(rules.log_urn)),
        0,
        rules.max_size,
        rules.max_width,
        layout.full_rank,
        Tail(-1, 0, np.empty(0), np.empty((0, 0, 0)), np.empty((0, 0))),
    )
    decided, batches = _batches(
        tree, layout.stage[terms], wanted, sum(1 << int(depth[j]) for j in guess)
    )
    tree = tree._replace(decided=decided)
    tail = tree.tail if layout.stage.any() else _tail(tree, rules.log_urn)
    return Plan(tree._replace(tail=tail), batches, terms, columns)


def _tail(tree: Tree, log_urn: Floats) -> Tail:
    depth = len(tree.parents) - TAIL
    if depth < tree.decided or tree.remaining[depth] > TAIL or not tree.full_rank:
        return tree.tail
    if np.ptp(tree.same_order[depth:]):
        return tree.tail
    parents = int(np.bitwise_or.reduce(tree.parents[depth:]))
    plain = (np.diff(tree.remaining) == -1) & (tree.parents == 0)
    plain &= (tree.same_order == tree.same_order[-1]) & (np.arange(len(plain)) >= tree.decided)
    first = len(plain) - min(int(np.append(plain[::-1], False).argmin()), _MOST_BOUNDED)
    return Tail(
        depth,
        parents,
        *tail_prior(tree.weight_in[depth:], tree.weight_out[depth:], log_urn),
        weights_by_size(tree.weight_in[first:], tree.weight_out[first:]),
    )


def _tree_order(space: ModelSpace, ranking: Ints, decided: int) -> Ints:
    """The terms from the root down.

    Wide terms go early, where nodes are few. An interaction follows its parents at once, so that
    few later choices hang on early ones and many subtrees have the same shape. Plain terms go last,
    but for the weakest: lanes that differ only in those tend to be skipped together.
    """
    rules = space.rules
    children = np.split(rules.children, rules.child_start[1:-1])
    roots = [j for j in ranking.tolist() if not space.parents[j]]
    plain = sorted(
        (j for j in roots if rules.width[j] == 1 and not len(children[j])),
        key=lambda j: rules.order[j],
    )
    terms: list[int] = []
    for root in sorted(roots, key=lambda j: -rules.width[[j, *children[j]]].max()):
        if root not in plain:
            terms.append(root)
            for child in sorted(children[root], key=lambda j: (rules.order[j], -rules.width[j])):
                terms += [child] * (set(space.parents[child]) <= set(terms))
    room = max(decided - len(terms), 0)
    strong = max(room - _LANE_TERMS, 0)
    weak = max(len(plain) - (room - strong), strong)
    return np.array(terms + plain[:strong] + plain[weak:] + plain[strong:weak])


def _batches(tree: Tree, stage: Ints, wanted: int, guess: int) -> tuple[int, Batches]:
    """Decide terms until there are enough choices, then pack like choices into lanes."""
    model, allowed, width = np.zeros((3, 1), np.int64)
    log_prior, log_urn = np.zeros(1), np.log(tree.urn)
    decided = 0
    while len(model) < wanted and decided < len(tree.parents):
        d, bit = decided, 1 << decided
        may = model & tree.parents[d] == tree.parents[d]
        s, m = (np.bitwise_count(bits & tree.same_order[d]) for bits in (model, allowed))
        log_in = log_prior + math.log(tree.weight_in[d]) + log_urn[0, s] + log_urn[2, m]
        log_prior += may * (math.log(tree.weight_out[d]) + log_urn[1, m - s] + log_urn[2, m])
        allowed |= may * bit
        wider = width + (tree.remaining[d] - tree.remaining[d + 1])
        takes = may & (wider <= tree.max_width) & (np.bitwise_count(model) < tree.max_size)
        # Each choice is followed by its sibling, so neighbours differ in the latest terms only.
        exists = np.column_stack([np.ones_like(takes), takes])
        model, allowed, width, log_prior = (
            np.column_stack(pair)[exists]
            for pair in (
                (model, model | bit),
                (allowed, allowed),
                (width, wider),
                (log_prior, log_in),
            )
        )
        decided += 1

    keys = [width.astype(np.int16), model & np.bitwise_or.reduce(tree.parents[decided:])]
    columns = -np.diff(tree.remaining)
    for own in np.unique(stage[:decided])[1:]:
        keys.append(sum((model >> d & 1) * columns[d] for d in np.flatnonzero(stage == own)))
    for same_order in np.unique(tree.same_order):
        keys += [np.bitwise_count(bits & same_order) for bits in (model, allowed)]
    keys = [key for key in keys if key.min() < key.max()] or keys[:1]
    by_shape = np.lexsort(keys)
    is_new = np.any([np.diff(key[by_shape], prepend=-1) != 0 for key in keys], axis=0)
    group_start = np.flatnonzero(is_new)
    place = np.arange(len(model)) - group_start[np.cumsum(is_new) - 1]
    batch_start = np.flatnonzero(place % LANES == 0)
    batch_end = np.append(batch_start[1:], len(model))
    distance = np.minimum.reduceat(np.bitwise_count(model[by_shape] ^ guess), batch_start)
    promising = np.argsort(distance, kind="stable")
    lanes = batch_start[promising, None] + np.arange(LANES)
    last = batch_end[promising, None] - 1
    chosen = by_shape[np.minimum(lanes, last)]
    lane_log_prior = np.where(lanes <= last, log_prior[chosen], -np.inf)
    return decided, Batches(model[chosen], lane_log_prior, allowed[chosen[:, 0]])
