"""The rows below a text file's header, read a batch at a time into numbers and written cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.errors import DataError
from pepbayes.io.cells import LONGEST_CODE, Cells, tidy
from pepbayes.io.layout import ragged_row
from pepbayes.io.settings import check_size

_MOST_RAGGED = 1_000
_MOST_ARROW_COLUMNS = 2_000  # pyarrow's parser takes some 20 kB for each
_LONGEST_BLOCK = 2**26
_BATCH_CELLS = 500_000

Opener = Callable[[], AbstractContextManager[IO[str]]]


def split_lines(lines: Iterable[str], delimiter: str, aligned: bool) -> Any:
    """A `csv.reader`, which passes over spaces unless single ones separate the cells."""
    lines = map(str.strip, lines) if aligned else lines
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=aligned or delimiter != " ")


@dataclass
class Body:
    """A batch is one Arrow array of text, with the cells of each column after those of the last."""

    header: list[str]
    delimiter: str
    aligned: bool
    longest_line: int
    marks: list[str]  # of a missing number
    decimal: str | None  # None while only whole numbers can be read
    ragged: dict[int, int] = field(default_factory=dict)  # rows left out, with their cell counts
    _uneven: list[int] = field(default_factory=list)  # those of them that are not blank

    def read(self, open_text: Opener, numeric: Bools) -> tuple[list[Any], int]:
        """The columns and their length. Those that start `numeric` and stay so are arrays."""
        columns, length = self._scan(open_text, np.flatnonzero(numeric), np.flatnonzero(~numeric))
        if rest := [at for at in range(len(self.header)) if at not in columns]:
            columns |= self._scan(open_text, np.array([], np.intp), np.array(rest))[0]
        return [columns[at] for at in range(len(self.header))], length

    def _scan(self, open_text: Opener, numeric: Ints, text: Ints) -> tuple[dict[int, Any], int]:
        """One pass, which leaves out the numeric columns that must be read again as text."""
        width, length, plain = len(self.header), 0, np.ones(len(numeric), bool)
        numbers, sizes, written = [], [], []
        self.ragged, self._uneven = {}, []
        with open_text() as stream:
            for batch in self._batches(stream):
                length += (rows := len(batch) // width)
                check_size(length, width)
                written.append(_columns_of(batch, text, rows))
                cells = pc.ascii_trim_whitespace(_columns_of(batch, numeric[plain], rows))
                numbers.append(np.empty((len(numeric), rows)))
                sizes.append(np.zeros((len(numeric), rows), np.uint8))
                size = pc.binary_length(cells).to_numpy().reshape(-1, rows)
                sizes[-1][plain] = np.minimum(size, 255)
                values, parsed = self._numbers(cells, rows)
                numbers[-1][plain] = values
                plain[plain] = parsed
        matrix, lengths = _joined(numbers, len(numeric), float), _joined(sizes, len(numeric), "u1")
        columns: dict[int, Any] = {
            int(numeric[at]): matrix[at]
            for at in np.flatnonzero(plain)
            if not _spellings_differ(matrix[at], lengths[at])
        }
        return columns | dict(self._cells(written, text)), length

    def _numbers(self, cells: pa.Array, rows: int) -> tuple[Floats, Bools]:
        """The values (columns, rows), and which columns hold nothing but plain numbers."""
        texts = pc.if_else(pc.is_in(cells, pa.array(self.marks)), None, cells)
        if self.decimal == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "?"), ",", ".")
        values = np.zeros((len(cells) // rows, rows))
        plain, spans = np.ones(len(values), bool), [(0, len(values))]
        while spans:  # halving finds the few columns that fail, however many there are in all
            first, end = spans.pop()
            try:
                part = texts[first * rows : end * rows].cast("double" if self.decimal else "int64")
                values[first:end] = part.to_numpy(zero_copy_only=False).reshape(-1, rows)
            except pa.ArrowInvalid:
                middle = (first + end) // 2
                plain[first] &= middle > first
                spans += [(first, middle), (middle, end)] if middle > first else []
        size = np.abs(values)  # floats would merge long identifiers
        return values, plain & ~((size >= 2**53) & (size < 2**63)).any(axis=1)

    def _cells(self, batches: list[pa.Array], columns: Ints) -> Iterator[tuple[int, Cells]]:
        if not len(columns):
            return
        coded = pa.chunked_array(batches, pa.large_string()).dictionary_encode().chunks
        batches.clear()
        texts = coded[-1].dictionary.to_pylist() if coded else []
        blocks = [chunk.indices.to_numpy().reshape(len(columns), -1) for chunk in coded]
        for at, shared in zip(columns, _joined(blocks, len(columns), np.int32), strict=True):
            codes, used = pd.factorize(shared)
            cells = [texts[each] for each in used.tolist()]
            for code, cell in enumerate(cells):
                if "\n" in cell and any(map(self._looks_like_row, cell.split("\n")[1:])):
                    raise DataError(
                        f"A quote in {self.header[at]!r}, row {np.argmax(codes == code) + 1}, is "
                        "not closed, so its cell swallows the rows below. Close or remove the "
                        "quote."
                    )
            yield int(at), Cells(codes.astype(np.int32), [tidy(cell) for cell in cells])

    def _looks_like_row(self, line: str) -> bool:
        return line.count(self.delimiter) == len(self.header) - 1 and bool(re.search(r"\d", line))

    def _batches(self, text: IO[str]) -> Iterator[pa.Array]:
        by_line = self.aligned or len(self.header) > _MOST_ARROW_COLUMNS
        try:
            yield from filter(len, self._split_lines(text) if by_line else self._split_blocks(text))
        except (pa.ArrowInvalid, csv.Error) as error:
            raise DataError(f"The file is not a table, or a quote is not closed: {error}") from None

    def _leave_out(self, position: int, cells: int, text: str) -> None:
        """Note a row of the wrong width, which may yet turn out to be a footer."""
        blank = not text.replace(self.delimiter, "").strip()
        self.ragged[position] = 0 if blank else cells
        self._uneven += [position] * (not blank)
        if len(self._uneven) >= _MOST_RAGGED:
            first = self._uneven[0]
            raise ragged_row(first, self.ragged[first], len(self.header), self.delimiter)

    def _split_lines(self, text: IO[str]) -> Iterator[pa.Array]:
        width = len(self.header)
        cells: list[str] = []

        def batch() -> pa.Array:
            order = np.arange(len(cells)).reshape(-1, width).T.ravel()
            return pa.array(cells, pa.large_string()).take(order)

        for position, row in enumerate(split_lines(text, self.delimiter, self.aligned)):
            if len(row) == width:
                cells += row
            else:
                self._leave_out(position, len(row), "".join(row))
            if len(cells) >= _BATCH_CELLS:
                yield batch()
                cells.clear()
        yield batch()

    def _split_blocks(self, text: IO[str]) -> Iterator[pa.Array]:
        # Given a Python stream, pyarrow reads ahead on a thread that can abort the process at exit.
        last_row = self.delimiter.join("\0" * len(self.header))
        size, block, position = min(2**20 + 200 * self.longest_line, 2**25), "", 0
        while more := text.read(max(size, len(block))) + text.readline(_LONGEST_BLOCK):
            block += more
            table, ragged = self._parse(block.removesuffix("\n") + f"\n{last_row}\n")
            # A quote that is open where the block ends swallows the added row.
            if len(table) and table[0][-1].as_py() == "\0" == table[-1][-1].as_py():
                for row in ragged:
                    self._leave_out(position + row.number - 1, row.actual_columns, row.text)
                block, position = "", position + len(table) - 1 + len(ragged)
                yield pa.concat_arrays(
                    [part for each in table[:-1].columns for part in each.chunks]
                )
            elif len(block) > _LONGEST_BLOCK:
                break
        if block:
            row = position + len(table) + len(ragged)
            raise DataError(
                f"A quote in row {row} is not closed, so its cell swallows the rows below. "
                "Close or remove the quote."
            )

    def _parse(self, block: str) -> tuple[pa.Table, list[Any]]:
        def leave_out(row: Any) -> str:
            ragged.append(row)
            return "skip"

        ragged: list[Any] = []
        names = [str(at) for at in range(len(self.header))]
        (copy := pa.BufferOutputStream()).write(block.encode())
        table = arrow_csv.read_csv(
            copy.getvalue(),
            # Row numbers are known only without threads.
            arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=2**31 - 1),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=leave_out,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
        return table, ragged


def _columns_of(batch: pa.Array, columns: Ints, rows: int) -> pa.Array:
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    parts = [batch.slice(run[0] * rows, len(run) * rows) for run in runs if len(run)]
    return pa.concat_arrays([batch[:0], *parts])


def _joined(blocks: list[Any], height: int, dtype: Any) -> Any:
    """The blocks side by side. Each is let go once copied, so that they are never held twice."""
    end = sum(block.shape[1] for block in blocks)
    joined = np.empty((height, end), dtype)
    while blocks:
        block = blocks.pop()
        joined[:, end - block.shape[1] : end] = block
        end -= block.shape[1]
    return joined


def _spellings_differ(values: Floats, lengths: Ints) -> bool:
    """Whether a column of short cells spells one number in two ways, as 250.1 and 250.10 do."""
    if not len(values) or not lengths.min() < lengths.max() <= LONGEST_CODE:
        return False
    if len(values) > 20_000 and len(pd.unique(values[:20_000])) > 10_000:  # too many for a factor
        return False
    codes, distinct = pd.factorize(values.view(np.int64))  # by bits, since -0.0 is no code
    last = np.empty(len(distinct), lengths.dtype)
    last[codes] = lengths
    return bool(((last[codes] != lengths) & ~np.isnan(values)).any())
