# Interventional SHAP values of one tree against background rows, computed leaf by leaf.
#
# A row's mismatch mask at a leaf has a bit for each feature group with an edge on the path that the
# row does not take. A combination of an explained row and a background row reaches the leaf only if
# their masks are disjoint. It must take the a mismatched groups of the background row from the
# explained row, and the b mismatched groups of the explained row from the background row. Each of
# the former gains (a - 1)! b! / (a + b)! of the leaf value, and the latter share the loss equally.
# Rows with equal masks are computed once.

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from boostcore._runtime.thread_pool cimport poll_interrupt
from boostcore._kernels.shap.paths cimport (
    ByteRows, Edge, EdgeTree, SplitCondition, has_value, next_branch,
)

cdef enum:
    MAX_SLOTS = 64  # one bit of a mismatch mask each
    MAX_GROUPED_BITS = 16
    MIN_ROW_PAIRS_TO_POLL = 10000  # a smaller leaf costs about as much as a clock read

# Rows with equal keys, in the order in which they first occur.
cdef struct RowGroups:
    Py_ssize_t count
    int32_t* row_groups
    uint64_t* keys
    double* sizes

cdef struct InterventionalState:
    const double* shapley_weights  # (MAX_SLOTS + 1, MAX_SLOTS + 1), by a and b
    int32_t* positions  # 2 ** MAX_GROUPED_BITS zeros
    uint64_t* mismatches  # (depth + 1, rows)
    # The same for the background rows, except those that share a mismatch with every explained row.
    Py_ssize_t* n_active
    int32_t* active_rows
    uint64_t* active_mismatches
    RowGroups groups, background_groups
    int32_t* n_mismatches  # for each group
    double* by_size  # (n_slots + 1, groups): Shapley weights, by a
    double* gains  # (n_slots, groups)
    double* weighted  # for each group, or each row
    double* losses


cdef inline void group_rows(
    const uint64_t* keys, Py_ssize_t n_rows, Py_ssize_t n_bits, int32_t* positions,
    RowGroups* groups,
) noexcept nogil:
    """Group the rows by `keys`. If `n_bits` exceeds `MAX_GROUPED_BITS`, each row is a group."""
    cdef Py_ssize_t i, count = 0
    cdef int32_t position
    if n_bits > MAX_GROUPED_BITS:
        for i in range(n_rows):
            groups.row_groups[i], groups.keys[i] = i, keys[i]
        groups.count = n_rows
        return
    for i in range(n_rows):
        position = positions[keys[i]]
        if not position:
            groups.keys[count] = keys[i]
            count += 1
            positions[keys[i]] = position = count
        groups.row_groups[i] = position - 1
    for i in range(count):
        positions[groups.keys[i]] = 0
    groups.count = count


cdef inline void set_condition_bits(
    const uint64_t* before, SplitCondition condition, const ByteRows* rows, bint side,
    Py_ssize_t bit, uint64_t* after,
) noexcept nogil:
    """Copy `before` to `after`, setting `bit` for the rows whose result equals `side`."""
    cdef const uint8_t* column = rows.bytes + condition.column * rows.stride
    cdef uint8_t mask = condition.mask, threshold = condition.threshold, flip = not side
    cdef Py_ssize_t i
    for i in range(rows.count):
        after[i] = before[i] | <uint64_t>((<uint8_t>(column[i] & mask) > threshold) ^ flip) << bit


cdef inline int count_bits(uint64_t bits) noexcept nogil:
    cdef int count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


cdef inline void compute_leaf_gains(InterventionalState* work, Py_ssize_t n_slots) noexcept nogil:
    """Fill `work.gains` for a leaf value of 1, summed over the background rows."""
    cdef Py_ssize_t i, slot, other, size, n = work.groups.count
    cdef const uint64_t* keys = work.groups.keys
    cdef double* weighted = work.weighted
    cdef double* losses = work.losses
    cdef double* gains
    cdef const double* by_size
    cdef uint64_t mismatch_mask, left
    cdef double group_size, n_reaching = 0
    for i in range(n):
        work.n_mismatches[i], losses[i] = count_bits(keys[i]), 0
    for size in range(1, n_slots + 1):
        for i in range(n):
            work.by_size[size * n + i] = work.shapley_weights[
                size * (MAX_SLOTS + 1) + work.n_mismatches[i]
            ]
    memset(work.gains, 0, n_slots * n * sizeof(double))
    for other in range(work.background_groups.count):
        mismatch_mask = work.background_groups.keys[other]
        group_size = work.background_groups.sizes[other]
        if not mismatch_mask:
            n_reaching += group_size
            continue
        by_size, left = work.by_size + count_bits(mismatch_mask) * n, mismatch_mask
        for i in range(n):
            weighted[i] = (0 if keys[i] & mismatch_mask else group_size) * by_size[i]
        while left:
            gains = work.gains + count_bits(~left & (left - 1)) * n
            for i in range(n):
                gains[i] += weighted[i]
            left &= left - 1
    for slot in range(n_slots):
        for i in range(n):
            losses[i] += work.gains[slot * n + i]
    for i in range(n):
        losses[i] = (losses[i] + n_reaching) / max(work.n_mismatches[i], 1)
    for slot in range(n_slots):
        for i in range(n):
            work.gains[slot * n + i] -= losses[i] if keys[i] >> slot & 1 else 0


cdef inline void add_leaf_contributions(
    InterventionalState* work, const EdgeTree* tree, const Edge* edge, Py_ssize_t n_rows,
    Py_ssize_t n_background, double* shap_values, Py_ssize_t stride,
) noexcept nogil:
    cdef RowGroups* others = &work.background_groups
    cdef const int32_t* groups = work.groups.row_groups
    cdef Py_ssize_t i, output, leaf = ~edge.below, n_active = work.n_active[edge.depth]
    cdef const double* gains
    cdef double* weighted = work.weighted
    cdef double* contribution
    cdef double value
    group_rows(
        work.mismatches + edge.depth * n_rows, n_rows, edge.n_slots, work.positions, &work.groups
    )
    group_rows(
        work.active_mismatches + edge.depth * n_background, n_active, edge.n_slots, work.positions,
        others,
    )
    memset(others.sizes, 0, others.count * sizeof(double))
    for i in range(n_active):
        others.sizes[others.row_groups[i]] += 1
    compute_leaf_gains(work, edge.n_slots)
    while edge.depth:
        if edge.previous < 0:
            gains = work.gains + edge.slot * work.groups.count
            for i in range(n_rows):
                weighted[i] = gains[groups[i]]
            for output in range(tree.width):
                value = tree.values[output * tree.value_stride + leaf]
                contribution = shap_values + (edge.feature_group * tree.width + output) * stride
                for i in range(n_rows):
                    contribution[i] += value * weighted[i]
        edge = &tree.edges[edge.parent]


cdef inline Py_ssize_t filter_active_rows(
    InterventionalState* work, const Edge* edge, bint side, const ByteRows* background,
    const uint64_t* mismatches, Py_ssize_t n_rows,
) noexcept nogil:
    """Propagate the background rows along `edge`, given the explained rows' `mismatches`."""
    cdef const uint8_t* column = background.bytes + edge.condition.column * background.stride
    cdef uint8_t mask = edge.condition.mask, threshold = edge.condition.threshold
    cdef Py_ssize_t i, count = 0, size = background.count, slot = edge.slot
    cdef int32_t* rows = work.active_rows + (edge.depth - 1) * size
    cdef uint64_t* keys = work.active_mismatches + (edge.depth - 1) * size
    cdef uint64_t key, common = mismatches[0]
    for i in range(n_rows):
        common &= mismatches[i]
    for i in range(work.n_active[edge.depth - 1]):
        key = keys[i] | <uint64_t>((<uint8_t>(column[rows[i]] & mask) > threshold) ^ side) << slot
        rows[size + count], keys[size + count] = rows[i], key
        count += key & common == 0
    work.n_active[edge.depth] = count
    return count


cdef inline int compute_interventional(
    InterventionalState* work, const EdgeTree* tree, const ByteRows* rows,
    const ByteRows* background, double* shap_values, Py_ssize_t stride, double* next_poll_time,
) except -1 nogil:
    """Add to `shap_values`, of shape (feature groups, width, stride)."""
    cdef Py_ssize_t i, e = 0
    cdef const Edge* edge
    cdef uint64_t* mismatches
    cdef bint is_reached
    work.n_active[0] = background.count
    for i in range(background.count):
        work.active_rows[i] = i
    memset(work.mismatches, 0, rows.count * sizeof(uint64_t))
    while e >= 0:
        edge = &tree.edges[e]
        mismatches = work.mismatches + edge.depth * rows.count
        set_condition_bits(
            mismatches - rows.count, edge.row_condition, rows, not e & 1, edge.slot, mismatches
        )
        is_reached = filter_active_rows(work, edge, e & 1, background, mismatches, rows.count) > 0
        if is_reached and edge.below >= 0:
            e = edge.below
            continue
        if is_reached and has_value(tree, ~edge.below):
            if rows.count * background.count > MIN_ROW_PAIRS_TO_POLL:
                poll_interrupt(next_poll_time)
            add_leaf_contributions(
                work, tree, edge, rows.count, background.count, shap_values, stride
            )
        e = next_branch(tree, e)
    return 0
