cdef class Arena:
    cdef list buffers
    cdef unsigned char* free_start  # first unallocated byte of the last buffer
    cdef size_t n_free_bytes

    cdef void* allocate(self, Py_ssize_t count, size_t item_size) except NULL
