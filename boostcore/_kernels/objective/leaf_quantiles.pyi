from boostcore._data.weights import RowWeights
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

def leaf_quantiles(
    targets: Floats,
    scores: Floats,
    weights: RowWeights,
    leaves: LeafPartition,
    values: Floats,
    quantile: float,
    delta: float = 0,
    leaf_indices: Integers | None = None,
) -> None: ...
def compute_residual_quantile(
    targets: Floats,
    scores: Floats,
    weights: Floats | None,
    quantile: float,
    pool: ThreadPool,
    is_absolute: bool = False,
) -> float: ...
def sum_by_leaf(
    terms: Floats, weights: RowWeights, leaves: LeafPartition, n_leaves: int
) -> Floats: ...
