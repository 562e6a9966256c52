"""Wide data in the families without least squares."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.design import Design
from pepbayes.likelihood import dispersion
from pepbayes.likelihood.data import standardise
from pepbayes.likelihood.evidence import LikelihoodEvidence
from pepbayes.likelihood.large_sample import LargeSampleEvidence
from pepbayes.likelihood.newton import seconds_per_fit
from pepbayes.priors import Prior, StagedPEP
from pepbayes.search.evidence import Evidence
from pepbayes.space.model_space import ModelSpace
from pepbayes.wide.evidence import WideEvidence, Working
from pepbayes.wide.neighbours import largest
from pepbayes.wide.screen import Reference, Survey, gains

_LEAST_WEIGHT = 1e-3  # of a row, over the mean
_TYPICAL_SLOPES = 10
_SCREENED_FOR_DISPERSION = 100
_MOST_PASSES = 6


class WideLikelihood(WideEvidence):
    """Its subsets are of the given `kind`, whose scores must be exact. N is as in that."""

    def __init__(
        self,
        design: Design,
        prior: Prior,
        space: ModelSpace,
        kind: type[LikelihoodEvidence],
        N: float,
        survey: Survey | None = None,
    ) -> None:
        super().__init__(design, prior, space, survey)
        self._kind, self._N = kind, N

    def _on(self, free: Floats, space: ModelSpace, names: tuple[str, ...]) -> LikelihoodEvidence:
        x = np.vstack([self.kept.T, free.T]).T
        design = replace(self.design, x=x, terms=space.terms, columns=names, codes={})
        parts = standardise(design, space), self._N, self.prior, space, self._stages(space)
        return self._kind(design, *parts)

    def working(self, model: Ints) -> Working:
        """That of iteratively reweighted least squares."""
        evidence, _, own = self.around(model[None].astype(np.int32))
        assert isinstance(evidence, LikelihoodEvidence)
        fit, units, response = evidence.fit(own[0]), evidence.units, self.design.response
        eta, u, v = fit.eta[units.row], fit.u, fit.v
        if len(u) < len(eta):  # rows were pooled
            u, v = self.design.family.scores(eta - units.offset, response)
        v = np.maximum(v, _LEAST_WEIGHT * v.mean() + 1e-100)
        reference = Reference(self.kept, v / v.mean())
        return Working(eta + u / v, reference, Survey.of(self.x, reference).length)

    @property
    def seconds_per_model(self) -> float:
        return seconds_per_fit(len(self.x), self.space.reference_width + _TYPICAL_SLOPES)

    def seconds_per_sweep(self, terms: int) -> float:
        return self.seconds_per_model * terms

    def under(self, prior: Prior) -> Evidence:
        parts = self.space, LargeSampleEvidence, self._N, self._survey
        return WideLikelihood(self.design, prior, *parts)


def estimate_dispersion(design: Design, space: ModelSpace) -> dispersion.Estimate:
    """By forward steps, among the columns that passes over the data find most promising."""
    alpha, model = float(design.family.dispersion_is_scale), np.empty(0, np.int64)
    for _ in range(_MOST_PASSES):
        own = replace(design, family=replace(design.family, dispersion=alpha))
        whole = WideLikelihood(own, StagedPEP(), space, LargeSampleEvidence, len(design.x))
        y, reference, length = whole.working(model)
        parts = gains(whole.x, reference, length, y, [space.free_columns[model]])
        added = np.concatenate([part.added[-1] for part in parts])[space.free_columns]
        terms = np.union1d(model, largest(added, _SCREENED_FOR_DISPERSION))
        some = whole.subset(terms, len(terms))
        assert isinstance(some, LikelihoodEvidence)
        found, steps = dispersion.by_steps(some.design, some.standardised, some.space)
        if len(steps) <= len(model):
            break
        alpha, model = found.alpha, terms[np.sort(steps)]
    return found
