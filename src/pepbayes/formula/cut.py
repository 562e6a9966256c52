"""R's `cut`, which makes a factor of a number, and `quantile`, which can give its breaks."""

from itertools import pairwise
from typing import Any

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_count
from pepbayes.formula.transforms import OutsideRange, State
from pepbayes.io.table import Labels, normal_level

MOST_INTERVALS = 5_000
_DEFAULTS: dict[str, Any] = {
    "breaks": None,
    "labels": None,
    "include.lowest": False,
    "right": True,
    "dig.lab": 3,
}
_OPTIONS = tuple(_DEFAULTS)


def cut(state: State, x: Floats, *given: Any, **named: Any) -> Labels | Floats:
    """The interval that each value lies in. One in none is refused, where R would make it NA."""
    named = {name.replace("_", "."): value for name, value in named.items()}
    if len(given) > len(_OPTIONS) or not set(named) <= set(_OPTIONS[len(given) :]):
        raise ValueError(f"cut takes a column, then {', '.join(_OPTIONS)}, each once")
    options = _DEFAULTS | dict(zip(_OPTIONS, given, strict=False)) | named
    labels, closed, right = options["labels"], options["include.lowest"], options["right"]
    if not (isinstance(closed, bool) and isinstance(right, bool)):
        raise ValueError("include.lowest and right must be TRUE or FALSE")
    breaks = _breaks(state, x, options["breaks"])
    names = _interval_names(breaks, closed, right, options["dig.lab"])
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    at_open_end = x == breaks[0 if right else -1]
    if closed:
        codes[at_open_end] = 0 if right else len(names) - 1
    if (outside := (codes < 0) | (codes >= len(names))).any():
        row = np.argmax(outside)
        remedy = "Add include.lowest=TRUE" if at_open_end[row] else "Breaks can be -Inf and Inf"
        raise OutsideRange(outside, f"{x[row]:g} is outside {names[0]} to {names[-1]}. {remedy}")
    if labels is False:
        return codes.astype(np.float64) + 1
    if labels is None:
        return Labels(codes, list(names), declared=True).used()
    if np.shape(labels) != (len(names),) or "" in map(normal_level, labels):
        raise ValueError(f"labels must name each of the {len(names)} intervals")
    levels = list(dict.fromkeys(map(normal_level, labels)))  # intervals of one name merge
    merged = np.array([levels.index(normal_level(label)) for label in labels])
    return Labels(merged[codes], levels, declared=True).used()


def _breaks(state: State, x: Floats, breaks: Any) -> Floats:
    if breaks is None:
        raise ValueError(
            "cut needs breaks: a list such as c(0, 18, 65, Inf), or a number of intervals"
        )
    if np.ndim(breaks) == 0:
        check_count("the number of intervals", breaks, least=2)
        if breaks > MOST_INTERVALS:
            raise ValueError(f"there can be at most {MOST_INTERVALS:,} intervals")
        if not state:
            state["breaks"] = _even_breaks(x, breaks).tolist()
        return np.array(state["breaks"])
    state["breaks"] = []  # nothing is learnt
    if not isinstance(breaks, list | tuple) or not 2 <= len(breaks) <= MOST_INTERVALS + 1:
        raise ValueError(f"breaks must be a list of 2 to {MOST_INTERVALS + 1:,} numbers")
    ordered = np.sort(np.array(breaks, float))
    if (tied := ~(ordered[1:] > ordered[:-1])).any():
        raise ValueError(f"the breaks must differ, but {ordered[tied.argmax()]:g} comes twice")
    return ordered


def _even_breaks(x: Floats, intervals: int) -> Floats:
    """The outer two move out by a thousandth of the range, so that every value is inside."""
    if not (margin := np.ptp(x) / 1000):
        raise ValueError("its column is constant")
    breaks = x.min() + np.ptp(x) / intervals * np.arange(intervals + 1)
    breaks[0], breaks[-1] = x.min() - margin, x.max() + margin
    return breaks


def _interval_names(breaks: Floats, closed: bool, right: bool, digits: int) -> list[str]:
    """With more digits if the breaks need them to differ."""
    check_count("dig.lab", digits)
    for shown in range(min(digits, 17), 18):
        ends = [f"{value + 0:.{shown}g}".replace("inf", "Inf") for value in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed and right:
        names[0] = f"[{names[0][1:]}"
    elif closed:
        names[-1] = f"{names[-1][:-1]}]"
    return names


def quantile(state: State, x: Floats, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> float | list[float]:
    """By R's default rule, from the rows of the fit."""
    if np.ndim(probs) and not isinstance(probs, list | tuple):
        raise ValueError("probs must be a number or a list, such as c(0, 0.5, 1)")
    if not state:
        state["quantiles"] = np.quantile(x, np.atleast_1d(probs)).tolist()
    return state["quantiles"] if np.ndim(probs) else state["quantiles"][0]
