import numpy as np
import pandas as pd
import pytest

from pepbayes.design import build_design
from pepbayes.errors import DataError, OptionError
from pepbayes.io.reader import read_table

ROWS = ["Ann,1.5,30", "Bob,2.5,44", "Cy,0.5,41", "Di,4,52", "Ed,6.5,38"]


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "table.csv").write_text("\n".join(lines), "utf-8")
        return read_table(tmp_path / "table.csv", **options)

    return read


def column(cells, row="{},{}"):
    return [row.format("y", "g"), *(row.format(i * i % 7, cell) for i, cell in enumerate(cells))]


@pytest.mark.parametrize(
    "row", ["Total,15,205", ",15,205", "Median,2.5,41", "SD,2.3,8", "Min,0.5,30", "Max,6.5,52"]
)
def test_a_summary_at_either_end(read, row):
    with pytest.raises(DataError, match="Row 1 .*Delete"):
        read("who,y,x", row, *ROWS)
    with pytest.raises(DataError, match="Row 6 .*--footer-rows 1"):
        read("who,y,x", *ROWS, row)
    assert len(read("who,y,x", row, *ROWS, footer_rows=0)) == 6


def test_all_the_summaries_are_counted(read):
    lines = ["who,y,x", *ROWS, "Min,0.5,30", "Max,6.5,52", "SD,2.3,8"]
    with pytest.raises(DataError, match="--footer-rows 3"):
        read(*lines)
    assert read(*lines, footer_rows=3).y.sum() == 15
    with pytest.raises(DataError, match="Row 4 holds"):
        read("id,y", "P1,1", "P2,2", "P3,4", "SD,1.53")


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, "Max,6.5,33"],
        [*ROWS, "SD,2,33"],
        ["Average,1,33", *ROWS],
        ["Total,1,33", "Partial,2,31", "Total,2,35", "Partial,5,30"],
    ],
)
def test_data_that_read_like_a_summary(read, rows):
    assert len(read("who,y,x", *rows)) == len(rows)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NULL!", "#NAME?", "#WERT!"])
@pytest.mark.parametrize("cells", [["a", "b"], [1.5, 2.5]])
@pytest.mark.parametrize("missing", [None, "-9"])
def test_error_cells_are_missing(read, error, cells, missing):
    g = read(*column([*cells, error]), missing=missing).g
    assert (g.dropna().tolist(), len(g)) == (cells, 3)


@pytest.mark.parametrize(
    ("row", "columns"), [('{},"{}"', None), ('"{}","{}"', None), ("{},{}", ["g"])]
)
@pytest.mark.parametrize("codes", [["250.1", "250.10", "401.9"], ["038", "38", "V45"]])
def test_codes_never_merge_silently(read, row, columns, codes):
    lines = column(codes * 3, row)
    table = read(*lines, columns=columns)
    assert table.g[0] == table.g[1] == float(codes[0])
    with pytest.raises(DataError, match=f"'{codes[0]}' and '{codes[1]}'.*--as-text g"):
        build_design("y ~ C(g)", table)
    assert len(build_design("y ~ C(I(g))", table).columns) == 1
    design = build_design("y ~ C(g)", read(*lines, as_text="g"))
    assert design.columns == tuple(f"C(g)[T.{code}]" for code in codes[1:])


def test_quoted_numbers_stay_numbers(read):
    lines = column(["2.5", "2.50", "3"], '"{}","{}"')
    assert build_design("y ~ g", read(*lines)).x[:, 0].tolist() == [2.5, 2.5, 3]
    with pytest.raises(OptionError, match="as_text names 'G'"):
        read(*lines, as_text="G")


@pytest.mark.parametrize("row", ["{}\t{}", "{}|{}"])
def test_points_that_may_separate_thousands(read, row):
    lines = column(["79.129", "850", "1.200", "12.500"], row)
    with pytest.raises(DataError, match="--thousands .*--decimal"):
        read(*lines)
    assert read(*lines, thousands=".").g.tolist() == [79129, 850, 1200, 12500]
    assert read(*lines, decimal=".").g.tolist() == [79.129, 850, 1.2, 12.5]
    for clean in (["79.129", "1.200"], ["1.125", "2", "3.375"], ["1.200", "850", "0.5"]):
        assert read(*column(clean, row)).g.tolist() == list(map(float, clean))


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_workbook_column_settles_only_its_own_decimal_mark(tmp_path, cell):
    table = pd.DataFrame({"a": [20.5, "25,5", 31], "b": [cell, 5000, 7000]})
    table.to_excel(path := tmp_path / "book.xlsx", index=False)
    with pytest.raises(DataError, match=f"'b' has '{cell}'"):
        read_table(path)
    table[["a"]].to_excel(path, index=False)
    np.testing.assert_array_equal(read_table(path).a, [20.5, 25.5, 31])


@pytest.mark.parametrize(
    "levels", [["wt", "het", "null"], ["present", "null"], ["-", "++", "+++"], ["-", "1+", "2+"]]
)
def test_marks_that_the_column_shows_to_be_levels(read, levels):
    assert read(*column(levels)).g.tolist() == levels


def test_the_note_names_the_marks_read_as_missing(read):
    lines = column(["a", "b", "null", "?", ""] * 3)
    (note,) = build_design("y ~ g", read(*lines)).notes
    assert "'?' in g and 'null' in g" in note
    assert "g[T.null]" in build_design("y ~ g", read(*lines, not_missing="null")).columns
