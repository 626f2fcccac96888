from typing import Any

import numpy as np

from boostcore._runtime.typing import Array, Floats, Integers

CONDITION_DTYPE: np.dtype[np.void]

class ShapModel:
    max_feature_groups: int
    expected_value: Floats
    def __init__(
        self,
        model: Any,
        conditions: Array,
        feature_groups: Integers,
        group_starts: Integers,
        group_columns: Integers,
    ) -> None: ...
    def compute_values(
        self,
        trees: range,
        columns: Array,
        n_rows: int,
        background: Array,
        n_background: int,
        interactions: bool,
    ) -> Floats: ...
