"""Linear dependencies among the design's columns: what they drop, rule out and cannot predict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.rank import LEAST_PIVOT, dependencies, independent_columns
from pepbayes.errors import listing
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.space.model_space import Aliasing, ModelSpace

_MOST_NOTES = 5
_NEEDED = 1e-6  # a column's least share in a relation, for it to be named


class Dependencies(NamedTuple):
    """Each relation is a row r, with r @ [1, x] = 0 in every fitted row x, in units of one SD."""

    aliasing: Aliasing
    relations: sparse.csr_array
    notes: list[str]


def outside_span(relations: sparse.csr_array, x: Floats, columns: Sequence[int] | None) -> Bools:
    """The rows that break a relation; with `columns`, one among those columns alone."""
    if columns is not None:
        others = np.setdiff1d(np.arange(1, relations.shape[1]), np.add(columns, 1))
        relations = relations[np.diff(relations[:, others].indptr) == 0]
    used = np.unique(np.append(relations.indices, 0))
    values = np.column_stack([np.ones(len(x)), x[:, used[1:] - 1]]).T
    rounding = 1e-12 * (abs(relations[:, used]) @ np.abs(values))
    return (np.abs(relations[:, used] @ values) > 1e-4 + rounding).any(axis=0)


def find(
    statistics: SufficientStatistics, space: ModelSpace, n: int, within: str | None = None
) -> Dependencies:
    """From the statistics of `space.columns`, in a space without aliasing, for n rows.

    `within` names any groups, such as strata, whose means were taken from the rows.
    """
    terms, p = space.terms, len(space.columns)
    if statistics.full_rank:
        return Dependencies(Aliasing(), sparse.csr_array((0, 1 + p)), [])
    back = np.argsort(space.columns)
    x, sd = (statistics.factor[1:, 1:-1] * statistics.varies)[:, back], statistics.column_sd[back]
    ranks = [_added(x, j, space.parts[j], space).size for j in range(len(terms))]
    width = [max(ranks[i] for i in (j, *space.parts[j])) for j in range(len(terms))]
    # A column gives way to those of kept terms, then of narrower terms, then of earlier ones.
    kept = set(space.kept)
    order = sorted(
        range(len(terms)), key=lambda j: (j not in kept, width[j], len(terms[j].factors), j)
    )
    dropped = _always_dropped(x, space, order[: len(kept)])

    columns = _columns(space, order)
    term_of = np.repeat(order, [len(terms[j].columns) for j in order])
    tall = p < n
    if not tall:  # only so many can be searched, and dependencies mostly involve the wide terms
        searched = np.sort(np.argsort(-np.take(width, term_of), kind="stable")[: n - 2])
        columns, term_of = columns[searched], term_of[searched]
    found = dependencies(np.pad(x[:, columns], ((0, 1), (0, 0))))
    rows = np.zeros((len(found), 1 + p))
    involved: dict[tuple[int, ...], list[int]] = {}
    for row, (j, coefficients) in zip(rows, found.items(), strict=True):
        row[1 + columns[: len(coefficients)]], row[1 + columns[j]] = coefficients, -1
        row /= sd[columns[j]] if x[:, columns[j]].any() else 1
        others = set(term_of[np.abs(row[1 + columns]) * sd[columns] > _NEEDED]) - {term_of[j]}
        involved.setdefault((term_of[j], *sorted(others)), []).append(columns[j])
    rows[:, 0] = -rows[:, 1:] @ statistics.means[back]
    if not tall:
        rows = rows[np.count_nonzero(rows, axis=1) < n / 2]

    remaining = {key: set(own) - dropped for key, own in involved.items()}
    tangled = {j for key, own in remaining.items() if own for j in key} if tall else order
    parents = {i for parts in space.parts for i in parts} if space.heredity else set()
    by_rank = any(width[j] > 1 or j in parents for j in tangled if j not in kept)
    spare = sum(map(len, remaining.values())) * by_rank
    aliasing = Aliasing(tuple(sorted(map(int, dropped))), tuple(ranks), spare, by_rank)
    notes = _notes(space, involved, dropped, width, within)
    return Dependencies(aliasing, sparse.csr_array(rows), notes)


def _columns(space: ModelSpace, terms: Sequence[int]) -> Ints:
    return np.array([column for j in terms for column in space.terms[j].columns], np.int64)


def _added(x: Floats, term: int, before: Sequence[int], space: ModelSpace) -> Ints:
    """The term's columns that add to those of the terms before it."""
    columns = _columns(space, [*before, term])
    if len(columns) == 1:
        return columns[x[:, columns].any(axis=0)]
    first = len(columns) - len(space.terms[term].columns)
    return columns[[at for at in independent_columns(x[:, columns]) if at >= first]]


def _always_dropped(x: Floats, space: ModelSpace, kept: Sequence[int]) -> set[int]:
    """The columns that the kept terms determine, with their own term's parents and columns."""
    columns = _columns(space, kept)
    useful = set(columns[independent_columns(x[:, columns])])
    basis = np.linalg.qr(x[:, sorted(useful)])[0]
    rest = x - basis @ (basis.T @ x)
    rest *= (rest**2).sum(axis=0) >= LEAST_PIVOT * (x**2).sum(axis=0)
    for j, parents in zip(space.free, space.parents, strict=True):
        useful.update(_added(rest, j, [space.free[i] for i in parents], space))
    return set(range(x.shape[1])) - useful


def _notes(
    space: ModelSpace,
    involved: dict[tuple[int, ...], list[int]],
    dropped: set[int],
    width: list[int],
    within: str | None,
) -> list[str]:
    """`involved` has the dependent columns by their term, followed by the terms that they need."""
    terms, sets = space.terms, []
    notes: list[str] = []
    by_term: dict[int, tuple[set[int], list[int]]] = {}
    for (j, *others), columns in involved.items():
        if all(width[i] == 1 for i in (j, *others)) and dropped.isdisjoint(columns):
            sets.append(listing([terms[i].name for i in sorted({j, *others} - set(space.kept))]))
        else:
            needs, own = by_term.setdefault(j, (set(), []))
            needs.update(others)
            own += columns
    for j in space.free:
        if dropped.issuperset(terms[j].columns):
            by_term.setdefault(j, (set(space.kept), list(terms[j].columns)))
    for j, (needs, own) in by_term.items():
        name, rest = terms[j].name, listing([terms[i].name for i in sorted(needs)])
        if dropped.issuperset(terms[j].columns):
            cause = f"it lies within the span of {rest}" if rest else "it is constant"
            cause += f"{',' * bool(rest)} within each {within}" * bool(within)
            notes.insert(0, f"{name} is not estimable: {cause}.")
            continue
        covers = len(needs) == 1 and len(own) == len(terms[min(needs)].columns) < width[j]
        overlap = f"covers {rest}" if covers else f"overlaps {rest or within or 'the intercept'}"
        notes.append(
            f"{name} {overlap}, so models are scored by their rank. Where both are in, the "
            f"coefficients depend on a choice: {name} has 0 for {len(own):,} of its "
            f"{len(terms[j].columns):,} columns."
        )
    more = [f"{len(notes) - _MOST_NOTES:,} more terms overlap others."] * (len(notes) > _MOST_NOTES)
    notes = notes[:_MOST_NOTES] + more
    if sets:
        extra = f"; and {len(sets) - _MOST_NOTES} more sets" * (len(sets) > _MOST_NOTES)
        notes.append(
            f"These terms are linearly dependent: {'; '.join(sets[:_MOST_NOTES])}{extra}. A model "
            "that holds a whole such set has probability 0, since one of them adds nothing."
        )
    return notes
