from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory


cdef inline object view_as_int64(void* start, Py_ssize_t n_words):
    """Return a writable int64 view of `n_words` items at `start`, for an in-place allreduce."""
    return PyMemoryView_FromMemory(<char*>start, 8 * n_words, PyBUF_WRITE).cast("q")
