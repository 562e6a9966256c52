"""Mean rates over the draws, in one compiled pass that never holds the rows by the draws.

Each draw's exponential is taken in single precision, so a mean is right to about seven digits.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.core.lanes import LANES, load, store, zeros
from pepbayes.core.montecarlo import BATCHES

_ROWS = 2 * LANES  # whose linear predictors stay in registers
_DRAWS_AT_ONCE = 25
_CELLS_A_BLOCK = 2**18

_SERIES = Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=Polynomial).coef
_ROUNDER = 1.5 * 2**23 + 127  # a sum with this has a biased exponent in its low bits
_LARGEST_POWER = 100.0
# As an argument they stay in registers. As constants they are loaded afresh for each vector.
_NUMBERS = tuple(np.array([1, _ROUNDER, _LARGEST_POWER, *_SERIES], np.float32))
RANGE = 1e-20, 1e20  # of the means that this limit on the power leaves right


def by_run(draws: sparse.csr_array, x: Floats, rows: Ints, offset: Floats, expit: bool) -> Floats:
    """The mean of exp(eta), or of expit(eta), in each run of draws: shape (runs, rows)."""
    used = np.unique(np.append(draws.indices, 0))
    matrix = draws.indptr.astype(np.int64), np.searchsorted(used, draws.indices), draws.data
    edges = np.cumsum([0, *map(len, np.array_split(draws.indptr[1:], BATCHES))])
    step = _ROWS * int(np.clip(_CELLS_A_BLOCK // (_ROWS * len(used)), 1, 64))
    single, total = np.zeros((2, _ROWS * _DRAWS_AT_ONCE), np.float32)
    room = zeros(2 * _DRAWS_AT_ONCE).ravel(), single, total
    sums = np.zeros((len(rows) + -len(rows) % _ROWS, BATCHES))
    for first in range(0, len(rows), step):
        block = rows[first : first + step]
        values = np.column_stack(
            [np.ones(len(block)), x[np.ix_(block, used[1:] - 1)], offset[block]]
        )
        values = np.pad(
            values * (-1 if expit else 1) / np.log(2), ((0, -len(block) % _ROWS), (0, 0))
        )
        tiles = zeros(values.size // LANES).reshape(-1, 1 + len(used), _ROWS)
        tiles[:] = values.reshape(-1, _ROWS, 1 + len(used)).transpose(0, 2, 1)
        _add_rates(*matrix, edges, tiles, expit, _NUMBERS, *room, sums[first:])
    return (sums[: len(rows)] / np.diff(edges)).T


@compiled(inline=True)
def _exp2(x: np.float32, numbers: tuple[np.float32, ...]) -> np.float32:
    """2^x, for an x that is already above the least power."""
    _, rounder, largest, c0, c1, c2, c3, c4, c5 = numbers
    x = x if x < largest else largest
    rounded = np.float32(x + rounder)
    f, whole = x - (rounded - rounder), np.int32(rounded.view(np.int32) << 23).view(np.float32)
    return (c0 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * c5))))) * whole


@kernel
def _add_rates(
    starts: Ints,
    columns: Ints,
    values: Floats,
    edges: Ints,
    tiles: Floats,
    expit: bool,
    numbers: tuple[np.float32, ...],
    power: Floats,
    single: np.ndarray,
    total: np.ndarray,
    sums: Floats,
) -> None:
    """The draws are the rows of a CSR matrix. A tile is (columns and last the offset, rows)."""
    last, one = tiles.shape[1] - 1, numbers[0]
    for t in range(len(tiles)):
        x = tiles[t]
        for run in range(len(edges) - 1):
            for i in range(len(total)):
                total[i] = 0.0
            for first in range(edges[run], edges[run + 1], _DRAWS_AT_ONCE):
                count = min(_DRAWS_AT_ONCE, edges[run + 1] - first)
                for draw in range(count):
                    low, high = load(x, 2 * last), load(x, 2 * last + 1)
                    for k in range(starts[first + draw], starts[first + draw + 1]):
                        at, beta = 2 * columns[np.uint64(k)], values[np.uint64(k)]
                        low, high = low + beta * load(x, at), high + beta * load(x, at + 1)
                    store(power, 2 * draw, low)
                    store(power, 2 * draw + 1, high)
                for i in range(count * _ROWS):  # apart, so that the next loop has twice the lanes
                    single[i] = power[i] if power[i] > -_LARGEST_POWER else -_LARGEST_POWER
                if expit:
                    for i in range(count * _ROWS):
                        total[i] += one / (one + _exp2(single[i], numbers))
                else:
                    for i in range(count * _ROWS):
                        total[i] += _exp2(single[i], numbers)
            for i in range(_ROWS):
                whole = 0.0
                for draw in range(_DRAWS_AT_ONCE):
                    whole += total[draw * _ROWS + i]
                sums[t * _ROWS + i, run] = whole
