"""A design as the fits see it: standardised columns, and one row for each pattern of trials."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import less_first_rows
from pepbayes.design.design import Design
from pepbayes.errors import DataError
from pepbayes.families.base import Family, Response
from pepbayes.io.table import FILE_ROW
from pepbayes.likelihood.outliers import OUTLYING, TOO_FAR, bulk
from pepbayes.linear.least_squares import Layout, independent_columns_of
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, column_counts

_CLEARLY_INDEPENDENT = 1e-8  # the smallest eigenvalue of the columns' correlations
_BARELY_INDEPENDENT = 1e-11


class Data(NamedTuple):
    """What kernels see."""

    likelihood: Any
    tolerance: float  # of a maximum likelihood fit
    x: Floats  # a row of ones for each nuisance parameter, the kept columns, then the free ones
    w: Floats  # each row's size
    N: float  # the sample size
    term_start: Ints  # free term j holds x[term_start[j]:term_start[j + 1]]
    layout: Layout  # of a linear model of y / w, which has the same ranks
    reach: float  # the distance of the farthest value in spreads, or 0 if none is outlying
    near: Floats  # w, but 0 in far rows: those where one event can decide a slope


class Units(NamedTuple):
    """The way back from `Data` to the design."""

    position: Ints  # of each row of x among the intercept and the design's columns
    centre: Floats
    scale: Floats
    offset: float  # what was taken from every row's offset
    row: Ints  # of x, for each row of the design

    @property
    def n_nuisance(self) -> int:
        return int((self.position == 0).sum())


class Standardised(NamedTuple):
    """All that does not depend on the prior, the dispersion or the sample size."""

    x: Floats
    units: Units
    statistics: SufficientStatistics  # in the design's units, within any strata
    overall: SufficientStatistics  # and without regard to strata
    spread: Floats  # of each row of x that has outlying values; infinite for the others
    reach: float

    def pooled(self, family: Family, response: Response) -> Response:
        """The response of the rows of x."""
        return _pooled(family.discounted(response), self.units.row, self.units.offset)

    def data(
        self,
        family: Family,
        response: Response,
        N: float,
        space: ModelSpace,
        stage: Ints | None = None,
    ) -> Data:
        """For the design's `response`, and each free term's stage."""
        pooled, layout = self.pooled(family, response), Layout.of(self.statistics, space, stage)
        w, tolerance = family.size(pooled), max(1e-8, 1e-12 * family.sample_size(pooled))
        term_start = family.n_nuisance + len(space.kept_columns) + space.column_start
        likelihood = family.likelihood(self.x, pooled)
        return Data(
            likelihood, tolerance, self.x, w, N, term_start, layout, self.reach, self.near(w, N)
        )

    def near(self, w: Floats, N: float) -> Floats:
        """See `Data`."""
        outlying = np.isfinite(self.spread)
        far = np.abs(self.x[outlying]) > max(OUTLYING, N) * self.spread[outlying, None]
        return np.where(far.any(axis=0), 0.0, w)


def standardise(design: Design, space: ModelSpace) -> Standardised:
    """Refuses values that are too far out to fit."""
    family, given, order = design.family, design.response, space.columns
    columns = design.x.T[order]
    pools = family.has_trials and not given.offset.any()
    first, row = _patterns(columns) if pools else (np.arange(len(given.y)),) * 2
    shift = float(np.log(np.exp(given.offset).mean())) if family.has_exposure else 0.0
    response = _pooled(given, row, shift)
    w, x = family.size(response), np.ones((1 + len(order), len(first)))
    x[1:] = columns if len(first) == len(row) else columns[:, first]
    median, spread, reach = bulk(x, response.trials)
    outlying, farthest = np.flatnonzero(reach > OUTLYING), int(reach.argmax())
    too_far = partial(
        _too_far, design, np.append(-1, order)[farthest], median[farthest], spread[farthest]
    )
    if reach[farthest] > TOO_FAR:
        raise too_far()

    slopes, k0 = np.arange(1, len(x)), space.reference_width
    working = family.working_response(response)
    statistics = overall = SufficientStatistics.of(x.T, working, w, slopes, k0)
    if (group := family.compared_within(response)) is not None:
        within = less_first_rows(x, group) * (group >= 0)
        statistics = SufficientStatistics.of(within.T, working, w, slopes, k0)
    centre, scale = _rescale(x, w / w.sum(), outlying, median)
    own = np.append(np.zeros(family.n_nuisance, np.int64), slopes)  # the ones, once for each
    units = Units(np.append(0, 1 + order)[own], centre[own], scale[own], shift, row)
    spread = np.where(reach > OUTLYING, spread / scale, np.inf)[own]
    rest = statistics, overall, spread, float(reach[outlying].max(initial=0))
    found = Standardised(x if family.has_intercept else x[own], units, *rest)
    # Far values in one row make their columns look alike.
    if (
        len(outlying)
        and len(x) <= len(w)
        and _least_eigenvalue(x, w) < _BARELY_INDEPENDENT
        and _least_eigenvalue(x, found.near(w, response.trials.sum())) > _CLEARLY_INDEPENDENT
    ):
        raise too_far()
    return found


def _pooled(response: Response, row: Ints, shift: float) -> Response:
    if row[-1] == len(row) - 1:  # no two rows are alike
        return replace(response, offset=response.offset - shift, trials=np.array(response.trials))
    y, trials = (np.bincount(row, values).astype(float) for values in (response.y, response.trials))
    offset = np.empty(len(y))
    offset[row] = response.offset - shift
    return Response.of(y, trials=trials, offset=offset)


def _rescale(x: Floats, share: Floats, outlying: Ints, median: Floats) -> tuple[Floats, Floats]:
    """Centre and scale the columns in place; return what was subtracted and what divided."""
    centre, scale = np.zeros(len(x)), np.ones(len(x))
    centre[1:] = np.einsum("ji,i->j", x[1:], share)
    centre[1:] = np.where(np.ptp(x[1:], axis=1) == 0, x[1:, 0], centre[1:])
    centre[outlying] = median[outlying]  # about the mean, their bulk would be nearly constant
    x -= centre[:, None]
    scale[1:] = np.maximum(np.abs(x[1:]).max(axis=1), np.finfo(float).tiny)
    x /= scale[:, None]
    deviation = np.sqrt(np.einsum("ji,ji,i->j", x, x, share))
    deviation[0], deviation[deviation == 0] = 1, 1
    x /= deviation[:, None]
    return centre, scale * deviation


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


def columns_of(data: Any, model: Ints) -> Ints:
    """The independent rows of `data.x` that a model holds, after the nuisance and kept ones."""
    k0 = data.term_start[0]
    return np.append(np.arange(k0), k0 + independent_columns_of(data.layout, model))


def widths(term_start: Ints, models: Models) -> Ints:
    """d: the columns of each model, with the nuisance parameters and the kept ones."""
    return term_start[0] + column_counts(models, term_start)
