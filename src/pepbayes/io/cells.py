"""Cells as they are written, turned into numbers, truth values, text and missing values."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Ints
from pepbayes.errors import DataError
from pepbayes.io.record import Detected
from pepbayes.io.settings import ReadOptions, option
from pepbayes.io.table import NUMBER, ColumnFacts

_DASHES = {"-", "--", "\u2013", "\u2014"}
# A spreadsheet's error cells, as it writes them to text in English, German, French and Spanish.
_ERRORS = {
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#GETTING_DATA", "#ERROR!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!", "#NUL!", "#N/D"),
    *("#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¿NOMBRE?", "#¡NUM!", "#¡NULO!"),
}
_MISSING_TEXT = {
    *("", "NA", "N/A", "n/a", "N.A.", "n.a.", "#NA", "<NA>", "NaN", "nan", "NaT"),
    *("NULL", "null", "\\N", ".", "?", *_DASHES, *_ERRORS),
}
# Among numbers these are missing too, and in any letter case; among words they may be levels.
MISSING_NUMBER = _MISSING_TEXT | {"None", "none", "na", "missing", "nil", ".."}
_MISSING_FOLDED = {mark.lower() for mark in MISSING_NUMBER}
# Marks that are levels in a column which also has one of these.
_LEVEL_BESIDE = {
    **dict.fromkeys(_DASHES, re.compile(r"\++|1\+|\+/?-|-/\+|±|\(\+\)")),
    "null": re.compile(
        r"wt|wild([ _-]?type)?|het|hom|(hetero|homo)zyg\w+|non-?null|mutant|present", re.I
    ),
}
_SEPARATORS = {",": ",", ".": r"\.", " ": " ", "'": "['\u2019]"}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}({sign}\d\d)*({sign}\d{{3}})+((?!{sign})[.,]\d*)?")
    for mark, sign in _SEPARATORS.items()
}
_FRACTION = re.compile(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?")
LONGEST_CODE = 15


@dataclass(frozen=True)
class Cells:
    """A column as written: row i holds `values[codes[i]]`."""

    codes: Ints
    values: list[Any]

    @staticmethod
    def of(cells: Iterable[Any]) -> Cells:
        seen: dict[tuple[type, Any], int] = {}  # by type too, because True == 1
        codes = [seen.setdefault((type(cell), cell), len(seen)) for cell in cells]
        return Cells(np.array(codes, np.intp), [tidy(cell) for _, cell in seen])

    def take(self, rows: Ints) -> Cells:
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Cells(codes, [self.values[at] for at in used])


def tidy(cell: Any) -> Any:
    """Text without the spaces around it, and with one spelling of accents, spaces and minus."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if cell[:1].isspace() and len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text).strip("\ufeff\u200b")
    return re.sub("[\u00a0\u202f\u2009]", " ", re.sub(r"\u2212(?=[\d.,]+(e\S+)?$)", "-", text))


def looks_numeric(cell: Any) -> bool:
    """Whether a cell is a number other than NaN, or spells one."""
    if isinstance(cell, str):
        return bool(NUMBER.fullmatch(cell.replace(",", ".")))
    return isinstance(cell, int | float | np.number) and not isinstance(cell, bool) and cell == cell


def plain_number(cell: str, decimal: str) -> bool:
    """Whether a float parser can be left to read the cell."""
    if decimal == "," and "." in cell:
        return False
    return bool(NUMBER.fullmatch(cell.replace(decimal, ".")))


def decimal_mark(cells: Iterable[Any], options: ReadOptions, delimiter: str | None) -> str | None:
    """The mark that the options or the cells settle: "0,5" does, but "1,234" does not."""
    if options.decimal or options.thousands in (",", "."):
        return options.decimal or ("," if options.thousands == "." else ".")
    if delimiter == ",":
        return "."
    votes: Counter[str] = Counter()
    for cell in cells:
        fraction = isinstance(cell, str) and _FRACTION.fullmatch(cell)
        if fraction and not _GROUPED[fraction[1]].fullmatch(cell):
            votes[fraction[1]] += 1
    return max(votes, key=votes.__getitem__, default=None)


@dataclass(frozen=True)
class Converter:
    """Turns the columns of one file into typed arrays."""

    options: ReadOptions
    delimiter: str | None
    decimal: str | None  # None where nothing settles it
    rows: Ints  # where each row stands below the header, from 0
    detected: Detected  # at first, what an earlier file showed; this one's findings are added
    facts: dict[str, ColumnFacts]

    def convert(self, name: str, cells: Cells) -> Any:
        """Numbers, truth values or text. A mixture is left for the formula to refuse, if used."""
        blank = {"", *_ERRORS, *self.options.missing}
        values = [None if cell in blank else cell for cell in cells.values]
        if name in self.options.as_text or name in self.detected.text:
            return self._text(name, cells, values)
        # A workbook's text is typed by hand, so one column says little about the next.
        decimal = self.decimal if self.delimiter else decimal_mark(values, self.options, None)
        # Where semicolons or decimal commas are in use, 1.234 may well be 1234.
        unsure = decimal is None and (
            self.delimiter == ";" or self.decimal == "," or self._points_may_group(values)
        )
        numbers = [self._number(cell, decimal, unsure) for cell in values]
        others = [
            at
            for at, cell in enumerate(values)
            if numbers[at] is None and cell is not None
            if self.options.only_missing or str(cell).lower() not in _MISSING_FOLDED
        ]
        self._refuse_separators(name, cells, others, decimal)
        found = len(numbers) - numbers.count(None)
        if found > len(others) and (pair := _same_number(values, numbers)):
            self.facts.setdefault(name, {})["same_number"] = pair
        if found and not others:
            return _number_array(values, numbers)[cells.codes]
        words = {str(values[at]).lower() for at in others}
        if words and not found and words <= {"true", "false"}:
            truths = [{"true": True, "false": False}.get(str(cell).lower()) for cell in values]
            return pd.array(truths, "boolean")[cells.codes]
        if found > len(others):
            for at in others:
                numbers[at] = values[at]
            self._note_marks(name, values, numbers)
            return np.array(numbers, object)[cells.codes]
        return self._text(name, cells, values)

    def _text(self, name: str, cells: Cells, values: list[Any]) -> Any:
        if not self.options.only_missing:
            written, values = values, self._without_missing_text(name, values)
            self._note_marks(name, written, values)
        texts = [cell for cell in values if isinstance(cell, str)]
        if (kept := _MISSING_TEXT.intersection(texts)) or any(map(NUMBER.fullmatch, texts)):
            self.detected.text[name] = sorted(kept)
        if values.count(None) == len(values):
            return np.full(len(cells.codes), np.nan)
        return np.array(values, object)[cells.codes]

    def _note_marks(self, name: str, written: list[Any], read: list[Any]) -> None:
        pairs = zip(written, read, strict=True)
        if marks := {cell for cell, value in pairs if cell and value is None}:
            self.facts.setdefault(name, {})["missing"] = sorted(marks)

    def _points_may_group(self, values: list[Any]) -> bool:
        """Whether a column reads as 850 and 1.200 do: decimals would be 850.000, or else 1.2."""
        texts = [cell for cell in values if isinstance(cell, str) and "." in cell]
        grouped = [text for text in texts if _GROUPED["."].fullmatch(text)]
        whole = [
            text
            for text in map(_spelling, values if grouped else ())
            if len(text) <= 3 and text.isdigit()
        ]
        if not whole or self.options.thousands is not None:
            return False
        return any(text.endswith("0") for text in grouped) or any(len(text) > 2 for text in whole)

    def _number(self, cell: Any, decimal: str | None, unsure: bool) -> float | None:
        if not isinstance(cell, str):
            return float(cell) if looks_numeric(cell) else None
        mark = self.options.thousands
        if mark in _GROUPED and _GROUPED[mark].fullmatch(cell):
            cell = re.sub(_SEPARATORS[mark], "", cell)
        if decimal == ",":
            cell = "" if "." in cell else cell.replace(",", ".")
        elif unsure and "." in cell:
            return None
        return float(cell) if NUMBER.fullmatch(cell) else None

    def _refuse_separators(
        self, name: str, cells: Cells, others: list[int], decimal: str | None
    ) -> None:
        """Refuse a column that would be all numbers under another reading of its separators."""
        if not others or self.options.thousands is not None:
            return
        texts = [str(cells.values[at]) for at in others]
        for mark, grouped in _GROUPED.items():
            if all(map(grouped.fullmatch, texts)):
                other = option("thousands", "none") + " if it is text"
                if decimal is None and all(map(_FRACTION.fullmatch, texts)):
                    other = option("decimal", mark) + " if it is a decimal mark"
                raise DataError(
                    f"{self._cite(name, cells, others)}. Use {option('thousands', mark)} if "
                    f"{mark!r} separates thousands, or {other}."
                )
        commas = self.delimiter == "," and self.options.decimal is None
        if commas and all("," in text and looks_numeric(text) for text in texts):
            raise DataError(
                f"{self._cite(name, cells, others)}. Use {option('decimal', ',')} if that is a "
                f"decimal comma, or {option('decimal', '.')} if it is text."
            )

    def _cite(self, name: str, cells: Cells, among: list[int]) -> str:
        row = np.argmax(np.isin(cells.codes, among))
        return f"{name!r} has {cells.values[cells.codes[row]]!r} in row {self.rows[row] + 1}"

    def _without_missing_text(self, name: str, values: list[Any]) -> list[Any]:
        marks = _MISSING_TEXT - {
            mark
            for mark, beside in _LEVEL_BESIDE.items()
            if mark in values and any(beside.fullmatch(str(cell)) for cell in values)
        }
        marks -= {*self.options.not_missing, *self.detected.text.get(name, ())}
        levels = [str(cell) for cell in values if cell is not None and cell not in marks]
        doubtful = "NA" in marks and "NA" in values and levels
        if doubtful and all(re.fullmatch("[A-Z]{2}", each) for each in levels):
            raise DataError(
                f"{name!r} has 'NA' among codes such as {levels[0]!r}. Use "
                f"{option('missing', 'NA')} if it marks a missing value, or "
                f"{option('not_missing', 'NA')} if it is a code."
            )
        return [None if cell in marks else cell for cell in values]


def _spelling(cell: Any) -> str:
    return cell if isinstance(cell, str) else str(cell).removesuffix(".0")


def _same_number(cells: list[Any], numbers: list[float | None]) -> list[str]:
    """Two codes, such as 250.1 and 250.10, that are one number."""
    first: dict[float, str] = {}
    for text, number in zip(map(_spelling, cells), numbers, strict=True):
        code = len(text) <= LONGEST_CODE and text.replace(".", "", 1).isdigit()
        if code and number is not None and first.setdefault(number, text) != text:
            return [first[number], text]
    return []


def _number_array(cells: list[Any], numbers: list[float | None]) -> Any:
    array = np.array(numbers, float)
    if 2**53 <= np.nanmax(np.abs(array)) < 2**63:  # floats would merge long identifiers
        texts = [None if x is None else str(cell) for cell, x in zip(cells, numbers, strict=True)]
        if all(re.fullmatch(r"[+-]?\d+", text) for text in texts if text):
            return pd.array([text and int(text) for text in texts], "Int64")
    return array
