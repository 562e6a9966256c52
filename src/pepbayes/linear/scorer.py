"""Scores for the chains: the flip of one column in O(1), and an accepted one in O(k p).

Only the k rows of the swept cross-product matrix that belong to the model are kept, so nothing is
p by p. Cross-products lose digits when columns are nearly dependent or the fit nearly perfect. A
running bound on that loss sends such models to an orthogonal fit, and says when to start afresh.
Where all the columns are alike, as in spectra, the bound is far too large. So each fresh start
measures the loss, and the bound is scaled to that until the conditioning gets much worse.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, dot, implements, kernel
from pepbayes.core.lanes import LANES, load, store, zeros
from pepbayes.linear.least_squares import Fitter, Layout, fitter, refit_columns
from pepbayes.linear.table import LOG_BF, BayesFactorTable, look_up
from pepbayes.search import chain, scoring

_MOST_COLUMNS_FOR_GRAM = 2000
_MOST_LOG_BF_ERROR = 1e-3  # of the bound; real errors are a thousand times smaller
_DELICATE = 1e3  # conditioning
_MARGIN = 30  # of the scaled bound over the largest loss measured
_MOST_SWEPT_AT_ONCE = 32  # columns; a larger move is fitted afresh

SCORE, PROPOSED, DRIFT, SCALE, MEASURED_AT, FITTED, FALLBACKS = range(7)
DIAGONAL, WITH_Y, WORK, OLD_DIAGONAL, OLD_WITH_Y, MEMBERS = range(6)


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
    member_rows: Ints  # MEMBERS, MEMBERS + 1, ...
    shares: Floats  # work space, by member
    moved: Ints  # the columns of the last proposal: those to drop, then those to add
    small: Floats  # the swept matrix over those and y
    # At DRIFT, the bound in units of epsilon; at SCALE, what multiplies it; at MEASURED_AT, the
    # conditioning at which that was found; at FITTED, the rank of the last orthogonal fit; at
    # FALLBACKS, the number of those since the last fresh start, which they bring forward.
    state: Floats
    cost: Floats  # the leg's


def gram_matrix(tested: Floats) -> Floats:
    """`Swept.gram`."""
    if len(tested) > _MOST_COLUMNS_FOR_GRAM:
        return np.empty((0, 0))
    return np.pad(tested @ tested.T, ((0, 0), (0, -len(tested) % LANES)))


def swept(layout: Layout, gram: Floats, table: Any, leg: chain.Leg, *stack: int) -> Swept:
    """At the empty model. With `stack`, what changes has that first axis, for several matrices."""
    p, most = len(layout.tested), leg.rules.max_width
    blocks = -(-p // LANES)
    rows = zeros(math.prod(stack) * (MEMBERS + most) * blocks)
    return Swept(
        fitter(layout, most),
        table,
        gram,
        members=np.zeros((*stack, most + 1), np.int64),
        place=np.full((*stack, p), -1),
        rows=rows.reshape(*stack, -1, blocks * LANES),
        member_rows=MEMBERS + np.arange(most),
        shares=np.empty(most + 1),
        moved=np.empty(p, np.int64),
        small=np.empty((_MOST_SWEPT_AT_ONCE + 1, _MOST_SWEPT_AT_ONCE + 1)),
        state=np.zeros((*stack, 7)),
        cost=leg.cost,
    )


def run(layout: Layout, gram: Floats, table: BayesFactorTable, leg: chain.Leg) -> None:
    """Run a stretch of a chain."""
    _run(swept(layout, gram, table, leg), leg)


@kernel
def _run(s: Swept, leg: chain.Leg) -> None:
    rebuild(s)
    chain.run_chain(s, leg)


@compiled(inline=True)
def _cross(s: Swept, a: int, b: int) -> float:
    tested = s.fitter.layout.tested
    return s.gram[a, b] if len(s.gram) else dot(tested[a], tested[b], tested.shape[1])


@compiled()
def _copy(target: Floats, source: Floats, factor: float) -> None:
    for block in range(len(target) // LANES):
        store(target, block, factor * load(source, block))


@compiled()
def _subtract_rows(target: Floats, shares: Floats, matrix: Floats, rows: Ints, count: int) -> None:
    """target -= sum of shares[i] matrix[rows[i]] over i < count"""
    blocks = len(target) // LANES
    for block in range(blocks):
        total = load(target, block)
        for i in range(count):
            total = total - shares[i] * load(matrix, rows[i] * blocks + block)
        store(target, block, total)


@compiled()
def _fill_residual_row(s: Swept, column: int) -> None:
    """Put in the WORK row the entries of a column that is not a member."""
    k, members, rows, shares, row = s.members[-1], s.members, s.rows, s.shares, s.rows[WORK]
    if len(s.gram):
        _copy(row, s.gram[column], 1.0)
    else:
        s.cost[chain.SECONDS] += 2e-10 * s.fitter.layout.tested.size
        for j in range(len(s.place)):
            row[j] = _cross(s, column, j)
    if _is_delicate(s):
        for i in range(k):
            shares[i] = rows[MEMBERS + i, column]
        _subtract_rows(row, shares, s.gram, members, k)
    for i in range(k):
        shares[i] = row[members[i]]
    _subtract_rows(row, shares, rows, s.member_rows, k)
    for i in range(k):
        row[members[i]] = rows[MEMBERS + i, column]


@compiled()
def _sweep(s: Swept, column: int) -> None:
    """Add a column to the model, or drop a member."""
    k, place, y = s.members[-1], s.place[column], len(s.place) - 1
    members, rows, shares, row = s.members, s.rows, s.shares, s.rows[WORK]
    s.cost[chain.SECONDS] += 1.5e-10 * (y + 20) * (k + 3)
    if place < 0:
        _fill_residual_row(s, column)
        sign, inverse = 1.0, 1 / (row[column] if row[column] > 1e-16 else 1e-16)
    else:
        k -= 1
        _copy(row, rows[MEMBERS + place], 1.0)
        _copy(rows[MEMBERS + place], rows[MEMBERS + k], 1.0)
        members[place], s.place[members[k]] = members[k], place
        sign, inverse = -1.0, 1 / row[column]
    shares[k] = row[y] * inverse
    for i in range(k):
        shares[i] = row[members[i]] * inverse
    blocks = len(row) // LANES
    for block in range(blocks):
        own, at = load(row, block), DIAGONAL * blocks + block
        store(rows, at, load(rows, at) - inverse * own * own)
        at = WITH_Y * blocks + block
        store(rows, at, load(rows, at) - shares[k] * own)
        for i in range(k):
            at = (MEMBERS + i) * blocks + block
            store(rows, at, load(rows, at) - shares[i] * own)
    for i in range(k):
        rows[MEMBERS + i, column] = sign * shares[i]
    rows[DIAGONAL, column], rows[WITH_Y, column] = -inverse, sign * shares[k]
    if place < 0:
        _copy(rows[MEMBERS + k], row, inverse)
        rows[MEMBERS + k, column], members[k] = -inverse, column
    s.place[column], members[-1] = k if place < 0 else -1, k + (place < 0)


@compiled(inline=True)
def _conditioning(s: Swept) -> float:
    trace = 1.0
    for i in range(s.members[-1]):
        trace += abs(s.rows[DIAGONAL, s.members[i]])
    return trace


@compiled()
def _is_delicate(s: Swept) -> bool:
    """Whether to take both columns' fits from their product, which squares those fits' errors."""
    return len(s.gram) > 0 and _conditioning(s) > _DELICATE


@compiled()
def _fill_residual_products(s: Swept, a: int, moved: int) -> None:
    """Fill s.small[a, a + 1 : moved], which are between columns that are not members."""
    k, members, rows, shares = s.members[-1], s.members, s.rows[MEMBERS:], s.shares
    own, delicate = s.moved[a], _is_delicate(s)
    for i in range(k):
        shares[i] = _cross(s, own, members[i])
    for m in range(k if delicate else 0):
        for i in range(k):
            shares[i] -= rows[m, own] * s.gram[members[m], members[i]]
    for b in range(a + 1, moved):
        other = s.moved[b]
        entry = _cross(s, own, other)
        for i in range(k):
            entry -= shares[i] * rows[i, other]
            if delicate:
                entry -= rows[i, own] * s.gram[other, members[i]]
        s.small[a, b] = entry


@compiled()
def rebuild(s: Swept) -> None:
    """Start afresh, and sweep the members in."""
    k, y = s.members[-1], len(s.place) - 1
    for j in range(y + 1):
        s.rows[DIAGONAL, j], s.rows[WITH_Y, j], s.place[j] = _cross(s, j, j), _cross(s, y, j), -1
    s.members[-1] = 0
    for i in range(k):
        _sweep(s, s.members[i])
    s.state[DRIFT], s.state[SCALE], s.state[FALLBACKS] = _conditioning(s), 1.0, 0


@compiled(inline=True)
def _steps_between_rebuilds(s: Swept) -> int:
    return 40 + 4 * s.members[-1]


@compiled()
def _measure_and_rebuild(s: Swept) -> None:
    bound, loss = 1e-16 * s.state[DRIFT], 1e-16
    _copy(s.rows[OLD_DIAGONAL], s.rows[DIAGONAL], 1.0)
    _copy(s.rows[OLD_WITH_Y], s.rows[WITH_Y], 1.0)
    rebuild(s)
    diagonal, y = s.rows[DIAGONAL], len(s.place) - 1
    of_rho = abs(diagonal[y] - s.rows[OLD_DIAGONAL, y])
    for j in range(y):
        if s.place[j] < 0:  # what each entry's loss would do to rho, in the units of `ratio_after`
            share = min(abs(diagonal[j] / diagonal[y]), 1.0)
            own = 2 * math.sqrt(share) * abs(s.rows[WITH_Y, j] - s.rows[OLD_WITH_Y, j])
            loss = max(loss, abs(diagonal[j] - s.rows[OLD_DIAGONAL, j]) + own + share * of_rho)
    # A bound that one passing model has swollen says nothing of the usual loss.
    usual = 2e-16 * s.state[DRIFT] * _steps_between_rebuilds(s)
    s.state[SCALE] = min(1.0, _MARGIN * loss / min(bound, usual))
    s.state[MEASURED_AT] = s.state[DRIFT]


@compiled(inline=True)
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


@compiled()
def _sweep_moved(s: Swept, dropped: int, moved: int) -> float:
    """The RSS ratio after a move of several columns."""
    if moved > _MOST_SWEPT_AT_ONCE:
        return np.nan
    small, rows, least = s.small, s.rows, 1.0
    small[moved, moved] = rows[DIAGONAL, len(s.place) - 1]
    for a in range(moved):
        column = s.moved[a]
        small[a, a], small[a, moved] = rows[DIAGONAL, column], rows[WITH_Y, column]
        if a < dropped:
            for b in range(a + 1, moved):
                small[a, b] = rows[MEMBERS + s.place[column], s.moved[b]]
        elif a + 1 < moved:
            _fill_residual_products(s, a, moved)
    for c in range(moved):
        if c >= dropped:
            least = min(least, small[c, c])
        for a in range(c + 1, moved + 1):
            share = small[c, a] / small[c, c]
            for b in range(a, moved + 1):
                small[a, b] -= share * small[c, b]
    return _checked(s, small[moved, moved], least)


@compiled()
def _fit_moved(s: Swept, dropped: int, moved: int) -> float:
    """An orthogonal fit, which reuses the leading columns that it shares with the last one."""
    columns, k, count, known = s.fitter.columns, s.members[-1], 0, 0
    for i in range(k + moved - dropped):
        column, stays = s.members[i] if i < k else s.moved[dropped + i - k], True
        for d in range(dropped):
            stays &= s.moved[d] != column
        if stays:
            known += known == count < s.state[FITTED] and columns[count] == column
            columns[count] = column
            count += 1
    rank, rho = refit_columns(s.fitter, count, known)
    s.state[FALLBACKS] += 1
    s.state[FITTED], rows = rank, s.fitter.layout.tested.shape[1]
    s.cost[chain.SECONDS] += 1e-10 * (rank + 2 - known) * (rank + 2 + known) * (rows + 100)
    return rho if rank == count else np.nan


@compiled(inline=True)
def _checked(s: Swept, rho: float, pivot: float) -> float:
    """An RSS ratio found with this least pivot, or NaN where rounding may have spoilt it."""
    now = s.rows[DIAGONAL, len(s.place) - 1]
    error = 1e-16 * s.state[DRIFT] * s.state[SCALE] * (pivot + max(now, rho))  # times the pivot
    reliable = pivot > 1e-12 and 0 < s.table.n * error < _MOST_LOG_BF_ERROR * rho * pivot
    return rho if reliable else np.nan


@compiled(inline=True)
def _without(s: Swept, column: int) -> tuple[float, float, float, Floats]:
    """For a member, or -1 for none: rho without it, 1 / its diagonal, its entry for y, its row."""
    now = s.rows[DIAGONAL, len(s.place) - 1]
    if column < 0:
        return now, 0.0, 0.0, s.rows[DIAGONAL]
    inverse, with_y = 1 / s.rows[DIAGONAL, column], s.rows[WITH_Y, column]
    return now - with_y * with_y * inverse, inverse, with_y, s.rows[MEMBERS + s.place[column]]


@compiled(inline=True)
def _with(s: Swept, base: tuple[float, float, float, Floats], column: int) -> float:
    """The RSS ratio once a column is added to what `_without` left."""
    rho, inverse, own, row = base
    share = row[column] * inverse
    pivot, with_y = (
        s.rows[DIAGONAL, column] - share * row[column],
        s.rows[WITH_Y, column] - share * own,
    )
    return _checked(s, rho - with_y * with_y / pivot, pivot)


@compiled(inline=True)
def ratio_after(s: Swept, terms: Ints, count: int) -> tuple[int, int, float]:
    """`_list_moved`, and the RSS ratio after the move: NaN where rounding may have spoilt it."""
    dropped, moved = _list_moved(s, terms, count)
    if dropped > 1 or moved > dropped + 1:
        return dropped, moved, _sweep_moved(s, dropped, moved)
    base = _without(s, s.moved[0] if dropped else -1)
    rho = _with(s, base, s.moved[dropped]) if moved > dropped else _checked(s, base[0], 1.0)
    return dropped, moved, rho


@implements(scoring.propose, Swept)
def _propose(s: Swept, terms: Ints, count: int) -> float:
    dropped, moved, rho = ratio_after(s, terms, count)
    if not rho >= 0:
        rho = _fit_moved(s, dropped, moved)
    width = s.members[-1] + moved - 2 * dropped
    s.state[PROPOSED] = look_up(s.table, width, rho, LOG_BF) if rho >= 0 else -np.inf
    return s.state[PROPOSED]


@implements(scoring.propose_each, Swept)
def _propose_each(s: Swept, dropped: int, added: Ints, log_weight: Floats, terms: Ints) -> None:
    start, width = s.fitter.layout.column_start, s.members[-1] + (dropped < 0)
    base = _without(s, start[dropped] if dropped >= 0 else -1)
    for i in range(len(added)):
        if log_weight[i] > -np.inf:
            rho = _with(s, base, start[added[i]])
            if rho >= 0:
                log_weight[i] += look_up(s.table, width, rho, LOG_BF)
            else:
                log_weight[i] += scoring.propose_swap(s, dropped, added[i], terms)


@implements(scoring.accept, Swept)
def move(s: Swept, terms: Ints, count: int) -> None:
    """Sweep the columns of terms[:count] in or out."""
    for a in range(_list_moved(s, terms, count)[1]):
        _sweep(s, s.moved[a])
    conditioning = _conditioning(s)
    s.state[SCORE] = s.state[PROPOSED]
    s.state[DRIFT] += conditioning
    if conditioning > 100 * s.state[MEASURED_AT]:
        s.state[SCALE] = 1.0
    steps = _steps_between_rebuilds(s) // (4 if s.state[FALLBACKS] > 1 else 1)
    if not s.state[DRIFT] < steps * conditioning:
        _measure_and_rebuild(s)


@implements(scoring.settle, Swept)
def _settle(s: Swept, random: np.ndarray) -> float:
    return s.state[SCORE]
