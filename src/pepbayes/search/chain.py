"""One compiled chain over models. It knows a model only by its score.

A sweep makes a Metropolis flip of every term, then swaps between correlated terms and between
random ones, jumps between modes, and flips interactions together with their parents. Each flip
also yields the term's conditional inclusion probability, whose average is the Rao-Blackwellised
estimate.

Where terms stand for each other, that probability is always near 0 or 1. So in a *group* of
correlated terms a sweep replaces each of the model's terms by Gibbs sampling. Call the model, and
the model less each of its terms in the group, the *bases*. With Z(B) = P(B) + sum_j P(B + j) over
the group, a model B is among the bases with probability Z(B). So the sum over bases of
P(B + j) / Z(B) is an unbiased estimate of j's inclusion, and it hardly varies.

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
    jumps: Models  # by twos: the terms that only one mode has, and those that only another has
    groups: Models  # disjoint sets of correlated terms, each padded with at least one -1
    start: Ints  # terms to add first; any that is not allowed is passed over
    warmup: int
    sweeps: int
    random: np.ndarray
    stop: Bools
    carried: Floats  # the scorer's own state from one leg to the next; zeros at first
    cost: Floats  # at SECONDS and FITS, for a scorer to add to: see `legs.Sampler`
    at: Position
    terms: Ints  # the terms of the move being tried
    held: Ints  # the places in a group of the model's terms, and then -1
    ratios: Floats  # by place in a group, against the model; see `_choose_in_group`
    now: Floats  # at LOG_BF, LOG_OWN and LOG_URN: the parts of the log posterior
    inclusion: Floats  # (batches, terms): sums of conditional probabilities
    in_groups: Floats  # the same, for the terms in groups
    sizes: Floats  # (batches, max_size + 1): visits
    models: Models  # (draws + 1, max_size); the last row is the best model met
    log_posterior: Floats  # (draws + 1)


LOG_BF, LOG_OWN, LOG_URN = range(3)
SECONDS, FITS = range(2)
_METROPOLIS, _ALWAYS, _NEVER = range(3)  # when a proposal is accepted


@compiled(inline="always")
def _attempt(scorer: Any, leg: Leg, count: int, rule: int) -> float:
    """Propose to flip leg.terms[:count]. Return the ratio of posteriors."""
    own = 0.0
    for i in range(count):
        own += flip(leg.rules, leg.at, leg.terms[i])
    ratio = 0.0
    if is_allowed(leg.rules, leg.at):
        log_bf, urn = propose(scorer, leg.terms, count), log_urn_weight(leg.rules, leg.at)
        ratio = np.exp(min(log_bf - leg.now[LOG_BF] + own + urn - leg.now[LOG_URN], 700.0))
        # Ties are not always accepted, so that a fixed order of flips cannot fall into a cycle.
        taken = rule == _METROPOLIS and uniform(leg.random) < 0.95 * min(ratio, 1.0)
        if taken or (rule == _ALWAYS and log_bf > -np.inf):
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
    jumps_end = swaps_end + _jumps(leg)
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
    if step < jumps_end:
        return _choose_jump(leg.jumps, included, terms, leg.random)
    j = step - jumps_end
    terms[0] = j
    count = 1
    for i in range(rules.parent_start[j], rules.parent_start[j + 1]):
        if uniform(leg.random) < 0.5:
            terms[count] = rules.parents[i]
            count += 1
    return count if count > 1 else 0


@compiled()
def _choose_jump(jumps: Models, included: Bools, terms: Ints, random: np.ndarray) -> int:
    """A jump is tried less often if it is long, or if the model is at neither of its ends."""
    first, count, unlike = 2 * int(uniform(random) * (len(jumps) // 2)), 0, 0
    for side in range(2):
        for j in jumps[first + side]:
            if j >= 0:
                terms[count] = j
                count += 1
                unlike += included[j] != (side == 0)
    near = min(unlike, count - unlike) <= (count + 2) // 6
    return count if uniform(random) * count < (12.0 if near else 0.5) else 0


@compiled(inline="always")
def _random_swaps(p: int) -> int:
    return min(2 + p // 16, 64)


@compiled(inline="always")
def _jumps(leg: Leg) -> int:
    return min(len(leg.jumps) // 2, _random_swaps(len(leg.at.included)))


@compiled(inline="never")
def _find_held(group: Ints, included: Bools, held: Ints, random: np.ndarray) -> tuple[int, int]:
    """Fill `held` in random order. Return the size of the group, and how many are held."""
    size = count = 0
    while group[size] >= 0:
        if included[group[size]]:
            other = int(uniform(random) * (count + 1))
            held[count] = held[other]
            held[other] = size
            count += 1
        size += 1
    held[count] = -1
    return size, count


@compiled(inline="always")
def _choose_in_group(leg: Leg, group: Ints, out: int, place: int) -> int:
    """The move to a base plus the term at `place`, or to the base itself if that is `out`.

    The base lacks the term at the place `out`; if that is -1, it is the model.
    """
    count = 0
    if out >= 0:
        leg.terms[0], count = group[out], 1
        if place == out:
            return 1
    leg.terms[count] = group[place]
    return 0 if leg.at.included[group[place]] else count + 1


@compiled(inline="never")
def _swap_in_group(leg: Leg, group: Ints, size: int, out: int, batch: int) -> int:
    """From leg.ratios, record a base's part of the estimates, and draw a swap."""
    ratios, alone, total = leg.ratios, 1.0, 0.0
    if out >= 0:
        alone, ratios[out] = ratios[out], 1.0
    for place in range(size):
        total += ratios[place]
    for place in range(size if batch >= 0 else 0):
        leg.in_groups[batch, group[place]] += ratios[place] / (alone + total)
    left = uniform(leg.random) * total
    for place in range(size if out >= 0 else 0):
        if 0 <= left < ratios[place] and place != out:
            leg.terms[0], leg.terms[1] = group[out], group[place]
            return 2
        left -= ratios[place]
    return 0


@compiled()
def run_chain(scorer: Any, leg: Leg) -> None:
    """Move to the start, warm up, then sweep and record.

    All proposals go through one call of `_attempt`, so that the scorer is compiled once.
    """
    p = len(leg.at.included)
    moves = p + len(leg.pairs) + _random_swaps(p) + _jumps(leg)
    moves += p if len(leg.rules.parents) else 0
    draws, first = len(leg.models) - 1, -leg.warmup - 1
    leg.now[LOG_URN] = log_urn_weight(leg.rules, leg.at)
    for sweep in range(first, leg.sweeps):
        leg.now[LOG_BF] = settle(scorer, leg.random)
        if sweep == first:
            _record(leg, draws)
        batch = sweep * len(leg.sizes) // leg.sweeps
        step = base = place = size = n_held = 0
        while step < (len(leg.start) if sweep == first else moves + len(leg.groups)):
            if sweep == first:
                leg.terms[0], count, rule = leg.start[step], 1, _ALWAYS
            elif step < moves:
                count, rule = _choose_move(leg, step), _METROPOLIS
            else:
                group = leg.groups[step - moves]
                if base == place == 0:
                    size, n_held = _find_held(group, leg.at.included, leg.held, leg.random)
                if place < size:
                    count, rule = _choose_in_group(leg, group, leg.held[base], place), _NEVER
                else:
                    count, rule = _swap_in_group(leg, group, size, leg.held[base], batch), _ALWAYS
            was_in = count > 0 and leg.at.included[leg.terms[0]]
            ratio = _attempt(scorer, leg, count, rule) if count else 0.0
            if rule == _NEVER:
                leg.ratios[place] = ratio
                place += 1
            elif base < n_held:
                base, place = base + 1, 0
            else:
                if sweep >= 0 and step < p:
                    leg.inclusion[batch, step] += (1.0 if was_in else ratio) / (1 + ratio)
                step, base, place, n_held = step + 1, 0, 0, 0
            if leg.stop[0]:
                return
        if sweep >= 0:
            leg.sizes[batch, leg.at.totals[SIZE]] += 1
            if (sweep + 1) * draws // leg.sweeps > sweep * draws // leg.sweeps:
                _record(leg, sweep * draws // leg.sweeps)
