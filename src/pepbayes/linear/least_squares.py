"""Models fitted one at a time, by modified Gram-Schmidt on the reduced columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, dot, kernel
from pepbayes.core.rank import LEAST_PIVOT
from pepbayes.space.models import Models


class Fitter(NamedTuple):
    """`SufficientStatistics.tested`, and room to fit one model of up to `most` columns."""

    tested: Floats
    column_start: Ints
    columns: Ints  # of the model last fitted
    basis: Floats  # (most + 1, rows): its orthonormal columns
    factor: Floats  # (most + 1, most + 1): R, transposed; the row after the model's columns is Q'y


def fitter(tested: Floats, column_start: Ints, most: int) -> Fitter:
    """A `Fitter` for one thread's use."""
    room = np.empty((most + 1, tested.shape[1])), np.zeros((most + 1, most + 1))
    return Fitter(tested, column_start, np.zeros(most + 1, np.int64), *room)


@compiled()
def fit_columns(f: Fitter, k: int) -> float:
    """Factorise f.columns[:k] with y. Return the RSS ratio, or NaN if they are dependent."""
    rows, square = f.tested.shape[1], 1.0
    for i in range(k + 1):
        new, source = f.basis[i], f.tested[f.columns[i] if i < k else len(f.tested) - 1]
        for r in range(rows):
            new[r] = source[r]
        for j in range(i):
            old = f.basis[j]
            share = dot(old, new, rows)
            f.factor[i, j] = share
            for r in range(rows):
                new[r] -= share * old[r]
        square = dot(new, new, rows)
        if i < k:
            if square < LEAST_PIVOT:
                return np.nan
            f.factor[i, i] = np.sqrt(square)
            for r in range(rows):
                new[r] /= f.factor[i, i]
    return square


@compiled()
def list_columns(f: Fitter, model: Ints) -> int:
    """Put a model's columns in f.columns, and return their number."""
    k = 0
    for j in model:
        if j >= 0:
            for column in range(f.column_start[j], f.column_start[j + 1]):
                f.columns[k] = column
                k += 1
    return k


@compiled()
def back_substitute(f: Fitter, k: int, v: Floats) -> None:
    """Replace v[:k] with R^-1 v."""
    for i in range(k - 1, -1, -1):
        v[i] /= f.factor[i, i]
        for j in range(i):
            v[j] -= f.factor[i, j] * v[i]


@compiled()
def _variance_factor(f: Fitter, k: int, v: Floats) -> float:
    """v' (X'X)^-1 v; v is overwritten."""
    for i in range(k):
        v[i] = (v[i] - dot(f.factor[i], v, i)) / f.factor[i, i]
    return dot(v, v, k)


@kernel
def fill_rss_ratios(f: Fitter, models: Models, rho: Floats) -> None:
    """The RSS ratio of each model; NaN where it is rank deficient."""
    for m in range(len(models)):
        rho[m] = fit_columns(f, list_columns(f, models[m]))


@kernel
def fill_estimates(
    f: Fitter,
    models: Models,
    contrasts: Floats,
    rho: Floats,
    columns: Ints,
    estimate: Floats,
    variance: Floats,
) -> None:
    """Least-squares estimates b, and their variances over sigma^2, one model to a row.

    A row holds first each of the `contrasts` times b, then b; `columns` says whose each b is.
    """
    first, v = len(contrasts), f.basis[0]  # free once a model is fitted
    for m in range(len(models)):
        k = list_columns(f, models[m])
        rho[m] = fit_columns(f, k)
        b = f.factor[k]
        back_substitute(f, k, b)
        for i in range(first + k):
            for j in range(k):
                v[j] = contrasts[i, f.columns[j]] if i < first else j == i - first
            estimate[m, i] = dot(v, b, k)
            variance[m, i] = _variance_factor(f, k, v)
        for j in range(k):
            columns[m, j] = f.columns[j]


@kernel
def fill_draws(
    f: Fitter, models: Models, shrinkage: Floats, spread: Floats, columns: Ints, draws: Floats
) -> None:
    """Turn standard normal `draws` into N(shrinkage b, spread^2 (X'X)^-1), one model to a row."""
    for m in range(len(models)):
        k = list_columns(f, models[m])
        same = m > 0
        for j in range(models.shape[1]):
            same &= models[m, j] == models[m - 1, j]
        if not same:
            fit_columns(f, k)
        for j in range(k):
            columns[m, j] = f.columns[j]
            draws[m, j] = shrinkage[m] * f.factor[k, j] + spread[m] * draws[m, j]
        back_substitute(f, k, draws[m])
