"""A design as the fits see it: standardised columns, and one row for each binomial pattern."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.design.design import Design
from pepbayes.errors import DataError
from pepbayes.io.table import FILE_ROW
from pepbayes.likelihood.outliers import OUTLYING, TOO_FAR, bulk
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, column_counts

_MOST_COLUMNS_CHECKED_AT_ONCE = 1000
_CLEARLY_INDEPENDENT = 1e-8  # the smallest eigenvalue of the columns' correlations
_BARELY_INDEPENDENT = 1e-11


class Data(NamedTuple):
    """Row i has the response y_i and the weight w_i: its trials, or its exposure over the mean."""

    poisson: bool
    x: Floats  # (1 + columns, rows): ones, the kept columns, then the free ones term by term
    y: Floats
    w: Floats
    S: float  # the sum of y
    W: float  # the sum of w
    N: float  # the sample size: W for binomial data, the number of rows for counts
    term_start: Ints  # free term j holds x[term_start[j]:term_start[j + 1]]
    independent: bool  # whether every model is known to have full rank
    reach: float  # the distance of the farthest value in spreads, or 0 if none is outlying
    near: Floats  # w, but 0 in far rows: those where one imaginary event can decide a slope


class Units(NamedTuple):
    """The way back from `Data` to the design."""

    position: Ints  # of each row of x among the intercept and the design's columns
    centre: Floats
    scale: Floats
    log_exposure: float  # of the unit in which w is measured
    row: Ints  # of x, for each row of the design


def prepare(design: Design, space: ModelSpace) -> tuple[Data, Units]:
    poisson = design.family == "poisson"
    order = np.concatenate([space.kept_columns, space.free_columns])
    columns = design.x.T[order]
    first, row = (np.arange(len(design.y)),) * 2 if poisson else _patterns(columns)
    unit = design.weights.mean() if poisson else 1.0
    y, w = (np.bincount(row, values).astype(float) for values in (design.y, design.weights / unit))
    W = float(w.sum())

    x = np.ones((1 + len(order), len(first)))
    x[1:] = columns if len(first) == len(row) else columns[:, first]
    N = float(len(y)) if poisson else W
    median, spread, reach = bulk(x, np.ones(len(w)) if poisson else w)
    outlying, near = np.flatnonzero(reach > OUTLYING), w.copy()
    for j in outlying:
        near[np.abs(x[j] - median[j]) > max(OUTLYING, N) * spread[j]] = 0

    def too_far(j: int) -> DataError:
        return _too_far(design, order[j - 1], median[j], spread[j])

    if reach.max() > TOO_FAR:
        raise too_far(int(reach.argmax()))

    centre, scale = np.zeros(len(x)), np.ones(len(x))
    centre[1:] = np.einsum("ji,i->j", x[1:], w / W)
    centre[1:] = np.where(np.ptp(x[1:], axis=1) == 0, x[1:, 0], centre[1:])
    centre[outlying] = median[outlying]  # about the mean, their bulk would be nearly constant
    x -= centre[:, None]
    scale[1:] = np.maximum(np.abs(x[1:]).max(axis=1), np.finfo(float).tiny)
    x /= scale[:, None]
    deviation = np.sqrt(np.einsum("ji,ji,i->j", x, x, w / W))
    deviation[0], deviation[deviation == 0] = 1, 1
    x /= deviation[:, None]

    checked = len(x) <= min(len(w), _MOST_COLUMNS_CHECKED_AT_ONCE)
    least = _least_eigenvalue(x, w) if checked else 0.0
    if (
        checked
        and least < _BARELY_INDEPENDENT
        and _least_eigenvalue(x, near) > _CLEARLY_INDEPENDENT
    ):
        raise too_far(int(reach.argmax()))  # far values in one row make their columns look alike
    independent, farthest = least > _CLEARLY_INDEPENDENT, float(reach[outlying].max(initial=0))
    term_start = space.reference_width + space.column_start
    return (
        Data(poisson, x, y, w, float(y.sum()), W, N, term_start, independent, farthest, near),
        Units(np.append(0, 1 + order), centre, scale * deviation, float(np.log(unit)), row),
    )


def _least_eigenvalue(x: Floats, w: Floats) -> float:
    """Of X' diag(w) X, scaled to a unit diagonal."""
    products = (x * w) @ x.T
    length = np.sqrt(products.diagonal()).clip(1e-150)
    return float(np.linalg.eigvalsh(products / length / length[:, None])[0])


def _too_far(design: Design, column: int, median: float, spread: float) -> DataError:
    values = design.x[:, column]
    row = int(np.abs(values - median).argmax())
    number = (design.index if design.index.name == FILE_ROW else design.rows)[row] + 1
    return DataError(
        f"The column {design.columns[column]!r} is {values[row]:.10g} in row {number}, "
        f"where typical values are within {spread:.3g} of {median:.3g}. That is too far out for an "
        "accurate fit. If it is a code for a missing value, mark it as missing; if not, transform "
        "the column, for example by taking logarithms."
    )


def centred(data: Data, columns: Floats) -> Floats:
    """(rows, columns): about their weighted means and times sqrt(w), ready for correlations."""
    means = np.einsum("ji,i->j", columns, data.w / data.W)
    return ((columns - means[:, None]) * np.sqrt(data.w)).T


def _patterns(columns: Floats) -> tuple[Ints, Ints]:
    """The first row of each distinct pattern, in order, and each row's pattern.

    Grouped rows and their expansion thus become the same arrays, and give the same answer.
    """
    n = columns.shape[1]
    if not len(columns):
        return np.zeros(1, np.int64), np.zeros(n, np.int64)
    if any(np.diff(np.sort(column)).all() for column in columns[:4]):
        return np.arange(n), np.arange(n)
    rows = np.ascontiguousarray(columns.T + 0.0).view(f"V{8 * len(columns)}").ravel()
    _, first, pattern = np.unique(rows, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[pattern]


def columns_of(data: Data, model: Ints) -> Ints:
    """The rows of x that a model holds, with the intercept and the kept columns."""
    start = data.term_start
    own = [np.arange(start[j], start[j + 1]) for j in model[model >= 0]]
    return np.concatenate([np.arange(start[0]), *own])


def widths(data: Data, models: Models) -> Ints:
    """d: the columns of each model, with the intercept and the kept ones."""
    return data.term_start[0] + column_counts(models, data.term_start)
