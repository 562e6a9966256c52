"""Parquet and Arrow files, whose columns have types."""

from __future__ import annotations

import base64
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pepbayes.io.layout import Grid, damaged
from pepbayes.io.settings import ReadOptions, check_size
from pepbayes.io.table import from_arrow


def read_arrow(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    import pyarrow as pa

    parquet = path.suffix.lower() in (".parquet", ".pq")
    try:
        table = _read_parquet(path) if parquet else _read_feather(path)
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        # pandas stores an index of evenly spaced numbers as its range, and any other as a column.
        for each in index:
            if isinstance(each, dict) and each["name"] not in (None, *table.column_names):
                values = range(each["start"], each["stop"], each["step"])
                if len(values) == len(table):
                    table = table.add_column(0, str(each["name"]), pa.array(values))
        named = dict(enumerate(zip(table.column_names, table.columns, strict=True)))
        length = len(table)
        del table
        order = sorted(named, key=lambda at: named[at][0] not in index)
        order = [at for at in order if not named[at][0].startswith("__index_level_")]
        header = [named[at][0] for at in order]
        # One at a time, so that the table is never held twice.
        return Grid.of(header, (from_arrow(named.pop(at)[1]) for at in order), length)
    except (pa.ArrowException, OSError, TypeError) as error:  # the last from pandas' own types
        raise damaged(path, "Parquet" if parquet else "an Arrow file", error) from None


def _read_parquet(path: Path) -> Any:
    import pyarrow as pa
    from pyarrow import compute, parquet

    with parquet.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table, stored = file.read(), (file.metadata.metadata or {}).get(b"ARROW:schema")
    # Parquet gives back only text as categories; the schema that was written names the others.
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else ()
    for at, field in enumerate(written if len(written) == table.num_columns else ()):
        if pa.types.is_dictionary(field.type) and pa.types.is_primitive(table[at].type):
            levels = table[at].unique().drop_null().sort()
            codes = compute.index_in(table[at], levels).combine_chunks()
            table = table.set_column(at, field.name, pa.DictionaryArray.from_arrays(codes, levels))
    return table


def _read_feather(path: Path) -> Any:
    from pyarrow import dataset

    file = dataset.dataset(path, format="ipc")
    check_size(file.count_rows(), len(file.schema))
    return file.to_table()
