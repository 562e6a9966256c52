"""Models scored from one of several triangular factors, for lists and for chains."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.core.lanes import LANES
from pepbayes.linear.least_squares import Fitter, Layout, by_stage, fit_model, fitter
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.priors.nodes import Nodes, log_factor
from pepbayes.search import cache, chain
from pepbayes.search.legs import Sampler
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, column_counts

_TYPICAL_SAMPLED_COLUMNS = 10
_LARGEST_START = 60


class WaldTable(NamedTuple):
    """A prior at known variance: a stage that takes z from the RSS brings exp(z / 2) L(z)."""

    nodes: Nodes
    row: Ints  # of `nodes`, by stage and rank
    rss: float  # of the reference model


@implements(log_bf_of_fit, WaldTable)
def _wald(table: WaldTable, ranks: Ints, falls: Floats, rho: float, scratch: Floats) -> float:
    log_bf = 0.0
    for stage in range(len(ranks)):
        if ranks[stage]:
            z = falls[stage] * table.rss
            log_bf += z / 2 + log_factor(table.nodes, table.row[stage, ranks[stage]], z, scratch)
    return log_bf


class Factors(NamedTuple):
    """A model's evidence is the sum over factors of a weight times its Bayes factor there."""

    layout: Layout
    tested: Floats  # a stack of `SufficientStatistics.tested`
    log_weight: Floats
    table: Any  # one that implements `log_bf_of_fit`

    def first_log_bf(self, models: Models) -> Floats:
        """The first factor's part of each model's log evidence; -inf if it is ruled out."""
        most = column_counts(models, self.layout.column_start).max(initial=0)
        out = np.empty(len(models))
        _fill_scores(self._scorer(int(most)), np.ascontiguousarray(models), out)
        return out

    def sampler(self, space: ModelSpace, first: int = 0) -> Sampler:
        """Chains whose state holds a factor as well as a model, starting at the `first`."""
        count, _, rows = self.tested.shape
        k = min(space.rules.max_width, _TYPICAL_SAMPLED_COLUMNS)
        seconds = 1e-6 + 1e-9 * k * k * rows
        sweep, columns = seconds * (space.n_free + 5), self.tested[first].T
        return Sampler(_Run(self, first), columns, sweep, seconds * count, _LARGEST_START)

    def _scorer(self, most: int) -> _Scorer:
        own = fitter(self.layout._replace(tested=self.tested[0].copy()), most)
        stages = self.layout.stage.max(initial=0) + 1
        scratch = self.table.nodes.scratch() if isinstance(self.table, WaldTable) else np.empty(LANES)
        room = np.zeros(1, np.int64), np.zeros(stages, np.int64), np.zeros(stages), scratch
        return _Scorer(own, self.tested, self.log_weight, self.table, *room)


class _Run(NamedTuple):
    factors: Factors
    first: int

    def __call__(self, leg: chain.Leg) -> None:
        scorer, count = self.factors._scorer(leg.rules.max_width), len(self.factors.tested)
        _run_chain(cache.cached(scorer, leg, self.first, count), leg)


class _Scorer(NamedTuple):
    fitter: Fitter
    tested: Floats
    log_weight: Floats
    table: Any
    loaded: Ints  # which factor the fitter holds
    ranks: Ints
    falls: Floats
    scratch: Floats


@compiled(inline="never")
def _score(s: _Scorer, model: Ints, node: int) -> float:
    if node != s.loaded[0]:
        s.loaded[0], tested = node, s.fitter.layout.tested
        for i in range(tested.shape[0]):
            for j in range(tested.shape[1]):
                tested[i, j] = s.tested[node, i, j]
    k, rho = fit_model(s.fitter, model)
    if not rho >= 0:
        return -np.inf
    by_stage(s.fitter, k, s.ranks, s.falls)
    return s.log_weight[node] + log_bf_of_fit(s.table, s.ranks, s.falls, rho, s.scratch)


@implements(cache.score_node, _Scorer)
def _score_node(s: _Scorer, model: Ints, node: int) -> float:
    return _score(s, model, node)


@kernel
def _fill_scores(s: _Scorer, models: Models, out: Floats) -> None:
    for m in range(len(models)):
        out[m] = _score(s, models[m], s.loaded[0])


@kernel
def _run_chain(scorer: cache.Cached, leg: chain.Leg) -> None:
    chain.run_chain(scorer, leg)
