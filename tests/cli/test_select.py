import errno
import inspect
import io
import os
from pathlib import Path

import pandas as pd
import pytest

import pepbayes as pb
from tests.support import CASES, case

GROWTH = ("select", "growth.csv", "y ~ .")


def test_prints_the_summary(run, growth):
    result = run(*GROWTH, "--terms", 3, "--models", 2)
    assert (result.status, result.err) == (0, "")
    assert result.out == pb.select("y ~ .", growth).summary(3, 2) + "\n"


def test_json_has_the_reference_values(run):
    arguments = CASES / "factor_baseline.csv", "y ~ group + x1 + x2"
    result = run("select", *arguments, "--prior", "g", "--model-prior", "uniform", "--json").json
    expected = {"group": 0.676896, "x1": 0.918556, "x2": 0.465836}
    assert result["inclusion"] == pytest.approx(expected, abs=1e-5)
    assert result["inclusion_error"] == dict.fromkeys(expected, 0)
    assert (result["n"], result["method"], result["notes"]) == (90, "enumerate", [])
    assert {"terms", "log_bf", "prob"} <= set(result["models"][0])


@pytest.mark.parametrize(
    ("name", "formula", "flags", "keywords"),
    [
        ("forced_in", "y ~ .", "--keep x1 --keep x3", {"keep": ["x1", "x3"]}),
        ("forced_in", "y ~ x1 + x2", "--offset x3", {"offset": "x3"}),
        ("forced_in", "y ~ .", "--max-size 2", {"model_prior": "beta-binomial(max_size=2)"}),
        ("heredity", "y ~ x1*x2", "--no-heredity", {"heredity": False}),
        ("weights", "y ~ x1", "--weights w --threads 1", {"weights": "w"}),
        (
            "forced_in",
            "y ~ .",
            "--method mcmc --seed 3 --chains 2 --precision 0.02",
            {"method": "mcmc", "seed": 3, "chains": 2, "precision": 0.02},
        ),
        (
            "logistic_intervals",
            "y ~ .",
            "--family binomial --event 0",
            {"family": "binomial", "event": 0},
        ),
    ],
)
def test_options_mean_what_they_do_in_python(run, name, formula, flags, keywords):
    result = run("select", CASES / f"{name}.csv", formula, *flags.split(), "--json").json
    expected = pb.select(formula, case(name), **keywords).to_dict()
    assert result["inclusion"] == pytest.approx(expected["inclusion"])
    for key in ("method", "kept", "event", "model_prior", "notes"):
        assert result[key] == expected[key]


def test_every_option_of_the_library_is_offered(run):
    offered = run("select", "--help").out
    for name in inspect.signature(pb.select).parameters:
        flag = "--" + name.replace("_", "-")
        assert flag in offered or name in ("formula", "data", "executor", "progress")


def test_coefficients_in_each_form(run, growth):
    expected = pb.select("y ~ .", growth).coefficients(0.9)
    asked = *GROWTH, "--coefficients", "--level", 0.9
    as_json = pd.DataFrame(run(*asked, "--json").json["coefficients"]).T
    as_csv = pd.read_csv(io.StringIO(run(*asked, "--format", "csv").out), index_col=0)
    for table in (as_json, as_csv):
        assert list(table.index) == list(expected.index)
        assert table["upper"].tolist() == pytest.approx(expected["upper"].tolist())
    text = run(*asked).out
    assert "90% interval" in text
    assert f"{expected.loc['EquipInv', 'mean']:.3f}" in text
    whole = run(*asked, "--format", "csv", "--mc-errors", "--if-included").out.splitlines()[0]
    assert len(as_csv.columns) == 6
    assert set(expected) < set(whole.split(",")) == {"column", *as_json}


def test_a_logistic_fit_also_gives_odds_ratios(run):
    file = CASES / "logistic_intervals.csv"
    text = run("select", file, "y ~ .", "--family", "binomial", "--coefficients").out
    ratios = pb.select("y ~ .", case("logistic_intervals"), "binomial").ratios()
    x1 = text.split("Odds ratio")[-1].split("\nx1")[1].split()
    assert float(x1[3]) == pytest.approx(ratios.loc["x1", "ratio"], rel=5e-3)


def test_notes_accompany_a_bare_table_on_standard_error(run):
    result = run("select", CASES / "bad_values.csv", "y ~ x1 + x2", "--format", "tex")
    assert result.out.startswith(r"\begin{tabular}")
    assert result.out.endswith("\\end{tabular}\n")
    assert "Dropped 3 of 40 rows" in result.err


def test_writes_every_file_asked_for(run, growth):
    files = {
        "--save": "fit.pep",
        "--report": "report.html",
        "--checkpoint": "state",
        "--export-inclusion": "inclusion.csv",
        "--export-models": "models.md",
        "--export-coefficients": "coefficients.tex",
    }
    result = run(*GROWTH, "--json", *(word for pair in files.items() for word in pair)).json
    assert set(os.listdir()) == {"growth.csv", *files.values()}
    assert pb.load("fit.pep").inclusion.to_dict() == result["inclusion"]
    exported = pd.read_csv("inclusion.csv", index_col=0)["inclusion"]
    assert exported.to_dict() == pytest.approx(result["inclusion"])
    assert " + ".join(result["best_model"]) in Path("models.md").read_text()
    assert "Intercept" in Path("coefficients.tex").read_text()
    assert "EquipInv" in Path("report.html").read_text()


def test_a_full_disk_does_not_cost_the_result(run, growth, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = run(*GROWTH, "--json", "--save", "fit.pep")
    assert (result.status, os.listdir()) == (2, ["growth.csv"])
    assert "No space left" in result.err
    assert result.out == run(*GROWTH, "--json").out


def test_options_settle_an_ambiguous_file(run, growth):
    named = growth.rename(columns={"Age": "Âge"}).copy()
    named.loc[4, "Mining"] = -999
    table = named.to_csv(index=False, sep=";", decimal=",")
    Path("saved.csv").write_text(f"Growth\n\n{table}Source: survey\n", encoding="cp1252")
    assert "--encoding cp1252" in run("select", "saved.csv", "y ~ .").refusal
    flags = "--encoding", "cp1252", "--missing", "-999", "--missing", "-", "--footer-rows", 1
    result = run("select", "saved.csv", "y ~ .", *flags, "--json").json
    expected = pb.select("y ~ .", named.drop(index=4)).inclusion
    assert result["inclusion"] == pytest.approx(expected.to_dict())


def test_a_sheet_by_name_or_position(run, growth):
    with pd.ExcelWriter("book.xlsx") as book:
        growth[:30].to_excel(book, sheet_name="early", index=False)
        growth[30:].to_excel(book, sheet_name="late", index=False)
    for sheet in ("late", 2):
        assert run("select", "book.xlsx", "y ~ .", "--sheet", sheet, "--json").json["n"] == 42


def test_names_stay_text(run, growth):
    names = ["y", "[red]", "\x1b[2Jx", '["a"]', "=1+1", ":smile:"]
    growth.set_axis(names, axis=1).to_csv("odd.csv", index=False)
    odd = "select", "odd.csv", "y ~ ."
    text = run(*odd, "--keep", "[red]", "--keep", '["a"]', "--coefficients").out
    assert all(name in text for name in ["[red]", r"\x1b[2Jx", '["a"]', "=1+1", ":smile:"])
    others = [
        run(*odd, "--json").out,
        run(*odd, "--format", "csv").out,
        run("compare", *odd[1:], "--priors", "g,bic").out,
        run("select", "odd.csv", "y ~ absent").refusal,
        run(*odd, "--\x1b[2J").refusal,
    ]
    assert "\x1b" not in "".join([text, *others])


def test_credible_sets(run, growth):
    growth.assign(twin=growth.GDP60 + 0.02 * (growth.index % 3)).to_csv("twins.csv", index=False)
    command = "select", "twins.csv", "y ~ .", "--credible-sets", "--level", "0.99"
    sets = run(*command, "--json").json["credible_sets"]
    assert ["GDP60", "twin"] in [sorted(each["terms"]) for each in sets]
    assert "99% credible sets" in run(*command).out
    assert run(*command, "--format", "csv").out.startswith("terms,prob,min_correlation")
    assert "one table" in run(*command, "--format", "csv", "--coefficients").refusal


@pytest.mark.parametrize("index", [True, False])
def test_select_summary(run, growth, index):
    growth.cov().assign(mean=growth.mean()).to_csv("matrix.csv", index=index)
    command = "select-summary", "matrix.csv", "--n", "72", "--response", "y"
    found = run(*command, "--means", "mean", "--keep", "Age", "--json").json
    expected = pb.select("y ~ .", growth, keep="Age").inclusion.to_dict()
    assert found["inclusion"] == pytest.approx(expected, abs=1e-8)
    assert "lacks one of them for mean" in run(*command).refusal
