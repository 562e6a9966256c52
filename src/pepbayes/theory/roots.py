"""Many monotone equations solved at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root

from pepbayes.core.arrays import Floats


def crossing(f: Callable[[Floats], Floats], low: ArrayLike, high: ArrayLike) -> Floats:
    """Where each element of the non-decreasing `f` turns positive, to 12 digits.

    It is `low` where f is positive throughout, and infinite where f never is.
    """
    x, end = np.asarray(low, float), np.asarray(high, float)
    start, end, at_start = np.broadcast_arrays(x, end, f(x))
    x = start.copy()

    def unsolved(values: Floats, at: Floats) -> Floats:
        x.flat[at.astype(int)] = values
        y = np.ravel(f(x))[at.astype(int)]
        return np.where(y == 0, -1e-300, y)  # so that a flat stretch at 0 is followed to its end

    places, tolerances = (
        np.arange(x.size).reshape(x.shape),
        {"xrtol": 1e-12, "xatol": 1e-18, "fatol": 0},
    )
    found = find_root(unsolved, (start, end), args=(places,), tolerances=tolerances)
    return np.where(at_start > 0, start, np.where(found.success, found.x, np.inf))
