"""Small sets of columns that are nearly dependent, from their correlations.

Each row of a result is a set, in the order in which it was grown. A short one repeats its last
column.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints

_SIZE = 8
_MOST_BRANCHES = 8
_WIDEST_BEAM = 3000
_CELLS_A_STEP = 400_000  # sets times columns, where there is a choice
_CELLS_A_BLOCK = 2**15
_KEPT = 100  # of each size, in each of two ways
_LEAST_LEFT = np.float32(1e-5)


class _Growing(NamedTuple):
    """Many sets at once, with each column's regression on each of them."""

    factor: Floats  # (sets, size, columns): the set's rows of a Cholesky factor
    left: Floats  # (sets, columns): the residual variance
    with_target: Floats  # the residual's product with that of a target

    @staticmethod
    def empty(with_target: Floats) -> _Growing:
        count, p = with_target.shape
        return _Growing(np.empty((count, 0, p), np.float32), np.ones_like(with_target), with_target)

    def plus(self, gram: Floats, j: Ints, target: Ints | int) -> _Growing:
        """With the column j[i] in set i."""
        each = np.arange(len(j))
        row = gram[j] - (self.factor[each, None, :, j] @ self.factor)[:, 0]
        row = (row / np.sqrt(self.left[each, j, None])).clip(-1, 1)
        return _Growing(
            np.concatenate([self.factor, row[:, None]], axis=1),
            np.maximum(self.left - row**2, _LEAST_LEFT),
            self.with_target - row * row[each, target, None],
        )


def by_regression(gram: Floats) -> Ints:
    """Each column, one of its closest partners, and those that then explain it best."""
    p = len(gram)
    branches = int(np.clip(_CELLS_A_STEP // p**2, 1, min(_MOST_BRANCHES, p - 1)))
    closeness = np.abs(gram) - 2 * np.eye(p, dtype=np.float32)
    sets = np.zeros((p * branches, min(_SIZE, p)), np.int64)
    sets[:, 0] = np.arange(p).repeat(branches)
    sets[:, 1] = np.argpartition(-closeness, branches - 1, axis=1)[:, :branches].ravel()
    for block in np.array_split(sets, 1 + len(sets) * p // _CELLS_A_BLOCK):
        grown = _Growing.empty(gram[block[:, 0]])
        for size in range(2, block.shape[1]):
            grown = grown.plus(gram, block[:, size - 1], block[:, 0])
            gain = grown.with_target**2 / grown.left
            np.put_along_axis(gain, block[:, :size], -1, axis=1)
            block[:, size] = gain.argmax(axis=1)
    return sets


def by_beam(gram: Floats) -> Ints:
    """Grow the sets of least determinant. The last column of `gram` is the response.

    This finds larger sets than `by_regression` does, unless correlated columns crowd them out.
    Of each size it keeps those nearest to dependence, and those that fit the response best.
    """
    p, found = len(gram) - 1, []
    width, longest = min(_WIDEST_BEAM, _CELLS_A_STEP // p), min(_SIZE, p)
    keys = np.random.default_rng(0).integers(2**56, size=p)
    sets = np.arange(p)[:, None]
    determinant: Any = np.ones(p, np.float32)
    grown = _Growing.empty(np.tile(gram[-1], (p, 1))).plus(gram, sets[:, 0], -1)

    def least(values: Floats, count: int) -> tuple[Ints, Ints]:
        """The set and the added column at the least values, with each larger set once."""
        np.put_along_axis(values, sets, np.inf, axis=1)
        flat, most = values.ravel(), min(3 * count, values.size - sets.size) - 1
        some = np.argpartition(flat, most)[: most + 1]
        parent, j = np.divmod(some[np.argsort(flat[some], kind="stable")], p)
        first = np.unique(keys[sets].sum(axis=1)[parent] + keys[j], return_index=True)[1]
        return parent[np.sort(first)[:count]], j[np.sort(first)[:count]]

    for size in range(2, longest + 1):
        left = grown.left[:, :-1]
        rho = grown.left[:, -1:] - grown.with_target[:, :-1] ** 2 / left
        for parent, j in (least(left.copy(), _KEPT), least(rho, _KEPT)):
            found.append(np.column_stack([sets[parent], *[j] * (longest - size + 1)]))
        if size < longest:
            parent, j = least(determinant[:, None] * left, width)
            sets, determinant = (
                np.column_stack([sets[parent], j]),
                determinant[parent] * left[parent, j],
            )
            grown = _Growing(*(part[parent] for part in grown)).plus(gram, j, -1)
    return np.vstack(found)
