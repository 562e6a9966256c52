"""One compiled chain over models. It knows a model only by its score, through `search.scoring`.

A sweep makes a Metropolis flip of every term, then swaps between correlated terms and between
random ones, jumps between modes, and flips interactions together with their parents. Each such
move is proposed with the same chance as the one that undoes it. Each flip also yields the term's
conditional inclusion probability, whose average is the Rao-Blackwellised estimate.

Where terms stand for each other, that probability is always near 0 or 1. So in a *group* of
correlated terms a sweep replaces each of the model's terms by Gibbs sampling. Call the model, and
the model less each of its terms in the group, the *bases*. With Z(B) = P(B) + sum_j P(B + j) over
the group, a model B is among the bases with probability Z(B). So the sum over bases of
P(B + j) / Z(B) is an unbiased estimate of j's inclusion, and it hardly varies.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, uniform
from pepbayes.search.scoring import accept, propose, propose_each, settle
from pepbayes.space.models import Models
from pepbayes.space.rules import (
    SIZE,
    Position,
    Rules,
    fill_weights_with_each,
    flip,
    is_allowed,
    log_urn_weight,
)


class Moves(NamedTuple):
    """What a sweep tries, besides flips."""

    pairs: Ints  # (pairs, 2): correlated terms
    jumps: Models  # by twos: the terms that only one mode has, and those that only another has
    groups: Models  # disjoint sets of correlated terms, each padded with at least one -1
    joint_flips: int  # of a pair; these three are counts for each sweep
    random_swaps: int
    jumps_tried: int


class Records(NamedTuple):
    """What a chain reports."""

    inclusion: Floats  # (batches, terms): sums of conditional probabilities
    in_groups: Floats  # the same, for the terms in groups
    sizes: Floats  # (batches, max_size + 1): visits
    models: Models  # (draws + 1, max_size); the last row is the best model met
    log_posterior: Floats  # (draws + 1)


class Leg(NamedTuple):
    """A stretch of one chain."""

    rules: Rules
    moves: Moves
    records: Records
    start: Ints  # terms to add first; any that is not allowed is passed over
    warmup: int
    sweeps: int
    random: np.ndarray
    stop: Bools
    carried: Floats  # the scorer's own state from one leg to the next; zeros at first
    cost: Floats  # at SECONDS, FITS and PROPOSALS: see `legs.Sampler`
    at: Position
    now: Floats  # the log posterior and its part from the terms' own weights; then as last tried
    terms: Ints  # the terms of the move being tried
    model: Models  # work space for one
    in_model: Ints  # the places in a group of the model's terms, and then -1
    ratios: Floats  # by place in a group: a base plus that term, against the model


SECONDS, FITS, PROPOSALS = range(3)
_ALWAYS, _NEVER = 0.0, np.inf  # as the least ratio at which a move is made
_POSTERIOR, _OWN, _TRIED_POSTERIOR, _TRIED_OWN = range(4)


@compiled()
def run_chain(scorer: Any, leg: Leg) -> None:
    """Move to the start, warm up, then sweep and record."""
    records, draws = leg.records, len(leg.records.models) - 1
    _settle(scorer, leg)
    _record(leg, draws)
    for term in leg.start:
        leg.terms[0] = term
        _move(scorer, leg, 1, _ALWAYS)
    for sweep in range(-leg.warmup, leg.sweeps):
        batch = sweep * len(records.sizes) // leg.sweeps  # negative in the warm-up
        _settle(scorer, leg)
        _flip_each(scorer, leg, batch)
        _move_pairs(scorer, leg)
        _swap_at_random(scorer, leg)
        for _ in range(leg.moves.jumps_tried):
            _jump(scorer, leg)
        _flip_with_parents(scorer, leg)
        for group in range(len(leg.moves.groups)):
            _gibbs(scorer, leg, leg.moves.groups[group], batch)
        if leg.stop[0]:
            return
        if sweep >= 0:
            records.sizes[batch, leg.at.totals[SIZE]] += 1
            if (sweep + 1) * draws // leg.sweeps > sweep * draws // leg.sweeps:
                _record(leg, sweep * draws // leg.sweeps)


@compiled()
def _settle(scorer: Any, leg: Leg) -> None:
    log_prior = leg.now[_OWN] + log_urn_weight(leg.rules, leg.at)
    leg.now[_POSTERIOR] = settle(scorer, leg.random) + log_prior


@compiled()
def _list_terms(included: Bools, model: Models) -> int:
    """Fill `model`, padded with -1, and return its size."""
    size = 0
    for j in range(len(included)):
        if included[j]:
            model[size] = j
            size += 1
    for i in range(size, len(model)):
        model[i] = -1
    return size


@compiled()
def _record(leg: Leg, row: int) -> None:
    _list_terms(leg.at.included, leg.records.models[row])
    leg.records.log_posterior[row] = leg.now[_POSTERIOR]


@compiled(inline=True)
def _try(scorer: Any, leg: Leg, count: int) -> float:
    """Flip leg.terms[:count] in `leg.at`, and return the ratio of posteriors; -1 if ruled out."""
    rules, at, now, own = leg.rules, leg.at, leg.now, leg.now[_OWN]
    for i in range(count):
        own += flip(rules, at, leg.terms[i])
    if leg.stop[0] or not is_allowed(rules, at):
        return -1.0
    tried = propose(scorer, leg.terms, count) + own + log_urn_weight(rules, at)
    now[_TRIED_POSTERIOR], now[_TRIED_OWN] = tried, own
    return np.exp(min(tried - now[_POSTERIOR], 700.0)) if tried > -np.inf else -1.0


@compiled()
def _keep(scorer: Any, leg: Leg, count: int) -> None:
    accept(scorer, leg.terms, count)
    now, records = leg.now, leg.records
    now[_POSTERIOR], now[_OWN] = now[_TRIED_POSTERIOR], now[_TRIED_OWN]
    if now[_POSTERIOR] > records.log_posterior[-1]:
        _record(leg, len(records.models) - 1)


@compiled(inline=True)
def _attempt(scorer: Any, leg: Leg, count: int, least: float) -> float:
    """Flip leg.terms[:count] if the ratio of posteriors is at least `least`. Return that ratio."""
    ratio = _try(scorer, leg, count)
    if ratio >= least:
        _keep(scorer, leg, count)
    else:
        for i in range(count):
            flip(leg.rules, leg.at, leg.terms[i])
    return ratio if ratio > 0 else 0.0


@compiled(inline=True)
def _acceptance_threshold(leg: Leg) -> float:
    """The least ratio for Metropolis. One move in twenty is refused, so sweeps cannot cycle."""
    threshold = uniform(leg.random) * (1 / 0.95)
    return threshold if threshold < 1 else _NEVER


@compiled()
def _move(scorer: Any, leg: Leg, count: int, least: float) -> float:
    """`_attempt`, compiled once for all the moves but single flips."""
    leg.cost[PROPOSALS] += count
    return _attempt(scorer, leg, count, least)


@compiled()
def _metropolis(scorer: Any, leg: Leg, count: int) -> None:
    _move(scorer, leg, count, _acceptance_threshold(leg))


@compiled()
def _flip_each(scorer: Any, leg: Leg, batch: int) -> None:
    leg.cost[PROPOSALS] += len(leg.at.included) + len(leg.moves.pairs) / 32
    for j in range(len(leg.at.included)):
        leg.terms[0], was_in = j, leg.at.included[j]
        ratio = _attempt(scorer, leg, 1, _acceptance_threshold(leg))
        if batch >= 0:
            leg.records.inclusion[batch, j] += (1.0 if was_in else ratio) / (1 + ratio)


@compiled()
def _move_pairs(scorer: Any, leg: Leg) -> None:
    """Swap within each pair. Then flip both of some, as only their difference may matter."""
    pairs, included = leg.moves.pairs, leg.at.included
    for step in range(len(pairs) + leg.moves.joint_flips):
        swap = step < len(pairs)
        pair = step if swap else _below(len(pairs), leg.random)
        one, other = pairs[pair, 0], pairs[pair, 1]
        if (included[one] != included[other]) == swap:
            leg.terms[0], leg.terms[1] = one, other
            _metropolis(scorer, leg, 2)


@compiled()
def _swap_at_random(scorer: Any, leg: Leg) -> None:
    included, model = leg.at.included, leg.model
    size = _list_terms(included, model)
    for _ in range(leg.moves.random_swaps if size else 0):
        place, other = _below(size, leg.random), _below(len(included), leg.random)
        if not included[other]:
            leg.terms[0], leg.terms[1] = model[place], other
            _metropolis(scorer, leg, 2)
            model[place] = other if included[other] else model[place]


@compiled(inline=True)
def _below(count: int, random: np.ndarray) -> int:
    return int(uniform(random) * count)


@compiled()
def _jump(scorer: Any, leg: Leg) -> None:
    """A jump is tried less often if it is long, or if the model is at neither of its ends."""
    jumps = leg.moves.jumps
    first, count, unlike = 2 * _below(len(jumps) // 2, leg.random), 0, 0
    for side in range(2):
        for i in range(jumps.shape[1]):
            j = jumps[first + side, i]
            if j >= 0:
                leg.terms[count] = j
                count += 1
                unlike += leg.at.included[j] != (side == 0)
    slack = (count + 2) // 6
    near = unlike <= slack or count - unlike <= slack
    if uniform(leg.random) * count < (12.0 if near else 0.5):
        _metropolis(scorer, leg, count)


@compiled()
def _flip_with_parents(scorer: Any, leg: Leg) -> None:
    rules = leg.rules
    for j in range(len(leg.at.included) if len(rules.parents) else 0):
        leg.terms[0], count = j, 1
        for i in range(rules.parent_start[j], rules.parent_start[j + 1]):
            if uniform(leg.random) < 0.5:
                leg.terms[count] = rules.parents[i]
                count += 1
        if count > 1:
            _metropolis(scorer, leg, count)


@compiled()
def _find_in_model(
    group: Ints, included: Bools, in_model: Ints, random: np.ndarray
) -> tuple[int, int]:
    """Fill `in_model` in random order. Return the size of the group, and how many the model has."""
    size = count = 0
    while group[size] >= 0:
        if included[group[size]]:
            other = _below(count + 1, random)
            in_model[count] = in_model[other]
            in_model[other] = size
            count += 1
        size += 1
    in_model[count] = -1
    return size, count


@compiled()
def _gibbs(scorer: Any, leg: Leg, group: Ints, batch: int) -> None:
    """Record each base's part of the estimates, and draw the term that replaces the dropped one."""
    size, n_in_model = _find_in_model(group, leg.at.included, leg.in_model, leg.random)
    members, ratios = group[:size], leg.ratios[:size]
    for base in range(n_in_model + 1):
        if leg.stop[0]:
            return
        out = leg.in_model[base]
        _fill_ratios(scorer, leg, group[out], members, ratios)
        base_only, leg.terms[0] = 1.0, group[out]
        if out >= 0:
            base_only, ratios[out] = _move(scorer, leg, 1, _NEVER), 1.0
        base_plus_one = vectorised.total(ratios)
        for place in range(size if batch >= 0 else 0):
            leg.records.in_groups[batch, group[place]] += ratios[place] / (
                base_only + base_plus_one
            )
        chosen = _pick(ratios, uniform(leg.random) * base_plus_one)
        if out >= 0 and chosen >= 0 and chosen != out:
            leg.terms[1] = group[chosen]
            _move(scorer, leg, 2, _ALWAYS)


@compiled()
def _fill_ratios(scorer: Any, leg: Leg, dropped: int, added: Ints, ratios: Floats) -> None:
    """The posterior with each term in place of `dropped`, over the model's; 0 for its own terms."""
    fill_weights_with_each(leg.rules, leg.at, dropped, added, ratios)
    propose_each(scorer, dropped, added, ratios, leg.terms)
    leg.cost[PROPOSALS] += len(added) / 2
    offset = leg.now[_OWN] - leg.now[_POSTERIOR]
    for i in range(len(added)):
        ratios[i] = vectorised.exp(ratios[i] + offset) if ratios[i] > -np.inf else 0.0


@compiled()
def _pick(weights: Floats, mass: float) -> int:
    """Where the running sum of the weights passes `mass`; -1 if it never does."""
    for place in range(len(weights)):
        mass -= weights[place]
        if mass < 0:
            return place
    return -1
