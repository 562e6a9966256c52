"""Where the table lies in a file: its header, its named columns and its last row of data."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Ints
from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.io.cells import (
    MISSING_NUMBER,
    Cells,
    Converter,
    decimal_mark,
    looks_numeric,
    tidy,
)
from pepbayes.io.record import Detected, to_record
from pepbayes.io.settings import ReadOptions, option
from pepbayes.io.table import FILE_FACTS, FILE_ROW, NUMBER, ColumnFacts
from pepbayes.io.totals import MOST_FOUND, summary_rows

HEAD_ROWS = 100  # how far down a header is looked for
_LEADING_ROWS = 20


@dataclass
class Grid:
    """The cells of a file. Each column is `Cells`, or an array that already has its type."""

    header: list[Any]
    columns: list[Any]
    length: int
    delimiter: str | None = None
    decimal: str | None = None
    ragged: dict[int, int] = field(default_factory=dict)  # rows left out, with their cell counts
    facts: dict[str, ColumnFacts] = field(default_factory=dict)
    case_weights: str | None = None

    @staticmethod
    def of(header: list[Any], columns: Iterable[pd.Series], length: int) -> Grid:
        arrays = [
            np.require(each.to_numpy(), requirements="W") if each.dtype == float else each.array
            for each in columns
        ]
        return Grid(header, arrays, length)


def damaged(path: Path, kind: str, error: Exception) -> DataError:
    return DataError(
        f"Cannot read {path.name!r} as {kind}: {str(error).rstrip('.')}. It may be damaged, or "
        "have the wrong ending."
    )


def header_name(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    name = tidy(str(cell))
    return " ".join(name.split()) if "\n" in name else name


def names_found(row: Sequence[Any], wanted: Collection[str]) -> int:
    return len(_names_in(row, wanted))


def _names_in(row: Sequence[Any], wanted: Collection[str]) -> set[str]:
    return set(map(header_name, row)).intersection(wanted) if wanted else set()


def find_header(
    rows: Sequence[Sequence[Any]], wanted: Collection[str], options: ReadOptions
) -> int:
    """The first of the rows that have the most wanted names, the table's width, and most words."""
    filled = [at for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    if not filled:
        raise DataError("The file is empty.")
    if options.header_row is not None:
        if options.header_row - 1 not in filled:
            raise DataError(f"header_row is {options.header_row}, but that row is empty.")
        return options.header_row - 1
    found = {at: _names_in(rows[at], wanted) for at in filled}
    rows_with = Counter(name for names in found.values() for name in names)
    # A name in many rows is a value, as "y" is in a column of y and n.
    counts = {at: sum(rows_with[name] <= 2 for name in found[at]) for at in filled}
    width = Counter(len(rows[at]) for at in reversed(filled)).most_common(1)[0][0]
    starts = {at: [str(cell).strip() for cell in rows[at][:30]] for at in filled}
    fitting = [at for at in filled if abs(len(rows[at]) - width) <= 1]
    if not any(counts.values()):  # with no name to go by, never look far into the data
        cells = {at: sum(map(bool, starts[at])) for at in fitting}
        most = max(cells.values())
        last = [at for at in fitting if cells[at] == most][:2][-1]
        filled = [at for at in filled if at <= last]

    def likeness(at: int) -> tuple[bool, int]:
        words = (not (cell in MISSING_NUMBER or looks_numeric(cell)) for cell in starts[at])
        return at in fitting, sum(words)

    most = max(counts.values())
    return max((at for at in filled if counts[at] == most), key=likeness)


def check_header(row: Sequence[Any], wanted: Collection[str], options: ReadOptions) -> None:
    numbers = [cell for cell in row if looks_numeric(tidy(cell))]
    mostly = len(numbers) > sum(cell != "" for cell in row) / 2
    if mostly and options.header_row is None and not names_found(row, wanted):
        raise DataError(
            f"Found no row of column names, only numbers such as {numbers[0]!r}. Add one, or use "
            f"{option('header_row', 1)} if those are the names."
        )


def to_frame(
    grid: Grid, options: ReadOptions, earlier: Detected, keep_empty_rows: bool
) -> pd.DataFrame:
    """The typed table, whose index is each row's position below the header."""
    total = grid.length + len(grid.ragged)
    positions = np.delete(np.arange(total), list(grid.ragged))
    kept = np.ones(total, bool)
    for rows in options.dropped():
        if rows.stop > total:
            raise OptionError(f"drop_rows names row {rows.stop}, but the table has {total:,} rows.")
        kept[rows.start : rows.stop] = False
    end = _end_of_data(grid, positions, kept, options.footer_rows or 0)
    inside = np.flatnonzero((positions < end) & kept[positions])
    columns = grid.columns
    if len(inside) < grid.length:
        columns = [
            each.take(inside) if isinstance(each, Cells) else each[inside] for each in columns
        ]
        positions = positions[inside]
    decimal = grid.decimal or _decimal_mark(columns, grid.delimiter, options, earlier)
    detected = Detected(grid.delimiter, decimal, dict(earlier.text))
    converter = Converter(options, grid.delimiter, decimal, positions, detected, grid.facts)
    names = [header_name(cell) for cell in grid.header]
    for name in options.as_text:
        if name not in names:
            raise OptionError(
                f"as_text names {name!r}, which is no column.{suggestion(name, names)}"
            )
    pointed = decimal is None and any("." in cell for cell in _numeric_texts(columns))
    columns = [
        _without_marks(converter.convert(name, each) if isinstance(each, Cells) else each, options)
        for name, each in zip(names, columns, strict=True)
    ]
    if pointed and grid.delimiter:  # nothing settled the points, but none was in doubt
        detected.decimal = "."
    filled = _filled_rows(columns, len(positions))
    if options.footer_rows != 0:
        _refuse_descriptions(columns, np.flatnonzero(filled)[:_LEADING_ROWS], positions, options)
    if options.footer_rows != 0 and not keep_empty_rows:
        _refuse_summaries(columns, np.flatnonzero(filled), positions, options)
    frame = pd.DataFrame(_named_columns(names, columns, options), copy=False)
    file = {"read_options": to_record(options, detected), "case_weights": grid.case_weights}
    frame.attrs[FILE_FACTS] = json.dumps(file | {"columns": grid.facts})
    if len(frame) != end:
        frame.index = pd.Index(positions)
    if keep_empty_rows:
        return frame if len(frame) == end else frame.reindex(pd.RangeIndex(end))
    frame = frame if filled.all() else frame[filled]
    if len(frame) and frame.index[-1] >= len(frame):
        return frame.rename_axis(FILE_ROW)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def _numeric_texts(columns: list[Any]) -> Iterator[str]:
    cells = (cell for each in columns if isinstance(each, Cells) for cell in each.values)
    return (cell for cell in cells if isinstance(cell, str) and looks_numeric(cell))


def _decimal_mark(
    columns: list[Any], delimiter: str | None, options: ReadOptions, earlier: Detected
) -> str | None:
    """The mark that this file shows, or else that of an earlier one of the same form."""
    shown = decimal_mark(_numeric_texts(columns), options, delimiter)
    return shown or (
        earlier.decimal if earlier.delimiter == delimiter or len(columns) == 1 else None
    )


def _refuse_descriptions(
    columns: list[Any], leading: Ints, positions: Ints, options: ReadOptions
) -> None:
    """Refuse first rows without a number, which have words over several columns of numbers."""
    for count, row in enumerate(leading):  # noqa: B007
        if any(looks_numeric(column[row]) for column in columns):
            break
    else:
        return
    above, below = leading[:count], leading[count:]
    described = [
        column
        for column in (columns if 0 < count <= len(below) else ())
        if any(isinstance(cell, str) and cell[:1] not in "<>" for cell in column[above])
        and looks_numeric(next((cell for cell in column[below] if not pd.isna(cell)), None))
    ]
    if len(described) > 1:
        cell = next(cell for cell in described[0][above] if isinstance(cell, str))
        raise DataError(
            f"{_rows_named(positions[above])} words over columns of numbers, such as {cell!r}. "
            f"Use {_dropping(positions[above], options)} to leave out descriptions or units, or "
            f"{option('footer_rows', 0)} if every row is data."
        )


def _refuse_summaries(
    columns: list[Any], filled: Ints, positions: Ints, options: ReadOptions
) -> None:
    if not len(rows := summary_rows(columns, filled)):
        return
    # Rows without a number below the summaries are notes, which go with them.
    tail = filled[filled >= rows[0]]
    others = np.setdiff1d(tail[: HEAD_ROWS + 1], rows)
    if len(tail) <= HEAD_ROWS and not any(looks_numeric(c[row]) for row in others for c in columns):
        footer = option("footer_rows", len(tail) + (options.footer_rows or 0))
        remedy = f"Use {footer} to end the table above"
    elif len(rows) <= MOST_FOUND:
        remedy = f"Delete such rows, leave them out with {_dropping(positions[rows], options)}"
    else:
        remedy = "Delete all such rows from the file"
    raise DataError(
        f"{_rows_named(positions[rows])} totals, means or other summaries of other rows. {remedy}, "
        f"or use {option('footer_rows', 0)} if every row is data."
    )


def _rows_named(positions: Ints) -> str:
    rows = (positions + 1).tolist()
    if len(rows) > MOST_FOUND:  # the search stopped short
        return f"Rows {listing([*rows[:7], 'many more'])} hold"
    return f"Row {rows[0]} holds" if len(rows) == 1 else f"Rows {listing(rows)} hold"


def _dropping(positions: Ints, options: ReadOptions) -> str:
    return option("drop_rows", ",".join([*options.drop_rows, *map(str, positions + 1)]))


def _filled_rows(columns: list[Any], length: int) -> Bools:
    filled = np.zeros(length, bool)
    for column in columns:
        if isinstance(column, Cells):
            filled |= np.array([cell != "" for cell in column.values], bool)[column.codes]
        else:
            filled |= ~np.asarray(pd.isna(column))
        if filled.all():
            break
    return filled


def _end_of_data(grid: Grid, positions: Ints, kept: Bools, footer_rows: int) -> int:
    """The position of the footer, above which every row must have had the header's width."""
    end = grid.length + len(grid.ragged)
    ragged = [row for row, width in grid.ragged.items() if width and kept[row]]
    if footer_rows:
        filled = np.union1d(positions[_filled_rows(grid.columns, grid.length)], ragged)
        filled = filled[kept[filled.astype(int)]]
        if footer_rows >= len(filled):
            raise DataError(f"footer_rows is {footer_rows}, which leaves no rows of data.")
        end = int(filled[-footer_rows])
    if ragged and ragged[0] < end:
        raise ragged_row(ragged[0], grid.ragged[ragged[0]], len(grid.header), grid.delimiter)
    return end


def ragged_row(position: int, cells: int, width: int, delimiter: str | None) -> DataError:
    return DataError(
        f"Row {position + 1} has {cells} cell{'s' * (cells > 1)}, but the header has {width}. Each "
        f"row needs every {delimiter!r}, and a cell that holds one needs quotes. If notes end the "
        f"table, give their number of rows, as in {option('footer_rows', 1)}."
    )


def _without_marks(column: Any, options: ReadOptions) -> Any:
    """Blank the values that `missing` names, however a number is written."""
    if not options.missing:
        return column
    codes = [float(mark) for mark in options.missing if NUMBER.fullmatch(mark)]
    series = pd.Series(column, copy=False)
    if series.dtype.kind in "mM" or isinstance(series.dtype, pd.ArrowDtype):
        return column
    marked = series.isin([*options.missing, *codes])
    if not marked.any():
        return column
    return (
        series.mask(marked).to_numpy()
        if isinstance(column, np.ndarray)
        else series.mask(marked).array
    )


def _named_columns(names: list[str], columns: list[Any], options: ReadOptions) -> dict[str, Any]:
    named: dict[str, Any] = {}
    taken = set(names)
    for at, (name, column) in enumerate(zip(names, columns, strict=True)):
        if not name:
            values = pd.Series(column).dropna()
            if values.empty or (not named and _are_row_labels(values)):
                continue
            name = f"Unnamed: {at}"
        if name in named:
            if not options.rename_duplicates:
                raise DataError(
                    f"More than one column is called {name!r}. Rename all but one, or use "
                    f"{option('rename_duplicates', True)} to call the next {name + '.1'!r}."
                )
            name = next(new for k in range(1, len(names)) if (new := f"{name}.{k}") not in taken)
            taken.add(name)
        named[name] = column
    return named


def _are_row_labels(values: pd.Series) -> bool:
    """Whether a nameless first column is the index that R and pandas write."""
    return values.is_unique and (values.dtype.kind != "f" or bool((values == values.round()).all()))
