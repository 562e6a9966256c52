import os
from pathlib import Path

import pytest

import pepbayes as pb

GROWTH = ("select", "growth.csv", "y ~ .")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["selct"], 'Did you mean "select"'),
        (["select", "growth.csv"], "FORMULA"),
        (["select", "growth.csv", "y", "~", "."], "Put quotes around a formula"),
        (["select", "growht.csv", "y ~ ."], "Did you mean 'growth.csv'"),
        (["select", ".", "y ~ ."], "Cannot read '.'"),
        (["select", "growth.csv", "y ~ GDP6"], "Did you mean 'GDP60'"),
        (["select", "growth.csv", "y ~ (Age"], "not closed"),
        ([*GROWTH, "--famly", "poisson"], "Did you mean --family"),
        ([*GROWTH, "--family", "logit"], "binomial"),
        ([*GROWTH, "--prior", "intrisic"], "Did you mean 'intrinsic'"),
        ([*GROWTH, "--seed", "x"], "--seed"),
        ([*GROWTH, "--seed", "-1"], "seed must be"),
        ([*GROWTH, "--level", "95"], "--level must be"),
        ([*GROWTH, "--models", "0"], "--models must be"),
        ([*GROWTH, "--top", "0"], "top must be"),
        ([*GROWTH, "--json", "--format", "csv"], "not both"),
        ([*GROWTH, "--max-size", "1", "--model-prior", "uniform(max_size=2)"], "not both"),
        ([*GROWTH, "--method", "mcmc", "--checkpoint", "state"], "checkpoint is for enumeration"),
        (["test", "growth.csv", "y ~ Age", "y ~ Mining"], "nested"),
        (["compare", "growth.csv", "y ~ .", "--prior", "pep"], "at least two"),
        (["predict", "growth.csv", "growth.csv"], "growth.csv"),
        (["predict", "absent.pep", "growth.csv"], "absent.pep"),
        (["predict", "f", "growth.csv", "--model", "best", "--term", "Age"], "not both"),
    ],
)
def test_bad_input_gets_one_plain_message(run, growth, arguments, message):
    assert message in run(*arguments).refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--save growth.csv", "also an input"),
        ("--report ./folder/../growth.csv", "also an input"),
        ("--export-models soft.csv", "also an input"),
        ("--checkpoint hard.csv", "also an input"),
        ("--save out --report folder/../out", "also another output"),
        ("--save out --checkpoint out", "also another output"),
        ("--save absent/out", "folder does not exist"),
        ("--report folder", "is a folder"),
        ("--save pipe", "not an ordinary file"),
        ("--save=-", "name of a file"),
        ("--export-coefficients table.xlsx", "Cannot tell the format"),
        (f"--save {'x' * 300}", "too long"),
    ],
)
def test_outputs_are_checked_before_the_search(run, growth, monkeypatch, flags, message):
    os.mkdir("folder")
    os.mkfifo("pipe")
    os.symlink("growth.csv", "soft.csv")
    os.link("growth.csv", "hard.csv")
    before = set(os.listdir()), Path("growth.csv").read_bytes()
    monkeypatch.setattr("pepbayes.api.select", lambda *_, **__: pytest.fail("it searched"))
    assert message in run(*GROWTH, *flags.split()).refusal
    assert (set(os.listdir()), Path("growth.csv").read_bytes()) == before


def test_other_commands_spare_their_inputs(run, growth):
    pb.select("y ~ .", growth).save("fit.csv")
    for command in (
        ["compare", "growth.csv", "y ~ .", "-o", "growth.csv"],
        ["predict", "fit.csv", "growth.csv", "-o", "growth.csv"],
        ["predict", "fit.csv", "growth.csv", "-o", "fit.csv"],
    ):
        assert "also an input" in run(*command).refusal
