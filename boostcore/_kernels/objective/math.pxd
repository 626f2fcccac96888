# Elementary functions that, unlike libm's, vectorize and round identically on every processor.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t

from boostcore._runtime.primitives cimport from_bits, to_bits

cdef extern from *:
    # Literals, which the compiler folds into the vector loops.
    const double LOG2_E "1.4426950408889634"
    const double LN2_HIGH "0x1.62e42feep-1"  # its product with an exponent is exact
    const double LN2_LOW "0x1.a39ef35793c76p-33"
    const double ROUNDER "0x1.8p52"  # adding it leaves the nearest integer in the low bits
    const double SQRT_HALF "0.7071067811865476"
    const double MIN_HESS "1e-16"  # keeps a Newton step finite at a probability of 0 or 1


cdef inline double clip(double x, double bound) noexcept nogil:
    return min(max(x, -bound), bound)


cdef inline double fast_exp(double x) noexcept nogil:
    """Return exp(x) for x <= 700, with a relative error of 1e-14. The result is always > 0."""
    x = max(x, -700.0)
    cdef double shifted = x * LOG2_E + ROUNDER
    cdef double exponent = shifted - ROUNDER
    cdef double r = x - exponent * LN2_HIGH - exponent * LN2_LOW
    cdef double r2 = r * r, r4 = r2 * r2
    # Taylor series of degree 11, in three independent parts for instruction-level parallelism.
    cdef double low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6))
    cdef double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040))
    cdef double high = (
        (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800))
    )
    return (low + r4 * (middle + r4 * high)) * from_bits(<uint64_t>(to_bits(shifted) + 1023) << 52)


cdef inline double fast_log(double x) noexcept nogil:
    """Return log(x) for a positive, normal x, with an error of 1e-14."""
    # x is a power of two times a mantissa within a factor of sqrt(2) of 1.
    cdef int64_t biased = <uint64_t>(to_bits(x) - to_bits(SQRT_HALF) + to_bits(1.0)) >> 52
    cdef double mantissa = from_bits(to_bits(x) - (biased << 52) + to_bits(1.0))
    cdef double exponent = from_bits(to_bits(ROUNDER) + biased) - (ROUNDER + 1023)
    cdef double s = (mantissa - 1) / (mantissa + 1)
    cdef double s2 = s * s, s4 = s2 * s2, s8 = s4 * s4
    # The mantissa's logarithm is 2 artanh(s), here to the 17th power.
    cdef double low = (1 + s2 * (1.0 / 3)) + s4 * (1.0 / 5 + s2 * (1.0 / 7))
    cdef double high = (1.0 / 9 + s2 * (1.0 / 11)) + s4 * (1.0 / 13 + s2 * (1.0 / 15))
    cdef double series = low + s8 * (high + s8 * (1.0 / 17))
    return exponent * LN2_HIGH + (2 * s * series + exponent * LN2_LOW)


cdef struct ProbabilityPair:
    double negative
    double positive


cdef inline ProbabilityPair sigmoid(double score) noexcept nogil:
    """Return 1 - p and p separately, so that the one near 0 keeps its precision."""
    cdef double ratio = fast_exp(-fabs(score))
    cdef double larger = 1 / (1 + ratio), smaller = ratio * larger
    return ProbabilityPair(smaller if score >= 0 else larger, larger if score >= 0 else smaller)
