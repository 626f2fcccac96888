# Represents a tree as the edges over which SHAP values are summed. Split k has the left edge 2k and
# the right edge 2k + 1. Edge -1 leads into the root. A feature group is one Shapley player.

from libc.stdint cimport int32_t, uint8_t

cdef enum:
    MAX_KEY_BITS = 12  # with more distinct conditions, few rows have equal results

# A row goes right if `bytes[column] & mask > threshold`.
cdef packed struct SplitCondition:
    int32_t column
    uint8_t mask
    uint8_t threshold

cdef struct ByteRows:
    const uint8_t* bytes  # (n_columns, stride)
    Py_ssize_t stride, count

cdef struct Edge:
    int32_t parent
    int32_t previous  # nearest ancestor edge with the same feature group, or -1
    int32_t below  # the left edge of the split that it leads to, or ~leaf
    int32_t depth
    int32_t feature_group  # numbered within the tree
    int32_t slot, n_slots  # index of its group among those on the path, and their count
    SplitCondition condition  # on the background's bytes
    SplitCondition row_condition  # on the explained rows' bytes
    double fraction  # of the parent's weight
    double cover  # product of the fractions of its group's edges on the path

cdef struct EdgeTree:
    Edge* edges
    Py_ssize_t n_edges, depth, n_slots
    int32_t* feature_groups  # their indices in the model
    Py_ssize_t n_feature_groups
    SplitCondition conditions[MAX_KEY_BITS]
    Py_ssize_t n_conditions  # distinct ones, capped at MAX_KEY_BITS + 1
    const double* values  # (width, value_stride)
    Py_ssize_t width, value_stride


cdef inline bint goes_right(
    SplitCondition condition, const ByteRows* rows, Py_ssize_t row
) noexcept nogil:
    cdef uint8_t byte = rows.bytes[condition.column * rows.stride + row] & condition.mask
    return byte > condition.threshold


cdef inline bint has_value(const EdgeTree* tree, Py_ssize_t leaf) noexcept nogil:
    cdef Py_ssize_t output
    for output in range(tree.width):
        if tree.values[output * tree.value_stride + leaf]:
            return True
    return False


cdef inline Py_ssize_t next_branch(const EdgeTree* tree, Py_ssize_t e) noexcept nogil:
    """Return the next edge in depth-first order after the subtree of `e`, or -1 at the end."""
    while e >= 0 and e & 1:
        e = tree.edges[e].parent
    return e + (e >= 0)


cdef inline void link_edges(
    EdgeTree* tree, const int32_t* leaves, const int32_t* feature_groups,
    const SplitCondition* conditions, Py_ssize_t n_splits, int32_t* leaf_edges,
    int32_t* local_indices,
) noexcept nogil:
    """Build the edges of `tree`, and write the edge into each leaf to `leaf_edges`.

    `local_indices` is scratch space with one zero per feature group of the model.
    """
    cdef Edge* edges = tree.edges
    cdef Edge edge
    cdef Py_ssize_t k
    tree.n_edges, tree.depth, tree.n_slots, tree.n_feature_groups = 2 * n_splits, 0, 0, 0
    leaf_edges[0] = -1
    for k in range(n_splits):
        if not local_indices[feature_groups[k]]:
            tree.feature_groups[tree.n_feature_groups] = feature_groups[k]
            tree.n_feature_groups += 1
            local_indices[feature_groups[k]] = tree.n_feature_groups
        edge.feature_group = local_indices[feature_groups[k]] - 1
        edge.parent = leaf_edges[leaves[k]]
        edge.condition = edge.row_condition = conditions[k]
        edge.previous, edge.depth = edge.parent, edges[edge.parent].depth + 1
        while edge.previous >= 0 and edges[edge.previous].feature_group != edge.feature_group:
            edge.previous = edges[edge.previous].parent
        edge.n_slots = edges[edge.parent].n_slots + (edge.previous < 0)
        edge.slot = edge.n_slots - 1 if edge.previous < 0 else edges[edge.previous].slot
        edges[2 * k] = edges[2 * k + 1] = edge
        edges[edge.parent].below = 2 * k
        leaf_edges[leaves[k]], leaf_edges[k + 1] = 2 * k, 2 * k + 1
        tree.depth, tree.n_slots = max(tree.depth, edge.depth), max(tree.n_slots, edge.n_slots)
    for k in range(n_splits + 1):
        edges[leaf_edges[k]].below = ~k
    for k in range(tree.n_feature_groups):
        local_indices[tree.feature_groups[k]] = 0


cdef inline void set_fractions_from_weights(EdgeTree* tree, const double* weights) noexcept nogil:
    """Set each edge's fraction from the leaf `weights`, or to 0.5 below a node of zero weight."""
    cdef Edge* edges = tree.edges
    cdef Py_ssize_t e
    cdef double total
    for e in reversed(range(tree.n_edges)):  # `cover` holds the weight for now
        if edges[e].below < 0:
            edges[e].cover = weights[~edges[e].below]
        else:
            edges[e].cover = edges[edges[e].below].cover + edges[edges[e].below + 1].cover
    for e in range(tree.n_edges):
        total = edges[e].cover + edges[e ^ 1].cover
        edges[e].fraction = edges[e].cover / total if total > 0 else 0.5
    compute_covers(tree)


cdef inline void set_fractions_from_row(
    EdgeTree* tree, const ByteRows* rows, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t e
    for e in range(tree.n_edges):
        tree.edges[e].fraction = goes_right(tree.edges[e].condition, rows, row) == e & 1
    compute_covers(tree)


cdef inline void compute_covers(EdgeTree* tree) noexcept nogil:
    cdef Py_ssize_t e
    (tree.edges - 1).cover = 1
    for e in range(tree.n_edges):
        tree.edges[e].cover = tree.edges[e].fraction * tree.edges[tree.edges[e].previous].cover


cdef inline bint map_conditions_to_bits(EdgeTree* tree) noexcept nogil:
    """Map each distinct condition to a bit of a two-byte key. Return False if too many."""
    cdef Py_ssize_t e, bit
    cdef SplitCondition condition
    tree.n_conditions = 0
    for e in range(0, tree.n_edges, 2):
        condition = tree.edges[e].condition
        if find_condition_bit(tree, condition) == tree.n_conditions:
            tree.n_conditions += 1
            if tree.n_conditions > MAX_KEY_BITS:
                return False
            tree.conditions[tree.n_conditions - 1] = condition
    for e in range(0, tree.n_edges, 2):
        bit = find_condition_bit(tree, tree.edges[e].condition)
        tree.edges[e].row_condition = tree.edges[e + 1].row_condition = SplitCondition(
            bit // 8, 1 << bit % 8, 0
        )
    return True


cdef inline Py_ssize_t find_condition_bit(
    const EdgeTree* tree, SplitCondition condition
) noexcept nogil:
    cdef Py_ssize_t bit
    for bit in reversed(range(tree.n_conditions)):
        if (
            tree.conditions[bit].column == condition.column
            and tree.conditions[bit].mask == condition.mask
            and tree.conditions[bit].threshold == condition.threshold
        ):
            return bit
    return tree.n_conditions
