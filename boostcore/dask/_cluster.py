"""The client's view of the workers: their status, their boostcore version, and the timeouts.

The timeouts are enforced on the client. A worker stops waiting when its task is cancelled.
"""

import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future

import boostcore
from boostcore.dask import _transport as _transport

TIMEOUT_KEY, DEFAULT_TIMEOUT = "boostcore.timeout", "30 minutes"
POLL_SECONDS = 0.5  # interval between worker status requests


class ClusterMonitor:
    """Raises when a fit has made no progress for the configured timeout."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._scheduler: Any = client.scheduler
        self.timeout = float(parse_timedelta(dask.config.get(TIMEOUT_KEY, DEFAULT_TIMEOUT)))
        self._processing: Mapping[str, Any] = {}
        self.record_progress()

    def record_progress(self) -> None:
        """Restart the timeouts."""
        self._progress_time = self._running_time = self._poll_time = time.monotonic()

    def get_statuses(self) -> dict[str, str]:
        """Return each worker's status, such as "running" or "paused", by its address."""
        identity = self._call(self._scheduler.identity)
        return {address: worker["status"] for address, worker in identity["workers"].items()}

    def poll_statuses(self, *, is_reading: bool) -> dict[str, str]:
        """Check the timeouts and return `get_statuses()`, or {} if the last poll was recent.

        While `is_reading` partitions, whose graph may be long, any task counts as progress.
        """
        if time.monotonic() - self._poll_time < POLL_SECONDS:
            return {}
        statuses, self._poll_time = self.get_statuses(), time.monotonic()
        if is_reading:
            processing = self._call(self._scheduler.processing)
            tasks = {worker: keys for worker, keys in processing.items() if keys}
            if tasks != self._processing:
                self._processing, self._progress_time = tasks, self._poll_time
        if set(statuses.values()) != {"paused"}:
            self._running_time = self._poll_time
        if is_reading and self._poll_time - self._running_time > _transport.MAX_PAUSED_SECONDS:
            raise MemoryError(
                f"Every Dask worker has been paused for lack of memory for over "
                f"{_transport.MAX_PAUSED_SECONDS:g} seconds. Give the workers more, or add workers."
            )
        if self._poll_time - self._progress_time > self.timeout:
            raise self._create_timeout_error(f"The workers' statuses are {statuses}.")
        return statuses

    def wait_for_running_workers(self) -> list[str]:
        """Return the sorted addresses of the workers that accept tasks, once there is one."""
        self.record_progress()
        statuses = self.get_statuses()
        while "running" not in statuses.values():
            time.sleep(POLL_SECONDS)
            statuses = self.poll_statuses(is_reading=True)
        return sorted(address for address, status in statuses.items() if status == "running")

    def gather_results(self, futures: Sequence[Future]) -> list[Any]:
        """Return the results of `futures`, or raise the first error among them."""
        self.record_progress()
        for future in futures:
            while not future.done():
                with contextlib.suppress(TimeoutError):
                    future.exception(POLL_SECONDS)
                self.poll_statuses(is_reading=True)
            if future.status != "finished":
                future.result(self.timeout)
        return list(self._call(partial(self._client.gather, futures, asynchronous=True)))

    def run_on_workers(self, function: Any, *arguments: Any, **options: Any) -> dict[str, Any]:
        """Call `Client.run` with the timeout."""
        call = partial(self._client.run, function, *arguments, **options, asynchronous=True)
        return dict(self._call(call))

    def identify_workers(self, addresses: Sequence[str] | None = None) -> dict[str, str]:
        """Return the id of each reachable worker by address, and check its boostcore version."""

        # A nested function is pickled by value, so it runs without this module.
        def describe_worker(dask_worker: Any) -> tuple[str, str]:
            try:
                return dask_worker.id, f"boostcore {__import__('boostcore').__version__}"
            except ImportError as error:
                return dask_worker.id, f"no usable boostcore ({error})"

        expected = f"boostcore {boostcore.__version__}"
        replies = self.run_on_workers(describe_worker, workers=addresses, on_error="ignore")
        for address, (_, version) in replies.items():
            if version != expected:
                raise RuntimeError(
                    f"The Dask worker {address} has {version}, but the client has {expected}. "
                    "Install the same version on both."
                )
        return {address: worker_id for address, (worker_id, _) in replies.items()}

    def _call(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """Run `request` on the client's event loop, with the timeout."""
        try:
            return self._client.sync(request, callback_timeout=self.timeout)
        except TimeoutError:
            raise self._create_timeout_error("The scheduler or a worker did not respond.") from None

    def _create_timeout_error(self, detail: str) -> TimeoutError:
        return TimeoutError(
            f"The fit made no progress for {self.timeout:g} seconds. {detail} To wait longer, "
            f"increase {TIMEOUT_KEY!r} with dask.config.set."
        )
