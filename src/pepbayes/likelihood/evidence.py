"""What all evidence from likelihood fits shares. A subclass gives the score and the draws."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy.special import logsumexp

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.design import Design, NewRows
from pepbayes.likelihood import notes
from pepbayes.likelihood.data import Data, Prepared, columns_of, prepare
from pepbayes.likelihood.newton import Fit, fit_columns, seconds_per_fit
from pepbayes.likelihood.posterior import Drawer, posterior
from pepbayes.likelihood.scoring import Score
from pepbayes.linear import checks
from pepbayes.priors import Prior
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.posterior import CoefficientPosterior, Details
from pepbayes.search.support import ModelSample
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_TYPICAL_SAMPLED_SLOPES = 10
_LARGEST_START = 100


class LikelihoodEvidence(Evidence):
    """Nothing is worked out until it is needed, so that a saved fit opens at once."""

    algorithm: ClassVar[str]
    symbol: ClassVar[str]  # of the prior's scale
    fits_per_node = fits_per_model = 1

    def __init__(self, design: Design, prior: Prior, space: ModelSpace) -> None:
        self.design, self.prior, self.space = design, prior, space
        self.most_slopes = len(space.kept_columns) + space.room

    @staticmethod
    def most_columns(design: Design) -> int:
        """The most columns of a model, with the intercept."""
        return design.family.most_columns(design.response)

    @property
    @abstractmethod
    def score(self) -> Score: ...

    @abstractmethod
    def drawer(self) -> Drawer:
        """What draws the coefficients within models."""

    @abstractmethod
    def shrinkage(self, best: Ints, found: Fit, job: Job) -> tuple[float, Floats] | None:
        """If the prior's scale is fixed: that, and what it takes from each fitted coefficient."""

    def first_node(self) -> int:
        """The node of the score at which chains start."""
        return 0

    @cached_property
    def prepared(self) -> Prepared:
        prepared = prepare(self.design, self.space)
        checks.refuse_dependent_kept_columns(prepared.statistics, self._names)
        return prepared

    @property
    def data(self) -> Data:
        return self.prepared.data

    @property
    def _names(self) -> list[str]:
        return [self.design.columns[j] for j in self.space.columns]

    @property
    def details(self) -> Details:
        return {"algorithm": self.algorithm}

    def fit(self, model: Ints) -> Fit:
        """A model's maximum likelihood fit."""
        return fit_columns(self.data, columns_of(self.data.term_start, model))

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
        return Sampler(run, self.data.tested.T, sweep, seconds * self.score.nodes, _LARGEST_START)

    def review(self, best: Ints, job: Job) -> list[str]:
        """Separation and overdispersion are judged on the full model, or else on the best."""
        design, (data, units, _, statistics) = self.design, self.prepared
        full = notes.full_model(data, self.space)
        model, which = (best, "best") if full is None else (full, "full")
        found, of_best = self.fit(model), self.fit(best)
        said: list[str | None] = []
        if found.separated:
            said.append(
                f"{notes.separation(data, self.space, design.family, model)} Bayes factors stay "
                "finite. Under a PEP prior so do the coefficients, but the prior then shapes their "
                "size."
            )
        said.append(notes.overdispersion(design, units, found, which))
        if not data.full_rank:
            said.append(checks.dependency_note(statistics.factor[1:, 1:-1], self._names))
        if len(design.x) > len(design.columns) >= (distinct := len(data.w)):
            said.append(
                f"The data have {distinct:,} distinct rows, so a model with more than "
                f"{distinct - 1:,} columns besides the intercept is rank deficient and has "
                "probability 0."
            )
        shrinks = len(of_best.beta) > 1 and not of_best.separated
        if shrinks and (shrinkage := self.shrinkage(best, of_best, job)):
            said.append(notes.shrinkage(design, of_best, self.symbol, *shrinkage))
        return list(filter(None, said))

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        drawn, units = models.draw(job.settings, stratified=True), self.prepared.units
        return posterior(self.drawer(), self.symbol, self.data.term_start, units, drawn, job)

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        blocks = [np.empty((BATCHES, 0))]
        for block, eta in posterior.linear_predictors(rows.x, rows.usable):
            log_density = self.design.family.log_density(eta, rows.response[block, None])
            runs = np.array_split(log_density, BATCHES, axis=1)
            blocks.append(np.array([logsumexp(run, axis=1, b=1 / run.shape[1]) for run in runs]))
        return np.hstack(blocks)

    def estimates(self, models: Models) -> Floats:
        units = self.prepared.units
        coefficients = np.zeros((len(models), 1 + len(self.design.columns)))
        for row, model in zip(coefficients, models, strict=True):
            columns = columns_of(self.data.term_start, model)
            row[units.position[columns]] = self.fit(model).beta / units.scale[columns]
        return coefficients[:, 1:]

    def column_sd(self) -> Floats:
        units = self.prepared.units
        return units.scale[np.argsort(units.position)][1:]
