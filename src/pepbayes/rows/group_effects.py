"""The effects of new rows' groups, given a draw of the other parameters.

With r a group's mean residual, W its weight and tau the groups' standard deviation,

    effect ~ N(s r, s sigma^2 / W),    s = tau^2 W / (tau^2 W + sigma^2)

An absorbed group has s = 1. An unseen one has W = 0, and so the law N(0, tau^2).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp, ndtri

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.design import NewRows
from pepbayes.rows.groups import GroupMeans
from pepbayes.search.posterior import CoefficientPosterior


@dataclass(frozen=True)
class GroupEffects:
    """Its methods take each row's `Response.stratum`: its group, or -1 for an unseen one."""

    means: GroupMeans
    posterior: CoefficientPosterior

    @staticmethod
    def of(means: GroupMeans | None, posterior: CoefficientPosterior) -> GroupEffects | None:
        return GroupEffects(means, posterior) if means else None

    def mean(self, group: Floats) -> Floats:
        """The posterior means."""
        at, means, mean = group.astype(np.intp), self.means, self.posterior.mean
        if (random := self.posterior.nuisance.get("group_effects")) is not None:
            return np.append(random, 0)[at]
        return means.y[at] - mean[0] - means.x[at] @ mean[1:]

    def draws(self, group: Floats) -> Floats:
        """Of shape (rows, draws). Rows of one group share their draws."""
        distinct, at = np.unique(group, return_inverse=True)
        mean, variance = self._laws_of(distinct)
        return (mean + np.sqrt(variance) * self._normal(distinct.astype(np.intp)))[at]

    # In means and effects, a row has its own absorbed effect. Random groups stand for all that
    # there might be, so their effects are integrated out.

    def in_exponent(self, group: Floats, log_base: float) -> Floats:
        """What to add to eta, in a mean of e^(log_base eta)."""
        tau = self.posterior.parameters.get("group_sd")
        return self.draws(group) if tau is None else log_base * tau**2 / 2

    def average(self, group: Floats, stratum: Ints, cases: Floats, count: int) -> Floats:
        """For each stratum: draws of its cases' mean effect, and last the mean of those."""
        means, posterior = self.means, self.posterior
        if "group_sd" in posterior.parameters:
            return np.zeros((count, 1))
        cells = cases / np.bincount(stratum, cases)[stratum], (stratum, group.astype(np.intp))
        shares = sparse.csr_array(cells, (count, len(means.y)))
        x, y = np.column_stack([np.ones(count), shares @ means.x]), shares @ means.y
        mean, variance = self._laws(x, y, 1 / (shares**2 @ (1 / means.weight)).clip(1e-300))
        draws = mean + np.sqrt(variance) * self._normal(np.arange(count))
        return np.column_stack([draws, y - x @ posterior.mean])

    def log_densities(self, rows: NewRows) -> Floats:
        """See `Evidence.log_densities`. The group's effect is integrated out of each draw."""
        blocks, sigma = [np.empty((BATCHES, 0))], self.posterior.parameters["sigma"]
        for block, eta in self.posterior.linear_predictors(rows.x, rows.usable):
            response = rows.response[block, None]
            mean, variance = self._laws_of(rows.response.stratum[block])
            variance += sigma**2 / response.weights
            squares = (response.y - response.offset - eta - mean) ** 2 / variance
            runs = np.array_split(-(squares + np.log(2 * np.pi * variance)) / 2, BATCHES, axis=1)
            blocks.append(np.array([logsumexp(run, axis=1, b=1 / run.shape[1]) for run in runs]))
        return np.hstack(blocks)

    def _laws_of(self, group: Floats) -> tuple[Floats, Floats]:
        at, means = group.astype(np.intp), self.means
        x = np.column_stack([np.ones(len(at)), means.x[at]])
        return self._laws(x, means.y[at], means.weight[at] * (at >= 0))

    def _laws(self, x: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Means and variances, of shape (groups, draws). x starts with the intercept's column."""
        parameters = self.posterior.parameters
        residual = y[:, None] - x @ self.posterior.coefficients.T
        precision = weight[:, None] / parameters["sigma"] ** 2
        variance = 1 / (precision + parameters.get("group_sd", np.inf) ** -2)
        return precision * variance * residual, variance

    def _normal(self, keys: Ints) -> Floats:
        """A standard normal number for each key and draw, whatever other keys are asked for."""
        count = len(self.posterior.models)
        cells = keys[:, None] * count + np.arange(count)
        bits = pd.util.hash_array(pd.util.hash_array(cells.ravel()) + np.uint64(1)) >> np.uint64(12)
        return ndtri((bits + 0.5) / 2**52).reshape(cells.shape)
