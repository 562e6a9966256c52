"""The exact posterior of the columns that a linear model adds to one nested in it.

Given g, with s = g / (1 + g), b the least-squares estimate and v the degrees of freedom,

    beta_j ~ s b_j + sqrt(s (1 - s + s rho) RSS(reduced) [(X'X)^-1]_jj / v) * Student(v)

and the trapezoid rule in log g mixes these. The reduced model may have no columns at all.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from pepbayes.core.arrays import Floats
from pepbayes.core.logs import log_sum
from pepbayes.linear.bayes_factor import BayesFactor
from pepbayes.priors import GLaw, GMixture

_NEGLIGIBLE = 1e-14


@dataclass(frozen=True)
class AddedColumns:
    """`estimate` and `spread` are in the data's own units."""

    bayes_factor: BayesFactor
    rho: float
    estimate: Floats  # b
    spread: Floats  # sqrt(RSS(reduced) [(X'X)^-1]_jj)

    @staticmethod
    def of(
        bayes_factor: BayesFactor, rho: float, inverse: Floats, c: Floats, units: Floats | float
    ) -> AddedColumns:
        """From R^-1 and Q'y of the residualised columns, with y of length 1."""
        spread = np.linalg.norm(inverse, axis=1)
        return AddedColumns(bayes_factor, rho, inverse @ c * units, spread * units)

    @property
    def df(self) -> float:
        return float(self.bayes_factor.df(len(self.estimate)))

    @cached_property
    def _mixture(self) -> tuple[Floats, Floats, Floats]:
        """At each node: the log posterior weight, s, and the scale for a `spread` of 1."""
        prior, w = self.bayes_factor.prior, len(self.estimate)
        if not (prior.shrinks and isinstance(prior, GMixture)):
            return np.zeros(1), np.ones(1), np.sqrt([self.rho / self.df])
        laws = prior.g_laws(self.bayes_factor.comparison(w, self.rho))
        parts = [self._nodes(law, float(np.asarray(share))) for share, law in laws if share]
        g, log_prior = map(np.concatenate, zip(*parts, strict=True))
        s, residual = g / (1 + g), (1 + g * self.rho) / (1 + g)
        log_weight = log_prior - w / 2 * np.log1p(g) - self.df / 2 * np.log(residual)
        # Empirical Bayes may give g = 0, where the two signs are equally probable.
        scale = np.sqrt(s * residual / self.df).clip(1e-150)
        return log_weight - log_sum(log_weight), s, scale

    def _nodes(self, law: GLaw, share: float) -> tuple[Floats, Floats]:
        """Values of g and their log prior weights, as far out as any data could pull g."""
        shift, scale, alpha, beta = (float(np.asarray(value)) for value in law[:4])
        if scale == 0:
            return np.array([shift]), np.log([share])
        step = 0.5 / math.sqrt(1 / (1 / alpha + 1 / beta) + len(self.estimate) / 2 + 4)
        reach = 40 + math.log(self.bayes_factor.n) + abs(math.log(scale))
        z = np.arange(-reach, 2 * reach - math.log(self.rho), step)
        return shift + scale * np.exp(z), math.log(share * step) + law.log_density(z)

    def one_sided(self, log_bf: float, sign: int) -> tuple[float, float]:
        """Multiply by P(sign * beta > 0) over its prior 1/2, precisely however small that is."""
        log_weight, s, scale = self._mixture
        t = sign * s * self.estimate[0] / (scale * self.spread[0])
        return log_bf + math.log(2) + float(log_sum(log_weight + log_student_cdf(self.df, t))), 0.0

    def summary(self, level: float) -> Floats:
        """By column: the mean, the SD, the ends of the central interval, and P(beta > 0)."""
        held, df = self._mixture[0] > math.log(_NEGLIGIBLE), self.df
        log_weight, s, scale = (values[held] for values in self._mixture)
        weight = np.exp(log_weight)
        centre, scale = np.outer(self.estimate, s), np.outer(self.spread, scale)

        def quantile(share: float) -> Floats:
            each = centre + scale * stdtrit(df, share)
            low, high = each.min(axis=1), each.max(axis=1)
            for _ in range(50 * (len(s) > 1)):
                middle = (low + high) / 2
                below = stdtr(df, (middle[:, None] - centre) / scale) @ weight < share
                low, high = np.where(below, middle, low), np.where(below, high, middle)
            return low

        mean, inflation = centre @ weight, df / (df - 2) if df > 2 else np.inf
        sd = np.sqrt(((centre - mean[:, None]) ** 2 + inflation * scale**2) @ weight)
        ends = quantile((1 - level) / 2), quantile((1 + level) / 2)
        return np.column_stack([mean, sd, *ends, np.minimum(stdtr(df, centre / scale) @ weight, 1)])


def log_student_cdf(df: float, t: Floats) -> Floats:
    """Where the probability would underflow, |t| > 30 and a series in 1 / t^2 takes over."""
    probability = stdtr(df, t)
    out, far = np.log(probability.clip(1e-300)), probability < 1e-250
    a, ratio, k = df / 2, df / t[far] ** 2, np.arange(8)[:, None]
    series = 1 + np.cumprod(-(k + 0.5) / (a + 1 + k) * ratio, axis=0).sum(axis=0)
    log_front = -a * np.log1p(1 / ratio) + np.log1p(ratio) / 2 - math.log(df) - betaln(a, 0.5)
    out[far] = log_front + np.log(series)
    return out
