"""Where the table lies in a file: its header, its named columns and its last row of data."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Ints
from pepbayes.errors import DataError, OptionError, suggestion
from pepbayes.io.cells import (
    MISSING_NUMBER,
    Cells,
    Converter,
    decimal_mark,
    looks_numeric,
    tidy,
)
from pepbayes.io.settings import ReadOptions, option
from pepbayes.io.table import AS_WRITTEN, FILE_ROW, NUMBER
from pepbayes.io.totals import refuse_totals

HEAD_ROWS = 100  # how far down a header is looked for


@dataclass
class Grid:
    """The cells of a file. Each column is `Cells`, or an array that already has its type."""

    header: list[Any]
    columns: list[Any]
    length: int
    delimiter: str | None = None
    decimal: str | None = None
    ragged: dict[int, int] = field(default_factory=dict)  # rows left out, with their cell counts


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


def to_frame(grid: Grid, options: ReadOptions, keep_empty_rows: bool) -> pd.DataFrame:
    """The typed table, whose index is each row's position below the header."""
    total = grid.length + len(grid.ragged)
    positions = np.delete(np.arange(total), list(grid.ragged))
    end = _end_of_data(grid, positions, options.footer_rows or 0)
    inside = np.flatnonzero(positions < end)
    columns = grid.columns
    if len(inside) < grid.length:
        columns = [
            each.take(inside) if isinstance(each, Cells) else each[inside] for each in columns
        ]
        positions = positions[inside]
    texts = (cell for each in columns if isinstance(each, Cells) for cell in each.values)
    decimal = grid.decimal or decimal_mark(texts, options, grid.delimiter)
    converter = Converter(options, grid.delimiter, decimal, positions)
    names = [header_name(cell) for cell in grid.header]
    for name in options.as_text or ():
        if name not in names:
            raise OptionError(
                f"as_text names {name!r}, which is no column.{suggestion(name, names)}"
            )
    columns = [
        _without_marks(converter.convert(name, each) if isinstance(each, Cells) else each, options)
        for name, each in zip(names, columns, strict=True)
    ]
    filled = _filled_rows(columns, len(positions))
    if options.footer_rows != 0 and not keep_empty_rows:
        refuse_totals(columns, np.flatnonzero(filled), positions, options.footer_rows or 0)
    named = _named_columns(names, columns, options)
    frame = pd.DataFrame(named, copy=False)
    if converter.as_written:
        frame.attrs[AS_WRITTEN] = json.dumps(converter.as_written)
    if len(frame) != end:
        frame.index = pd.Index(positions)
    if keep_empty_rows:
        return frame if len(frame) == end else frame.reindex(pd.RangeIndex(end))
    frame = frame if filled.all() else frame[filled]
    if len(frame) and frame.index[-1] >= len(frame):
        return frame.rename_axis(FILE_ROW)
    frame.index = pd.RangeIndex(len(frame))
    return frame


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


def _end_of_data(grid: Grid, positions: Ints, footer_rows: int) -> int:
    """The position of the footer, above which every row must have had the header's width."""
    end = grid.length + len(grid.ragged)
    ragged = [row for row, width in grid.ragged.items() if width]
    if footer_rows:
        filled = np.union1d(positions[_filled_rows(grid.columns, grid.length)], ragged)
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
    marked = series.isin([*options.missing, *codes])
    return series.mask(marked).array if marked.any() else column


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
