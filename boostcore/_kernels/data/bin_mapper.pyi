from collections.abc import Sequence

from boostcore._runtime.typing import Array, Floats, Integers

MIN_OPERAND: float
OPERATORS: dict[str, int]

CODES_PER_BLOCK: int

class ColumnView:
    n_rows: int
    n_columns: int
    n_values: int
    def __init__(self, blocks: Sequence[Array], rows: Integers | None = None) -> None: ...
    def hstack(
        self, blocks: Sequence[Array], rows_by_block: Sequence[Integers | None]
    ) -> ColumnView: ...
    def with_missing_values(
        self, missing_by_block: Sequence[tuple[float, float, bool]], widths: Sequence[int]
    ) -> ColumnView: ...
    def with_decode_tables(self, decode_tables: Sequence[Floats | None]) -> ColumnView: ...
    def with_pairs(
        self, pairs: Sequence[tuple[int, str, float, int, tuple[float | None, ...]]]
    ) -> ColumnView: ...
    def read_column(self, index: int) -> Floats: ...

class BinMapper:
    n_features: int
    def __init__(self, columns: Sequence[int], bin_edges: Sequence[Floats | int]) -> None: ...
    def compute_bins(self, table: ColumnView, feature: int) -> Integers: ...
