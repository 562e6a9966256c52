import os
from pathlib import Path
from typing import get_args

import pytest

import pepbayes as pb
from pepbayes.cli.app import COMMANDS, app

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
        ([*GROWTH, "--chains", "1000000"], "chains must be at most"),
        ([*GROWTH, "--models", "1e12"], "--models must be at most"),
        ([*GROWTH, "--max_size", "2.7"], "--max-size must be a whole number"),
        (["plan", "--full=3", "--reduced=1", "-n20.5"], "-n must be a whole number"),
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
        ("--save dangling", "folder does not exist"),
        ("--save protected", "write-protected"),
        ("--save=-", "name of a file"),
        ("--export-coefficients table.xlsx", "Cannot tell the format"),
        (f"--save {'x' * 300}", "too long"),
    ],
)
def test_outputs_are_checked_before_the_search(run, growth, monkeypatch, flags, message):
    os.mkdir("folder")
    os.mkfifo("pipe")
    os.symlink("absent/out", "dangling")
    Path("protected").touch(0o444)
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


WHOLE_NUMBERS = [
    (command, flag)
    for command in COMMANDS
    for argument in app[command].assemble_argument_collection()
    if int in (argument.hint, *get_args(argument.hint))
    if str not in get_args(argument.hint)  # a sheet may be named "2.7"
    for flag in argument.names
]


@pytest.mark.parametrize(("command", "flag"), WHOLE_NUMBERS)
def test_no_whole_number_is_rounded(run, command, flag):
    for given in ([flag, "2.7"], [f"{flag}=1e999"], [flag, "nan"]):
        assert f"{flag} must be a whole number" in run(command, *given).refusal


def test_a_whole_number_may_be_written_as_a_float(run, growth):
    result = run(*GROWTH, "--max-size", "2.0", "--top", "1e3", "--json").json
    assert "max_size=2" in result["model_prior"]


def test_a_tilde_is_the_home_folder(run, growth, tmp_path, monkeypatch):
    os.mkdir("home")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    outputs = "--save=~/fit", "--report=~/r.html", "--export-models=~/m.csv", "--checkpoint=~/c"
    assert run(*GROWTH, *outputs).status == 0
    assert run("predict", "~/fit", "growth.csv", "--output=~/p.csv").status == 0
    assert run("plan", "--full=3", "--reduced=1", "--n=50", "--plot=~/p.svg").status == 0
    assert set(os.listdir("home")) == {"fit", "r.html", "m.csv", "c", "p.csv", "p.svg"}
    assert "another output" in run(*GROWTH, "--save=~/new", "--report=home/new").refusal
