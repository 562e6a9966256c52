"""One pass over the rows, after which a linear model needs only a small triangular matrix."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.rank import LEAST_PIVOT, triangular_factor

_CELLS_A_BLOCK = 2**16


@dataclass(frozen=True)
class SufficientStatistics:
    """R in the QR factorisation of the weighted [1, kept columns, free columns, y] - centre.

    Orthogonal steps keep the precision that cross-products would lose.
    """

    n: int
    k0: int  # reference columns: the intercept and the kept ones
    factor: Floats
    centre: Floats
    absorbed: int = 0  # the rank of further reference columns, already projected out
    rho_bound: float = 1.0  # tables reach down to this RSS ratio, so as to serve other factors too

    @staticmethod
    def of(x: Floats, y: Floats, weights: Floats, columns: Ints, k0: int) -> SufficientStatistics:
        """For some columns of x. It goes block by block, so that x is never copied whole."""
        n, width = len(y), 2 + len(columns)
        first = next(row_blocks(n, width))
        # Any point amid the data will do: the column of ones removes what is left of the mean.
        centre = augmented(x[first], y[first], columns).mean(axis=0)
        centre[0] = 0
        factor = np.empty((0, width))
        for rows in row_blocks(n, width):
            block = (augmented(x[rows], y[rows], columns) - centre) * np.sqrt(weights[rows, None])
            factor = triangular_factor(np.vstack([factor, block]))
        return SufficientStatistics(n, k0, factor, centre)

    def subset(self, columns: Ints, k0: int) -> SufficientStatistics:
        """For some of its columns, counted from 0 after the intercept."""
        if len(columns) == self.factor.shape[1] - 2:
            return self
        taken = np.concatenate([[0], 1 + columns, [-1]])
        factor = triangular_factor(self.factor[:, taken])
        return replace(self, k0=k0, factor=factor, centre=self.centre[taken])

    @property
    def reference_rank(self) -> int:
        """k0 in the Bayes factor."""
        return self.k0 + self.absorbed

    @cached_property
    def varies(self) -> Bools:
        """Whether each column is more than a constant and its rounding."""
        level = np.abs(self.centre[1:-1] * self.factor[0, 0])
        return self.lengths[1:-1] > 8 * np.finfo(float).eps * level

    @cached_property
    def full_rank(self) -> bool:
        """Whether all the columns together are independent."""
        pivots, lengths = np.diag(self.factor[1:, 1:-1]), self.lengths[1:-1]
        if len(pivots) < len(lengths):
            return False
        return bool(self.varies.all() and (pivots**2 > LEAST_PIVOT * lengths**2).all())

    @property
    def means(self) -> Floats:
        """Of each column."""
        return (self.centre + self.factor[0] / self.factor[0, 0])[1:-1]

    @property
    def column_sd(self) -> Floats:
        """The standard deviation of each column."""
        return self.lengths[1:-1] / abs(self.factor[0, 0])

    @cached_property
    def lengths(self) -> Floats:
        """The length of each column about its mean."""
        return np.hypot.reduce(self.factor[1:], axis=0)

    @cached_property
    def scale(self) -> Floats:
        """What divides each free column in `tested`, and last sqrt(RSS(reference)), for y."""
        rest = np.hypot.reduce(self.factor[self.k0 :, -1])
        return np.append(self.lengths[self.k0 : -1], rest).clip(np.finfo(float).tiny)

    @cached_property
    def tested(self) -> Floats:
        """The free columns and y, scaled, less their fit on the reference ones: one to a *row*."""
        return np.ascontiguousarray((self.factor[self.k0 :, self.k0 :] / self.scale).T)

    @cached_property
    def least_rho(self) -> float:
        """The RSS ratio of the full model, below which no other lies."""
        square = self.tested.shape[0] == self.tested.shape[1]
        own = max(self.tested[-1, -1] ** 2 if square else 0.0, self.rounding_rho)
        return min(own, self.rho_bound)

    @cached_property
    def rounding(self) -> float:
        """The length of a residual that rounding could account for."""
        size = np.hypot(self.lengths[-1], self.centre[-1] * self.factor[0, 0])
        return max(2 * np.finfo(float).eps * size, 1e-12 * self.lengths[-1])

    @property
    def rounding_rho(self) -> float:
        """The RSS ratio of such a residual."""
        return (self.rounding / self.scale[-1]) ** 2

    @cached_property
    def reference_root(self) -> Floats:
        """U with U U' = (X0'X0)^-1, for the reference columns in the data's own units."""
        root = np.linalg.inv(self.factor[: self.k0, : self.k0]).astype(float)
        root[0] -= self.centre[: self.k0] @ root
        return root

    @cached_property
    def reference_fits(self) -> Floats:
        """The coefficients of each free column, and last of y, on the reference columns."""
        fits = self.reference_root @ self.factor[: self.k0, self.k0 :]
        fits[0] += self.centre[self.k0 :]
        return fits


def row_blocks(n: int, width: int) -> Iterator[slice]:
    """Runs of rows that fit a processor's cache."""
    step = max(_CELLS_A_BLOCK // width, 4 * width)
    return (slice(start, start + step) for start in range(0, n, step))


def augmented(x: Floats, y: Floats, columns: Ints) -> Floats:
    """[1, the columns of x, y]."""
    block = np.ones((len(y), 2 + len(columns)), order="F")
    block[:, 1:-1], block[:, -1] = x[:, columns], y
    return block
