"""The further families through the commands."""

import io

import pandas as pd
import pytest

import pepbayes as pb
from tests.families.simulated import KINDS, simulated


@pytest.mark.parametrize(
    "kind", ["probit", "gamma", "ordinal", "cox-entry", "conditional-logistic"]
)
def test_select_save_and_predict_as_in_python(run, kind):
    (formula, options), data = KINDS[kind], simulated(kind)
    data.to_csv("data.csv", index=False)
    flags = [f"--{name}={value}" for name, value in options.items()]
    found = run("select", "data.csv", formula, *flags, "--draws=400", "--save=fit", "--json").json
    fit = pb.select(formula, data, draws=400, **options)
    assert found["inclusion"] == pytest.approx(fit.inclusion.to_dict())
    table, expected = pd.read_csv(io.StringIO(run("predict", "fit", "data.csv").out)), fit.predict()
    assert list(table["row"]) == list(expected.index.get_level_values(0) + 1)
    assert table["mean"].to_numpy() == pytest.approx(expected["mean"].to_numpy())


def test_a_time_beyond_the_follow_up_is_not_called_a_missing_value(run):
    simulated("cox").to_csv("data.csv", index=False)
    run("select", "data.csv", KINDS["cox"][0], "--family=cox", "--draws=400", "--save=fit")
    result = run("predict", "fit", "data.csv", "--time=5", "--time=900")
    assert result.err == "Survival is left empty at times beyond the last follow-up.\n"
    assert "--time or --curve" in run("predict", "fit", "data.csv", "--time=5", "--curve").refusal


def test_a_treatment_coded_one_and_two_is_reported_as_two_groups(run, tmp_path):
    data = simulated("cox").assign(arm=lambda rows: 1 + (rows.a > 0))
    data.to_csv("data.csv", index=False)
    run(
        "select",
        "data.csv",
        "Surv(time, y) ~ arm + b",
        "--family=cox",
        "--keep=arm",
        "--draws=400",
        "--report=page.html",
        "--save=fit",
    )
    assert "for 2 vs 1" in (tmp_path / "page.html").read_text()
    assert list(pb.load("fit").effects("arm", data, times=10).index) == [(10, "2 vs 1")]
