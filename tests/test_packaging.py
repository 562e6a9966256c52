"""Installed away from the checkout, the package is whole. Dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the present source, whether or not that is committed."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", folder / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Source"]):
        run("git", *author, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_data_credits_template_and_types(wheel):
    carried = set(zipfile.ZipFile(wheel).namelist())
    data = [f"datasets/{name}" for name in ("fls.csv", "election.csv", "visits.csv", "CREDITS.md")]
    others = ["report/template/report.html", "report/template/report.css", "py.typed"]
    assert {f"pepbayes/{name}" for name in data + others} <= carried
    assert not [name for name in carried if "__pycache__" in name]


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(wheel, repository, tmp_path):
    target = tmp_path / "installed"
    environment = os.environ | {"PYTHONPATH": str(target), "NUMBA_CACHE_DIR": str(tmp_path / "jit")}
    for source in (wheel, f"git+{repository.as_uri()}"):
        shutil.rmtree(target, ignore_errors=True)
        run(*PIP, "install", *OFFLINE, "--target", target, source)
        printed = run(target / "bin" / "pepbayes", "demo", cwd=tmp_path, env=environment)
        assert "Sampled from" in printed
        assert "Enumerated all" in printed
        assert str(target / "pepbayes" / "datasets" / "fls.csv") in printed
