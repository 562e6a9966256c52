import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pepbayes.design import build_design
from pepbayes.errors import DataError, OptionError
from pepbayes.io.reader import read_table

WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_formats_give_the_same_design(frame, tmp_path, ending):
    frame = frame.round(10).replace({"p": "None"})
    frame.loc[3, "a"] = frame.loc[5, "g"] = None
    WRITERS[ending](frame, path := tmp_path / f"table.{ending}")
    design, expected = build_design("y ~ .", read_table(path)), build_design("y ~ .", frame)
    assert (design.columns, design.notes) == (expected.columns, expected.notes)
    np.testing.assert_array_equal(design.x, expected.x)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(DataError, match="Cannot read"):
        read_table(path)


def test_sheets(frame, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["A trial"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        frame.astype(str).to_excel(book, sheet_name="Data", index=False, startrow=2)
        book.sheets["Data"]["A1"] = "Results"
    for options in ({"columns": ["y"]}, {"sheet": "Data"}, {"sheet": 3}):
        np.testing.assert_array_equal(read_table(path, **options).a, frame.a)
    with pytest.raises(DataError, match="'Notes' and 'Data'.*--sheet"):
        read_table(path)
    with pytest.raises(OptionError, match="Did you mean 'Data'"):
        read_table(path, sheet="data")


def test_dates_and_truth_values_in_a_workbook(frame, tmp_path):
    frame = frame.assign(day=pd.date_range("2024-01-01", periods=60), flag=frame.a > 0)
    frame.to_excel(path := tmp_path / "book.xlsx", index=False)
    assert build_design("y ~ flag", read_table(path)).columns == ("flag[T.True]",)
    with pytest.raises(DataError, match="'day' looks like dates"):
        build_design("y ~ .", read_table(path))


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_value_labels(tmp_path, ending):
    frame = pd.DataFrame({"y": [1.0, 4, 2, 8], "dose": [2, 1, 2, 1], "age": [30, 99, 41, 52]})
    labels = {"dose": {1: "low", 2: "high"}, "age": {99: "refused"}}
    WRITERS[ending](frame, path := tmp_path / f"table.{ending}", variable_value_labels=labels)
    assert build_design("y ~ dose", read_table(path)).columns == ("dose[T.high]",)
    assert read_table(path, value_codes=True).dose.tolist() == [2, 1, 2, 1]
    with pytest.raises(DataError, match="row 2 has 'refused'"):
        build_design("y ~ .", read_table(path))
    with pytest.raises(DataError, match="--missing refused.*--value-codes"):
        read_table(path, columns=["age"])
    for mark in ("refused", "99"):
        np.testing.assert_array_equal(read_table(path, missing=mark).age, [30, np.nan, 41, 52])


def test_declared_missing_codes(tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 3], "age": [30, -9, 41]})
    labels = {"age": {-9: "refused"}}
    pyreadstat.write_sav(
        frame, tmp_path / "t.sav", missing_ranges={"age": [-9]}, variable_value_labels=labels
    )
    frame["age"] = [30, "a", 41]
    pyreadstat.write_dta(
        frame,
        tmp_path / "t.dta",
        missing_user_values={"age": ["a"]},
        variable_value_labels={"age": {"a": "refused"}},
    )
    for name in ("t.sav", "t.dta"):
        np.testing.assert_array_equal(read_table(tmp_path / name).age, [30, np.nan, 41])


def test_a_named_parquet_index_is_a_column(frame, tmp_path):
    frame.set_index("g").to_parquet(path := tmp_path / "table.parquet")
    assert read_table(path).g.tolist() == frame.g.tolist()


def test_cells_merged_down_a_column(frame, tmp_path):
    frame.set_index(["h", "g"]).to_excel(path := tmp_path / "book.xlsx", merge_cells=True)
    assert read_table(path).h.tolist() == frame.h.tolist()
