"""A design matrix in the type that it came in. Only the parts asked for become doubles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints

_TILE = 1024  # rows and columns
_CELLS_A_RESULT = 2**21


class Matrix:
    """An array of numbers or a sparse matrix, or some `rows` of one.

    `x[rows]` and `x[rows, columns]` give copies in doubles, and `x @ b` multiplies. Two
    lists of positions always mean all their combinations.
    """

    def __init__(self, values: Any, rows: Ints | None = None) -> None:
        if sparse.issparse(values):
            tall = values.shape[0] > 10 * values.shape[1]
            values = (sparse.csr_array if tall else sparse.csc_array)(values)
            values, rows = values if rows is None else values[rows], None
        self._values, self._rows = values, rows
        self.shape = (values.shape[0] if rows is None else len(rows), values.shape[1])

    @staticmethod
    def of(x: Any) -> Matrix:
        return x if isinstance(x, Matrix) else Matrix(x)

    @property
    def values(self) -> Any:
        """All of it, in its own type."""
        return self._values if self._rows is None else self._values[self._rows]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(columns, int | np.integer):
            return self[rows, [columns]][..., 0]
        if isinstance(rows, int | np.integer):
            return self[[rows], columns][0]
        rows, columns = (at if isinstance(at, slice) else np.ravel(at) for at in (rows, columns))
        return self.take(rows)._columns(columns)

    def take(self, rows: Any) -> Matrix:
        """Some rows, with no copy unless it is sparse."""
        if self._rows is not None:
            return Matrix(self._values, self._rows[rows])
        if isinstance(rows, slice):
            return self if rows == slice(None) else Matrix(self._values[rows])
        return Matrix(self._values, np.arange(len(self))[rows])

    def _columns(self, columns: Any) -> Floats:
        if sparse.issparse(self._values):
            return self._values[:, columns].astype(float).toarray(order="F")
        if self._rows is None:
            return np.array(self._values[:, columns], float, order="F")
        columns = np.arange(self.shape[1])[columns]
        return np.array(self._values[np.ix_(self._rows, columns)], float, order="F")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self._columns(slice(None))

    def __matmul__(self, coefficients: Floats) -> Floats:
        used, total = np.flatnonzero(coefficients), np.zeros(len(self))
        for some in np.array_split(used, 1 + len(used) * len(self) // _CELLS_A_RESULT):
            total += self._columns(some) @ coefficients[some]
        return total

    def _tiles(self, columns: slice) -> Iterator[tuple[slice, slice, Any]]:
        """Rows, columns counted from the first one asked for, and their values."""
        for start in range(0, columns.stop - columns.start, _TILE):
            own = slice(columns.start + start, min(columns.start + start + _TILE, columns.stop))
            for rows in (slice(row, row + _TILE) for row in range(0, len(self), _TILE)):
                tile = self._values[rows if self._rows is None else self._rows[rows], own]
                yield rows, slice(start, start + _TILE), tile

    def first_not_finite(self) -> tuple[int, int] | None:
        """The row and column of a value that is missing or infinite."""
        if self._values.dtype.kind != "f":
            return None
        if sparse.issparse(self._values):
            if np.isfinite(self._values.data).all():
                return None
            cells = self._values.tocoo()
            at = np.isfinite(cells.data).argmin()
            return int(cells.row[at]), int(cells.col[at])
        for rows, columns, tile in self._tiles(slice(0, self.shape[1])):
            if not np.isfinite(tile).all():
                row, column = np.argwhere(~np.isfinite(tile))[0]
                return rows.start + int(row), columns.start + int(column)
        return None

    def products(
        self, vectors: Floats, weights: Floats | None = None
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """For runs of columns: `vectors.T @ x`, and with `weights` the weighted sums of squares.

        Each column may be shifted by a constant first, so that a large mean costs no digits. Small
        integers are multiplied in single precision.
        """
        step = max(_CELLS_A_RESULT // vectors.shape[1] // _TILE, 1) * _TILE
        for start in range(0, self.shape[1], step):
            columns = slice(start, min(start + step, self.shape[1]))
            if not sparse.issparse(self._values):
                yield columns, *self._dense_products(columns, vectors, weights)
                continue
            block = self._values[:, columns].astype(float)
            squares = np.empty(0) if weights is None else (block * block).T @ weights
            yield columns, (block.T @ vectors).T, squares

    def _dense_products(
        self, columns: slice, vectors: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        dtype, count = self._values.dtype, columns.stop - columns.start
        kind: Any = np.float32 if dtype.kind != "f" and dtype.itemsize <= 2 else np.float64
        first = self._values[0 if self._rows is None else self._rows[0], columns].astype(kind)
        products, squares = np.zeros((vectors.shape[1], count), kind), np.zeros(count)
        left = np.ascontiguousarray(vectors.T, kind)
        for rows, own, tile in self._tiles(columns):
            block = tile.astype(kind)
            block -= first[own]
            products[:, own] += left[:, rows] @ block
            if weights is not None:
                squares[own] += weights[rows].astype(kind) @ np.square(block, out=block)
        return products, squares
