"""The evidence of a summary search: see `full_model`."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum, softmax
from pepbayes.core.montecarlo import jackknife_error
from pepbayes.core.text import Remark
from pepbayes.priors import Prior
from pepbayes.rows.tabulated import TabulatedEvidence
from pepbayes.search.evidence import Job
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Mixture, ModelSample
from pepbayes.space import models as lists
from pepbayes.space.models import Models

_DRAWS_FOR_ERRORS = 1000
_ENOUGH_MASS = 0.99
_NOTABLE_ERROR = 0.02


class SummaryEvidence(TabulatedEvidence):
    """After imputation, `replicates` has the factor with each chain left out.

    Their errors come from reweighting a sample of the posterior, and not from further searches.
    """

    replicates: Floats | None = None

    def with_replicates(self, replicates: Floats | None) -> Self:
        other = copy.copy(self)
        other.replicates = replicates
        return other

    def summary(self) -> Mapping[str, Floats]:
        own = {} if self.replicates is None else {"replicates": self.replicates}
        return {**super().summary(), **own}

    def rss_ratio(self, model: Ints) -> float | None:
        """The factor's sums of squares are not the rows'."""
        return None

    def under(self, prior: Prior) -> SummaryEvidence:
        other = SummaryEvidence(self.statistics, prior, self.space, self.labels)
        return other.with_replicates(self.replicates)

    @cached_property
    def _others(self) -> list[Self]:
        return [] if self.replicates is None else [*map(self.at, self.replicates)]

    def _changes(self, models: Models) -> Floats:
        """What each replicate adds to the models' log Bayes factors."""
        return np.array([each.looked_up(models) for each in self._others]) - self.looked_up(models)

    def completed(self, found: ModelPosterior, job: Job) -> ModelPosterior:
        """With the imputations' Monte Carlo error."""
        if self.replicates is None:
            return found
        sample, listed = self._sample(found, job), self._changes(found.models)
        log_weights = np.log(sample.prob) + self._changes(sample.models)

        def widened(error: Floats, replicates: ArrayLike) -> Floats:
            return np.hypot(error, jackknife_error(replicates))

        weights, sizes = softmax(log_weights), lists.sizes(sample.models)
        inclusion = [lists.term_totals(sample.models, w, self.space.n_free) for w in weights]
        size_prob = [np.bincount(sizes, w, len(found.size_prob)) for w in weights]
        prob = found.prob * np.exp(np.minimum(listed - log_sum(log_weights)[:, None], 700))
        error = np.maximum(widened(found.inclusion_error, inclusion), np.finfo(float).eps)
        note = (
            "With the noise of the imputations, the largest error of an inclusion probability is "
            f"{error.max(initial=0):.2g}. Four times as many imputations would halve their part."
        )
        notes = [note if error.max(initial=0) > _NOTABLE_ERROR else Remark(note)]
        return replace(
            found,
            inclusion_error=error,
            size_error=widened(found.size_error, size_prob),
            log_bf_error=widened(found.log_bf_error, listed),
            prob_error=widened(found.prob_error, prob),
            notes=(*found.notes, *notes * bool((error > job.settings.precision).any())),
        )

    def _sample(self, found: ModelPosterior, job: Job) -> Mixture:
        """The listed models if they hold nearly all the mass, and otherwise draws."""
        if found.prob.sum() > _ENOUGH_MASS:
            held = found.prob > 0
            return Mixture(found.models[held], found.prob[held] / found.prob.sum())
        job = replace(job, settings=replace(job.settings, draws=_DRAWS_FOR_ERRORS))
        if isinstance(found.support, ModelSample):
            return _mixture(found.support.draw(job.settings, stratified=False))
        return _mixture(found.support.average(self, found.log_normaliser, job).models)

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
        if self.replicates is None:
            return found
        sample = _mixture(models[:: -(-len(models) // _DRAWS_FOR_ERRORS)])
        weights = softmax(np.log(sample.prob) + self._changes(sample.models)).clip(1e-300)
        each = [
            other.moments(Mixture(sample.models, prob))
            for other, prob in zip(self._others, weights, strict=True)
        ]
        with np.errstate(invalid="ignore"):  # a variance may be infinite
            mean, sd = jackknife_error([(own.mean, np.sqrt(own.variance)) for own in each])
        return replace(
            found,
            mean_error=np.hypot(found.mean_error, mean),
            sd_error=np.hypot(found.sd_error, sd),
        )


def _mixture(drawn: Models) -> Mixture:
    models, at = lists.distinct(drawn)
    return Mixture(models, np.bincount(at) / len(drawn))
