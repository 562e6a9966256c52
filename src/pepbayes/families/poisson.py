"""Poisson regression: y events in the exposure w = e^offset, with l = y eta - w e^eta.

Under a dispersion alpha, counts are negative binomial with the variance mu + alpha mu^2, and
l = y eta - (y + 1/alpha) log(1 + alpha w e^eta).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.families.base import (
    LARGEST_LOG_RATE,
    TAILS,
    Family,
    Response,
    read_counts,
    thinness_of,
)
from pepbayes.families.binomial import Logit
from pepbayes.families.likelihood import RowSum, Work, canonical_terms, row_terms
from pepbayes.formula.factors import Factor
from pepbayes.io.table import Level, Rows


class Poisson(Family):
    name, title, ratio, unit, extremes = "poisson", "Poisson", "rate", "event", "zero counts"
    inverse_link = "exp"
    assumptions = "independent counts, and a log rate that is linear in the columns"
    instead_of_weights = "offset(log(exposure))"
    compared_priors = ("cr-pep", "cr-pep-hyper-delta", "cr-pep-hyper-delta-n", "bic")
    canonical = has_exposure = positive = True
    most_dispersion = 1000.0

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        return Response.of(read_counts(parts[0], rows))

    def size(self, response: Response) -> Floats:
        return np.exp(response.offset)

    def imputation_columns(self, response: Response) -> list[Floats]:
        return [np.log(response.y + 0.5), response.offset]

    def likelihood(self, x: Floats, response: Response) -> RowSum:
        y, w, intercept = response.y, self.size(response), self._null_intercept(response)
        if not (alpha := self.dispersion):
            return RowSum(_LogLinear(y, w), x, w, y == 0, intercept, y.sum() * (intercept - 1))
        law = Logit(y, y + 1 / alpha, np.log(alpha) + response.offset)
        value = y.sum() * intercept - law.trials @ np.logaddexp(0, intercept + law.offset)
        return RowSum(law, x, w, y == 0, intercept, value)

    def _null_intercept(self, response: Response) -> float:
        y, w, alpha = response.y, self.size(response), self.dispersion
        intercept = np.log(max(y.sum(), 1e-9) / w.sum())
        for _ in range(100 if alpha else 0):
            mean = w * np.exp(intercept)
            f = 1 + alpha * mean
            step = ((y - mean) / f).sum() / (mean * (1 + alpha * y) / f**2).sum()
            intercept += step / max(1, abs(step))
            if abs(step) < 1e-12:
                break
        return float(intercept)

    def sample_size(self, response: Response) -> float:
        """The total of events, which are multinomial given it; fewer under a dispersion."""
        if not self.dispersion:
            return float(response.y.sum())
        mean = self.size(response) * np.exp(self._null_intercept(response))
        return float((mean / (1 + self.dispersion * mean)).sum())

    def thinness(self, eta: Floats, response: Response, level: Ints) -> float:
        return thinness_of(np.bincount(level, self.scores(eta, response)[1]).astype(float))

    def rate(self, eta: Floats, response: Response) -> Floats:
        return np.exp(np.minimum(eta, LARGEST_LOG_RATE))

    def inflation(self, rate: Floats, response: Response) -> Floats:
        return 1 + self.dispersion * rate * self.size(response)

    def variance(self, rate: Floats, response: Response) -> Floats:
        return rate * self.inflation(rate, response)

    def log_density(self, eta: Floats, response: Response) -> Floats:
        y, mean = response.y, self.size(response) * self.rate(eta, response)
        if alpha := self.dispersion:
            log_ways = -special.betaln(y + 1, 1 / alpha) - np.log(y + 1 / alpha)
            log_odds = eta + response.offset + np.log(alpha)
            return log_ways + y * log_odds - (y + 1 / alpha) * np.logaddexp(0, log_odds)
        return y * (eta + response.offset) - mean - special.gammaln(y + 1)

    def cdf(self, count: Floats, rate: Floats, response: Response) -> Floats:
        return special.pdtr(count, rate * self.size(response))

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        if alpha := self.dispersion:  # each row's own rate is gamma about its mean
            rate = rate * alpha * special.gammaincinv(1 / alpha, draws["uniform"])
        return super().observation_interval(rate, response, level, draws)

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        """Jeffreys's, unless the rows are dispersed."""
        if self.dispersion:
            return super().mean_interval(mean, weight, squares, rows).clip(0)
        return special.gammaincinv(mean * weight + 0.5, TAILS) / weight

    def outcome(self, response: str, event: Level | None) -> str:
        return f"the rate of {response}"

    def quantity(self, response: str, weighted: bool) -> str:
        return "rate" if weighted else "count"


class _LogLinear(NamedTuple):
    y: Floats
    exposure: Floats


@compiled()
def cumulants(eta: Floats, w: Floats, b: Floats, mean: Floats, v: Floats) -> None:
    """Fill b, mean and v with w b(eta), w b'(eta) and w b''(eta), for b(eta) = e^eta."""
    for i in range(len(eta)):
        b[i] = mean[i] = v[i] = w[i] * vectorised.exp(eta[i])


@implements(row_terms, _LogLinear)
def _row_terms(law: _LogLinear, work: Work) -> tuple[float, float]:
    cumulants(work.eta, law.exposure, work.spare[0], work.spare[1], work.v)
    return canonical_terms(law.y, work.spare[0], work.spare[1], work)
