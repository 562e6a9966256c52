import errno
import os
import stat
from pathlib import Path

import pytest

import pepbayes as pb
from pepbayes.errors import OptionError

DATA = pb.datasets.growth().iloc[:, :4]
WRITERS = {
    "save": lambda fit, path: fit.save(path),
    "report": pb.write_report,
    "table": lambda fit, path: pb.export_table(fit.inclusion, path),
    "checkpoint": lambda fit, path: pb.select("y ~ .", DATA, prior="pep", checkpoint=path),
}


@pytest.fixture(scope="module")
def fit():
    return pb.select("y ~ .", DATA, prior="pep", draws=100)


@pytest.fixture(params=WRITERS)
def write(request, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda path: WRITERS[request.param](fit, path)


def test_a_write_protected_file_stays(write):
    path = Path("out.csv")
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(OptionError, match="'out.csv': it is write-protected"):
        write(path)
    assert path.read_text() == "old"


def test_a_fifo_stays(write):
    os.mkfifo("out.csv")
    with pytest.raises(OptionError, match="'out.csv': it is not an ordinary file"):
        write("out.csv")
    assert stat.S_ISFIFO(os.stat("out.csv").st_mode)


@pytest.mark.parametrize(
    ("target", "reason"),
    [("absent/real.csv", "its folder does not exist"), ("out.csv", "symbolic links")],
)
def test_a_link_that_leads_nowhere(write, target, reason):
    os.symlink(target, "out.csv")
    with pytest.raises(OptionError, match=f"'out.csv' .a link to .*{target}.*{reason}"):
        write("out.csv")


def test_a_link_is_written_through(write):
    os.symlink("real.csv", "out.csv")
    write("out.csv")
    assert os.path.islink("out.csv")
    assert os.path.getsize("real.csv") > 0


def test_a_failed_write_names_the_file(write, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(pb.PepBayesError, match="^Cannot write 'out.csv': No space left") as caught:
        write("out.csv")
    assert isinstance(caught.value, OSError)
    assert os.listdir() == []


def test_a_tilde_is_the_home_folder(write, tmp_path, monkeypatch):
    os.mkdir("home")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write("~/out.csv")
    assert os.path.getsize("home/out.csv") > 0


def test_load_takes_a_tilde(fit, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    fit.save(tmp_path / "fit")
    assert pb.load("~/fit").inclusion.equals(fit.inclusion)


@pytest.mark.parametrize("path", [None, 3, "a\0b"])
def test_what_is_no_path(fit, path):
    for use in (fit.save, pb.load):
        with pytest.raises(OptionError, match="path is needed"):
            use(path)
