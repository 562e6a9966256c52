"""One view of the tables that users bring, whose columns are either numbers or labels."""

from __future__ import annotations

import copy
import datetime
import json
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.errors import DataError, FormulaError, listing, suggestion

Level: TypeAlias = str | bool | int | float
NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)", re.I)
FILE_ROW = "file_row"  # the name of an index that holds positions in a file
# The key in a frame's attrs for what its file said beyond the cells. It holds JSON text, not a
# dict, because pandas copies attrs deeply whenever a column is taken.
FILE_FACTS = "pepbayes"
_MOST_ROWS_CACHED = 100_000  # converted copies of taller columns would double the memory in use


class ColumnFacts(TypedDict, total=False):
    """What a column's file showed that its values do not."""

    missing: list[str]  # the marks among its text that were read as missing
    same_number: list[str]  # two cells, such as 250.1 and 250.10, that were read as one number
    codes: dict[str, Any]  # the code behind each value label
    note: str  # how its declared measure was taken


@dataclass(frozen=True)
class Labels:
    """A column of categories: row i has `levels[codes[i]]`, or is missing where its code is -1."""

    codes: Ints
    levels: list[Level]
    declared: bool = False  # the column's type says "factor", whatever its levels look like
    ordered: bool = False  # and that they have an order

    def used(self) -> Labels:
        """Without the levels that no row has. No code may be missing."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        if present.all():
            return self
        levels = [level for level, keep in zip(self.levels, present, strict=True) if keep]
        return replace(self, codes=(np.cumsum(present) - 1)[self.codes], levels=levels)


Column: TypeAlias = Floats | Labels


class Table:
    """A pandas or polars frame, a pyarrow table or a dict of columns, read a column at a time."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            data = _frame_of(data)
        if isinstance(data, pd.DataFrame):
            keys, self.index, attrs = data.columns.tolist(), data.index, data.attrs
        else:
            data = _other_frame(data)
            keys, self.index, attrs = data.columns, pd.RangeIndex(len(data)), {}
        self._data = data
        self.names = [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self._cache: dict[str, Column] = {}
        file = json.loads(attrs.get(FILE_FACTS, "{}"))
        self._facts: dict[str, ColumnFacts] = file.get("columns", {})
        # How `read_table` read its file, for reading new rows alike; empty for any other table.
        self.read_options: dict[str, Any] = file.get("read_options", {})
        # The column by which an SPSS file weights its cases, unless it has been removed since.
        weights = file.get("case_weights")
        self.case_weights: str | None = weights if weights in self._keys else None

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: str) -> bool:
        return name in self._keys

    def require(self, names: Iterable[str]) -> None:
        """Refuse a name that is not that of exactly one column."""
        for name in names:
            if name not in self._keys:
                raise FormulaError(
                    f"The data have no column {name!r}.{suggestion(name, self.names)} "
                    f"The columns are {listing(self.names)}."
                )
            if name in self._repeated:
                raise DataError(f"More than one column is called {name!r}. Rename all but one.")

    def column(self, name: str) -> Column:
        if name in self._cache:
            return self._cache[name]
        self.require([name])
        column = _convert(name, self._data[self._keys[name]])
        if isinstance(column, Labels) or len(column) <= _MOST_ROWS_CACHED:
            self._cache[name] = column
        return column

    def with_column(self, name: str, column: Column) -> Table:
        """A copy in which one column has other values."""
        changed = copy.copy(self)
        changed._cache = self._cache | {name: column}
        return changed

    def facts(self, name: str) -> ColumnFacts:
        return self._facts.get(name, {})

    def missing(self, name: str) -> Bools:
        column = self.column(name)
        return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)

    def numbers(self, name: str) -> Floats:
        """A column that must hold numbers, with NaN where one is missing."""
        rows, values = Rows(self, np.flatnonzero(~self.missing(name))), np.full(len(self), np.nan)
        values[rows.positions] = rows.numbers(name, rows.column(name))
        return values

    def row_number(self, position: int) -> int:
        """The row as users count it: from 1, and with a file's empty rows."""
        return int(self.index[position] if self.index.name == FILE_ROW else position) + 1


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, none of which is missing in the columns that will be asked for."""

    table: Table
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def column(self, name: str) -> Column:
        column = self.table.column(name)
        if isinstance(column, Labels):
            return replace(column, codes=column.codes[self.positions]).used()
        return column if self.whole else column[self.positions]

    @cached_property
    def whole(self) -> bool:
        """Whether these are all the table's rows, once each."""
        return len(self) == len(self.table) and bool(np.diff(self.positions).all())

    def first(self, where: Bools) -> str:
        """The first row where a condition holds, for a message: "row 6"."""
        return f"row {self.table.row_number(self.positions[np.argmax(where)])}"

    def numbers(self, name: str, column: Column) -> Floats:
        """The column as numbers; a cell that is not one is refused."""
        if not isinstance(column, Labels):
            return column
        values = np.array([number_in(level) for level in column.levels], float)[column.codes]
        if (text := np.isnan(values)).any():
            raise DataError(
                f"{name!r} must hold numbers, but {self.first(text)} has "
                f"{column.levels[column.codes[np.argmax(text)]]!r}. Correct or empty that cell."
            )
        return values


def number_in(level: Level) -> float | None:
    """The number that a level is or spells, if any."""
    return None if isinstance(level, str) and not NUMBER.fullmatch(level) else float(level)


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column, sort=True, use_na_sentinel=False)
    if (np.abs(values) < 2**53).all() and (values % 1 == 0).all():  # there may be a million
        return Labels(codes, values.astype(np.int64).tolist())
    return Labels(codes, [normal_level(value) for value in values.tolist()])


def relabel(codes: Ints, values: Iterable[Any], declared: bool = False) -> Labels:
    """Labels from coded values: equal ones merge, blanks are missing, undeclared ones sort."""
    cleaned = [normal_level(value) for value in values]
    levels = [level for level in dict.fromkeys(cleaned) if level != ""]
    if not declared:
        levels.sort(key=lambda level: (isinstance(level, str), level))
    position = {level: code for code, level in enumerate(levels)}
    recode = np.array([*(position.get(level, -1) for level in cleaned), -1], np.int32)
    return Labels(recode[codes], levels, declared)


def match_levels(levels: Iterable[Level], known: list[Level]) -> Ints:
    """The position of each level among the known ones, or -1.

    A number matches any spelling of it, but "250.1" and "250.10" are different codes.
    """

    def meaning(level: Level) -> Level:
        if isinstance(level, str) and level.lower() in ("true", "false"):
            return level.lower() == "true"
        if not isinstance(level, str) or not NUMBER.fullmatch(level):
            return normal_level(level)
        return int(level) if len(level) < 21 and level.isdigit() else float(level)

    exact = {level: at for at, level in enumerate(known)}
    counts = Counter(map(meaning, known))
    alike = {meaning(level): at for level, at in exact.items() if counts[meaning(level)] == 1}

    def position(level: Level) -> int:
        if level in exact:
            return exact[level]
        at = alike.get(meaning(level), -1)
        is_code = isinstance(level, str) and NUMBER.fullmatch(level)
        return -1 if at >= 0 and is_code and isinstance(known[at], str) else at

    return np.array([position(level) for level in levels], np.intp)


def normal_level(value: Any) -> Level:
    """One spelling for each level; "" where the value is missing."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        number = float(value)
        return int(number) if number.is_integer() else "" if np.isnan(number) else number
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def _frame_of(columns: Mapping[Any, Any]) -> pd.DataFrame:
    if all(map(pd.api.types.is_scalar, columns.values())):
        columns = {name: [value] for name, value in columns.items()}
    try:
        return pd.DataFrame(dict(columns), copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"The columns do not make a table: {error}.") from None


def _other_frame(data: Any) -> Any:
    import narwhals.stable.v1 as narwhals

    try:
        frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    except narwhals.exceptions.DuplicateError:
        raise DataError("More than one column has the same name. Rename all but one.") from None
    if not isinstance(frame, narwhals.DataFrame):
        raise DataError(
            "The data must be a pandas or polars frame, a pyarrow table or a dict of columns, "
            f"not a {type(data).__name__}. To read a file, use read_table."
        )
    return frame


def from_arrow(column: Any) -> pd.Series:
    """An Arrow column in pandas, with no value made a Python date, whose years end at 9999."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type) and hasattr(column.type.value_type, "storage_type"):
        # pyarrow cannot convert categories of pandas' own types, such as the intervals of `cut`.
        coded = pa.chunked_array(column if hasattr(column, "chunks") else [column]).combine_chunks()
        codes = coded.indices.fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, from_arrow(coded.dictionary)))
    if pa.types.is_nested(column.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if pa.types.is_time(column.type):  # as a duration, which may pass 24 hours
        ticks = column.cast(f"int{column.type.bit_width}").cast("int64")
        return ticks.cast(pa.duration(column.type.unit)).to_pandas()
    if pa.types.is_integer(column.type) and column.null_count:  # floats would merge long ones
        return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return column.to_pandas(date_as_object=False)


def _has_long_integers(series: pd.Series) -> bool:
    values = series.values if isinstance(series.dtype, np.dtype) else series.dropna().to_numpy()
    return bool(values.max(initial=0) > 2**53)


def _convert(name: str, values: Any) -> Column:
    series = values if isinstance(values, pd.Series) else from_arrow(values.to_arrow())
    kind = series.dtype.kind
    # Floats would merge long identifiers, so those go on as labels.
    if kind == "f" or (kind in "iu" and not _has_long_integers(series)):
        if isinstance(series.dtype, np.dtype):
            return np.asarray(series.values, float)
        return series.to_numpy(float, na_value=np.nan)
    if isinstance(series.dtype, pd.CategoricalDtype):
        labels = relabel(series.cat.codes.to_numpy(), series.cat.categories, declared=True)
        return replace(labels, ordered=bool(series.cat.ordered))
    if kind == "c":
        raise DataError(f"{name!r} holds complex numbers, which cannot be analysed.")
    try:
        labels = relabel(*pd.factorize(series))
    except (TypeError, NotImplementedError):
        raise DataError(f"{name!r} holds lists or the like, not one value in each row.") from None
    if any(isinstance(level, str | bool) or 2**53 < abs(level) < 2**64 for level in labels.levels):
        return labels
    return np.array([*labels.levels, np.nan], float)[labels.codes]


def values_by_row(name: str, values: Any, rows: pd.Index) -> Floats:
    """A number for each row of a table with this index; NaN where one is missing."""
    if isinstance(values, pd.Series):
        index = values.index
        if not index.equals(rows) and index.is_unique and index.isin(rows).all():
            raise DataError(f"The index of {name} is not in the data's order. Make it a column.")
    try:
        array = pd.Series(values).to_numpy(float, na_value=np.nan) if np.ndim(values) else None
    except (ValueError, TypeError):
        array = None
    if array is None or len(array) != len(rows):
        raise DataError(
            f"{name} must be a column's name, or one number for each of the {len(rows):,} rows."
        )
    return array
