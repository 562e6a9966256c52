"""A model space as arrays, and the compiled steps that move through it.

A model's prior weight is the product of `weight_in` over its terms, of `weight_out` over the terms
that it allows but leaves out, and of the urn's factors for each order (see `ModelPrior.urn`).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, kernel, uniform
from pepbayes.space.models import Models


class Rules(NamedTuple):
    """Free terms are numbered so that parents come before their children."""

    width: Ints  # columns of each term
    order: Ints  # 0 for the lowest order, and for every term without heredity
    parent_start: Ints  # the parents of j are parents[parent_start[j]:parent_start[j + 1]]
    parents: Ints
    child_start: Ints
    children: Ints
    log_in: Floats
    log_out: Floats
    log_urn: Floats  # (3, terms + 1), cumulative
    max_size: int  # free terms
    max_width: int  # their columns


class Position(NamedTuple):
    """One model, with the counts that make a change of one term cheap."""

    included: Bools
    absent_parents: Ints
    chosen: Ints  # by order
    allowed: Ints  # by order: terms whose parents are all in
    totals: Ints  # at SIZE, WIDTH and ORPHANS


SIZE, WIDTH, ORPHANS = range(3)


def empty_position(rules: Rules) -> Position:
    """The model with no free term."""
    absent_parents = np.diff(rules.parent_start)
    allowed = np.bincount(
        rules.order[absent_parents == 0], minlength=rules.order.max(initial=0) + 1
    )
    included = np.zeros(len(rules.width), np.bool_)
    return Position(
        included, absent_parents, np.zeros_like(allowed), allowed, np.zeros(3, np.int64)
    )


@compiled(inline=True)
def flip(rules: Rules, at: Position, j: int) -> float:
    """Move term j in or out. Return the change in the terms' own log weights."""
    step = -1 if at.included[j] else 1
    at.included[j] = step > 0
    at.chosen[rules.order[j]] += step
    at.totals[SIZE] += step
    at.totals[WIDTH] += step * rules.width[j]
    change = rules.log_in[j]
    if at.absent_parents[j]:
        at.totals[ORPHANS] += step
    else:
        change -= rules.log_out[j]
    for i in range(rules.child_start[j], rules.child_start[j + 1]):
        child = rules.children[i]
        at.absent_parents[child] -= step
        if at.absent_parents[child] == (step < 0):  # j is the last parent in, or the first out
            at.allowed[rules.order[child]] += step
            if at.included[child]:
                at.totals[ORPHANS] -= step
            else:
                change += rules.log_out[child]
    return step * change


@compiled(inline=True)
def is_allowed(rules: Rules, at: Position) -> bool:
    """Whether the model obeys heredity and the limits on size."""
    fits = at.totals[SIZE] <= rules.max_size and at.totals[WIDTH] <= rules.max_width
    return fits and at.totals[ORPHANS] == 0


@compiled(inline=True)
def log_urn_weight(rules: Rules, at: Position) -> float:
    """The part of an allowed model's log weight that depends on its counts."""
    total = 0.0
    for order in range(len(at.chosen)):
        s, m = at.chosen[order], at.allowed[order]
        total += rules.log_urn[0, s] + rules.log_urn[1, m - s] + rules.log_urn[2, m]
    return total


@compiled()
def fill_weights_with_each(
    rules: Rules, at: Position, dropped: int, added: Ints, out: Floats
) -> None:
    """The urn's log weight plus the change in the terms' own, with each term in place of `dropped`.

    That may be -1 for none, and the added terms have one column each. The value is -inf if the
    term is in the model already, or would not be allowed.
    """
    change, shared = flip(rules, at, dropped) if dropped >= 0 else 0.0, np.nan
    alike = len(at.chosen) == 1 and len(rules.parents) == 0  # then one urn weight serves all
    for i in range(len(added)):
        j = added[i]
        if at.included[j] or j == dropped:
            out[i] = -np.inf
        elif not alike or np.isnan(shared):
            own = flip(rules, at, j)
            shared = change + log_urn_weight(rules, at) if is_allowed(rules, at) else -np.inf
            out[i] = shared + own
            flip(rules, at, j)
        else:
            out[i] = shared + rules.log_in[j] - rules.log_out[j]
    if dropped >= 0:
        flip(rules, at, dropped)


@compiled()
def flip_all(rules: Rules, at: Position, model: Ints) -> float:
    """Flip each term of a padded model."""
    change = 0.0
    for j in model:
        if j >= 0:
            change += flip(rules, at, j)
    return change


@kernel
def fill_log_weights(rules: Rules, at: Position, models: Models, out: Floats) -> None:
    """Log prior weights, less the empty model's `log_out` terms; -inf where not allowed."""
    for i in range(len(models)):
        own = flip_all(rules, at, models[i])
        out[i] = own + log_urn_weight(rules, at) if is_allowed(rules, at) else -np.inf
        flip_all(rules, at, models[i])


@kernel
def list_models(rules: Rules, at: Position, model: Ints, out: Models, most: int) -> int:
    """Count the allowed models, up to `most`, and write as many as fit in `out`.

    The order is lexicographic, so a model differs little from the one before it.
    """
    count, size, j = 1, 0, 0
    while count < most:
        if j < len(rules.width) and size < rules.max_size:
            if not at.absent_parents[j] and at.totals[WIDTH] + rules.width[j] <= rules.max_width:
                flip(rules, at, j)
                model[size] = j
                size += 1
                if count < len(out):
                    for i in range(size):
                        out[count, i] = model[i]
                count += 1
            j += 1
        elif size == 0:
            break
        else:
            size -= 1
            flip(rules, at, model[size])
            j = model[size] + 1
    return count


@kernel
def sample_prior_inclusion(
    rules: Rules, at: Position, sweeps: int, random: np.ndarray, out: Floats
) -> None:
    """Add to `out` each term's conditional prior inclusion, averaged over Gibbs sweeps."""
    for sweep in range(-(sweeps // 10), sweeps):
        for j in range(len(out)):
            log_ratio = -log_urn_weight(rules, at)
            log_ratio += flip(rules, at, j)
            stay = 1.0
            if is_allowed(rules, at):
                stay = 1 / (1 + np.exp(log_ratio + log_urn_weight(rules, at)))
            if sweep >= 0:
                out[j] += (1 - stay if at.included[j] else stay) / sweeps
            if uniform(random) < stay:
                flip(rules, at, j)
