"""Score listed models, or run a chain over models, under any rule for the evidence.

A *rule* is a named tuple of arrays. It splits a model's evidence into *nodes*, such as values of
delta or imaginary data sets, and implements `log_evidence` for one node.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel, uniform
from pepbayes.core.parallel import stop_flag
from pepbayes.likelihood.data import Data, widths
from pepbayes.likelihood.newton import Work, rank, work_space
from pepbayes.search import chain
from pepbayes.space.models import Models

_REMEMBERED = 2**18  # scores in a chain's cache
_NODE_MOVES = 4  # between sweeps
_LONGEST_JUMP = 4


class Separated(Exception):
    """A rule met a model that it cannot score, for want of a maximum likelihood estimate."""


def log_evidence(
    rule: Any, data: Data, work: Work, columns: Ints, node: int, memo: Floats
) -> float:
    """A node's part of log m(y), or NaN if the rule needs an estimate that does not exist.

    `memo[0]` is the rule's to keep between the nodes of one model, and is NaN at first.
    """
    raise NotImplementedError


@compiled(inline="always")
def add_columns(data: Data, term: int, columns: Ints, d: int) -> int:
    """Append a free term's columns to the first d, and return the new count."""
    for column in range(data.term_start[term], data.term_start[term + 1]):
        columns[d] = column
        d += 1
    return d


def node_scores(rule: Any, nodes: int, depth: float, data: Data, models: Models) -> Floats:
    """Each node's part of each model's log evidence; -inf throughout if it is rank deficient.

    Once a node is `depth` below a model's best, its later nodes are taken as -inf.
    """
    most = int(widths(data, models).max(initial=1))
    scores = np.full((len(models), nodes), -np.inf)
    models, columns = np.ascontiguousarray(models), np.arange(most)
    work = work_space(data, most)
    _fill_scores(rule, data, work, models, depth, columns, np.zeros(1), stop_flag(), scores)
    if np.isnan(scores).any():
        raise Separated(models[np.isnan(scores).any(axis=1).argmax()])
    return scores


@kernel
def _fill_scores(
    rule: Any,
    data: Data,
    work: Work,
    models: Models,
    depth: float,
    columns: Ints,
    memo: Floats,
    stop: Bools,
    out: Floats,
) -> None:
    for m in range(len(models)):
        d = data.term_start[0]
        for term in models[m]:
            if term >= 0:
                d = add_columns(data, int(term), columns, d)
        if rank(data, work, columns[:d]) < d:
            continue
        memo[0], best = np.nan, -np.inf
        for node in range(out.shape[1]):
            if stop[0]:
                return
            out[m, node] = log_evidence(rule, data, work, columns[:d], node, memo)
            best = max(best, out[m, node])
            if out[m, node] < best - depth:
                break


class Walker(NamedTuple):
    """The chain's scorer. Its state holds the node too, so that a move needs one node only."""

    rule: Any
    data: Data
    work: Work
    included: Bools
    node: Ints  # the current node, and their number
    columns: Ints
    memo: Floats
    term_keys: np.ndarray  # a state's key is the exclusive or of its terms' keys, plus its node
    keys: np.ndarray
    scores: Floats
    separated: Bools  # the terms of a model that the rule could not score, then whether any was


def run_leg(rule: Any, nodes: int, first_node: int, data: Data, leg: chain.Leg) -> None:
    """Run a stretch of a chain on the rule's score."""
    p, most = len(leg.at.included), int(data.term_start[0] + leg.rules.max_width)
    walker = Walker(
        rule,
        data,
        work_space(data, most),
        np.zeros(p, np.bool_),
        np.array([first_node + int(leg.carried[0]), nodes]),
        np.arange(most),
        np.zeros(1),
        np.random.SeedSequence(0).generate_state(p + 1, np.uint64),
        np.zeros(_REMEMBERED, np.uint64),
        np.zeros(_REMEMBERED),
        np.zeros(p + 1, np.bool_),
    )
    _run_chain(walker, leg)
    leg.carried[0] = walker.node[0] - first_node
    if walker.separated[-1]:
        raise Separated(np.flatnonzero(walker.separated[:-1]))


@kernel
def _run_chain(walker: Walker, leg: chain.Leg) -> None:
    chain.run_chain(walker, leg)


@compiled(inline="never")
def _score(walker: Walker) -> float:
    data, included, columns = walker.data, walker.included, walker.columns
    d, key = data.term_start[0], walker.term_keys[-1]
    for term in range(len(included)):
        if included[term]:
            d = add_columns(data, term, columns, d)
            key ^= walker.term_keys[term]
    key += np.uint64(walker.node[0])
    slot = key % np.uint64(_REMEMBERED)
    if walker.keys[slot] != key:
        walker.memo[0], score = np.nan, -np.inf
        if not walker.separated[-1] and rank(data, walker.work, columns[:d]) == d:
            node = walker.node[0]
            score = log_evidence(walker.rule, data, walker.work, columns[:d], node, walker.memo)
        if math.isnan(score):
            for term in range(len(included)):
                walker.separated[term] = included[term]
            walker.separated[-1], score = True, -np.inf
        walker.keys[slot], walker.scores[slot] = key, score
    return walker.scores[slot]


@implements(chain.accept, Walker)
def _flip(walker: Walker, terms: Ints, count: int) -> None:
    for i in range(count):
        walker.included[terms[i]] = not walker.included[terms[i]]


@implements(chain.propose, Walker)
def _propose(walker: Walker, terms: Ints, count: int) -> float:
    _flip(walker, terms, count)
    score = _score(walker)
    _flip(walker, terms, count)
    return score


@implements(chain.settle, Walker)
def _move_node(walker: Walker, random: np.ndarray) -> float:
    score = _score(walker)
    for _ in range(_NODE_MOVES if walker.node[1] > 1 else 0):
        before, jump = walker.node[0], int(uniform(random) * 2 * _LONGEST_JUMP) - _LONGEST_JUMP
        node = before + jump + (jump >= 0)
        if 0 <= node < walker.node[1]:
            walker.node[0] = node
            proposed = _score(walker)
            if math.log(uniform(random)) < proposed - score:
                score = proposed
            else:
                walker.node[0] = before
    return score
