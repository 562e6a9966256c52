"""Linear models behind the interface that searches and results use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.design import Design, NewRows
from pepbayes.linear import checks, predictive, scorer
from pepbayes.linear.bayes_factor import Evidence, uses_training_rows
from pepbayes.linear.posterior import Units
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.linear.table import Table, tabulate
from pepbayes.linear.tree import plan
from pepbayes.linear.tree.enumeration import enumerate_tree
from pepbayes.linear.tree.summary import summarise_tree
from pepbayes.linear.tree.tasks import Tasks
from pepbayes.priors import PEP, EBLocal, Prior
from pepbayes.search import listing, sampling
from pepbayes.search.evidence import Job, Settings
from pepbayes.search.legs import Sampler
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import BATCHES, CoefficientPosterior, Mixture, ModelPosterior
from pepbayes.space.census import count_models
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, distinct, from_indicators

_MOST_TO_LIST = 1024  # setting up the tree costs more than fitting this many models one by one
_SECONDS_A_PIECE = 0.1


class GaussianEngine:
    """See `search.engine.Engine`. It holds a summary of the data, never their rows."""

    def __init__(
        self,
        space: ModelSpace,
        prior: Prior,
        labels: checks.Labels,
        statistics: SufficientStatistics,
        training_factors: Floats | None,
    ) -> None:
        self.space, self.labels, self.statistics = space, labels, statistics
        self._training_factors = training_factors
        evidence = Evidence(prior, statistics.n, statistics.k0, len(space.free_columns))
        self.plain = RatioRoute(
            evidence, statistics.tested, space.column_start, statistics.least_rho
        )
        self._training = None
        if isinstance(prior, PEP) and training_factors is not None:
            from pepbayes.linear.training import TrainingRoute

            self._training = TrainingRoute(self.plain, prior, training_factors)
        self._route = self._training or self.plain
        self._units = Units(statistics, space)

    @classmethod
    def of(
        cls, design: Design, prior: Prior, space: ModelSpace, settings: Settings
    ) -> GaussianEngine:
        """Read the rows, once, and refuse data that no model can describe."""
        labels = checks.Labels(design.encoder.response, design.columns)
        statistics = SufficientStatistics.of(design, space)
        checks.refuse_degenerate_data(statistics, space, labels)
        factors = None
        if isinstance(prior, PEP) and uses_training_rows(prior):
            from pepbayes.linear.training import training_factors

            factors = training_factors(
                design, space, statistics, prior, settings.generator("subsets")
            )
        return cls(space, prior, labels, statistics, factors)

    def to_arrays(self) -> dict[str, Floats]:
        """All that the engine knows of the data."""
        arrays = {"factor": self.statistics.factor, "centre": self.statistics.centre}
        if self._training_factors is not None:
            arrays["training_factors"] = self._training_factors
        return arrays

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Floats],
        n: int,
        prior: Prior,
        space: ModelSpace,
        labels: checks.Labels,
    ) -> GaussianEngine:
        """The engine whose `to_arrays` these are."""
        statistics = SufficientStatistics(
            n, space.reference_width, arrays["factor"], arrays["centre"]
        )
        return cls(space, prior, labels, statistics, arrays.get("training_factors"))

    @property
    def _seconds_per_fit(self) -> float:
        k = min(self.space.rules.max_width, len(self.space.free_columns) / 2) + 1
        if self._training:
            return 3e-4 + 4e-6 * k * len(self._training.factors)
        return 4e-6 + 2e-10 * k**2 * (self.statistics.tested.shape[1] + 40)

    def _tree_seconds(self, n_models: int) -> float:
        if self._training or n_models <= _MOST_TO_LIST:
            return np.inf
        # Many models miss the walk's windows when they come near saturation, or across a kink.
        near_saturation = self.statistics.n < len(self.space.free_columns) + 4
        slowdown = (
            20 if isinstance(self.plain.evidence.prior, EBLocal) else 8 if near_saturation else 1
        )
        return min(n_models, 2**200) * plan.seconds_per_model(self.space) * slowdown

    def seconds_to_enumerate(self, n_models: int) -> float:
        return min(
            self._tree_seconds(n_models), listing.seconds_to_list(n_models, self._seconds_per_fit)
        )

    def _table(self) -> Table:
        return tabulate(self.plain.evidence, self.space.rules.max_width, self.statistics.least_rho)

    def _tree(self) -> tuple[Tasks, float]:
        """The walk's tasks, and the log weight of the best model that forward selection passes."""
        space, tested = self.space, self.statistics.tested
        ranking = plan.forward_order(tested, space)
        nested = from_indicators(
            np.tri(space.n_free + 1, space.n_free, -1, bool)[:, np.argsort(ranking)]
        )
        nested = nested[np.isfinite(log_prior := space.log_prior(nested))]
        log_weight = self.plain.log_bf(nested) + log_prior[: len(nested)]
        count = count_models(space)
        layout = plan.make_plan(tested, space, ranking, ranking[: log_weight.argmax()], count.value)
        return Tasks(space, count, layout, self._table()), log_weight.max()

    def enumerate(self, job: Job) -> ModelPosterior:
        n_models = count_models(self.space).value
        if self._tree_seconds(n_models) < listing.seconds_to_list(n_models, self._seconds_per_fit):
            return self._reviewed(enumerate_tree(*self._tree(), job))
        models = self.space.list_models()
        score = self._training.log_bf_with_jackknife if self._training else self.plain.log_bf
        scores = listing.score_models(score, models, self._seconds_per_fit, job, resumable=True)
        log_bf, *jackknife = scores.reshape(len(models), -1).T
        replicates = np.array(jackknife) if jackknife else None
        return self._reviewed(
            listing.summarise(self.space, models, log_bf, job.settings.top, replicates)
        )

    def sample(self, job: Job) -> ModelPosterior:
        space, tested = self.space, self.statistics.tested
        if self._training:
            run, seconds = self._training.run_chain, self._seconds_per_fit * space.n_free / 4
        else:
            gram = scorer.gram_matrix(tested)
            run = partial(scorer.run, tested, gram, space.column_start, self._table())
            # Flips, then a few accepted ones: a guess, as that depends on the posterior.
            seconds = 1e-6 + len(tested) * (1.5e-7 if len(gram) else 1e-7 + 2e-10 * tested.shape[1])
        sampler = Sampler(
            run, self._route.log_bf, tested.T, seconds, 300 if len(tested) < 2000 else 60
        )
        outcome = sampling.sample(space, sampler, job)
        if self._training and self._training.batches > 1:
            outcome = self._training.with_subset_errors(outcome, job, self._seconds_per_fit)
        return self._reviewed(outcome)

    def _reviewed(self, outcome: ModelPosterior) -> ModelPosterior:
        """The outcome with its notes; a perfect fit is refused."""
        notes = checks.review(
            outcome.models[0], self.plain, self.statistics, self.space, self.labels
        )
        return replace(outcome, notes=(*notes, *outcome.notes))

    def average(self, outcome: ModelPosterior, job: Job) -> CoefficientPosterior:
        if outcome.support is not None:
            return self.within(outcome.support, job)
        if outcome.trace is not None:
            return self._average_draws(outcome.trace.models, job)
        log_best = outcome.log_bf[0] + self.space.log_prior(outcome.models[:1])[0]
        log_total = log_best - np.log(outcome.prob[0])
        widths = np.arange(self.space.rules.max_width + 1)
        summary = summarise_tree(self._tree()[0], log_total, self.plain.inverse_df(widths), job)
        moments = self._units.moments_of(summary)
        errors = np.zeros((2, len(moments.mean)))
        posterior = self._posterior(moments, errors, summary.models, widths[-1], job)
        return replace(posterior, joint_inclusion=summary.joint_inclusion)

    def within(self, mixture: Mixture, job: Job) -> CoefficientPosterior:
        checks.refuse_deficient_models(mixture.models[:1], self.plain)
        step = max(1, int(_SECONDS_A_PIECE / self._seconds_per_fit))
        pieces = [
            Mixture(mixture.models[start : start + step], mixture.prob[start : start + step])
            for start in range(0, len(mixture.prob), step)
        ]
        by_subsets = self._moments(pieces, job).pooled()
        chosen = job.settings.generator("models").choice(
            len(mixture.prob), job.settings.draws, p=mixture.prob
        )
        widest = self.space.widths(mixture.models).max()
        return self._posterior(
            by_subsets.pooled(), by_subsets.errors(), mixture.models[chosen], widest, job
        )

    def log_densities(self, models: Models, rows: NewRows, job: Job) -> Floats:
        """Log predictive densities of usable rows, from each run of the drawn models."""
        random = job.settings.generator("densities")
        return predictive.log_densities(
            self._route, self.statistics, self.space, models, rows, random
        )

    def estimates(self, models: Models) -> Floats:
        space, units, k0 = self.space, self._units, self.statistics.k0
        _, columns, estimate, _ = self.plain.estimates(units.contrasts, models)
        slopes = np.zeros((len(models), len(self.labels.columns)))
        slopes[:, space.kept_columns] = self.statistics.reference_fits[1:, -1] + estimate[:, 1:k0]
        row, place = np.nonzero(columns >= 0)
        free = columns[row, place]
        slopes[row, space.free_columns[free]] = estimate[row, k0 + place] * units.slopes[free]
        return slopes

    def column_sd(self) -> Floats:
        order = np.argsort(np.append(self.space.kept_columns, self.space.free_columns))
        return self.statistics.lengths[1:-1][order] / abs(self.statistics.factor[0, 0])

    def _average_draws(self, visited: Models, job: Job) -> CoefficientPosterior:
        """Moments are exact within each visited model; runs of visits give their errors."""
        runs = [distinct(run) for run in np.array_split(visited, BATCHES)]
        parts = self._moments(
            [Mixture(models, np.bincount(at) / len(visited)) for models, at in runs], job
        )
        errors = np.hypot(parts.pooled(axis=0).errors(), parts.pooled(axis=1).errors())
        models = visited[np.arange(job.settings.draws) * len(visited) // job.settings.draws]
        widest = self.space.widths(visited).max()
        return self._posterior(parts.pooled().pooled(), errors, models, widest, job)

    def _moments(self, pieces: list[Mixture], job: Job) -> Moments:
        """With the axes: piece, batch of training subsets, coefficient."""
        of_piece = partial(self._route.moments, self._units.contrasts, self._units.noise_factors)
        return Moments.stacked(list(job.workers.map(of_piece, pieces)))

    def _posterior(
        self, moments: Moments, errors: Floats, models: Models, widest: int, job: Job
    ) -> CoefficientPosterior:
        if not self.plain.inverse_df(np.array(widest)):
            moments = moments._replace(variance=np.where(moments.inclusion > 0, np.inf, 0))
        random = job.settings.generator("coefficients")
        return self._units.posterior(
            moments, errors, models, self._route.draw(models, random), random
        )
