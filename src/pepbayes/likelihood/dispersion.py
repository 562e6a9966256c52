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

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.core.text import Remark
from pepbayes.design import Design
from pepbayes.errors import DataError
from pepbayes.families.base import Family
from pepbayes.io.settings import option
from pepbayes.likelihood.data import Standardised, columns_of
from pepbayes.likelihood.large_sample import LargeSampleEvidence
from pepbayes.likelihood.newton import fit_columns
from pepbayes.priors import StagedPEP
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import from_lists
from pepbayes.space.stages import by_width

_MOST_COLUMNS = 300
_FEWEST_ROWS_FOR_STEPS = 12
_RAMP_START = 1.5
_LEAST_SCALE = 1e-11


class Estimate(NamedTuple):
    """T is NaN where the pilot leaves no residual degree of freedom."""

    alpha: float
    T: float


def estimate(design: Design, standardised: Standardised, space: ModelSpace) -> Estimate:
    """From the full model, or by forward steps where that has too many columns for the rows."""
    pilot, n, columns = _Pilot(design, standardised, space), len(design.x), 1 + len(space.columns)
    if n < _FEWEST_ROWS_FOR_STEPS or columns <= min(_MOST_COLUMNS, n / 2) or _is_table(design):
        return pilot.estimate(np.arange(space.n_free))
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
    return found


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

    def excess(self, alpha: float, model: Ints) -> tuple[float, float]:
        """E, and its variance if alpha is right; NaN if the model is saturated."""
        evidence, (x, units, *_) = self._at(alpha), self.standardised
        family, response = evidence.design.family, self.design.response
        if len(columns := columns_of(evidence.data, model)) >= len(response.y):
            return np.nan, np.nan
        eta = fit_columns(evidence.data, columns).eta[units.row] - units.offset
        (u, v), c = family.scores(eta, response), family.excess_weights(response)
        q = np.linalg.qr((x[np.ix_(columns, units.row)] * np.sqrt(v)).T)[0]
        s, h = c * v, np.einsum("ij,ij->i", q, q)
        variance = 2 * (s**2 @ (1 - 2 * h) + (((q.T * s) @ q) ** 2).sum())
        return float(c @ u**2 - s @ (1 - h)), float(variance)

    def estimate(self, model: Ints) -> Estimate:
        family = self.design.family
        excess, variance = self.excess(float(family.dispersion_is_scale), model)
        if np.isnan(excess) and family.always_dispersed:
            raise DataError(
                f"The full model fits every row, so the {family.name} family's dispersion cannot "
                f"be estimated. Give it, as in {option('dispersion', '0.5')}."
            )
        if family.dispersion_is_scale:  # at alpha = 1, the variance of E is twice the residual df
            return Estimate(_checked_scale(1 + 2 * excess / variance), np.nan)
        T = excess / np.sqrt(variance) if variance > 1e-12 else 0.0 * variance
        share = float(T > 0) if family.always_dispersed else np.clip(T - _RAMP_START, 0, 1)
        return Estimate(float(share * self._root(model)) if share > 0 else 0.0, T)

    def _root(self, model: Ints) -> float:
        from scipy.optimize import brentq

        family, response = self.design.family, self.design.response
        most, low = family.most_dispersion, 0.0
        high = min(0.25 / max(np.maximum(response.y, response.trials).max(), 1), most)
        while (above := self.excess(high, model)[0] > 0) and high < most:
            low, high = high, min(4 * high, most)
        if above:
            return most
        return brentq(lambda alpha: self.excess(alpha, model)[0], low, high, xtol=1e-9 * high)


def _checked_scale(alpha: float) -> float:
    if alpha < _LEAST_SCALE:
        raise DataError("The terms fit the response exactly, so there are no Bayes factors.")
    return float(alpha)
