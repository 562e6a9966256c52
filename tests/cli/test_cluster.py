import socket
import sys

import pytest
from distributed import LocalCluster

GROWTH = ("select", "growth.csv", "y ~ .")


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        processes=False,
        n_workers=1,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_a_cluster_does_the_work_and_gives_the_local_result(run, growth, cluster, method):
    asked = *GROWTH, "--method", method, "--coefficients", "--json"
    before = cluster.scheduler.n_tasks
    assert run(*asked, "--scheduler", cluster.scheduler_address).json == run(*asked).json
    assert cluster.scheduler.n_tasks > before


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
