from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.tree.constraints import FeatureConstraints
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._kernels.tree.quantizer import GradientQuantizer
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers

MAX_LEAVES: int
HISTOGRAM_POOL_BYTES: int
SPLIT_DTYPE: np.dtype[np.void]

class GrownTree(NamedTuple):
    splits: Array
    categories: Array
    values: Floats
    weights: Floats

class TreeGrower:
    leaves: LeafPartition
    quantizer: GradientQuantizer
    def __init__(
        self,
        data: BinnedData,
        params: Mapping[str, Any],
        split_params: Mapping[str, Any],
        pool: ThreadPool,
        pool_bytes: int = ...,
        n_outputs: int = 1,
        constraints: FeatureConstraints | None = None,
        root_starts: Integers | None = None,
    ) -> None: ...
    def grow_tree(
        self,
        grad: Floats,
        hess: Floats | None,
        weights: RowWeights,
        rng_key: int,
        noise: float = 0,
        compute_values: bool = True,
    ) -> GrownTree: ...
    def set_max_leaves(self, max_leaves: int) -> None: ...
    def enforce_monotonicity(self, tree: GrownTree) -> None: ...
