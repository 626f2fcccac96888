"""The client side of a fit: start the workers, handle their events and recover from failures.

The model does not depend on the assignment of rows to workers. When a worker is lost, the others
abort, and a new attempt reassigns the partitions and replays the rounds already reported.
"""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dask import delayed
from distributed import Client, Future, Queue
from distributed.protocol import pickle

from boostcore._boosting.evaluation import Progress, RunOptions
from boostcore._boosting.progress_bar import ProgressBar
from boostcore._boosting.updaters import Round
from boostcore._estimators.gradient import GradientBooster
from boostcore._runtime.warnings import CapturedWarning, warn
from boostcore.dask._cluster import ClusterMonitor
from boostcore.dask._partitions import Partition, PartitionInfo, read_partition
from boostcore.dask._summary import DatasetPartitions
from boostcore.dask._transport import WorkerLostError, deliver, format_task_key, open_mailbox
from boostcore.dask._worker import CALLBACK_CHANNEL, Attempt, FitJob, run_worker

MAX_ATTEMPTS_WITHOUT_PROGRESS = 4  # consecutive failed attempts that add no round
RESTART_SECONDS = 10  # time for a lost worker to restart before its rows are reassigned
MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.002, 0.2  # range of the event polling interval


class Driver:
    """Run attempts at a distributed fit until one succeeds."""

    def __init__(
        self,
        client: Client,
        job: FitJob,
        datasets: Mapping[str | None, DatasetPartitions],
        run_options: RunOptions,
    ) -> None:
        self._client = client
        self._job = job
        self._datasets = datasets
        self._run_options = run_options
        self._monitor = ClusterMonitor(client)
        self._restored_rounds: list[list[Round]] = []
        self._callback_results: list[bool] = []  # whether to stop, for each round
        self._bar: ProgressBar | None = None
        self._fitted: GradientBooster | None = None

    def run(self) -> GradientBooster:
        n_failures = 0
        try:
            while self._fitted is None:
                n_restored = len(self._restored_rounds)
                workers = self._monitor.wait_for_running_workers()
                try:
                    self._run_attempt(workers)
                except WorkerLostError as error:
                    n_failures = 0 if len(self._restored_rounds) > n_restored else n_failures + 1
                    if n_failures == MAX_ATTEMPTS_WITHOUT_PROGRESS:
                        raise RuntimeError(
                            f"The fit lost a worker {n_failures} times without progress. "
                            "If they run out of memory, give them more or add workers."
                        ) from error
                    self._await_restart(workers)
        finally:
            if self._bar:
                self._bar.close()
        return self._fitted

    def _await_restart(self, previous_workers: Sequence[str]) -> None:
        """Wait for a replacement worker. The scheduler may not have detected the loss yet."""
        deadline = time.monotonic() + RESTART_SECONDS
        while time.monotonic() < deadline:
            statuses = self._monitor.get_statuses()
            if len(statuses) >= len(previous_workers) and statuses.keys() - previous_workers:
                return
            time.sleep(MAX_POLL_SECONDS)

    def _run_attempt(self, workers: Sequence[str]) -> None:
        client, self._name = self._client, f"boostcore-fit-{uuid.uuid4().hex}"
        # Exclude workers that would get no training rows.
        shards = _assign_shards(self._datasets[None].infos, len(workers))
        self._addresses = [address for address, shard in zip(workers, shards, strict=True) if shard]
        self._infos = {
            name: [shard for shard in shards if shard]
            if name is None
            else _assign_shards(each.infos, len(self._addresses))
            for name, each in self._datasets.items()
        }
        self._tasks: list[Future] = []
        attempt = Attempt(self._job, self._infos, self._restored_rounds, self._elapsed_seconds)
        self._open_mailboxes(attempt)
        self._unstarted = set(self._addresses)
        with contextlib.closing(Queue(self._name, client)) as events:
            try:
                for rank, address in enumerate(self._addresses):
                    key = format_task_key(self._name, rank)
                    arguments = self._name, rank, tuple(self._addresses)
                    self._tasks.append(
                        client.submit(run_worker, *arguments, key=key, workers=[address])
                    )
                self._serve(events)
            finally:
                client.cancel(self._tasks)

    def _open_mailboxes(self, attempt: Attempt) -> None:
        """Send `attempt` and its rank to each worker."""
        worker_ids = self._monitor.identify_workers(self._addresses)
        if unreachable := set(self._addresses) - worker_ids.keys():
            raise WorkerLostError(f"The worker {unreachable.pop()} cannot be reached.")
        ranks = {worker_ids[address]: rank for rank, address in enumerate(self._addresses)}
        arguments = self._name, ranks, pickle.dumps(attempt)
        try:
            self._monitor.run_on_workers(open_mailbox, *arguments, workers=self._addresses)
        except TimeoutError:
            raise
        except OSError as error:
            raise WorkerLostError("A worker cannot be reached.") from error

    def _serve(self, events: Queue) -> None:
        """Dispatch `events` until the fit ends, polling faster after one that blocks a worker."""
        self._poll_seconds, timeout = MIN_POLL_SECONDS, {"callback_timeout": self._monitor.timeout}
        while self._fitted is None:
            time.sleep(self._poll_seconds)
            self._poll_seconds = min(1.3 * self._poll_seconds, MAX_POLL_SECONDS)
            lost = set(self._addresses) - self._client.nthreads(**timeout).keys()
            for item in events.get(batch=True, **timeout):
                self._monitor.record_progress()
                method, *arguments = pickle.loads(item)
                if self._fitted is None:
                    getattr(self, method)(*arguments)
            if self._fitted is None:
                if lost:
                    raise WorkerLostError(f"The worker {lost.pop()} is gone.")
                self._tasks = [task for task in self._tasks if _is_pending(task)]
                self._check_workers()

    def _check_workers(self) -> None:
        """Raise on a timeout, or if a worker paused before its task started."""
        is_reading = len(self._tasks) > len(self._addresses)  # the others deliver partitions
        statuses = self._monitor.poll_statuses(is_reading=is_reading)
        for address in self._unstarted:
            if (status := statuses.get(address, "running")) != "running":
                raise WorkerLostError(
                    f"The worker {address} is {status}, and does not start its task."
                )

    @property
    def _elapsed_seconds(self) -> float:
        return time.monotonic() - self._run_options.started

    def _send(
        self, messages: Sequence[Any], labels: Sequence[int], rank: int, channel: Any
    ) -> None:
        self._poll_seconds = MIN_POLL_SECONDS
        self._tasks += self._client.map(
            deliver,
            messages,
            labels,
            attempt=self._name,
            rank=rank,
            sender=channel,
            workers=[self._addresses[rank]],
            pure=False,
            priority=1,  # before more partitions are read
        )

    # Event handlers, which `_serve` dispatches by name.

    def mark_started(self, rank: int) -> None:
        self._unstarted.discard(self._addresses[rank])

    def scan(
        self, scan_index: int, name: str | None, reader: Callable[[Partition], Any] | None
    ) -> None:
        """Run `reader` on each partition of dataset `name` and deliver the results to their ranks.

        If `reader` is None, deliver each partition's `PartitionLabels`.
        """
        rows = self._datasets[name]
        results = {info: rows.label_futures[info.partition_index] for info in rows.infos}
        if reader:
            shared = [delayed(each, traverse=False) for each in (self._job.input_spec, reader)]
            tasks = [
                delayed(read_partition)(
                    rows.partitions[info.partition_index], delayed(info, traverse=False), *shared
                )
                for info in rows.infos
            ]
            results = dict(zip(rows.infos, self._client.compute(tasks), strict=True))
        for rank, shard in enumerate(self._infos[name]):
            messages = [results[info] for info in shard]
            labels = [info.partition_index for info in shard]
            if shard:
                self._send(messages, labels, rank, ("scan", scan_index))

    def add_rounds(self, rounds: Sequence[list[Round]], max_rounds: int) -> None:
        self._bar = self._bar or ProgressBar(max_rounds, self._run_options.show_progress)
        for each in rounds:
            self._restored_rounds.append(each)
            self._bar.show(len(self._restored_rounds), self._elapsed_seconds)

    def invoke_callbacks(self, progress: Progress) -> None:
        """Invoke the callbacks once per round; a replayed round gets the cached result."""
        if progress.n_rounds > len(self._callback_results):
            self._callback_results.append(self._run_options.invoke_callbacks(progress))
        self._send(
            [self._callback_results[progress.n_rounds - 1]],
            [progress.n_rounds],
            0,
            CALLBACK_CHANNEL,
        )

    def finish(self, fitted: GradientBooster, warnings: Sequence[CapturedWarning]) -> None:
        self._fitted = fitted
        for warning in dict.fromkeys(warnings):
            warn(*warning)

    def fail(self, error: Exception) -> None:
        raise error


def _assign_shards(infos: Sequence[PartitionInfo], n_workers: int) -> list[list[PartitionInfo]]:
    """Return consecutive partitions for each worker, balanced by row count."""
    shards: list[list[PartitionInfo]] = [[] for _ in range(n_workers)]
    n_rows = infos[-1].first_row + infos[-1].n_rows
    for info in infos:
        shards[(info.first_row + info.n_rows // 2) * n_workers // n_rows].append(info)
    return shards


def _is_pending(task: Future) -> bool:
    if task.status in ("error", "cancelled"):
        task.result()  # raises
    return bool(task.status != "finished")
