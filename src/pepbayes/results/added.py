"""What a test says of the columns that the full model adds: their size, and their sign."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import batch_error, interval, run_means
from pepbayes.core.progress import announce_compilation
from pepbayes.search.driver import within
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import CoefficientPosterior

_FEWEST_IN_A_TAIL = 100


class Added(Protocol):
    """The posterior of those columns' coefficients in the full model."""

    def summary(self, level: float) -> Floats:
        """By column: the mean, the SD, the ends of the central interval, and P(beta > 0)."""

    def one_sided(self, log_bf: float, sign: int) -> tuple[float, float]:
        """From a single column's two-sided log Bayes factor: the one-sided one, and added error."""


@dataclass(frozen=True)
class Drawn:
    """An `Added` from posterior draws, which are made when first needed."""

    evidence: Evidence
    model: Ints
    job: Job

    @cached_property
    def _posterior(self) -> CoefficientPosterior:
        with announce_compilation(self.job.progress):
            return within(self.evidence, self.model, self.job)

    @property
    def _columns(self) -> Ints:
        return 1 + self.evidence.space.free_columns

    @cached_property
    def _draws(self) -> Floats:
        return self._posterior.coefficients[:, self._columns].toarray().T

    def summary(self, level: float) -> Floats:
        mean, sd = self._posterior.mean[self._columns], self._posterior.sd[self._columns]
        lower, upper, _ = interval(self._draws, level)
        return np.column_stack([mean, sd, lower, upper, (self._draws > 0).mean(axis=1)])

    def one_sided(self, log_bf: float, sign: int) -> tuple[float, float]:
        agrees = sign * self._draws[0] > 0
        prob, error = float(agrees.mean()), float(batch_error(run_means(agrees)))
        if min(agrees.sum(), (~agrees).sum()) >= _FEWEST_IN_A_TAIL:
            return log_bf + math.log(2 * prob), error / prob
        # Draws cannot measure so small a tail.
        against = self.evidence.log_bf_against_the_estimate(self.model)
        if against is None:
            least = max(prob, 1 / len(agrees))
            return log_bf + math.log(2 * least), max(error, 1 / len(agrees)) / least
        against = min(against, log_bf)
        if prob < 0.5:
            return against, 0.0
        return log_bf + math.log(2 - math.exp(against - log_bf)), 0.0
