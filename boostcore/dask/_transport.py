"""Send messages to a worker's training thread through the worker's Dask port.

Each communicating pair of workers has one Dask comm per direction. A handler on the receiver's
event loop routes incoming messages to the mailbox of the current fit attempt.
"""

import asyncio
import contextlib
import math
import pickle
import queue
import time
from collections.abc import Callable, Coroutine, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Status, Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

OPERATION = "boostcore_listen"
CANCELLATION_POLL_SECONDS = 0.2
MAX_PAUSED_SECONDS = 60  # a worker paused for memory runs no tasks and may never resume
UNCLAIMED_SECONDS = 60  # interval between checks that a mailbox's task still exists
MIN_ZERO_COPY_BYTES = 2**16  # larger messages are sent without a copy
CLOSED = object()


class WorkerLostError(Exception):
    """The attempt must abort, because a worker is lost or the client has cancelled it."""


class Mailbox:
    """The pickled job of one attempt and rank, and a message queue for each sender."""

    def __init__(self, job: bytes) -> None:
        self.job = job
        self._queues: dict[Hashable, queue.SimpleQueue[Any]] = {}

    def get_queue(self, sender: Hashable) -> "queue.SimpleQueue[Any]":
        return self._queues.setdefault(sender, queue.SimpleQueue())


_mailboxes: dict[tuple[str, int], Mailbox] = {}  # by attempt and rank


def format_task_key(attempt: str, rank: int) -> str:
    return f"{attempt}-{rank}"


def open_mailbox(attempt: str, ranks: Mapping[str, int], job: bytes, dask_worker: Worker) -> None:
    """`ranks` is keyed by worker id, since the scheduler may know a worker by another address."""
    if (rank := ranks.get(dask_worker.id)) is None:
        raise WorkerLostError(f"The worker {dask_worker.address} was restarted.")
    _mailboxes[attempt, rank] = Mailbox(job)
    dask_worker.handlers[OPERATION] = _listen
    dask_worker.loop.call_later(UNCLAIMED_SECONDS, _drop_if_unclaimed, dask_worker, attempt, rank)


def _drop_if_unclaimed(worker: Worker, attempt: str, rank: int) -> None:
    """A task that is cancelled before it starts cannot close its mailbox."""
    if format_task_key(attempt, rank) in worker.state.tasks:
        worker.loop.call_later(UNCLAIMED_SECONDS, _drop_if_unclaimed, worker, attempt, rank)
    else:
        _mailboxes.pop((attempt, rank), None)


def deliver(message: Any, label: Any, attempt: str, rank: int, sender: Hashable) -> None:
    """Enqueue `(label, message)` for `rank`. This task must run on that rank's worker."""
    if mailbox := _mailboxes.get((attempt, rank)):
        mailbox.get_queue(sender).put((label, message))


async def _listen(comm: Comm, attempt: str, rank: int, sender: int) -> None:
    messages = _mailboxes.get((attempt, rank), Mailbox(b"")).get_queue(sender)
    try:
        while True:
            messages.put(await comm.read())
    except OSError:
        messages.put(CLOSED)


class DaskTransport:
    """The transport of one rank. Blocking calls raise once its task has been cancelled."""

    def __init__(self, worker: Worker, attempt: str, rank: int, addresses: Sequence[str]) -> None:
        self._worker, self._key, self._addresses = worker, format_task_key(attempt, rank), addresses
        self._attempt, self._rank = attempt, rank
        self._comms: dict[int, Comm] = {}

    @property
    def mailbox(self) -> Mailbox:
        if (self._attempt, self._rank) not in _mailboxes:
            raise WorkerLostError(f"The worker {self._worker.address} was restarted.")
        return _mailboxes[self._attempt, self._rank]

    def close(self) -> None:
        _mailboxes.pop((self._attempt, self._rank), None)
        for comm in self._comms.values():
            self._worker.loop.add_callback(comm.close)

    def send(self, rank: int, message: Any) -> None:
        if self._addresses[rank].startswith("inproc://"):  # this transport would share the object
            payload = pickle.dumps(message, protocol=5)
        elif isinstance(message, np.ndarray) and message.nbytes >= MIN_ZERO_COPY_BYTES:
            payload = to_serialize(message)
        elif len(payload := pickle.dumps(message, protocol=5)) >= MIN_ZERO_COPY_BYTES:
            payload = to_serialize(memoryview(payload))
        try:
            self._run(self._write(rank, payload))
        except OSError as error:
            raise WorkerLostError(
                f"The worker {self._addresses[rank]} cannot be reached."
            ) from error

    def receive(self, rank: int) -> Any:
        payload = self._wait(self.mailbox.get_queue(rank).get)
        if payload is CLOSED:
            raise WorkerLostError(f"The worker {self._addresses[rank]} closed the connection.")
        return payload if isinstance(payload, np.ndarray) else pickle.loads(payload)

    def collect(self, sender: Hashable) -> Any:
        """Return the next `(label, message)` that a `deliver` task has enqueued for `sender`."""
        return self._wait(self.mailbox.get_queue(sender).get, MAX_PAUSED_SECONDS)

    def check_cancelled(self) -> None:
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled" or self._worker.status == Status.closed:
            raise WorkerLostError("The fit was cancelled.")

    async def _write(self, rank: int, payload: Any) -> None:
        if rank not in self._comms:
            self._comms[rank] = await connect(self._addresses[rank], **self._worker.connection_args)
            names = {"attempt": self._attempt, "rank": rank, "sender": self._rank}
            await self._comms[rank].write({"op": OPERATION, "reply": False, **names})
        await self._comms[rank].write(payload)

    def _run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)
        try:
            self._wait(future.exception)
            future.result()
        finally:
            future.cancel()

    def _wait(self, get: Callable[..., Any], max_paused_seconds: float = math.inf) -> Any:
        running_at = time.monotonic()
        while True:
            self.check_cancelled()
            if self._worker.status != Status.paused:
                running_at = time.monotonic()
            elif time.monotonic() - running_at > max_paused_seconds:
                raise MemoryError(
                    f"The worker {self._worker.address} has paused for lack of memory, and the "
                    "fit cannot continue. Give the workers more, or add workers."
                )
            with contextlib.suppress(queue.Empty, TimeoutError):
                return get(timeout=CANCELLATION_POLL_SECONDS)
