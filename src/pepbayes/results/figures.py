"""Numbers as text, with the digits that they deserve."""

from __future__ import annotations

import math
import numbers
import re
from typing import NamedTuple


def rounded(value: float, digits: int = 4) -> str:
    """A number to that many significant digits, or to the last whole digit if it has more."""
    if isinstance(value, numbers.Integral):
        return str(value)
    if value == 0:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:#.{digits}g}".rstrip("."))


def probability(value: float, decimals: int = 2) -> str:
    """A probability that rounding does not turn into a certainty."""
    least = 10.0**-decimals
    if 0 < value < least / 2:
        return f"<{least:.{decimals}f}"
    return f">{1 - least:.{decimals}f}" if value > 1 - least / 2 else f"{value:.{decimals}f}"


def interval_heading(level: float) -> str:
    return f"{100 * level:g}% interval"


class Estimate(NamedTuple):
    """A value and the ends of its interval."""

    centre: str
    lower: str
    upper: str

    @staticmethod
    def of(centre: float, lower: float, upper: float) -> Estimate:
        """With digits enough to tell the ends apart."""
        size, width = max(abs(lower), abs(upper)), upper - lower
        digits = 3 + (int(math.log10(size / width)) if 0 < width < size < math.inf else 0)
        return Estimate(*(rounded(value, digits) for value in (centre, lower, upper)))

    @property
    def ends(self) -> str:
        return f"{self.lower} to {self.upper}"

    def __str__(self) -> str:
        return f"{self.centre} ({self.ends})"
