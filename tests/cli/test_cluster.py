import socket
import sys

import pytest
from distributed import LocalCluster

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
