"""Levels that new rows hold or that a formula names, checked against those of the fit."""

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.errors import DataError, FormulaError, listing, suggestion
from pepbayes.io.table import Labels, Level, Rows, match_levels

# A level is rare if it has fewer rows than either.
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.05


def code_levels(name: str, labels: Labels, known: list[Level], rows: Rows) -> Ints:
    """Each row's position among the levels of the fit; any other level is refused."""
    if labels.levels == known:
        return labels.codes.astype(np.intp, copy=False)
    codes = match_levels(labels.levels, known)[labels.codes]
    if (unseen := codes < 0).any():
        level = labels.levels[labels.codes[np.argmax(unseen)]]
        raise DataError(
            f"{name!r} has the level {level!r} in {rows.first(unseen)}, which the fit has not "
            f"seen.{suggestion(str(level), map(str, known))} Its levels are {listing(known)}."
        )
    return codes


def mostly_rare(labels: Labels) -> bool:
    """Whether the levels may name people or cases, so that a saved fit must not list them."""
    counts = np.bincount(labels.codes)
    rare = counts < max(_FEWEST_ROWS, _LEAST_SHARE * len(labels.codes))
    return bool(rare.mean() > 0.5)


def find_levels(name: str, wanted: list[Level], known: list[Level]) -> Ints:
    """The position of each level that a comparison names; one that no row has is refused."""
    positions = match_levels(wanted, known)
    if (absent := positions < 0).any():
        level = wanted[np.argmax(absent)]
        raise FormulaError(
            f"{name!r} is compared with {level!r}, which is not a level in the rows used."
            f"{suggestion(str(level), map(str, known))} Its levels are {listing(known)}."
        )
    return positions
