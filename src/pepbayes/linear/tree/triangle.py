"""A least-squares problem as a packed triangle, and the step that drops its first column.

For the m undecided columns and y, given the columns already in, the cross-products are U' D U with
U unit upper triangular. Row i is stored as d_i, then u_ij for each later column, then u_iy; the
last row is the RSS of the model with all m columns. Taking the first column in just skips its row.
Leaving it out folds that row into the others by Givens rotations without square roots (Gentleman
1973). RSS only ever has squares added to it, so it never cancels, however good the fit.
"""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled
from pepbayes.core.lanes import Lanes, load, store


@compiled(inline=True)
def entries(m: int) -> int:
    """The length of the triangle of m columns and y."""
    return (m + 1) * (m + 2) >> 1


def pack(columns: Floats) -> Floats:
    """The triangle of a matrix whose last column is y."""
    size = columns.shape[1]
    # These rows are far below rounding error, but keep the pivots of dependent columns above 0.
    factor = np.linalg.qr(np.vstack([columns, 1e-30 * np.eye(size)]), mode="r")
    pivots = np.diag(factor)
    unit = factor / pivots[:, None]
    np.fill_diagonal(unit, pivots**2)
    return unit[np.triu_indices(size)]


@compiled(inline=True)
def drop_first(stack: Floats, source: int, target: int, m: int, weight: Lanes) -> None:
    """Write at `target` the triangle at `source` without its first column, whose d is `weight`.

    `target` may be the source's second row. The stack's first m + 1 rows are work space.
    """
    x, row = source + 1, source + m + 1
    for i in range(m - 1):
        lead, d = load(stack, x + i), load(stack, row)
        pull = weight * lead
        new_d = d + pull * lead
        inverse = 1.0 / new_d
        cos, sin = d * inverse, pull * inverse
        weight = weight * cos
        store(stack, target, new_d)
        for j in range(1, m - i):
            rest, u = load(stack, x + i + j), load(stack, row + j)
            store(stack, target + j, cos * u + sin * rest)
            store(stack, i + j, rest - lead * u)
        x, row, target = 0, row + m - i, target + m - i
    residual = load(stack, x + m - 1)
    store(stack, target, load(stack, row) + weight * residual * residual)
