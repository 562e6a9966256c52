"""Poisson regression: y events in the exposure w = e^offset, with l = y eta - w e^eta."""

from typing import NamedTuple

import numpy as np
from scipy import special

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.families.base import TAILS, Family, Response, read_counts
from pepbayes.families.likelihood import RowSum, Work, canonical_terms, row_terms
from pepbayes.formula.factors import Factor
from pepbayes.io.table import Level, Rows

_LARGEST_LOG_RATE = 300.0  # far beyond any count, and short of overflow in a variance


class Poisson(Family):
    name, title, ratio, unit, extremes = "poisson", "Poisson", "rate", "event", "zero counts"
    assumptions = (
        "independent counts whose variance is their mean, and a log rate that is linear in the "
        "columns"
    )
    instead_of_weights = "offset(log(exposure))"
    default_prior = "cr-pep"
    compared_priors = ("cr-pep", "cr-pep-hyper-delta", "cr-pep-hyper-delta-n", "bic")
    canonical, has_exposure = True, True

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        return Response.of(read_counts(parts[0], rows))

    def size(self, response: Response) -> Floats:
        return np.exp(response.offset)

    def likelihood(self, x: Floats, response: Response) -> RowSum:
        y, w = response.y, self.size(response)
        intercept = np.log(max(y.sum(), 1e-9) / w.sum())
        return RowSum(_LogLinear(y, w), x, w, y == 0, intercept, y.sum() * (intercept - 1))

    def rate(self, eta: Floats, response: Response) -> Floats:
        return np.exp(np.minimum(eta, _LARGEST_LOG_RATE))

    def variance(self, rate: Floats, response: Response) -> Floats:
        return rate

    def log_density(self, eta: Floats, response: Response) -> Floats:
        y, mean = response.y, self.size(response) * self.rate(eta, response)
        return y * (eta + response.offset) - mean - special.gammaln(y + 1)

    def cdf(self, count: Floats, rate: Floats, response: Response) -> Floats:
        return special.pdtr(count, rate * self.size(response))

    def mean_interval(self, mean: Floats, weight: Floats, squares: Floats, rows: Ints) -> Floats:
        """Jeffreys's."""
        return special.gammaincinv(mean * weight + 0.5, TAILS) / weight

    def outcome(self, response: str, event: Level | None) -> str:
        return f"the rate of {response}"

    def quantity(self, response: str, weighted: bool) -> str:
        return "rate" if weighted else "count"


class _LogLinear(NamedTuple):
    y: Floats
    exposure: Floats


@compiled(inline="never")
def cumulants(eta: Floats, w: Floats, b: Floats, mean: Floats, v: Floats) -> None:
    """Fill b, mean and v with w b(eta), w b'(eta) and w b''(eta), for b(eta) = e^eta."""
    for i in range(len(eta)):
        b[i] = mean[i] = v[i] = w[i] * vectorised.exp(eta[i])


@implements(row_terms, _LogLinear)
def _row_terms(law: _LogLinear, work: Work) -> tuple[float, float]:
    cumulants(work.eta, law.exposure, work.spare[0], work.spare[1], work.v)
    return canonical_terms(law.y, work.spare[0], work.spare[1], work)
