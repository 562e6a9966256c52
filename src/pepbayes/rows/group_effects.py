"""The effects of new rows' groups, given a draw of the other parameters.

With r a group's mean residual, W its weight and tau the groups' standard deviation,

    effect ~ N(s r, s sigma^2 / W),    s = tau^2 W / (tau^2 W + sigma^2)

An absorbed group has s = 1. An unseen one has W = 0, and so the law N(0, tau^2).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.design import NewRows
from pepbayes.rows.groups import GroupMeans
from pepbayes.search.posterior import CoefficientPosterior


@dataclass(frozen=True)
class GroupEffects:
    """Its methods take each row's group, which is -1 if unseen."""

    means: GroupMeans
    posterior: CoefficientPosterior

    def mean(self, groups: Ints) -> Floats:
        """The posterior means."""
        means, posterior = self.means, self.posterior
        if posterior.group_effects is not None:
            return np.append(posterior.group_effects, 0)[groups]
        return means.y[groups] - posterior.mean[0] - means.x[groups] @ posterior.mean[1:]

    def _laws(self, groups: Ints) -> tuple[Floats, Floats]:
        """Means and variances, of shape (rows, draws)."""
        means, parameters = self.means, self.posterior.parameters
        x = np.column_stack([np.ones(len(groups)), means.x[groups]])
        residual = means.y[groups, None] - x @ self.posterior.coefficients.T
        precision = (means.weight[groups] * (groups >= 0))[:, None] / parameters["sigma"] ** 2
        variance = 1 / (precision + parameters.get("group_sd", np.inf) ** -2)
        return precision * variance * residual, variance

    def draws(self, groups: Ints, normal: Floats) -> Floats:
        """Of shape (rows, draws), from a standard normal number for each draw."""
        mean, variance = self._laws(groups)
        return mean + np.sqrt(variance) * normal

    def log_densities(self, rows: NewRows) -> Floats:
        """See `Evidence.log_densities`. The group's effect is integrated out of each draw."""
        assert rows.groups is not None
        blocks, sigma = [np.empty((BATCHES, 0))], self.posterior.parameters["sigma"]
        for block, eta in self.posterior.linear_predictors(rows.x, rows.usable):
            response, (mean, variance) = rows.response[block, None], self._laws(rows.groups[block])
            variance += sigma**2 / response.weights
            squares = (response.y - response.offset - eta - mean) ** 2 / variance
            runs = np.array_split(-(squares + np.log(2 * np.pi * variance)) / 2, BATCHES, axis=1)
            blocks.append(np.array([logsumexp(run, axis=1, b=1 / run.shape[1]) for run in runs]))
        return np.hstack(blocks)
