"""The same answer on any workers, after a crash, and a prompt stop on Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import pepbayes as pb
from pepbayes.errors import OptionError
from pepbayes.search import checkpoint
from tests.linear import plain
from tests.support import case

GROWTH = pb.datasets.growth()
COUNTS = "y ~ x1 + x2 + x3 + offset(log(exposure))"
RUNS = {
    "tree": ("y ~ .", GROWTH.iloc[:, :23], {}),
    "chains": ("y ~ .", GROWTH, {"iterations": 4000}),
    "training rows": ("y ~ .", plain.simulated(30, 3), {"prior": "ep(subsets=16)"}),
    "binomial": ("y ~ x1*x2*x3", case("logistic_intervals"), {"family": "binomial"}),
    "binomial chains": (
        "y ~ x1*x2*x3",
        case("logistic_intervals"),
        {"family": "binomial", "method": "mcmc", "iterations": 2000},
    ),
    "poisson": (COUNTS, case("exposure"), {"family": "poisson"}),
    "poisson chains": (
        COUNTS,
        case("exposure"),
        {"family": "poisson", "method": "mcmc", "iterations": 2000},
    ),
}


def run(name, executor=None, **where):
    formula, data, options = RUNS[name]
    fit = pb.select(formula, data, draws=500, executor=executor, **options, **where)
    fit.average(executor)
    return fit.to_dict(top=None), fit.coefficients().to_numpy().tobytes()


@pytest.fixture(scope="module")
def dask_client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("name", RUNS)
def test_threads_and_a_cluster_change_nothing(name, dask_client):
    alone = run(name, threads=1)
    assert run(name, threads=3) == alone
    assert run(name, dask_client.get_executor(pure=False)) == alone


def test_a_process_pool_changes_nothing():
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        assert run("tree", pool) == run("tree")


def test_a_worker_killed_mid_run(dask_client):
    data = GROWTH.iloc[:, :31]
    executor = dask_client.get_executor(pure=False)
    victim = next(iter(dask_client.run(os.getpid).values()))
    submit, submitted = executor.submit, []

    def submit_and_kill(*arguments):
        submitted.append(submit(*arguments))
        if len(submitted) == 60:
            os.kill(victim, signal.SIGKILL)
        return submitted[-1]

    executor.submit = submit_and_kill
    fit = pb.select("y ~ .", data, executor=executor)
    assert len(submitted) > 60
    assert fit.to_dict(top=None) == pb.select("y ~ .", data).to_dict(top=None)


def long_run(terms, *options):
    pb.select("y ~ .", GROWTH.iloc[:, :15])  # compiled before the clock matters
    data = f"pb.datasets.growth().iloc[:, :{terms + 1}]"
    call = f"pb.select('y ~ .', {data}, method='enumerate', {', '.join(options)})"
    command = [sys.executable, "-c", f"import pepbayes as pb; {call}"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def test_a_checkpoint_resumes_after_kill_9(tmp_path):
    path = tmp_path / "state"
    with long_run(31, f"checkpoint={str(path)!r}", "threads=1") as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < np.load(path)["done"] < 128
    resumed = pb.select("y ~ .", GROWTH.iloc[:, :32], checkpoint=path)
    assert resumed.to_dict(top=None) == pb.select("y ~ .", GROWTH.iloc[:, :32]).to_dict(top=None)


class Failing(ThreadPoolExecutor):
    """Counts its tasks, and loses the one with a given number."""

    def __init__(self, lost=None):
        super().__init__(1)
        self.lost, self.count = lost, 0

    def submit(self, function, task):
        self.count += 1
        return (
            super().submit(divmod, 1, 0)
            if self.count == self.lost
            else super().submit(function, task)
        )


@pytest.mark.parametrize(
    ("formula", "data", "family"),
    [
        ("y ~ .", GROWTH.iloc[:, :23], "gaussian"),
        ("y ~ .", plain.simulated(400, 12).assign(y=lambda d: d.y > 0), "binomial"),
    ],
)
def test_finished_tasks_are_not_run_again(formula, data, family, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpoint, "_is_due", lambda self: True)
    options = {"family": family, "checkpoint": tmp_path / "state", "prior": "bic"}
    with Failing(lost=7) as broken, pytest.raises(ZeroDivisionError):
        pb.select(formula, data, executor=broken, **options)
    with Failing() as resumed, Failing() as fresh:
        fit = pb.select(formula, data, executor=resumed, **options)
        whole = pb.select(formula, data, family, "bic", executor=fresh)
    assert fit.to_dict(top=None) == whole.to_dict(top=None)
    assert resumed.count == fresh.count - 6


def test_a_checkpoint_from_elsewhere_is_refused_and_left_alone(tmp_path):
    data, path = GROWTH.iloc[:, :13], tmp_path / "state"
    pb.select("y ~ .", data, checkpoint=path)
    before = path.read_bytes()
    changed = data.copy()
    changed.loc[5, "y"] += 1e-9
    for other, options in (
        (changed, {}),
        (data, {"prior": "g"}),
        (data, {"keep": "Area"}),
        (data, {"top": 5}),
    ):
        with pytest.raises(OptionError, match="other data, other settings"):
            pb.select("y ~ .", other, checkpoint=path, **options)
    assert path.read_bytes() == before
    path.write_text("my thesis")
    with pytest.raises(OptionError, match="not a readable checkpoint"):
        pb.select("y ~ .", data, checkpoint=path)
    assert path.read_text() == "my thesis"


def test_a_long_run_shows_time_left_and_stops_on_ctrl_c():
    with long_run(41) as process:
        watchdog = threading.Timer(120, process.kill)  # the whole run would take far longer
        watchdog.start()
        line = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
        watchdog.cancel()
    assert line.startswith("Enumerating 2,199,023,255,552 models")
    assert line.endswith("left\n")
    assert rest.endswith("KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT
