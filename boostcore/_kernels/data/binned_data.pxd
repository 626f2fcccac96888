cimport cython

from boostcore._kernels.data.tiles cimport BinnedRows
from boostcore._kernels.types cimport Feature
from boostcore._runtime.arena cimport Arena


@cython.final
cdef class BinnedData:
    cdef readonly Py_ssize_t n_rows, n_features
    # Entries per histogram; the last is the total over all rows.
    cdef readonly Py_ssize_t histogram_size
    cdef readonly BinnedRows row_major
    cdef Arena arena
    cdef Feature* features
