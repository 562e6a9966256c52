"""Linear evidence that is looked up in tables, which many triangular factors can share."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import kernel
from pepbayes.core.lanes import LANES
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.linear.posterior import Units
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.search.moments import Moments
from pepbayes.search.support import Mixture
from pepbayes.space.models import Models


class TabulatedEvidence(LinearEvidence):
    """Its statistics' `rho_bound` must lie below the RSS ratios of every factor that it serves."""

    def at(self, factor: Floats) -> Self:
        """The same prior and stages, for another factor of the same columns."""
        other, plain = copy.copy(self), self.plain
        other.statistics, other.tables = replace(self.statistics, factor=factor), self.tables
        other.units = Units(other.statistics, self.space)
        other.plain = replace(plain, layout=plain.layout._replace(tested=other.statistics.tested))
        return other

    def moments(self, mixture: Mixture) -> Moments:
        """Those of the coefficients in the design's units, exactly."""
        route, units = self.plain, self.units
        moments = route.moments(units.contrasts, units.noise_factors, mixture).pooled()
        widths, flat = self.space.widths(mixture.models), route.is_flat(mixture.models)
        return units.moments(self.with_infinite_variances(moments, widths, flat))

    @property
    def lookup(self) -> Any:
        """The table that implements `log_bf_of_fit`."""
        return self.plain.staged or self.table()

    def looked_up(self, models: Models) -> Floats:
        """`score`, without quadrature."""
        return look_up(self.plain, self.lookup, models)


def look_up(route: RatioRoute, table: Any, models: Models) -> Floats:
    """Log Bayes factors; -inf where a model is ruled out."""
    out = np.empty(len(models))
    _fill_log_bf(table, *route.fits(models), scratch_for(table), out)
    return out


def scratch_for(table: Any) -> Floats:
    """Work space for `log_bf_of_fit`."""
    return table.nodes.scratch() if hasattr(table, "nodes") else np.empty(LANES)


@kernel
def _fill_log_bf(
    table: Any, rho: Floats, ranks: Ints, falls: Floats, scratch: Floats, out: Floats
) -> None:
    for m in range(len(rho)):
        fitted = rho[m] >= 0
        out[m] = log_bf_of_fit(table, ranks[m], falls[m], rho[m], scratch) if fitted else -np.inf
