"""Workbooks: the sheet that holds the table, and its cells."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pepbayes.errors import (
    DataError,
    OptionError,
    PepBayesError,
    TooLargeError,
    listing,
    suggestion,
)
from pepbayes.io.cells import Cells
from pepbayes.io.layout import HEAD_ROWS, Grid, check_header, damaged, find_header, names_found
from pepbayes.io.settings import ReadOptions, check_size, option

# calamine holds every cell of the rectangle around a sheet's values, in 32 bytes, up to this many.
MOST_SHEET_CELLS = 100_000_000
_MOST_SPARSE_CELLS = 5_000_000
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>\s*<(?!/)')


def read_workbook(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    merges = path.suffix.lower() != ".ods"  # calamine cannot report them there
    depth = HEAD_ROWS + (options.header_row or 0)
    sheet = _find_sheet(path, wanted, options, depth, merges)
    rows = sheet.to_python(skip_empty_area=False)
    spans = sheet.merged_cell_ranges if merges else []
    del sheet
    for (top, left), (bottom, _) in spans:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]  # a cell merged down its column holds for each row
    at = find_header(rows[:depth], wanted, options)
    # A header with names merged down over several rows ends with the last of them.
    ends = [bottom for (top, _), (bottom, _) in spans if top <= at < bottom < min(depth, len(rows))]
    at = min(ends, default=at)
    check_header(rows[at], wanted, options)
    body = rows[at + 1 :]
    columns = [Cells.of(row[j] for row in body) for j in range(len(rows[at]))]
    return Grid(list(rows[at]), columns, len(body))


def _find_sheet(
    path: Path, wanted: Collection[str], options: ReadOptions, depth: int, merges: bool
) -> Any:
    """The sheet with the most wanted names. If one has any, those that fail are passed over."""
    from python_calamine import CalamineError, CalamineWorkbook

    found: dict[str, int] = {}
    failures: list[PepBayesError] = []
    try:
        parts = _sheet_parts(path) if path.suffix.lower() in (".xlsx", ".xlsm") else {}
        book = CalamineWorkbook.from_path(path)
    except CalamineError as error:
        raise damaged(path, "a workbook", error) from None
    with book:
        for name in _sheets_to_try(book.sheet_names, options.sheet):
            try:
                if name in parts:
                    _check_extent(path, parts[name], name)
                sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                if sheet.end is None:
                    continue
                _check_cells(name, (sheet.end[0] + 1) * (sheet.end[1] + 1))
            except CalamineError as error:
                failures.append(
                    DataError(
                        f"Cannot read the sheet {name!r}: {str(error).rstrip('.')}. Delete any "
                        "stray cell far from its table, or save the table as CSV."
                    )
                )
            except TooLargeError as error:
                failures.append(error)
            else:
                count = max(names_found(row, wanted) for row in sheet.to_python(False, nrows=depth))
                if count > max(found.values(), default=-1):
                    chosen = sheet
                found[name] = count
    best = [name for name, count in found.items() if count == max(found.values())]
    if failures and not any(found.values()):
        other = f" For another sheet, use {option('sheet', best[0])}." if best else ""
        raise type(failures[0])(f"{failures[0]}{other}")
    if not best:
        raise DataError(f"The {'workbook' if options.sheet is None else 'sheet'} is empty.")
    if len(best) > 1:
        raise DataError(
            f"The sheets {listing([repr(name) for name in best])} could each be the table. "
            f"Choose one, as in {option('sheet', best[0])}."
        )
    return chosen


def _sheets_to_try(names: list[str], sheet: str | int | None) -> list[str]:
    if sheet is None:
        return names
    if isinstance(sheet, str) and sheet in names:
        return [sheet]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    raise OptionError(
        f"The workbook has no sheet {sheet!r}.{suggestion(str(sheet), names)} Its sheets, which "
        f"count from 1, are {listing(names)}."
    )


def _sheet_parts(path: Path) -> dict[str, zipfile.ZipInfo]:
    """Where an .xlsx archive keeps each sheet. Damage is left for calamine to describe."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(size=sum(part.file_size for part in archive.infolist()))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {link.get("Id"): link.attrib["Target"] for link in links}
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            return {
                sheet.attrib["name"]: archive.getinfo("xl/" + targets[link].removeprefix("/xl/"))
                for sheet in sheets
                for key, link in sheet.items()
                if key.endswith("}id")
            }
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError, RuntimeError):
        return {}


def _check_extent(path: Path, part: zipfile.ZipInfo, name: str) -> None:
    """Refuse a sheet that is too large, or nearly all empty, before calamine makes room for it."""
    with zipfile.ZipFile(path) as archive, archive.open(part) as xml:
        block = xml.read(2**22)
        stated = _DIMENSION.search(block)
        # A filled cell takes several bytes, so a sheet with more cells than bytes is mostly empty.
        roomy = max(_MOST_SPARSE_CELLS, part.file_size)
        if stated and (cells := _column_number(stated[1]) * int(stated[2])) <= roomy:
            return _check_cells(name, cells)
        # The stated extent includes cells that are only formatted, which cost nothing.
        right, bottom = (0, b"A", b"1"), (0, b"A", b"1")
        while block:
            for letters, digits in _FILLED_CELL.findall(block):
                right = max(right, (len(letters), letters, digits))
                bottom = max(bottom, (int(digits), letters, digits))
            block = (following := xml.read(2**22)) and block[-200:] + following
    if (cells := _column_number(right[1]) * bottom[0]) > roomy:
        far = dict.fromkeys((letters + digits).decode() for _, letters, digits in (bottom, right))
        raise TooLargeError(
            f"The sheet {name!r} reaches as far as {listing(list(far))}, but is nearly all empty. "
            "Delete the stray cell far from its table, or save the table as CSV."
        )
    _check_cells(name, cells)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_cells(name: str, cells: int) -> None:
    if cells > MOST_SHEET_CELLS:
        raise TooLargeError(
            f"The sheet {name!r} spans {cells:,} cells; the limit is {MOST_SHEET_CELLS:,}. Delete "
            "any stray cell far from its table, or save the table as CSV."
        )
