"""The default prior, which gives each width of term a g of its own. See docs/methods-default.md."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.priors.base import Comparison, GLaw, GMixture, Laws, hyper_law
from pepbayes.priors.pep import PEP

_HEAVY_SHARE = 0.1


@dataclass(frozen=True)
class StagedPEP(GMixture):
    """The default: PEP with a heavier tail for single columns, and a g for each wider term.

    Terms of one width m form a stage, which adds w to the rank. With U of density
    (1 + u)^(-3/2) / 2, a stage's g in a linear model is

        m = 1:  that of `PEP` with probability 0.9, and otherwise 2n (1 + U)
        m > 1:  (2n)^(1/m) - 1 + (2n / w) U

    A test makes one stage of all that the full model adds, with m = w.
    """

    title = "a staged power-expected-posterior (PEP) prior"

    def term_width(self, w: ArrayLike) -> ArrayLike:
        """m, for a stage that adds w to the rank."""
        return w

    def g_laws(self, model: Comparison) -> Laws:
        n, w = model.n, np.maximum(model.k - model.k0, 1)
        m = np.asarray(self.term_width(w))
        shift, scale = (
            np.where(m == 1, 2 * n, (2 * n) ** (1 / m) - 1),
            2 * n / np.where(m == 1, 1, w),
        )
        return [
            (np.where(m == 1, 1 - _HEAVY_SHARE, 0.0), PEP().g_law(model)),
            (np.where(m == 1, _HEAVY_SHARE, 1.0), hyper_law(3, scale, shift)),
        ]


@dataclass(frozen=True)
class Stage(StagedPEP):
    """One stage of a selection, whose terms all have this width."""

    width: int = 1
    floor: float = 0.0  # c, the least g of a wide stage outside linear models

    @property
    def shrinks(self) -> bool:
        """Shrinking a factor would shrink away its adjustment for confounding."""
        return self.width == 1

    def term_width(self, w: ArrayLike) -> ArrayLike:
        return self.width

    def large_sample_law(self, N: float, w: int) -> GLaw:
        """The law of g outside linear models."""
        if self.width == 1:
            return GLaw(N + 1)
        return hyper_law(3, 2 * N / w, shift=max((2 * N) ** (1 / self.width) - 1, self.floor))
