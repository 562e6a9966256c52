"""Means and variances of coefficients under a mixture, pooled without cancellation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import jackknife_error


class Moments(NamedTuple):
    """Coefficients lie along the last axis; any axes before it hold parts of a mixture."""

    weight: Floats  # its last axis has length 1
    mean: Floats
    variance: Floats
    inclusion: Floats

    @staticmethod
    def of_models(
        prob: Floats, columns: Ints, mean: Floats, variance: Floats, count: int
    ) -> Moments:
        """From moments within models, one model to a row of `columns`, which is padded with -1."""
        model, place = np.nonzero(columns >= 0)
        column, share = columns[model, place], prob[model] / prob.sum()
        mean, variance = mean[model, place], variance[model, place]
        average = np.bincount(column, share * mean, count).astype(float)
        spread = np.bincount(column, share * (variance + (mean - average[column]) ** 2), count)
        inclusion = np.minimum(np.bincount(column, share, count), 1.0)
        inclusion[np.bincount(column, minlength=count) == len(prob)] = 1
        return Moments(
            prob.sum(keepdims=True), average, spread + (1 - inclusion) * average**2, inclusion
        )

    @staticmethod
    def stacked(parts: Sequence[Moments]) -> Moments:
        """Parts along a new first axis."""
        return Moments(*map(np.array, zip(*parts, strict=True)))

    def pooled(self, axis: int = 0) -> Moments:
        """The mixture of the parts along an axis."""
        weight = self.weight.sum(axis=axis, keepdims=True)
        share = self.weight / np.maximum(weight, 1e-300)
        mean = (share * self.mean).sum(axis=axis, keepdims=True)
        variance = (share * (self.variance + (self.mean - mean) ** 2)).sum(axis=axis)
        inclusion = 1 - (share * (1 - self.inclusion)).sum(axis=axis)
        small = (share * self.inclusion).sum(axis=axis)  # each form is exact at its own end
        return Moments(
            weight.squeeze(axis),
            mean.squeeze(axis),
            variance,
            np.where(small < 0.5, small, inclusion),
        )

    def errors(self) -> Floats:
        """Jackknife errors of the pooled means and SDs, if the parts are independent estimates."""
        count = len(self.weight)
        if count == 1:
            return np.zeros((2, self.mean.shape[-1]))
        without = [
            self._replace(weight=self.weight * keep[:, None]).pooled() for keep in 1 - np.eye(count)
        ]
        return jackknife_error([(part.mean, np.sqrt(part.variance)) for part in without])
