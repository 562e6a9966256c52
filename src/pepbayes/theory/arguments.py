"""Checks on the numeric arguments of `pb.theory`, any of which may be an array."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Bools, Floats
from pepbayes.errors import OptionError

# Under the reduced model 1 - rho is of order 1/n, so a double resolves it only so far.
MOST_ROWS = 10**10
MOST_EFFECT = 1e100


def numbers(name: str, value: ArrayLike, rule: str, holds: Callable[[Floats], Bools]) -> Floats:
    """`value` as an array of finite floats that all obey the rule."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "bcUSmM" or value is None:
            raise TypeError
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise OptionError(f"{name} must be {rule}, not {reprlib.repr(value)}.") from None
    if (wrong := array[~(np.isfinite(array) & holds(array))]).size:
        raise OptionError(f"{name} must be {rule}, not {wrong[0]:.12g}.")
    return array


def above(name: str, value: ArrayLike, bound: float = 0.0) -> Floats:
    """Numbers above `bound`."""
    return numbers(name, value, f"a number above {bound:g}", lambda x: x > bound)


def counts(name: str, value: ArrayLike, least: int = 1) -> Floats:
    """Numbers of rows or columns."""
    rule = f"a whole number from {least} to {MOST_ROWS:,}"
    return numbers(name, value, rule, lambda x: x == np.clip(np.floor(x), least, MOST_ROWS))


def chances(name: str, value: ArrayLike) -> Floats:
    """Probabilities strictly between 0 and 1."""
    return numbers(name, value, "a probability between 0 and 1", lambda x: (x > 0) & (x < 1))


def two_way_threshold(value: ArrayLike) -> Floats:
    """K, where BF > K is evidence for the full model and BF < 1/K for the reduced one."""
    rule = "at least 1 (10 stands for BF > 10 one way and BF < 1/10 the other)"
    return numbers("threshold", value, rule, lambda x: x >= 1)


def ratios(value: ArrayLike) -> Floats:
    """Values of rho."""
    rule = "RSS(full) / RSS(reduced), above 0 and at most 1"
    return numbers("rss_ratio", value, rule, lambda x: (x > 0) & (x <= 1))


def sizes(n: ArrayLike, full: ArrayLike, reduced: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """n, p and d, with n > p > d."""
    rows, p, d = together(counts("n", n), *columns(full, reduced))
    if (short := rows <= p).any():
        raise OptionError(
            f"n must be larger than full, to leave a residual degree of freedom: "
            f"n is {rows[short][0]:.0f} and full is {p[short][0]:.0f}."
        )
    return rows, p, d


def columns(full: ArrayLike, reduced: ArrayLike) -> tuple[Floats, Floats]:
    """p and d, with p > d. A one-sample test has d = 0."""
    p, d = together(counts("full", full), counts("reduced", reduced, least=0))
    if (p <= d).any():
        raise OptionError(
            "full must be larger than reduced: both count columns, with the intercept."
        )
    return p, d


def eps(
    effect: ArrayLike | None, partial_r2: ArrayLike | None, default: float | None = None
) -> Floats:
    """The effect, which may be given as the partial R^2, eps / (1 + eps)."""
    if effect is not None and partial_r2 is not None:
        raise OptionError("Give effect or partial_r2, not both: they measure the same thing.")
    if partial_r2 is not None:
        rule = "at least 0 and below 1"
        share = numbers("partial_r2", partial_r2, rule, lambda x: (x >= 0) & (x < 1))
        return np.asarray(share / (1 - share))
    if (given := default if effect is None else effect) is None:
        raise OptionError("Give the size of the effect, as effect (eps) or as partial_r2.")
    rule = f"a number from 0 to {MOST_EFFECT:g}"
    return numbers("effect", given, rule, lambda x: (x >= 0) & (x <= MOST_EFFECT))


def together(*arrays: Floats) -> tuple[Floats, ...]:
    """The arrays, broadcast to one shape."""
    try:
        return tuple(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = sorted({array.shape for array in arrays if array.ndim})
        raise OptionError(f"The arguments' shapes do not broadcast: {shapes}.") from None


def plain(values: ArrayLike) -> Any:
    """A float if there is only one value, and otherwise an array."""
    return np.asarray(values) if np.ndim(values) else float(np.asarray(values))


def single(**values: ArrayLike | None) -> None:
    """Refuse arrays, where a result describes one setting."""
    for name, value in values.items():
        if np.asarray(value, dtype=object).ndim:
            raise OptionError(f"{name} must be a single number here, not several.")
