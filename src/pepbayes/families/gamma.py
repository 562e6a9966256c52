"""Positive measurements with the mean mu = e^eta and the variance alpha mu^2.

With r = y / mu, l = -(r - 1 - log r) / alpha.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.core.montecarlo import interval
from pepbayes.errors import DataError
from pepbayes.families.base import LARGEST_LOG_RATE, USE_FREQUENCIES, Family, Response, thinness_of
from pepbayes.families.likelihood import RowSum, Work, row_terms
from pepbayes.formula.factors import Factor
from pepbayes.io.table import Level, Rows


class Gamma(Family):
    name, title, ratio = "gamma", "Gamma", "mean"
    inverse_link = "exp"
    assumptions = (
        "independent positive values whose SD is proportional to their mean, and a log mean that "
        "is linear in the columns"
    )
    instead_of_weights = USE_FREQUENCIES
    positive = always_dispersed = dispersion_is_scale = True
    most_dispersion, least_rows = 1000.0, 3

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        response = super().read(parts, rows)
        if (bad := response.y <= 0).any():
            raise DataError(
                f"A gamma response must be above 0, but {parts[0].expression.name!r} is "
                f"{response.y[bad.argmax()]:g} in {rows.first(bad)}."
            )
        return response

    def working_response(self, response: Response) -> Floats:
        return np.log(response.y) - response.offset

    def likelihood(self, x: Floats, response: Response) -> RowSum:
        log_y, n = self.working_response(response), len(response.y)
        intercept = special.logsumexp(log_y) - np.log(n)
        null_value = (log_y - intercept).sum() / self.dispersion
        law = _Gamma(log_y, 1 / self.dispersion)
        return RowSum(law, x, self.size(response), np.zeros(n, np.bool_), intercept, null_value)

    def sample_size(self, response: Response) -> float:
        """The information, as if it came from exponential values."""
        return len(response.y) / self.dispersion

    def scores(self, eta: Floats, response: Response) -> tuple[Floats, Floats]:
        shape = np.full(len(eta), 1 / self.dispersion)
        return shape * np.expm1(self.working_response(response) - eta), shape

    def thinness(self, eta: Floats, response: Response, level: Ints) -> float:
        return thinness_of(np.bincount(level) / self.dispersion)

    def rate(self, eta: Floats, response: Response) -> Floats:
        return np.exp(np.minimum(eta + response.offset, LARGEST_LOG_RATE))

    def variance(self, rate: Floats, response: Response) -> Floats:
        return self.dispersion * rate**2

    def log_density(self, eta: Floats, response: Response) -> Floats:
        shape = 1 / self.dispersion
        scaled = shape * response.y / self.rate(eta, response)
        return shape * np.log(scaled) - scaled - special.gammaln(shape) - np.log(response.y)

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        alpha = self.dispersion
        return interval(rate * alpha * special.gammaincinv(1 / alpha, draws["uniform"]), level)

    def outcome(self, response: str, event: Level | None) -> str:
        return f"the mean of {response}"


class _Gamma(NamedTuple):
    log_y: Floats  # less the offset
    shape: float


@implements(row_terms, _Gamma)
def _row_terms(law: _Gamma, work: Work) -> tuple[float, float]:
    u, v, values = work.u, work.v, work.spare[0]
    for i in range(len(u)):
        log_r = law.log_y[i] - work.eta[i]
        v[i] = law.shape * vectorised.exp(log_r)
        u[i] = v[i] - law.shape
        values[i] = law.shape * log_r - u[i]
    value = vectorised.total(values)
    return value, vectorised.total(v) - value
