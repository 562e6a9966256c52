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

    def posterior(
        self,
        moments: Moments,
        errors: Floats,
        models: Models,
        draws: Draws,
        random: np.random.Generator,
    ) -> CoefficientPosterior:
        """Add the reference coefficients to the draws, and put everything in the design's order."""
        statistics, space, k0 = self.statistics, self.space, self.statistics.k0
        unit = np.append(np.ones(k0), self.slopes)
        level = np.append(statistics.reference_fits[:, -1], np.zeros(len(self.slopes)))
        count, places = (
            1 + sum(len(term.columns) for term in space.terms),
            np.append(0, 1 + space.columns),
        )

        def placed(values: Floats) -> Floats:
            """A column that is always dropped counts as 0."""
            return np.bincount(places, values, count).astype(float)

        row, place = np.nonzero(draws.columns >= 0)
        entries = draws.coefficients[row, place], (row, draws.columns[row, place])
        free = sparse.csr_array(entries, shape=(len(models), len(self.slopes)))
        sigma = draws.sigma * statistics.scale[-1]
        noise = (
            sigma[:, None] * random.standard_normal((len(models), k0)) @ statistics.reference_root.T
        )
        reference = level[:k0] + free @ self.contrasts.T + noise
        free.data *= self.slopes[free.indices]
        coefficients = sparse.hstack([sparse.csr_array(reference), free], format="csr")
        parts = coefficients.data, places[coefficients.indices], coefficients.indptr
        return CoefficientPosterior(
            placed(level + unit * moments.mean),
            placed(unit * np.sqrt(np.maximum(moments.variance, 0))),
            placed(unit * errors[0]),
            placed(unit * errors[1]),
            placed(moments.inclusion),
            sparse.csr_array(parts, shape=(len(models), count)).sorted_indices(),
            models,
            {"sigma": sigma} | ({} if np.isinf(draws.g).any() else {"g": draws.g}),
        )
