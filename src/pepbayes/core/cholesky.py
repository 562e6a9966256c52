"""Cholesky's factorisation for kernels, which stays finite where a matrix is singular."""

import math

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled
from pepbayes.core.rank import LEAST_PIVOT

# Cross-products carry this much rounding, so a smaller pivot is no sign of curvature.
_SINGULAR = 100 * LEAST_PIVOT


@compiled()
def cholesky(factor: Floats, d: int) -> int:
    """Factorise the lower triangle in place, with floored pivots. Return the rank."""
    rank = 0
    for j in range(d):
        for k in range(j + 1):
            rest = factor[j, k]
            for i in range(k):
                rest -= factor[j, i] * factor[k, i]
            if k < j:
                factor[j, k] = rest / factor[k, k]
            else:
                rank += rest > _SINGULAR * factor[j, j]
                factor[j, j] = math.sqrt(max(rest, LEAST_PIVOT * factor[j, j], 1e-280))
    return rank


@compiled()
def solve_lower(factor: Floats, d: int, values: Floats) -> None:
    """Replace values by L^-1 values."""
    for j in range(d):
        rest = values[j]
        for k in range(j):
            rest -= factor[j, k] * values[k]
        values[j] = rest / factor[j, j]


@compiled()
def solve_transposed(factor: Floats, d: int, values: Floats) -> None:
    """Replace values by L'^-1 values."""
    for j in range(d - 1, -1, -1):
        values[j] /= factor[j, j]
        for k in range(j):
            values[k] -= factor[j, k] * values[j]
