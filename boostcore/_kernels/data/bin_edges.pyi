from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._runtime.typing import Floats, Integers

def find_weight_cap(weights: Floats, n_caps: float) -> float: ...
def find_edges(
    table: ColumnView,
    row_weights: Floats | None,
    columns: Integers,
    max_bins: int,
    min_rows: int,
    scales_by_density: bool,
) -> list[Floats | None]: ...
