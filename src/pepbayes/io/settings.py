"""The options that settle a file's ambiguous forms, and the limits of size.

The commands build their flags from `ReadOptions`, so this module imports neither NumPy nor pandas.
"""

import io
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pepbayes.core.checks import check_choice, check_count
from pepbayes.errors import OptionError, TooLargeError

MOST_CELLS = 1_000_000_000
MOST_COLUMNS = 500_000
MOST_BYTES = 25_000_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Most files need none of these; a message names the one that is needed."""

    encoding: str | None = None
    """The encoding of a text file that is not UTF-8, such as cp1252 or utf-16."""

    delimiter: str | None = None
    """The character between cells, or 'tab'. By default it is found from the first lines."""

    decimal: str | None = None
    """The decimal mark, '.' or ','. By default it is found from the numbers."""

    thousands: str | None = None
    """The separator of thousands, such as ',' or ' '; 'none' if such cells are text."""

    missing: Sequence[str] = ()
    """Marks of a missing value, such as -999, besides the usual ones."""

    not_missing: Sequence[str] = ()
    """Values that only look like such marks: the level NA, or a true 9999."""

    only_missing: bool = False
    """Use none of the usual marks of a missing value, only your own and empty cells."""

    as_text: Sequence[str] = ()
    """Columns of codes to keep as they are written, so that 250.1 and 250.10 differ."""

    sheet: str | int | None = None
    """A workbook's sheet, by name or by position from 1."""

    header_row: int | None = None
    """The row that holds the column names, from 1. By default it is looked for."""

    drop_rows: Sequence[str] = ()
    """Rows that are not data, counted from 1 after the header, as in '1-2,14'."""

    footer_rows: int | None = None
    """How many rows of totals or notes end the table; 0 if every row is data."""

    rename_duplicates: bool = False
    """Read columns that share the name x as x, x.1, x.2 and so on."""

    value_codes: bool = False
    """Read the numbers of a Stata or SPSS file, whatever their labels and measure."""

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError, ValueError):
                raise OptionError(
                    f"Unknown encoding {self.encoding!r}. Common ones are cp1252 and utf-16."
                ) from None
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter not in (None, *"\t ,;|:~^!@#$%&*/\\"):
            raise OptionError(f"delimiter must be one sign or 'tab', not {self.delimiter!r}.")
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.thousands not in (None, "none", *",. '"):
            raise OptionError(
                "thousands must be a comma, a point, a space, an apostrophe or 'none', "
                f"not {self.thousands!r}."
            )
        if self.decimal is not None and self.decimal == self.thousands:
            raise OptionError("decimal and thousands must differ.")
        for name in ("missing", "not_missing", "as_text", "drop_rows"):
            object.__setattr__(self, name, _texts(getattr(self, name)))
        for name in ("only_missing", "rename_duplicates", "value_codes"):
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.missing == ("",):  # an empty cell is missing anyway, so this says "nothing else"
            object.__setattr__(self, "only_missing", True)
        if both := set(self.missing) & set(self.not_missing):
            raise OptionError(f"{min(both)!r} is in both missing and not_missing. Choose one.")
        if self.header_row is not None:
            check_count("header_row", self.header_row)
        if self.footer_rows is not None:
            check_count("footer_rows", self.footer_rows, least=0)
        self.dropped()

    def dropped(self) -> list[range]:
        """The positions that `drop_rows` names, from 0."""
        ranges = []
        for part in (part for text in self.drop_rows for part in text.split(",")):
            ends = re.fullmatch(r"\s*([1-9]\d{0,17})(?:-(\d{1,18}))?\s*", part)
            if not ends or not (rows := range(int(ends[1]) - 1, int(ends[2] or ends[1]))):
                raise OptionError(
                    f"drop_rows must be row numbers from 1, as in '1-2,14', not {part!r}."
                )
            ranges.append(rows)
        return ranges


def _texts(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    items = given if several else () if given is None else [given]
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def option(name: str, *values: object) -> str:
    """An option as Python and as the command line spell it: "sheet=2 (--sheet 2)"."""
    flag = "--" + name.replace("_", "-")
    flags = [flag if value is True else f"{flag} {shlex.quote(str(value))}" for value in values]
    return f"{name}={values[0] if len(values) == 1 else list(values)!r} ({' '.join(flags)})"


def check_size(rows: int = 0, columns: int = 0, size: int = 0, opening: str = "The") -> None:
    for amount, limit, unit in (
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
        (size, MOST_BYTES, "bytes"),
    ):
        if amount > limit:
            raise TooLargeError(
                f"{opening} file has more than {limit:,} {unit}, which is the limit. Save only the "
                "rows and columns that you need."
            )
