"""Predictions and predictive densities, from posterior draws of the coefficients."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import BATCHES, batch_error, interval, jackknife_error, run_means
from pepbayes.design import NewRows
from pepbayes.errors import DataError
from pepbayes.families.base import Family, Response
from pepbayes.io.table import Table, values_by_row
from pepbayes.results import rates
from pepbayes.results.logged import Logged
from pepbayes.rows.group_effects import GroupEffects
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import CoefficientPosterior

_DRAWS_FOR_RESIDUALS = 1000
_UNKNOWN = {
    "weights": "The fit has precision weights, so a new observation needs one too: add the "
    "weights' column to the new rows, or give weights=.",
    "trials": "The new rows have no number of trials: give trials=, or use scale='rate'.",
}


def mean_rates(
    family: Family,
    posterior: CoefficientPosterior,
    eta: Floats,
    response: Response,
    logged: Logged | None = None,
) -> Floats:
    """Each row's mean for one unit of its size, by draw: what means and effects average."""
    rate = family.rate(eta, response)
    if logged is None:
        return rate
    if np.isnan(response.weights).any():
        raise DataError(
            "On the original scale a mean depends on the row's precision weight. Add the weights' "
            "column to the rows."
        )
    return logged.mean(rate, response, posterior.parameters["sigma"])


def predict(
    family: Family,
    posterior: CoefficientPosterior,
    rows: NewRows,
    level: float | None,
    observation: bool,
    scale: str,
    random: np.random.Generator,
    logged: Logged | None = None,
    groups: GroupEffects | None = None,
) -> pd.DataFrame:
    """`Fit.predict` for one outcome. The family has been `given` the posterior's nuisance.

    Without a `level` there are no intervals.
    """
    _require(
        rows,
        *["weights"] * (observation or logged is not None),
        *["trials"] * (scale == "response"),
    )
    out = np.full((5, len(rows.usable)), np.nan)
    columns = ["mean", "lower", "upper", "mean_error", "interval_error"]
    linear, pending = scale == "link" or (family.least_squares and not logged), rows.usable
    if (
        level is None
        and not groups
        and (family.inverse_link or (linear and not posterior.nuisance))
    ):
        out[0::3, pending] = _means(family, posterior, rows, linear, scale)
        pending = pending & np.isnan(out[0])
    # Every row gets the same noise, so its interval does not depend on the rows beside it.
    count = len(posterior.thinned(len(posterior.models)).models)
    others = posterior.parameters | {"uniform": (random.permutation(count) + 0.5) / count}
    exact = _mean_predictor(posterior, rows, groups)
    for block, eta in posterior.linear_predictors(rows.x, pending):
        response = rows.response[block, None]
        if groups:
            eta += groups.draws(rows.response.stratum[block])
        rate = eta + response.offset if scale == "link" else family.rate(eta, response)
        draws = rate * family.size(response) if scale == "response" else rate
        if logged:
            draws = mean_rates(family, posterior, eta, response, logged)
        mean, error = draws.mean(axis=1), batch_error(run_means(draws))
        if linear:  # the exact means give it
            mean = exact[block] + response.offset[:, 0]
            error *= posterior.mean_error.any()
        out[0::3, block] = mean, error
        if level is None:
            continue
        if observation:
            lower, upper, end_error = family.observation_interval(rate, response, level, others)
            if logged:  # quantiles carry over
                end_error = logged.value(upper + end_error) - logged.value(upper)
                lower, upper = np.sort(logged.value(np.array([lower, upper])), axis=0)
        else:
            lower, upper, end_error = interval(draws, level)
        out[1, block], out[2, block], out[4, block] = lower, upper, end_error
    return pd.DataFrame(out.T, rows.index, columns)[columns if level else columns[0::3]]


def _means(
    family: Family, posterior: CoefficientPosterior, rows: NewRows, linear: bool, scale: str
) -> tuple[Floats, Floats]:
    """The usable rows' means and errors, without each row's draws; NaN where those are needed."""
    draws, offset, usable = posterior.coefficients, rows.response.offset, rows.usable
    runs = np.array_split(np.arange(draws.shape[0]), BATCHES)
    if linear:
        means = sparse.vstack([sparse.csr_array(draws[run].mean(axis=0)[None]) for run in runs])
        blocks = replace(posterior, coefficients=means).linear_predictors(rows.x, usable)
        error = np.concatenate([np.empty(0), *(batch_error(eta.T) for _, eta in blocks)])
        mean = (_mean_predictor(posterior, rows, None) + offset)[usable]
        return mean, error * posterior.mean_error.any()
    offset = offset * (not family.has_exposure)  # an exposure is the row's size
    each = rates.by_run(
        draws, rows.x, np.flatnonzero(usable), offset, family.inverse_link == "expit"
    )
    each[(each < rates.RANGE[0]) | (each > rates.RANGE[1])] = np.nan
    each *= family.size(rows.response)[usable] if scale == "response" else 1
    return np.average(each, axis=0, weights=list(map(len, runs))), batch_error(each)


def by_outcome(tables: dict[Any, pd.DataFrame], name: str | None) -> pd.DataFrame:
    """Tables for the same rows as one, in which each row is followed by its other outcomes."""
    first = next(iter(tables.values()))
    if None in tables:
        return first
    rows = first.index.repeat(len(tables))
    keys = [*map(rows.get_level_values, range(rows.nlevels)), pd.Index([*tables] * len(first))]
    # Levels are in their order of appearance, so that unstacking keeps that order.
    codes, levels = zip(*map(pd.factorize, keys), strict=True)
    index = pd.MultiIndex(levels, codes, names=[*rows.names, name])
    values = np.stack([table.to_numpy() for table in tables.values()], axis=1)
    return pd.DataFrame(values.reshape(len(index), len(first.columns)), index, first.columns)


def log_predictive_density(
    analysis: Analysis, posterior: CoefficientPosterior, rows: NewRows, job: Job
) -> pd.DataFrame:
    """See `Fit.log_predictive_density`."""
    _require(rows, *_UNKNOWN)
    groups, evidence = GroupEffects.of(analysis.groups, posterior), analysis.evidence
    by_run = groups.log_densities(rows) if groups else evidence.log_densities(posterior, rows, job)
    without = [special.logsumexp(np.delete(by_run, run, axis=0), axis=0) for run in range(BATCHES)]
    out = np.full((2, len(rows.usable)), np.nan)
    out[:, rows.usable] = (
        special.logsumexp(by_run, axis=0) - np.log(BATCHES),
        jackknife_error(without),
    )
    return pd.DataFrame(out.T, index=rows.index, columns=["log_density", "error"])


def residuals(
    family: Family, posterior: CoefficientPosterior, rows: NewRows, groups: GroupEffects | None
) -> pd.DataFrame:
    """See `Fit.residuals`."""
    _require(rows, *_UNKNOWN)
    family, response = family.given(posterior.nuisance), rows.response
    size, predictor = family.size(response), _mean_predictor(posterior, rows, groups)
    fitted = family.rate(predictor, response) if family.least_squares else np.zeros(len(size))
    if not family.least_squares:
        thinned = posterior.thinned(_DRAWS_FOR_RESIDUALS)
        for block, eta in thinned.linear_predictors(rows.x, rows.usable):
            each = family.given(thinned.nuisance).rate(eta, response[block, None])
            fitted[block] = each.mean(axis=1)
        fitted = family.expected(fitted, response)
    observed, weight = response.y / np.where(size > 0, size, np.nan), size * response.weights
    residual = family.residual(observed, fitted, weight, response)
    table = {"observed": observed, "fitted": fitted, "weight": weight, "residual": residual}
    if family.censored:
        table["link"] = predictor + response.offset
    return pd.DataFrame(table, rows.index)[rows.usable & (weight > 0) & ~np.isnan(fitted)]


def _mean_predictor(
    posterior: CoefficientPosterior, rows: NewRows, groups: GroupEffects | None
) -> Floats:
    fixed = posterior.mean[0] + rows.x @ posterior.mean[1:]
    return fixed + groups.mean(rows.response.stratum) if groups else fixed


def _require(rows: NewRows, *names: str) -> None:
    for name in names:
        if rows.usable.any() and np.isnan(getattr(rows.response, name)[rows.usable]).all():
            raise DataError(_UNKNOWN[name])


def with_column(rows: NewRows, name: str, given: str | ArrayLike, new: Any) -> NewRows:
    """The rows with other "weights" or "trials". Those for which one is missing become unusable."""
    if isinstance(given, str):
        if new is None:
            raise DataError(f"{name} names a column, so pass the rows that hold it.")
        given = Table(new).numbers(given)
    if isinstance(given, numbers.Real):
        given = np.full(len(rows.index), given)
    values = values_by_row(name, given, rows.index)
    known = values[~np.isnan(values)]
    if not ((known > 0) & (known < np.inf)).all() or (name == "trials" and (known % 1).any()):
        raise DataError(f"{name} must be positive {'whole ' * (name == 'trials')}numbers.")
    return replace(
        rows,
        response=replace(rows.response, **{name: values}),
        usable=rows.usable & ~np.isnan(values),
    )
