"""Evidence and posterior within given models, for priors that depend on size and RSS ratio alone.

Given g, with s = g/(1 + g) and b the least-squares estimate:

    sigma^2 ~ InverseGamma(df/2, RSS(reference) (1 - s + s rho)/2)
    beta    ~ N(s b, s sigma^2 (X'X)^-1)

All is in the units of `SufficientStatistics.tested`, where RSS(reference) is 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.rank import triangular_factor
from pepbayes.linear import least_squares
from pepbayes.linear.bayes_factor import BayesFactor
from pepbayes.linear.tree.averages import expected_variances
from pepbayes.search.moments import Moments
from pepbayes.search.support import Mixture
from pepbayes.space.models import Models, column_counts, distinct, model_columns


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

    bayes_factor: BayesFactor
    tested: Floats
    column_start: Ints
    least_rho: float

    def widths(self, models: Models) -> Ints:
        """The number of free columns in each model."""
        return column_counts(models, self.column_start)

    def _fitter(self, widths: Ints) -> least_squares.Fitter:
        return least_squares.fitter(self.tested, self.column_start, int(widths.max(initial=0)))

    def rss_ratios(self, models: Models) -> Floats:
        """rho for each model; NaN where it is rank deficient."""
        rho = np.empty(len(models))
        fitter = self._fitter(self.widths(models))
        least_squares.fill_rss_ratios(fitter, np.ascontiguousarray(models), rho)
        return np.clip(rho, self.least_rho, 1)

    def log_bf(self, models: Models) -> Floats:
        """Log Bayes factors against the reference model; -inf where a model is rank deficient."""
        rho = self.rss_ratios(models)
        log_bf, fitted = np.full(len(models), -np.inf), ~np.isnan(rho)
        log_bf[fitted] = self.bayes_factor.evaluate(self.widths(models)[fitted], rho[fitted])[:, 0]
        return log_bf

    def inverse_df(self, widths: Ints) -> Floats:
        """What turns a sum of squares into E[sigma^2]; 0 where that mean is infinite."""
        spare = self.bayes_factor.df(widths) - 2
        return (spare > 0) / np.maximum(spare, 1)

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
        widths, first = self.widths(mixture.models), len(contrasts)
        rho, columns, estimate, factor = self.estimates(contrasts, mixture.models)
        _, t, t_squared = np.exp(np.minimum(self.bayes_factor.evaluate(widths, rho), 0)).T[
            ..., None
        ]
        inverse_df = self.inverse_df(widths)[:, None]
        sigma_squared, noise = expected_variances(t, t_squared, rho[:, None], inverse_df)
        variance = np.maximum(t_squared - t * t, 0) * estimate**2 + noise * factor
        variance[:, :first] += sigma_squared * noise_factors
        places = np.hstack(
            [
                np.tile(np.arange(first), (len(widths), 1)),
                np.where(columns < 0, -1, columns + first),
            ]
        )
        count = first + len(self.tested) - 1
        return Moments.stacked(
            [Moments.of_models(mixture.prob, places, (1 - t) * estimate, variance, count)]
        )

    def factorise(self, model: Ints) -> tuple[Ints, Floats, Floats, float]:
        """One model's columns, R^-1 and Q'y from their QR factorisation, and its RSS ratio."""
        columns = model_columns(model, self.column_start)
        fit = triangular_factor(self.tested[np.append(columns, -1)].T)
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
        g = self.bayes_factor.draw_g(np.full(count, len(columns)), rho, state)
        t, df = np.nan_to_num(1 / (1 + g)), float(self.bayes_factor.df(len(columns)))
        s = np.repeat(1 - t[:, None], len(columns), axis=1)
        return Conditionals(columns, inverse[None], s, c[None], t + (1 - t) * rho, df, g)

    def draw(self, models: Models, random: np.random.Generator) -> Draws:
        """One draw of the parameters in each given model."""
        unique, position = distinct(models)
        widths, rho = self.widths(models), self.rss_ratios(unique)[position]
        g = self.bayes_factor.draw_g(widths, rho, random_state(int(random.integers(2**62))))
        t = np.nan_to_num(1 / (1 + g))
        sigma = np.sqrt((t + (1 - t) * rho) / random.chisquare(self.bayes_factor.df(widths)))
        order = np.argsort(position, kind="stable")  # so that each model is factorised once
        columns = np.full((len(models), widths.max()), -1)
        draws = random.standard_normal((len(models), widths.max()))
        s, spread = (1 - t)[order], (np.sqrt(1 - t) * sigma)[order]
        least_squares.fill_draws(self._fitter(widths), models[order], s, spread, columns, draws)
        back = np.argsort(order)
        return Draws(columns[back], draws[back], sigma, g)
