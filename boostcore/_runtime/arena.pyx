"""An arena allocator, whose memory is freed together with the arena."""

import numpy as np

from boostcore._runtime.primitives cimport REDZONE_BYTES, poison_memory

cdef enum:
    CACHE_LINE = 64
    MIN_BUFFER_BYTES = 16384  # wide input makes many small allocations


cdef class Arena:
    """Allocate from NumPy buffers, which use huge pages and raise `MemoryError` on failure."""

    def __cinit__(self):
        self.buffers = []

    cdef void* allocate(self, Py_ssize_t count, size_t item_size) except NULL:
        """Return `count * item_size` zeroed bytes that share no cache line with other allocations.

        Pages that are never accessed use no physical memory.
        """
        cdef size_t n_used = count * item_size
        cdef size_t n_bytes = (n_used // CACHE_LINE + 1) * CACHE_LINE + REDZONE_BYTES
        cdef unsigned char[::1] buffer
        if n_bytes > self.n_free_bytes:
            buffer = np.zeros(max(n_bytes, <size_t>MIN_BUFFER_BYTES) + CACHE_LINE, np.uint8)
            self.buffers.append(buffer.base)
            self.n_free_bytes = buffer.shape[0] - CACHE_LINE
            self.free_start = &buffer[CACHE_LINE - <size_t>&buffer[0] % CACHE_LINE]
        poison_memory(self.free_start + n_used, n_bytes - n_used)
        self.free_start += n_bytes
        self.n_free_bytes -= n_bytes
        return self.free_start - n_bytes
