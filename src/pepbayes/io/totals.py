"""Rows of totals and other summaries, at either end of a table, which are not data."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Floats, Ints
from pepbayes.errors import DataError
from pepbayes.io.settings import option

_SUMMARY = re.compile(
    r"((grand |sub-? ?)?totals?|totale?|gesamt|summe|sum|mean|average|overall|median|variance"
    r"|m(in|ax)(imum|\.)?|s\.?d\.?|std?\.? ?dev\.?|std|standard deviation)\s*:?",
    re.I,
)
# Among words these may be a state, a name or a level, so the numbers must bear them out.
_STATISTICS: dict[str, Any] = {
    "sd": [np.std, partial(np.std, ddof=1)],
    "std": [np.std, partial(np.std, ddof=1)],
    "min": [np.min],
    "minimum": [np.min],
    "max": [np.max],
    "maximum": [np.max],
}
# Sorted ratings start with "Average".
_STATISTICS_ABOVE: dict[str, Any] = {**_STATISTICS, "average": [np.mean]}


def refuse_totals(columns: list[Any], filled: Ints, positions: Ints, footer_rows: int) -> None:
    """Refuse a first or last row that is labelled as a summary, or sums the others."""
    for row in _outer_rows(columns, filled[2:][::-1][:10]):
        if reason := _reason(columns, row, above=False):
            footer_rows += int(np.sum(filled >= row))
            raise DataError(
                f"Row {positions[row] + 1} {reason}. Use {option('footer_rows', footer_rows)} to "
                f"end the table above it, or {option('footer_rows', 0)} if it is data."
            )
    for row in _outer_rows(columns, filled[:-2][:10]):
        if reason := _reason(columns, row, above=True):
            raise DataError(
                f"Row {positions[row] + 1} {reason}. Delete it from the file, or use "
                f"{option('footer_rows', 0)} if every row is data."
            )


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) and bool(np.isfinite(cell))


def _outer_rows(columns: list[Any], inwards: Ints) -> list[int]:
    """The labelled rows at one end, innermost first, or else its one outermost row."""
    rows = [  # any other is a note
        row
        for row in inwards
        if any(_is_label(each[row]) or _is_number(each[row]) for each in columns)
    ]
    labelled = takewhile(lambda row: any(_is_label(each[row]) for each in columns), rows)
    return list(labelled)[::-1] or rows[:1]


def _numbers(cells: Any) -> Floats:
    numbers = pd.to_numeric(cells, errors="coerce")
    return numbers[np.isfinite(numbers)]


def _reason(columns: list[Any], row: int, above: bool) -> str | None:
    rest = slice(row + 1, None) if above else slice(row)
    sums, others = 0, 0
    for column in columns:
        if _is_label(cell := column[row]):
            seen = pd.Series(column[rest]).dropna().unique()
            if cell in seen and (above or "total" not in cell.lower()):
                continue
            statistics = (_STATISTICS_ABOVE if above else _STATISTICS).get(cell.lower())
            words = any(isinstance(each, str) and not re.search(r"\d", each) for each in seen)
            if not (statistics and words) or _borne_out(statistics, columns, row, rest):
                return f"is labelled {cell!r}"
        elif _is_number(cell) and cell and others <= sums + 3:
            numbers = _numbers(column[rest])
            if np.count_nonzero(numbers) > 3:
                with np.errstate(over="ignore"):
                    equal = abs(numbers.sum() - cell) <= 1e-5 * abs(cell)
                sums, others = sums + equal, others + (not equal)
    return "holds the sums of the other rows" if sums >= max(2, others) else None


def _borne_out(
    statistics: list[Callable[[Floats], Any]], columns: list[Any], row: int, rest: slice
) -> bool:
    """Whether each number in the row is the statistic of its column, to the digits written."""
    for column in columns:
        if _is_number(cell := column[row]) and len(numbers := _numbers(column[rest])) > 1:
            decimals = len(np.format_float_positional(cell).partition(".")[2])
            rounding = 0.5 * 10.0**-decimals + 1e-9 * abs(cell)
            if all(abs(statistic(numbers) - cell) > rounding for statistic in statistics):
                return False
    return True
