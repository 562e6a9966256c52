"""The evidence of logistic and Poisson models under DR-PEP and CR-PEP."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import softmax
from pepbayes.design import Design
from pepbayes.errors import OptionError
from pepbayes.families.poisson import Poisson
from pepbayes.likelihood.data import columns_of
from pepbayes.likelihood.evidence import LikelihoodEvidence
from pepbayes.likelihood.newton import Fit
from pepbayes.likelihood.pep import coefficients, correction
from pepbayes.likelihood.pep.integral import PEPIntegral
from pepbayes.likelihood.pep.sample import Sample, fit_response
from pepbayes.likelihood.posterior import Drawer
from pepbayes.likelihood.scoring import Score
from pepbayes.priors import ConditionalPEP
from pepbayes.search.evidence import Job
from pepbayes.search.refinement import Candidates, Check, Correction
from pepbayes.space.models import Models

_FITS_FOR_A_RANDOM_DELTA = 30
_DATA_SETS_FOR_SHRINKAGE = 16
_SMALL_SAMPLE = 30  # up to this size the deterministic score is not worth checking
_BIAS_OF_POISSON_DR = (
    "DR-PEP is biased for counts: its imaginary data add about 1/log(n) to every fitted mean, "
    "whatever the data say, and so hide effects where counts are small. 'cr-pep' has no such bias."
)


class PEPEvidence(LikelihoodEvidence):
    """Searches run on the deterministic score, which imaginary data then check or correct."""

    algorithm, symbol, exact = "deterministic", "delta", False
    has_imaginary_data = True
    prior: ConditionalPEP

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        design, prior = self.design, self.prior
        self._poisson = isinstance(design.family, Poisson)
        if self._poisson and prior.diffuse and prior.random_power:
            nearest = "cr-pep-hyper-delta" + "-n" * (prior.delta == "hyper-n")
            raise OptionError(
                "DR-PEP with a random delta does not exist for poisson data: its posterior is "
                f"improper. The nearest is {nearest!r}."
            )
        self.fits_per_node = 2 if self._poisson and prior.diffuse else 1
        self.fits_per_model = _FITS_FOR_A_RANDOM_DELTA if prior.random_power else 1

    @staticmethod
    def most_columns(design: Design) -> int:
        """Separation is no obstacle."""
        return len(design.x)

    @staticmethod
    def sample_size(design: Design, prior: Any) -> float:
        """Poisson DR is not invariant to pooling rows, and so counts them."""
        rows = isinstance(design.family, Poisson) and prior.diffuse
        return len(design.x) if rows else LikelihoodEvidence.sample_size(design, prior)

    @cached_property
    def integral(self) -> PEPIntegral:
        data, y = self.data, self.standardised.pooled(self.design.family, self.design.response).y
        sample = Sample(self._poisson, y, float(y.sum()), float(data.w.sum()), *data[1:])
        return PEPIntegral(sample, self.prior, min(self.most_slopes, len(y) - 1))

    @property
    def score(self) -> Score:
        return self.integral.score

    def first_node(self) -> int:
        return self.integral.node_near(self.data.N)

    def check(self, found: Candidates, job: Job) -> Check | None:
        if self.integral.is_poisson_dr or self.data.N <= _SMALL_SAMPLE:
            return None
        return correction.check(self.integral, found, job)

    def correct(self, found: Candidates, job: Job) -> Correction:
        return correction.correct(self.integral, found, self.space.n_free, job)

    def review(self, best: Ints, job: Job) -> list[str]:
        return super().review(best, job) + [_BIAS_OF_POISSON_DR] * self.integral.is_poisson_dr

    def drawer(self, drawn: Models) -> Drawer:
        return partial(coefficients.draw, self.integral)

    def shrinkage(self, best: Ints, found: Fit, job: Job) -> tuple[float, Floats] | None:
        """Slopes lose about 1 / (2 + delta), but much more under Poisson DR or with far values.

        There the fit to (delta y + y*) / (1 + delta) is averaged over the posterior of y*.
        """
        integral, data, count = self.integral, self.integral.data, _DATA_SETS_FOR_SHRINKAGE
        if self.prior.random_power:
            return None
        delta = integral.powers.delta[0]
        if not (integral.is_poisson_dr or data.reach > 0):
            return delta, found.beta / (2 + delta)
        quantiles, random = (np.arange(count) + 0.5) / count, job.settings.generator("shrinkage")
        drawn = integral.proposal(best).draw(np.zeros(count, np.int64), quantiles, random)
        weights = softmax(Score(drawn, data, count).by_node(best[None])[0])
        columns, responses = (
            columns_of(data, best),
            (delta * data.y + drawn.y) / (1 + delta),
        )
        return delta, found.beta - weights @ [
            fit_response(data, columns, z).beta for z in responses
        ]
