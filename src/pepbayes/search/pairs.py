"""Pairs of correlated terms, which chains swap directly since either can stand for the other."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats, Ints

_LEAST_CORRELATION = 0.75
_PARTNERS = 3
_CELLS_A_BLOCK = 2**22


def correlated_pairs(columns: Floats, column_start: Ints) -> Ints:
    """Each term with its few closest partners, shape (pairs, 2), without a full p-by-p matrix.

    Args:
        columns: The free columns, centred (or any matrix with the same cross-products).
        column_start: Where each term's columns start, and last their number.
    """
    length = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    unit = (columns / length).astype(np.float32)
    term = np.repeat(np.arange(len(column_start) - 1), np.diff(column_start))
    step = max(1, _CELLS_A_BLOCK // max(len(term), 1))
    pairs = [np.empty((0, 2), np.int64)]
    for start in range(0, len(term), step):
        own = term[start : start + step]
        closeness = np.abs(unit[:, start : start + step].T @ unit)
        closeness[own[:, None] == term] = 0
        rows = np.flatnonzero(closeness.max(axis=1) >= _LEAST_CORRELATION)
        partners = np.argsort(-closeness[rows], axis=1, kind="stable")[:, :_PARTNERS]
        row, rank = np.nonzero(closeness[rows[:, None], partners] >= _LEAST_CORRELATION)
        pairs.append(np.column_stack([own[rows[row]], term[partners[row, rank]]]))
    return np.ascontiguousarray(np.unique(np.sort(np.vstack(pairs), axis=1), axis=0))
