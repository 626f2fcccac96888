"""Collective operations over the workers of a distributed fit. With one worker they are no-ops.

Each worker holds a contiguous, possibly empty, range of the rows. All workers must make the same
calls in the same order, each on the thread that entered `distributed_context`.
"""

import contextlib
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from boostcore._runtime.typing import Array, Integers

MAX_GLOBAL_SAMPLE_ROWS = 2**22  # bounds the sample that every worker sorts in memory


class Transport(Protocol):
    """Deliver messages between workers in order.

    An array message may be read after `send` returns, so the sender must not modify it.
    """

    def send(self, rank: int, message: Any) -> None: ...

    def receive(self, rank: int) -> Any: ...


class _CommunicatorState(threading.local):
    rank, size = 0, 1
    transport: Transport


_state = _CommunicatorState()


@contextlib.contextmanager
def distributed_context(rank: int, size: int, transport: Transport) -> Iterator[None]:
    _state.rank, _state.size, _state.transport = rank, size, transport
    try:
        yield
    finally:
        vars(_state).clear()


class local_context:
    """Disable collectives within the block, for values that are replicated on every worker."""

    def __enter__(self) -> None:
        self._saved = _state.rank, _state.size
        _state.rank, _state.size = 0, 1

    def __exit__(self, *_: object) -> None:
        _state.rank, _state.size = self._saved


def get_rank() -> int:
    return _state.rank


def get_world_size() -> int:
    return _state.size


def is_distributed() -> bool:
    return _state.size > 1


def allreduce[Value](value: Value, merge: Callable[[Value, Value], Value]) -> Value:
    """Combine every worker's `value` with `merge`, which must be commutative and associative.

    Uses recursive doubling. A rank above the largest power of two delegates to a partner below it.
    """
    if _state.size == 1:
        return value
    rank, transport, n_steps = _state.rank, _state.transport, _state.size.bit_length() - 1
    partner = rank ^ 1 << n_steps
    if partner < rank:
        transport.send(partner, value)
        return transport.receive(partner)
    if partner < _state.size:
        value = merge(value, transport.receive(partner))
    for step in range(n_steps):
        transport.send(rank ^ 1 << step, value)
        value = merge(value, transport.receive(rank ^ 1 << step))
    if partner < _state.size:
        transport.send(partner, value)
    return value


def allreduce_sum[Value](value: Value) -> Value:
    return allreduce(value, operator.add)


def allreduce_max(value: Any) -> Any:
    """Return the elementwise maximum of a scalar or array over all workers."""
    return allreduce(value, np.maximum)


def allreduce_min_max(values: Array) -> tuple[float, float]:
    """Return the minimum and the maximum of `values` over all workers."""
    extremes = (values.min(), values.max()) if values.size else (np.inf, -np.inf)
    return allreduce(extremes, lambda left, right: (min(left[0], right[0]), max(left[1], right[1])))


def allreduce_sum_in_place(*vectors: Any) -> None:
    """Replace each vector of integers by its sum over the workers."""
    sums, start = allreduce_sum(np.concatenate(vectors)), 0
    for vector in map(np.asarray, vectors):
        vector[:] = sums[start : start + len(vector)]
        start += len(vector)


def allgather[Value](value: Value) -> list[Value]:
    """Return every worker's `value`, in rank order."""
    by_rank = allreduce({_state.rank: value}, operator.or_)
    return [by_rank[rank] for rank in range(_state.size)]


def compute_row_range(n_rows: int) -> tuple[int, int]:
    """Return `(row_offset, n_global_rows)`: this rank's first global row index, and the total."""
    counts = allgather(n_rows)
    return sum(counts[: _state.rank]), sum(counts)


def allgather_concat(array: Any, axis: int = 0) -> Any:
    """Concatenate every worker's `array` along `axis`, in rank order. Return None for None."""
    if array is None or _state.size == 1:
        return array
    return np.concatenate(allgather(array), axis)


def gather_rows(rows: Integers, first: Array, *others: Array | None) -> list[Any]:
    """Select `rows` along the last axis of each array, fetching remote rows from their workers.

    `rows` are relative to this worker's first row, so they may be negative.
    """
    arrays = first, *others
    if _state.size == 1:
        return [None if array is None else array.take(rows, axis=-1) for array in arrays]
    local_indices = np.flatnonzero((rows >= 0) & (rows < first.shape[-1]))
    with local_context():
        taken = gather_rows(rows[local_indices], first, *others)
    indices, *by_array = zip(*allgather([local_indices, *taken]), strict=True)
    order = np.concatenate(indices).argsort()
    return [
        None if chunks[0] is None else np.concatenate(chunks, -1).take(order, axis=-1)
        for chunks in by_array
    ]


def sample_global_rows(values: Array) -> Integers | slice:
    """Return the local rows of a global sample that is small enough for `allgather_concat`.

    Above `MAX_GLOBAL_SAMPLE_ROWS` rows, it consists of evenly spaced rows and those with extreme
    `values`. The sample does not depend on how the rows are partitioned.
    """
    first, n_global_rows = compute_row_range(len(values))
    if n_global_rows <= MAX_GLOBAL_SAMPLE_ROWS:
        return slice(None)
    step, local_indices = -(-n_global_rows // MAX_GLOBAL_SAMPLE_ROWS), _find_extreme_rows(values)
    extremes = (
        allgather_concat(first + local_indices)[
            _find_extreme_rows(allgather_concat(values[local_indices]))
        ]
        - first
    )
    is_kept = np.zeros(len(values), bool)
    is_kept[-first % step :: step] = is_kept[np.intersect1d(extremes, local_indices)] = True
    return np.flatnonzero(is_kept)


def _find_extreme_rows(values: Array) -> Integers:
    """Return the indices of the first minimum and the first maximum of each column."""
    if not len(values):
        return np.empty(0, np.intp)
    return np.unique([values.argmin(axis=0), values.argmax(axis=0)])


def alltoall[Value](payloads: Sequence[Value]) -> list[Value]:
    """Send `payloads[rank]` to each rank, and return the payload received from each."""
    rank, ranks = _state.rank, range(_state.size)
    for other in [*ranks[rank + 1 :], *ranks[:rank]]:
        _state.transport.send(other, payloads[other])
    return [payloads[rank] if other == rank else _state.transport.receive(other) for other in ranks]


class HashShuffle:
    """Move all rows with the same key to the rank `key % world_size`.

    A rank may receive no rows. Received rows are in global row order.
    """

    def __init__(self, keys: Integers) -> None:
        owner_ranks = (keys.astype(np.int64, copy=False) % _state.size).astype(np.uint16)
        self._order = owner_ranks.argsort(kind="stable")
        self._ends = np.bincount(owner_ranks, minlength=_state.size).cumsum()

    def scatter(self, *arrays: Array | None) -> list[Any]:
        """Shuffle `arrays`, which have one item per local row, and return the received rows."""
        payloads = alltoall([
            [None if array is None else array.take(rows, axis=0) for array in arrays]
            for rows in np.split(self._order, self._ends[:-1])
        ])  # fmt: skip
        by_array: list[Any] = list(zip(*payloads, strict=True))
        self._received_ends = np.cumsum([len(chunk) for chunk in by_array[0]])
        return [None if chunks[0] is None else np.concatenate(chunks) for chunks in by_array]

    def unscatter(self, shuffled: Array) -> Array:
        """Invert `scatter`: return the values of `shuffled` to their original ranks and rows."""
        values = np.concatenate(alltoall(np.split(shuffled, self._received_ends[:-1])))
        result = np.empty_like(values)
        result[self._order] = values
        return result
