import _thread
import threading
import time

import pytest
from threadpoolctl import threadpool_limits

from boostcore._runtime.thread_pool import ThreadPool, raise_if_interrupted
from boostcore._runtime.threads import count_threads, create_thread_pool


@pytest.mark.parametrize("size", [1, 2, 5, 64])
def test_every_task_runs_once(size):
    with ThreadPool(size) as pool:
        for n_tasks in [0, 1, 2, 3, 63, 64, 65, 500] * 5:
            ran = []
            results = pool.map(lambda index, _, ran=ran: ran.append(index) or index, n_tasks)
            assert results == sorted(ran) == list(range(n_tasks))


def test_blocked_threads_wake_and_run_concurrently():
    barrier = threading.Barrier(3, timeout=30)

    def wait_at_barrier(_index, thread_index):
        barrier.wait()
        return thread_index

    with ThreadPool(3) as pool:
        for _ in range(3):
            time.sleep(0.05)
            assert sorted(pool.map(wait_at_barrier, 3)) == [0, 1, 2]


def test_task_error_propagates_and_threads_are_joined():
    n_threads = threading.active_count()
    with pytest.raises(ZeroDivisionError), ThreadPool(4) as pool:
        pool.map(lambda index, _: 1 / (index - 7), 20)
    assert threading.active_count() == n_threads


def test_interrupt_cancels_nested_pools():
    barrier = threading.Barrier(3, timeout=30)

    def poll_forever(*_):
        while True:
            raise_if_interrupted()
            time.sleep(0.001)

    def task(_index, thread_index):
        barrier.wait()
        if thread_index == 1:
            threading.Timer(0.02, _thread.interrupt_main).start()
        if thread_index:
            with ThreadPool(2) as inner:
                inner.map(poll_forever, 2)

    with ThreadPool(3) as pool:
        with pytest.raises(KeyboardInterrupt):
            pool.map(task, 3)
        assert pool.map(lambda *_: raise_if_interrupted(), 9) == [0] * 9


def test_tasks_complete_when_threads_fail_to_start(monkeypatch):
    start, remaining_starts = threading.Thread.start, [1, 2]

    def start_two(thread):
        if not remaining_starts:
            raise RuntimeError("can't start new thread")
        remaining_starts.pop()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_two)
    with ThreadPool(8) as pool:
        assert pool.map(lambda index, _: index, 100) == list(range(100))


def test_only_default_thread_count_follows_threadpoolctl():
    with threadpool_limits(1):
        assert [count_threads(n_jobs) for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]


def test_small_work_starts_no_threads():
    assert create_thread_pool(1e4, 8).size == 1
    assert create_thread_pool(1e12, 8).size == 8
