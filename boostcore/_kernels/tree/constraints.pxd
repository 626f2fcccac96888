cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from boostcore._kernels.tree.regularization cimport Bounds, clamp
from boostcore._kernels.types cimport Split


@cython.final
cdef class FeatureConstraints:
    cdef const int8_t[::1] monotone_constraints
    cdef const int64_t[::1] group_starts
    cdef const int32_t[::1] group_features
    cdef bint has_monotone_constraints, has_interaction_constraints

    cdef void mask_disallowed_features(
        self, const Split* splits, Py_ssize_t n_splits, Py_ssize_t leaf, uint8_t* feature_mask
    ) noexcept nogil


cdef inline void split_bounds(
    int direction, double left_value, double right_value, Bounds* left, Bounds* right
) noexcept nogil:
    """Derive the children's bounds from the parent's, which `left` holds on entry.

    If `direction` is nonzero, the two intervals meet at the midpoint of the children's values.
    """
    cdef double middle = clamp(left_value, left[0]) / 2 + clamp(right_value, left[0]) / 2
    middle = clamp(middle, left[0])
    right[0] = left[0]
    if direction > 0:
        left.upper = right.lower = middle
    elif direction < 0:
        left.lower = right.upper = middle
