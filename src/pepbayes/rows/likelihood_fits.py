"""The full model's maximum likelihood fits, as a summary search needs them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.text import Remark
from pepbayes.design import Design
from pepbayes.errors import DataError
from pepbayes.likelihood import notes
from pepbayes.likelihood.data import Data, Standardised, columns_of
from pepbayes.likelihood.newton import Fit, fit_columns, seconds_per_fit
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.rows.full_model import FullModel
from pepbayes.rows.imputation import Fits, Imputer, Pooled, Round
from pepbayes.rows.robust import LeastSquares
from pepbayes.space.model_space import ModelSpace

_EVENTS_PER_COLUMN = 20
_LEAST_INFORMATION = 1e-30  # of a row, so that its working response is finite
_KNOWN = 1e6  # one over the SD of the intercept that a partial likelihood lacks


@dataclass(frozen=True)
class FullFit:
    """The design's family holds the dispersion, and any missing cells hold one imputation."""

    design: Design
    standardised: Standardised
    space: ModelSpace
    N: float

    @cached_property
    def data(self) -> Data:
        return self.standardised.data(self.design.family, self.design.response, self.N, self.space)

    @cached_property
    def fit(self) -> Fit:
        """Refuses separated data."""
        full = np.arange(self.space.n_free)
        if (found := fit_columns(self.data, columns_of(self.data, full))).separated:
            raise self._refusal(notes.separation(self.data, self.space, self.design.family, full))
        return found

    def _refusal(self, cause: str) -> DataError:
        return DataError(
            f"{cause} {self.design.encoder.structure.names[0]} rests on that estimate. Leave the "
            "term out, merge its thin levels, or do without the option."
        )

    def notes(self) -> list[str]:
        """On the approximation, and on any assumption that the fit contradicts."""
        family, response, rank = self.design.family, self.design.response, len(self.fit.beta)
        events = family.sample_size(response)
        if family.has_trials:
            events = min(response.y.sum(), events - response.y.sum())
        said: str = Remark(
            "Models are scored from a normal approximation to the full model's fit, with the prior "
            "in its large-sample form."
        )
        if events < _EVENTS_PER_COLUMN * rank:
            said += (
                f" With only {events:,.0f} events for {rank:,} coefficients, that can move an "
                "inclusion probability by 0.1 or more."
            )
        full = np.arange(self.space.n_free)
        return [
            said,
            *notes.assumptions(self.design, self.data, self.standardised.units, full, self.fit),
        ]

    def robust(self) -> tuple[SufficientStatistics, list[str]]:
        """From the last step of iteratively reweighted least squares, in which s is 1."""
        design, units, columns = self.design, self.standardised.units, self.space.columns
        eta = self.fit.eta[units.row] - units.offset
        score, information = design.family.scores(eta, design.response)
        weights = np.maximum(information, _LEAST_INFORMATION)
        rows = design.x, eta + score / weights, weights, columns
        model = FullModel.of(SufficientStatistics.of(*rows, self.space.reference_width))
        return LeastSquares(model, *rows).summary(design.encoder.structure, design.clusters, 1.0)

    def pooled(
        self, imputer: Imputer, count: int | None, random: np.random.Generator, shown: bool
    ) -> Pooled:
        """Over `count` imputations."""
        family, k, q = self.design.family, imputer.model.rank, self.design.family.n_nuisance
        response = self.design.response[np.arange(len(self.design.x))]
        scale = np.append(1.0, imputer.values[:, 1:k].std(axis=0))
        x = np.ascontiguousarray((imputer.values[:, :k] / scale).T[1 - q :])
        size, columns = family.size(response), np.arange(len(x))
        data = self.data._replace(x=x, w=size, near=size)

        def fit_one(values: Floats) -> tuple[Floats, Floats]:
            x[:, imputer.incomplete] = (values[:, :k] / scale).T[1 - q :]
            found = fit_columns(data._replace(likelihood=family.likelihood(x, response)), columns)
            if found.separated:
                raise self._refusal(
                    f"Some imputed data show {family.separation}, so that the maximum likelihood "
                    "estimate is infinite."
                )
            estimate, root = np.zeros(k), _KNOWN * np.eye(k)
            estimate[1 - q :], root[1 - q :, 1 - q :] = found.beta, found.factor.T
            return estimate / scale, root * scale

        def fit(state: Round) -> Fits:
            estimates, roots = map(np.array, zip(*map(fit_one, state.values), strict=True))
            return Fits(estimates, roots, np.ones(len(roots)))

        return imputer.pooled(fit, count, random, shown, 6 * seconds_per_fit(len(size), k))


def imputer_of(design: Design, space: ModelSpace) -> Imputer:
    """Its statistics have no response of their own."""
    zeros, ones = np.zeros(len(design.x)), np.ones(len(design.x))
    statistics = SufficientStatistics.of(
        design.x, zeros, ones, space.columns, space.reference_width
    )
    return Imputer(design, statistics, space)
