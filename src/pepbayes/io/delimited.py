"""CSV and its relatives. The first lines settle the form, and pyarrow reads the rest."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from pepbayes.errors import DataError, TooLargeError
from pepbayes.io.cells import MISSING_NUMBER, Cells, decimal_mark, plain_number, tidy
from pepbayes.io.layout import (
    HEAD_ROWS,
    Grid,
    check_header,
    find_header,
    header_name,
    names_found,
    ragged_row,
)
from pepbayes.io.settings import ReadOptions, check_size

_LONGEST_LINE = 50_000_000
_HEAD_CHARACTERS = 10_000_000
_SAMPLE_ROWS = 20  # a column that starts with this many numbers is first read as numbers
_MOST_RAGGED = 1_000
_CODE = re.compile(r"[0-9]{1,3}\.[0-9]{1,2}|0[0-9]+")  # as a number, it could merge with another


@dataclass(frozen=True)
class _Form:
    """The first lines, as one delimiter splits them."""

    delimiter: str
    header: list[str]
    header_lines: int  # lines up to the header's last
    sample: list[list[str]]


def read_delimited(
    open_bytes: Callable[[], IO[bytes]], size: int, wanted: Collection[str], options: ReadOptions
) -> Grid:
    """`size` is the file's length in bytes, or less."""

    def open_text() -> IO[str]:
        return io.TextIOWrapper(open_bytes(), options.encoding or "utf-8-sig")

    with open_text() as text:
        lines = _first_lines(text, HEAD_ROWS + (options.header_row or 0))
    form = _find_form(lines, wanted, options)
    check_header(form.header, wanted, options)
    header = _full_header(form)
    longest = max(map(len, lines))
    check_size(size // (2 * longest), len(header))
    sample = [[tidy(cell) for cell in row] for row in form.sample if len(row) == len(header)]
    sample = sample[:_SAMPLE_ROWS]
    decimal = decimal_mark((cell for row in sample for cell in row[:500]), options, form.delimiter)
    marks = MISSING_NUMBER if options.missing is None else {"", *options.missing}
    types = [_type_of([row[at] for row in sample], marks, decimal) for at in range(len(header))]
    for at in _code_columns(header, sample, lines, wanted, options):
        types[at] = pa.string()
    retries = 0
    while True:
        try:
            with open_text() as text:
                table, ragged = _read_body(text, form, types, marks, decimal, longest)
            break
        except pa.ArrowInvalid as error:
            # A later cell is not a plain number, so its column must be read as it is written.
            failed = re.match(r"In CSV column #(\d+)", str(error))
            if not failed or types[int(failed[1])] == pa.string():
                raise DataError(
                    f"The file is not a table, or a quote is not closed: {error}"
                ) from None
            types[int(failed[1])] = pa.string()
            if (retries := retries + 1) > 3:
                types = [pa.string()] * len(types)
    columns, length = table.columns, table.num_rows
    del table
    for at in range(len(columns)):  # one at a time, so that the table is never held twice
        columns[at] = _column(columns[at], header[at], form.delimiter, len(header))
        if length > 1_000_000:
            pa.default_memory_pool().release_unused()
    return Grid(list(header), columns, length, form.delimiter, decimal, ragged)


def _first_lines(text: IO[str], most: int) -> list[str]:
    lines: list[str] = []
    length = 0
    while (
        len(lines) < most and length < _HEAD_CHARACTERS and (line := text.readline(_LONGEST_LINE))
    ):
        if "\0" in line:
            raise UnicodeError
        if len(line) == _LONGEST_LINE:
            raise TooLargeError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters.")
        lines.append(line)
        length += len(line)
    return lines


def _find_form(lines: list[str], wanted: Collection[str], options: ReadOptions) -> _Form:
    present = [sign for sign in "\t;| " if any(sign in line for line in lines)]
    forms: list[_Form] = []
    # A tab that is absent stands for a single column, whose commas are then decimal marks.
    for delimiter in options.delimiter or dict.fromkeys([",", *present, "\t"]):
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
        try:
            rows, ends = zip(*[(row, reader.line_num) for row in reader] or [([], 0)], strict=True)
        except csv.Error:  # a cell too long to be one
            continue
        if options.delimiter or any(cell.strip() for row in rows for cell in row) or not forms:
            at = find_header(rows, wanted, options)
            sample = [row for row in rows[at + 1 :] if any(map(str.strip, row))]
            forms.append(_Form(delimiter, rows[at], ends[at], sample))
    if not forms:
        raise DataError("The file is not a table, or a quote in its first lines is not closed.")

    def merit(form: _Form) -> tuple[float, ...]:
        width, rows = len(form.header), max(len(form.sample), 1)
        exact = sum(len(row) == width for row in form.sample) / rows
        near = sum(abs(len(row) - width) <= 1 for row in form.sample) / rows
        splits = width > 1 and (near > 0.5 or not form.sample)
        found = names_found(form.header, wanted)
        # Decimal commas split rows evenly too, but leave the true delimiter inside the cells.
        clean = splits and not re.search("[;\t|]", "".join(form.header))
        return found, splits and form.delimiter != " ", clean, splits and exact == 1, exact, width

    return max(forms, key=merit)


def _full_header(form: _Form) -> list[str]:
    """The header, at the width of the rows where it differs from theirs in a harmless way."""
    header, widths = form.header, {len(row) for row in form.sample}
    if len(widths) != 1 or (width := widths.pop()) == len(header):
        return header
    if width < len(header):
        return header if any(map(str.strip, header[width:])) else header[:width]
    labels = {row[0] for row in form.sample}
    if not any(cell.strip() for row in form.sample for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    # R's write.table gives row names no heading. With commas, a decimal comma looks the same.
    if width == len(header) + 1 and form.delimiter != "," and len(labels) == len(form.sample):
        return ["", *header]
    return header


def _type_of(cells: list[str], marks: Collection[str], decimal: str | None) -> pa.DataType:
    numbers = [cell for cell in cells if cell not in marks]
    if not numbers or not all(plain_number(cell, decimal or ".") for cell in numbers):
        return pa.string()
    if decimal is not None:
        return pa.float64()
    return pa.int64() if all(cell.lstrip("-").isdigit() for cell in numbers) else pa.string()


def _code_columns(
    header: list[str],
    sample: list[list[str]],
    lines: list[str],
    wanted: Collection[str],
    options: ReadOptions,
) -> Iterator[int]:
    """The columns whose spelling may matter: those with cells like codes, if quoted or wanted."""
    quoted = set(re.findall(f'"({_CODE.pattern})"', "".join(lines)))
    for at, name in enumerate(map(header_name, header)):
        cells = (row[at] for row in sample)
        codes = any(map(_CODE.fullmatch, cells)) if name in wanted else quoted.intersection(cells)
        if name in (options.as_text or ()) or (codes and all(len(row[at]) < 8 for row in sample)):
            yield at


class _Body(io.RawIOBase):
    """The rest of a text stream as UTF-8, refused as soon as it passes the limits."""

    def __init__(self, text: IO[str], width: int) -> None:
        self.text, self.width, self.lines, self.size, self.waiting = text, width, 0, 0, b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self.waiting + self.text.read(max(size - len(self.waiting), 0)).encode()
        block, self.waiting = block[:size], block[size:]
        self.lines += block.count(b"\n")
        self.size += len(block)
        check_size(self.lines, self.width, self.size)
        return block


def _read_body(
    text: IO[str],
    form: _Form,
    types: list[pa.DataType],
    marks: Collection[str],
    decimal: str | None,
    longest: int,
) -> tuple[pa.Table, dict[int, int]]:
    names = [str(at) for at in range(len(types))]
    schema = pa.schema(zip(names, types, strict=True))
    ragged: dict[int, int] = {}
    uneven: list[int] = []

    def leave_out(row: Any) -> str:
        blank = not row.text.replace(form.delimiter, "").strip()
        ragged[row.number - 1] = 0 if blank else row.actual_columns
        uneven.extend([row.number - 1] * (not blank))
        return "skip" if len(uneven) < _MOST_RAGGED else "error"

    for _ in range(form.header_lines):
        text.readline()
    body = _Body(text, len(types))
    body.waiting = text.read(1).encode()
    if not body.waiting:
        return schema.empty_table(), ragged
    try:
        table = arrow_csv.read_csv(
            body,
            # Row numbers are known only without threads.
            arrow_csv.ReadOptions(
                use_threads=False, column_names=names, block_size=min(2**20 + 200 * longest, 2**27)
            ),
            arrow_csv.ParseOptions(
                delimiter=form.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=leave_out,
            ),
            arrow_csv.ConvertOptions(
                column_types=schema, null_values=list(marks), decimal_point=decimal or "."
            ),
        )
    except pa.ArrowInvalid:
        if len(uneven) < _MOST_RAGGED:
            raise
        raise ragged_row(uneven[0], ragged[uneven[0]], len(types), form.delimiter) from None
    return table, ragged


def _column(column: pa.ChunkedArray, name: str, delimiter: str, width: int) -> Any:
    if column.type != pa.string():
        return np.require(column.to_numpy(), float, "W")
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    codes, values = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    for at, cell in enumerate(values):
        if "\n" in cell and any(
            line.count(delimiter) == width - 1 and re.search(r"\d", line)
            for line in cell.split("\n")[1:]
        ):
            raise DataError(
                f"A quote in {name!r}, row {np.argmax(codes == at) + 1}, is not closed, so its "
                "cell swallows the rows below. Close or remove the quote."
            )
    return Cells(codes, [tidy(cell) for cell in values])
