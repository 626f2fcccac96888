from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.tiles import BinnedRows
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Integers

class BinnedData:
    n_rows: int
    n_features: int
    histogram_size: int
    row_major: BinnedRows
    def __init__(self, table: ColumnView, bin_mapper: BinMapper, pool: ThreadPool) -> None: ...
    def add_tiles(self, max_leaves: int, pool: ThreadPool, may_bundle: bool = True) -> None: ...
    def get_feature_bins(self, index: int) -> Integers: ...
