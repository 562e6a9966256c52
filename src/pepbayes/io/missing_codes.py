"""Codes for a missing value, such as -999 or 9999, which would be fitted as numbers."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats, Ints

_NINES = [10**digits - 1 for digits in range(2, 13)]
_POSITIVE = {
    *(7, 8, 9),
    *(nines - less for nines in _NINES for less in range(4)),  # 96 to 99, 996 to 999, ...
    *(nines // 9 * digit for nines in _NINES for digit in (7, 8)),  # 77, 88, 777, ...
    *(float(f"{nines}.{tail}") for nines in _NINES[:5] for tail in (9, 99)),
}
_CODES = frozenset({*_POSITIVE, *(-code for code in _POSITIVE), *range(-6, 0)})
_FEWEST_OTHERS = 5


def may_hold_codes(values: Floats) -> Ints:
    """The columns of a matrix in which `far_codes` might find any."""
    ends = np.array([values.min(axis=0), values.max(axis=0)], float)
    return np.flatnonzero(np.isin(ends, list(_CODES)).any(axis=0))


def far_codes(values: Floats) -> list[float]:
    """The values at either end of a column that are spelt like codes and lie far from the rest."""
    if not len(values) or _CODES.isdisjoint([np.fmin.reduce(values), np.fmax.reduce(values)]):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    # The rest is distinct[low : high + 1]: what cannot be a code, and then whatever is near it.
    low, high = 0, len(distinct) - 1
    while high > low + 1 and distinct[high] > 0 and distinct[high] in _CODES:
        high -= 1
    while low < high - 1 and distinct[low] < 0 and distinct[low] in _CODES:
        low += 1
    while True:
        rest = distinct[low : high + 1]
        if low and not _is_far(distinct[low - 1], counts[low - 1], rest):
            low -= 1
        elif high < len(distinct) - 1 and not _is_far(distinct[high + 1], counts[high + 1], rest):
            high += 1
        elif counts[low : high + 1].sum() < _FEWEST_OTHERS:
            return []
        else:
            return [*distinct[:low].tolist(), *distinct[high + 1 :].tolist()]


def _is_far(code: float, count: int, rest: Floats) -> bool:
    """The likelier a value is to be a code, the nearer it may lie: 999 nearer than a single 99."""
    gap, spread = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
    signs = len(str(int(abs(code)))) + (count > 1)
    if code < 0 <= rest[0] and signs >= 2:  # nothing else is negative
        return code < -10 or gap > 5 * np.median(np.diff(rest))
    return signs >= 2 and gap > (spread if signs > 2 else 3 * spread)
