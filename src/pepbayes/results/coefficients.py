"""Tables of coefficients, averaged over models and given inclusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes.core.montecarlo import (
    BATCHES,
    FEWEST_DRAWS,
    batch_error,
    interval,
    jackknife_error,
    run_means,
)
from pepbayes.errors import OptionError, listing, suggestion
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.terms import Term


def coefficient_names(columns: Sequence[str]) -> pd.Index:
    """The intercept's name, chosen not to clash with a column's, then the columns'."""
    intercept = "Intercept"
    while intercept in columns:
        intercept = f"({intercept})"
    return pd.Index([intercept, *columns], name="column")


def position(column: str, columns: Sequence[str], terms: Sequence[Term]) -> int:
    """Where a named column stands among `coefficient_names`."""
    if column in (names := list(coefficient_names(columns))):
        return names.index(column)
    if own := [columns[j] for term in terms if term.name == column for j in term.columns]:
        raise OptionError(f"{column!r} is a term. Name one of its columns: {listing(own)}.")
    raise OptionError(f"The fit has no column {column!r}.{suggestion(str(column), names)}")


def coefficient_table(
    posterior: CoefficientPosterior, names: pd.Index, level: float
) -> pd.DataFrame:
    """See `Fit.coefficients`."""
    mean, sd, share = posterior.mean, posterior.sd, posterior.inclusion
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mean_given = mean / share
        sd_given = np.sqrt(np.maximum(sd**2 / share - (1 - share) * mean_given**2, 0))
    averaged, given = np.zeros((3, len(mean))), np.full((3, len(mean)), np.nan)
    unseen = np.where((share == 0) & posterior.mean_error.any(), np.nan, 0)
    given_errors = np.where(posterior.mean_error + unseen != 0, np.nan, np.zeros((2, 1)))
    by_column = posterior.coefficients.tocsc()
    by_column.sort_indices()
    for j in np.flatnonzero(np.diff(by_column.indptr)):
        held = slice(*by_column.indptr[j : j + 2])
        values, draws = by_column.data[held], np.zeros(by_column.shape[0])
        draws[by_column.indices[held]] = values
        averaged[:, j], given[:, j] = interval(draws, level), interval(values, level)
        if posterior.mean_error[j] > 0 and len(values) >= FEWEST_DRAWS:
            without = [
                np.delete(values, run) for run in np.array_split(np.arange(len(values)), BATCHES)
            ]
            given_errors[:, j] = (
                batch_error(run_means(values)),
                jackknife_error([*map(np.std, without)]),
            )
    return pd.DataFrame(
        {
            "mean": mean,
            "sd": sd,
            "lower": averaged[0],
            "upper": averaged[1],
            "inclusion": share,
            "mean_given": mean_given,
            "sd_given": sd_given,
            "lower_given": given[0],
            "upper_given": given[1],
            "mean_error": posterior.mean_error + unseen,
            "sd_error": posterior.sd_error + unseen,
            "interval_error": averaged[2],
            "mean_given_error": given_errors[0],
            "sd_given_error": given_errors[1],
            "interval_given_error": given[2],
        },
        index=names,
    )


def transformed(posterior: CoefficientPosterior, change: sparse.csr_array) -> CoefficientPosterior:
    """The posterior of change @ coefficients. The SDs that this alters come from the draws."""
    moved = np.flatnonzero(np.diff(change.indptr) > 1)
    draws = sparse.csr_array(posterior.coefficients @ change.T)
    values, sd, sd_error = (
        draws[:, moved].toarray().T,
        posterior.sd.copy(),
        posterior.sd_error.copy(),
    )
    sd[moved] = np.where(np.isinf(sd[moved]), np.inf, values.std(axis=1))
    squares = (values - values.mean(axis=1, keepdims=True)) ** 2
    sd_error[moved] = batch_error(run_means(squares)) / np.maximum(2 * sd[moved], 1e-300)
    mean_error = posterior.mean_error.copy()
    mean_error[moved] = batch_error(run_means(values)) * mean_error.any()
    return replace(
        posterior,
        mean=change @ posterior.mean,
        sd=sd,
        mean_error=mean_error,
        sd_error=sd_error,
        coefficients=draws,
    )


def ratio_table(coefficients: pd.DataFrame) -> pd.DataFrame:
    """See `Fit.ratios`."""
    slopes = coefficients.iloc[1:]
    table = {}
    for kind in ("", "_given"):
        with np.errstate(over="ignore"):
            for name, source in (("ratio", "mean"), ("lower", "lower"), ("upper", "upper")):
                table[name + kind] = np.exp(slopes[source + kind])
        table["relative_error" + kind] = slopes[f"interval{kind}_error"]
    return pd.DataFrame(table | {"inclusion": slopes["inclusion"]})
