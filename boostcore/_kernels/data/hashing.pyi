from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._runtime.typing import Floats, Integers

HASH_MASK: int

def hash_rows(table: ColumnView, only_column: int | None = None) -> Integers: ...
def draw_uniforms_by_id(key: int, ids: Integers) -> Floats: ...
