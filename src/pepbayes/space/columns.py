"""Model spaces whose terms are single columns, held without an object for each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.lazy import LazyList
from pepbayes.space.model_priors import ModelPrior, Uniform
from pepbayes.space.model_space import Aliasing, ModelSpace
from pepbayes.space.terms import Columns, Term


class ColumnSpace(ModelSpace):
    """`ModelSpace` for `Columns`, in a small part of the time and memory."""

    def __init__(
        self,
        terms: Columns,
        prior: ModelPrior,
        *,
        keep: Sequence[int] = (),
        heredity: bool = True,
        most_columns: int,
        aliasing: Aliasing = Aliasing(),  # noqa: B008
    ) -> None:
        self.terms, self.prior, self.heredity = terms, prior, heredity
        self.most_columns, self.aliasing = most_columns, aliasing
        kept, usable = np.zeros(len(terms), np.bool_), np.ones(len(terms), np.bool_)
        kept[list(keep)], usable[list(aliasing.dropped)] = True, False
        self.kept_columns, self.free_columns = (np.flatnonzero(s & usable) for s in (kept, ~kept))
        self.columns = np.concatenate([self.kept_columns, self.free_columns])
        self.kept, self.free = np.flatnonzero(kept).tolist(), self.free_columns.tolist()
        self.not_estimable = np.flatnonzero(~kept & ~usable).tolist()
        self.parts, self.parents = [()] * len(terms), [()] * self.n_free
        self.free_terms, self._usable = terms.subset(self.free_columns), usable
        self.term_columns = LazyList(len(terms), self._columns_of)
        order = np.zeros(self.n_free, np.int64)
        self.rules = self._rules(
            order + 1, order, terms.subset(np.flatnonzero(~kept)), usable[~kept]
        )

    def _columns_of(self, term: int) -> range:
        return range(term, term + int(self._usable[term]))

    @cached_property
    def term_widths(self) -> Ints:
        return self.rules.width


def kind_of_space(terms: Sequence[Term]) -> type[ModelSpace]:
    """The class of the spaces over these terms."""
    return ColumnSpace if isinstance(terms, Columns) else ModelSpace


def subspace(
    whole: ModelSpace, names: Sequence[str], terms: Ints, largest: int, log_boost: Floats | float
) -> ColumnSpace:
    """The models with up to `largest` of some free terms, which are single columns without parents.

    They have their prior weights in the `whole` space, but for a boost to each term's log odds.
    `names` are those of the kept columns and then of the terms.
    """
    rules, left_out = whole.rules, whole.n_free - len(terms)
    space = ColumnSpace(
        Columns(names),
        Uniform(max_size=min(largest, rules.max_size)),
        keep=range(len(whole.kept_columns)),
        most_columns=whole.most_columns,
    )
    space.whole = whole
    space.rules = space.rules._replace(
        log_in=rules.log_in[terms] + log_boost,
        log_out=rules.log_out[terms],
        log_urn=np.vstack([rules.log_urn[0, : len(terms) + 1], rules.log_urn[1:, left_out:]]),
    )
    return space
