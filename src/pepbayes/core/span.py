"""Which columns add to the space that others span."""

import numpy as np

from pepbayes.core.arrays import Floats

TOLERANCE = 1e-9  # of a column's spread: what is left beyond that is more than rounding


def new_directions(columns: Floats, centre: bool) -> list[int]:
    """The columns outside the span of those before them, and of a constant if `centre`."""
    size = np.abs(columns).max(axis=0, initial=0.0)
    work = np.asfortranarray(columns / np.where(size > 0, size, 1.0))
    # A column far from zero is known only to the rounding of its values, whatever its spread.
    rounding = 8 * np.finfo(float).eps * np.linalg.norm(work, axis=0)
    if centre:
        work -= work.mean(axis=0)
        work -= work.mean(axis=0)
    spread = np.linalg.norm(work, axis=0)
    kept: list[int] = []
    blur = np.zeros(work.shape[1])  # how far rounding may have turned each direction found
    for j in range(work.shape[1]):
        basis, column = work[:, : len(kept)], work[:, j].copy()
        along = basis.T @ column
        column -= basis @ along
        column -= basis @ (basis.T @ column)  # Gram-Schmidt needs a second pass
        left = np.linalg.norm(column)
        if left > TOLERANCE * spread[j] + rounding[j] + np.abs(along) @ blur[: len(kept)]:
            work[:, len(kept)], blur[len(kept)] = column / left, rounding[j] / left
            kept.append(j)
    return kept
