"""Binomial models beyond plain logistic regression: l = y log F(eta) + (m - y) log(1 - F(eta)).

F is the link's distribution function. Both logarithms are computed directly, never from F, which
rounds to 0 or 1 long before they do.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled, implements
from pepbayes.families.base import Response
from pepbayes.families.binomial import Binomial, Logit
from pepbayes.families.likelihood import RowSum, Work, row_terms

_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2
_FARTHEST = 300.0  # of eta, where a result need only stay finite

Terms = tuple[float, float, float]  # a function, its slope and minus its curvature


class OffsetLogit(Binomial):
    """The logit link with an offset, for which no imaginary data are defined."""

    canonical, published_prior = False, "cr-pep"
    compared_priors = ("cr-pep", "cr-pep-hyper-delta", "hyper-g-n", "bic")
    law: Any = Logit

    @property
    def described(self) -> str:
        return "binomial data with an offset"

    def quantile(self, chance: float) -> float:
        """The inverse of F."""
        return special.logit(chance)

    def likelihood(self, x: Floats, response: Response) -> RowSum:
        y, m, offset = response.y, response.trials, np.array(response.offset)
        start = self.quantile((y.sum() + 0.5) / (m.sum() + 1)) - np.average(offset, weights=m)
        return RowSum(self.law(y, m, offset), x, m, (y == 0) | (y == m), start, -np.inf)

    def log_slope(self, eta: Floats) -> Floats:
        """log F'."""
        return sum(self.log_chances(eta), np.zeros(1))

    def scores(self, eta: Floats, response: Response) -> tuple[Floats, Floats]:
        y, m, f = response.y, response.trials, self.inflation(eta, response)
        eta = eta + response.offset
        up, down = (np.exp(self.log_slope(eta) - each) for each in self.log_chances(eta))
        return (y * up - (m - y) * down) / f, m * up * down / f


class _Probit(NamedTuple):
    y: Floats
    trials: Floats
    offset: Floats


class _Cloglog(NamedTuple):
    y: Floats
    trials: Floats
    offset: Floats


class Probit(OffsetLogit):
    """F is the normal distribution function."""

    link, title, ratio, law = "probit", "Probit", None, _Probit
    inverse_link = None
    assumptions = "independent trials, and chances whose normal quantiles are linear in the columns"

    @property
    def described(self) -> str:
        return f"the {self.link} link"

    def quantile(self, chance: float) -> float:
        return special.ndtri(chance)

    def log_chances(self, eta: Floats) -> tuple[Floats, Floats]:
        return special.log_ndtr(eta), special.log_ndtr(-eta)

    def log_slope(self, eta: Floats) -> Floats:
        return -(eta**2) / 2 - _LOG_ROOT_2_PI

    def rate(self, eta: Floats, response: Response) -> Floats:
        return special.ndtr(eta + response.offset)


class Cloglog(OffsetLogit):
    """F = 1 - exp(-e^eta): the chance of an event within a time at the hazard e^eta."""

    link, title, ratio, law = "cloglog", "Complementary log-log", "hazard", _Cloglog
    inverse_link = None
    assumptions = "independent trials, and log hazards that are linear in the columns"

    @property
    def described(self) -> str:
        return f"the {self.link} link"

    def quantile(self, chance: float) -> float:
        return math.log(-math.log1p(-chance))

    def log_chances(self, eta: Floats) -> tuple[Floats, Floats]:
        hazard = np.exp(eta.clip(-_FARTHEST, _FARTHEST))
        return np.log(-np.expm1(-hazard)), -hazard

    def log_slope(self, eta: Floats) -> Floats:
        eta = eta.clip(-_FARTHEST, _FARTHEST)
        return eta - np.exp(eta)

    def rate(self, eta: Floats, response: Response) -> Floats:
        return -np.expm1(-np.exp(np.minimum(eta + response.offset, _FARTHEST)))


@compiled()
def _log_normal_cdf(z: float) -> Terms:
    log_density = -z * z / 2 - _LOG_ROOT_2_PI
    if z < -20:  # Laplace's continued fraction for Mills's ratio
        excess = 0.0
        for k in range(8, 0, -1):
            excess = k / (excess - z)
        return log_density - math.log(excess - z), excess - z, (excess - z) * excess
    tail = math.erfc(abs(z) / math.sqrt(2)) / 2
    value = math.log(tail) if z < 0 else math.log1p(-tail)
    slope = math.exp(log_density - value)
    return value, slope, slope * (slope + z)


@compiled(inline=True)
def _add_row(law: Any, work: Work, i: int, success: Terms, failure: Terms) -> float:
    """Set a row's u and v from log F and log(1 - F), and return its l."""
    y, rest = law.y[i], law.trials[i] - law.y[i]
    work.u[i], work.v[i] = y * success[1] + rest * failure[1], y * success[2] + rest * failure[2]
    return y * success[0] + rest * failure[0]


@implements(row_terms, _Probit)
def _probit_terms(law: _Probit, work: Work) -> tuple[float, float]:
    total, unused = 0.0, (0.0, 0.0, 0.0)
    for i in range(len(law.y)):
        eta = work.eta[i] + law.offset[i]
        success = _log_normal_cdf(eta) if law.y[i] > 0 else unused
        value, slope, curvature = _log_normal_cdf(-eta) if law.y[i] < law.trials[i] else unused
        total += _add_row(law, work, i, success, (value, -slope, curvature))
    return total, -total


@implements(row_terms, _Cloglog)
def _cloglog_terms(law: _Cloglog, work: Work) -> tuple[float, float]:
    total = 0.0
    for i in range(len(law.y)):
        eta = work.eta[i] + law.offset[i]
        hazard, success = math.exp(min(eta, _FARTHEST)), (eta, 1.0, 0.0)
        if law.y[i] > 0 and eta > -_FARTHEST:
            chance = -math.expm1(-hazard)
            slope = hazard * math.exp(-hazard) / chance
            bend = hazard / 2 if hazard < 1e-8 else hazard / chance - 1
            success = (math.log(chance), slope, slope * bend)
        total += _add_row(law, work, i, success, (-hazard, -hazard, hazard))
    return total, -total
