from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats

def make_rng_key(seed: int, *path: int) -> int: ...
def advance_rng_key(rng_key: int, n: int) -> int: ...
def draw_rows(
    rng_key: int, fraction: float, n_rows: int, weights: Floats | None, pool: ThreadPool
) -> Floats: ...
def draw_uniforms(rng_key: int, n: int) -> Floats: ...
def compute_row_magnitudes(
    grad: Floats, hess: Floats | None, weights: Floats | None, scale: float
) -> Floats: ...
def draw_one_side(
    rng_key: int,
    grad: Floats,
    hess: Floats,
    weights: Floats | None,
    scale: float,
    threshold: float,
    probability: float,
    pool: ThreadPool,
) -> Floats: ...
def draw_by_gradient(
    rng_key: int,
    grad: Floats,
    weights: Floats | None,
    scale: float,
    threshold: float,
    floor: float,
    pool: ThreadPool,
) -> Floats: ...
