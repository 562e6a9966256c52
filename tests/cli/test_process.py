"""What only a real process shows: signals, pipes and imports."""

import json
import os
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

import pepbayes as pb

SELECT = ["select", "growth.csv", "y ~ ."]


@pytest.fixture
def start(tmp_path, growth):
    processes = []

    def start(*arguments, code=None, stdin=None, stdout=PIPE, stderr=PIPE, **environment):
        program = ["-c", f"{code}\nfrom pepbayes.cli import main; exit(main())"]
        process = subprocess.Popen(
            [sys.executable, *(program if code else ["-m", "pepbayes"]), *arguments],
            cwd=tmp_path,
            env=os.environ | environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            encoding="utf-8",
            # A shell that ran the suite in the background has told it to ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


def interrupt(process):
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=30)
    assert process.returncode == 130
    assert err.endswith("Interrupted.\n")
    assert "Traceback" not in err
    return out


def test_reads_standard_input(start, growth):
    process = start("select", "-", "y ~ .", "--json", "--quiet", stdin=PIPE)
    out, err = process.communicate(growth.to_csv(index=False))
    expected = pb.select("y ~ .", growth).inclusion.to_dict()
    assert json.loads(out)["inclusion"] == pytest.approx(expected)
    assert (process.returncode, err) == (0, "")


def test_spares_the_file_behind_standard_input(start, tmp_path):
    with (tmp_path / "growth.csv").open() as file:
        process = start("select", "-", "y ~ .", "--save", "growth.csv", stdin=file)
        assert "also an input" in process.communicate()[1]
    assert process.returncode == 2


def test_a_closed_pipe_is_quiet_and_loses_no_file(start, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(*SELECT, "--quiet", "--export-models", "models.csv", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    assert (tmp_path / "models.csv").read_text().startswith("terms,log_bf")


@pytest.mark.parametrize(
    "command",
    [[*SELECT, "-q", "--save"], ["compare", *SELECT[1:], "-q", "--priors", "pep,bic", "-o"]],
)
def test_a_full_standard_output_loses_no_file(start, tmp_path, command):
    with open("/dev/full", "w") as full:
        process = start(*command, "out.csv", stdout=full)
    message = "pepbayes: Cannot write to standard output: No space left on device.\n"
    assert (process.communicate()[1], process.returncode) == (message, 2)
    assert (tmp_path / "out.csv").stat().st_size > 0


@pytest.mark.parametrize("code", ["import sys; sys.stdout = sys.stderr = None", "pass"])
def test_progress_that_cannot_be_shown_stops_nothing(start, tmp_path, code):
    eager = f"import pepbayes.core.progress as p; p.QUIET_SECONDS = 0; {code}"
    sampling = "--method", "mcmc", "--iterations", "100000"
    with open("/dev/full", "w") as full:
        process = start(*SELECT, *sampling, "--save", "fit", code=eager, stderr=full)
    process.communicate()
    assert process.returncode == 0
    assert pb.load(tmp_path / "fit").method == "mcmc"


def test_prints_utf8_whatever_the_locale(start, growth, tmp_path):
    growth.rename(columns={"Age": "Âge"}).to_csv(tmp_path / "growth.csv", index=False)
    assert "Âge" in start(*SELECT, PYTHONIOENCODING="ascii").communicate()[0]


def test_ctrl_c_while_compiling(start, tmp_path_factory):
    process = start(*SELECT, NUMBA_CACHE_DIR=str(tmp_path_factory.mktemp("empty")))
    assert process.stderr.readline().startswith("Compiling")
    assert interrupt(process) == ""


def test_ctrl_c_waits_for_no_worker_and_leaves_no_partial_file(start, tmp_path):
    stuck_while_writing = """
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor
def stuck(_):
    print("writing", file=sys.stderr, flush=True)
    ThreadPoolExecutor().submit(threading.Event().wait).result()
os.fsync = stuck
"""
    (tmp_path / "old[1].csv").write_text("old")
    process = start(*SELECT, "-q", "--export-models", "old[1].csv", code=stuck_while_writing)
    assert process.stderr.readline() == "writing\n"
    assert len(os.listdir(tmp_path)) == 3
    interrupt(process)
    assert sorted(os.listdir(tmp_path)) == ["growth.csv", "old[1].csv"]
    assert (tmp_path / "old[1].csv").read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["select", "--help"], "numpy pandas numba scipy"),
        (SELECT, "matplotlib sklearn distributed arviz_stats scipy.stats scipy.optimize"),
    ],
)
def test_imports_only_what_it_needs(start, arguments, unwanted):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    imported = start(*arguments, code=code).communicate()[1].split()
    assert "cyclopts" in imported
    assert not set(unwanted.split()) & set(imported)
