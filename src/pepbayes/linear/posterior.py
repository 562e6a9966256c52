"""From moments and draws in the reduced units to the posterior on the data's own scale.

Given the free coefficients beta, the reference ones are N(fit of y - X beta, sigma^2 (X0'X0)^-1).
Until the last step, coefficients stand in the order: intercept, kept columns, free columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.linear.routes import Draws
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.linear.tree.summary import Summary
from pepbayes.search.moments import Moments
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models


@dataclass(frozen=True)
class Units:
    """The change from `SufficientStatistics.tested` back to the design."""

    statistics: SufficientStatistics
    space: ModelSpace

    @property
    def slopes(self) -> Floats:
        """What multiplies each free coefficient."""
        return self.statistics.scale[-1] / self.statistics.scale[:-1]

    @property
    def contrasts(self) -> Floats:
        """How the free coefficients shift each reference coefficient."""
        return np.ascontiguousarray(-self.statistics.reference_fits[:, :-1] * self.slopes)

    @property
    def noise_factors(self) -> Floats:
        """Each reference coefficient's variance given the free ones, over the reduced sigma^2."""
        return ((self.statistics.reference_root * self.statistics.scale[-1]) ** 2).sum(axis=1)

    def moments_of(self, summary: Summary) -> Moments:
        """The tree's summary in the form that routes give."""
        contrasts = self.contrasts
        shifted = ((contrasts @ summary.covariance) * contrasts).sum(axis=1)
        inclusion = np.repeat(np.diag(summary.joint_inclusion), self.space.rules.width)
        return Moments(
            np.ones(1),
            np.append(contrasts @ summary.mean, summary.mean),
            np.append(shifted + summary.variance * self.noise_factors, np.diag(summary.covariance)),
            np.append(np.ones(len(contrasts)), inclusion),
        )

    def _placed(self, values: Floats) -> Floats:
        """In the design's order. A column that is always dropped counts as 0."""
        return np.bincount(np.append(0, 1 + self.space.columns), values, self._count).astype(float)

    @property
    def _count(self) -> int:
        return 1 + sum(len(term.columns) for term in self.space.terms)

    @property
    def _unit(self) -> Floats:
        return np.append(np.ones(self.statistics.k0), self.slopes)

    def moments(self, reduced: Moments) -> Moments:
        """In the design's units and order."""
        level = np.append(self.statistics.reference_fits[:, -1], np.zeros(len(self.slopes)))
        mean = self._placed(level + self._unit * reduced.mean)
        with np.errstate(over="ignore"):
            return Moments(
                reduced.weight, mean, self._sd(reduced) ** 2, self._placed(reduced.inclusion)
            )

    def _sd(self, reduced: Moments) -> Floats:
        return self._placed(self._unit * np.sqrt(np.maximum(reduced.variance, 0)))

    def draws(
        self, draws: Draws, random: np.random.Generator
    ) -> tuple[sparse.csr_array, dict[str, Floats]]:
        """With the reference coefficients, in the design's units and order; and the parameters."""
        statistics, count = self.statistics, len(draws.sigma)
        row, place = np.nonzero(draws.columns >= 0)
        entries = draws.coefficients[row, place], (row, draws.columns[row, place])
        free = sparse.csr_array(entries, shape=(count, len(self.slopes)))
        sigma, normal = draws.sigma * statistics.scale[-1], random.standard_normal
        noise = sigma[:, None] * normal((count, statistics.k0)) @ statistics.reference_root.T
        reference = statistics.reference_fits[:, -1] + free @ self.contrasts.T + noise
        free.data *= self.slopes[free.indices]
        joined = sparse.hstack([sparse.csr_array(reference), free], format="csr")
        parts = joined.data, np.append(0, 1 + self.space.columns)[joined.indices], joined.indptr
        parameters = {"sigma": sigma} | ({} if np.isinf(draws.g).any() else {"g": draws.g})
        return sparse.csr_array(parts, shape=(count, self._count)).sorted_indices(), parameters

    def posterior(
        self,
        reduced: Moments,
        errors: Floats,
        models: Models,
        draws: Draws,
        random: np.random.Generator,
    ) -> CoefficientPosterior:
        """From the moments, their errors and the draws of each of `models`."""
        moments, (coefficients, parameters) = self.moments(reduced), self.draws(draws, random)
        mean_error, sd_error = (self._placed(self._unit * each) for each in errors)
        return CoefficientPosterior(
            moments.mean,
            self._sd(reduced),
            mean_error,
            sd_error,
            moments.inclusion,
            coefficients,
            models,
            parameters,
        )
