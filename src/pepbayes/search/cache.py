"""A scorer for chains that scores each model afresh, and remembers what it found.

Evidence may be a sum over *nodes*, such as values of delta. The chain's state then holds a node
too, so that a move needs only one.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import implements, uniform
from pepbayes.search import chain, scoring

_REMEMBERED = 2**18
_NODE_MOVES = 4  # between sweeps
_LONGEST_JUMP = 4


def score_node(source: Any, model: Ints, node: int) -> float:
    """A node's part of the model's log evidence; -inf if the model is ruled out."""
    return source.score_node(model, node)


def score_at(cached: Any, node: int) -> float:
    """`score_node` of the model where a `Cached` stands."""
    return cached.score_at(node)


class Cached(NamedTuple):
    """A state's key is the exclusive or of its terms' keys, plus its node."""

    source: Any  # implements `score_node`
    included: Bools
    model: Ints
    carried: Floats  # at 0: how far the node is from `first_node`
    cost: Floats  # the leg's
    first_node: int
    nodes: int
    term_keys: np.ndarray
    keys: np.ndarray
    scores: Floats


def cached(source: Any, leg: chain.Leg, first_node: int = 0, nodes: int = 1) -> Cached:
    """The scorer for a stretch of a chain."""
    p = len(leg.at.included)
    term_keys = np.random.SeedSequence(0).generate_state(p + 1, np.uint64)
    memory = np.zeros(_REMEMBERED, np.uint64), np.zeros(_REMEMBERED)
    state = np.zeros(p, np.bool_), np.zeros(p, np.int32), leg.carried, leg.cost
    return Cached(source, *state, first_node, nodes, term_keys, *memory)


@implements(score_at, Cached, inline=False)
def _score_at(c: Cached, node: int) -> float:
    size, key = 0, c.term_keys[-1]
    for term in range(len(c.included)):
        if c.included[term]:
            c.model[size] = term
            size += 1
            key ^= c.term_keys[term]
    key += np.uint64(node)
    slot = key % np.uint64(_REMEMBERED)
    if c.keys[slot] != key:
        c.keys[slot], c.scores[slot] = key, score_node(c.source, c.model[:size], node)
        c.cost[chain.FITS] += 0.25 + 0.05 * size + 0.0025 * size * size
    return c.scores[slot]


@implements(scoring.accept, Cached)
def flip(c: Cached, terms: Ints, count: int) -> None:
    """Move terms[:count] in or out."""
    for i in range(count):
        c.included[terms[i]] = not c.included[terms[i]]


@implements(scoring.propose, Cached)
def _propose(c: Cached, terms: Ints, count: int) -> float:
    flip(c, terms, count)
    score = score_at(c, c.first_node + int(c.carried[0]))
    flip(c, terms, count)
    return score


implements(scoring.propose_each, Cached)(scoring.propose_in_turn)


@implements(scoring.settle, Cached)
def _move_node(c: Cached, random: np.ndarray) -> float:
    score = score_at(c, c.first_node + int(c.carried[0]))
    for _ in range(_NODE_MOVES if c.nodes > 1 else 0):
        before, jump = c.carried[0], int(uniform(random) * 2 * _LONGEST_JUMP) - _LONGEST_JUMP
        moved = before + jump + (jump >= 0)
        if 0 <= c.first_node + moved < c.nodes:
            c.carried[0] = moved
            proposed = score_at(c, c.first_node + int(c.carried[0]))
            if math.log(uniform(random)) < proposed - score:
                score = proposed
            else:
                c.carried[0] = before
    return score
