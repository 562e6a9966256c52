"""Chains over models whose evidence is a weighted sum over triangular factors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.linear.least_squares import Fitter, Layout, by_stage, fit_model, fitter
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.rows.tabulated import scratch_for
from pepbayes.search import cache, chain
from pepbayes.search.legs import Sampler
from pepbayes.space.model_space import ModelSpace

_TYPICAL_SAMPLED_COLUMNS = 10
_LARGEST_START = 60


class Factors(NamedTuple):
    """A chain's state holds one of the factors as well as a model."""

    layout: Layout
    table: Any  # one that implements `log_bf_of_fit`
    tested: Floats  # a stack of `SufficientStatistics.tested`
    log_weight: Floats
    first: int = 0  # where chains start

    def sampler(self, space: ModelSpace, fits_per_model: int = 1) -> Sampler:
        """`fits_per_model` is what the evidence's own score takes."""
        k = min(space.rules.max_width, _TYPICAL_SAMPLED_COLUMNS)
        seconds = 1e-6 + 1e-9 * k * k * self.tested.shape[2]
        sweep, columns = seconds * (space.n_free + 5), self.tested[self.first].T
        return Sampler(self.run, columns, sweep, seconds * fits_per_model, _LARGEST_START)

    def run(self, leg: chain.Leg) -> None:
        own = fitter(self.layout._replace(tested=self.tested[0].copy()), leg.rules.max_width)
        stages = self.layout.stage.max(initial=0) + 1
        room = np.zeros(1, np.int64), np.zeros(stages, np.int64), np.zeros(stages)
        scorer = _Scorer(
            own, self.table, self.tested, self.log_weight, *room, scratch_for(self.table)
        )
        _run_chain(cache.cached(scorer, leg, self.first, len(self.tested)), leg)


class _Scorer(NamedTuple):
    fitter: Fitter
    table: Any
    tested: Floats
    log_weight: Floats
    loaded: Ints  # which factor the fitter holds
    ranks: Ints
    falls: Floats
    scratch: Floats


@compiled()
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
def _run_chain(scorer: cache.Cached, leg: chain.Leg) -> None:
    chain.run_chain(scorer, leg)
