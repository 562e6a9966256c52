"""Models fitted one at a time, by modified Gram-Schmidt on the reduced columns.

This is where a model gets its rank: a column that those before it determine is dropped.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, dot, kernel
from pepbayes.core.rank import LEAST_PIVOT
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, model_columns


class Layout(NamedTuple):
    """The free terms' columns. The arrays after `term` go by term."""

    tested: Floats
    term: Ints  # of each column
    column_start: Ints
    stage: Ints  # a model's columns are listed stage by stage
    order: Ints  # and dependent ones by width within that, so that the wider term's are dropped
    width: Ints
    child_start: Ints
    children: Ints
    room: int
    by_rank: bool
    full_rank: bool

    @staticmethod
    def of(
        statistics: SufficientStatistics, space: ModelSpace, stage: Ints | None = None
    ) -> Layout:
        """With one stage, unless each term's is given."""
        rules, width = space.rules, space.term_widths
        stage = np.zeros(space.n_free, np.int64) if stage is None else stage
        return Layout(
            statistics.tested,
            np.repeat(np.arange(space.n_free), rules.width),
            space.column_start,
            stage,
            stage * (width.max(initial=0) + 1) + width,
            width,
            rules.child_start,
            rules.children,
            space.room,
            space.aliasing.by_rank,
            statistics.full_rank,
        )

    def unstaged(self) -> Layout:
        """The same in one stage."""
        return self._replace(stage=np.zeros_like(self.stage), order=self.width)


class Fitter(NamedTuple):
    """Room to fit one model of up to `most` columns."""

    layout: Layout
    terms: Ints
    added: Ints  # by term: the rank that it adds, or -1 for one that is not in the model
    columns: Ints  # of the model last fitted
    basis: Floats  # (most + 1, rows): its orthonormal columns
    factor: Floats  # (most + 1, most + 1): R, transposed; the row after the model's columns is Q'y

    @property
    def if_by_rank(self) -> Fitter | None:
        """None if no model may have dependent columns: Numba then leaves out the code for them."""
        return self if self.layout.by_rank else None


def fitter(layout: Layout, most: int) -> Fitter:
    """A `Fitter` for one thread's use."""
    room = np.empty((most + 1, layout.tested.shape[1])), np.zeros((most + 1, most + 1))
    terms, columns = np.zeros((2, most + 1), np.int64)
    return Fitter(layout, terms, np.full(len(layout.stage), -1), columns, *room)


@compiled(inline=True)
def fit_columns(f: Fitter, count: int) -> tuple[int, float]:
    """Factorise f.columns[:count] with y, leaving the independent ones. Return rank and rho."""
    return refit_columns(f, count, 0)


@compiled()
def refit_columns(f: Fitter, count: int, known: int) -> tuple[int, float]:
    """The same, where the first `known` columns are those of the last fit."""
    tested, k, square = f.layout.tested, known, 1.0
    rows = tested.shape[1]
    for i in range(known, count + 1):
        new, source = f.basis[k], tested[f.columns[i] if i < count else len(tested) - 1]
        for r in range(rows):
            new[r] = source[r]
        for j in range(k):
            old = f.basis[j]
            share = dot(old, new, rows)
            f.factor[k, j] = share
            for r in range(rows):
                new[r] -= share * old[r]
        square = dot(new, new, rows)
        if i < count and square >= LEAST_PIVOT:
            length = np.sqrt(square)
            f.factor[k, k], f.columns[k] = length, f.columns[i]
            for r in range(rows):
                new[r] /= length
            k += 1
    return k, square


@compiled()
def list_columns(f: Fitter, model: Ints, key: Ints, without: int) -> int:
    """Put a model's columns in f.columns by their terms' `key`, and return their number.

    If `without` is a term, it and all wider ones are left out.
    """
    layout, size, count = f.layout, 0, 0
    for j in model:
        if j >= 0 and (without < 0 or (j != without and layout.width[j] <= layout.width[without])):
            at = size
            while at > 0 and key[f.terms[at - 1]] > key[j]:
                f.terms[at] = f.terms[at - 1]
                at -= 1
            f.terms[at] = j
            size += 1
    for j in f.terms[:size]:
        for column in range(layout.column_start[j], layout.column_start[j + 1]):
            f.columns[count] = column
            count += 1
    return count


@compiled()
def _each_term_adds(f: Fitter, model: Ints) -> bool:
    """Whether each term, unless it is there as a parent, adds to the others that are no wider."""
    layout, added, width = f.layout, f.added, f.layout.width
    for j in model:
        if j >= 0:
            added[j] = 0
    for i in range(fit_columns(f, list_columns(f, model, width, -1))[0]):
        added[layout.term[f.columns[i]]] += 1
    adds = True
    for j in model:
        if j < 0 or not adds:
            continue
        is_parent, rank, doubtful = False, 0, False
        for child in layout.children[layout.child_start[j] : layout.child_start[j + 1]]:
            is_parent |= added[child] >= 0
        for i in model:
            if i >= 0 and width[i] <= width[j]:
                rank += added[i]
                lost = added[i] < layout.column_start[i + 1] - layout.column_start[i]
                doubtful |= lost and i > j and width[i] == width[j]  # it might make up for j
        if not is_parent:
            adds = added[j] > 0
            if adds and doubtful:
                adds = fit_columns(f, list_columns(f, model, width, j))[0] < rank
    for j in model:
        if j >= 0:
            added[j] = -1
    return adds


@compiled()
def fit_model(f: Fitter, model: Ints) -> tuple[int, float]:
    """A model's rank and RSS ratio, which is NaN if it is ruled out."""
    return _fit_model(f, f, model)


@compiled()
def _fit_model(f: Fitter, by_rank: Fitter | None, model: Ints) -> tuple[int, float]:
    """`by_rank` is f itself, or its `if_by_rank`."""
    layout = f.layout
    count = list_columns(f, model, layout.stage, -1)
    k, rho = fit_columns(f, count)
    if k < count:
        if by_rank is None:
            return k, np.nan
        if not (layout.by_rank and _each_term_adds(f, model)):
            return k, np.nan
        k, rho = fit_columns(f, list_columns(f, model, layout.order, -1))
    return k, rho if k <= layout.room else np.nan


@compiled()
def by_stage(f: Fitter, k: int, ranks: Ints, falls: Floats) -> None:
    """After a fit of rank k: what each stage adds to the rank, and takes from the RSS ratio."""
    for stage in range(len(ranks)):
        ranks[stage], falls[stage] = 0, 0.0
    for i in range(k):
        stage = f.layout.stage[f.layout.term[f.columns[i]]]
        ranks[stage] += 1
        falls[stage] += f.factor[k, i] * f.factor[k, i]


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


def independent_columns_of(layout: Layout, model: Ints) -> Ints:
    """A model's columns less the dependent ones, even if it is ruled out."""
    columns = model_columns(model, layout.column_start)
    if layout.full_rank:
        return columns
    f = fitter(layout, len(columns))
    rank = _rank(f, np.ascontiguousarray(model, np.int32))
    return columns if rank == len(columns) else f.columns[:rank]


@kernel
def _rank(f: Fitter, model: Ints) -> int:
    return fit_columns(f, list_columns(f, model, f.layout.width, -1))[0]


@kernel
def fill_fits(
    f: Fitter, by_rank: Fitter | None, models: Models, rho: Floats, ranks: Ints, falls: Floats
) -> None:
    """`_fit_model` and `by_stage`, one model to a row."""
    for m in range(len(models)):
        k, rho[m] = _fit_model(f, by_rank, models[m])
        by_stage(f, k, ranks[m], falls[m])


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
        k, rho[m] = fit_model(f, models[m])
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
    k = 0
    for m in range(len(models)):
        same = m > 0
        for j in range(models.shape[1]):
            same &= models[m, j] == models[m - 1, j]
        if not same:
            k = fit_model(f, models[m])[0]
        for j in range(k):
            columns[m, j] = f.columns[j]
            draws[m, j] = shrinkage[m] * f.factor[k, j] + spread[m] * draws[m, j]
        back_substitute(f, k, draws[m])
