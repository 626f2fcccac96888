from libc.stdint cimport int32_t

from boostcore._kernels.types cimport Feature


cdef Py_ssize_t find_bundles(
    const Feature* features, Py_ssize_t n_features, Py_ssize_t n_rows, int32_t* bundle_indices
) except -1
