"""A summary search outside linear models: a normal likelihood about the full model's estimate.

The family keeps its prior and N, in their large-sample form (`likelihood.large_sample`). The fall
in the factor's RSS, which is a Wald statistic, stands in for the fall in deviance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.core.logs import softmax
from pepbayes.design import Design, NewRows
from pepbayes.families.base import Family
from pepbayes.likelihood import large_sample
from pepbayes.likelihood.evidence import log_densities, with_baseline
from pepbayes.likelihood.saved import WithoutRows
from pepbayes.linear.bayes_factor import BayesFactor
from pepbayes.linear.checks import Labels
from pepbayes.linear.least_squares import Layout
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import CRPEP, Prior
from pepbayes.priors.nodes import Nodes, log_factor
from pepbayes.rows.chains import Factors
from pepbayes.rows.summary import SummaryEvidence
from pepbayes.rows.tabulated import look_up
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior, Details
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages

_MODELS_AT_ONCE = 4096


class WaldTable(NamedTuple):
    """A stage that takes z from the RSS brings exp(z / 2) L(z)."""

    nodes: Nodes
    row: Ints  # of `nodes`, by stage and rank
    rss: float  # of the reference model
    kept_fall: float  # z of the kept columns, under a prior whose one stage counts them
    log_reference: float


@implements(log_bf_of_fit, WaldTable)
def _log_bf(table: WaldTable, ranks: Ints, falls: Floats, rho: float, scratch: Floats) -> float:
    log_bf = -table.log_reference
    for stage in range(len(ranks)):
        z = table.kept_fall + falls[stage] * table.rss
        log_bf += z / 2 + log_factor(table.nodes, table.row[stage, ranks[stage]], z, scratch)
    return log_bf


@dataclass(frozen=True, kw_only=True)
class WaldRoute(RatioRoute):
    """As `RatioRoute`, but sigma is 1, and so 1 / sqrt(RSS) in the reduced units."""

    table: WaldTable
    fixed_t: float | None  # 1 / (1 + g) in the posterior, if the prior has stages

    def log_bf(self, models: Models) -> Floats:
        return look_up(self, self.table, models)

    def inverse_df(self, widths: Ints, flat: ArrayLike = False) -> Floats:
        return np.ones(np.shape(widths))

    def _over_t(self, ranks: Ints, rho: Floats, of: Callable[[Floats, Floats], Floats]) -> Floats:
        """For each model, a function of the values of t and their (models, values) posterior."""
        if self.fixed_t is not None:
            return of(np.array([self.fixed_t]), np.ones((len(rho), 1)))
        nodes, z, parts = self.table.nodes, self.table.kept_fall + (1 - rho) * self.table.rss, []
        for rank in np.unique(ranks):
            own = slice(*nodes.first[self.table.row[0, rank] + np.arange(2)])
            t, falls = nodes.t[own], z[ranks == rank]
            for some in np.split(falls, range(_MODELS_AT_ONCE, len(falls), _MODELS_AT_ONCE)):
                parts.append(of(t, softmax(nodes.log_weight[own] - np.outer(some, t) / 2)))
        return np.concatenate(parts)[np.argsort(np.argsort(ranks, kind="stable"))]

    def _expectations(self, models: Models, ranks: Ints, rho: Floats) -> tuple[Floats, ...]:
        t, t_squared = self._over_t(ranks, rho, lambda t, p: p @ np.c_[t, t * t]).T[..., None]
        return t, t_squared, np.full(t.shape, 1 / self.table.rss), (1 - t) / self.table.rss

    def _draw_scales(
        self, models: Models, ranks: Ints, rho: Floats, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        def drawn(t: Floats, prob: Floats) -> Floats:
            return t[(prob.cumsum(axis=1)[:, :-1] < random.random((len(prob), 1))).sum(axis=1)]

        with np.errstate(divide="ignore"):
            return 1 / self._over_t(ranks, rho, drawn) - 1, np.full(len(rho), self.table.rss**-0.5)


class WaldEvidence(SummaryEvidence):
    """It holds the `design` only for a family whose predictions have a baseline."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        prior: Prior,
        space: ModelSpace,
        labels: Labels,
        stages: Stages | None,
        family: Family,
        N: float,
        design: Design | None,
    ) -> None:
        super().__init__(statistics, prior, space, labels, stages)
        self.family, self.N, self.design = family, N, None if family.has_intercept else design

    def _changed(
        self, statistics: SufficientStatistics, prior: Prior, stages: Stages | None = None
    ) -> Self:
        rest = self.space, self.labels, stages, self.family, self.N, self.design
        return type(self)(statistics, prior, *rest)

    def at(self, factor: Floats) -> Self:
        return self._changed(replace(self.statistics, factor=factor), self.prior, self.stages)

    def under(self, prior: Prior) -> WaldEvidence:
        return self._changed(self.statistics, prior).with_replicates(self.replicates)

    @cached_property
    def plain(self) -> WaldRoute:
        s, space, stages = self.statistics, self.space, self.stages
        kept = 0 if stages else s.k0 - 1
        kept_fall, rss = float((s.factor[1 : 1 + kept, -1] ** 2).sum()), float(s.scale[-1] ** 2)
        largest = 2 * (kept_fall + rss)
        nodes, row = large_sample.tabulate(self.prior, stages, space, self.N, largest)
        log_reference = kept and large_sample.log_stage_factor(self.prior, self.N, kept, kept_fall)
        table = WaldTable(nodes, row[:, kept:].copy(), rss, kept_fall, float(log_reference))
        return WaldRoute(
            BayesFactor(self.prior, s.n, s.k0, len(space.free_columns)),
            Layout.of(s, space, stages.of_term if stages else None),
            s.least_rho,
            wide_stages=tuple(each.width > 1 for each in stages.priors) if stages else (False,),
            table=table,
            fixed_t=1 / (self.N + 2) if stages else None,
        )

    @property
    def lookup(self) -> WaldTable:
        return self.plain.table

    @property
    def seconds_per_model(self) -> float:
        return super().seconds_per_model - 3e-6  # there is no quadrature

    @property
    def shortcut(self) -> None:
        return None

    def sampler(self) -> Sampler:
        tested = self.statistics.tested[None]
        return Factors(self.plain.layout, self.lookup, tested, np.zeros(1)).sampler(self.space)

    @property
    def details(self) -> Details:
        return {"algorithm": "wald"}

    def review(self, best: Ints, job: Job) -> list[str]:
        return []

    def added_columns(self, model: Ints) -> None:
        return None

    def _fall(self, model: Ints) -> tuple[int, float]:
        """What a model adds to the rank, and z."""
        _, ranks, falls = self.plain.fits(model[None])
        return int(ranks.sum()), float(falls.sum() * self.lookup.rss)

    def published_log_bf(self, model: Ints) -> float | None:
        return self.stages and large_sample.log_stage_factor(CRPEP(), self.N, *self._fall(model))

    def log_bf_against_the_estimate(self, model: Ints) -> float:
        prior = self.stages.priors[0] if self.stages else self.prior
        return large_sample.log_bf_against_the_estimate(prior, self.N, self._fall(model)[1])

    def posterior(
        self,
        moments: Moments,
        errors: Floats,
        models: Models,
        widths: ArrayLike,
        flat: ArrayLike,
        job: Job,
    ) -> CoefficientPosterior:
        found = super().posterior(moments, errors, models, widths, flat, job)
        del found.parameters["sigma"]
        return with_baseline(self.design, found, job) if self.design else found

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        return log_densities(self.family, posterior, rows)

    def without_rows(self, best: Models) -> Evidence:
        if self.design is None:
            return self
        return WithoutRows(self.family, self.space, self.stages, self.estimates(best))
