"""What every coefficient prior provides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaln

from pepbayes.core.arrays import Floats


class Comparison(NamedTuple):
    """A linear model against the reference model. The arrays share one shape."""

    n: Floats  # rows
    k: Floats  # columns of the model, with the intercept
    k0: Floats  # columns of the reference model
    rho: Floats  # RSS(model) / RSS(reference)
    candidates: Floats  # columns that the search may add to the reference model


class GLaw(NamedTuple):
    """The distribution of g = shift + scale * U, with U ~ BetaPrime(alpha, beta).

    U has density proportional to u^(alpha - 1) (1 + u)^-(alpha + beta). An infinite `alpha` stands
    for U ~ InverseGamma(beta, 1), and `scale` 0 for a fixed g. `extra_rows` is added to n in the
    Bayes factor given g.
    """

    shift: ArrayLike
    scale: ArrayLike = 0.0
    alpha: ArrayLike = 1.0
    beta: ArrayLike = 1.0
    extra_rows: Floats | float = 0.0

    def log_density(self, z: Floats) -> Floats:
        """The log density of z = log U."""
        alpha, beta = np.asarray(self.alpha, float), np.asarray(self.beta, float)
        if np.isinf(alpha).all():
            return -beta * z - np.exp(-z) - gammaln(beta)
        return alpha * z - (alpha + beta) * np.logaddexp(0, z) - betaln(alpha, beta)


Laws = list[tuple[ArrayLike, GLaw]]  # the parts of a mixture, each with its probability


@dataclass(frozen=True)
class Prior:
    """A prior on the coefficients that a model adds to the reference model."""

    title: ClassVar[str] = "a prior of the g-prior family"
    # Set if it exists for linear models only. "{}" stands for the family's published PEP prior.
    nearest: ClassVar[str | None] = None

    @property
    def shrinks(self) -> bool:
        """Whether it shapes the coefficients too. If not, they take the flat limit."""
        return True

    def most_columns(self, n: int) -> int:
        """The most columns, with the intercept, of a linear model that has this prior."""
        return n - 1


@dataclass(frozen=True)
class GMixture(Prior):
    """Coefficients are N(0, g sigma^2 (X'X)^-1), with a distribution on g."""

    def g_law(self, model: Comparison) -> GLaw:
        """The distribution of g in a linear model."""
        raise NotImplementedError

    def g_laws(self, model: Comparison) -> Laws:
        """The same, as a mixture. Override this instead if one `GLaw` will not do."""
        return [(1.0, self.g_law(model))]


def hyper_law(a: float, scale: ArrayLike, shift: ArrayLike = 0.0) -> GLaw:
    """g = shift + scale * U, where U has density (a - 2)/2 * (1 + u)^(-a/2)."""
    return GLaw(shift, scale, alpha=1.0, beta=a / 2 - 1)
