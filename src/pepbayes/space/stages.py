"""The stages of `staged-pep`: which free terms share a g, and in what order they are judged."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.priors.staged import Stage
from pepbayes.space.model_space import ModelSpace

BEYOND_DOUBT = 5.0  # log Bayes factor
_LEAST_RESIDUAL_DF = 10

Terms = frozenset[int]


class Stages(NamedTuple):
    """Terms are the free ones."""

    of_term: Ints
    priors: tuple[Stage, ...]
    first: tuple[int, ...] = ()  # the terms that went to the front, in their order

    def ranks(self, space: ModelSpace) -> list[Ints]:
        """For each stage, every rank above 0 that it might add."""
        found = []
        for stage in range(len(self.priors)):
            widths = space.rules.width[self.of_term == stage]
            reached = np.zeros(min(widths.sum(), space.rules.max_width) + 1, np.bool_)
            reached[0] = True
            for width in widths:
                reached[width:] |= reached[: max(len(reached) - width, 0)].copy()
            for _ in range(space.most_aliased):
                reached[:-1] |= reached[1:].copy()
            found.append(1 + np.flatnonzero(reached[1 : space.room + 1]))
        return found


class Pilot(Protocol):
    """Fits of sets of free terms, each with the kept ones and scored by rank alone."""

    def rank(self, terms: Terms) -> int:
        """The rank of the terms, the kept ones and the intercept."""

    def covered(self, term: int) -> Terms:
        """The other terms that lie in the span of this one, its parents and the kept terms."""

    def test(self, reduced: Terms, term: int) -> float:
        """The log Bayes factor for adding the term, as `bayes_factor` has it."""

    def log_bf(self, terms: Terms, stages: Stages) -> float:
        """The log Bayes factor of a model under these stages."""


def by_width(space: ModelSpace, floors: Floats, front: Mapping[int, float] | None = None) -> Stages:
    """Stages from narrow to wide, after those of any terms in `front`, given with their evidence.

    The front's single columns are one stage, and each of its wider terms another.
    """
    front, width = front or {}, space.term_widths
    first = sorted(
        front,
        key=lambda j: (
            (1, 0, 0, j)
            if width[j] == 1
            else (width[j], len(space.free_terms[j].factors), -front[j], j)
        ),
    )
    keys = np.array(width) + len(first)
    for place, j in enumerate(first):
        keys[j] = 0 if width[j] == 1 else place
    of_term = np.unique(keys, return_inverse=True)[1].astype(np.int64)
    priors = [
        Stage(int(width[of_term == s][0]), float(floors[of_term == s].max()))
        for s in range(of_term.max(initial=-1) + 1)
    ]
    return Stages(of_term, tuple(priors) or (Stage(),), tuple(first))


def ordered(space: ModelSpace, floors: Floats, n: int, pilot: Pilot) -> Stages:
    """The stages with the terms that are beyond doubt first, so the rest are judged beside them."""
    wide, terms = space.term_widths > 1, space.free_terms
    mains = frozenset(j for j, term in enumerate(terms) if len(term.factors) == 1)
    choices = (frozenset(range(space.n_free)), mains) if wide.any() and len(terms) > 1 else ()
    model = next((some for some in choices if n - pilot.rank(some) >= _LEAST_RESIDUAL_DF), None)
    if model is None:
        return by_width(space, floors)
    covered = {j: pilot.covered(j) & model for j in model}
    evidence: dict[int, float] = {}

    def test(j: int) -> float:
        if j not in evidence:
            evidence[j] = pilot.test(frozenset(i for i in model - {j} if j not in covered[i]), j)
        return evidence[j]

    def stages(sure: Collection[int]) -> Stages:
        front = {i for j in sure for i in (j, *covered[j])} if wide[list(sure)].any() else set()
        return by_width(space, floors, {j: test(j) for j in front})

    if not any(test(j) > BEYOND_DOUBT for j in model if wide[j]):
        return by_width(space, floors)
    sure = [j for j in model if test(j) > BEYOND_DOUBT]
    trial = stages(sure)

    def holds_up(j: int) -> bool:
        """In front, a factor may owe its place to a column that only a later stage can claim."""
        rest = frozenset(i for i in model if not terms[j].factors <= terms[i].factors)
        return pilot.log_bf(rest | {j}, trial) - pilot.log_bf(rest, trial) > BEYOND_DOUBT

    return stages([j for j in sure if not (wide[j] and j in mains) or holds_up(j)])
