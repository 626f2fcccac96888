# The quadrature for trees with vector leaves.
#
# A leaf's contribution to a feature group, per unit of leaf value, is the same for every output. It
# is therefore integrated once, and up to MAX_PENDING leaves are queued and then multiplied by their
# values together.

from libc.stdint cimport int32_t
from libc.string cimport memset

from boostcore._kernels.shap.paths cimport ByteRows, Edge, EdgeTree, has_value, next_branch
from boostcore._kernels.shap.quadrature cimport (
    MAX_LANES, MIN_LANES, Lanes, Quadrature, add_products, start_at_root, traverse_edge,
)

cdef enum:
    MAX_PENDING = 8

# An entry is a feature group, or an ordered pair of groups.
cdef struct PendingLeaves:
    int32_t* counts  # for each entry
    int32_t* leaves  # (entries, MAX_WAITING)
    double* gains  # (entries, MAX_WAITING, lanes)
    int32_t* feature_groups  # of the current leaf's slots
    double* slopes  # (slots, n_points, lanes)
    double* shap_values  # (entries, width, stride)
    Py_ssize_t stride


cdef inline void flush_pending(
    const PendingLeaves* pending, const EdgeTree* tree, Py_ssize_t entry, Py_ssize_t n_lanes
) noexcept nogil:
    cdef double sums[MAX_LANES]
    cdef const int32_t* leaves = pending.leaves + entry * MAX_PENDING
    cdef const double* gains = pending.gains + entry * MAX_PENDING * n_lanes
    cdef double* contribution
    cdef Py_ssize_t output, position, i, count = pending.counts[entry]
    cdef double value
    for output in range(tree.width):
        for i in range(n_lanes):
            sums[i] = 0
        for position in range(count):
            value = tree.values[output * tree.value_stride + leaves[position]]
            for i in range(n_lanes):
                sums[i] += value * gains[position * n_lanes + i]
        contribution = pending.shap_values + (entry * tree.width + output) * pending.stride
        for i in range(n_lanes):
            contribution[i] += sums[i]
    pending.counts[entry] = 0


cdef inline void queue_leaf(
    const PendingLeaves* pending, const EdgeTree* tree, Py_ssize_t entry, Py_ssize_t leaf,
    double* path_weight, double* slopes, Py_ssize_t n_points, Py_ssize_t n_lanes,
) noexcept nogil:
    cdef Py_ssize_t position = entry * MAX_PENDING + pending.counts[entry]
    memset(pending.gains + position * n_lanes, 0, n_lanes * sizeof(double))
    add_products(path_weight, slopes, n_points, pending.gains + position * n_lanes, n_lanes)
    pending.leaves[position] = leaf
    pending.counts[entry] += 1
    if pending.counts[entry] == MAX_PENDING:
        flush_pending(pending, tree, entry, n_lanes)


cdef inline void add_to(Lanes sums, Lanes added, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        sums[i] += added[i]


cdef inline void queue_leaf_outputs(
    const Quadrature* rule, const PendingLeaves* pending, const EdgeTree* tree, const Edge* edge,
    bint interactions, Py_ssize_t n_points, Py_ssize_t n_lanes,
) noexcept nogil:
    """Queue the contributions of the leaf below `edge`."""
    cdef Py_ssize_t i, slot, other, feature_group, size = n_points * n_lanes
    cdef double* path_weight = rule.path_weight + edge.depth * size
    cdef double* slopes
    cdef const Edge* above = edge
    memset(pending.slopes, 0, edge.n_slots * size * sizeof(double))
    while above.depth:
        pending.feature_groups[above.slot] = above.feature_group
        add_to(pending.slopes + above.slot * size, rule.slopes + above.depth * size, size)
        above = &tree.edges[above.parent]
    for slot in range(edge.n_slots):
        feature_group, slopes = pending.feature_groups[slot], pending.slopes + slot * size
        queue_leaf(
            pending, tree, feature_group * (tree.n_feature_groups + 1 if interactions else 1),
            ~edge.below, path_weight, slopes, n_points, n_lanes,
        )
        if interactions:
            for i in range(size):
                rule.totals[i] = path_weight[i] * slopes[i]
            for other in range(slot):
                queue_leaf(
                    pending, tree,
                    feature_group * tree.n_feature_groups + pending.feature_groups[other],
                    ~edge.below, rule.totals, pending.slopes + other * size, n_points, n_lanes,
                )


cdef inline void integrate_outputs(
    const Quadrature* rule, const PendingLeaves* pending, const EdgeTree* tree,
    const ByteRows* rows, Py_ssize_t first_row, bint interactions, Py_ssize_t n_lanes,
) noexcept nogil:
    """Add to `pending.shap_values` what `integrate` computes for a single output."""
    cdef Py_ssize_t n_points = MIN_LANES if n_lanes == 1 else rule.n_points
    cdef Py_ssize_t entry, e = 0
    cdef const Edge* edge
    start_at_root(rule, n_points, n_lanes)
    while e >= 0:
        edge = &tree.edges[e]
        if edge.below >= 0 or has_value(tree, ~edge.below):
            traverse_edge(
                rule, tree, e, rows, first_row, 1, rule.path_weight, True, n_points, n_lanes
            )
            if edge.below < 0:
                queue_leaf_outputs(rule, pending, tree, edge, interactions, n_points, n_lanes)
        e = edge.below if edge.below >= 0 else next_branch(tree, e)
    for entry in range(tree.n_feature_groups * (tree.n_feature_groups if interactions else 1)):
        if pending.counts[entry]:
            flush_pending(pending, tree, entry, n_lanes)
