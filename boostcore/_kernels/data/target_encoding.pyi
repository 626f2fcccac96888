from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._runtime.typing import Array, Floats, Integers

class KeyIndex:
    def __init__(self, keys: Integers) -> None: ...
    def find(self, keys: Integers) -> Integers: ...

class TargetEncodingLookup:
    def __init__(
        self, bin_mapper: BinMapper, encodings: list[tuple[list[int], KeyIndex | None, Array]]
    ) -> None: ...
    def hstack(self, table: ColumnView) -> ColumnView: ...

def factorize_keys(keys: Integers) -> tuple[Integers, Integers]: ...
def compute_ordered_means(
    groups: Integers,
    n_groups: int,
    order: Integers,
    targets: Array,
    weights: Floats | None,
    priors: Floats,
    block_ids: Integers | None = None,
) -> tuple[Array, Array]: ...
def compute_gradient_correlation(
    keys: Integers, grad: Floats, smoothing: float
) -> tuple[Floats, Floats]: ...
