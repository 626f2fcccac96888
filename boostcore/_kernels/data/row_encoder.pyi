from collections.abc import Callable, Hashable, Sequence
from typing import Any

from boostcore._runtime.typing import Array, Floats

class RowReader:
    def __init__(
        self,
        names: tuple[Hashable, ...] | None,
        kinds: Sequence[str],
        category_indexes: list[dict[Any, Any] | None],
        encode_unknown: Callable[[int, Any], float | None],
        missing: float | None,
        parse_timestamp: Callable[[str], tuple[float, bool] | None] | None = None,
        min_unseen_rows: int = ...,
    ) -> None: ...
    def read_dicts(self, rows: list[Any]) -> Floats | None: ...
    def read_lists(
        self, rows: list[Any], names: Sequence[Hashable] | None = None
    ) -> Floats | None: ...
    def read_floats(
        self, array: Array, names: Sequence[Hashable] | None = None
    ) -> Floats | None: ...
