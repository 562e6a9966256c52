"""Settings for the whole suite: seeded properties, `--no-skips`, the docs as tests."""

import contextlib
import os
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that is skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="module")
def page_folder(tmp_path_factory):
    """Each page's examples run in an empty folder, and leave no figure open."""
    with contextlib.chdir(tmp_path_factory.mktemp("page")):
        yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


pytest_collect_file = Sybil(
    [PythonCodeBlockParser()],
    patterns=["README.md", "docs/*.md", "docs/tutorials/*.md"],
    fixtures=["page_folder"],
).pytest()


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "a": rng.normal(size=n),
            "b": rng.uniform(1, 2, n),
            "g": np.tile(["p", "q", "r"], n // 3),
            "h": np.repeat(["u", "v"], n // 2),
            "k": rng.poisson(3, n),
        }
    )
