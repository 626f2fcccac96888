# Exact weighted quantiles by selection (Floyd & Rivest 1975).
#
# Values are stored as order-preserving integer keys and weights as integers, so that all passes but
# one vectorize and no result depends on the order of the items.

from libc.math cimport ceil, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from boostcore._kernels.objective.sort_keys cimport from_sort_key
from boostcore._runtime.primitives cimport ceil_div
from boostcore._runtime.random cimport derive_key

cdef enum:
    MIN_SAMPLED = 512  # fewer items are partitioned at one random pivot
    SAMPLE_RATIO = 16
    MAX_SAMPLE = 1024

cdef struct WeightedKeys:
    int64_t* keys
    int64_t* weights  # NULL for all ones
    Py_ssize_t n

cdef struct KeyRange:
    int64_t low, high  # inclusive

cdef struct PivotWeights:
    int64_t below, up_to  # the weight of keys < low, and of keys <= high


cdef inline WeightedKeys slice_items(
    WeightedKeys items, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if items.weights:
        items.weights += start
    return WeightedKeys(items.keys + start, items.weights, stop - start)


cdef inline int64_t get_weight(WeightedKeys items, Py_ssize_t i) noexcept nogil:
    return items.weights[i] if items.weights else 1


cdef inline int64_t total_weight(WeightedKeys items) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t total = 0
    for i in range(items.n):
        total += get_weight(items, i)
    return total


cdef inline WeightedKeys filter_items(
    WeightedKeys items, KeyRange kept, WeightedKeys out
) noexcept nogil:
    """Copy the items in the range `kept` to `out`, which may alias `items`, without branching."""
    cdef Py_ssize_t i, n = 0
    cdef int64_t key
    cdef size_t width = <size_t>kept.high - <size_t>kept.low
    for i in range(items.n):
        key = items.keys[i]
        out.keys[n] = key
        if items.weights:
            out.weights[n] = items.weights[i]
        n += <size_t>key - <size_t>kept.low <= width
    if not items.weights:
        out.weights = NULL
    return slice_items(out, 0, n)


cdef inline Py_ssize_t get_sample_size(Py_ssize_t n) noexcept nogil:
    return min(ceil_div(n, SAMPLE_RATIO), <Py_ssize_t>MAX_SAMPLE)


cdef inline KeyRange estimate_pivots(WeightedKeys sample, double fraction) noexcept nogil:
    """Return two keys that probably enclose the `fraction` quantile of the sampled population."""
    cdef int64_t[MAX_SAMPLE] keys, weights
    cdef WeightedKeys scratch = WeightedKeys(&keys[0], &weights[0], sample.n)
    cdef int64_t total = total_weight(sample)
    if not total:
        return KeyRange(INT64_MIN, INT64_MAX)
    cdef double margin = 2.5 * sqrt(fraction * (1 - fraction) / sample.n) + 1.0 / sample.n
    return KeyRange(
        select(sample, scratch, total, max(<int64_t>((fraction - margin) * total), 1)),
        select(sample, scratch, total, min(<int64_t>((fraction + margin) * total) + 1, total)),
    )


cdef inline KeyRange sample_pivots(WeightedKeys items, double fraction) noexcept nogil:
    cdef int64_t[MAX_SAMPLE] keys, weights
    cdef Py_ssize_t i, sampled_index, n = get_sample_size(items.n)
    for i in range(n):
        sampled_index = derive_key(items.n, i) % items.n
        keys[i], weights[i] = items.keys[sampled_index], get_weight(items, sampled_index)
    return estimate_pivots(WeightedKeys(&keys[0], &weights[0], n), fraction)


cdef inline PivotWeights sum_pivot_weights(WeightedKeys items, KeyRange pivots) noexcept nogil:
    cdef PivotWeights result = PivotWeights(0, 0)
    cdef Py_ssize_t i
    for i in range(items.n):
        result.below += get_weight(items, i) & -<int64_t>(items.keys[i] < pivots.low)
        result.up_to += get_weight(items, i) & -<int64_t>(items.keys[i] <= pivots.high)
    return result


cdef inline int64_t select(
    WeightedKeys items, WeightedKeys scratch, int64_t total, int64_t target_weight
) noexcept nogil:
    """Return the minimum key whose cumulative weight reaches `target_weight`, in [1, total]."""
    cdef KeyRange pivots, kept
    cdef Py_ssize_t n_before = items.n + 1
    cdef PivotWeights pivot_weights
    cdef int64_t below, up_to
    while True:
        # Among many equal keys a range may exclude nothing, but a single pivot always does.
        if MIN_SAMPLED <= items.n < n_before:
            pivots = sample_pivots(items, <double>target_weight / total)
        else:
            pivots.low = pivots.high = items.keys[derive_key(items.n, target_weight) % items.n]
        pivot_weights = sum_pivot_weights(items, pivots)
        below, up_to = pivot_weights.below, pivot_weights.up_to
        if target_weight <= below:
            kept, total = KeyRange(INT64_MIN, pivots.low - 1), below
        elif target_weight > up_to:
            kept = KeyRange(pivots.high + 1, INT64_MAX)
            total, target_weight = total - up_to, target_weight - up_to
        elif pivots.low < pivots.high:
            kept, total, target_weight = pivots, up_to - below, target_weight - below
        else:
            return pivots.low
        n_before = items.n
        items = filter_items(items, kept, scratch)


cdef inline double select_quantile(
    WeightedKeys items, WeightedKeys scratch, int64_t total, double target_weight
) noexcept nogil:
    """Return the value at cumulative weight `target_weight`, or at a boundary the midpoint."""
    cdef int64_t key = select(items, scratch, total, max(<int64_t>ceil(target_weight), 1))
    cdef int64_t weight, candidate, cumulative_weight = 0, next_key = INT64_MAX
    cdef Py_ssize_t i
    if target_weight != ceil(target_weight) or target_weight == total:
        return from_sort_key(key)
    for i in range(items.n):
        weight, candidate = get_weight(items, i), items.keys[i]
        cumulative_weight += weight & -<int64_t>(candidate <= key)
        candidate = candidate if (candidate > key) & (weight > 0) else INT64_MAX
        next_key = min(next_key, candidate)
    if cumulative_weight == target_weight:
        return from_sort_key(key) / 2 + from_sort_key(next_key) / 2
    return from_sort_key(key)
