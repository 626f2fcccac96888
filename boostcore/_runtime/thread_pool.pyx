"""A fork-join thread pool that lives for one call, so that a forked process never inherits it.

The caller is thread 0. Each thread starts with its own range of tasks, which keeps the same data in
the same core's cache between runs, and then steals from the other ranges. A run never waits for a
thread that has not claimed a task, so oversubscription costs little.

Only the main thread receives Ctrl-C, and only while it holds the GIL, so long runs poll for it. The
other threads are cancelled in the same way as after a task's exception.
"""

import threading
from concurrent.futures import CancelledError

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc

from boostcore._runtime.primitives cimport (
    atomic_exchange,
    atomic_fetch_add,
    atomic_load,
    atomic_store,
    ceil_div,
    optimization_barrier,
    spin_pause,
    yield_core,
)

cdef enum:
    MIN_PARALLEL_CYCLES = 30000  # less work does not amortize the dispatch
    PAUSE_SPIN_COUNT = 256  # spins with a pause instruction before yielding the core
    MAX_SPIN_COUNT = 2000  # about a millisecond of spinning before blocking
    MIN_INTERRUPTIBLE_CYCLES = 1000000  # less work finishes too soon to need polling
    THREAD_RESERVE_BYTES = 64 << 20  # several times a thread's stack

cdef double POLL_SECONDS = 0.05  # acquiring the GIL can take a tenth of this

# `errors` holds the error list of each enclosing `map`.
cdef object thread_local = threading.local()

# Wraps a task so that it is skipped after an interrupt. Thread 0 polls for the interrupt.
cdef struct InterruptibleTask:
    Task task
    void* context
    double next_poll_time
    int64_t is_interrupted
    void* errors  # the error list of a `map`, which its running tasks check
    void* interrupt  # owned reference to the exception, if `errors` is NULL


cpdef int raise_if_interrupted() except -1:
    """Raise after Ctrl-C, or if a task of an enclosing `map` has failed."""
    PyErr_CheckSignals()
    if any(getattr(thread_local, "errors", ())):
        raise CancelledError
    return 0


cdef int check_interrupt(double* next_poll_time) except -1 nogil:
    if next_poll_time[0]:
        with gil:
            raise_if_interrupted()
    next_poll_time[0] = monotonic() + POLL_SECONDS
    return 0


cdef void record_interrupt(InterruptibleTask* args) noexcept with gil:
    try:
        check_interrupt(&args.next_poll_time)
    except BaseException as error:
        atomic_store(&args.is_interrupted, True)
        if args.errors:
            (<list>args.errors).append(error)
        else:
            Py_INCREF(error)
            args.interrupt = <void*>error


cdef int raise_interrupt(InterruptibleTask* args) except -1 with gil:
    error = <object>args.interrupt
    Py_DECREF(error)
    raise error


cdef inline void poll_task_interrupt(InterruptibleTask* args) noexcept nogil:
    if not args.is_interrupted and monotonic() >= args.next_poll_time:
        record_interrupt(args)


cdef void run_interruptible_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef InterruptibleTask* args = <InterruptibleTask*>context
    if thread_index == 0:
        poll_task_interrupt(args)
    if not atomic_load(&args.is_interrupted):
        args.task(args.context, index, thread_index)


cdef bint has_memory_for_thread() noexcept:
    """Return whether `THREAD_RESERVE_BYTES` can be allocated.

    `Thread.start` hangs if the new thread gets its stack and then runs out of memory.
    """
    cdef void* probe = malloc(THREAD_RESERVE_BYTES)
    optimization_barrier(probe)
    cdef bint has_memory = probe != NULL
    free(probe)
    return has_memory


cdef inline void spin_once(Py_ssize_t spin_count) noexcept nogil:
    if spin_count < PAUSE_SPIN_COUNT:
        spin_pause()
    else:
        yield_core()


cdef void call_python(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    with gil:
        function, results, errors, all_errors = <tuple>context
        if not errors:
            try:
                thread_local.errors = all_errors
                results[index] = function(index, thread_index)
            except BaseException as error:
                errors.append(error)


@cython.final
cdef class ThreadPool:
    """A pool of `size` threads, including the caller.

    Worker threads exist only inside a `with` block; outside it, the caller runs every task. If some
    threads fail to start, the others steal their tasks.
    """

    def __cinit__(self, int size):
        self.arena = Arena()
        self.threads = []
        self.states = <ThreadState*>self.arena.allocate(size, sizeof(ThreadState))
        self.n_done = <int64_t*>self.arena.allocate(1, sizeof(int64_t))
        self.size = size

    def __enter__(self):
        cdef int thread_index
        self.is_closing = False
        try:
            for thread_index in range(1, self.size):
                if not has_memory_for_thread():
                    break
                self.states[thread_index].wake_lock = PyThread_allocate_lock()
                if not self.states[thread_index].wake_lock:
                    raise MemoryError
                PyThread_acquire_lock(self.states[thread_index].wake_lock, WAIT_LOCK)
                thread = threading.Thread(
                    target=self._run_worker, args=(thread_index,), daemon=True
                )
                try:
                    thread.start()
                except RuntimeError:
                    break
                self.threads.append(thread)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        atomic_store(&self.is_closing, True)
        for thread_index in range(1, self.size):
            self.wake_thread(thread_index)
        while self.threads:
            self.threads.pop().join()

    def __dealloc__(self):
        for thread_index in range(1, self.size):
            if self.states[thread_index].wake_lock:
                PyThread_free_lock(self.states[thread_index].wake_lock)

    def map(self, function, Py_ssize_t n_tasks):
        """Return `function(index, thread_index)` for each index below `n_tasks`.

        The calls run in parallel only while `function` releases the GIL.
        """
        results, errors = [None] * n_tasks, []
        outer = getattr(thread_local, "errors", ())
        cdef tuple context = (function, results, errors, (*outer, errors))
        cdef InterruptibleTask args = InterruptibleTask(
            call_python, <void*>context, 0, False, <void*>errors, NULL
        )
        args.next_poll_time = monotonic() + POLL_SECONDS
        with nogil:
            self.run(run_interruptible_task, &args, n_tasks, INFINITY)
        thread_local.errors = outer
        if errors:
            raise errors[0]
        return results

    def _run_worker(self, int thread_index):
        with nogil:
            while not atomic_load(&self.is_closing):
                self.run_tasks(thread_index)
                self.wait_for_work(thread_index)

    cdef void run(self, Task task, void* context, Py_ssize_t n_tasks, double cycles) noexcept nogil:
        """Run `n_tasks` tasks, estimated at `cycles` in total. A task must not call `run`."""
        cdef Py_ssize_t index, task_count, spin_count = 0
        cdef int thread_index
        if self.size == 1 or n_tasks < 2 or cycles < MIN_PARALLEL_CYCLES:
            for index in range(n_tasks):
                task(context, index, 0)
            return
        self.task, self.context, self.n_tasks = task, context, n_tasks
        self.n_done[0] = 0
        for thread_index in range(self.size):
            task_count = self.get_range_start(thread_index + 1) - self.get_range_start(thread_index)
            if task_count:
                atomic_store(&self.states[thread_index].n_unclaimed, task_count)
                self.wake_thread(thread_index)
        self.run_tasks(0)
        while atomic_load(self.n_done) < n_tasks:
            spin_once(spin_count)
            spin_count += 1
            if task == run_interruptible_task:
                poll_task_interrupt(<InterruptibleTask*>context)

    cdef int run_interruptibly(
        self, Task task, void* context, Py_ssize_t n_tasks, double cycles
    ) except -1 nogil:
        """Like `run`, but poll for interrupts. An interrupt skips the remaining tasks."""
        if cycles < MIN_INTERRUPTIBLE_CYCLES:
            self.run(task, context, n_tasks, cycles)
            return 0
        cdef InterruptibleTask args = InterruptibleTask(
            task, context, monotonic() + POLL_SECONDS, False, NULL, NULL
        )
        self.run(run_interruptible_task, &args, n_tasks, cycles)
        return raise_interrupt(&args) if args.is_interrupted else 0

    cdef Py_ssize_t get_range_start(self, int thread_index) noexcept nogil:
        return ceil_div(self.n_tasks * thread_index, self.size)

    cdef void run_tasks(self, int thread_index) noexcept nogil:
        cdef int64_t n_left, n_done = 0
        cdef int owner, step
        for step in range(self.size):
            owner = (thread_index + step) % self.size
            while atomic_load(&self.states[owner].n_unclaimed) > 0:
                n_left = atomic_fetch_add(&self.states[owner].n_unclaimed, -1)
                # `run` cannot return while a task is claimed, so these fields are current.
                if n_left > 0:
                    self.task(self.context, self.get_range_start(owner + 1) - n_left, thread_index)
                    n_done += 1
        if n_done:
            atomic_fetch_add(self.n_done, n_done)

    cdef bint has_work(self, int thread_index) noexcept nogil:
        cdef ThreadState* state = &self.states[thread_index]
        return atomic_load(&state.n_unclaimed) > 0 or atomic_load(&self.is_closing)

    cdef void wait_for_work(self, int thread_index) noexcept nogil:
        cdef ThreadState* state = &self.states[thread_index]
        cdef Py_ssize_t spin_count
        for spin_count in range(MAX_SPIN_COUNT):
            if self.has_work(thread_index):
                return
            spin_once(spin_count)
        atomic_store(&state.is_blocked, True)
        # If `wake_thread` cleared the flag first, it releases the lock, which must be reacquired.
        if not (self.has_work(thread_index) and atomic_exchange(&state.is_blocked, False)):
            PyThread_acquire_lock(state.wake_lock, WAIT_LOCK)

    cdef void wake_thread(self, int thread_index) noexcept nogil:
        cdef ThreadState* state = &self.states[thread_index]
        if atomic_load(&state.is_blocked) and atomic_exchange(&state.is_blocked, False):
            PyThread_release_lock(state.wake_lock)
