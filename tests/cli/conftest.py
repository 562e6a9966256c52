import json
from dataclasses import dataclass

import pytest

import pepbayes as pb
from pepbayes.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        """The one plain message of a command that met bad input."""
        assert (self.status, self.out) == (2, "")
        assert self.err.startswith("pepbayes: ")
        assert self.err.count("\n") == 1
        return self.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pepbayes.core.progress._CompilationNotice.given", True)
    monkeypatch.setattr("pepbayes.core.progress.QUIET_SECONDS", float("inf"))

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def growth(tmp_path):
    """A few columns of the growth data, which are also in growth.csv."""
    data = pb.datasets.growth()[["y", "GDP60", "LifeExp", "EquipInv", "Mining", "Age"]]
    data.to_csv(tmp_path / "growth.csv", index=False)
    return data
