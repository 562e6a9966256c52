"""The last few levels of the tree as straight-line code, where nearly all the models are.

It applies when the last `TAIL` terms are single columns of one order, all allowed. The triangles
below a node are then expanded level by level at fixed addresses, and the leaves are weighed by
their number of terms, so the processor meets almost no branch.
"""

from __future__ import annotations

from itertools import accumulate
from math import comb
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import load, store
from pepbayes.linear.tree.triangle import drop_first, entries

TAIL = 6
LEAVES = 2**TAIL


def _layout() -> tuple[np.ndarray, int]:
    """Node i has the children 2i (its term out) and 2i + 1 (in). Give each its row; and the end."""
    row = np.zeros(2 * LEAVES, np.int64)
    row[1] = TAIL + 1  # after the work space
    end = row[1] + entries(TAIL)
    for node in range(1, LEAVES // 4):
        m = TAIL + 1 - node.bit_length()
        row[2 * node], row[2 * node + 1] = end, row[node] + m + 1
        end += entries(m - 1)
    for node in range(LEAVES // 4, LEAVES // 2):  # its leaves take the place of its triangle
        row[4 * node : 4 * node + 4] = row[node] + np.array([0, 1, 2, 5])
    return row, end


_NODE_ROW, SPARE = _layout()
ROWS = SPARE + LEAVES  # each leaf has a spare row
# Leaves by rising number of terms: those with s terms are FIRST_LEAF[s]:FIRST_LEAF[s + 1].
_LEAVES = sorted(range(LEAVES), key=int.bit_count)
FIRST_LEAF = np.array([0, *accumulate(comb(TAIL, s) for s in range(TAIL + 1))])
LEAF_ROW = _NODE_ROW[LEAVES:][_LEAVES]
LEAF_TERMS = np.array([int(f"{leaf:0{TAIL}b}"[::-1], 2) for leaf in _LEAVES])  # bit sets


class Tail(NamedTuple):
    """The model prior over the leaves."""

    depth: int  # where the tail starts; -1 if the tree has none
    parents: int  # of any of its terms, as a bit set
    own_weight: Floats  # by leaf
    urn: Floats  # [allowed before, chosen before, chosen in the tail]
    by_size: Floats  # [m, s]: the own weight of all choices of s among the last m terms, if plain


def tail_prior(weight_in: Floats, weight_out: Floats, log_urn: Floats) -> tuple[Floats, Floats]:
    """`Tail.own_weight` and `Tail.urn`, from the last terms' weights and `Rules.log_urn`."""
    taken = LEAF_TERMS[:, None] >> np.arange(TAIL) & 1
    before = log_urn.shape[1] - TAIL
    m, s, more = np.ogrid[:before, :before, : TAIL + 1]
    e = np.maximum(m - s, 0)
    log_in, log_out, log_all = log_urn
    steps = log_in[s + more] - log_in[s] + log_out[e + TAIL - more] - log_out[e]
    return (
        np.where(taken, weight_in, weight_out).prod(axis=1),
        np.exp(steps + log_all[m + TAIL] - log_all[m]),
    )


def weights_by_size(weight_in: Floats, weight_out: Floats) -> Floats:
    """`Tail.by_size`, for the last terms."""
    sums = np.eye(len(weight_in) + 1)
    for m in range(1, len(sums)):
        sums[m] = weight_out[-m] * sums[m - 1] + weight_in[-m] * np.roll(sums[m - 1], 1)
    return sums


@compiled(inline=True)
def _expand_level(rows: Floats, m: int) -> None:
    for node in range(1 << (TAIL - m), 2 << (TAIL - m)):
        at = _NODE_ROW[node]
        drop_first(rows, at, _NODE_ROW[2 * node], m, load(rows, at))


@compiled(inline=True)
def _expand_last_two(rows: Floats, node: int) -> None:
    """`drop_first` for the last two columns, a and b, with only the RSS of each leaf stored."""
    at = _NODE_ROW[node]
    d_a, u_ab, u_ay = load(rows, at), load(rows, at + 1), load(rows, at + 2)
    d_b, u_by, both = load(rows, at + 3), load(rows, at + 4), load(rows, at + 5)
    only_a = both + d_b * u_by * u_by
    b_a = u_ay - u_ab * u_by
    store(rows, _NODE_ROW[4 * node], only_a + d_a * u_ay * u_ay)
    store(rows, _NODE_ROW[4 * node + 1], both + d_a * d_b * b_a * b_a / (d_b + d_a * u_ab * u_ab))
    store(rows, _NODE_ROW[4 * node + 2], only_a)


@compiled(inline=True)
def expand(stack: Floats, at: int, rows: Floats) -> None:
    """From the triangle at `at`, leave each leaf's RSS ratio at its `LEAF_ROW`."""
    for i in range(entries(TAIL)):
        store(rows, _NODE_ROW[1] + i, load(stack, at + i))
    # One call for each level, so that the compiler sees constant sizes and unrolls the loops.
    _expand_level(rows, 6)
    _expand_level(rows, 5)
    _expand_level(rows, 4)
    _expand_level(rows, 3)
    for node in range(LEAVES // 4, LEAVES // 2):
        _expand_last_two(rows, node)
