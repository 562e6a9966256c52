import io
from pathlib import Path

import pandas as pd
import pytest

import pepbayes as pb

FORMULA = "log(words) ~ method * delay + age"
SAVED = "fit.pep", "recall.csv"


@pytest.fixture
def fit(run):
    data = pb.datasets.recall()
    data.to_csv("recall.csv", index=False)
    fit = pb.select(FORMULA, data, draws=500)
    fit.save("fit.pep")
    return fit


def test_effects_in_each_form(run, fit):
    options = {"by": "method", "at": ["hour", "week"], "scale": "ratio", "original_scale": True}
    expected = fit.effects("delay", level=0.9, **options)
    asked = "effects", *SAVED, "delay", "--by", "method", "--at", "hour,week", "--level", 0.9
    asked = *asked, "--scale", "ratio", "--original-scale"
    as_json = pd.DataFrame(run(*asked, "--json").json["rows"])
    as_csv = pd.read_csv(io.StringIO(run(*asked, "--format", "csv").out))
    for table in (as_json, as_csv):
        assert list(zip(table.method, table.comparison, strict=True)) == list(expected.index)
        assert table["upper"].tolist() == pytest.approx(expected["upper"].tolist())
    assert "mean_error" not in as_csv
    text = run(*asked, "--mc-errors", "-o", "table.csv", "--plot", "forest.svg").out
    assert text.startswith("Ratio of the mean of words, by delay. Averaged over 120 cases.")
    assert f"{expected['median'].iloc[1]:.3f} (" in text
    assert "mean_error" in Path("table.csv").read_text()
    assert "<svg" in Path("forest.svg").read_text()


def test_means_and_steps(run, fit):
    rows = run("means", *SAVED, "age", "--at", 20, "--at", 60, "--json", "--plot", "a.png").json[
        "rows"
    ]
    assert [row["mean"] for row in rows] == pytest.approx(
        list(fit.means("age", at=[20, 60])["mean"])
    )
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    text = run("effects", *SAVED, "age", "--step", -10).out
    assert "down by 10" in text
    assert "probability of no effect at all" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("effects dely", "Did you mean 'delay'"),
        ("effects delay --at hour,year", "no level 'year'"),
        ("effects delay --by rom", "Did you mean 'room'"),
        ("means delay --plot plot.docx", ".png, .svg or .pdf"),
        ("means delay -o recall.csv", "also an input"),
        ("means delay --time 3", "times does not apply"),
        ("means delay --model best --term delay", "not both"),
    ],
)
def test_refusals(run, fit, arguments, message):
    command, *rest = arguments.split()
    assert message in run(command, *SAVED, *rest).refusal


def test_keep_takes_a_list_and_the_report_an_exposure(run, fit):
    asked = "select", "recall.csv", "words ~ method + cut(age, c(0, 40, 99)) + room", "--draws", 200
    kept = run(*asked, "--keep", "method,cut(age, c(0,40,99))", "--json").json["kept"]
    assert kept == ["method", "cut(age, c(0, 40, 99))"]
    assert run(*asked, "--keep", "room + method", "--json").json["kept"] == ["method", "room"]
    assert "Did you mean 'room'" in run(*asked, "--keep", "method,rom").refusal
    assert run(*asked, "--report", "r.html", "--exposure", "room").status == 0
    assert "How does words vary with room?" in Path("r.html").read_text(encoding="utf-8")
    assert "Did you mean 'room'" in run(*asked, "--report", "r.html", "--exposure", "rom").refusal
    assert "needs --report" in run(*asked, "--exposure", "room").refusal


def test_a_test_as_a_report_and_predictions_on_the_original_scale(run, fit):
    text = run("test", "recall.csv", "words ~ method", "words ~ 1", "--report", "t.html").out
    assert text.split("\n\n")[1].splitlines()[0] in Path("t.html").read_text(encoding="utf-8")
    rows = run("predict", *SAVED, "--scale", "original", "--json").json["predictions"]
    assert rows[0]["mean"] == pytest.approx(fit.predict(scale="original")["mean"][0])
