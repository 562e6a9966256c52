"""Scores for the chains: any single flip in O(1), and an accepted one in O(k p).

Only the k rows of the swept cross-product matrix that belong to the model are kept, so nothing is
p by p. Cross-products lose digits when columns are nearly dependent or the fit nearly perfect. A
running bound on that loss sends such models to an orthogonal fit, and says when to start afresh.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, dot, implements, kernel
from pepbayes.core.lanes import LANES, load, store, zeros
from pepbayes.linear.least_squares import Fitter, Layout, fit_columns, fitter
from pepbayes.linear.table import LOG_BF, BayesFactorTable, look_up
from pepbayes.search import chain

_MOST_COLUMNS_FOR_GRAM = 2000
_MOST_LOG_BF_ERROR = 1e-3  # of the bound; real errors are a thousand times smaller
_STEPS_BETWEEN_REBUILDS = 1000
_MOST_SWEPT_AT_ONCE = 32  # columns; a larger move is fitted afresh

SCORE, PROPOSED, DRIFT = range(3)
DIAGONAL, WITH_Y, WORK, MEMBERS = range(4)


class Swept(NamedTuple):
    """The cross-products of the free columns and y, swept on the model's columns, its members.

    Between two members an entry is minus that of their inverse; between a member and another
    column, a regression coefficient; between two others, the product of their residuals.
    Rows are padded to whole `Lanes`.
    """

    fitter: Fitter
    table: Any  # a `BayesFactorTable`, if this is the chain's scorer itself
    gram: Floats  # the matrix before any sweep; empty when it would be too large
    members: Ints  # the last entry is their number
    place: Ints  # of each column among the members, or -1; y is last
    rows: Floats  # DIAGONAL, WITH_Y, work space, and from MEMBERS on the members' own
    moved: Ints  # the columns of the last proposal: those to drop, then those to add
    small: Floats  # the swept matrix over those and y
    state: Floats  # at SCORE, PROPOSED and DRIFT, the rounding error in units of epsilon


def gram_matrix(tested: Floats) -> Floats:
    """`Swept.gram`."""
    if len(tested) > _MOST_COLUMNS_FOR_GRAM:
        return np.empty((0, 0))
    return np.pad(tested @ tested.T, ((0, 0), (0, -len(tested) % LANES)))


def swept(layout: Layout, gram: Floats, table: Any, most: int, *stack: int) -> Swept:
    """At the empty model. With `stack`, what changes has that first axis, for several matrices."""
    p = len(layout.tested)
    blocks = -(-p // LANES)
    rows = zeros(math.prod(stack) * (MEMBERS + most) * blocks)
    return Swept(
        fitter(layout, most),
        table,
        gram,
        members=np.zeros((*stack, most + 1), np.int64),
        place=np.full((*stack, p), -1),
        rows=rows.reshape(*stack, -1, blocks * LANES),
        moved=np.empty(p, np.int64),
        small=np.empty((_MOST_SWEPT_AT_ONCE + 1, _MOST_SWEPT_AT_ONCE + 1)),
        state=np.zeros((*stack, 3)),
    )


def run(layout: Layout, gram: Floats, table: BayesFactorTable, leg: chain.Leg) -> None:
    """Run a stretch of a chain."""
    _run(swept(layout, gram, table, leg.rules.max_width), leg)


@kernel
def _run(s: Swept, leg: chain.Leg) -> None:
    rebuild(s)
    chain.run_chain(s, leg)


@compiled(inline="always")
def _cross(s: Swept, a: int, b: int) -> float:
    tested = s.fitter.layout.tested
    return s.gram[a, b] if len(s.gram) else dot(tested[a], tested[b], tested.shape[1])


@compiled(inline="always")
def _copy(target: Floats, source: Floats, factor: float) -> None:
    for block in range(len(target) // LANES):
        store(target, block, factor * load(source, block))


@compiled(inline="always")
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    for block in range(len(target) // LANES):
        store(target, block, load(target, block) - factor * load(source, block))


@compiled()
def _sweep(s: Swept, column: int) -> None:
    """Add a column to the model, or drop a member."""
    k, place, y = s.members[-1], s.place[column], len(s.place) - 1
    row, diagonal, with_y = s.rows[WORK], s.rows[DIAGONAL], s.rows[WITH_Y]
    if place < 0:
        crosses = s.gram[column] if len(s.gram) else s.rows[MEMBERS + k]
        if not len(s.gram):
            for j in range(y + 1):
                crosses[j] = _cross(s, column, j)
        _copy(row, crosses, 1.0)
        for i in range(k):
            _subtract(row, crosses[s.members[i]], s.rows[MEMBERS + i])
        for i in range(k):
            row[s.members[i]] = s.rows[MEMBERS + i, column]
        sign, inverse = 1.0, 1 / max(row[column], 1e-16)
    else:
        k -= 1
        _copy(row, s.rows[MEMBERS + place], 1.0)
        _copy(s.rows[MEMBERS + place], s.rows[MEMBERS + k], 1.0)
        s.members[place], s.place[s.members[k]] = s.members[k], place
        sign, inverse = -1.0, 1 / row[column]
    for i in range(k):
        share = row[s.members[i]] * inverse
        _subtract(s.rows[MEMBERS + i], share, row)
        s.rows[MEMBERS + i, column] = sign * share
    for block in range(len(row) // LANES):
        store(
            diagonal, block, load(diagonal, block) - inverse * load(row, block) * load(row, block)
        )
    _subtract(with_y, row[y] * inverse, row)
    diagonal[column], with_y[column] = -inverse, sign * row[y] * inverse
    if place < 0:
        _copy(s.rows[MEMBERS + k], row, inverse)
        s.rows[MEMBERS + k, column], s.members[k] = -inverse, column
    s.place[column], s.members[-1] = k if place < 0 else -1, k + (place < 0)


@compiled(inline="always")
def _conditioning(s: Swept) -> float:
    trace = 1.0
    for i in range(s.members[-1]):
        trace += abs(s.rows[DIAGONAL, s.members[i]])
    return trace


@compiled()
def rebuild(s: Swept) -> None:
    """Start afresh, and sweep the members in."""
    k, y = s.members[-1], len(s.place) - 1
    for j in range(y + 1):
        s.rows[DIAGONAL, j], s.rows[WITH_Y, j], s.place[j] = _cross(s, j, j), _cross(s, y, j), -1
    s.members[-1] = 0
    for i in range(k):
        _sweep(s, s.members[i])
    s.state[DRIFT] = _conditioning(s)


@compiled(inline="always")
def _list_moved(s: Swept, terms: Ints, count: int) -> tuple[int, int]:
    """Fill s.moved; return how many columns are dropped, and how many are moved in all."""
    start, dropped, moved = s.fitter.layout.column_start, 0, 0
    for t in range(count):
        for column in range(start[terms[t]], start[terms[t] + 1]):
            s.moved[moved] = column
            if s.place[column] >= 0:
                s.moved[moved], s.moved[dropped] = s.moved[dropped], column
                dropped += 1
            moved += 1
    return dropped, moved


@compiled(inline="always")
def _swept_entry(s: Swept, a: int, b: int) -> float:
    """An entry of the swept matrix, where b is a member only if a is."""
    if a == b or b == len(s.place) - 1:
        return s.rows[DIAGONAL if a == b else WITH_Y, a]
    if s.place[a] >= 0:
        return s.rows[MEMBERS + s.place[a], b]
    entry = _cross(s, a, b)
    for i in range(s.members[-1]):
        entry -= _cross(s, a, s.members[i]) * s.rows[MEMBERS + i, b]
    return entry


@compiled()
def _sweep_moved(s: Swept, dropped: int, moved: int) -> tuple[float, float]:
    """The RSS ratio after the move, and the least pivot of an added column."""
    s.moved[moved], least = len(s.place) - 1, 1.0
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


@compiled()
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
    rank, rho = fit_columns(s.fitter, k + moved - dropped)
    return rho if rank == k + moved - dropped else np.nan


@compiled(inline="always")
def ratio_after(s: Swept, terms: Ints, count: int) -> tuple[int, int, float]:
    """`_list_moved`, and the RSS ratio after the move: NaN where rounding may have spoilt it."""
    dropped, moved = _list_moved(s, terms, count)
    now = s.rows[DIAGONAL, len(s.place) - 1]
    if moved > _MOST_SWEPT_AT_ONCE:
        rho, pivot = np.nan, 0.0
    elif moved > 1:
        rho, pivot = _sweep_moved(s, dropped, moved)
    else:
        diagonal, with_y = s.rows[DIAGONAL, s.moved[0]], s.rows[WITH_Y, s.moved[0]]
        rho, pivot = now - with_y * with_y / diagonal, 1.0 if dropped else diagonal
    error = 1e-16 * s.state[DRIFT] * (pivot + max(now, rho))  # of rho, times the pivot
    reliable = pivot > 1e-12 and 0 < s.table.n * error < _MOST_LOG_BF_ERROR * rho * pivot
    return dropped, moved, rho if reliable else np.nan


@implements(chain.propose, Swept)
def _propose(s: Swept, terms: Ints, count: int) -> float:
    dropped, moved, rho = ratio_after(s, terms, count)
    if not rho >= 0:
        rho = _fit_moved(s, dropped, moved)
    width = s.members[-1] + moved - 2 * dropped
    s.state[PROPOSED] = look_up(s.table, width, rho, LOG_BF) if rho >= 0 else -np.inf
    return s.state[PROPOSED]


@implements(chain.accept, Swept)
def move(s: Swept, terms: Ints, count: int) -> None:
    """Sweep the columns of terms[:count] in or out."""
    for a in range(_list_moved(s, terms, count)[1]):
        _sweep(s, s.moved[a])
    conditioning = _conditioning(s)
    s.state[SCORE] = s.state[PROPOSED]
    s.state[DRIFT] += conditioning
    if not s.state[DRIFT] < _STEPS_BETWEEN_REBUILDS * conditioning:
        rebuild(s)


@implements(chain.settle, Swept)
def _settle(s: Swept, random: np.ndarray) -> float:
    return s.state[SCORE]
