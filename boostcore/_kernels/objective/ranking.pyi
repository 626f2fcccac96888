from collections.abc import Mapping

from boostcore._data.query_groups import QueryGroups
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

def argsort_by_query(queries: QueryGroups, scores: Floats) -> Integers: ...
def compute_pairwise_gradients(
    queries: QueryGroups,
    gains: Floats,
    scores: Floats,
    grad: Floats,
    hess: Floats,
    params: Mapping[str, float],
    pool: ThreadPool,
) -> None: ...
