"""`read_table`: choose a reader by the file's ending, and say plainly why a file cannot be read."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd

from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.io.layout import Grid, header_name, to_frame
from pepbayes.io.settings import ReadOptions, check_size, option
from pepbayes.io.typed import read_labelled, read_parquet, read_workbook

_TYPED = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".dta", ".sav", ".zsav"), read_labelled),
}
_UNSUPPORTED = (".rds", ".rda", ".rdata", ".sas7bdat", ".feather", ".pkl", ".json", ".numbers")


def read_table(
    source: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    keep_empty_rows: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: Sequence[str] | None = None,
    as_text: Sequence[str] | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    footer_rows: int | None = None,
    rename_duplicates: bool = False,
    value_codes: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata or SPSS file, or standard input ("-").

    `columns` are names to look for, which find the header below a title and the sheet in a
    workbook; every column is read. The index is each row's position below the header, from 0.
    `keep_empty_rows` gives one row for each of the file's, as predictions need. `ReadOptions`
    describes the other options.
    """
    options = ReadOptions(
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        thousands=thousands,
        missing=missing,
        as_text=as_text,
        sheet=sheet,
        header_row=header_row,
        footer_rows=footer_rows,
        rename_duplicates=rename_duplicates,
        value_codes=value_codes,
    )
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Give the path of a file, or '-', not a {type(source).__name__}.")
    names = [columns] if isinstance(columns, str) else [] if columns is None else columns
    path = Path(os.path.expanduser(source))
    where = "standard input" if source == "-" else repr(os.fspath(source))
    try:
        grid = _read(None if source == "-" else path, set(map(header_name, names)), options)
    except UnicodeError:
        raise DataError(
            f"{where[0].upper()}{where[1:]} is not {encoding or 'UTF-8'} text. Name its encoding: "
            f"{option('encoding', 'cp1252')} for most files saved on Windows, or "
            f'{option("encoding", "utf-16")} for Excel\'s "Unicode Text".'
        ) from None
    except FileNotFoundError:
        nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        raise DataError(
            f"There is no file {where}.{suggestion(path.name, nearby[:2000])}"
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {where}: {reason}.") from None
    return to_frame(grid, options, keep_empty_rows)


def _read(path: Path | None, wanted: Collection[str], options: ReadOptions) -> Grid:
    from pepbayes.io.delimited import read_delimited

    ending = path.suffix.lower() if path else ""
    if ending in _UNSUPPORTED:
        raise DataError(f"{ending} files are not supported. Save the table as CSV or Parquet.")
    if options.sheet is not None and _TYPED.get(ending) is not read_workbook:
        raise OptionError("sheet applies only to a workbook.")
    if path is None or not path.is_file():  # a pipe can be read only once
        content = sys.stdin.buffer.read() if path is None else path.read_bytes()
        return read_delimited(partial(io.BytesIO, content), len(content), wanted, options)
    check_size(size=(size := path.stat().st_size))
    if ending in _TYPED:
        return _TYPED[ending](path, wanted, options)
    opener = _COMPRESSED.get(ending, partial(open, mode="rb"))
    return read_delimited(partial(opener, path), size, wanted, options)


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not Path(name).name.startswith(".")]
        if len(names) != 1 or Path(names[0]).suffix.lower() in _TYPED:
            raise DataError(
                f"{path.name!r} must hold one text table, not {listing(names) or 'nothing'}. "
                "Unpack it first."
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise DataError(f"Cannot unpack {path.name!r}: {error}.") from None


def _open_zstandard(path: Path) -> IO[bytes]:
    import pyarrow as pa

    return pa.input_stream(path, compression="zstd")


_COMPRESSED: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": _open_zstandard,
}
