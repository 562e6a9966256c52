import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from distributed import Client, LocalCluster, Worker

import pepbayes as pb
from pepbayes.errors import OptionError

GROWTH = ("select", "growth.csv", "y ~ .")


def local_cluster(workers):
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        processes=False,
        n_workers=workers,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    )


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_cluster_does_the_work_and_gives_the_local_result(run, growth, method):
    asked = *GROWTH, "--method", method, "--coefficients", "--json"
    local = run(*asked).json
    with local_cluster(workers=1) as cluster:
        assert run(*asked, "--scheduler", cluster.scheduler_address).json == local
        assert cluster.scheduler.n_tasks > 0


def test_a_cluster_that_stops_in_mid_run(run, growth, monkeypatch):
    def select(*_, executor, **__):
        waiting = executor.submit(int)
        cluster.close()
        return waiting.result(timeout=60)

    monkeypatch.setattr("pepbayes.cli.cluster.CONNECT_SECONDS", 2)
    monkeypatch.setattr("pepbayes.api.select", select)
    with local_cluster(workers=0) as cluster:
        result = run(*GROWTH, "--scheduler", cluster.scheduler_address)
    assert result.status == 2
    assert "no workers yet" in result.err
    assert "stopped before the work was done" in result.err


def test_an_unreachable_scheduler(run, growth, monkeypatch):
    monkeypatch.setattr("pepbayes.cli.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        message = run(*GROWTH, "--scheduler", address).refusal
    assert f"No Dask scheduler answered at '{address}'" in message


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:port", "pigeon://127.0.0.1:1", "127.0.0.1", ""]
)
def test_a_malformed_address(run, growth, address):
    assert "tcp://HOST:PORT" in run(*GROWTH, "--scheduler", address).refusal


def test_without_dask(run, growth, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "needs Dask" in run(*GROWTH, "--scheduler", "tcp://127.0.0.1:1").refusal


@pytest.fixture
def node(tmp_path):
    """Start a scheduler or a worker, in a process whose `pepbayes` is the given code."""
    processes = []

    def node(kind, *arguments, package):
        folder = tmp_path / f"node{len(processes)}"
        folder.mkdir()
        (folder / "pepbayes.py").write_text(package)
        command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *arguments]
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        processes.append(subprocess.Popen([*command, *local], cwd=folder, stderr=subprocess.PIPE))
        return processes[-1]

    yield node
    for process in processes:
        process.kill()
        process.communicate()


ABSENT = "raise ModuleNotFoundError(\"No module named 'pepbayes'\")"
UNFIT = [(ABSENT, "No module named"), ("__version__ = '0.0.1'", "has pepbayes 0.0.1")]


def test_the_scheduler_needs_no_pepbayes(run, growth, node):
    log = node("scheduler", "--port", "0", package=ABSENT).stderr
    address = next(line for line in log if b"Scheduler at" in line).split()[-1].decode()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(address, set_as_default=False) as client:
        started = client.sync(lambda: Worker(address, **local).start())
        asked = *GROWTH, "--method", "mcmc", "--json"
        assert run(*asked, "--scheduler", address).json == run(*asked).json
        assert started.state.executed_count > 0
        client.sync(started.close)


@pytest.mark.parametrize(("package", "fault"), UNFIT)
def test_an_unfit_worker_is_refused(run, growth, node, package, fault):
    with local_cluster(workers=0) as cluster, Client(cluster, set_as_default=False) as client:
        address = cluster.scheduler_address
        executor = client.get_executor(pure=False)
        node("worker", address, "--no-nanny", package=package)
        # A task finds a worker that joins late, and the command looks before it reads the file.
        with pytest.raises(OptionError, match=f"{fault}.*Install pepbayes"):
            pb.select("y ~ .", growth, method="mcmc", executor=executor)
        assert fault in run("select", "absent.csv", "y ~ .", "--scheduler", address).refusal


def test_a_cluster_on_another_python(run, growth, monkeypatch):
    monkeypatch.setattr("pepbayes.cli.cluster.sys", SimpleNamespace(version_info=(3, 1)))
    with local_cluster(workers=1) as cluster:
        message = run(*GROWTH, "--scheduler", cluster.scheduler_address).refusal
    assert "needs Python 3.1," in message
