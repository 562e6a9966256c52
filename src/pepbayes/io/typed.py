"""Files whose cells have types: workbooks, Parquet, Stata and SPSS."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.io.cells import Cells
from pepbayes.io.layout import HEAD_ROWS, Grid, check_header, find_header, names_found
from pepbayes.io.settings import ReadOptions, check_size, option


def read_workbook(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    merges = path.suffix.lower() != ".ods"  # calamine cannot report them there
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = _sheets_to_try(book.sheet_names, options.sheet)
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names
            }
    except CalamineError as error:
        raise _damaged(path, "a workbook", error) from None
    depth = HEAD_ROWS + (options.header_row or 0)
    found = {
        name: max(names_found(row, wanted) for row in sheet.to_python(False, nrows=depth))
        for name, sheet in sheets.items()
        if sheet.end is not None
    }
    best = [name for name, count in found.items() if count == max(found.values())]
    if not best:
        raise DataError(f"The {'workbook' if options.sheet is None else 'sheet'} is empty.")
    if len(best) > 1:
        raise DataError(
            f"The sheets {listing([repr(name) for name in best])} could each be the table. "
            f"Choose one, as in {option('sheet', best[0])}."
        )
    check_size(sheets[best[0]].height, sheets[best[0]].width)
    rows = sheets[best[0]].to_python(skip_empty_area=False)
    at = find_header(rows[:depth], wanted, options)
    check_header(rows[at], wanted, options)
    for (top, left), (bottom, _) in sheets[best[0]].merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1] if top > at and left < len(rows[at]) else ():
            row[left] = rows[top][left]  # a cell merged down its column holds for each row
    body = rows[at + 1 :]
    columns = [Cells.of(row[j] for row in body) for j in range(len(rows[at]))]
    return Grid(list(rows[at]), columns, len(body))


def read_parquet(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns)
            frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from None
    if named := [name for name in frame.index.names if name not in (None, *frame.columns)]:
        frame = frame.reset_index(named)
    return _grid(frame)


def read_labelled(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    """Stata and SPSS. The codes that the file declares missing are read as missing."""
    import pyreadstat

    stata = path.suffix.lower() == ".dta"
    read: Any = pyreadstat.read_dta if stata else pyreadstat.read_sav
    try:
        about = read(path, metadataonly=True, encoding=options.encoding)[1]
        check_size(about.number_rows or 0, about.number_columns)
        frame, about = read(path, encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _damaged(path, "a Stata file" if stata else "an SPSS file", error) from None
    frame = frame.infer_objects()
    for name, labels in () if options.value_codes else about.variable_value_labels.items():
        frame[name] = _with_labels(frame[name], labels, name in wanted, options.missing or ())
    return _grid(frame)


def _with_labels(
    codes: pd.Series, labels: dict[Any, str], wanted: bool, marks: Collection[str]
) -> pd.Series:
    shared = Counter(labels.values())
    labels = {
        code: label if shared[label] == 1 and label else f"{label} ({code})".strip()
        for code, label in labels.items()
    }
    present = sorted(set(codes.dropna()) - {""})
    gone = [
        code
        for code in present
        if labels.get(code) in marks or str(code).removesuffix(".0") in marks
    ]
    codes, present = codes.mask(codes.isin(gone)), [code for code in present if code not in gone]
    labelled = [code for code in present if code in labels]
    if not labelled:
        return codes
    if len(labelled) == len(present):
        return codes.map(labels).astype(pd.CategoricalDtype([labels[code] for code in present]))
    if wanted and codes.dtype.kind in "fiu":
        label = labels[labelled[-1]]
        raise DataError(
            f"{codes.name!r} has labels for only some of its values, such as {label!r} in row "
            f"{np.argmax(codes == labelled[-1]) + 1}. Use {option('missing', label)} if that marks "
            f"a missing value, or {option('value_codes', True)} to read the numbers."
        )
    return codes.map(lambda code: labels.get(code, code))  # a formula that uses it refuses it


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


def _grid(frame: pd.DataFrame) -> Grid:
    columns = [
        column.to_numpy() if column.dtype == float else column.array for _, column in frame.items()
    ]
    return Grid(list(frame.columns), columns, len(frame))


def _damaged(path: Path, kind: str, error: Exception) -> DataError:
    return DataError(
        f"Cannot read {path.name!r} as {kind}: {str(error).rstrip('.')}. It may be damaged, or "
        "have the wrong ending."
    )
