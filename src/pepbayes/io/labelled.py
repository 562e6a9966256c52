"""Stata, SPSS and SAS transport files, with what they declare of their columns."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.errors import DataError
from pepbayes.io.layout import Grid, damaged, header_name
from pepbayes.io.settings import ReadOptions, check_size, option
from pepbayes.io.table import ColumnFacts, number_in

# By ending: the program that writes it, and pyreadstat's name for the format.
FORMATS = {
    ".dta": ("Stata", "dta"),
    ".sav": ("SPSS", "sav"),
    ".zsav": ("SPSS", "sav"),
    ".por": ("SPSS", "por"),
    ".xpt": ("SAS", "xport"),
}
# Display formats that make a number a time: seconds in its unit, and the origin (None: a duration).
_TIMES: dict[str, list[tuple[str, float, str | None]]] = {
    "Stata": [("%-?t?d", 86_400, "1960-01-01"), ("%-?t[cC]", 0.001, "1960-01-01")],
    "SPSS": [("[DM]?TIME", 1, None), ("[AEJS]?DATE|YMDHMS|(MO|Q|WK)YR", 1, "1582-10-14")],
    "SAS": [
        ("TIME|HHMM|TOD|(E|B|IS)8601TM", 1, None),
        ("DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601DT", 1, "1960-01-01"),
        ("(WEEK|WORD)?DATE|DDMMYY|MMDDYY|YYMM|MONYY|(E|B|IS)8601DA", 86_400, "1960-01-01"),
    ],
}
# SPSS itself calls a column with more values "scale"; "nominal" is then most likely a leftover.
_MOST_NOMINAL_VALUES = 24


def read_labelled(path: Path, wanted: Collection[str], options: ReadOptions) -> Grid:
    """The codes that the file declares missing are read as missing."""
    import pyreadstat

    program, form = FORMATS[path.suffix.lower()]
    read = getattr(pyreadstat, f"read_{form}")
    encoding = {} if form == "por" else {"encoding": options.encoding}
    try:
        about = read(path, metadataonly=True, **encoding)[1]
        check_size(about.number_rows or 0, about.number_columns)
        # pyreadstat's own conversion fails on years past 9999, and wraps hours at 24.
        frame, about = read(path, disable_datetime_conversion=True, **encoding)
        numeric = [key for key, kind in about.readstat_variable_types.items() if kind != "string"]
        weights = _case_weights(path, form, numeric)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, struct.error) as error:
        raise damaged(path, f"a file from {program}", error) from None
    check_size(*frame.shape)
    columns = []
    facts: dict[str, ColumnFacts] = {}
    for name, column in frame.infer_objects().items():
        display = about.original_variable_types.get(name) or ""
        time = next((each[1:] for each in _TIMES[program] if re.match(each[0], display)), None)
        if time and name in numeric:
            column = _times(column, *time)
        elif name != weights and not options.value_codes:
            labels, measure = (
                about.variable_value_labels.get(name),
                about.variable_measure.get(name),
            )
            column, known = _declared(
                column, labels or {}, measure, name in wanted, options.missing
            )
            facts |= {header_name(name): known} if known else {}
        columns.append(column)
    grid = Grid.of(list(frame.columns), columns, len(frame))
    grid.facts, grid.case_weights = facts, weights
    return grid


def _times(numbers: pd.Series, seconds: float, origin: str | None) -> pd.Series:
    milliseconds = np.round(numbers.to_numpy(float).clip(-1e18, 1e18) * (1000 * seconds))
    times = milliseconds.clip(-1e18, 1e18).astype("timedelta64[ms]")
    return pd.Series(times if origin is None else np.datetime64(origin) + times)


def _declared(
    codes: pd.Series, labels: dict[Any, str], measure: str, wanted: bool, marks: Collection[str]
) -> tuple[pd.Series, ColumnFacts]:
    """A column as its value labels and its measure describe it."""
    numeric, categorical = codes.dtype.kind in "fiu", measure in ("nominal", "ordinal")
    if not labels and not (numeric and categorical):
        return codes, {}
    gone = [code for code, label in labels.items() if label in marks]
    codes = codes.mask(codes.isin([*gone, *marks, *(number_in(mark) for mark in marks)]))
    present = sorted(set(codes.dropna().unique().tolist()) - {""})
    # A number labelled with itself is a number, and so then is 89 labelled "89 or older".
    if any(number_in(label.strip()) == code for code, label in labels.items()):
        labels = {
            code: label
            for code, label in labels.items()
            if number_in(re.split(r"[^\d.-]", label.strip())[0]) != code
        }
    shared = Counter(labels.values())
    labels = {
        code: label if shared[label] == 1 and label else f"{label} ({code})".strip()
        for code, label in labels.items()
    }
    labelled = [code for code in present if code in labels]
    to_numbers = f"{option('value_codes', True)} to read the numbers"
    declared = f"Its file declares {codes.name} {measure}"
    if not labelled:
        if not (numeric and categorical) or not all(code % 1 == 0 for code in present):
            return codes, {}
        if len(present) > _MOST_NOMINAL_VALUES:
            note = f"{declared}, but its {len(present):,} values are taken as numbers."
            return codes, {"note": f"{note} Write C({codes.name}) for a factor."}
        if len(present) <= 2:  # a slope is the same model
            return codes, {}
        return codes.astype("category"), {"note": f"{declared}: a factor. Use {to_numbers}."}
    if len(labelled) == len(present):
        levels = pd.CategoricalDtype([labels[code] for code in present])
        facts: ColumnFacts = {"codes": {labels[code]: code for code in present}}
        if measure == "scale" and len(present) > 2:
            facts["note"] = f"{declared}, but labels every value: a factor. Use {to_numbers}."
        return codes.map(labels).astype(levels), facts
    ends = [labelled[0], labelled[-1]] == [present[0], present[-1]]
    if numeric and measure == "scale" and ends and (np.diff(present) == 1).all():
        return codes, {}  # a rating, from 1 "never" to 7 "always"
    if wanted and numeric:
        label = labels[labelled[-1]]
        raise DataError(
            f"{codes.name!r} has labels for only some of its values, such as {label!r} in row "
            f"{np.argmax(codes == labelled[-1]) + 1}. Use {option('missing', label)} if that marks "
            f"a missing value, or {to_numbers}."
        )
    return codes.map(lambda code: labels.get(code, code)), {}  # a formula that uses it refuses it


def _case_weights(path: Path, form: str, numeric: list[str]) -> str | None:
    """The column that SPSS's "weight cases" names, which pyreadstat does not report."""
    with path.open("rb") as file:
        if form == "por":
            # Fields are tagged: 4 the number of variables, 5 the precision, 6 the weight's name.
            head = re.sub("[\r\n]", "", file.read(2000).decode("latin-1"))
            found = re.search(r"4[0-9A-T]+/(?:5[0-9A-T]+/)?6([1-8])/(.{8})", head[464:])
            return name if found and (name := found[2][: int(found[1])]) in numeric else None
        if form != "sav":
            return None
        header = file.read(176)
        order = "<" if header[64] else ">"  # the layout code is a small number

        def integers(count: int) -> tuple[int, ...]:
            return struct.unpack(f"{order}{count}i", file.read(4 * count))

        # The header counts variable records, of which a text column has one for every 8 bytes.
        position = 0
        for _ in range(struct.unpack_from(f"{order}i", header, 76)[0]):
            tag, width, has_label, missing_codes = integers(8)[:4]
            if tag != 2:
                return None
            position += width == 0
            label = -(-integers(1)[0] // 4) * 4 if has_label else 0
            file.seek(label + 8 * abs(missing_codes), 1)
    return numeric[position - 1] if 0 < position <= len(numeric) else None
