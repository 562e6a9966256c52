import bz2
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pepbayes.design import build_design
from pepbayes.errors import DataError, OptionError, TooLargeError
from pepbayes.io import settings
from pepbayes.io.reader import read_table

CLEAN = "y,âge moyen,dose\n1.5,30,None\n-0.25,,low\n2.125,41,high\n4,1200,\n0.5,7,low\n"
EXPECTED = {
    "y": [1.5, -0.25, 2.125, 4, 0.5],
    "âge moyen": [30, None, 41, 1200, 7],
    "dose": ["None", "low", "high", None, "low"],
}
LINES = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def values(frame):
    return {name: [None if pd.isna(x) else x for x in frame[name]] for name in frame}


def indexed(first, delimiter=","):
    rows = [f'"{at}",{line}' for at, line in enumerate(LINES[1:], 1)]
    return "\n".join([first + LINES[0], *rows]).replace(",", delimiter)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "aligned": CLEAN.replace("âge moyen", '"âge moyen"')
    .replace(",,", ",NA,")
    .replace(",\n", ",NA\n")
    .replace(",", "   ")
    .replace("\n4", "\n  4"),
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("low\n", "low\n\n,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in LINES),
    "rows end in a comma": LINES[0] + "\n" + "".join(f"{line},\n" for line in LINES[1:]),
    "header ends in a comma": CLEAN.replace("dose", "dose,"),
    "title": "Trial of doses, 2024\n\n" + CLEAN,
    "padded title": "Trial;;\nExported;2024;\n;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "quotes after spaces": CLEAN.replace(",low", ', "low"').replace(",dose", ', "dose"'),
    "name on two lines": CLEAN.replace("âge moyen", '"âge\nmoyen"'),
    "no-break space": CLEAN.replace("âge moyen", "âge\u00a0moyen"),
    "combining accents": CLEAN.replace("â", "a\u0302"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "pandas index": indexed(","),
    "R write.csv": indexed('"",'),
    "R write.table": indexed("", "\t"),
    **{
        f"missing as {mark}": CLEAN.replace(",,", f",{mark},").replace(",\n", f",{mark}\n")
        for mark in ("NA", " NA", "N/A", "#N/A", "NaN", "null", ".", "-", "?")
    },
    "None among numbers": CLEAN.replace(",,", ",None,"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("columns", [None, ["y"], ["y", "âge moyen"]])
def test_forms_equal_the_clean_file(read, form, columns):
    assert values(read(FORMS[form], columns=columns)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.replace("1200", '"1,200"'), "'1,200' in row 4.*--thousands ,", {"thousands": ","}),
        (EUROPEAN.replace("1200", "1.200"), "'1.200' in row 4.*--thousands", {"thousands": "."}),
        (EUROPEAN.replace("1200", "1\u202f200"), "--thousands ' '", {"thousands": " "}),
        (CLEAN + "Total,,\n", "Row 6 holds totals.*--footer-rows 1", {"footer_rows": 1}),
        (CLEAN + "7.875,1278,\n", "Row 6 holds totals", {"footer_rows": 1}),
        (CLEAN + "1,1,Total\n,,Draft\n", "Row 6.*--footer-rows 2", {"footer_rows": 2}),
        (CLEAN + "\nSource: us\nDraft\n\n", "Row 7 has 1 cell.*footer-rows", {"footer_rows": 2}),
    ],
)
def test_a_message_names_the_option_that_settles_it(read, content, message, options):
    with pytest.raises(DataError, match=message):
        read(content)
    assert values(read(content, **options)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("y;x\n1;1,234\n2;5,678", {"decimal": ","}, [1.234, 5.678]),
        ("y;x\n1;1,234\n2;5,678", {"thousands": ","}, [1234, 5678]),
        ("y;x\n1;1.234\n2;5.678", {"decimal": "."}, [1.234, 5.678]),
        ('y,x\n1,"1,5"\n2,"2,25"', {"decimal": ","}, [1.5, 2.25]),
        ('y,x\n1,"1,234"\n2,"5,678"', {"thousands": "none"}, ["1,234", "5,678"]),
        ("y,x\n1,EU\n2,NA", {"missing": ""}, ["EU", "NA"]),
        ("y,x\n1,EU\n2,NA", {"missing": "NA"}, ["EU", None]),
        ("x,x\n1,2\n3,4", {"rename_duplicates": True}, [1, 3]),
    ],
)
def test_ambiguous_cells_are_not_guessed(read, content, options, expected):
    with pytest.raises(DataError, match=f"{next(iter(options))}="):
        read(content)
    assert values(read(content, **options))["x"] == expected


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("x\n1.125\n2.125\n", {}, [1.125, 2.125]),
        ("x\nlow dose\nhigh dose\n", {"columns": ["x"]}, ["low dose", "high dose"]),
        ('"y" "x"\n"a" 1 2\n"b" 3 4\n', {"columns": ["x"]}, [2, 4]),
        ("y,x\n1,TRUE\n2,false\n3,\n", {}, [True, False, None]),
        ("y,x\n1,+\n2,-\n", {}, ["+", "-"]),
        ("y,x\n1,-999.0\n2,5\n", {"missing": [-999]}, [None, 5]),
        ("y,x\n1,9007199254740993\n2,1\n", {}, [9007199254740993, 1]),
        ('y,x\n1,"two\nlines, here"\n2,b\n', {}, ["two\nlines, here", "b"]),
        ("y;x\n" + "1;2\n" * 150 + "0;0,5\n", {}, [2] * 150 + [0.5]),
        ("a,b,c\nx,1,2\n3,4,5\n", {"header_row": 2}, [3]),
        ("y,x\n", {}, []),
        ("x,w,2020\na,u,2\nb,v,oops\n", {}, ["a", "b"]),
        ("Y,x\n1,n\n2,y\n3,y\n4,y\n", {"columns": ["y"]}, ["n", "y", "y", "y"]),
    ],
)
def test_cells(read, content, options, expected):
    assert values(read(content, **options))["x"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("1,2\n3,4\n", "no row of column names"),
        (CLEAN.replace("41,high", "41"), "Row 3 has 2 cells, but the header has 3"),
        (CLEAN.replace("41", "4,1"), "Row 3 has 4 cells"),
        ("y,x\n" + "1,2\n" * 200 + "1,2,3\n" * 2000, "Row 201 has 3 cells"),
        (CLEAN.replace("high", '"high'), "row 3 is not closed"),
        (CLEAN.replace("high", '"high').replace("7,low", '7,low"'), "row 3, is not closed"),
        (b"y,x\n" + b"1,a\n" * 400_000 + b"1,\xe9\n", "encoding"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_files(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize("row", [2, 150])
def test_a_stray_cell_is_cited_by_the_row_of_the_file(read, row):
    lines = [f"{i % 7},5;{i},25;{i % 3}" for i in range(160)]
    lines[0], lines[row - 1] = "", "1;12 kg;1"
    frame = read("\n".join(["y;x;z", *lines]))
    assert len(build_design("y ~ z", frame).x) == 159
    with pytest.raises(DataError, match=f"row {row} has '12 kg'"):
        build_design("y ~ .", frame)


def test_rows_stay_lined_up(read):
    content = "a,b\n1,u\n\n,\n \n2,v\nNA,NA\n"
    assert read(content).index.tolist() == [0, 4]
    assert values(read(content, keep_empty_rows=True))["a"] == [1, None, None, None, 2, None]
    assert values(read("a\n1\n\n2\n", keep_empty_rows=True))["a"] == [1, None, 2]


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("padding", ["", "\u00a0"])
def test_numbers_round_trip_exactly(read, form, padding):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(300, 6)) * 10.0 ** rng.integers(-300, 300, (300, 6))
    text = pd.DataFrame(numbers, columns=list("abcdef")).to_csv(index=False, **form)
    np.testing.assert_array_equal(read(text.replace("\n", padding + "\n")), numbers)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
        archive.writestr("__MACOSX/._table.csv", b"\0")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("ending", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zip", zipped),
        ("zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
    ],
)
def test_compressed(read, ending, compress):
    content = compress(EUROPEAN.encode())
    assert values(read(content, f"table.csv.{ending}")) == EXPECTED
    with pytest.raises(DataError, match="Cannot read"):
        read(content[:-12], f"table.csv.{ending}")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN.encode())))
    assert values(read_table("-")) == EXPECTED


def test_wrong_paths_and_options(read, tmp_path):
    read(CLEAN)
    with pytest.raises(DataError, match="Did you mean 'table.csv'"):
        read_table(tmp_path / "tabel.csv")
    for path in (tmp_path, tmp_path / "table.csv" / "inner.csv"):
        with pytest.raises(DataError, match="directory"):
            read_table(path)
    for name in ("encoding", "delimiter", "decimal", "thousands", "sheet", "header_row"):
        with pytest.raises(OptionError, match=name):
            read(CLEAN, **{name: "other"})


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_the_size_limit(read, monkeypatch, name):
    monkeypatch.setattr(settings, "MOST_CELLS", 1000)
    content = b"y,x\n" + b"1,2\n" * 2000
    with pytest.raises(TooLargeError, match="1,000 cells"):
        read(gzip.compress(content) if name.endswith("gz") else content, name)
