"""Sums of numbers held as logarithms, without the overhead of SciPy's general version."""

import numpy as np

from pepbayes.core.arrays import Floats, Ints


def log_sum(values: Floats, axis: int = -1) -> Floats:
    """log sum e^values along an axis; -inf where every value is."""
    top = np.maximum(values.max(axis=axis, keepdims=True), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def softmax(values: Floats) -> Floats:
    """e^values, scaled to sum to one along the last axis."""
    weights = np.exp(values - values.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def pick(prob: Floats | Ints, quantiles: Floats) -> Ints:
    """The positions that lie at the given quantiles of a distribution given up to scale."""
    cumulative = np.cumsum(prob)
    return np.searchsorted(cumulative, quantiles * cumulative[-1] * (1 - 1e-15), side="right")
