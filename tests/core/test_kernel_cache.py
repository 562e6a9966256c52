"""Whatever state the caches are in, the answer is the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pepbayes as pb
from pepbayes.core.kernel_cache import make_private_folder

MODULE = """
from pepbayes.core.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
CALL = """
from sample import double
print(double({}), sum(double.stats.cache_hits.values()))
"""
NO_HOME = """
import os, pwd
del os.environ["HOME"]
pwd.getpwuid = {}.__getitem__
"""
FULL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "sample.py").write_text(MODULE)
    settings = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")
    environment = {name: value for name, value in os.environ.items() if name not in settings}

    def python(code, home=tmp_path / "home"):
        done = subprocess.run(
            [sys.executable, "-B", "-c", code],
            cwd=tmp_path,
            env=environment | {"HOME": str(home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return python


def lock(*folders):
    """Root can write anywhere, but cannot make a folder where a file is."""
    for folder in folders:
        (folder / "__pycache__").touch()


@pytest.mark.parametrize(
    ("ending", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-40]),
        ("nbc", lambda data: data[:-40]),
        ("nbc", lambda data: data[:500] + bytes(2000) + data[2500:]),  # it still unpickles
    ],
)
def test_a_damaged_file_is_replaced(python, tmp_path, ending, damage):
    assert python(CALL.format(4)) == "8 0"
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(damage(file.read_bytes()))
    assert [python(CALL.format(4)) for _ in range(2)] == ["8 0", "8 1"]


def test_a_failed_write_neither_stops_the_run_nor_misleads_the_next(python, tmp_path):
    python(CALL.format(4))
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    # The new index fits on the disk, and points at the code for whole numbers.
    assert python(FULL_DISK + CALL.format(1.25)) == "2.5 0"
    assert index.exists()
    assert python(CALL.format(1.25)) == "2.5 0"


def test_a_locked_install_uses_a_private_home_only(python, tmp_path):
    lock(tmp_path)
    assert [python(CALL.format(4)) for _ in range(2)] == ["8 0", "8 1"]
    (tmp_path / "home" / ".cache").chmod(0o777)
    assert python(CALL.format(4)) == "8 0"


@pytest.mark.parametrize(
    ("changed", "mode", "allowed"),
    [("a", 0o755, True), ("a", 0o1777, True), ("a", 0o777, False), ("a/b", 0o1777, False)],
)
def test_which_folders_are_private(tmp_path, changed, mode, allowed):
    folder = tmp_path / "a" / "b"
    make_private_folder(folder)
    (tmp_path / changed).chmod(mode)
    if allowed:
        make_private_folder(folder)
        assert folder.stat().st_mode & 0o777 == 0o700
    else:
        with pytest.raises(PermissionError):
            make_private_folder(folder)


def test_another_users_folder_is_not_private(tmp_path, monkeypatch):
    real = Path.stat

    def foreign(path, **options):
        status = real(path, **options)
        return os.stat_result((*status[:4], os.geteuid() + 1, *status[5:]))

    monkeypatch.setattr(Path, "stat", foreign)
    with pytest.raises(PermissionError):
        make_private_folder(tmp_path)


def test_an_analysis_and_its_report_need_no_cache_folder(python, tmp_path):
    package = tmp_path / "pepbayes"
    shutil.copytree(Path(pb.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    lock(*{file.parent for file in package.rglob("*.py")})
    before = set(tmp_path.rglob("*"))
    analysis = """
import sys
import pepbayes as pb
sys.stderr = sys.stdout
fit = pb.select("y ~ GDP60 + Age", pb.datasets.growth(), prior="pep")
pb.write_report(fit, "report.html")
print(fit)
"""
    printed = python(NO_HOME + analysis)
    assert "on every run until NUMBA_CACHE_DIR" in printed
    assert printed.endswith(str(pb.select("y ~ GDP60 + Age", pb.datasets.growth(), prior="pep")))
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "report.html"}
