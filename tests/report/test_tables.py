import csv
import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import pepbayes as pb
from pepbayes.errors import OptionError
from pepbayes.report import format_table
from pepbayes.report.tables import rounded
from pepbayes.results.summary import printable
from tests.plot.fits import AWKWARD, compared, fitted, study

NAMES = [*AWKWARD, "*b* `c` ~~d~~ &amp;", "[a](b)", "end\\", "\\|", "+1", " =2", "\t=3", "x\r=4"]


def named():
    return pd.DataFrame({"=head": -1 / 3}, pd.Index(NAMES, name="@term"))


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("TSV", "\t")])
def test_every_digit_survives(suffix, separator, tmp_path):
    fit, path = fitted(), tmp_path / f"table.{suffix}"
    new = study().iloc[[5, 2]].assign(dose=[1, np.nan]).rename_axis("row")
    for table in fit.inclusion_table(), fit.coefficients(), fit.predict(new), compared():
        pb.export_table(table, path)
        exact = dict.fromkeys(table.select_dtypes(float), lambda text: float(text or "nan"))
        back = pd.read_csv(path, sep=separator, index_col=0, converters=exact)
        pd.testing.assert_frame_equal(back, table, check_exact=True)


def test_a_models_terms_are_joined_and_a_counting_index_is_left_out():
    table = pd.DataFrame({"terms": [("a", "b:c"), (), ("-x", "y")], "n": [1, -2, 3]})
    assert format_table(table, "csv") == "terms,n\na + b:c,1\n(intercept only),-2\n'-x + y,3\n"
    assert format_table(fitted().model_size, "csv").startswith("size,prob,error\n0,")


def test_series_nested_indexes_and_clashing_names():
    assert format_table(fitted().inclusion, "csv").startswith("term,inclusion\nage,1.0\n")
    table = pd.DataFrame({"a": pd.array([1, None])}, [[-1, 2], [-1, 2]])
    assert format_table(table.rename_axis(["a", None]), "csv") == "a,row,a\n-1,-1,1\n2,2,\n"


@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_a_spreadsheet_finds_no_formula_and_negative_numbers_stay(format, separator):
    header, *rows = csv.reader(io.StringIO(format_table(named(), format)), delimiter=separator)
    assert header == ["'@term", "'=head"]
    assert {float(number) for _, number in rows} == {-1 / 3}
    changed = {name: cell for name, (cell, _) in zip(NAMES, rows, strict=True) if cell != name}
    marked = {name: f"'{name}" for name in ("=1+1", "-minus", "@at", "+1", " =2")}
    assert changed == marked | {"\t=3": "\\t=3", "x\r=4": "x\\r=4"}


def test_markdown_renders_each_name_as_itself():
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = ElementTree.fromstring(markdown.render(text := format_table(named(), "md")))
    rows = [[cell.text for cell in row] for row in page.find("tbody")]
    assert rows == [[printable(name).strip(), "-0.3333"] for name in NAMES]
    assert r"\$x\$" in text


def test_latex():
    names = ["a_b% & #$x$", "[red]*", "<\\|>", "{~^}--"]
    table = pd.DataFrame({"b": [-1.5, 2e-7, np.inf, np.nan]}, pd.Index(names, name="term"))
    assert [" ".join(line.split()) for line in format_table(table, "tex").splitlines()] == [
        r"\begin{tabular}{lr}",
        r"\hline",
        r"term & b \\",
        r"\hline",
        r"a\_b\% \& \#\$x\$ & $-1.500$ \\",
        r"{[}red{]}{*} & $2.000 \times 10^{-7}$ \\",
        r"\textless{}\textbackslash{}\textbar{}\textgreater{} & $\infty$ \\",
        r"\{\textasciitilde{}\textasciicircum{}\}{-}{-} & \\",
        r"\hline",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (0.5, "0.5000"), (999.96, "1000"), (-123456.7, "-123457"), (1e100, "1.000e100")],
)
def test_rounding(value, text):
    assert rounded(value) == text


def test_bad_requests_are_named_and_lose_nothing(tmp_path):
    (path := tmp_path / "old.csv").write_text("old")
    with pytest.raises(OptionError, match="DataFrame such as fit.inclusion_table.*not a Fit"):
        pb.export_table(fitted(), path)
    with pytest.raises(OptionError, match=".csv, .tsv, .md and .tex"):
        pb.export_table(named(), tmp_path / "table.xlsx")
    with pytest.raises(OptionError, match="folder does not exist"):
        pb.export_table(named(), tmp_path / "absent" / "table.csv")
    with pytest.raises(OptionError, match="Unknown table format 'html'"):
        format_table(named(), "html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_importing_the_package_loads_no_plotting():
    code = "import sys, pepbayes.report; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
