"""Binomial and Poisson regression behind the interface that every search uses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import pick
from pepbayes.design.design import Design
from pepbayes.errors import DataError
from pepbayes.likelihood import notes, search
from pepbayes.likelihood.data import Data, Units, columns_of, prepare
from pepbayes.likelihood.laplace import laplace
from pepbayes.likelihood.newton import fit_columns, seconds_per_fit
from pepbayes.likelihood.pep.evidence import PEPEvidence, Score, check_prior
from pepbayes.likelihood.posterior import posterior
from pepbayes.likelihood.scoring import Separated
from pepbayes.likelihood.shrinkage import shrinkage_note
from pepbayes.priors import DEFAULT_PRIORS, ConditionalPEP, Criterion, Prior, describe
from pepbayes.search.evidence import Job
from pepbayes.search.listing import seconds_to_list
from pepbayes.search.posterior import BATCHES, CoefficientPosterior, Mixture, ModelPosterior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_FITS_FOR_A_RANDOM_DELTA = 30
_TYPICAL_SAMPLED_SLOPES = 10
_BIAS_OF_POISSON_DR = (
    "DR-PEP is biased for counts: its imaginary data add about 1/log(n) to every fitted mean, "
    "whatever the data say, and so hide effects where counts are small. 'cr-pep' has no such bias."
)


def most_columns(design: Design, prior: Prior) -> int:
    """The most columns, with the intercept, of a model. Refuses a prior that the family lacks."""
    check_prior(design.family, prior)
    rows = len(design.y)
    if isinstance(prior, ConditionalPEP) or design.family == "poisson":
        return rows
    return min(rows, int(design.weights.sum()) - 1)  # a column for each trial always separates


class GLMEngine:
    """The evidence and posterior of binomial or Poisson models."""

    def __init__(self, design: Design, prior: Prior, space: ModelSpace) -> None:
        check_prior(design.family, prior)
        self.design, self.prior, self.space = design, prior, space

    @cached_property
    def _prepared(self) -> tuple[Data, Units]:
        data, units = prepare(self.design, self.space)
        kept = self.space.reference_width
        if kept > 1 and (note := notes.dependence(data, self.design, units, kept)):
            raise DataError(f"The kept terms cannot all be fitted. {note}")
        return data, units

    @cached_property
    def _source(self) -> PEPEvidence | Score:
        data = self._prepared[0]
        most_slopes = len(self.space.kept_columns) + self.space.room
        if isinstance(self.prior, ConditionalPEP):
            return PEPEvidence(data, self.prior, min(most_slopes, len(data.y) - 1))
        return Score(laplace(data, self.prior, most_slopes), data)

    def _seconds_per_fit(self, slopes: float) -> float:
        data = self._prepared[0]
        fits = 2 if data.poisson and getattr(self.prior, "diffuse", False) else 1
        return fits * seconds_per_fit(data, self.space.reference_width + slopes)

    def _seconds_per_listed_model(self) -> float:
        rules = self.space.rules
        fits = _FITS_FOR_A_RANDOM_DELTA if getattr(self.prior, "random_power", False) else 1
        width = rules.width.mean() if len(rules.width) else 0
        slopes = min(rules.width.sum() / 2, rules.max_width, rules.max_size * width)
        return fits * self._seconds_per_fit(slopes)

    def seconds_to_enumerate(self, n_models: int) -> float:
        # With AVX2 a fit takes about twice `seconds_per_fit`, which also sizes the draws' budgets.
        return 2 * seconds_to_list(n_models, self._seconds_per_listed_model())

    def enumerate(self, job: Job) -> ModelPosterior:
        return self._search(search.enumerate_models, self._seconds_per_listed_model(), job)

    def sample(self, job: Job) -> ModelPosterior:
        slopes = min(self.space.rules.max_width, _TYPICAL_SAMPLED_SLOPES)
        return self._search(search.sample_models, self._seconds_per_fit(slopes), job)

    def _search(
        self, run: Callable[..., ModelPosterior], seconds: float, job: Job
    ) -> ModelPosterior:
        (data, units), source = self._prepared, self._source
        pep = source if isinstance(source, PEPEvidence) else None
        if not isinstance(self.prior, ConditionalPEP | Criterion):  # a chain might not meet it
            full = notes.full_model(data, self.space)
            if full is not None and fit_columns(data, columns_of(data, full), data.y).separated:
                raise self._refusal(full, "is undefined")
        try:
            outcome = run(self.space, pep.score if pep else source, pep, seconds, job)
        except Separated as error:
            raise self._refusal(error.args[0], "is undefined") from None
        found = [
            *notes.on_fit(self.design, data, units, self.space, outcome.models[0]),
            notes.dependence(data, self.design, units),
            shrinkage_note(source, outcome.models[0], job.settings.generator("shrinkage")),
            _BIAS_OF_POISSON_DR if pep and pep.rough else None,
        ]
        return replace(outcome, notes=(*filter(None, found), *outcome.notes))

    def average(self, outcome: ModelPosterior, job: Job) -> CoefficientPosterior:
        if outcome.support is not None:
            return self.within(outcome.support, job)
        assert outcome.trace is not None
        states, draws = outcome.trace.models, job.settings.draws
        return self._posterior(states[np.arange(draws) * len(states) // draws], job)

    def within(self, mixture: Mixture, job: Job) -> CoefficientPosterior:
        random = job.settings.generator("models of the draws")
        sizes = map(len, np.array_split(np.empty(job.settings.draws), BATCHES))
        quantiles = [(random.permutation(size) + random.random(size)) / size for size in sizes]
        return self._posterior(mixture.models[pick(mixture.prob, np.concatenate(quantiles))], job)

    def estimates(self, models: Models) -> Floats:
        data, units = self._prepared
        coefficients = np.zeros((len(models), len(data.x)))
        for row, model in zip(coefficients, models, strict=True):
            columns = columns_of(data, model)
            beta = fit_columns(data, columns, data.y).beta
            row[units.position[columns]] = beta / units.scale[columns]
        return coefficients[:, 1:]

    def column_sd(self) -> Floats:
        units = self._prepared[1]
        return units.scale[np.argsort(units.position)][1:]

    def _posterior(self, models: Models, job: Job) -> CoefficientPosterior:
        (data, units), source = self._prepared, self._source
        if (models == models[0]).all():  # it may be the user's own choice, which no search scored
            columns = columns_of(data, models[0])
            if fit_columns(data, columns, data.y).rank < len(columns):
                note = notes.dependence(data, self.design, units)
                raise DataError(f"That model is rank deficient. {note}")
        try:
            return posterior(source, units, models, job)
        except Separated as error:
            raise self._refusal(error.args[0], "gives no coefficients") from None

    def _refusal(self, model: Ints, failure: str) -> DataError:
        data, nearest = self._prepared[0], DEFAULT_PRIORS[self.design.family]
        return DataError(
            f"{notes.separation(data, self.space, model)} The prior {describe(self.prior)!r} "
            f"rests on that estimate, and so {failure}. Use {nearest!r}, which does not."
        )
