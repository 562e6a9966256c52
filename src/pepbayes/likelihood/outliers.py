"""Values that lie far from the rest of their column, such as 99999 for a missing one.

Distances are measured from the median of a column's distinct values, in *spreads*: the median
distance of those values from it. So an indicator has no far values, however rare it is.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats

OUTLYING = 100.0  # spreads, from which a column's mean says little about the bulk of its values
TOO_FAR = 1e10  # spreads, from which rounding in one row's eta shows in the likelihood
_MOST_STRAYS = 0.1  # if more of the rows are too far, the rest are one value up to rounding


class Bulk(NamedTuple):
    """For each column, where most of its values lie."""

    median: Floats
    spread: Floats
    reach: Floats  # the distance of the farthest value


def bulk(columns: Floats, counts: Floats) -> Bulk:
    """`counts` are the observations that each row stands for."""
    found = Bulk(*np.zeros((3, len(columns))))
    for j, column in enumerate(columns):
        values = np.unique(column)
        median = values[(len(values) - 1) // 2]
        distances = np.sort(np.abs(values - median))
        spread = distances[len(values) // 2] or 1.0
        if counts[np.abs(column - median) / TOO_FAR > spread].sum() > _MOST_STRAYS * counts.sum():
            spread = distances[-1]
        found.median[j], found.spread[j] = median, spread
        found.reach[j] = distances[-1] / max(spread, distances[-1] / 1e300)
    return found
