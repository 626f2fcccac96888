from libc.stdint cimport uint8_t, uint64_t


cdef void sample_features(
    uint64_t rng_key, double fraction, const uint8_t* feature_mask, uint8_t* sampled_mask,
    Py_ssize_t n_features,
) noexcept nogil
