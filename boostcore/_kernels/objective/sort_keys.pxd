# Order-preserving conversion of floats to integers, whose comparisons compilers vectorize.

from libc.stdint cimport INT64_MAX, int64_t

from boostcore._runtime.primitives cimport from_bits, to_bits


cdef inline int64_t flip_negative(int64_t bits) noexcept nogil:
    return bits ^ (bits >> 63 & INT64_MAX)


cdef inline int64_t to_sort_key(double value) noexcept nogil:
    return flip_negative(to_bits(value + 0.0))  # the addition turns -0 into 0


cdef inline double from_sort_key(int64_t key) noexcept nogil:
    return from_bits(flip_negative(key))
