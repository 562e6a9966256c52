"""Wide data under least squares."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.linear import checks
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.linear.partial_tables import PartialTables
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import Prior
from pepbayes.search.evidence import Evidence
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.wide.evidence import WideEvidence, Working


class _Residuals(SufficientStatistics):
    """Its factor is triangular only in the reference columns, and has all the data's rows."""

    full_rank = False

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->j", self.factor[1:], self.factor[1:]))

    @cached_property
    def least_rho(self) -> float:
        return self.rounding_rho


class WideLinear(WideEvidence):
    """Its subsets share their tables."""

    _tables: PartialTables | None = None

    def _on(self, free: Floats, space: ModelSpace, names: tuple[str, ...]) -> LinearEvidence:
        reference, k0 = self.reference, space.reference_width
        centre, along, rest = reference.split(np.column_stack([free, self._y]))
        factor = np.zeros((k0 + len(rest), k0 + len(centre)), order="F")
        factor[:k0, :k0], factor[:k0, k0:], factor[k0:, k0:] = reference.r, along, rest
        statistics = _Residuals(len(rest), k0, factor, np.append(reference.centre, centre))
        labels = checks.Labels(self.design.encoder.response.name, names)
        subset = LinearEvidence(statistics, self.prior, space, labels, self._stages(space))
        if self._tables is None:
            self._tables = replace(subset.tables, most_width=self.space.room)
        subset.tables = self._tables
        return subset

    @cached_property
    def _y(self) -> Floats:
        return self.design.response.y - self.design.response.offset

    @cached_property
    def _smallest(self) -> LinearEvidence:
        subset = self.around(lists.from_lists([[]]))[0]
        assert isinstance(subset, LinearEvidence)
        return subset

    def checked(self) -> WideLinear:
        """Unless the response leaves nothing to explain."""
        own = self._smallest
        checks.refuse_degenerate_data(own.statistics, own.space, own.labels)
        return self

    def working(self, model: Ints) -> Working:
        return Working(self._y, self.reference, self.survey.length)

    @property
    def seconds_per_model(self) -> float:
        return 2e-5 + 2e-8 * len(self.x)

    def seconds_per_sweep(self, terms: int) -> float:
        return 1.5e-7 * terms

    def under(self, prior: Prior) -> Evidence:
        return WideLinear(self.design, prior, self.space, self._survey)
