import pandas as pd
import pytest

import pepbayes as pb
from tests.rows.simulated import panel, select, with_gaps

OPTIONS = [
    (" + (1 | unit)", "", {}),
    ("", "--absorb unit --cluster unit", {"absorb": "unit", "cluster": "unit"}),
    ("", "--errors robust", {"errors": "robust"}),
    ("", "--incomplete impute --imputations 32", {"missing": "impute", "imputations": 32}),
]


@pytest.fixture
def data(tmp_path):
    with_gaps(panel(), ["x1"]).to_csv(tmp_path / "panel.csv", index=False)
    return pd.read_csv(tmp_path / "panel.csv")


@pytest.mark.parametrize(("ending", "flags", "keywords"), OPTIONS)
def test_each_command_takes_each_option(run, data, ending, flags, keywords):
    full, reduced, flags = "y ~ x0 + x1" + ending, "y ~ x0" + ending, [*flags.split(), "--json"]
    fit = select(full, data, **keywords)
    found = run("select", "panel.csv", full, "--save", "panel.fit", *flags).json
    assert found["inclusion"] == pytest.approx(fit.inclusion.to_dict())
    assert found["details"].get("intraclass_correlation") == pytest.approx(
        fit.intraclass_correlation
    )
    test = pb.bayes_factor(full, reduced, data, **keywords)
    assert run("test", "panel.csv", full, reduced, *flags).json["log_bf"] == pytest.approx(
        test.log_bf
    )
    compared = run("compare", "panel.csv", full, *flags).json
    assert compared["inclusion"]["staged-pep"] == pytest.approx(fit.inclusion.to_dict())
    first = run("predict", "panel.fit", "panel.csv", "--json").json["predictions"][0]
    assert first["mean"] == pytest.approx(fit.predict(data)["mean"][0])


def test_unseen_groups_are_counted(run, data):
    run("select", "panel.csv", "y ~ x0 + (1 | unit)", "--save", "panel.fit")
    data[:3].assign(unit=["u00", "U00", "u01"]).to_csv("new.csv", index=False)
    assert (
        "1 of 3 rows have a new unit, whose effect is unknown: row 2."
        in run("predict", "panel.fit", "new.csv").err
    )


def test_the_flag_for_marks_is_not_mistaken_for_imputation(run, data):
    assert (
        "--incomplete impute" in run("select", "panel.csv", "y ~ x1", "--missing", "impute").refusal
    )
