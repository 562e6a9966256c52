"""A design from a correlation or covariance matrix: a few made-up rows that have its moments.

A linear model needs only n, the means and the covariances, so it cannot tell these rows from the
real ones.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.fft import idct

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_count
from pepbayes.design.build import build_design
from pepbayes.design.design import Design
from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.formula.expressions import Expression

ByVariable: TypeAlias = str | Mapping[str, float] | pd.Series | None

_ROUNDING = 1e-13  # of a correlation that was written in full
_ASYMMETRY = 1e-6
_NAMED_IN_REFUSAL = 5


def covariance_design(
    matrix: Any, n: int, response: str, means: ByVariable = None, sd: ByVariable = None
) -> Design:
    """The design of `response ~ .`. The arguments are those of `select_summary`."""
    check_count("n", n, least=3, most=10**12)
    table = _labelled(matrix)
    names = list(table.index)
    if response not in names:
        raise DataError(
            f"The matrix has no variable {response!r}.{suggestion(str(response), names)} "
            f"Its variables are {listing(names)}."
        )
    beside = [name for name in (means, sd) if isinstance(name, str)]
    centre, given_sd = _by_variable("means", means, table), _by_variable("sd", sd, table)
    correlations, scale = _correlations(_square(table.drop(columns=beside)), names)
    standardised = np.allclose(scale, 1)
    if given_sd is not None and not standardised:
        raise OptionError("sd goes with a correlation matrix, but this one's diagonal is not 1.")
    if given_sd is not None and (given_sd <= 0).any():
        raise DataError(f"The sd of {names[given_sd.argmin()]!r} must be above 0.")
    if centre is not None and given_sd is None and standardised:
        raise OptionError("With a correlation matrix, means need sd too.")

    root, count = _root(correlations, names, n), min(n, len(names) + 2)
    # All but the first of these orthonormal cosines sum to 0, so the columns are centred.
    rows = idct(np.pad(root, ((1, count - 1 - len(root)), (0, 0))), norm="ortho", axis=0)
    rows *= np.sqrt(count * (n - 1) / n) * (scale if given_sd is None else given_sd)
    frame = pd.DataFrame(rows + (0 if centre is None else centre), columns=names)
    design = build_design(f"{Expression.of_column(response).text} ~ .", frame)
    units = "standardised" if standardised and given_sd is None else "centred"
    note = f"Coefficients and predictions are for the {units} variables."
    weighted = replace(design.response, weights=np.full(count, n / count))
    return replace(design, response=weighted, notes=(note,) * (centre is None), stands_for=n)


def _labelled(matrix: Any) -> pd.DataFrame:
    """With the variables as its index, taken from a first column of text or else the header."""
    if hasattr(matrix, "to_dict") and not isinstance(matrix, pd.DataFrame | pd.Series):
        matrix = {name: list(matrix[name]) for name in matrix.columns}
    if not isinstance(matrix, pd.DataFrame | Mapping):
        raise DataError(
            "The matrix needs its variables' names. Give a DataFrame, as from data.corr() or "
            "pd.DataFrame(values, names, names)."
        )
    table = pd.DataFrame(matrix).rename(columns=str)
    if table.index.dtype.kind in "iu" and not table.empty:
        if all(isinstance(cell, str) for cell in table.iloc[:, 0]):
            table = table.iloc[:, 1:].set_axis(list(table.iloc[:, 0]))
        elif not set(map(str, table.index)) <= set(table.columns) and len(table) <= table.shape[1]:
            table = table.set_axis(table.columns[: len(table)])
    table = table.rename(index=str)
    for labels in (table.index, table.columns):
        if labels.has_duplicates:
            raise DataError(f"The matrix names {Counter(labels).most_common(1)[0][0]!r} twice.")
    if table.empty or len(table) > table.shape[1]:
        raise DataError(
            f"A correlation or covariance matrix is square, but this has {len(table):,} rows and "
            f"{table.shape[1]:,} columns. For rows of data, use select."
        )
    return table


def _numbers(what: str, table: pd.DataFrame) -> Floats:
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.argwhere(~np.isfinite(values) & table.notna().to_numpy())):
        i, j = bad[0]
        raise DataError(f"{what} has '{table.iloc[i, j]}' for {table.index[i]!r}: not a number.")
    return values


def _by_variable(name: str, given: ByVariable, table: pd.DataFrame) -> Floats | None:
    if given is None:
        return None
    if not isinstance(given, str | Mapping | pd.Series):
        raise OptionError(f"{name} must be a column of the table, or a value for each name.")
    if isinstance(given, str) and given not in table.columns.difference(table.index):
        raise DataError(f"{name} is {given!r}, but no column beside the matrix has that name.")
    series = table[given] if isinstance(given, str) else pd.Series(given).rename(index=str)
    values = _numbers(name, series.reindex(table.index).to_frame())[:, 0]
    if np.isnan(values).any():
        raise DataError(f"{name} has no value for {listing(list(table.index[np.isnan(values)]))}.")
    return values


def _square(table: pd.DataFrame) -> Floats:
    """In the order of the rows, with an empty triangle filled from the other."""
    if unmatched := list(table.index.symmetric_difference(table.columns)):
        raise DataError(
            "The matrix needs a row and a column for each variable, but it lacks one of them for "
            f"{listing(unmatched)}."
        )
    values = _numbers("The matrix", table[table.index])
    values = np.where(np.isnan(values), values.T, values)
    if len(missing := np.argwhere(np.isnan(values))):
        first, second = table.index[missing[0]]
        raise DataError(f"The matrix has no value for {first!r} with {second!r}.")
    return values


def _correlations(values: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """And the standard deviations."""
    if (variance := np.diag(values)).min() <= 0:
        raise DataError(
            f"The variance of {names[variance.argmin()]!r} is {variance.min():g}, but must be "
            "above 0. Leave a constant out of the matrix."
        )
    scale = np.sqrt(variance)
    r = values / scale / scale[:, None]
    if (gap := np.abs(r - r.T)).max() > _ASYMMETRY:
        i, j = np.argwhere(gap == gap.max())[0]
        raise DataError(
            f"The matrix is not symmetric: {names[i]!r} with {names[j]!r} is {values[i, j]:.8g} "
            f"in one place and {values[j, i]:.8g} in the other."
        )
    return (r + r.T) / 2, scale


def _root(correlations: Floats, names: list[str], n: int) -> Floats:
    """A with A'A = the correlations, and a row for each dimension that they span."""
    eigenvalues, vectors = np.linalg.eigh(correlations)
    rounding = _ROUNDING * np.sqrt(len(names)) + 8 * np.finfo(float).eps * eigenvalues[-1]
    if eigenvalues[0] < -rounding:
        share = np.abs(vectors[:, 0])
        involved = [names[j] for j in np.argsort(-share) if share[j] > share.max() / 4]
        raise DataError(
            "The matrix is not positive semi-definite, so no data have these correlations: an "
            f"eigenvalue is {eigenvalues[0]:.2g}, mostly from "
            f"{listing(involved, _NAMED_IN_REFUSAL)}. Rounding, a typing error or pairwise "
            "deletion of missing values can cause this."
        )
    if (rank := (held := eigenvalues > rounding).sum()) >= n:
        raise DataError(
            f"The matrix has rank {rank:,}, but that of {n:,} rows is at most {n - 1:,}. Check n, "
            "or give the matrix with all its digits."
        )
    return (vectors[:, held] * np.sqrt(eigenvalues[held])).T
