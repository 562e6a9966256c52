"""Scores for the chains: any single flip in O(1), and an accepted one in O(k p).

Only the k rows of the swept cross-product matrix that belong to the model are kept, so nothing is
p by p. Cross-products lose digits when columns are nearly dependent or the fit nearly perfect. A
running bound on that loss sends such models to an orthogonal fit, and says when to start afresh.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.arrays import Floats, Ints
from pepbayes.gaussian.least_squares import Fitter, fit_columns, fitter
from pepbayes.gaussian.table import LOG_BF, Table, look_up
from pepbayes.jit import dot, hot_part, implements, kernel, part
from pepbayes.search import chain

MOST_COLUMNS_FOR_GRAM = 2000
_MOST_LOG_BF_ERROR = 1e-3  # of the bound; real errors are a thousand times smaller
_STEPS_BETWEEN_REBUILDS = 1000

SCORE, PROPOSED, DRIFT = range(3)


class Swept(NamedTuple):
    """The current model. "All columns" are the free ones, then y."""

    fitter: Fitter
    table: Table
    gram: Floats  # cross-products of all columns; empty when there are too many
    members: Ints  # the model's columns; the last entry is their number k
    place: Ints  # of each column among the members, or -1
    inverse: Floats  # (k, k): of the members' cross-products
    fits: Floats  # (k, all columns): coefficients on the members
    square: Floats  # of each column's residual
    with_y: Floats  # each column's residual times that of y
    row: Floats
    moved: Ints  # the columns of the last proposal: those to drop, then those to add
    small: Floats  # the swept matrix over those and y
    state: Floats  # at SCORE, PROPOSED and DRIFT, the rounding error in units of epsilon


def run(tested: Floats, gram: Floats, column_start: Ints, table: Table, leg: chain.Leg) -> None:
    """Run a stretch of a chain."""
    count, most, rules = len(tested), leg.rules.max_width, leg.rules
    widest_move = rules.width.max(initial=1) * (2 + np.diff(rules.parent_start).max(initial=0)) + 1
    scorer = Swept(
        fitter(tested, column_start, most),
        table,
        gram,
        members=np.zeros(most + 1, np.int64),
        place=np.full(count, -1),
        inverse=np.empty((most, most)),
        fits=np.empty((most, count)),
        square=np.empty(count),
        with_y=np.empty(count),
        row=np.empty(count),
        moved=np.empty(widest_move, np.int64),
        small=np.empty((widest_move, widest_move)),
        state=np.zeros(3),
    )
    _run(scorer, leg)


@kernel
def _run(s: Swept, leg: chain.Leg) -> None:
    _rebuild(s)
    chain.run_chain(s, leg)


@hot_part
def _cross(s: Swept, a: int, b: int) -> float:
    tested = s.fitter.tested
    return s.gram[a, b] if len(s.gram) else dot(tested[a], tested[b], tested.shape[1])


@hot_part
def _subtract(target: Floats, factor: float, source: Floats, length: int) -> None:
    for j in range(length):
        target[j] -= factor * source[j]


@part
def _update_residuals(s: Swept, row: Floats, factor: float) -> None:
    toward_y = factor * row[-1]
    for j in range(len(s.square)):
        s.square[j] += factor * row[j] * row[j]
    _subtract(s.with_y, -toward_y, row, len(row))


@part
def _add(s: Swept, column: int) -> None:
    k, count, row, new = s.members[-1], len(s.row), s.row, s.fits[s.members[-1]]
    for j in range(count):
        new[j] = _cross(s, column, j)
    for j in range(count):
        row[j] = new[j]
    for i in range(k):
        _subtract(row, new[s.members[i]], s.fits[i], count)
    inverse_pivot = 1 / max(row[column], 1e-16)
    _update_residuals(s, row, -inverse_pivot)
    for j in range(count):
        new[j] = row[j] * inverse_pivot
    for i in range(k):
        s.inverse[k, i] = s.inverse[i, k] = -s.fits[i, column] * inverse_pivot
    for i in range(k):
        share = s.fits[i, column]
        _subtract(s.inverse[i], share, s.inverse[k], k)
        _subtract(s.fits[i], share, new, count)
    s.inverse[k, k] = inverse_pivot
    s.members[k], s.place[column], s.members[-1] = column, k, k + 1


@part
def _drop(s: Swept, column: int) -> None:
    last, count, gone = s.members[-1] - 1, len(s.row), s.place[column]
    pivot = 1 / s.inverse[gone, gone]
    _update_residuals(s, s.fits[gone], pivot)
    for i in range(last + 1):
        if i != gone:
            share = s.inverse[i, gone] * pivot
            _subtract(s.fits[i], share, s.fits[gone], count)
            _subtract(s.inverse[i], share, s.inverse[gone], last + 1)
    for j in range(count):
        s.fits[gone, j] = s.fits[last, j]
    for j in range(last + 1):
        s.inverse[gone, j] = s.inverse[last, j]
    for i in range(last):
        s.inverse[i, gone] = s.inverse[i, last]
    s.members[gone], s.place[s.members[last]] = s.members[last], gone
    s.place[column], s.members[-1] = -1, last


@part
def _conditioning(s: Swept) -> float:
    trace = 1.0
    for i in range(s.members[-1]):
        trace += abs(s.inverse[i, i])
    return trace


@part
def _rebuild(s: Swept) -> None:
    k, y = s.members[-1], len(s.row) - 1
    for j in range(y + 1):
        s.square[j], s.with_y[j] = _cross(s, j, j), _cross(s, y, j)
    s.members[-1] = 0
    for i in range(k):
        _add(s, s.members[i])
    s.state[DRIFT] = _conditioning(s)


@hot_part
def _list_moved(s: Swept, terms: Ints, count: int) -> tuple[int, int]:
    """Fill s.moved; return how many columns are dropped, and how many are moved in all."""
    start, dropped, moved = s.fitter.column_start, 0, 0
    for t in range(count):
        for column in range(start[terms[t]], start[terms[t] + 1]):
            s.moved[moved] = column
            if s.place[column] >= 0:
                s.moved[moved], s.moved[dropped] = s.moved[dropped], column
                dropped += 1
            moved += 1
    return dropped, moved


@part
def _swept_entry(s: Swept, a: int, b: int) -> float:
    """An entry of the swept matrix, where b is a member only if a is."""
    if s.place[b] >= 0:
        return -s.inverse[s.place[a], s.place[b]]
    if s.place[a] >= 0:
        return s.fits[s.place[a], b]
    if a == b or b == len(s.row) - 1:
        return s.square[a] if a == b else s.with_y[a]
    entry = _cross(s, a, b)
    for i in range(s.members[-1]):
        entry -= _cross(s, a, s.members[i]) * s.fits[i, b]
    return entry


@part
def _sweep_moved(s: Swept, dropped: int, moved: int) -> tuple[float, float]:
    """The RSS ratio after the move, and the least pivot of an added column."""
    s.moved[moved], least = len(s.row) - 1, 1.0
    for a in range(moved + 1):
        for b in range(a, moved + 1):
            s.small[a, b] = _swept_entry(s, s.moved[a], s.moved[b])
    for c in range(moved):
        if c >= dropped:
            least = min(least, s.small[c, c])
        for a in range(c + 1, moved + 1):
            for b in range(a, moved + 1):
                s.small[a, b] -= s.small[c, a] * s.small[c, b] / s.small[c, c]
    return s.small[moved, moved], least


@part
def _fit_moved(s: Swept, dropped: int, moved: int) -> float:
    k = 0
    for i in range(s.members[-1]):
        s.fitter.columns[k] = s.members[i]
        stays = True
        for d in range(dropped):
            stays &= s.moved[d] != s.members[i]
        k += stays
    for a in range(dropped, moved):
        s.fitter.columns[k + a - dropped] = s.moved[a]
    return fit_columns(s.fitter, k + moved - dropped)


@implements(chain.propose, Swept)
def _propose(s: Swept, terms: Ints, count: int) -> float:
    dropped, moved = _list_moved(s, terms, count)
    column, now = s.moved[0], s.square[-1]
    if moved > 1:
        rho, pivot = _sweep_moved(s, dropped, moved)
    elif dropped:
        i = s.place[column]
        rho, pivot = now + s.fits[i, -1] ** 2 / s.inverse[i, i], 1.0
    else:
        pivot = s.square[column]
        rho = now - s.with_y[column] ** 2 / pivot
    error = 1e-16 * s.state[DRIFT] * (pivot + max(now, rho))  # of rho, times the pivot
    if not (pivot > 1e-12 and 0 < error < _MOST_LOG_BF_ERROR * s.table.layer * rho * pivot):
        rho = _fit_moved(s, dropped, moved)
    width = s.members[-1] + moved - 2 * dropped
    s.state[PROPOSED] = look_up(s.table, width, rho, LOG_BF) if rho >= 0 else -np.inf
    return s.state[PROPOSED]


@implements(chain.accept, Swept)
def _accept(s: Swept, terms: Ints, count: int) -> None:
    dropped, moved = _list_moved(s, terms, count)
    for a in range(moved):
        if a < dropped:
            _drop(s, s.moved[a])
        else:
            _add(s, s.moved[a])
    conditioning = _conditioning(s)
    s.state[SCORE] = s.state[PROPOSED]
    s.state[DRIFT] += conditioning
    if not s.state[DRIFT] < _STEPS_BETWEEN_REBUILDS * conditioning:
        _rebuild(s)


@implements(chain.settle, Swept)
def _settle(s: Swept, random: np.ndarray) -> float:
    return s.state[SCORE]
