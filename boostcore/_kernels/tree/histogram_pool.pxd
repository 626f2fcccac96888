# A fixed set of histogram buffers. The last one released is reused first, while it is in cache.

from boostcore._kernels.types cimport GradientStats


cdef struct HistogramPool:
    GradientStats* buffers  # (capacity, histogram_size)
    GradientStats** free_list
    Py_ssize_t capacity, histogram_size, n_free


cdef inline void release_all_histograms(HistogramPool* pool) noexcept nogil:
    cdef Py_ssize_t i
    pool.n_free = pool.capacity
    for i in range(pool.capacity):
        pool.free_list[i] = pool.buffers + (pool.capacity - 1 - i) * pool.histogram_size


cdef inline GradientStats* acquire_histogram(HistogramPool* pool) noexcept nogil:
    """Return an uninitialized histogram. `pool.n_free` must be positive."""
    pool.n_free -= 1
    return pool.free_list[pool.n_free]


cdef inline void release_histogram(HistogramPool* pool, GradientStats* histogram) noexcept nogil:
    """Return `histogram` to `pool`, unless it is NULL."""
    if histogram:
        pool.free_list[pool.n_free] = histogram
        pool.n_free += 1
