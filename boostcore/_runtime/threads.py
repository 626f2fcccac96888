"""The policy for thread counts."""

import functools
import os
import time

import joblib
import sklearn  # noqa: F401  (loads the OpenMP runtime, whose thread limit is read below)
from threadpoolctl import ThreadpoolController

from boostcore._runtime import communicator
from boostcore._runtime.thread_pool import ThreadPool

MAX_THREADS = 1024
CYCLES_PER_THREAD = 5_000_000  # several times the cost of starting and joining one
SERIAL_POOL = ThreadPool(1)  # stateless, so concurrent callers may share it


def _count_allowed_cpus() -> int:
    """Return the size of the calling thread's CPU affinity mask, where the system has one."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# OpenMP's default limit is the CPU affinity at load time, and is not a user setting.
_OPENMP_DEFAULT_LIMIT = None if "OMP_NUM_THREADS" in os.environ else _count_allowed_cpus()


@functools.lru_cache(maxsize=1)
def _count_physical_cores(_allowed_cpu_count: int, _second: int) -> int:
    """The arguments are the cache key: joblib reads the cgroup quota, which takes 0.2 ms."""
    return int(joblib.cpu_count(only_physical_cores=True))


@functools.cache
def _get_openmp_controller() -> ThreadpoolController:
    """Return the OpenMP runtimes, whose limit `OMP_NUM_THREADS`, joblib and threadpoolctl set."""
    return ThreadpoolController().select(user_api="openmp")


def count_threads(n_jobs: int | None, n_allowed: int | None = None) -> int:
    """Resolve `n_jobs`: None, 0 and -1 mean all allowed cores, -2 all but one, and so on."""
    if n_jobs and n_jobs > 0:
        return n_jobs
    if n_allowed is None:
        limits = {pool.num_threads for pool in _get_openmp_controller().lib_controllers} - {
            _OPENMP_DEFAULT_LIMIT
        }
        core_count = _count_physical_cores(_count_allowed_cpus(), int(time.monotonic()))
        n_allowed = min([core_count, *limits])
    return max(1, n_allowed + 1 + (n_jobs or -1))


def get_pool_for_collectives(pool: ThreadPool) -> ThreadPool:
    """Return `pool`, or `SERIAL_POOL` in a distributed fit, where collectives must run in order."""
    return SERIAL_POOL if communicator.is_distributed() else pool


def create_thread_pool(cycles: float, n_jobs: int | None) -> ThreadPool:
    """Create a pool of at most `n_jobs` threads, limited by the estimated work in CPU `cycles`."""
    n_useful = int(cycles // CYCLES_PER_THREAD)
    return ThreadPool(min(n_useful, count_threads(n_jobs)) if n_useful > 1 else 1)
