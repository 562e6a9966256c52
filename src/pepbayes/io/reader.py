"""`read_table`: choose a reader by the file's ending, and say plainly why a file cannot be read."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import pandas as pd

from pepbayes.core.checks import check_choice
from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.io.labelled import FORMATS, read_labelled
from pepbayes.io.layout import Grid, header_name, to_frame
from pepbayes.io.record import Detected, from_record
from pepbayes.io.settings import ReadOptions, check_size, option
from pepbayes.io.typed import read_arrow
from pepbayes.io.workbook import read_workbook

_TYPED = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq", ".arrow", ".feather"), read_arrow),
    **dict.fromkeys(FORMATS, read_labelled),
}
_UNSUPPORTED = (".rds", ".rda", ".rdata", ".sas7bdat", ".pkl", ".json", ".numbers")
_MOST_PIPED_IN_MEMORY = 2**28


def read_table(
    source: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    keep_empty_rows: bool = False,
    like: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a text table, a workbook, or a Parquet, Arrow, Stata, SPSS or SAS transport file.

    The index is each row's position below the header, from 0.

    Args:
        source: The file's path, or "-" for standard input.
        columns: Names to look for, which find the header below a title and the sheet in a
            workbook. Every column is read.
        keep_empty_rows: Give one row for each of the file's, as predictions need.
        like: A fit's `read_options`, to read new rows as its own file was read.
        **options: The fields of [`ReadOptions`][pepbayes.io.settings.ReadOptions].
    """
    for name in options:
        check_choice("reading option", name, [field.name for field in fields(ReadOptions)])
    chosen, earlier = from_record({} if like is None else like, ReadOptions(**options))
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Give the path of a file, or '-', not a {type(source).__name__}.")
    names = [columns] if isinstance(columns, str) else [] if columns is None else columns
    wanted = set(map(header_name, names))
    path = Path(os.path.expanduser(source))
    where = "standard input" if source == "-" else repr(os.fspath(source))
    try:
        grid = _read(None if source == "-" else path, wanted, chosen, earlier)
    except UnicodeError:
        utf8 = f"{option('encoding', 'utf-8')}, " if chosen.encoding else ""
        raise DataError(
            f"{where[0].upper()}{where[1:]} is not {chosen.encoding or 'UTF-8'} text. Name its "
            f"encoding: {utf8}{option('encoding', 'cp1252')} for most files saved on Windows, or "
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
    return to_frame(grid, chosen, earlier, keep_empty_rows)


def _read(
    path: Path | None, wanted: Collection[str], options: ReadOptions, earlier: Detected
) -> Grid:
    from pepbayes.io.delimited import Source, read_delimited

    ending = path.suffix.lower() if path else ""
    if ending in _UNSUPPORTED:
        raise DataError(f"{ending} files are not supported. Save the table as CSV or Parquet.")
    if options.sheet is not None and _TYPED.get(ending) is not read_workbook:
        raise OptionError("sheet applies only to a workbook.")
    if path is None or not path.is_file():
        with _copy_of_pipe(path) as copy:
            source = Source(partial(_rewound, copy), copy.tell())
            return read_delimited(source, wanted, options, earlier)
    check_size(size=(size := path.stat().st_size))
    if ending in _TYPED:
        return _TYPED[ending](path, wanted, options)
    source = Source(lambda: path.open("rb"), size, _COMPRESSED.get(ending))
    return read_delimited(source, wanted, options, earlier)


@contextmanager
def _copy_of_pipe(path: Path | None) -> Iterator[IO[bytes]]:
    """A pipe can be read only once, and its table may need several passes."""
    with (
        path.open("rb") if path else nullcontext(sys.stdin.buffer) as pipe,
        SpooledTemporaryFile(_MOST_PIPED_IN_MEMORY) as copy,
    ):
        while block := pipe.read(2**22):
            copy.write(block)
            check_size(size=copy.tell())
        yield copy


def _rewound(copy: IO[bytes]) -> nullcontext[IO[bytes]]:
    copy.seek(0)
    return nullcontext(copy)


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    path = Path(file.name)
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not Path(name).name.startswith(".")]
        if len(names) != 1 or Path(names[0]).suffix.lower() in _TYPED:
            raise DataError(
                f"{path.name!r} must hold one text table, not {listing(names) or 'nothing'}. "
                "Unpack it first."
            )
        check_size(size=archive.getinfo(names[0]).file_size)
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise DataError(f"Cannot unpack {path.name!r}: {error}.") from None


def _open_zstandard(file: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return pa.input_stream(file, compression="zstd")


_COMPRESSED: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": _open_zstandard,
}
