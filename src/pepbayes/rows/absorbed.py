"""Absorbed groups: the same fit as keeping their factor, with none of its columns."""

import numpy as np

from pepbayes.core.text import Remark
from pepbayes.design.structure import RowStructure
from pepbayes.linear import aliasing
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.rows.groups import GroupMeans
from pepbayes.space.model_space import ModelSpace


def dependencies(
    within: SufficientStatistics,
    total: SufficientStatistics,
    space: ModelSpace,
    structure: RowStructure,
) -> aliasing.Dependencies:
    """Those that hold within groups. A term's width is still the rank that it adds to all rows."""
    found = aliasing.find(within, space, within.n - within.absorbed, structure.absorb)
    if within.full_rank:
        return found
    ranks = aliasing.find(total, space, total.n).aliasing.ranks
    return found._replace(aliasing=found.aliasing._replace(ranks=ranks))


def note(structure: RowStructure, groups: GroupMeans) -> str:
    """What was absorbed."""
    single = np.count_nonzero(groups.single)
    return Remark(
        f"Absorbed a fixed effect for each {structure.absorb} ({len(groups.y):,} in all), so "
        "only variation within them counts. The intercept is their mean effect."
        + f" Those with a single row, here {single:,}, tell nothing of the terms."
        * bool(single)
    )
