cimport cython
from cpython.pythread cimport PyThread_type_lock
from cpython.time cimport monotonic
from libc.stdint cimport int64_t

from boostcore._runtime.arena cimport Arena

# `thread_index` is below the pool size and unique among running tasks, so it can index scratch
# memory.
ctypedef void (*Task)(void* context, Py_ssize_t index, int thread_index) noexcept nogil

cdef struct ThreadState:
    int64_t n_unclaimed  # unclaimed tasks in this thread's range
    int64_t is_blocked
    PyThread_type_lock wake_lock
    char padding[104]  # prevents false sharing within a pair of cache lines


cpdef int raise_if_interrupted() except -1
cdef int check_interrupt(double* next_poll_time) except -1 nogil


cdef inline int poll_interrupt(double* next_poll_time) except -1 nogil:
    """Call `raise_if_interrupted` at most once per `POLL_SECONDS`.

    The caller initializes `next_poll_time` to 0.
    """
    return check_interrupt(next_poll_time) if monotonic() >= next_poll_time[0] else 0


@cython.final
cdef class ThreadPool:
    cdef readonly int size
    cdef Arena arena
    cdef list threads
    cdef ThreadState* states
    cdef int64_t* n_done
    cdef int64_t is_closing
    cdef Task task
    cdef void* context
    cdef Py_ssize_t n_tasks

    cdef void run(self, Task task, void* context, Py_ssize_t n_tasks, double cycles) noexcept nogil
    cdef int run_interruptibly(
        self, Task task, void* context, Py_ssize_t n_tasks, double cycles
    ) except -1 nogil
    cdef Py_ssize_t get_range_start(self, int thread_index) noexcept nogil
    cdef void run_tasks(self, int thread_index) noexcept nogil
    cdef bint has_work(self, int thread_index) noexcept nogil
    cdef void wait_for_work(self, int thread_index) noexcept nogil
    cdef void wake_thread(self, int thread_index) noexcept nogil
