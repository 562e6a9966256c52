"""One compiled chain over models. It knows a model only by its score.

A sweep makes a Metropolis flip of every term, then swaps between correlated terms and between
random ones, flips interactions together with their parents, and may jump between modes. Each flip
also yields the term's conditional inclusion probability, whose average is the Rao-Blackwellised
estimate.

An evidence supplies a *scorer*: a named tuple of arrays that stands at the empty model and has the
three methods below, through `jit.implements`. `search.cache` makes one from any score.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, uniform
from pepbayes.space.models import Models
from pepbayes.space.rules import SIZE, Position, Rules, flip, is_allowed, log_urn_weight


def propose(scorer: Any, terms: Ints, count: int) -> float:
    """The log Bayes factor after flipping terms[:count], or -inf; the scorer stays where it is."""
    return scorer.propose(terms, count)


def accept(scorer: Any, terms: Ints, count: int) -> None:
    """Move to the model that was proposed last."""
    scorer.accept(terms, count)


def settle(scorer: Any, random: np.ndarray) -> float:
    """Do any upkeep or moves of the scorer's own between sweeps; return its log Bayes factor."""
    return scorer.settle(random)


class Leg(NamedTuple):
    """A stretch of one chain: its inputs, work space and records."""

    rules: Rules
    pairs: Ints  # (pairs, 2): correlated terms
    jumps: Models  # sets of terms that lead from one mode to another
    start: Ints  # terms to add first; any that is not allowed is passed over
    warmup: int
    sweeps: int
    random: np.ndarray
    stop: Bools
    carried: Floats  # the scorer's own state from one leg to the next; zeros at first
    at: Position
    terms: Ints  # the terms of the move being tried
    now: Floats  # at LOG_BF, LOG_OWN and LOG_URN: the parts of the log posterior
    inclusion: Floats  # (batches, terms): sums of conditional probabilities
    sizes: Floats  # (batches, max_size + 1): visits
    models: Models  # (draws + 1, max_size); the last row is the best model met
    log_posterior: Floats  # (draws + 1)


LOG_BF, LOG_OWN, LOG_URN = range(3)


@compiled(inline="always")
def _attempt(scorer: Any, leg: Leg, count: int, force: bool) -> float:
    """A Metropolis step that flips leg.terms[:count]. Return the ratio of posteriors."""
    own = 0.0
    for i in range(count):
        own += flip(leg.rules, leg.at, leg.terms[i])
    ratio = 0.0
    if is_allowed(leg.rules, leg.at):
        log_bf, urn = propose(scorer, leg.terms, count), log_urn_weight(leg.rules, leg.at)
        ratio = np.exp(min(log_bf - leg.now[LOG_BF] + own + urn - leg.now[LOG_URN], 700.0))
        # Ties are not always accepted, so that a fixed order of flips cannot fall into a cycle.
        if (force and log_bf > -np.inf) or uniform(leg.random) < 0.95 * min(ratio, 1.0):
            accept(scorer, leg.terms, count)
            leg.now[LOG_BF], leg.now[LOG_URN] = log_bf, urn
            leg.now[LOG_OWN] += own
            if log_bf + urn + leg.now[LOG_OWN] > leg.log_posterior[-1]:
                _record(leg, len(leg.models) - 1)
            return ratio
    for i in range(count):
        flip(leg.rules, leg.at, leg.terms[i])
    return ratio


@compiled()
def _member(included: Bools, rank: int) -> int:
    """The model's term that has `rank` others before it."""
    j = -1
    while rank >= 0:
        j += 1
        rank -= included[j]
    return j


@compiled()
def _record(leg: Leg, row: int) -> None:
    size = 0
    for j in range(len(leg.at.included)):
        if leg.at.included[j]:
            leg.models[row, size] = j
            size += 1
    for i in range(size, leg.models.shape[1]):
        leg.models[row, i] = -1
    leg.log_posterior[row] = leg.now[LOG_BF] + leg.now[LOG_OWN] + leg.now[LOG_URN]


@compiled(inline="always")
def _choose_move(leg: Leg, step: int) -> int:
    """Put the terms of a sweep's move number `step` in leg.terms; return how many, 0 for no move.

    Every move is proposed with the same chance as the one that undoes it.
    """
    rules, included, terms = leg.rules, leg.at.included, leg.terms
    p = len(included)
    pairs_end = p + len(leg.pairs)
    swaps_end = pairs_end + _random_swaps(p)
    if step < p:
        terms[0] = step
        return 1
    if step < pairs_end:
        terms[0], terms[1] = leg.pairs[step - p, 0], leg.pairs[step - p, 1]
        if included[terms[0]] != included[terms[1]]:
            return 2
        # Now and then both in or both out: they may matter only through their difference.
        return 2 if uniform(leg.random) < min(0.25, 16 / len(leg.pairs)) else 0
    if step < swaps_end:
        terms[0] = int(uniform(leg.random) * p)
        if included[terms[0]] or leg.at.totals[SIZE] == 0:
            return 0
        terms[1] = _member(included, int(uniform(leg.random) * leg.at.totals[SIZE]))
        return 2
    if step == swaps_end:
        return _choose_jump(leg.jumps, terms, leg.random)
    j = step - swaps_end - 1
    terms[0] = j
    count = 1
    for i in range(rules.parent_start[j], rules.parent_start[j + 1]):
        if uniform(leg.random) < 0.5:
            terms[count] = rules.parents[i]
            count += 1
    return count if count > 1 else 0


@compiled()
def _choose_jump(jumps: Models, terms: Ints, random: np.ndarray) -> int:
    count = 0
    if len(jumps):
        for j in jumps[int(uniform(random) * len(jumps))]:
            terms[count] = j
            count += j >= 0
    return count if uniform(random) * max(count, 16) < 8 else 0  # long jumps cost more


@compiled(inline="always")
def _random_swaps(p: int) -> int:
    return min(2 + p // 16, 64)


@compiled()
def run_chain(scorer: Any, leg: Leg) -> None:
    """Move to the start, warm up, then sweep and record."""
    p = len(leg.at.included)
    moves = p + len(leg.pairs) + _random_swaps(p) + 1 + (p if len(leg.rules.parents) else 0)
    draws, first = len(leg.models) - 1, -leg.warmup - 1
    leg.now[LOG_URN] = log_urn_weight(leg.rules, leg.at)
    for sweep in range(first, leg.sweeps):
        leg.now[LOG_BF] = settle(scorer, leg.random)
        if sweep == first:
            _record(leg, draws)
        batch = sweep * len(leg.sizes) // leg.sweeps
        for step in range(len(leg.start) if sweep == first else moves):
            if sweep == first:
                leg.terms[0], count = leg.start[step], 1
            else:
                count = _choose_move(leg, step)
            if count == 0:
                continue
            was_in = leg.at.included[leg.terms[0]]
            ratio = _attempt(scorer, leg, count, sweep == first)
            if sweep >= 0 and step < p:
                leg.inclusion[batch, step] += (1.0 if was_in else ratio) / (1 + ratio)
            if leg.stop[0]:
                return
        if sweep >= 0:
            leg.sizes[batch, leg.at.totals[SIZE]] += 1
            if (sweep + 1) * draws // leg.sweeps > sweep * draws // leg.sweeps:
                _record(leg, sweep * draws // leg.sweeps)
