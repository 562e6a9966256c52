"""What all evidence from likelihood fits shares. A subclass gives the score and the draws."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy.special import logsumexp

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.design import Design, NewRows
from pepbayes.families.base import Family
from pepbayes.likelihood import notes
from pepbayes.likelihood.data import Standardised, columns_of
from pepbayes.likelihood.newton import Fit, fit_columns, seconds_per_fit
from pepbayes.likelihood.posterior import Drawer, posterior
from pepbayes.likelihood.scoring import Score
from pepbayes.priors import Prior
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.posterior import CoefficientPosterior, Details
from pepbayes.search.support import ModelSample
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models
from pepbayes.space.stages import Stages

_TYPICAL_SAMPLED_SLOPES = 10
_LARGEST_START = 100
_DRAWS_OF_BASELINE = 1000


class LikelihoodEvidence(Evidence):
    """The design's family holds the dispersion, and N is the sample size in the prior."""

    algorithm: ClassVar[str]
    symbol: ClassVar[str]  # of the prior's scale
    has_imaginary_data: ClassVar[bool] = False
    under_separation = (
        "Bayes factors stay finite. Under a PEP prior so do the coefficients, but the prior then "
        "shapes their size."
    )
    fits_per_node = fits_per_model = 1

    def __init__(
        self,
        design: Design,
        standardised: Standardised,
        N: float,
        prior: Prior,
        space: ModelSpace,
        stages: Stages | None = None,
    ) -> None:
        self.design, self.standardised, self.units = design, standardised, standardised.units
        self.prior, self.space, self.stages = prior, space, stages
        self.most_slopes = len(space.kept_columns) + space.room
        stage = stages.of_term if stages else None
        self.data = standardised.data(design.family, design.response, N, space, stage)

    @staticmethod
    def most_columns(design: Design) -> int:
        """The most columns of a model, with the intercept."""
        return design.family.most_columns(design.response)

    @staticmethod
    def sample_size(design: Design, prior: Prior) -> float:
        """The default N."""
        return design.family.sample_size(design.family.discounted(design.response))

    @property
    @abstractmethod
    def score(self) -> Score: ...

    @abstractmethod
    def drawer(self, drawn: Models) -> Drawer:
        """What draws the coefficients within these models."""

    @abstractmethod
    def shrinkage(self, best: Ints, found: Fit, job: Job) -> tuple[float, Floats] | None:
        """If the prior's scale is fixed: that, and what it takes from each fitted coefficient."""

    def first_node(self) -> int:
        """The node of the score at which chains start."""
        return 0

    @property
    def details(self) -> Details:
        return {"algorithm": self.algorithm}

    def fit(self, model: Ints) -> Fit:
        """A model's maximum likelihood fit."""
        if (model >= 0).sum() == self.space.n_free:
            return self._full_fit
        return fit_columns(self.data, columns_of(self.data, model))

    @cached_property
    def _full_fit(self) -> Fit:
        return fit_columns(self.data, columns_of(self.data, np.arange(self.space.n_free)))

    def _seconds_per_node(self, slopes: float) -> float:
        d = self.space.reference_width + slopes
        return self.fits_per_node * seconds_per_fit(len(self.data.w), d)

    @property
    def seconds_per_model(self) -> float:
        rules = self.space.rules
        width = rules.width.mean() if len(rules.width) else 0
        slopes = min(rules.width.sum() / 2, rules.max_width, rules.max_size * width)
        return self.fits_per_model * self._seconds_per_node(slopes)

    def seconds_to_list(self, n_models: int) -> float:
        # With AVX2 a fit takes about twice `seconds_per_fit`, which also sizes the draws' budgets.
        return 2 * super().seconds_to_list(n_models)

    def sampler(self) -> Sampler:
        seconds = self._seconds_per_node(min(self.space.rules.max_width, _TYPICAL_SAMPLED_SLOPES))
        run, sweep = (
            partial(self.score.run_leg, self.first_node()),
            seconds * (self.space.n_free + 5),
        )
        return Sampler(
            run, self.data.layout.tested.T, sweep, seconds * self.score.nodes, _LARGEST_START
        )

    def columns(self, which: Ints) -> Floats:
        return self.data.layout.tested[which].T

    def review(self, best: Ints, job: Job) -> list[str]:
        """Separation and assumptions are judged on the full model, or else on the best."""
        design, data, full = self.design, self.data, notes.full_model(self.data, self.space)
        judged, of_best = best if full is None else full, self.fit(best)
        said: list[str | None] = []
        if (found := of_best if full is None else self.fit(full)).separated:
            cause = notes.separation(data, self.space, design.family, judged)
            said.append(f"{cause} {self.under_separation}")
        else:
            said += notes.assumptions(design, data, self.units, judged, found)
        shrinks = len(of_best.beta) > self.units.n_nuisance and not of_best.separated
        if shrinks and (shrinkage := self.shrinkage(best, of_best, job)):
            said.append(notes.shrinkage(design, of_best, self.symbol, *shrinkage))
        return list(filter(None, said))

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        design, drawn = self.design, models.draw(job.settings, stratified=True)
        family, count = design.family, 1 + len(design.columns)
        found = posterior(self.drawer(drawn), self.symbol, count, self.units, family, drawn, job)
        return with_baseline(design, found, job)

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        return log_densities(self.design.family, posterior, rows)

    def under(self, prior: Prior) -> Evidence:
        from pepbayes.likelihood.large_sample import LargeSampleEvidence

        return LargeSampleEvidence(self.design, self.standardised, self.data.N, prior, self.space)

    def log_bf_against_the_estimate(self, model: Ints) -> float:
        from pepbayes.likelihood.large_sample import log_bf_against_the_estimate

        z = max(2 * (self.fit(model).value - self.fit(model[:0]).value), 0.0)
        prior = self.stages.priors[0] if self.stages else self.prior
        return log_bf_against_the_estimate(prior, self.data.N, z)

    def without_rows(self, best: Models) -> Evidence:
        from pepbayes.likelihood.saved import WithoutRows

        return WithoutRows(self.design.family, self.space, self.stages, self.estimates(best))

    def estimates(self, models: Models) -> Floats:
        units = self.units
        coefficients = np.zeros((len(models), 1 + len(self.design.columns)))
        for row, model in zip(coefficients, models, strict=True):
            columns = columns_of(self.data, model)
            row[units.position[columns]] = self.fit(model).beta / units.scale[columns]
        return coefficients[:, 1:]


def with_baseline(design: Design, found: CoefficientPosterior, job: Job) -> CoefficientPosterior:
    """With any nuisance that the likelihood leaves out."""
    some = found.thinned(_DRAWS_OF_BASELINE).coefficients
    etas = (design.x @ beta[1:] + beta[0] for row in some for beta in [row.toarray().ravel()])
    baseline = design.family.baseline(design.response, etas, job.settings.generator("baseline"))
    return replace(found, nuisance=found.nuisance | baseline)


def log_densities(family: Family, posterior: CoefficientPosterior, rows: NewRows) -> Floats:
    """See `Evidence.log_densities`."""
    blocks = [np.empty((BATCHES, 0))]
    for block, eta in posterior.linear_predictors(rows.x, rows.usable):
        log_density = family.given(posterior.nuisance).log_density(eta, rows.response[block, None])
        runs = np.array_split(log_density, BATCHES, axis=1)
        blocks.append(np.array([logsumexp(run, axis=1, b=1 / run.shape[1]) for run in runs]))
    return np.hstack(blocks)
