"""The options that settle a file's ambiguous forms, and the limits of size."""

import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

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

    missing: Sequence[str] | None = None
    """What marks a missing value beside an empty cell, such as -999. Replaces the usual list."""

    as_text: Sequence[str] | None = None
    """Columns of codes to keep as they are written, so that 250.1 and 250.10 differ."""

    sheet: str | int | None = None
    """A workbook's sheet, by name or by position from 1."""

    header_row: int | None = None
    """The row that holds the column names, from 1. By default it is looked for."""

    footer_rows: int | None = None
    """How many rows of totals or notes end the table; 0 if every row is data."""

    rename_duplicates: bool = False
    """Read columns that share the name x as x, x.1, x.2 and so on."""

    value_codes: bool = False
    """Read the numeric codes of a Stata or SPSS file, not their labels."""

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
        if self.missing is not None:
            marks = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
            object.__setattr__(self, "missing", tuple(str(mark).strip() for mark in marks))
        if isinstance(self.as_text, str):
            object.__setattr__(self, "as_text", (self.as_text,))
        if self.header_row is not None:
            check_count("header_row", self.header_row)
        if self.footer_rows is not None:
            check_count("footer_rows", self.footer_rows, least=0)


def option(name: str, value: object) -> str:
    """An option as Python and as the command line spell it: "sheet=2 (--sheet 2)"."""
    flag = "--" + name.replace("_", "-")
    return f"{name}={value!r} ({flag}{'' if value is True else ' ' + shlex.quote(str(value))})"


def check_size(rows: int = 0, columns: int = 0, size: int = 0) -> None:
    for amount, limit, unit in (
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
        (size, MOST_BYTES, "bytes"),
    ):
        if amount > limit:
            raise TooLargeError(
                f"The file has more than {limit:,} {unit}, which is the limit. Save only the rows "
                "and columns that you need."
            )
