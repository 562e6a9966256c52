"""CSV and its relatives: the first lines settle the form, by which the rest is then read."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

import numpy as np

from pepbayes.errors import DataError, TooLargeError
from pepbayes.io import settings
from pepbayes.io.body import Body, split_lines
from pepbayes.io.cells import MISSING_NUMBER, decimal_mark, plain_number, tidy
from pepbayes.io.layout import HEAD_ROWS, Grid, check_header, find_header, header_name, names_found
from pepbayes.io.record import Detected
from pepbayes.io.settings import ReadOptions, check_size

_LONGEST_LINE = 50_000_000
_HEAD_CHARACTERS = 10_000_000
_SAMPLE_ROWS = 20  # a column that starts with this many numbers is first read as numbers
_BYTES_TO_ACCEPT, _BYTES_TO_REFUSE = 2**24, 2**29  # how much shows the size of the whole


@dataclass(frozen=True)
class Source:
    """A file that can be opened again and again, its size, and how to unpack it."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int
    unpack: Callable[[IO[bytes]], IO[bytes]] | None = None


@dataclass(frozen=True)
class _Form:
    """The first lines, as one delimiter splits them."""

    delimiter: str
    aligned: bool  # a run of spaces is one delimiter
    header: list[str]
    header_lines: int  # lines up to the header's last
    sample: list[list[str]]


def read_delimited(
    source: Source, wanted: Collection[str], options: ReadOptions, earlier: Detected
) -> Grid:
    @contextmanager
    def open_text(skipped: int = 0) -> Iterator[IO[str]]:
        with source.open() as file, (source.unpack or nullcontext)(file) as stream:
            text = io.TextIOWrapper(stream, options.encoding or "utf-8-sig")
            try:
                for _ in range(skipped):
                    text.readline()
                yield text
            finally:
                text.detach()  # the copy of a pipe must stay open

    with open_text() as text:
        lines = _first_lines(text, HEAD_ROWS + (options.header_row or 0))
    form = _find_form(lines, wanted, options, earlier)
    check_header(form.header, wanted, options)
    header, longest = _full_header(form), max(map(len, lines))
    check_size(columns=len(header))
    if source.unpack or source.size > settings.MOST_CELLS:
        _check_length(source, len(header), form.header_lines)
    sample = [row for row in form.sample if len(row) == len(header)][:_SAMPLE_ROWS]
    cells = (tidy(cell) for row in sample for cell in row[:500])
    decimal = decimal_mark(cells, options, form.delimiter)
    marks = {"", *options.missing, *(() if options.only_missing else MISSING_NUMBER)}
    texts = {*options.as_text, *earlier.text}
    numeric = [
        header_name(name) not in texts and _are_numbers([row[at] for row in sample], marks, decimal)
        for at, name in enumerate(header)
    ]
    body = Body(header, form.delimiter, form.aligned, longest, sorted(marks), decimal)
    del lines, sample, cells, form.sample[:]
    columns, length = body.read(lambda: open_text(form.header_lines), np.array(numeric, bool))
    return Grid(list(header), columns, length, form.delimiter, decimal, body.ragged)


def _check_length(source: Source, width: int, header_lines: int) -> None:
    """Count lines before keeping any, so that a file over the limits takes no memory."""
    feeds = returns = size = 0
    with source.open() as file, (source.unpack or nullcontext)(file) as stream:
        while block := stream.read(2**20):
            feeds += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            returns += 0 if feeds else block.count(b"\r")
            size += len(block)
            rows = max(feeds, returns) - header_lines
            check_size(rows, width, size)
            scale = source.size / file.tell()
            share = scale * max(rows * width / settings.MOST_CELLS, size / settings.MOST_BYTES)
            if size > _BYTES_TO_ACCEPT and share < 0.5:
                return
            if size > _BYTES_TO_REFUSE and share > 1.05:
                check_size(int(rows * scale), width, int(size * scale), "Judged by its start, the")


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


def _find_form(
    lines: list[str], wanted: Collection[str], options: ReadOptions, earlier: Detected
) -> _Form:
    signs = "\t;| " + (earlier.delimiter or "")
    present = [sign for sign in signs if any(sign in line for line in lines)]
    # A tab that is absent stands for a single column, whose commas are then decimal marks.
    tried = [(sign, False) for sign in options.delimiter or dict.fromkeys([",", *present, "\t"])]
    if (" ", False) in tried and any("  " in line or line[0] == " " for line in lines):
        tried.append((" ", True))
    forms: list[_Form] = []
    for delimiter, aligned in tried:
        reader = split_lines(lines, delimiter, aligned)
        try:
            rows, ends = zip(*[(row, reader.line_num) for row in reader] or [([], 0)], strict=True)
        except csv.Error:  # a cell too long to be one
            continue
        if options.delimiter or any(cell.strip() for row in rows for cell in row) or not forms:
            at = find_header(rows, wanted, options)
            sample = [row for row in rows[at + 1 :] if any(map(str.strip, row))]
            forms.append(_Form(delimiter, aligned, rows[at], ends[at], sample))
    if not forms:
        raise DataError("The file is not a table, or a quote in its first lines is not closed.")

    def merit(form: _Form) -> tuple[float, ...]:
        width, rows = len(form.header), max(len(form.sample), 1)
        exact = sum(len(row) == width for row in form.sample) / rows
        near = sum(len(row) > 1 and abs(len(row) - width) <= 1 for row in form.sample) / rows
        splits = width > 1 and (near > 0.5 or not form.sample)
        found = names_found(form.header, wanted)
        # Decimal commas split rows evenly too, but leave the true delimiter inside the cells.
        clean = splits and not re.search("[;\t|]", "".join(form.header))
        evenness = splits and exact == 1, exact, splits and form.aligned
        return found, splits and form.delimiter != " ", clean, *evenness, width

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


def _are_numbers(cells: list[str], marks: Collection[str], decimal: str | None) -> bool:
    """Whether no cell needs the rest of the file to show what it means."""
    numbers = [cell for cell in map(str.strip, cells) if cell not in marks]
    if decimal is None and not all(cell.lstrip("-").isdigit() for cell in numbers):
        return False
    return bool(numbers) and all(plain_number(cell, decimal or ".") for cell in numbers)
