"""Tables of coefficients, averaged over models and given inclusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import (
    BATCHES,
    FEWEST_DRAWS,
    batch_error,
    interval,
    jackknife_error,
    run_means,
)
from pepbayes.errors import OptionError, listing, suggestion
from pepbayes.families.base import Family
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.terms import Term


def named(
    family: Family, columns: Sequence[str], posterior: CoefficientPosterior
) -> tuple[CoefficientPosterior, pd.Index]:
    """The posterior as users see it: the intercept, or cut points, or neither; then the columns."""
    names = ["Intercept"] if family.has_intercept else family.nuisance_names
    while not set(columns).isdisjoint(names):
        names = [f"({name})" for name in names]
    index = pd.Index([*names, *columns], name="column")
    if family.has_intercept:
        return posterior, index
    draws = posterior.coefficients
    cuts = -(posterior.nuisance["draws"] + draws[:, [0]].toarray()).T if names else np.empty((0, 0))
    cuts = cuts.reshape(len(names), draws.shape[0])
    sd = cuts.std(axis=1)
    own = {
        "mean": cuts.mean(axis=1),
        "sd": sd,
        "mean_error": batch_error(run_means(cuts)),
        "sd_error": _sd_error(cuts, sd),
        "inclusion": np.ones(len(names)),
    }
    fields: dict[str, Any] = {
        name: np.append(values, getattr(posterior, name)[1:]) for name, values in own.items()
    }
    draws = sparse.hstack([sparse.csr_array(cuts.T), draws[:, 1:]], format="csr")
    return replace(posterior, coefficients=draws, nuisance={}, **fields), index


def _sd_error(draws: Floats, sd: Floats) -> Floats:
    """The Monte Carlo error of each row's SD, from that of its variance."""
    squares = (draws - draws.mean(axis=1, keepdims=True)) ** 2
    return batch_error(run_means(squares)) / np.maximum(2 * sd, 1e-300)


def position(column: str, names: pd.Index, terms: Sequence[Term], columns: Sequence[str]) -> int:
    """Where a column stands among the names that `named` gives."""
    if column in names:
        return list(names).index(column)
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
    # A column in so few draws has the interval 0 to 0, with no error, and none given inclusion.
    few = max(min(FEWEST_DRAWS, (by_column.shape[0] * (1 - level) / 2 - 3) / 4), 1)
    for j in np.flatnonzero(np.diff(by_column.indptr) >= few):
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
    sd_error[moved] = _sd_error(values, sd[moved])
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


def ratio_table(slopes: pd.DataFrame) -> pd.DataFrame:
    """See `Fit.ratios`."""
    table = {}
    for kind in ("", "_given"):
        with np.errstate(over="ignore"):
            for name, source in (("ratio", "mean"), ("lower", "lower"), ("upper", "upper")):
                table[name + kind] = np.exp(slopes[source + kind])
        table["relative_error" + kind] = slopes[f"interval{kind}_error"]
    return pd.DataFrame(table | {"inclusion": slopes["inclusion"]})
