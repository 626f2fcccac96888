import numpy as np

from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers

BYTE_COLUMN_DTYPE: np.dtype[np.void]
SPLIT_RECORD_DTYPE: np.dtype[np.void]
RANKS_PER_COLUMN: int

class CompiledTrees:
    def __init__(
        self,
        bin_mapper: BinMapper,
        columns: Array,
        lookup_tables: bytearray,
        records: Array,
        tree_starts: Integers,
        values: Floats,
        n_outputs: int,
    ) -> None: ...
    def add_scores(
        self, table: ColumnView, first_row: int, scores: Floats, pool: ThreadPool
    ) -> None: ...
    def predict_leaves(self, table: ColumnView, pool: ThreadPool) -> Integers: ...
    def get_conditions(self) -> Array: ...
    def compute_byte_columns(self, table: ColumnView, first_row: int, n_rows: int) -> Array: ...
