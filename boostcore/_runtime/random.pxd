# The generator is counter-based: a draw is a hash of (key, index), so it depends neither on the
# thread nor on earlier draws. The mixing constants are SplitMix64's (Steele et al. 2014).

from libc.stdint cimport int32_t, uint64_t

from boostcore._runtime.primitives cimport from_bits

cdef extern from *:
    const uint64_t KEY_STEP "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t derive_key(uint64_t key, uint64_t index) noexcept nogil:
    cdef uint64_t bits = key + (index + 1) * KEY_STEP
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline double draw_uniform(uint64_t key, uint64_t index) noexcept nogil:
    """Return a uniform value in [0, 1), by filling the mantissa of 1.0 and subtracting 1."""
    return from_bits(derive_key(key, index) >> 12 | 0x3FF0000000000000ULL) - 1.0


cdef inline double draw_normal(uint64_t key, uint64_t index) noexcept nogil:
    """Return an approximately standard normal value: the scaled sum of four uniform values."""
    cdef uint64_t bits = derive_key(key, index)
    bits = (bits & 0x0000FFFF0000FFFFULL) + (bits >> 16 & 0x0000FFFF0000FFFFULL)
    return (<int32_t>(bits + (bits >> 32)) - 2 * 65535) * (1.7320508075688772 / 65536)
