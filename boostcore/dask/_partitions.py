"""Split Dask collections into partitions, and read one partition. No task returns all of X."""

import contextlib
import hashlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import delayed
from scipy.sparse import issparse

from boostcore._estimators.data import DatasetArguments, NamedArgument
from boostcore._inputs.input_spec import InputSpec
from boostcore._inputs.weights import read_weights
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._runtime.typing import Floats, Integers
from boostcore._runtime.warnings import capture_warnings, warn

N_CHECKSUM_ROWS = 8
FRAMES = dd.DataFrame, dd.Series
ALIGNMENT_HINT = "Take both from one frame, after any persist, filter or merge."

_config_lock = threading.Lock()  # Dask's configuration is process-wide


def check_table(X: Any, name: str) -> None:
    if not isinstance(X, dd.DataFrame | da.Array):
        raise TypeError(f"{name} must be a Dask array or data frame; got {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions; got {X.ndim}.")


def get_header(X: Any) -> Any:
    """Return an empty table with the columns of `X`."""
    return X._meta if isinstance(X, FRAMES) else np.empty((0, *X.shape[1:]), X.dtype)


def strip_values(rows: DatasetArguments) -> DatasetArguments:
    """Return `rows` with the argument names only."""
    return DatasetArguments(*(NamedArgument(None, name) for _, name in rows))


def create_partitions(rows: DatasetArguments) -> list[Any]:
    """Return a `Delayed` `DatasetArguments` for each partition. Rows are paired by position."""
    check_table(*rows.X)
    if rows.y.value is None:
        raise ValueError(f"This estimator requires {rows.y.name} to be passed; got None.")
    arguments = {field: each for field, each in rows._asdict().items() if each.value is not None}
    values = {field: align_partitions(rows.X, each) for field, each in arguments.items()}
    frames = {field: each for field, each in values.items() if isinstance(each, FRAMES)}
    groups = [
        [delayed(dict)(**{field: block}) for block in each.to_delayed().ravel()]
        for field, each in values.items()
        if field not in frames
    ]
    if frames:  # use one expression, so that Dask reads or shuffles their rows only once
        first, *others = frames.values()
        packed = first.map_partitions(
            _pack_blocks, *others, names=tuple(frames), meta=(None, object), enforce_metadata=False
        )
        # Tuning would merge Parquet files depending on the number of columns read.
        with _config_lock, dask.config.set({"optimization.tune.active": False}):
            groups.append(packed.to_delayed())
    if len({*map(len, groups)}) > 1:
        raise ValueError(f"{rows.X.name} and {rows.y.name} must be both arrays, or both frames.")
    template = delayed(strip_values(rows), traverse=False)
    return [delayed(_fill_arguments)(template, *blocks) for blocks in zip(*groups, strict=True)]


def align_partitions(table: NamedArgument, argument: NamedArgument) -> Any:
    """Return the value of `argument` partitioned by rows only, like `table`."""
    (X, x_name), (values, name) = table, argument
    if isinstance(values, da.Array):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        if isinstance(X, da.Array) and X.shape[0] >= 0 and values.shape[0] >= 0:  # else unknown
            if len(X) != len(values):
                raise ValueError(f"{x_name} has {len(X)} rows, but {name} has {len(values)}.")
            values = values.rechunk({0: X.chunks[0]})
    elif not isinstance(values, FRAMES):
        raise TypeError(
            f"{name} must be a Dask array, series or data frame; got {type(values).__name__}."
        )
    n_expected = X.numblocks[0] if isinstance(X, da.Array) else X.npartitions
    if values.npartitions != n_expected:
        raise ValueError(
            f"{x_name} has {n_expected} partitions, but {name} has {values.npartitions}. "
            f"{ALIGNMENT_HINT}"
        )
    return values


def _pack_blocks(*blocks: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return dict(zip(names, blocks, strict=True))


def _fill_arguments(template: DatasetArguments, *groups: dict[str, Any]) -> DatasetArguments:
    blocks = {field: block for group in groups for field, block in group.items()}
    if issparse(blocks["X"]):
        blocks["X"] = blocks["X"].tocsr()  # not every format supports row indexing
    return template._replace(
        **{
            field: NamedArgument(block, getattr(template, field).name)
            for field, block in blocks.items()
        }
    )


def check_pairing(rows: DatasetArguments) -> None:
    """Check that the arguments of one partition align; a recomputed shuffle may reorder rows."""
    (X, name), *others = (each for each in rows if each.value is not None)
    for values, other in others:
        if values.shape[0] != X.shape[0]:
            raise ValueError(
                f"A partition of {name} has {X.shape[0]} rows, but that of {other} has "
                f"{values.shape[0]}. {ALIGNMENT_HINT}"
            )
        have_index = hasattr(X, "iloc") and hasattr(values, "iloc")
        if have_index and not X.index.equals(values.index) and X.index.isin(values.index).all():
            warn(
                f"{other} has the index of {name} in another order, but rows are paired by "
                f"position. {ALIGNMENT_HINT}"
            )


def take(data: Any, rows: Integers) -> Any:
    """Return a copy of the `rows` of `data`, which does not keep the partition in memory."""
    return data.take(rows).copy() if hasattr(data, "iloc") else data[rows]


def read_partition_weights(rows: DatasetArguments) -> Floats | None:
    return None if rows.weights.value is None else read_weights(*rows.weights)


def compute_checksum(X: Any) -> bytes:
    """Hash a sample of rows, to detect that a recomputed partition has changed."""
    n_rows = X.shape[0]
    sample = take(X, np.linspace(0, n_rows - 1, min(n_rows, N_CHECKSUM_ROWS), dtype=np.intp))
    values = sample.toarray() if issparse(sample) else np.asarray(sample, object)
    return hashlib.sha256(repr((n_rows, values.tolist())).encode()).digest()


@contextlib.contextmanager
def annotate_errors(partition_index: int, name: str) -> Iterator[None]:
    """Add the partition index and the dataset `name` to input errors raised in the block."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(
            f"This is in partition {partition_index} of {name}, whose rows count from 0."
        )
        raise


class PartitionInfo(NamedTuple):
    """The global range of a partition's rows of positive weight, and its checksum."""

    partition_index: int
    first_row: int
    n_rows: int
    checksum: bytes

    def check(self, checksum: bytes, name: str) -> None:
        if checksum != self.checksum:
            raise ValueError(
                f"Partition {self.partition_index} of {name} had other rows when it was "
                "computed again, as after a shuffle or a merge. Persist the table, or write it to "
                "Parquet."
            )


@dataclass(frozen=True)
class Partition:
    """The data of one partition, restricted to its rows of positive weight."""

    X: Any
    row_indices: Integers | None  # the rows of X with positive weight; None for all
    info: PartitionInfo
    input_spec: InputSpec

    def create_column_view(self, global_rows: Integers | None = None) -> ColumnView:
        """Encode all rows, or those among the sorted global indices `global_rows`."""
        rows, (_, first, n_rows, _) = self.row_indices, self.info
        if global_rows is not None:
            local_rows = (
                global_rows[slice(*global_rows.searchsorted([first, first + n_rows]))] - first
            )
            rows = local_rows if rows is None else rows[local_rows]
        X = self.X if rows is None else take(self.X, rows)
        # A partition may hold only rare categories although the whole column does not.
        with capture_warnings():
            return ColumnView(self.input_spec.encode(X).blocks)


def read_partition(
    rows: DatasetArguments,
    info: PartitionInfo,
    input_spec: InputSpec,
    reader: Callable[[Partition], Any],
) -> Any:
    """Verify the partition's checksum and return the result of `reader` on it."""
    info.check(compute_checksum(rows.X.value), rows.X.name)
    weights = read_partition_weights(rows)
    row_indices = None if weights is None or weights.all() else np.flatnonzero(weights)
    with annotate_errors(info.partition_index, rows.X.name):
        return reader(Partition(rows.X.value, row_indices, info, input_spec))
