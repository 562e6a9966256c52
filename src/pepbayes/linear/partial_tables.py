"""Tables for chains, which cover only the widths and RSS ratios that a chain comes near.

With as many columns as rows, a whole table reaches a perfect fit at every width, and costs more
than the sampling. A stretch that leaves its table is run again with a larger one. That table
depends on the stretch alone, so results do not depend on which worker ran what.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pepbayes.linear.bayes_factor import BayesFactor
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.table import RHO, WIDTH, BayesFactorTable, tabulate
from pepbayes.search.chain import Leg
from pepbayes.search.legs import Rerun

_WHOLE_UP_TO = 1000  # widths times the range of log rho
_LEAST_DEPTH = 3.0  # in log rho
_SPARE_WIDTH, _SPARE_RATIO = 24, 0.5


@dataclass(frozen=True)
class PartialTables:
    """The tables of one prior and data set that have been needed so far."""

    bayes_factor: BayesFactor
    most_width: int
    least_rho: float
    _made: dict[tuple[int, float], BayesFactorTable] = field(default_factory=dict)

    @property
    def _is_small(self) -> bool:
        """Whether the whole table is cheap enough to serve every chain."""
        return -self.most_width * math.log(self.least_rho) <= _WHOLE_UP_TO

    def covering(self, width: float, rho: float) -> BayesFactorTable:
        """A table with room to spare beyond a model. Its extents go by doublings."""
        extent = self.most_width, self.least_rho
        if not self._is_small:
            depth = _doubled_to(_LEAST_DEPTH, -math.log(_SPARE_RATIO * max(rho, self.least_rho)))
            widest = int(_doubled_to(1, width + _SPARE_WIDTH))
            extent = min(widest, self.most_width), max(math.exp(-depth), self.least_rho)
        if extent not in self._made:
            self._made[extent] = tabulate(self.bayes_factor, *extent)
        table = self._made[extent]
        return table._replace(asked=table.asked.copy())

    def run(
        self, run: Callable[[BayesFactorTable, Leg], None], route: RatioRoute, leg: Leg
    ) -> Rerun | None:
        """A `Sampler.run`, from one that takes a table."""
        if self._is_small:
            return self._run_from(run, 0, 1.0, leg)
        rho, ranks, _ = route.fits(leg.start[None].astype(np.int32))
        return self._run_from(run, ranks.sum(), np.nan_to_num(rho[0], nan=1), leg)

    def _run_from(
        self, run: Callable[[BayesFactorTable, Leg], None], width: float, rho: float, leg: Leg
    ) -> Rerun | None:
        table = self.covering(width, rho)
        run(table, leg)
        width, rho = max(width, table.asked[WIDTH]), min(rho, table.asked[RHO])
        too_narrow = table.most_width < min(width, self.most_width)
        if too_narrow or table.least_rho > max(rho, self.least_rho):
            return Rerun(partial(self._run_from, run, width, rho))
        return None


def _doubled_to(first: float, least: float) -> float:
    return first * 2.0 ** max(math.ceil(math.log2(least / first)), 0)
