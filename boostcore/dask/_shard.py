"""One worker's shard of a dataset, which stores bin codes instead of raw values.

A code decodes to the upper edge of its bin, so it maps to the correct bin under the same edges or
any subset of them, which is all that training requires. Other operations reread the partitions.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from boostcore._data.binning import (
    BinEdges,
    BinningParams,
    BinSpec,
    choose_bins_from_source,
    compute_bin_edges,
    quantize_weights,
)
from boostcore._data.dataset import Dataset
from boostcore._data.feature_pairs import FeaturePair
from boostcore._kernels.data.bin_mapper import CODES_PER_BLOCK, BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.objective.row_sampling import advance_rng_key, draw_rows, make_rng_key
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore.dask._partitions import Partition, PartitionInfo

COLUMNS_PER_EXCHANGE = 4  # per worker; limits peak memory
MAX_CODES = 2**16  # a column with more categories is stored as float32

# Runs a function on every partition, and yields this worker's results in arrival order.
Scan = Callable[[Callable[[Partition], Any]], Iterator[tuple[PartitionInfo, Any]]]


class BinnedColumnStore:
    """The bin codes of each column and feature pair. Every method but `table` is collective."""

    def __init__(self, scan: Scan, n_rows: int, n_columns: int) -> None:
        self._scan, self.n_rows, self.n_columns = scan, n_rows, n_columns
        self.first_row, self.n_global_rows = communicator.compute_row_range(n_rows)
        self._columns: dict[int | FeaturePair, tuple[Array, Floats | None]] | None = None

    def scan(self, reader: Callable[[Partition], Any]) -> Iterator[tuple[slice, Any]]:
        for info, result in self._scan(reader):
            start = info.first_row - self.first_row
            yield slice(start, start + info.n_rows), result

    def to_global_indices(self, rows: Integers) -> Integers:
        """Return the global indices of the local `rows` of all ranks."""
        return communicator.allgather_concat(self.first_row + rows)

    def load(self, bins: BinEdges, pairs: Mapping[FeaturePair, BinSpec]) -> None:
        if self._columns is not None:
            return
        bin_specs = [*bins.bin_edges, *pairs.values()]
        buffers = [_allocate_codes(bin_spec, self.n_rows) for bin_spec in bin_specs]
        columns = [*bins.columns, *range(self.n_columns, self.n_columns + len(pairs))]
        for rows, by_column in self.scan(partial(_compute_codes, list(pairs), columns, bin_specs)):
            for (block, _), codes in zip(buffers, by_column, strict=True):
                block[rows, 0] = codes
        names: list[int | FeaturePair] = [*bins.columns, *pairs]
        self._columns = dict(zip(names, buffers, strict=True))

    def table(self, rows: Integers | None, pairs: Sequence[FeaturePair]) -> ColumnView:
        assert self._columns is not None
        unused = np.broadcast_to(np.nan, (self.n_rows, 1)), None
        names: list[int | FeaturePair] = [*range(self.n_columns), *pairs]
        blocks, decode_tables = zip(
            *(self._columns.get(name, unused) for name in names), strict=True
        )
        return ColumnView(blocks, rows).with_decode_tables(decode_tables)

    def gather_values(self, rows: Integers) -> Floats:
        """Return the raw values of the local `rows` of all ranks, concatenated by rank."""
        values = np.empty((len(rows), self.n_columns))
        for span, block in self.scan(partial(_read_values, self.to_global_indices(rows))):
            values[_find_rows_in_span(rows, span)] = block
        return communicator.allgather_concat(values)


@dataclass(frozen=True)
class DatasetShard(Dataset):
    """The local rows of a distributed dataset."""

    X: BinnedColumnStore

    @property
    def n_values(self) -> int:
        return self.X.n_rows * self.X.n_columns

    def allgather_rows(self) -> Dataset:
        values = self.X.gather_values(np.arange(self.X.n_rows) if self.rows is None else self.rows)
        y = np.asfortranarray(communicator.allgather_concat(self.y))
        weights = communicator.allgather_concat(self.weights)
        offsets = communicator.allgather_concat(self.offsets, axis=1)
        groups = communicator.allgather_concat(self.groups)
        return Dataset([values], None, y, weights, offsets, groups)

    def map_table(self, function: Callable[[ColumnView], Array]) -> Array:
        return self._map_partitions(partial(_apply_to_table, function))

    def map_input(self, function: Callable[[Any], Array], X: Any) -> Array:
        return self._map_partitions(partial(_apply_to_input, function))

    def _map_partitions(self, reader: Callable[[Partition], Array]) -> Array:
        results = [values for _, values in sorted(self.X.scan(reader), key=lambda x: x[0].start)]
        # A worker without rows gets the array's dtype from the others.
        empty = communicator.allreduce([each[:0] for each in results[:1]], lambda a, b: a or b)
        values = np.concatenate([*empty, *results])
        return values if self.rows is None else values[self.rows]

    def load(self, bins: BinEdges, pairs: Mapping[FeaturePair, BinSpec]) -> None:
        self.X.load(bins, pairs)

    def table(self, rows: Integers | None = None, pairs: Sequence[FeaturePair] = ()) -> ColumnView:
        return self.X.table(self.get_source_rows(rows), pairs)

    def choose_bins(
        self,
        weights: Floats | None,
        category_counts: Integers,
        max_bins: int,
        seed: int,
        pool: ThreadPool,
        min_rows: int = 1,
    ) -> BinEdges:
        key = make_rng_key(seed, RandomStream.BIN_SAMPLE)
        return choose_bins_from_source(
            _DistributedBinSource(self.X, self.rows, weights),
            category_counts,
            max_bins,
            key,
            min_rows,
        )


class _DistributedBinSource:
    """Compute bin edges from the weights of distinct values, dividing the columns among ranks."""

    def __init__(
        self, store: BinnedColumnStore, rows: Integers | None, weights: Floats | None
    ) -> None:
        """`weights` has one value for each of the store's `rows`; None selects all rows."""
        self._store, self._rows, self._weights = store, rows, weights
        self._local_row_count = store.n_rows if rows is None else len(rows)
        self._first_row, self.n_rows = communicator.compute_row_range(self._local_row_count)

    def find_varying_columns(self, columns: list[int]) -> list[int]:
        counts = self._count_values(columns, None, 0) if columns else ()
        return communicator.allreduce_sum(
            [column for column, values, _ in counts if len(np.unique(values)) > 1]
        )

    def compute_sample_edges(
        self, key: int, fraction: float, columns: Integers, params: BinningParams
    ) -> dict[int, BinSpec]:
        key, n_rows = advance_rng_key(key, self._first_row), self._local_row_count
        return self.compute_edges(
            columns, params, np.flatnonzero(draw_rows(key, fraction, n_rows, None, SERIAL_POOL))
        )

    def compute_edges(
        self, columns: Integers, params: BinningParams, rows: Integers | None = None
    ) -> dict[int, BinSpec]:
        results, first = [], np.zeros(1, np.int64)
        for column, values, weights in self._count_values(columns.tolist(), rows, params.min_rows):
            table = ColumnView([values[:, np.newaxis]])
            bin_specs = compute_bin_edges(
                table, weights, first, params._replace(min_rows=1), SERIAL_POOL
            )
            results += [(column, edges) for edges in bin_specs.values()]
        return dict(communicator.allreduce_sum(results))

    def _count_values(
        self, columns: list[int], rows: Integers | None, min_rows: int
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield `(column, values, weights)` for this rank's columns. Values may repeat.

        Columns with fewer than `min_rows` nonzero rows are skipped.
        """
        store, weights, world_size = self._store, self._weights, communicator.get_world_size()
        if weights is not None:
            weights = quantize_weights(weights if rows is None else weights[rows])
        if self._rows is not None:
            rows = self._rows if rows is None else self._rows[rows]
        global_rows = None if rows is None else store.to_global_indices(rows)
        partitions: list[tuple[Floats | None, list[tuple[Floats, Integers]]]] = []
        n_entries = np.zeros(len(columns), np.int64)
        for span, by_column in store.scan(partial(_factorize_columns, columns, global_rows)):
            local_weights = (
                None
                if weights is None
                else weights[span if rows is None else _find_rows_in_span(rows, span)]
            )
            partitions.append((local_weights, by_column))
            n_entries += [np.count_nonzero(values[codes]) for values, codes in by_column]

        def count_local_values(index: int) -> Floats:
            results = ((by_column[index], local_weights) for local_weights, by_column in partitions)
            return np.hstack(
                [
                    np.vstack([values, np.bincount(codes, local_weights)])
                    for (values, codes), local_weights in results
                ]
            )

        selected = np.flatnonzero(communicator.allreduce_sum(n_entries) >= min_rows)
        for batch in np.array_split(
            selected, len(selected) // (COLUMNS_PER_EXCHANGE * world_size) + 1
        ):
            payloads = [
                list(map(count_local_values, batch[rank::world_size].tolist()))
                for rank in range(world_size)
            ]
            by_rank = communicator.alltoall(payloads)
            for index, *counts in zip(
                batch[communicator.get_rank() :: world_size], *by_rank, strict=True
            ):
                values, value_weights = np.hstack(counts)
                yield columns[index], values, value_weights


def _find_rows_in_span(rows: Integers, span: slice) -> slice:
    return slice(*rows.searchsorted([span.start, span.stop]))


def _allocate_codes(bin_spec: BinSpec, n_rows: int) -> tuple[Array, Floats | None]:
    """Return a buffer for the codes of a column, and its decode table."""
    if not _has_codes(bin_spec):
        return np.empty((n_rows, 1), np.float32), None
    upper_edges = (
        np.arange(bin_spec + 1.0) if isinstance(bin_spec, int) else np.append(bin_spec, np.inf)
    )
    padded = np.zeros((n_rows + CODES_PER_BLOCK, 1), np.min_scalar_type(len(upper_edges)))
    return padded[:n_rows], np.append(upper_edges, np.nan)


def _has_codes(bin_spec: BinSpec) -> bool:
    return not isinstance(bin_spec, int) or bin_spec + 2 <= MAX_CODES


# Readers, which run on each partition.


def _apply_to_table(function: Callable[[ColumnView], Array], partition: Partition) -> Array:
    return function(partition.create_column_view())


def _apply_to_input(function: Callable[[Any], Array], partition: Partition) -> Array:
    values = function(partition.X)
    return values if partition.row_indices is None else values[partition.row_indices]


def _compute_codes(
    pairs: list[FeaturePair], columns: list[int], bin_specs: list[BinSpec], partition: Partition
) -> list[Array]:
    table = partition.create_column_view().with_pairs(pairs)
    coded = {
        column: bin_spec
        for column, bin_spec in zip(columns, bin_specs, strict=True)
        if _has_codes(bin_spec)
    }
    data = BinnedData(table, BinMapper(list(coded), list(coded.values())), SERIAL_POOL)
    codes = {column: data.get_feature_bins(feature) for feature, column in enumerate(coded)}
    return [codes[c] if c in codes else table.read_column(c).astype(np.float32) for c in columns]


def _read_values(global_rows: Integers, partition: Partition) -> Floats:
    table = partition.create_column_view(global_rows)
    return np.column_stack([table.read_column(column) for column in range(table.n_columns)])


def _factorize_columns(
    columns: list[int], global_rows: Integers | None, partition: Partition
) -> list[tuple[Floats, Integers]]:
    """Return the distinct values of each column and each row's index into them."""
    table = partition.create_column_view(global_rows)
    results = (np.unique(table.read_column(column), return_inverse=True) for column in columns)
    return [(values, codes.astype(np.min_scalar_type(len(values)))) for values, codes in results]
