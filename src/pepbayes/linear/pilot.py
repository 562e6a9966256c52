"""Ranks and least-squares fits of the full model less some terms, for ordering the stages.

Where the columns are independent, one inverse factor serves all the fits that drop a few.
"""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np
from scipy.linalg import solve_triangular

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import LEAST_PIVOT, independent_columns, triangular_factor
from pepbayes.linear.bayes_factor import log_bayes_factor
from pepbayes.linear.staged import log_bayes_factors, tabulate_stages
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import StagedPEP
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import model_columns
from pepbayes.space.stages import Stages, Terms


class Spans:
    """What a `stages.Pilot` asks about ranks."""

    def __init__(self, statistics: SufficientStatistics, space: ModelSpace) -> None:
        self.statistics, self.space = statistics, space
        self.independent = cache(self._independent)

    def columns(self, terms: Terms) -> Ints:
        """The terms' free columns."""
        return model_columns(np.array(sorted(terms), np.int64), self.space.column_start)

    def _independent(self, terms: Terms) -> Ints:
        columns = self.columns(terms)
        if self.statistics.full_rank:
            return columns
        return columns[independent_columns(self.statistics.tested[columns].T)]

    def rank(self, terms: Terms) -> int:
        return self.statistics.reference_rank + len(self.independent(terms))

    def covered(self, term: int) -> Terms:
        space, tested = self.space, self.statistics.tested
        parents = frozenset(
            np.flatnonzero(np.isin(space.free, space.parts[space.free[term]])).tolist()
        )
        if self.statistics.full_rank:
            return parents
        basis = np.linalg.qr(tested[self.independent(parents | {term})].T)[0]
        outside = ((tested - tested @ basis @ basis.T) ** 2).sum(axis=1)[:-1] >= LEAST_PIVOT
        inside = ~np.logical_or.reduceat(outside, space.column_start[:-1])
        return frozenset(np.flatnonzero(inside).tolist()) - {term}

    def prefixes(self, terms: Terms, stages: Stages) -> list[Terms]:
        """The terms before each stage, and last all of them."""
        ends = range(len(stages.priors) + 1)
        return [frozenset(j for j in terms if stages.of_term[j] < end) for end in ends]


class LinearPilot(Spans):
    """See `stages.Pilot`."""

    def __init__(self, statistics: SufficientStatistics, space: ModelSpace) -> None:
        super().__init__(statistics, space)
        self.rho = cache(self._rho)

    @cached_property
    def _full(self) -> tuple[Floats, Floats, float]:
        """R^-1, Q'y and rho of all the columns, if they are independent."""
        factor = self.statistics.tested.T
        inverse = solve_triangular(factor[:-1, :-1], np.eye(len(factor) - 1))
        return inverse, factor[:-1, -1], factor[-1, -1] ** 2

    def _rho(self, terms: Terms) -> float:
        tested = self.statistics.tested
        dropped = self.columns(frozenset(range(self.space.n_free)) - terms)
        if self.statistics.full_rank and len(tested) == tested.shape[1] > 2 * len(dropped):
            inverse, fit, rho = self._full
            rho += ((fit @ np.linalg.qr(inverse[dropped].T)[0]) ** 2).sum()
        else:
            rho = triangular_factor(tested[np.append(self.independent(terms), -1)].T)[-1, -1] ** 2
        return float(np.clip(rho, self.statistics.least_rho, 1))

    def test(self, reduced: Terms, term: int) -> float:
        full = reduced | {term}
        k, k0, ratio = self.rank(full), self.rank(reduced), self.rho(full) / self.rho(reduced)
        return (
            log_bayes_factor(self.statistics.n, k, k0, min(ratio, 1), StagedPEP())
            if k > k0
            else 0.0
        )

    def log_bf(self, terms: Terms, stages: Stages) -> float:
        prefixes, s = self.prefixes(terms, stages), self.statistics
        ranks, rho = (
            np.diff(list(map(self.rank, prefixes))),
            np.array(list(map(self.rho, prefixes))),
        )
        if not ranks.any():
            return 0.0
        table = tabulate_stages(
            stages.priors, [w[w > 0] for w in ranks[:, None]], s.n, s.reference_rank, rho[-1]
        )
        return log_bayes_factors(table, ranks[None], -np.diff(rho)[None], rho[-1:]).item()
