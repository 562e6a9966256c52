"""Which of the complete rows count, and how often."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.text import Remark
from pepbayes.design.response import unexposed
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError, TooLargeError
from pepbayes.families.base import Family, Response, fit_numbers
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import Formula
from pepbayes.io.table import Rows
from pepbayes.options import Space

MOST_CASES = 50_000_000


@dataclass(frozen=True)
class Request:
    """What a call gives beside the formula; weights and the like are named or are arrays."""

    family: Family
    event: Any
    space: Space
    named: dict[str, Expression]
    arrays: dict[str, Floats]
    structure: RowStructure
    groups: Ints | None = None  # each row's absorbed or random group


def _given(request: Request, name: str, rows: Rows) -> Floats | None:
    """The weights or frequencies, if there are any."""
    if name in request.named:
        return fit_numbers(request.named[name], rows).values(rows)
    return request.arrays[name][rows.positions] if name in request.arrays else None


def weighed_rows(request: Request, rows: Rows, notes: list[str]) -> Rows:
    for name, reason in (("weights", "a weight of 0"), ("frequencies", "a frequency of 0")):
        if (values := _given(request, name, rows)) is not None:
            rows = _without(rows, values == 0, reason, notes)
    return rows


def each_case(request: Request, rows: Rows, notes: list[str]) -> Rows:
    """Each row as often as its frequency, so that knots, means and all else count cases."""
    if (counts := _given(request, "frequencies", rows)) is None:
        return rows
    bad = ~np.isfinite(counts) | (counts < 0) | (np.abs(counts - np.rint(counts)) > 1e-9)
    if bad.any():
        raise DataError(
            f"frequencies must be whole numbers of cases, but {rows.first(bad)} has "
            f"{counts[bad.argmax()]:g}. Sampling weights are not supported."
        )
    if (total := counts.sum()) > MOST_CASES:
        raise TooLargeError(
            f"The frequencies add up to {total:,.0f} cases; the limit is {MOST_CASES:,}. Counts "
            "and cbind(successes, failures) have no such limit."
        )
    notes.append(
        Remark(
            f"The {len(rows):,} rows stand for {total:,.0f} cases, each of which counts as a row."
        )
    )
    return Rows(rows.table, rows.positions.repeat(np.rint(counts).astype(np.int64)))


def informative_rows(formula: Formula, request: Request, rows: Rows, notes: list[str]) -> Rows:
    """Without the rows that have no trials, or no exposure."""
    family = request.family

    def read() -> Response:
        return family.read(family.fit_response(formula, request.event, rows), rows)

    if formula.response_form and family.has_trials:
        return _without(rows, read().trials == 0, "no trials", notes)
    if not family.has_exposure:
        return rows
    empty = unexposed(map(Factor, offsets_of(formula, request)), rows)
    if "offset" in request.arrays:
        empty |= np.isneginf(request.arrays["offset"][rows.positions])
    if empty.any() and (impossible := empty & (read().y > 0)).any():
        raise DataError(
            f"The offset is infinite in {rows.first(impossible)}, which has events but no "
            "exposure. Correct or drop that row."
        )
    return _without(rows, empty, "no exposure and no events", notes)


def _without(rows: Rows, empty: Bools, reason: str, notes: list[str]) -> Rows:
    if count := int(empty.sum()):
        notes.append(Remark(f"Dropped {count:,} row{'s' * (count > 1)} with {reason}."))
    return Rows(rows.table, rows.positions[~empty])


def offsets_of(formula: Formula, request: Request) -> list[Expression]:
    return [*formula.offsets, *filter(None, [request.named.get("offset")])]
