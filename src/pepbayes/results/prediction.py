"""Predictions and predictive densities, from posterior draws of the coefficients."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pepbayes.analysis import Problem
from pepbayes.core.arrays import Floats, Ints
from pepbayes.design import Family, NewRows
from pepbayes.errors import DataError
from pepbayes.io.table import Table, values_by_row
from pepbayes.linear.evidence import GaussianEngine
from pepbayes.results.intervals import interval, run_means
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import BATCHES, CoefficientPosterior, batch_error, jackknife_error

_CELLS_A_BLOCK = 2**21
_DRAWS_FOR_RESIDUALS = 1000
_LARGEST_LOG_RATE = 300.0  # far beyond any count, and short of overflow in a variance


def predict(
    family: Family,
    posterior: CoefficientPosterior,
    rows: NewRows,
    level: float,
    observation: bool,
    scale: str,
    random: np.random.Generator,
) -> pd.DataFrame:
    """See `Fit.predict`."""
    if observation or (family != "gaussian" and scale == "response"):
        _require_weights(family, rows)
    out = np.full((5, len(rows.usable)), np.nan)
    # Every row gets the same noise, so its interval does not depend on the rows beside it.
    count = posterior.coefficients.shape[0]
    noise = (random.permutation(count) + 0.5) / count
    for block, eta in _linear_predictors(posterior, rows):
        weights = rows.weights[block, None]
        if family == "gaussian" or scale == "link":
            offset = np.log(weights) if family == "poisson" else rows.offset[block, None]
            draws = eta + offset
            out[0, block] = posterior.mean[0] + rows.x[block] @ posterior.mean[1:] + offset[:, 0]
            out[3, block] = batch_error(run_means(draws)) * posterior.mean_error.any()
        else:
            rate = _rate(family, eta)
            draws = rate * weights if scale == "response" else rate
            out[0, block], out[3, block] = draws.mean(axis=1), batch_error(run_means(draws))
        if observation and family == "gaussian":
            draws += posterior.parameters["sigma"] * special.ndtri(noise) / np.sqrt(weights)
        if observation and family != "gaussian":
            ends = [
                _count_quantile(family, rate, weights, share)
                for share in ((1 - level) / 2, (1 + level) / 2)
            ]
            out[[1, 2, 4], block[:, None]] = np.column_stack(
                [ends[0][0], ends[1][0], np.maximum(ends[0][1], ends[1][1])]
            )
        else:
            out[[1, 2, 4], block[:, None]] = interval(draws, level).T
    columns = ["mean", "lower", "upper", "mean_error", "interval_error"]
    return pd.DataFrame(out.T, index=rows.index, columns=columns)


def log_predictive_density(
    problem: Problem, posterior: CoefficientPosterior, rows: NewRows, job: Job
) -> pd.DataFrame:
    """See `Fit.log_predictive_density`."""
    _require_weights(problem.family, rows)
    if isinstance(problem.engine, GaussianEngine):
        by_run = problem.engine.log_densities(posterior.models, rows, job)
    else:
        by_run = _log_masses(problem.family, posterior, rows)
    without = [special.logsumexp(np.delete(by_run, run, axis=0), axis=0) for run in range(BATCHES)]
    out = np.full((2, len(rows.usable)), np.nan)
    out[:, rows.usable] = (
        special.logsumexp(by_run, axis=0) - np.log(BATCHES),
        jackknife_error(without),
    )
    return pd.DataFrame(out.T, index=rows.index, columns=["log_density", "error"])


def _log_masses(family: Family, posterior: CoefficientPosterior, rows: NewRows) -> Floats:
    """The log probability of each usable row's count, from each run of draws."""
    assert rows.y is not None
    blocks = [np.empty((BATCHES, 0))]
    for block, eta in _linear_predictors(posterior, rows):
        y, w = rows.y[block, None], rows.weights[block, None]
        if family == "binomial":
            log_choose = -np.log1p(w) - special.betaln(y + 1, w - y + 1)
            log_mass = log_choose + y * eta - w * np.logaddexp(0, eta)
        else:
            log_mass = y * (eta + np.log(w)) - w * _rate(family, eta) - special.gammaln(y + 1)
        runs = np.array_split(log_mass, BATCHES, axis=1)
        blocks.append(
            np.array([special.logsumexp(run, axis=1, b=1 / run.shape[1]) for run in runs])
        )
    return np.hstack(blocks)


def residuals(family: Family, posterior: CoefficientPosterior, rows: NewRows) -> pd.DataFrame:
    """See `Fit.residuals`."""
    assert rows.y is not None
    _require_weights(family, rows)
    if family == "gaussian":
        observed, variance = rows.y, np.ones(len(rows.y))
        fitted = posterior.mean[0] + rows.x @ posterior.mean[1:] + rows.offset
    else:
        step = -(-len(posterior.models) // _DRAWS_FOR_RESIDUALS)
        thinned = replace(posterior, coefficients=posterior.coefficients[::step])
        observed = rows.y / np.where(rows.weights > 0, rows.weights, np.nan)
        fitted = np.zeros(len(rows.y))
        for block, eta in _linear_predictors(thinned, rows):
            fitted[block] = _rate(family, eta).mean(axis=1)
        variance = fitted * (1 - fitted) if family == "binomial" else fitted
    residual = (observed - fitted) * np.sqrt(rows.weights / np.maximum(variance, 1e-100))
    table = {"observed": observed, "fitted": fitted, "weight": rows.weights, "residual": residual}
    return pd.DataFrame(table, rows.index)[rows.usable & (rows.weights > 0)]


def _require_weights(family: Family, rows: NewRows) -> None:
    if rows.usable.any() and np.isnan(rows.weights[rows.usable]).all():
        raise DataError(
            "The fit has precision weights, so a new observation needs one too: add the weights' "
            "column to the new rows, or give weights=."
            if family == "gaussian"
            else "The new rows have no number of trials: give trials=, or use scale='rate'."
        )


def _linear_predictors(
    posterior: CoefficientPosterior, rows: NewRows
) -> Iterator[tuple[Ints, Floats]]:
    """Blocks of usable rows, each with its (rows, draws) linear predictors, less any offset."""
    draws = posterior.coefficients
    used = np.unique(np.append(draws.indices, 0))
    draws = draws[:, used]
    coefficients = draws.toarray() if draws.nnz > 0.05 * np.prod(draws.shape) else draws
    usable, step = np.flatnonzero(rows.usable), max(1, _CELLS_A_BLOCK // draws.shape[0])
    for start in range(0, len(usable), step):
        block = usable[start : start + step]
        x = np.column_stack([np.ones(len(block)), rows.x[np.ix_(block, used[1:] - 1)]])
        yield block, np.ascontiguousarray(x @ coefficients.T)


def _rate(family: Family, eta: Floats) -> Floats:
    return (
        special.expit(eta) if family == "binomial" else np.exp(np.minimum(eta, _LARGEST_LOG_RATE))
    )


def _count_quantile(
    family: Family, rate: Floats, weights: Floats, share: float
) -> tuple[Floats, Floats]:
    """The least count whose predictive distribution function reaches `share`, and its error."""

    def reached(count: Floats) -> Floats:
        if family == "poisson":
            return special.pdtr(count[:, None], rate * weights)
        failures = weights - count[:, None]
        return np.where(
            failures > 0, special.betainc(np.maximum(failures, 1), count[:, None] + 1, 1 - rate), 1
        )

    # Nearly all draws lie below this mean, and nearly all counts within ten SDs of their mean.
    mean = np.quantile(rate * weights, (3 + share) / 4, axis=1)
    low, high = np.full(len(rate), -1.0), np.ceil(mean + 10 * np.sqrt(mean) + 20)
    while (high - low > np.maximum(1, 1e-9 * high)).any():
        middle = np.maximum(np.ceil((low + high) / 2), 0)
        enough = reached(middle).mean(axis=1) >= share
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    at, before = reached(high), reached(np.maximum(high - 1, 0)) * (high[:, None] > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return high, batch_error(run_means(at)) / (at - before).mean(axis=1)


def with_weights(rows: NewRows, name: str, given: str | ArrayLike, new: Any) -> NewRows:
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
    return replace(rows, weights=values, usable=rows.usable & ~np.isnan(values))
