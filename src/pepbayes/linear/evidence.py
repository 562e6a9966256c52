"""The evidence of linear models. It holds a summary of the data, never their rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.design import Design, NewRows
from pepbayes.linear import checks, predictive, scorer
from pepbayes.linear.bayes_factor import BayesFactor, uses_training_rows
from pepbayes.linear.posterior import Units
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.linear.table import BayesFactorTable, tabulate
from pepbayes.linear.training import TrainingRoute, training_factors
from pepbayes.linear.tree.shortcut import TreeWalk
from pepbayes.options import Settings
from pepbayes.priors import PEP, Prior
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.search.support import ModelSample
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_SECONDS_A_PART = 0.1


def summarise_rows(
    design: Design, prior: Prior, space: ModelSpace, settings: Settings
) -> dict[str, Floats]:
    """Read the rows, once, and refuse data that no model can describe."""
    response, labels = design.response, checks.Labels(design.encoder.response.name, design.columns)
    y = response.y - response.offset if response.offset.any() else response.y
    statistics = SufficientStatistics.of(
        design.x, y, response.weights, space.columns, space.reference_width
    )
    checks.refuse_degenerate_data(statistics, space, labels)
    summary = {"factor": statistics.factor, "centre": statistics.centre}
    if isinstance(prior, PEP) and uses_training_rows(prior):
        random = settings.generator("subsets")
        summary["training_factors"] = training_factors(design, space, statistics, prior, random)
    return summary


class LinearEvidence(Evidence):
    """From what `summarise_rows` gives."""

    def __init__(
        self,
        summary: Mapping[str, Floats],
        n: int,
        prior: Prior,
        space: ModelSpace,
        labels: checks.Labels,
    ) -> None:
        self._summary, self.prior, self.space, self.labels = summary, prior, space, labels
        k0, candidates = space.reference_width, len(space.free_columns)
        self.statistics = s = SufficientStatistics(n, k0, summary["factor"], summary["centre"])
        self.units = Units(s, space)
        bayes_factor = BayesFactor(prior, n, k0, candidates)
        self.plain = RatioRoute(bayes_factor, s.tested, space.column_start, s.least_rho)
        self._training = None
        if isinstance(prior, PEP) and uses_training_rows(prior):
            self._training = TrainingRoute(self.plain, prior, summary["training_factors"])
            self.exact = self._training.batches == 1
        self._route = self._training or self.plain

    def summary(self) -> Mapping[str, Floats]:
        return self._summary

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

    def table(self) -> BayesFactorTable:
        """The prior as kernels see it."""
        most_width, least_rho = self.space.rules.max_width, self.statistics.least_rho
        return tabulate(self.plain.bayes_factor, most_width, least_rho)

    def sampler(self) -> Sampler:
        space, tested = self.space, self.statistics.tested
        if self._training:
            fit = self.seconds_per_model
            run, sweep = self._training.run_chain, fit * space.n_free / 4
        else:
            gram, fit = scorer.gram_matrix(tested), 5e-6
            run = partial(scorer.run, tested, gram, space.column_start, self.table())
            # Flips, then a few accepted ones: a guess, as that depends on the posterior.
            sweep = 1e-6 + len(tested) * (1.5e-7 if len(gram) else 1e-7 + 2e-10 * tested.shape[1])
        return Sampler(run, tested.T, sweep, fit, 300 if len(tested) < 2000 else 60)

    def review(self, best: Ints, job: Job) -> list[str]:
        return checks.review(best, self.plain, self.statistics, self.space, self.labels)

    def rss_ratio(self, model: Ints) -> float:
        return self.plain.rss_ratios(model[None]).item()

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        """Moments are exact within each model."""
        parts = models.parts(max(1, int(_SECONDS_A_PART / self.seconds_per_model)))
        of_part = partial(self._route.moments, self.units.contrasts, self.units.noise_factors)
        # The axes are: part, batch of training subsets, coefficient.
        moments = Moments.stacked(list(job.workers.map(of_part, parts)))
        errors = np.hypot(moments.pooled().errors(), models.errors(moments.pooled(axis=1)))
        drawn, widest = models.draw(job.settings, False), self.space.widths(models.models).max()
        return self.posterior(moments.pooled().pooled(), errors, drawn, widest, job)

    def posterior(
        self, moments: Moments, errors: Floats, models: Models, widest: int, job: Job
    ) -> CoefficientPosterior:
        """Add a draw of the coefficients for each of `models` to exact moments."""
        if not self.plain.inverse_df(np.array(widest)):
            moments = moments._replace(variance=np.where(moments.inclusion > 0, np.inf, 0))
        random = job.settings.generator("coefficients")
        return self.units.posterior(
            moments, errors, models, self._route.draw(models, random), random
        )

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

    def column_sd(self) -> Floats:
        order = np.argsort(self.space.columns)
        return self.statistics.lengths[1:-1][order] / abs(self.statistics.factor[0, 0])
