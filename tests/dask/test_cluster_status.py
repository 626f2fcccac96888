"""Fits on clusters whose workers are renamed, paused, unresponsive or of another version."""

import sys
import threading
import time
import types

import dask
import numpy as np
import pytest
from dask_cases import THIRDS, assert_same_fit, make_mixed_table, to_dask
from distributed import Status

import boostcore.dask
from boostcore import XGBRegressor
from boostcore.dask import _cluster, _driver, _transport

X, Y = make_mixed_table(300)


@pytest.fixture(autouse=True)
def shorten_intervals(monkeypatch):
    monkeypatch.setattr(_cluster, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(_driver, "RESTART_SECONDS", 0)


def fit_model():
    return boostcore.dask.fit(XGBRegressor(n_estimators=2), to_dask(X), to_dask(Y))


def pause_worker(client, worker):
    worker.loop.add_callback(setattr, worker, "status", Status.paused)
    while client.scheduler_info()["workers"][worker.address]["status"] != "paused":
        time.sleep(0.01)


def test_fit_with_host_name_as_contact_address(create_cluster):
    client, workers = create_cluster(2, contact_host="localhost")
    assert not client.nthreads().keys() & {worker.address for worker in workers}
    assert_same_fit(XGBRegressor(n_estimators=2), X, Y)


def test_fit_excludes_worker_paused_at_start(create_cluster):
    client, workers = create_cluster(3)
    pause_worker(client, workers[1])
    assert_same_fit(XGBRegressor(n_estimators=2), X, Y, THIRDS)


def test_fit_retries_without_worker_paused_before_its_task_starts(create_cluster, monkeypatch):
    client, workers = create_cluster(2)
    open_mailboxes = _driver.Driver._open_mailboxes

    def open_and_pause(driver, attempt):
        open_mailboxes(driver, attempt)
        pause_worker(client, workers[0])

    monkeypatch.setattr(_driver.Driver, "_open_mailboxes", open_and_pause)
    monkeypatch.setattr(_transport, "_mailboxes", {})  # the paused worker never closes its own
    assert_same_fit(XGBRegressor(n_estimators=2), X, Y)


def test_all_workers_paused_raises_memory_error(create_cluster, monkeypatch):
    client, workers = create_cluster(1)
    pause_worker(client, workers[0])
    monkeypatch.setattr(_transport, "MAX_PAUSED_SECONDS", 0.1)
    with pytest.raises(MemoryError, match="Every Dask worker has been paused"):
        fit_model()


def test_cluster_without_workers_times_out(create_cluster):
    create_cluster(0)
    with (
        dask.config.set({"boostcore.timeout": "500ms"}),
        pytest.raises(TimeoutError, match=r"0\.5 seconds.*'boostcore\.timeout'"),
    ):
        fit_model()


def test_blocked_worker_times_out_and_is_released(create_cluster, monkeypatch):
    create_cluster(2)
    is_blocked = threading.Event()

    def drop_message(transport, rank, message):
        is_blocked.set()

    monkeypatch.setattr(_transport.DaskTransport, "send", drop_message)
    monkeypatch.setattr(_transport, "_mailboxes", {})
    with dask.config.set({"boostcore.timeout": 2}), pytest.raises(TimeoutError, match="running"):
        fit_model()
    assert is_blocked.is_set()
    while _transport._mailboxes:
        time.sleep(0.01)


def test_long_graph_of_short_tasks_does_not_time_out(create_cluster):
    client, _ = create_cluster(1)

    def increment_slowly(block):
        time.sleep(0.1)
        return block + 1

    values = dask.delayed(np.zeros(1))
    for _ in range(15):
        values = dask.delayed(increment_slowly)(values)
    with dask.config.set({"boostcore.timeout": 1}):
        assert _cluster.ClusterMonitor(client).gather_results([client.compute(values)]) == [15]


def test_version_mismatch_raises(create_cluster, monkeypatch):
    create_cluster(1)
    # The workers import the real package, and the client's check sees this one.
    monkeypatch.setattr(_cluster, "boostcore", types.SimpleNamespace(__version__="9.9"))
    with pytest.raises(RuntimeError, match=r"has boostcore \d.*client has boostcore 9\.9"):
        fit_model()


def test_worker_without_boostcore_raises(create_cluster, monkeypatch):
    client, _ = create_cluster(1)
    monkeypatch.setitem(sys.modules, "boostcore", None)
    with pytest.raises(RuntimeError, match="has no usable boostcore"):
        _cluster.ClusterMonitor(client).identify_workers()
