import logging
import multiprocessing
import socket
import sys

import dask
import pytest
from distributed import Client, LocalCluster, Worker
from distributed.comm.inproc import global_manager

LONG_TIMEOUTS = {
    "distributed.comm.timeouts.connect": "120s",
    "distributed.scheduler.worker-ttl": None,
}


def preload_forkserver():
    """Start a fork server that imports the libraries once, and return its Dask configuration."""
    if sys.platform != "linux":
        return {}
    from multiprocessing import forkserver

    multiprocessing.set_forkserver_preload(["boostcore.dask", "pytest"])
    forkserver.ensure_running()
    return {"distributed.worker.multiprocessing-method": "forkserver"}


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """Yield a function that scales the cluster to at least `n_workers` and returns its client."""
    with (
        dask.config.set(LONG_TIMEOUTS | preload_forkserver()),
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path_factory.mktemp("workers"),
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):

        def scale_cluster(n_workers):
            n_workers = max(n_workers, len(cluster.workers))
            cluster.scale(n_workers)
            client.wait_for_workers(n_workers)
            return client

        yield scale_cluster


@pytest.fixture
def create_cluster(tmp_path):
    """Return a function that starts TCP workers in this process, and returns `(client, workers)`.

    The workers listen on 127.0.0.1, and register with the scheduler as `contact_host`.
    """
    started = []

    async def start_worker(contact_host):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        return await Worker(
            cluster.scheduler_address,
            host="127.0.0.1",
            port=port,
            contact_address=f"tcp://{contact_host}:{port}",
            nthreads=1,
            memory_limit=None,
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path / "workers",
        )

    def start_workers(worker_count, contact_host="127.0.0.1"):
        started.extend(client.sync(start_worker, contact_host) for _ in range(worker_count))
        return client, started

    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield start_workers
        for worker in started:
            client.sync(worker.close)


@pytest.fixture
def threads(tmp_path, monkeypatch):
    """Yield the client of two in-process workers, to which monkeypatches also apply."""
    monkeypatch.setattr(global_manager, "_ip", "127.0.0.1")  # or Dask would look it up
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=False,
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path / "workers",
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
