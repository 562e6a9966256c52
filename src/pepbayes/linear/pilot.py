"""Ranks and least-squares fits of the full model less some terms, for ordering the stages.

Where the columns are independent, one inverse factor serves all the fits that drop a few.
"""

from __future__ import annotations

from functools import cache, cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import LEAST_PIVOT, independent_columns, triangular_factor
from pepbayes.linear.bayes_factor import BayesFactor
from pepbayes.linear.staged import log_bf_of_one
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import StagedPEP
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.stages import Stages, Terms


class Spans:
    """What a `stages.Pilot` asks about ranks."""

    def __init__(self, statistics: SufficientStatistics, space: ModelSpace) -> None:
        self.statistics, self.space = statistics, space
        self.independent = cache(self._independent)
        self._number = {j: i for i, j in enumerate(space.free)}

    def columns(self, terms: Terms) -> Ints:
        """The terms' free columns."""
        chosen = np.zeros(self.space.n_free, np.bool_)
        chosen[list(terms)] = True
        return chosen.repeat(self.space.rules.width).nonzero()[0]

    def _independent(self, terms: Terms) -> Ints:
        columns = self.columns(terms)
        if self.statistics.full_rank:
            return columns
        return columns[independent_columns(self.statistics.tested[columns].T)]

    def rank(self, terms: Terms) -> int:
        return self.statistics.reference_rank + len(self.independent(terms))

    def covered(self, term: int) -> Terms:
        space, tested = self.space, self.statistics.tested
        parts = space.parts[space.free[term]]
        parents = frozenset(self._number[j] for j in parts if j in self._number)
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
        return dtrtri(factor[:-1, :-1])[0], factor[:-1, -1], factor[-1, -1] ** 2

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
        if k <= k0:
            return 0.0
        return BayesFactor(StagedPEP(), self.statistics.n, k0, k - k0).evaluate(k - k0, ratio)[0]

    def log_bf(self, terms: Terms, stages: Stages) -> float:
        prefixes, s = self.prefixes(terms, stages), self.statistics
        ranks = np.diff(list(map(self.rank, prefixes)))
        rho = np.array(list(map(self.rho, prefixes)))
        return log_bf_of_one(stages.priors, ranks, -np.diff(rho), rho[-1], s.n, s.reference_rank)
