"""The one rule for when columns count as linearly dependent."""

import numpy as np

from pepbayes.core.arrays import Floats

# A centred column of length 1 depends on others if its residual's squared length is below this.
LEAST_PIVOT = 1e-14


def triangular_factor(matrix: Floats) -> Floats:
    """R in the matrix's QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def less_first_rows(x: Floats, group: np.ndarray) -> Floats:
    """Of x, (columns, rows): each row less its group's first, so constants leave exact zeros."""
    _, first, member = np.unique(group, return_index=True, return_inverse=True)
    return x - x[:, first[member]]


def independent_columns(columns: Floats, centre: bool = False) -> list[int]:
    """The columns outside the span of those before them, and of a constant if `centre`."""
    work = np.asfortranarray(columns / np.abs(columns).max(axis=0, initial=1e-300))
    # A column far from zero is known only to the rounding of its values, whatever its spread.
    rounding = 8 * np.finfo(float).eps * np.linalg.norm(work, axis=0)
    for _ in range(2 * centre):
        work -= work.mean(axis=0)
    least = np.sqrt(LEAST_PIVOT) * np.linalg.norm(work, axis=0) + rounding
    rows, count = work.shape
    if count <= rows and (np.abs(np.diag(triangular_factor(work))) > 1e3 * least).all():
        return list(range(count))
    kept: list[int] = []
    blur = np.zeros(count)  # how far rounding may have turned each direction found
    for j in range(count):
        basis, column = work[:, : len(kept)], work[:, j].copy()
        along = basis.T @ column
        column -= basis @ along
        column -= basis @ (basis.T @ column)  # Gram-Schmidt needs a second pass
        left = np.linalg.norm(column)
        if left > least[j] + np.abs(along) @ blur[: len(kept)]:
            work[:, len(kept)], blur[len(kept)] = column / left, rounding[j] / left
            kept.append(j)
        if len(kept) == rows - centre:
            break
    return kept


def dependencies(columns: Floats) -> dict[int, Floats]:
    """For each centred column that earlier ones determine: its coefficients on all the columns.

    The search ends once the rows are used up, since from there on every column depends on all the
    others.
    """
    kept = independent_columns(columns)
    end = kept[-1] if len(kept) == len(columns) > 0 else columns.shape[1]
    if not (dependent := sorted(set(range(end)).difference(kept))):
        return {}
    length, kept = (
        np.linalg.norm(columns[:, :end], axis=0).clip(1e-300),
        [j for j in kept if j < end],
    )
    unit = columns[:, :end] / length
    shares = np.linalg.lstsq(unit[:, kept], unit[:, dependent])[0].T
    coefficients = np.zeros((len(dependent), end))
    coefficients[:, kept] = (
        shares * (np.abs(shares) > 1e-9) / length[kept] * length[dependent, None]
    )
    return dict(zip(dependent, coefficients, strict=True))
