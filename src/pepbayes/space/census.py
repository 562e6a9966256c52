"""What a model space looks like before any data: its size, and each term's prior inclusion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import random_state
from pepbayes.space import rules as steps
from pepbayes.space.model_space import MOST_TO_COUNT, ModelSpace
from pepbayes.space.models import sizes, term_totals

_MOST_TO_LIST = 2**19


class Count(NamedTuple):
    """A number of models. Large spaces under heredity are only estimated."""

    value: int
    exact: bool = True

    def __str__(self) -> str:
        if self.exact and self.value < 10**13:
            return f"{self.value:,}"
        if self.exact and self.value.bit_count() == 1:
            return f"2^{self.value.bit_length() - 1}"
        exponent, fraction = divmod(math.log10(self.value), 1)
        return f"about {10**fraction:.1f}e{exponent:.0f}"


def count_models(space: ModelSpace) -> Count:
    """The number of allowed models."""
    if space.count is not None:
        return Count(space.count)
    return Count(max(_estimated_count(space), MOST_TO_COUNT), exact=False)


def _estimated_count(space: ModelSpace) -> int:
    """Knuth's estimate: the mean of 1 / chance over random paths down the tree of models."""
    paths = max(200, min(20_000, 20_000_000 // space.n_free))
    random, rules = np.random.default_rng(0), space.rules
    included = np.zeros((space.n_free, paths), np.bool_)
    size, width, log_inverse = np.zeros((3, paths))
    # Most models have nearly all the parents, and half of the other terms.
    parent_chance = random.uniform(0.5, 0.99, paths)
    for j, parents in enumerate(space.parents):
        allowed = included[parents].all(axis=0) & (size < rules.max_size)
        allowed &= width + rules.width[j] <= rules.max_width
        is_parent = rules.child_start[j + 1] > rules.child_start[j]
        chance = allowed * (parent_chance if is_parent else 0.5)
        included[j] = random.random(paths) < chance
        log_inverse -= np.log(np.where(included[j], chance, 1 - chance))
        size += included[j]
        width += included[j] * rules.width[j]
    bits = (np.logaddexp.reduce(log_inverse) - np.log(paths)) / np.log(2)
    return int(2 ** (bits % 1 + 20)) << int(bits) >> 20


def prior_inclusion(space: ModelSpace) -> Floats:
    """The prior probability of each free term, given the limits on size.

    It is exact but in large spaces where heredity meets a uniform prior or a limit on size, or
    where unequal terms meet such a limit. There it is a Monte Carlo estimate, good to about 0.01.
    """
    rules = space.rules
    independent = not (space.has_parents or rules.log_urn.any())
    if not is_limited(space) and (space.is_sequential or independent):
        return _chance_of_each_with_its_parents(space)
    if _terms_are_alike(space) and (by_size := prior_size(space)) is not None:
        return np.full(space.n_free, by_size @ np.arange(len(by_size)) / space.n_free)
    if _can_list(space):
        models = space.list_models()
        return term_totals(models, softmax(space.log_prior(models)), space.n_free)
    inclusion = np.zeros(space.n_free)
    sweeps = max(1000, 20_000_000 // (space.n_free + len(rules.parents)))
    steps.sample_prior_inclusion(
        rules, steps.empty_position(rules), sweeps, random_state(0), inclusion
    )
    return inclusion


def is_limited(space: ModelSpace) -> bool:
    """Whether a limit on terms or columns rules out any model."""
    rules = space.rules
    return rules.max_size < space.n_free or rules.max_width < rules.width.sum()


def _chance_of_each_with_its_parents(space: ModelSpace) -> Floats:
    """The urn is exchangeable, so the terms in question may be drawn first in their order."""
    rules = space.rules
    log_in = rules.log_in - np.logaddexp(rules.log_in, rules.log_out)
    has_urn = rules.log_urn.any()
    log_chance = np.empty(space.n_free)
    for j, parents in enumerate(space.parents):
        needed = [j, *parents]
        by_order = np.bincount(rules.order[needed])
        urn = rules.log_urn[0, by_order] + rules.log_urn[2, by_order]
        log_chance[j] = urn.sum() if has_urn else log_in[needed].sum()
    return np.exp(log_chance)


def prior_size(space: ModelSpace) -> Floats | None:
    """The prior of the number of free terms; None if terms differ and the models are too many."""
    rules, p = space.rules, space.n_free
    if _terms_are_alike(space):
        size = np.arange(rules.max_size + 1)
        log_choose = np.append(0, np.log((p - size[:-1]) / size[1:]).cumsum())
        log_weight = log_choose + size * (rules.log_in[0] - rules.log_out[0])
        return softmax(log_weight + rules.log_urn[0, size] + rules.log_urn[1, p - size])
    if _can_list(space):
        models = space.list_models()
        return np.bincount(sizes(models), softmax(space.log_prior(models))).astype(float)
    return None


def _terms_are_alike(space: ModelSpace) -> bool:
    """Whether a model's prior weight depends on its size alone."""
    rules = space.rules
    widest_fit = np.sort(rules.width)[::-1][: rules.max_size].sum() <= rules.max_width
    one_urn = not space.has_parents and not rules.order.any()
    return bool(widest_fit and one_urn and len(np.unique(rules.log_in - rules.log_out)) == 1)


def _can_list(space: ModelSpace) -> bool:
    return space.count is not None and space.count < _MOST_TO_LIST
