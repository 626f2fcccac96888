from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

def compute_weighted_median(predictions: Floats, weights: Floats, pool: ThreadPool) -> Floats: ...
