import io
import math
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pepbayes as pb
from pepbayes.cli.app import COMMANDS, parse
from tests.support import CASES, case


def test_version(run):
    assert run("--version").out == f"{pb.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(run, command):
    result = run(command, "--help")
    assert (result.status, result.err) == (0, "")
    assert f"Usage: pepbayes {command}" in result.out


def test_nested_models_against_the_closed_form(run):
    arguments = "test", CASES / "zero_r2.csv", "y ~ x1", "y ~ 1", "--prior", "g"
    assert run(*arguments, "--json").json["log_bf"] == pytest.approx(-math.log(25) / 2)
    assert "Positive evidence for the reduced model" in run(*arguments).out


def test_compare_takes_priors_repeated_or_between_commas(run, growth):
    priors = ["pep(delta=5, n_star=30)", "g", "aic"]
    expected = pb.compare_priors("y ~ .", growth, priors, keep="GDP60")
    asked = "compare", "growth.csv", "y ~ .", "--keep", "GDP60"
    result = run(*asked, "--priors", ",".join(priors), "--json").json
    assert result == run(*asked, *(f"--prior={prior}" for prior in priors), "--json").json
    assert list(result["inclusion"]) == list(result["inclusion_error"]) == priors
    for prior in priors:
        assert result["inclusion"][prior] == pytest.approx(expected[prior].to_dict())
    assert result["verdict_changes"] == list(expected.index[expected["verdict_changes"]]) != []

    lines = run(*asked, "--priors", ",".join(priors), "-o", "priors.csv").out.splitlines()
    marked = [line.split()[0] for line in lines if line.endswith("changes")]
    assert sorted(marked) == sorted(result["verdict_changes"])
    assert pd.read_csv("priors.csv")["g"].tolist() == pytest.approx(expected["g"].tolist())


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--interval observation --level 0.5", {"interval": "observation", "level": 0.5}),
        ("--model median", {"model": "median"}),
        ("--term Age --term Mining", {"model": ["Age", "Mining"]}),
    ],
)
def test_predict_gives_the_numbers_of_the_fit(run, growth, flags, keywords):
    run("select", "growth.csv", "y ~ .", "--save", "fit.pep")
    result = run("predict", "fit.pep", "growth.csv", *flags.split())
    table = pd.read_csv(io.StringIO(result.out), index_col="row")
    expected = pb.select("y ~ .", growth).predict(growth, **keywords)
    assert table.to_numpy() == pytest.approx(expected.to_numpy())
    assert result.err == ""


def test_predictions_line_up_with_the_rows_of_the_file(run, growth):
    fit = pb.select("y ~ GDP60 + Age", growth)
    fit.save("fit.pep")
    Path("new.csv").write_text("GDP60,Age\n7,10\n\n8,NA\n,\n9,30\n")
    result = run("predict", "fit.pep", "new.csv", "-o", "out.csv")
    first, last = fit.predict({"GDP60": [7, 9], "Age": [10, 30]})["mean"]
    table = pd.read_csv("out.csv")
    assert table["row"].tolist() == [1, 2, 3, 4, 5]
    assert table["mean"].tolist() == pytest.approx([first, *[np.nan] * 3, last], nan_ok=True)
    assert result.out == ""
    assert result.err.startswith("3 of 5 rows got no prediction")
    assert "rows 2, 3 and 4" in result.err
    rows = run("predict", "fit.pep", "new.csv", "--json").json["predictions"]
    assert [row["mean"] is None for row in rows] == [False, True, True, True, False]


def test_predict_remembers_the_marks_of_missing_values(run, growth):
    run("select", "growth.csv", "y ~ GDP60", "--missing", "-999", "--save", "fit.pep")
    Path("new.csv").write_text("GDP60\n7\n-999\n")
    rows = run("predict", "fit.pep", "new.csv", "--json").json["predictions"]
    assert [row["mean"] is None for row in rows] == [False, True]


def test_predict_reads_new_rows_as_select_did(run):
    first, new = (CASES / "files" / f"reading_options{end}.tsv" for end in ("", "_new"))
    run("select", first, "rent ~ income", "--thousands", ".", "--prior", "pep", "--save", "fit.pep")
    rows = run("predict", "fit.pep", new, "--json").json["predictions"]
    assert [row["mean"] for row in rows] == pytest.approx([449.2, 977.1], abs=0.05)


def test_predict_warns_of_a_code_for_missing(run, growth):
    pb.select("y ~ GDP60", growth).save("fit.pep")
    Path("new.csv").write_text("GDP60\n7\n8\nNA\n6.5\n-999\n7.2\n9\n")
    result = run("predict", "fit.pep", "new.csv", "--json")
    assert len(result.json["predictions"]) == 7
    assert result.err.startswith("'GDP60' has -999, first in row 5")


def test_predict_keeps_codes_as_they_were_written(run):
    codes = np.resize(["250.1", "250.10", "38"], 30)
    y = np.resize([0, 10, 20], 30) + np.sin(np.arange(30))
    pd.DataFrame({"y": y, "code": codes}).to_csv("old.csv", index=False)
    run("select", "old.csv", "y ~ C(code)", "--as-text", "code", "--save", "fit.pep")
    Path("new.csv").write_text("code\n250.10\n250.1\n38\n")
    rows = run("predict", "fit.pep", "new.csv", "--json").json["predictions"]
    assert [row["mean"] for row in rows] == pytest.approx([10, 0, 20], abs=0.5)
    Path("new.csv").write_text("code\n038\n")
    assert "'038' in row 1, which the fit has not" in run("predict", "fit.pep", "new.csv").refusal


def test_predict_refuses_an_unseen_level(run):
    data = case("factor_baseline")
    pb.select("y ~ .", data).save("fit.pep")
    data.assign(group="unheard").to_csv("new.csv", index=False)
    assert "unheard" in run("predict", "fit.pep", "new.csv").refusal


def test_predicted_counts_follow_the_exposure(run):
    file, formula = CASES / "exposure.csv", "y ~ x1 + x2 + x3 + offset(log(exposure))"
    run("select", file, formula, "--family", "poisson", "--save", "fit.pep")
    counts, rates = (
        pd.read_csv(io.StringIO(run("predict", "fit.pep", file, "--scale", scale).out))["mean"]
        for scale in ("response", "rate")
    )
    assert counts.sum() == pytest.approx(1328, rel=0.02)
    assert (counts / rates).tolist() == pytest.approx(case("exposure")["exposure"].tolist())


def test_trials_are_a_column_or_a_number(run):
    formula = "cbind(successes, trials - successes) ~ x1"
    fit = pb.select(formula, case("grouped_binomial"), "binomial")
    fit.save("fit.pep")
    chance = fit.predict({"x1": [0.5]})["mean"].item()
    Path("new.csv").write_text("x1,size,site\n0.5,10,a\n0.5,,b\n0.5,30,c\n")
    asked = "predict", "fit.pep", "new.csv", "--trials"
    for trials, expected in (("size", [10, np.nan, 30]), (7, [7, 7, 7])):
        counts = pd.read_csv(io.StringIO(run(*asked, trials).out))["mean"]
        assert (counts / chance).tolist() == pytest.approx(expected, nan_ok=True)
    assert "Did you mean 'size'" in run(*asked, "sizes").refusal
    assert "must hold numbers" in run(*asked, "site").refusal
    assert "whole numbers" in run(*asked, 2.5).refusal


def test_demo_samples_enumerates_gives_credit_and_suggests_real_commands(run):
    result = run("demo")
    assert result.status == 0
    for words in ("Fernandez, Ley and Steel", f"Sampled from {2**41:,}", "Enumerated all"):
        assert words in result.out
    suggested = [shlex.split(line) for line in result.out.splitlines() if "DATA" in line]
    assert pb.read_table(suggested[0][0].removeprefix("DATA=")).shape == (72, 42)
    assert [parse(words[1:]).func for words in suggested[1:]] == [
        COMMANDS[name] for name in ("select", "test", "compare")
    ]
