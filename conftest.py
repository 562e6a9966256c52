"""Settings for the whole suite: a fresh compiled-code cache, `--no-skips`, the docs as tests."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser

ROOT = Path(__file__).parent


def _cache_for_current_kernels():
    # Numba misses edits to a callee in another file, so the cache is keyed on every kernel.
    sources = [path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py"))]
    kernels = b"".join(text for text in sources if b"pepbayes.jit" in text or b"numba" in text)
    return ROOT / ".numba_cache" / hashlib.sha256(kernels).hexdigest()[:16]


os.environ.setdefault("NUMBA_CACHE_DIR", str(_cache_for_current_kernels()))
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
