"""A density whose logarithm joins given points by straight lines, to draw from by inversion.

On whole numbers it is the probability function of knots[0], ..., knots[-1] - 1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled


class PiecewiseExponential(NamedTuple):
    knots: Floats  # ascending
    heights: Floats  # log densities at the knots, up to a constant until `normalise` is called
    cumulative: Floats  # the mass below each knot
    whole: bool


def empty_density(most_knots: int, whole: bool) -> PiecewiseExponential:
    knots, heights, cumulative = np.zeros((3, most_knots))
    return PiecewiseExponential(knots, heights, cumulative, whole)


@compiled()
def normalise(density: PiecewiseExponential, count: int) -> None:
    """Make the first `count` points a distribution."""
    knots, heights, cumulative = density.knots, density.heights, density.cumulative
    top = -np.inf
    for i in range(count):
        top = max(top, heights[i])
    for i in range(count - 1):
        width = knots[i + 1] - knots[i]
        fall = max(abs(heights[i + 1] - heights[i]), 1e-100)
        mass = math.exp(max(heights[i], heights[i + 1]) - top) * -math.expm1(-fall)
        if density.whole:
            rising = heights[i + 1] > heights[i]
            mass /= math.expm1(fall / width) if rising else -math.expm1(-fall / width)
        else:
            mass *= width / fall
        cumulative[i + 1] = cumulative[i] + mass
    mass = cumulative[count - 1]
    level = top + math.log(mass)
    for i in range(count):
        heights[i] -= level
        cumulative[i] /= mass


@compiled()
def invert(density: PiecewiseExponential, count: int, quantile: float) -> tuple[float, float]:
    """The value at a quantile in [0, 1), and its log density."""
    knots, heights, cumulative = density.knots, density.heights, density.cumulative
    i, above = 0, count - 1
    while above - i > 1:
        middle = (i + above) // 2
        if cumulative[middle] <= quantile:
            i = middle
        else:
            above = middle
    share = (quantile - cumulative[i]) / (cumulative[i + 1] - cumulative[i])
    width, rise = knots[i + 1] - knots[i], heights[i + 1] - heights[i]
    if rise > 0:
        share = 1 + math.log1p((1 - share) * math.expm1(-rise)) / rise
    elif rise < 0:
        share = math.log1p(share * math.expm1(rise)) / rise
    offset = max(share, 0.0) * width
    if density.whole:
        offset = min(np.floor(offset), width - 1)
    return knots[i] + offset, heights[i] + rise * offset / width
