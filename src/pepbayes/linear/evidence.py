"""The evidence of linear models. It holds a summary of the data, never their rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats, Ints
from pepbayes.design import Design, NewRows
from pepbayes.errors import OptionError
from pepbayes.linear import checks, predictive, scorer, staged_scorer
from pepbayes.linear.bayes_factor import BayesFactor, uses_training_rows
from pepbayes.linear.least_squares import Layout
from pepbayes.linear.nested import AddedColumns
from pepbayes.linear.partial_tables import PartialTables
from pepbayes.linear.pilot import LinearPilot
from pepbayes.linear.posterior import Units
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.staged import tabulate_stages
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.linear.table import BayesFactorTable
from pepbayes.linear.training import TrainingRoute, training_factors
from pepbayes.linear.tree.shortcut import TreeWalk
from pepbayes.options import Seed
from pepbayes.priors import PEP, Prior, StagedPEP
from pepbayes.priors.staged import Stage
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.search.support import ModelSample
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages, ordered

_SECONDS_A_PART = 0.1


def statistics_of(design: Design, space: ModelSpace) -> SufficientStatistics:
    """The one pass over the rows."""
    response = design.response
    y = response.y - response.offset if response.offset.any() else response.y
    k0 = space.reference_width
    found = SufficientStatistics.of(design.x, y, response.weights, space.columns, k0)
    return replace(found, n=design.stands_for) if design.stands_for else found


class LinearEvidence(Evidence):
    """`stages` are those of `staged-pep`, and `factors` those of a prior on real training rows."""

    def __init__(
        self,
        statistics: SufficientStatistics,
        prior: Prior,
        space: ModelSpace,
        labels: checks.Labels,
        stages: Stages | None = None,
        factors: Floats | None = None,
    ) -> None:
        self.statistics, self.prior, self.space, self.labels = statistics, prior, space, labels
        self.stages, self.units = stages, Units(statistics, space)
        self._training = None
        if isinstance(prior, PEP) and factors is not None:
            self._training = TrainingRoute(self.plain, prior, factors)
            self.exact = self._training.batches == 1

    @classmethod
    def of(
        cls,
        design: Design,
        statistics: SufficientStatistics,
        prior: Prior,
        space: ModelSpace,
        seed: Seed,
    ) -> Self:
        """Refuse data that no model can describe, and settle what the prior leaves to the data."""
        labels = checks.Labels(design.encoder.response.name, design.columns)
        stages, factors = None, None
        checks.refuse_degenerate_data(statistics, space, labels)
        if isinstance(prior, StagedPEP):
            stages = ordered(
                space, np.zeros(space.n_free), statistics.n, LinearPilot(statistics, space)
            )
        if isinstance(prior, PEP) and uses_training_rows(prior):
            if design.stands_for:
                raise OptionError(
                    "This prior is trained on subsets of the rows, which a matrix does not have. "
                    "The nearest is 'intrinsic', or 'pep' without subsets."
                )
            factors = training_factors(design, space, statistics, prior, seed.generator("subsets"))
        return cls(statistics, prior, space, labels, stages, factors)

    @cached_property
    def plain(self) -> RatioRoute:
        """The route for priors that depend on ranks and RSS ratios alone."""
        s, space, stages = self.statistics, self.space, self.stages
        k0, candidates = s.reference_rank, len(space.whole.free_columns)
        bayes_factor = partial(BayesFactor, n=s.n, k0=k0, candidates=candidates)
        if stages is None or len(stages.priors) == 1:
            prior = stages.priors[0] if stages else self.prior
            return RatioRoute(bayes_factor(prior), Layout.of(s, space), s.least_rho)
        table = tabulate_stages(stages.priors, stages.ranks(space), s.n, k0, s.least_rho)
        layout = Layout.of(s, space, stages.of_term)
        wide = tuple(prior.width > 1 for prior in stages.priors)
        return RatioRoute(bayes_factor(Stage()), layout, s.least_rho, table, wide)

    @property
    def _route(self) -> RatioRoute | TrainingRoute:
        return self._training or self.plain

    def summary(self) -> Mapping[str, Floats]:
        arrays = {"factor": self.statistics.factor, "centre": self.statistics.centre}
        return arrays | ({"training_factors": self._training.factors} if self._training else {})

    @property
    def score(self) -> Callable[[Models], Floats]:
        return self._route.log_bf

    @property
    def seconds_per_model(self) -> float:
        k = min(self.space.rules.max_width, len(self.space.free_columns) / 2) + 1
        if self._training:
            return 3e-4 + 4e-6 * k * len(self._training.factors)
        return 4e-6 + 2e-10 * k**2 * (self.statistics.tested.shape[1] + 40)

    @property
    def shortcut(self) -> TreeWalk | None:
        return None if self._training else TreeWalk(self)

    @cached_property
    def tables(self) -> PartialTables:
        """The prior as kernels see it."""
        space = self.space
        widest = (space.term_widths == 1).sum() if self.plain.staged else space.rules.max_width
        return PartialTables(
            self.plain.bayes_factor, min(widest, space.room), self.statistics.least_rho
        )

    def table(self) -> BayesFactorTable:
        """The whole of it."""
        return self.tables.covering(self.tables.most_width, 0.0)

    def sampler(self) -> Sampler:
        space, tested = self.space, self.statistics.tested
        largest = 300 if len(tested) < 2000 else 60
        if self._training:
            fit = self.seconds_per_model
            return Sampler(self._training.run_chain, tested.T, fit * space.n_free / 4, fit, largest)
        gram, layout, staged = scorer.gram_matrix(tested), self.plain.layout, self.plain.staged
        chain: Any = staged_scorer if staged or layout.by_rank else scorer
        run = partial(chain.run, layout, gram)
        run = partial(run, staged) if staged else partial(self.tables.run, run, self.plain)
        # Flips, then a few accepted ones.
        sweep = 1e-6 + len(tested) * (1.5e-7 if len(gram) else 1e-7 + 2e-10 * tested.shape[1])
        stages = len(self.plain.wide_stages)
        return Sampler(run, tested.T, sweep * stages, 5e-6, largest, 6e-8 * stages)

    def columns(self, which: Ints) -> Floats:
        return self.statistics.tested[which].T

    def review(self, best: Ints, job: Job) -> list[str]:
        return checks.review(best, self.plain, self.statistics, self.space, self.labels)

    def rss_ratio(self, model: Ints) -> float | None:
        return self.plain.fits(model[None])[0].item()

    def published_log_bf(self, model: Ints) -> float | None:
        if self.stages is None:
            return None
        rho, ranks, _ = self.plain.fits(model[None])
        return replace(self.plain.bayes_factor, prior=PEP()).evaluate(ranks.sum(), rho[0])[0]

    def under(self, prior: Prior) -> LinearEvidence:
        return LinearEvidence(self.statistics, prior, self.space, self.labels)

    def added_columns(self, model: Ints) -> AddedColumns | None:
        """The posterior of a test's coefficients, if it has a closed form given g."""
        if self._training:
            return None
        columns, inverse, c, rho = self.plain.factorise(model)
        return AddedColumns.of(self.plain.bayes_factor, rho, inverse, c, self.units.slopes[columns])

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        """Moments are exact within each model."""
        parts = models.parts(max(1, int(_SECONDS_A_PART / self.seconds_per_model)))
        of_part = partial(self._route.moments, self.units.contrasts, self.units.noise_factors)
        # The axes are: part, batch of training subsets, coefficient.
        moments = Moments.stacked(list(job.workers.map(of_part, parts)))
        errors = np.hypot(moments.pooled().errors(), models.errors(moments.pooled(axis=1)))
        widths, flat = self.space.widths(models.models), self.plain.is_flat(models.models)
        drawn = models.draw(job.settings, stratified=False)
        return self.posterior(moments.pooled().pooled(), errors, drawn, widths, flat, job)

    def posterior(
        self,
        moments: Moments,
        errors: Floats,
        models: Models,
        widths: ArrayLike,
        flat: ArrayLike,
        job: Job,
    ) -> CoefficientPosterior:
        """Add a draw of the coefficients for each of `models` to exact moments."""
        moments = self.with_infinite_variances(moments, widths, flat)
        random = job.settings.generator("coefficients")
        return self.units.posterior(
            moments, errors, models, self._route.draw(models, random), random
        )

    def with_infinite_variances(
        self, moments: Moments, widths: ArrayLike, flat: ArrayLike
    ) -> Moments:
        """They are so if a model of the average, of these `widths`, leaves too few rows."""
        if self.plain.inverse_df(np.minimum(widths, self.space.room), flat).all():
            return moments
        return moments._replace(variance=np.where(moments.inclusion > 0, np.inf, 0))

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        random = job.settings.generator("densities")
        return predictive.log_densities(
            self._route, self.statistics, self.space, posterior.models, rows, random
        )

    def estimates(self, models: Models) -> Floats:
        space, units, k0 = self.space, self.units, self.statistics.k0
        _, columns, estimate, _ = self.plain.estimates(units.contrasts, models)
        slopes = np.zeros((len(models), len(self.labels.columns)))
        slopes[:, space.kept_columns] = self.statistics.reference_fits[1:, -1] + estimate[:, 1:k0]
        row, place = np.nonzero(columns >= 0)
        free = columns[row, place]
        slopes[row, space.free_columns[free]] = estimate[row, k0 + place] * units.slopes[free]
        return slopes
