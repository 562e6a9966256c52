"""The models under comparison: kept terms, free terms, heredity and the prior over them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.errors import OptionError
from pepbayes.space import rules as steps
from pepbayes.space.model_priors import BetaBinomial, ModelPrior
from pepbayes.space.models import Models, column_counts
from pepbayes.space.terms import Term, parts_of

MOST_TO_COUNT = 2**22


class Aliasing(NamedTuple):
    """What the data's linear dependencies do to a space. By default, any one rules a model out."""

    dropped: tuple[int, ...] = ()  # design columns that every model with their term would drop
    ranks: tuple[int, ...] = ()  # that each term adds to its parents, if not all its columns
    spare: int = 0  # how many of the other columns depend on the rest
    by_rank: bool = False  # whether a model may hold dependent columns, and be scored by its rank


class ModelSpace:
    """All models that hold the kept terms and some of the free ones.

    A term that is left with no column is not estimable: it is neither kept nor free.

    Args:
        terms: The formula's terms.
        keep: Positions of the terms in every model. Under heredity their parents are kept too.
        heredity: Whether an interaction needs every term that it contains.
        most_columns: The largest rank of a model, with the intercept and kept terms.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        prior: ModelPrior,
        *,
        keep: Sequence[int] = (),
        heredity: bool = True,
        most_columns: int,
        aliasing: Aliasing = Aliasing(),  # noqa: B008
    ) -> None:
        self.terms: Sequence[Term] = tuple(terms)
        self.prior, self.heredity = prior, heredity
        self.most_columns, self.aliasing = most_columns, aliasing
        self.parts: Sequence[Sequence[int]] = parts_of(terms)
        parents = self.parts if heredity else [[] for _ in terms]
        kept, dropped = {j for term in keep for j in (term, *parents[term])}, set(aliasing.dropped)
        self.term_columns: Sequence[Sequence[int]] = [
            [c for c in term.columns if c not in dropped] if dropped else term.columns
            for term in terms
        ]
        degree = [len(term.factors) if heredity else 1 for term in terms]
        offered = sorted(set(range(len(terms))) - kept, key=lambda j: (degree[j], j))
        self.kept, self.free = sorted(kept), [j for j in offered if self.term_columns[j]]
        self.not_estimable = [j for j in offered if not self.term_columns[j]]
        self.free_terms: Sequence[Term] = [terms[j] for j in self.free]
        self.kept_columns, self.free_columns = self._columns(self.kept), self._columns(self.free)
        self.columns = np.concatenate([self.kept_columns, self.free_columns])
        number = {j: i for i, j in enumerate(self.free)}
        self.parents: Sequence[Sequence[int]] = [
            [number[i] for i in parents[j] if i in number] for j in self.free
        ]
        self.rules = self._rules(
            np.array([len(self.term_columns[j]) for j in self.free], np.int64),
            np.unique([degree[j] for j in self.free], return_inverse=True)[1].astype(np.int64),
            [terms[j] for j in offered],
            np.array([bool(self.term_columns[j]) for j in offered], np.bool_),
        )

    @cached_property
    def whole(self) -> ModelSpace:
        """The space of which this has some terms, if any: see `columns.subspace`."""
        return self

    def _columns(self, terms: list[int]) -> Ints:
        return np.array([column for j in terms for column in self.term_columns[j]], np.int64)

    @cached_property
    def term_widths(self) -> Ints:
        """m: the rank that each free term adds to its parents, or its widest parent's if more."""
        ranks = self.aliasing.ranks or [len(term.columns) for term in self.terms]
        return np.array([max(ranks[i] for i in (j, *self.parts[j])) for j in self.free], np.int64)

    @property
    def most_aliased(self) -> int:
        """A bound on how far an allowed model's rank can fall short of its columns."""
        saturated = len(self.columns) - self.aliasing.spare >= self.most_columns - 1
        return self.aliasing.by_rank * (self.rules.max_width if saturated else self.aliasing.spare)

    @property
    def n_free(self) -> int:
        """The number of terms under selection."""
        return len(self.free)

    @property
    def reference_width(self) -> int:
        """k0: the columns of the smallest model, with the intercept."""
        return 1 + len(self.kept_columns)

    @property
    def room(self) -> int:
        """The largest rank that free terms can add, whatever size the model prior allows."""
        return min(self.most_columns - self.reference_width, len(self.free_columns))

    @cached_property
    def column_start(self) -> Ints:
        """Free term j has the columns free_columns[column_start[j]:column_start[j + 1]]."""
        return np.concatenate([[0], np.cumsum(self.rules.width)]).astype(np.int64)

    @property
    def has_parents(self) -> bool:
        """Whether heredity rules out any model."""
        return len(self.rules.parents) > 0

    @cached_property
    def is_sequential(self) -> bool:
        """Whether the prior's factors are probabilities of deciding one term after another."""
        rules = self.rules
        if not rules.log_urn.any():
            return np.allclose(np.logaddexp(rules.log_in, rules.log_out), 0, atol=1e-12)
        return type(self.prior) is BetaBinomial

    def widths(self, models: Models) -> Ints:
        """The number of free columns in each model."""
        return column_counts(models, self.column_start)

    def log_prior(self, models: Models) -> Floats:
        """Log prior weights, up to a constant; -inf for a model that is not allowed."""
        out = np.empty(len(models))
        at = steps.empty_position(self.rules)
        steps.fill_log_weights(self.rules, at, np.ascontiguousarray(models), out)
        return out + self.rules.log_out[at.absent_parents == 0].sum()

    @cached_property
    def count(self) -> int | None:
        """The number of allowed models; None if heredity makes them too many to count."""
        if not self.has_parents:
            return self._count_without_heredity()
        count = self._list(np.empty((0, 0), np.int32), MOST_TO_COUNT)
        return count if count < MOST_TO_COUNT else None

    def list_models(self) -> Models:
        """Every allowed model, in lexicographic order."""
        count = self.count or self._list(np.empty((0, 0), np.int32), 2**62)
        models = np.full((count, self.rules.max_size), -1, np.int32)
        self._list(models, len(models))
        return models

    def _count_without_heredity(self) -> int:
        """How many sets of free terms keep within the limits on size."""
        rules = self.rules
        if rules.max_size == self.n_free and rules.max_width == rules.width.sum():
            return 2**self.n_free
        ways = {(0, 0): 1}  # by size, where the prior limits that, and by columns
        counted = self.prior.max_size is not None
        for width, many in zip(*np.unique(rules.width, return_counts=True), strict=True):
            choices = [1]
            for s in range(min(many, rules.max_size)):
                choices.append(choices[-1] * (int(many) - s) // (s + 1))
            before, ways = ways, {}
            for (size, columns), count in before.items():
                for s, choice in enumerate(choices[: rules.max_size - size + 1]):
                    if (key := (size + s * counted, columns + s * width))[1] <= rules.max_width:
                        ways[key] = ways.get(key, 0) + count * choice
        return sum(ways.values())

    def _list(self, out: Models, most: int) -> int:
        at, model = steps.empty_position(self.rules), np.empty(self.n_free, np.int64)
        return steps.list_models(self.rules, at, model, out, most)

    def _rules(
        self, width: Ints, order: Ints, offered: Sequence[Term], estimable: Bools
    ) -> steps.Rules:
        """`offered` are the terms that are not kept, of which the `estimable` ones are free."""
        room = self.room + self.aliasing.spare
        max_size = int((np.cumsum(np.sort(width)) <= room).sum())
        if self.prior.max_size is not None:
            max_size = min(max_size, int(self.prior.max_size))
        max_width = min(room, int(np.sort(width)[::-1][:max_size].sum()))
        counts = np.fromiter(map(len, self.parents), np.int64, self.n_free)
        parents = np.fromiter(chain.from_iterable(self.parents), np.int64)
        children = np.arange(self.n_free).repeat(counts)[np.argsort(parents, kind="stable")]
        weights = _log_factors(self.prior.term_weights(offered), (2, len(offered)))
        log_in, log_out = np.compress(estimable, weights, axis=1)
        log_urn = np.zeros((3, self.n_free + 1))
        log_urn[:, 1:] = _log_factors(self.prior.urn(self.n_free), (3, self.n_free)).cumsum(axis=1)
        return steps.Rules(
            width,
            order,
            np.append(0, counts.cumsum()),
            parents,
            np.append(0, np.bincount(parents, minlength=self.n_free).cumsum()),
            children,
            log_in,
            log_out,
            log_urn,
            max_size,
            max_width,
        )


def _log_factors(given: Any, shape: tuple[int, int]) -> Floats:
    factors = np.array(given, float)
    if factors.shape != shape or not ((factors > 0) & (factors < np.inf)).all():
        raise OptionError(f"A model prior's factors must be positive, and have the shape {shape}.")
    return np.log(factors)
