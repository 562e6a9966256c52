"""Scores for the chains: any single flip in O(1), and an accepted one in O(k p).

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
from pepbayes.search import chain

_MOST_COLUMNS_FOR_GRAM = 2000
_MOST_LOG_BF_ERROR = 1e-3  # of the bound; real errors are a thousand times smaller
_DELICATE = 1e3  # conditioning
_MARGIN = 30  # of the scaled bound over the largest loss measured
_MOST_SWEPT_AT_ONCE = 32  # columns; a larger move is fitted afresh

SCORE, PROPOSED, DRIFT, SCALE, MEASURED_AT, FITTED = range(6)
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
    moved: Ints  # the columns of the last proposal: those to drop, then those to add
    small: Floats  # the swept matrix over those and y
    # At DRIFT, the bound in units of epsilon; at SCALE, what multiplies it; at MEASURED_AT, the
    # conditioning at which that was found; at FITTED, the rank of the last orthogonal fit.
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
        moved=np.empty(p, np.int64),
        small=np.empty((_MOST_SWEPT_AT_ONCE + 1, _MOST_SWEPT_AT_ONCE + 1)),
        state=np.zeros((*stack, 6)),
        cost=leg.cost,
    )


def run(layout: Layout, gram: Floats, table: BayesFactorTable, leg: chain.Leg) -> None:
    """Run a stretch of a chain."""
    _run(swept(layout, gram, table, leg), leg)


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
    s.cost[chain.SECONDS] += 1.5e-10 * (y + 20) * (k + 3)
    if place < 0:
        crosses = s.gram[column] if len(s.gram) else s.rows[MEMBERS + k]
        if not len(s.gram):
            s.cost[chain.SECONDS] += 2e-10 * s.fitter.layout.tested.size
            for j in range(y + 1):
                crosses[j] = _cross(s, column, j)
        _copy(row, crosses, 1.0)
        if _is_delicate(s):
            for i in range(k):
                _subtract(row, s.rows[MEMBERS + i, column], s.gram[s.members[i]])
            crosses = s.rows[MEMBERS + k]
            _copy(crosses, row, 1.0)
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


@compiled(inline="never")
def _is_delicate(s: Swept) -> bool:
    """Whether to take both columns' fits from their product, which squares those fits' errors."""
    return len(s.gram) > 0 and _conditioning(s) > _DELICATE


@compiled(inline="never")
def _residual_product(s: Swept, a: int, b: int) -> float:
    entry, k, delicate = _cross(s, a, b), s.members[-1], _is_delicate(s)
    for i in range(k):
        with_member = _cross(s, a, s.members[i])
        if delicate:
            entry -= s.rows[MEMBERS + i, a] * s.gram[b, s.members[i]]
            for m in range(k):
                with_member -= s.rows[MEMBERS + m, a] * s.gram[s.members[i], s.members[m]]
        entry -= with_member * s.rows[MEMBERS + i, b]
    return entry


@compiled()
def rebuild(s: Swept) -> None:
    """Start afresh, and sweep the members in."""
    k, y = s.members[-1], len(s.place) - 1
    for j in range(y + 1):
        s.rows[DIAGONAL, j], s.rows[WITH_Y, j], s.place[j] = _cross(s, j, j), _cross(s, y, j), -1
    s.members[-1] = 0
    for i in range(k):
        _sweep(s, s.members[i])
    s.state[DRIFT], s.state[SCALE] = _conditioning(s), 1.0


@compiled(inline="always")
def _steps_between_rebuilds(s: Swept) -> int:
    return 40 + 4 * s.members[-1]


@compiled(inline="never")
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
    return _residual_product(s, a, b)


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
    s.state[FITTED], rows = rank, s.fitter.layout.tested.shape[1]
    s.cost[chain.SECONDS] += 1e-10 * ((rank + 2) ** 2 - known**2) * (rows + 100)
    return rho if rank == count else np.nan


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
    # That of rho, times the pivot.
    error = 1e-16 * s.state[DRIFT] * s.state[SCALE] * (pivot + max(now, rho))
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
    if conditioning > 100 * s.state[MEASURED_AT]:
        s.state[SCALE] = 1.0
    if not s.state[DRIFT] < _steps_between_rebuilds(s) * conditioning:
        _measure_and_rebuild(s)


@implements(chain.settle, Swept)
def _settle(s: Swept, random: np.ndarray) -> float:
    return s.state[SCORE]
