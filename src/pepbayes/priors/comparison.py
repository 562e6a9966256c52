"""The usual alternatives to PEP priors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_number, check_scale
from pepbayes.priors.base import Comparison, GLaw, GMixture, Prior, hyper_law


@dataclass(frozen=True)
class GPrior(GMixture):
    """Zellner's g-prior with a fixed g, by default n."""

    title = "Zellner's g-prior"

    g: float | None = None

    def __post_init__(self) -> None:
        check_scale("g", self.g)

    def g_law(self, model: Comparison) -> GLaw:
        return GLaw(self.g or model.n)


@dataclass(frozen=True)
class Benchmark(GMixture):
    """The g-prior with g = max(n, p^2), p the number of candidate columns."""

    nearest = "'g', with the g of your choice"

    def g_law(self, model: Comparison) -> GLaw:
        return GLaw(np.maximum(model.n, model.candidates**2))


@dataclass(frozen=True)
class HyperG(GMixture):
    """g has density (a - 2)/(2c) (1 + g/c)^(-a/2), where c is `scale`: 1, or "n" for hyper-g/n."""

    a: float = 3
    scale: float | Literal["n"] = 1

    def __post_init__(self) -> None:
        check_number("a", self.a, above=2, below=1e6)
        if self.scale != "n":
            check_scale("scale", self.scale or 0)

    def g_law(self, model: Comparison) -> GLaw:
        return hyper_law(self.a, model.n if self.scale == "n" else self.scale)


@dataclass(frozen=True)
class ZellnerSiow(GMixture):
    """g is inverse gamma with shape 1/2 and scale n/2."""

    nearest = "'hyper-g-n'"

    def g_law(self, model: Comparison) -> GLaw:
        return GLaw(0.0, model.n / 2, alpha=np.inf, beta=0.5)


@dataclass(frozen=True)
class Robust(GMixture):
    """g has density r^(1/2) (1 + g)^(-3/2) / 2 on g > r - 1, where r = (1 + n)/k."""

    def g_law(self, model: Comparison) -> GLaw:
        r = (1 + model.n) / model.k
        return hyper_law(3, r, shift=r - 1)


@dataclass(frozen=True)
class EBLocal(GMixture):
    """Local empirical Bayes: g = max(F - 1, 0), F the model's statistic against the reference."""

    nearest = "'hyper-g'"

    def g_law(self, model: Comparison) -> GLaw:
        n, k, k0, rho, _ = model
        f = (1 - rho) / rho * (n - k) / np.maximum(k - k0, 1)
        return GLaw(np.maximum(f - 1, 0))


@dataclass(frozen=True)
class Criterion(Prior):
    """An information criterion read as minus twice a log marginal likelihood."""

    title = "an information criterion in place of a prior"

    @property
    def shrinks(self) -> bool:
        return False

    def penalty(self, n: ArrayLike) -> Floats:
        """What the criterion charges for one column."""
        raise NotImplementedError


@dataclass(frozen=True)
class BIC(Criterion):
    """The Bayesian information criterion: log n for each column."""

    def penalty(self, n: ArrayLike) -> Floats:
        return np.log(n)


@dataclass(frozen=True)
class AIC(Criterion):
    """Akaike's information criterion: 2 for each column."""

    def penalty(self, n: ArrayLike) -> Floats:
        return np.full(np.shape(n), 2.0)
