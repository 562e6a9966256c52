"""Tables as CSV, TSV, Markdown or LaTeX, in which names stay text and numbers stay numbers."""

from __future__ import annotations

import csv
import io
import math
import numbers
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from rich.cells import cell_len

from pepbayes.core.checks import check_choice
from pepbayes.core.files import atomic_write
from pepbayes.core.text import padded
from pepbayes.errors import OptionError, listing
from pepbayes.results import paper
from pepbayes.results.figures import rounded
from pepbayes.results.summary import model_text, printable

_FIGURES = "pepbayes figures"  # in a table's attrs: the columns of text that is made of numbers
_NUMBER = re.compile(r"([<>]?-?(?:\d[\d.]*(?:e-?\d+)?|inf\b))")
_CONTROL_BUT_NEWLINE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_STARTS_A_FORMULA = re.compile(r"\s*[=+\-@]")
_MARKDOWN = str.maketrans(
    {mark: f"\\{mark}" for mark in "\\`*_[]|$~^@"} | {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
)
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    # Braces keep these from being read as options of the line break before, or as ligatures.
    | {mark: f"{{{mark}}}" for mark in "[]*-'"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def export_table(table: pd.DataFrame | pd.Series, path: str | os.PathLike[str]) -> None:
    """Write a table in UTF-8, in the format that the suffix names: .csv, .tsv, .md or .tex.

    See `format_table`. An old file stays until the new one is whole.
    """
    text = format_table(table, format_of(path))
    with atomic_write(path) as file:
        file.write(text.encode())


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a file's suffix names."""
    if (suffix := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise OptionError(
            f"Cannot tell the format of {str(path)!r} from its name. "
            f"The suffixes for a table are {listing([f'.{name}' for name in FORMATS])}."
        )
    return suffix


def format_table(table: pd.DataFrame | pd.Series, format: str) -> str:
    """A table as "csv", "tsv", "md" (Markdown) or "tex" (a LaTeX tabular).

    CSV and TSV keep every digit, and put an apostrophe before text that a spreadsheet would run as
    a formula. The others round to four significant digits. The index comes first, unless it only
    counts the rows. Missing values are empty. Markdown and LaTeX set `Fit.coefficient_table` as a
    paper would, with an interval in one cell.
    """
    check_choice("table format", format, FORMATS)
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise OptionError(
            f"A table is a DataFrame such as fit.inclusion_table(), not a {type(table).__name__}."
        )
    if (
        format in ("md", "tex")
        and isinstance(table, pd.DataFrame)
        and paper.is_coefficient_table(table)
    ):
        table = paper.printed(table).map(str)
        table.attrs[_FIGURES] = list(table.columns[1:])
        return FORMATS[format](table)
    return FORMATS[format](_with_index(pd.DataFrame(table)))


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.names == [None] and table.index.equals(pd.RangeIndex(len(table))):
        return table
    names = ["row" if name is None else name for name in table.index.names]
    return table.reset_index(names=names, allow_duplicates=True)


def _cells(
    table: pd.DataFrame, text: Callable[[str], str], number: Callable[[Any], str]
) -> list[list[str]]:
    """Each column as strings, with its name first."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else number(value)
        if isinstance(value, tuple | list):
            return text(model_text([str(term) for term in value]))
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            return number(value)
        return "" if pd.isna(value) else text(str(value))

    return [[cell(name), *map(cell, values.tolist())] for name, values in table.items()]


def _set_figures(table: pd.DataFrame, columns: list[list[str]], text: Callable[[str], str]) -> None:
    """These cells hold none of a user's words, so they need no escaping."""
    for name in table.attrs.get(_FIGURES, ()):
        columns[table.columns.get_loc(name)][1:] = map(text, table[name])


def _are_numbers(table: pd.DataFrame) -> list[bool]:
    figures = table.attrs.get(_FIGURES, ())
    return [dtype.kind in "iuf" or name in figures for name, dtype in table.dtypes.items()]


def _delimited(delimiter: str, table: pd.DataFrame) -> str:
    out = io.StringIO()
    rows = zip(*_cells(table, _spreadsheet_text, str), strict=True)
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _spreadsheet_text(text: str) -> str:
    text = _CONTROL_BUT_NEWLINE.sub(lambda match: printable(match[0]), text)
    return f"'{text}" if _STARTS_A_FORMULA.match(text) else text


def _padded(columns: list[list[str]], are_numbers: list[bool]) -> list[list[str]]:
    """The rows, with the cells of each column at one width."""
    cells = (padded(column, right, 3) for column, right in zip(columns, are_numbers, strict=True))
    return [list(row) for row in zip(*cells, strict=True)] or [[]]


def _markdown(table: pd.DataFrame) -> str:
    columns = _cells(table, lambda text: printable(text).translate(_MARKDOWN), rounded)
    _set_figures(table, columns, str)
    header, *rows = _padded(columns, are_numbers := _are_numbers(table))
    rule = [
        "-" * (cell_len(name) - 1) + (":" if right else "-")
        for name, right in zip(header, are_numbers, strict=True)
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _latex(table: pd.DataFrame) -> str:
    columns = _cells(table, _latex_text, lambda value: _latex_number(rounded(value)))
    _set_figures(table, columns, partial(_NUMBER.sub, lambda match: _latex_number(match[0])))
    are_numbers = _are_numbers(table)
    header, *rows = (rf"{' & '.join(row)} \\" for row in _padded(columns, are_numbers))
    sides = "".join("r" if right else "l" for right in are_numbers)
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_number(number: str) -> str:
    text = re.sub(r"e(-?\d+)", r" \\times 10^{\1}", number).replace("inf", r"\infty")
    return f"${text}$"


FORMATS: dict[str, Callable[[pd.DataFrame], str]] = {
    "csv": partial(_delimited, ","),
    "tsv": partial(_delimited, "\t"),
    "md": _markdown,
    "tex": _latex,
}
