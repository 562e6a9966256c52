"""When columns count as linearly dependent, and naming those that are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.errors import listing

# A centred column of length 1 depends on others if its residual's squared length is below this.
LEAST_PIVOT = 1e-14


def dependent_sets(columns: Floats, least_pivot: float = LEAST_PIVOT) -> list[list[int]]:
    """For each centred column that earlier ones determine: those that it needs, then itself.

    With more columns than rows the search ends once the rows are used up, since from there on
    every column depends on all the others.
    """
    unit = columns / np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    rows, count = unit.shape
    if rows >= count and (np.diag(np.linalg.qr(unit, mode="r")) ** 2 >= least_pivot).all():
        return []
    basis = np.zeros((min(rows, count), rows))
    independent: list[int] = []
    sets = []
    for j, column in enumerate(unit.T):
        if count >= rows and len(independent) >= rows - 1:
            break
        known = basis[: len(independent)]
        residual = column - (known @ column) @ known
        residual -= (known @ residual) @ known
        if residual @ residual >= least_pivot:
            basis[len(independent)] = residual / np.linalg.norm(residual)
            independent.append(j)
        else:
            shares = np.linalg.solve(known @ unit[:, independent], known @ column)
            sets.append([independent[i] for i in np.flatnonzero(np.abs(shares) > 1e-6)] + [j])
    return sets


def dependency_note(
    columns: Floats, names: Sequence[str], least_pivot: float = LEAST_PIVOT
) -> str | None:
    """A note naming the linearly dependent ones among centred columns, if there are any."""
    found = dependent_sets(columns, least_pivot)
    sets = [listing([names[j] for j in members]) for members in found]
    if not sets:
        return None
    more = f"; and {len(sets) - 5} more sets" if len(sets) > 5 else ""
    return (
        f"These columns are linearly dependent: {'; '.join(sets[:5])}{more}. "
        "A model that holds a whole such set is rank deficient and has probability 0."
    )
