"""Pairs and groups of correlated terms, which chains swap since one can stand for another."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.space.models import Models, from_lists

_LEAST_CORRELATION = 0.75
_PARTNERS = 3
_CELLS_A_BLOCK = 2**22
_LEAST_IN_A_GROUP = 0.6  # correlation with its leader; a rival outside the group is slow to weigh
_LARGEST_GROUP = 32
_LEAST_GROUP_INCLUSION = 0.05
_MOST_LEADERS = 256


def _unit(columns: Floats, column_start: Ints) -> tuple[Floats, Ints]:
    """The columns at length 1, and the term of each."""
    length = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    term = np.repeat(np.arange(len(column_start) - 1), np.diff(column_start))
    return (columns / length).astype(np.float32), term


def correlated_pairs(columns: Floats, column_start: Ints) -> Ints:
    """Each term with its few closest partners, shape (pairs, 2), without a full p-by-p matrix.

    Args:
        columns: The free columns, centred (or any matrix with the same cross-products).
        column_start: Where each term's columns start, and last their number.
    """
    unit, term = _unit(columns, column_start)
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


def correlated_groups(columns: Floats, column_start: Ints, inclusion: Floats) -> Models:
    """Disjoint groups, each of a probable term and those closest to it."""
    unit, term = _unit(columns, column_start)
    leaders = np.argsort(-inclusion, kind="stable")[:_MOST_LEADERS]
    leaders = leaders[inclusion[leaders] > _LEAST_GROUP_INCLUSION / 10]
    closeness = np.abs(unit[:, column_start[leaders]].T @ unit)
    free = np.diff(column_start)[term] == 1  # wider terms seldom stand for each other
    groups = []
    for first, own in zip(column_start[leaders], closeness, strict=True):
        near = np.flatnonzero(free & (own >= _LEAST_IN_A_GROUP) & free[first])
        near = near[np.argsort(-own[near], kind="stable")[:_LARGEST_GROUP]]
        if len(near) > 1 and inclusion[term[near]].sum() >= _LEAST_GROUP_INCLUSION:
            groups.append(term[near].tolist())
            free[near] = False
    return from_lists(groups)
