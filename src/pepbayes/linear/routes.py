"""Evidence and posterior within given models, for priors that depend on size and RSS ratio alone.

Given g, with s = g/(1 + g) and b the least-squares estimate:

    sigma^2 ~ InverseGamma(df/2, RSS(reference) (1 - s + s rho)/2)
    beta    ~ N(s b, s sigma^2 (X'X)^-1)

All is in the units of `SufficientStatistics.tested`, where RSS(reference) is 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.rank import triangular_factor
from pepbayes.linear import least_squares
from pepbayes.linear.bayes_factor import LOG_FLAT, BayesFactor
from pepbayes.linear.staged import StagedTable, log_bayes_factors
from pepbayes.linear.tree.averages import expected_variances
from pepbayes.search.moments import Moments
from pepbayes.search.support import Mixture
from pepbayes.space.models import Models, column_counts, distinct


class Draws(NamedTuple):
    """One draw to a row: the free columns in its model (padded with -1), and their coefficients."""

    columns: Ints
    coefficients: Floats
    sigma: Floats
    g: Floats


class Conditionals(NamedTuple):
    """The posterior within one model, given each of some draws of g (first axis, or 1 for all).

    beta ~ N(basis @ (s * c), sigma^2 basis diag(s) basis'), sigma^2 ~ IG(df/2, residual/2).
    """

    columns: Ints
    basis: Floats
    s: Floats
    c: Floats
    residual: Floats
    df: float
    g: Floats


@dataclass(frozen=True)
class RatioRoute:
    """Fits models directly, one at a time."""

    bayes_factor: BayesFactor  # with several stages, that of the single columns
    layout: least_squares.Layout
    least_rho: float
    staged: StagedTable | None = None
    wide_stages: tuple[bool, ...] = (False,)

    def widths(self, models: Models) -> Ints:
        """The number of free columns in each model."""
        return column_counts(models, self.layout.column_start)

    def _fitter(self, widths: Ints) -> least_squares.Fitter:
        return least_squares.fitter(self.layout.unstaged(), int(widths.max(initial=0)))

    def fits(self, models: Models) -> tuple[Floats, Ints, Floats]:
        """rho, NaN where a model is ruled out; and by stage, its rank and the fall in rho."""
        rho, shape = np.empty(len(models)), (len(models), len(self.wide_stages))
        ranks, falls = np.empty(shape, np.int64), np.empty(shape)
        fitter = least_squares.fitter(self.layout, int(self.widths(models).max(initial=0)))
        least_squares.fill_fits(
            fitter, fitter.if_by_rank, np.ascontiguousarray(models), rho, ranks, falls
        )
        return np.clip(rho, self.least_rho, 1), ranks, falls

    def log_bf(self, models: Models) -> Floats:
        """Log Bayes factors against the reference model; -inf where a model is ruled out."""
        rho, ranks, falls = self.fits(models)
        log_bf, fitted = np.full(len(models), -np.inf), ~np.isnan(rho)
        if self.staged:
            log_bf[fitted] = log_bayes_factors(
                self.staged, ranks[fitted], falls[fitted], rho[fitted]
            )
        else:
            log_bf[fitted] = self.bayes_factor.evaluate(ranks[fitted, 0], rho[fitted])[:, 0]
        return log_bf

    def is_flat(self, models: Models) -> Bools:
        """Whether each model takes the flat limit because it is more than one stage of columns."""
        if not self.staged:
            return np.zeros(len(models), np.bool_)
        held = np.zeros((len(models), len(self.wide_stages) + 1), np.bool_)
        np.put_along_axis(held, np.append(self.layout.stage, -1)[models], True, axis=1)
        return held[:, :-1] @ (1 + np.array(self.wide_stages)) > 1

    def inverse_df(self, widths: Ints, flat: ArrayLike = False) -> Floats:
        """What turns a sum of squares into E[sigma^2]; 0 where that mean is infinite."""
        spare = self.bayes_factor.df(widths, flat) - 2
        return (spare > 0) / np.maximum(spare, 1)

    def _draw_g(self, ranks: Ints, rho: Floats, flat: Bools, state: np.ndarray) -> Floats:
        g = np.full(len(ranks), np.inf)
        g[~flat] = self.bayes_factor.draw_g(ranks[~flat], rho[~flat], state)
        return g

    def estimates(self, contrasts: Floats, models: Models) -> tuple[Floats, Ints, Floats, Floats]:
        """rho, columns, estimates and variance factors: see `least_squares.fill_estimates`."""
        widths = self.widths(models)
        rho, columns = np.empty(len(widths)), np.full((len(widths), widths.max()), -1)
        estimate, factor = np.zeros((2, len(widths), len(contrasts) + widths.max()))
        models = np.ascontiguousarray(models)
        least_squares.fill_estimates(
            self._fitter(widths), models, contrasts, rho, columns, estimate, factor
        )
        return rho, columns, estimate, factor

    def moments(self, contrasts: Floats, noise_factors: Floats, mixture: Mixture) -> Moments:
        """Moments of contrasts @ beta, plus noise of variance factor * sigma^2; then of beta.

        The result has a first axis of independent estimates: here one, which is exact.
        """
        rho, columns, estimate, factor = self.estimates(contrasts, mixture.models)
        widths, first = (columns >= 0).sum(axis=1), len(contrasts)
        t, t_squared, sigma_squared, noise = self._expectations(mixture.models, widths, rho)
        variance = np.maximum(t_squared - t * t, 0) * estimate**2 + noise * factor
        variance[:, :first] += sigma_squared * noise_factors
        places = np.hstack(
            [
                np.tile(np.arange(first), (len(widths), 1)),
                np.where(columns < 0, -1, columns + first),
            ]
        )
        count = first + len(self.layout.tested) - 1
        return Moments.stacked(
            [Moments.of_models(mixture.prob, places, (1 - t) * estimate, variance, count)]
        )

    def _expectations(self, models: Models, ranks: Ints, rho: Floats) -> tuple[Floats, ...]:
        """Of t = 1 - s, t^2, sigma^2 and s sigma^2, each a column with a row for each model."""
        flat, log_t = self.is_flat(models), np.full((len(rho), 3), LOG_FLAT)
        log_t[~flat] = self.bayes_factor.evaluate(ranks[~flat], rho[~flat])
        _, t, t_squared = np.exp(np.minimum(log_t, 0)).T[..., None]
        inverse_df = self.inverse_df(ranks, flat)[:, None]
        return t, t_squared, *expected_variances(t, t_squared, rho[:, None], inverse_df)

    def _draw_scales(
        self, models: Models, ranks: Ints, rho: Floats, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """g and sigma, once for each model."""
        flat = self.is_flat(models)
        g = self._draw_g(ranks, rho, flat, random_state(int(random.integers(2**62))))
        t = np.nan_to_num(1 / (1 + g))
        return g, np.sqrt((t + (1 - t) * rho) / random.chisquare(self.bayes_factor.df(ranks, flat)))

    def factorise(self, model: Ints) -> tuple[Ints, Floats, Floats, float]:
        """One model's columns, R^-1 and Q'y from their QR factorisation, and its RSS ratio."""
        columns = least_squares.independent_columns_of(self.layout, model)
        fit = triangular_factor(self.layout.tested[np.append(columns, -1)].T)
        return (
            columns,
            np.linalg.inv(fit[:-1, :-1]).astype(float),
            fit[:-1, -1],
            max(fit[-1, -1] ** 2, self.least_rho),
        )

    def conditionals(self, model: Ints, count: int, random: np.random.Generator) -> Conditionals:
        """For `count` draws of g."""
        columns, inverse, c, rho = self.factorise(model)
        state = random.integers(2**63, size=1, dtype=np.uint64)
        flat = self.is_flat(model[None])[0]
        each = partial(np.full, count)
        g = self._draw_g(each(len(columns)), each(rho), each(flat), state)
        t, df = np.nan_to_num(1 / (1 + g)), float(self.bayes_factor.df(len(columns), flat))
        s = np.repeat(1 - t[:, None], len(columns), axis=1)
        return Conditionals(columns, inverse[None], s, c[None], t + (1 - t) * rho, df, g)

    def draw(self, models: Models, random: np.random.Generator) -> Draws:
        """One draw of the parameters in each given model."""
        unique, position = distinct(models)
        rho, ranks, _ = self.fits(unique)
        rho, rank = rho[position], ranks.sum(axis=1)[position]
        g, sigma = self._draw_scales(models, rank, rho, random)
        widths, t = self.widths(models), np.nan_to_num(1 / (1 + g))
        order = np.argsort(position, kind="stable")  # so that each model is factorised once
        columns = np.full((len(models), widths.max()), -1)
        draws = random.standard_normal((len(models), widths.max()))
        s, spread = (1 - t)[order], (np.sqrt(1 - t) * sigma)[order]
        least_squares.fill_draws(self._fitter(widths), models[order], s, spread, columns, draws)
        back = np.argsort(order)
        return Draws(columns[back], draws[back], sigma, g)
