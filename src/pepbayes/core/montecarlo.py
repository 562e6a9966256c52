"""Monte Carlo errors, and credible intervals from draws."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats

FEWEST_DRAWS = 40
BATCHES = 16


def batch_error(estimates: Floats) -> Floats:
    """The standard error of a mean of independent estimates, which lie along the first axis."""
    return np.sqrt(estimates.var(axis=0, ddof=1) / len(estimates))


def jackknife_error(replicates: ArrayLike) -> Floats:
    """The standard error from estimates, along the first axis, that each leave out one batch."""
    values = np.asarray(replicates)
    return np.sqrt((len(values) - 1) * values.var(axis=0))


def interval(draws: Floats, level: float) -> Floats:
    """Along the last axis: the central interval's two ends, and the larger of their errors.

    The share of draws below an end varies between runs of draws; that error is carried over to
    the end itself through the neighbouring order statistics. All is NaN with too few draws.
    """
    count = draws.shape[-1]
    if count < FEWEST_DRAWS:
        return np.full((3, *draws.shape[:-1]), np.nan)
    ordered = np.sort(draws, axis=-1)
    runs = draws[..., : count - count % BATCHES].reshape(*draws.shape[:-1], BATCHES, -1)
    ends, errors = [], []
    for share in ((1 - level) / 2, (1 + level) / 2):
        end = _quantile(ordered, np.full(draws.shape[:-1], share))
        shares = np.count_nonzero(runs <= end[..., None, None], axis=-1) / runs.shape[-1]
        slack = 2 * np.maximum(batch_error(np.moveaxis(shares, -1, 0)), 1 / count)
        ends.append(end)
        errors.append((_quantile(ordered, share + slack) - _quantile(ordered, share - slack)) / 4)
    return np.array([*ends, np.maximum(*errors)])


def _quantile(ordered: Floats, share: Floats) -> Floats:
    """A draw rather than a point between two, so that counts stay whole and zeros stay zero."""
    count = ordered.shape[-1]
    place = np.clip(share * count, 0, count - 1).astype(int)
    return np.take_along_axis(ordered, place[..., None], axis=-1)[..., 0]


def run_means(draws: Floats) -> Floats:
    """The means of runs of consecutive draws (last axis), along a new first axis."""
    return np.array([run.mean(axis=-1) for run in np.array_split(draws, BATCHES, axis=-1)])
