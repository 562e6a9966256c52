"""The large-sample Bayes factor under a quadratic log-likelihood.

That is least squares with a known variance, so the linear model's scorer runs its chains.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements, kernel
from pepbayes.likelihood.data import Data, columns_of
from pepbayes.likelihood.tall.expansion import Expansion, Refits
from pepbayes.linear import least_squares, scorer, staged_scorer
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.priors.nodes import Nodes, log_factor
from pepbayes.search.chain import Leg
from pepbayes.search.legs import Sampler
from pepbayes.space.models import Models, column_counts

if TYPE_CHECKING:
    from pepbayes.likelihood.large_sample import LargeSample

_LARGEST_START = 300


class _Table(NamedTuple):
    """The prior, for `log_bf_of_fit`."""

    nodes: Nodes
    row: Ints  # of `nodes`, by stage and rank
    n: float  # the fall in deviance for a fall of 1 in the RSS ratio
    kept_rank: int  # what the kept terms add to the first stage, under priors that count them
    kept_z: float
    level: float  # added for every model but the reference
    scratch: Floats


@implements(log_bf_of_fit, _Table)
def _log_bf(t: _Table, ranks: Ints, falls: Floats, rho: float, _: Floats) -> float:
    log_bf = 0.0
    for stage in range(len(ranks)):
        if ranks[stage]:
            z = max(t.n * falls[stage], 0.0) + t.kept_z
            row = t.row[stage, ranks[stage] + t.kept_rank]
            log_bf += z / 2 + log_factor(t.nodes, row, z, t.scratch)
    return log_bf + t.level if log_bf != 0 else 0.0


@kernel
def _fill(t: _Table, ranks: Ints, falls: Floats, out: Floats) -> None:
    for m in range(len(out)):
        out[m] = log_bf_of_fit(t, ranks[m], falls[m], 1.0, out)


def _log_bfs(table: _Table, ranks: Ints, falls: Floats) -> Floats:
    out = np.empty(len(ranks))
    _fill(table._replace(scratch=table.nodes.scratch()), ranks, falls, out)
    return out


class ExactScore:
    """The true log Bayes factors of models near an expansion's centre, against the reference."""

    def __init__(self, rule: LargeSample, data: Data, refits: Refits) -> None:
        self.data, self.refits, self.k0 = data, refits, int(data.term_start[0])
        self._stage, kept_rank = rule.stage, self.k0 - rule.base
        self._reference = refits(np.arange(self.k0))[0] if kept_rank else rule.base_value
        z, scratch = max(2 * (self._reference - rule.base_value), 0.0), rule.nodes.scratch()
        own = slice(*rule.nodes.first[rule.row[0, kept_rank] :][:2])
        of_kept = np.logaddexp.reduce(rule.nodes.log_weight[own] + (1 - rule.nodes.t[own]) * z / 2)
        self.table = _Table(rule.nodes, rule.row, 1.0, kept_rank, z, -float(of_kept), scratch)

    def __call__(self, models: Models) -> Floats:
        shape = len(models), len(self.table.row)
        ranks, falls = np.zeros(shape, np.int64), np.zeros(shape)
        for m, model in enumerate(models):
            columns, before = columns_of(self.data, model), self._reference
            stage = self._stage[columns]
            ranks[m] = np.bincount(stage[self.k0 :], minlength=shape[1])
            for s in np.flatnonzero(ranks[m]):
                value = self.refits(columns[stage <= s])[0]
                falls[m, s], before = 2 * (value - before), value
        return _log_bfs(self.table, ranks, falls)


@dataclass(frozen=True)
class QuadraticScore:
    """A model's score is its log Bayes factor under the expansion, plus its terms' `offsets`."""

    layout: least_squares.Layout
    table: _Table
    offsets: Floats  # by free term, and last 0 for the padding of models

    @staticmethod
    def of(exact: ExactScore, expansion: Expansion) -> QuadraticScore:
        """With no offsets."""
        k0, layout = exact.k0, exact.data.layout
        beta, factor = expansion.maximum(np.arange(len(expansion.b)))
        fitted = (beta @ factor)[k0:]
        tested = np.zeros((len(fitted) + 1,) * 2)
        tested[:-1, :-1] = factor[k0:, k0:]
        # Any residual will do. With this one the RSS ratio stays above 1/2, clear of rounding.
        tested[-1] = np.append(fitted, np.sqrt(1 + fitted @ fitted))
        length = np.linalg.norm(tested, axis=1)
        return QuadraticScore(
            layout._replace(tested=tested / length[:, None]),
            exact.table._replace(n=float(length[-1] ** 2)),
            np.zeros(len(layout.stage) + 1),
        )

    def __call__(self, models: Models) -> Floats:
        most = int(column_counts(models, self.layout.column_start).max(initial=0))
        rho, shape = np.empty(len(models)), (len(models), len(self.table.row))
        ranks, falls = np.empty(shape, np.int64), np.empty(shape)
        fitter = least_squares.fitter(self.layout, most)
        least_squares.fill_fits(
            fitter, fitter.if_by_rank, np.ascontiguousarray(models), rho, ranks, falls
        )
        log_bf = _log_bfs(self.table, ranks, falls) + self.offsets[models].sum(axis=1)
        return np.where(np.isnan(rho), -np.inf, log_bf)

    def shifted(self, by_term: Floats, level: float = 0.0) -> QuadraticScore:
        """With more added for each term, and for every model but the reference."""
        table = self.table._replace(level=self.table.level + level)
        return replace(self, table=table, offsets=self.offsets + np.append(by_term, 0))

    @property
    def seconds_per_model(self) -> float:
        return 2e-6 + 1e-7 * len(self.layout.tested)

    def sampler(self) -> Sampler:
        tested, stages = self.layout.tested, len(self.table.row)
        proposal = 5e-7 * stages
        sweep = proposal * (len(tested) + 10)
        return Sampler(self._run, tested.T, sweep, self.seconds_per_model, _LARGEST_START, proposal)

    def _run(self, leg: Leg) -> None:
        rules = leg.rules._replace(log_in=leg.rules.log_in + self.offsets[:-1])
        table = self.table._replace(scratch=self.table.nodes.scratch())
        gram = scorer.gram_matrix(self.layout.tested)
        staged_scorer.run(self.layout, gram, table, leg._replace(rules=rules))
