"""Many monotone equations solved at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats


def crossing(f: Callable[[Floats], Floats], low: ArrayLike, high: ArrayLike) -> Floats:
    """Where each element of the non-decreasing `f` turns positive, to 12 digits.

    It is `low` where f is positive throughout, and infinite where f never is. The method is
    Chandrupatla's: inverse quadratic interpolation where that is safe, and otherwise bisection.
    """
    a, b = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    a, b, fa, fb = np.broadcast_arrays(a, b, f(a), f(b))
    bracketed = (fa <= 0) & (fb > 0)
    root = np.where(fa > 0, a, np.inf)
    t = np.full(a.shape, 0.5)
    unsolved = bracketed
    while unsolved.any():
        x = a + t * (b - a)
        fx = f(x)
        same_side = (fx > 0) == (fa > 0)
        c, fc = np.where(same_side, a, b), np.where(same_side, fa, fb)
        b, fb = np.where(same_side, b, a), np.where(same_side, fb, fa)
        a, fa = x, fx
        with np.errstate(all="ignore"):
            least_step = (1e-12 * np.abs(a) + 1e-18) / np.abs(b - a)
            xi, phi = (a - b) / (c - b), (fa - fb) / (fc - fb)
            quadratic = fa / (fb - fc) * (fc / (fb - fa) - (c - a) / (b - a) * fb / (fc - fa))
            t = np.where((phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi), quadratic, 0.5)
        root = np.where(unsolved, np.where(np.abs(fa) < np.abs(fb), a, b), root)
        unsolved = unsolved & (least_step < 0.5)
        t = np.where(unsolved, np.clip(t, least_step, 1 - least_step), 0.0)
    return root
