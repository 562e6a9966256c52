import json

import pytest

import pepbayes as pb
from pepbayes.cli import main

MODELS = ["plan", "--full", "6", "--reduced", "2"]


def test_it_prints_the_plan(capsys):
    assert main([*MODELS, "--n", "100", "--partial-r2", "0.2"]) == 0
    expected = pb.theory.plan(n=100, full=6, reduced=2, partial_r2=0.2)
    assert capsys.readouterr().out == f"{expected}\n"


def test_json_carries_every_option(capsys):
    options = ["--effect", "0.25", "--threshold", "3", "--power", "0.9", "--prior", "pep(delta=50)"]
    assert main([*MODELS, *options, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["n"] == pb.theory.sample_size(6, 2, 0.25, 3, 0.9, "pep(delta=50)")
    assert result["power"] == result["if_full"]["for_full"] >= result["target_power"] == 0.9
    assert result["prior"] == "pep(delta=50)"


@pytest.mark.parametrize(
    ("name", "start", "setting"),
    [("power.PNG", b"\x89PNG", ["-n", "100"]), ("power.pdf", b"%PDF", ["--effect", "1e-12"])],
)
def test_it_saves_the_curves(tmp_path, name, start, setting):
    assert main([*MODELS, *setting, "--plot", str(tmp_path / name)]) == 0
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [start]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give the number of rows"),
        (["--n", "5"], "n must be larger than full"),
        (["--n", "100", "--power", "80"], "between 0 and 1"),
        (["--effect", "1", "--partial-r2", "0.5"], "not both"),
        (["--effect", "nan"], "effect must be"),
        (["--n", "100", "--prior", "ep"], "depends on the rows"),
        (["--n", "100", "--plot", "data.csv"], "ends in .png"),
        (["--n", "100", "--plot", "absent/power.png"], "folder does not exist"),
    ],
)
def test_bad_input_gets_one_message(capsys, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert main([*MODELS, *options]) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
