"""One dispersion alpha for all models, estimated from a pilot model.

It makes the rows' squared scores add up to their information, which keeps a useless column's
deviance near chi-squared. Row i has the score u_i, the information v_i, the leverage h_i and the
family's weight c_i. With s = c v, and Q an orthonormal basis of the pilot's weighted columns:

    E(alpha) = sum_i [c_i u_i^2 - s_i (1 - h_i)]
    T = E(0) / sqrt(2 sum_i s_i^2 (1 - 2 h_i) + 2 |Q' diag(s) Q|^2)
    alpha = (the root of E) * clip(T - 1.5, 0, 1)

The last factor leaves data that show no clear excess as they are. A family that is always
dispersed takes the root itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.text import Remark
from pepbayes.design import Design
from pepbayes.errors import DataError
from pepbayes.families.base import Family
from pepbayes.io.settings import option
from pepbayes.likelihood.data import Standardised, columns_of
from pepbayes.likelihood.large_sample import LargeSampleEvidence
from pepbayes.likelihood.newton import fit_columns
from pepbayes.likelihood.tall.expansion import is_tall
from pepbayes.priors import StagedPEP
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import from_lists
from pepbayes.space.stages import by_width

_MOST_COLUMNS = 300
_FEWEST_ROWS_FOR_STEPS = 12
_RAMP_START = 1.5
_LEAST_SCALE = 1e-11
_MOST_REFITS = 5
_SETTLED = 3e-3  # alpha's change in a refit; the next would be a hundred times smaller


class Estimate(NamedTuple):
    """T is NaN where the pilot leaves no residual degree of freedom."""

    alpha: float
    T: float


def estimate(design: Design, standardised: Standardised, space: ModelSpace) -> Estimate:
    """From the full model, or by forward steps where that has too many columns for the rows."""
    pilot, n, columns = _Pilot(design, standardised, space), len(design.x), 1 + len(space.columns)
    if n < _FEWEST_ROWS_FOR_STEPS or columns <= min(_MOST_COLUMNS, n / 2) or _is_table(design):
        return pilot.estimate(np.arange(space.n_free))
    return by_steps(design, standardised, space)[0]


def by_steps(
    design: Design, standardised: Standardised, space: ModelSpace
) -> tuple[Estimate, list[int]]:
    """The estimate from forward steps, and the terms that they took."""
    pilot, n = _Pilot(design, standardised, space), len(design.x)
    model: list[int] = []
    found = pilot.estimate(np.array(model, np.int64))
    while len(others := sorted(set(range(space.n_free)).difference(model))):
        steps = from_lists([[*model, j] for j in others])
        steps = steps[np.isfinite(space.log_prior(steps))]
        steps = steps[space.reference_width + space.widths(steps) <= n / 4]
        if not len(steps):
            break
        best = steps[pilot.log_posterior(found.alpha, steps).argmax()]
        then = pilot.estimate(best)
        before, after = pilot.log_posterior(then.alpha, from_lists([model, best.tolist()]))
        if not after > before:
            break
        model, found = best.tolist(), then
    return found, model


def notes(family: Family, alpha: float, T: float) -> list[str]:
    """What the user should know of an estimate."""
    if family.always_dispersed:
        return [Remark("The counts vary no more than Poisson counts, so the dispersion is 0.")] * (
            not alpha
        )
    if np.isnan(T):
        return ["The full model fits every row, so overdispersion cannot be seen. None is assumed."]
    found = (
        f"The data show overdispersion (T = {T:.3g}), which every model allows for with the "
        f"dispersion {alpha:.3g}. Terms that are missing from the formula count towards it."
    )
    return [Remark(found)] * (alpha > 0)


def _is_table(design: Design) -> bool:
    """Whether the rows are cells: each term is categorical or two-valued, with rows to spare."""
    if len(design.columns) >= len(design.x):
        return False
    terms = [part for term in design.terms for part in term.joins or [term]]
    numeric = [term for term in terms if not term.factors <= design.codes.keys()]
    mains = (j for term in numeric if len(term.factors) == 1 for j in term.columns)
    return all(len(np.unique(design.x[:, j])) <= 2 for j in mains)


@dataclass(frozen=True)
class _Pilot:
    design: Design
    standardised: Standardised
    space: ModelSpace

    def _at(self, alpha: float) -> LargeSampleEvidence:
        family, space = replace(self.design.family, dispersion=alpha), self.space
        N = family.sample_size(family.discounted(self.design.response))
        stages = by_width(space, np.full(space.n_free, family.least_g))
        design = replace(self.design, family=family)
        return LargeSampleEvidence(design, self.standardised, N, StagedPEP(), space, stages)

    def log_posterior(self, alpha: float, models: np.ndarray) -> np.ndarray:
        return self._at(alpha).score(models) + self.space.log_prior(models)

    def fitted(self, alpha: float, model: Ints) -> _Fitted | None:
        """None if the model is saturated."""
        evidence, (x, units, *_) = self._at(alpha), self.standardised
        family, response, data = evidence.design.family, self.design.response, evidence.data
        if len(columns := columns_of(data, model)) >= len(response.y):
            return None
        eta = fit_columns(data, columns).eta[units.row] - units.offset
        weighted = x[columns].take(units.row, axis=1) * np.sqrt(family.scores(eta, response)[1])
        return _Fitted(self.design, eta, _orthonormal(weighted, is_tall(data)))

    def excess(self, alpha: float, model: Ints) -> float:
        found = self.fitted(alpha, model)
        return found.excess(alpha) if found else np.nan

    def estimate(self, model: Ints) -> Estimate:
        family = self.design.family
        found = self.fitted(start := float(family.dispersion_is_scale), model)
        excess, variance = (found.excess(start), found.variance(start)) if found else (np.nan,) * 2
        if np.isnan(excess) and family.always_dispersed:
            raise DataError(
                f"The full model fits every row, so the {family.name} family's dispersion cannot "
                f"be estimated. Give it, as in {option('dispersion', '0.5')}."
            )
        if family.dispersion_is_scale:  # at alpha = 1, the variance of E is twice the residual df
            return Estimate(_checked_scale(1 + 2 * excess / variance), np.nan)
        T = excess / np.sqrt(variance) if variance > 1e-12 else 0.0 * variance
        share = float(T > 0) if family.always_dispersed else np.clip(T - _RAMP_START, 0, 1)
        return Estimate(float(share * self._alpha(model, found)) if share > 0 else 0.0, T)

    def _alpha(self, model: Ints, found: _Fitted | None) -> float:
        """Many rows hardly change their fit with alpha, so there a few refits are enough."""
        alpha = 0.0
        for _ in range(_MOST_REFITS if is_tall(self._at(0.0).data) else 0):
            assert found is not None
            before, alpha = alpha, self._root(found.excess)
            if abs(alpha - before) <= _SETTLED * alpha:
                return alpha
            found = self.fitted(alpha, model)
        return self._root(partial(self.excess, model=model))

    def _root(self, excess: Callable[[float], float]) -> float:
        from scipy.optimize import brentq

        family, response = self.design.family, self.design.response
        most, low = family.most_dispersion, 0.0
        high = min(0.25 / max(np.maximum(response.y, response.trials).max(), 1), most)
        while (above := excess(high) > 0) and high < most:
            low, high = high, min(4 * high, most)
        if above:
            return most
        return brentq(excess, low, high, xtol=1e-9 * high) if low or excess(low) > 0 else 0.0


@dataclass(frozen=True)
class _Fitted:
    """The pilot's fit at one alpha."""

    design: Design
    eta: Floats
    q: Floats  # Q'

    @cached_property
    def h(self) -> Floats:
        return np.einsum("ji,ji->i", self.q, self.q)

    def _weighted(self, alpha: float) -> tuple[Floats, Floats]:
        """c u^2 and s."""
        family, response = replace(self.design.family, dispersion=alpha), self.design.response
        (u, v), c = family.scores(self.eta, response), family.excess_weights(response)
        return c * u**2, c * v

    def excess(self, alpha: float) -> float:
        """E."""
        squares, s = self._weighted(alpha)
        return float(squares.sum() - s @ (1 - self.h))

    def variance(self, alpha: float) -> float:
        """That of E, if alpha is right."""
        s = self._weighted(alpha)[1]
        root = self.q * np.sqrt(s)
        return float(2 * (s**2 @ (1 - 2 * self.h) + ((root @ root.T) ** 2).sum()))


def _orthonormal(rows: Floats, tall: bool) -> Floats:
    """A basis for them. Cross-products are far quicker than QR, and serve if well conditioned."""
    if tall and (spectrum := np.linalg.eigh(rows @ rows.T))[0][0] > 1e-8 * spectrum[0][-1]:
        return (spectrum[1] / np.sqrt(spectrum[0])).T @ rows
    return np.linalg.qr(rows.T)[0].T


def _checked_scale(alpha: float) -> float:
    if alpha < _LEAST_SCALE:
        raise DataError("The terms fit the response exactly, so there are no Bayes factors.")
    return float(alpha)
