"""Smooth functions as piecewise polynomials whose error is checked, for kernels to look up.

A piece is halved until its polynomial has converged and matches the function at points that were
not used to fit it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled


class Interpolation:
    """Polynomials of one degree on [-1, 1], from values at the Chebyshev points and test points."""

    def __init__(self, degree: int) -> None:
        nodes = -np.cos(np.pi * np.arange(degree + 1) / degree)
        tests = -np.cos(np.pi * np.array([0.5, degree // 2 - 0.5, degree - 0.5]) / degree)
        self.points = np.concatenate([nodes, tests])
        self._to_chebyshev = np.linalg.inv(chebyshev.chebvander(nodes, degree)).T
        self._at_tests = chebyshev.chebvander(tests, degree).T
        self._to_powers = np.zeros((degree + 1, degree + 1))
        for i, unit in enumerate(np.eye(degree + 1)):
            self._to_powers[i, : i + 1] = chebyshev.cheb2poly(unit)

    def fit(self, values: Floats) -> tuple[Floats, Floats]:
        """From values at `points` (last axis): coefficients of 1, x, x^2, ..., and the error."""
        nodes, level = len(self._to_powers), values[..., :1]
        series = (values[..., :nodes] - level) @ self._to_chebyshev
        missed = np.abs(series @ self._at_tests + level - values[..., nodes:]).max(axis=-1)
        series[..., :1] += level
        return series @ self._to_powers, np.maximum(missed, np.abs(series[..., -1]))


DEGREE = 15
_INTERPOLATION = Interpolation(DEGREE)


class Pieces(NamedTuple):
    """Row i has the pieces first[i]:first[i + 1], in rising order."""

    first: Ints
    start: Floats
    stretch: Floats  # 2 / the piece's length
    coefficients: Floats  # (pieces, functions, degree + 1)


def piecewise(
    values_at: Callable[[Ints, Floats], Floats],
    rows: int,
    span: tuple[float, float],
    tolerance: Callable[[Floats], Floats],
    narrowest: float,
    widest: float = 3.0,
) -> Pieces:
    """Fit some functions in each row over the span.

    Args:
        values_at: From rows and (rows, points), the values as (rows, functions, points).
        tolerance: The error allowed, from a piece's values along the last axis.
        narrowest: The half-length from which a piece can be off only by rounding.
        widest: The length of the first pieces.
    """
    count = math.ceil((span[1] - span[0]) / widest)
    row = np.repeat(np.arange(rows), count)
    radius = np.full(len(row), (span[1] - span[0]) / count / 2)
    start = span[1] - 2 * radius * (1 + np.arange(len(row)) % count)
    pieces = []
    while len(row):
        values = values_at(row, start[:, None] + radius[:, None] * (1 + _INTERPOLATION.points))
        coefficients, error = _INTERPOLATION.fit(values)
        good = (error <= tolerance(values)).all(axis=1) | (radius < narrowest)
        pieces.append((row[good], start[good], radius[good], coefficients[good]))
        row, radius = np.repeat(row[~good], 2), np.repeat(radius[~good] / 2, 2)
        start = np.repeat(start[~good], 2) + radius * np.resize([0, 2], len(row))
    row, start, radius, coefficients = map(np.concatenate, zip(*pieces, strict=True))
    order = np.lexsort((start, row))
    first = np.searchsorted(row[order], np.arange(rows + 1))
    return Pieces(first, start[order], 1 / radius[order], coefficients[order])


@compiled(inline=True)
def locate(pieces: Pieces, row: int, z: float) -> tuple[int, float]:
    """The piece that holds z, and the place of z in it, from -1 to 1."""
    piece, last = pieces.first[row], pieces.first[row + 1] - 1
    while piece < last:
        half = (piece + last + 1) >> 1
        if z < pieces.start[half]:
            last = half - 1
        else:
            piece = half
    return piece, (z - pieces.start[piece]) * pieces.stretch[piece] - 1


@compiled(inline=True)
def value_at(pieces: Pieces, row: int, z: float, which: int) -> float:
    """One of a row's functions."""
    piece, x = locate(pieces, row, z)
    c, square, value = pieces.coefficients[piece, which], x * x, 0.0
    for i in range(DEGREE - 3, -1, -4):  # cubics, which the processor works out side by side
        cubic = (c[i] + x * c[i + 1]) + square * (c[i + 2] + x * c[i + 3])
        value = value * (square * square) + cubic
    return value
