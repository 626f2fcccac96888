# Path-dependent SHAP values of one tree, in time proportional to its edges times half its depth.
#
# Let each feature group be known with probability t. A leaf is then reached with a probability that
# is the product, over the groups on its path, of f = t * follows + (1 - t) * cover, where `follows`
# is 1 if the row takes all edges of that group. A Shapley value is the integral over t of the
# expected score's derivative in one group's probability (Owen 1972), and an interaction value that
# of a mixed derivative. These are polynomials, so Gauss-Legendre quadrature is exact.
#
# An edge multiplies the path weight of its subtree by the ratio of its group's new f to the old. It
# also changes the slope (follows - cover) / f, and contributes that change times the total of its
# subtree.

from libc.stdint cimport int32_t, uint8_t

from boostcore._kernels.shap.paths cimport ByteRows, Edge, EdgeTree, SplitCondition


cdef extern from *:
    ctypedef double* Lanes "double* __restrict"  # one value per row; does not alias

cdef enum:
    MIN_LANES = 8  # rows that traverse a tree together
    MAX_LANES = 32

# The tables of an edge, with one value per quadrature point. A row that has taken all previous
# edges of the group either stays on the path or leaves it. For other rows the factor is the edge's
# fraction, and the slope is unchanged.
cdef enum:
    STAY_FACTOR, LEAVE_FACTOR, STAY_SLOPE, LEAVE_SLOPE, INVERSE, N_TABLES

cdef struct Quadrature:
    Py_ssize_t n_points, width  # `width` is padded with zero weights to a multiple of MIN_LANES
    const double* points  # (3, width): t, its weight, and 1 / (1 - t)
    double* tables  # (n_edges, N_TABLES, width), after those of edge -1
    # For the edges of the current path.
    double* follows  # (depth + 1, lanes): 0 or 1, since products vectorise better than choices
    double* path_weight  # (depth + 1, n_points, lanes), as are the next two
    double* totals
    double* slopes


cdef inline void tabulate_edge(
    Lanes points, Lanes inverses, double before, double cover, Lanes tables, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double left, inverse
    for i in range(width):
        left = (1 - points[i]) * cover
        tables[INVERSE * width + i] = inverse = 1 / (points[i] + left)
        tables[STAY_FACTOR * width + i] = (points[i] + left) * inverses[i]
        tables[LEAVE_FACTOR * width + i] = left * inverses[i]
        tables[STAY_SLOPE * width + i] = (before - cover) * inverses[i] * inverse
        tables[LEAVE_SLOPE * width + i] = -inverses[i] * points[2 * width + i]


cdef inline void tabulate(Quadrature* rule, const EdgeTree* tree, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t e, i, previous, size = N_TABLES * width
    for i in range(width):
        rule.tables[INVERSE * width + i] = 1
    for e in range(tree.n_edges):
        previous = tree.edges[e].previous
        tabulate_edge(
            <double*>rule.points, rule.tables + (previous + 1) * size + INVERSE * width,
            tree.edges[previous].cover, tree.edges[e].cover, rule.tables + (e + 1) * size, width,
        )


cdef inline void update_follows(
    const uint8_t* column, SplitCondition condition, int32_t is_left, Lanes followed, Lanes follows,
    Py_ssize_t n_lanes,
) noexcept nogil:
    cdef int32_t agrees[MAX_LANES]
    cdef Py_ssize_t i
    for i in range(n_lanes):
        agrees[i] = (column[i] & condition.mask > condition.threshold) ^ is_left
    for i in range(n_lanes):
        follows[i] = followed[i] * agrees[i]


cdef inline void descend(
    Lanes tables, Py_ssize_t n_points, Py_ssize_t width, double fraction, double value,
    Lanes followed, Lanes follows, Lanes above, Lanes below, Py_ssize_t n_lanes,
) noexcept nogil:
    cdef double stays[MAX_LANES]
    cdef double leaves[MAX_LANES]
    cdef double others[MAX_LANES]
    cdef Py_ssize_t point, i
    cdef double stay, leave
    for i in range(n_lanes):
        stays[i], leaves[i] = follows[i] * value, (followed[i] - follows[i]) * value
        others[i] = (1 - followed[i]) * (fraction * value)
    for point in range(n_points):
        stay, leave = tables[STAY_FACTOR * width + point], tables[LEAVE_FACTOR * width + point]
        for i in range(n_lanes):
            below[i] = above[i] * (stay * stays[i] + leave * leaves[i] + others[i])
        above += n_lanes
        below += n_lanes


cdef inline void ascend(
    Lanes tables, Py_ssize_t n_points, Py_ssize_t width, bint is_second, Lanes followed,
    Lanes follows, Lanes above, Lanes below, Lanes contribution, Py_ssize_t n_lanes,
) noexcept nogil:
    cdef double stays[MAX_LANES]
    cdef double leaves[MAX_LANES]
    cdef Py_ssize_t point, i
    cdef double stay, leave
    for i in range(n_lanes):
        stays[i] = leaves[i] = 0
    for point in range(n_points):
        stay, leave = tables[STAY_SLOPE * width + point], tables[LEAVE_SLOPE * width + point]
        for i in range(n_lanes):
            stays[i] += below[point * n_lanes + i] * stay
            leaves[i] += below[point * n_lanes + i] * leave
    for i in range(n_lanes):
        contribution[i] += stays[i] * follows[i] + leaves[i] * (followed[i] - follows[i])
    for _ in range(n_points):
        for i in range(n_lanes):
            above[i] = above[i] + below[i] if is_second else below[i]
        above += n_lanes
        below += n_lanes


cdef inline void find_slopes(
    Lanes tables, Py_ssize_t n_points, Py_ssize_t width, Lanes followed, Lanes follows,
    Lanes slopes, Py_ssize_t n_lanes,
) noexcept nogil:
    cdef Py_ssize_t point, i
    cdef double stay, leave
    for point in range(n_points):
        stay, leave = tables[STAY_SLOPE * width + point], tables[LEAVE_SLOPE * width + point]
        for i in range(n_lanes):
            slopes[point * n_lanes + i] = stay * follows[i] + leave * (followed[i] - follows[i])


cdef inline void add_products(
    Lanes first, Lanes second, Py_ssize_t n_points, Lanes contribution, Py_ssize_t n_lanes
) noexcept nogil:
    cdef double sums[MAX_LANES]
    cdef Py_ssize_t point, i
    for i in range(n_lanes):
        sums[i] = 0
    for point in range(n_points):
        for i in range(n_lanes):
            sums[i] += first[point * n_lanes + i] * second[point * n_lanes + i]
    for i in range(n_lanes):
        contribution[i] += sums[i]


cdef inline void add_interactions(
    const Quadrature* rule, const EdgeTree* tree, const Edge* edge, double* shap_values,
    Py_ssize_t stride, Py_ssize_t n_points, Py_ssize_t n_lanes,
) noexcept nogil:
    """Add the interactions of `edge` with its ancestors of other groups. Overwrites its total."""
    cdef Py_ssize_t i, size = n_points * n_lanes
    cdef double* total = rule.totals + edge.depth * size
    cdef const Edge* other = &tree.edges[edge.parent]
    for i in range(size):
        total[i] *= rule.slopes[edge.depth * size + i]
    while other.depth:
        if other.feature_group != edge.feature_group:
            add_products(
                total, rule.slopes + other.depth * size, n_points,
                shap_values
                + (edge.feature_group * tree.n_feature_groups + other.feature_group) * stride,
                n_lanes,
            )
        other = &tree.edges[other.parent]


cdef inline void start_at_root(
    const Quadrature* rule, Py_ssize_t n_points, Py_ssize_t n_lanes
) noexcept nogil:
    cdef Py_ssize_t point, i
    for i in range(n_lanes):
        rule.follows[i] = 1
    for point in range(n_points):
        for i in range(n_lanes):
            rule.path_weight[point * n_lanes + i] = rule.points[rule.width + point]


cdef inline void traverse_edge(
    const Quadrature* rule, const EdgeTree* tree, Py_ssize_t e, const ByteRows* rows,
    Py_ssize_t first_row, double value, double* results, bint compute_slopes, Py_ssize_t n_points,
    Py_ssize_t n_lanes,
) noexcept nogil:
    """Write the path weight of edge `e`, times `value`, to `results` at the edge's depth."""
    cdef const Edge* edge = &tree.edges[e]
    cdef Py_ssize_t width = MIN_LANES if n_lanes == 1 else rule.width, size = n_points * n_lanes
    cdef double* tables = rule.tables + (e + 1) * N_TABLES * width
    cdef double* follows = rule.follows + edge.depth * n_lanes
    cdef double* followed = rule.follows + tree.edges[edge.previous].depth * n_lanes
    update_follows(
        rows.bytes + edge.row_condition.column * rows.stride + first_row, edge.row_condition,
        not e & 1, followed, follows, n_lanes,
    )
    descend(
        tables, n_points, width, edge.fraction, value, followed, follows,
        rule.path_weight + (edge.depth - 1) * size, results + edge.depth * size, n_lanes,
    )
    if compute_slopes:
        find_slopes(
            tables, n_points, width, followed, follows, rule.slopes + edge.depth * size, n_lanes
        )


cdef inline void integrate(
    const Quadrature* rule, const EdgeTree* tree, const ByteRows* rows, Py_ssize_t first_row,
    bint interactions, double* shap_values, Py_ssize_t stride, Py_ssize_t n_lanes,
) noexcept nogil:
    """Add to the `shap_values` of `n_lanes` rows. `n_lanes` is a compile-time constant.

    Consecutive feature groups are `stride` apart. With `interactions`, ordered pairs are, and the
    groups' values are on the diagonal. A single row is vectorized over the quadrature points
    instead, which requires at most `MIN_LANES` points.
    """
    cdef Py_ssize_t n_points = MIN_LANES if n_lanes == 1 else rule.n_points
    cdef Py_ssize_t width = MIN_LANES if n_lanes == 1 else rule.width
    cdef Py_ssize_t e = 0, size = n_points * n_lanes
    cdef Py_ssize_t group_stride = stride * (tree.n_feature_groups + 1 if interactions else 1)
    cdef const Edge* edge
    cdef bint is_going_down = True
    start_at_root(rule, n_points, n_lanes)
    while e >= 0:
        edge = &tree.edges[e]
        if is_going_down:
            traverse_edge(
                rule, tree, e, rows, first_row, tree.values[~edge.below] if edge.below < 0 else 1,
                rule.totals if edge.below < 0 else rule.path_weight, interactions, n_points,
                n_lanes,
            )
            if edge.below >= 0:
                e = edge.below
                continue
        ascend(
            rule.tables + (e + 1) * N_TABLES * width, n_points, width, e & 1,
            rule.follows + tree.edges[edge.previous].depth * n_lanes,
            rule.follows + edge.depth * n_lanes,
            rule.totals + (edge.depth - 1) * size, rule.totals + edge.depth * size,
            shap_values + edge.feature_group * group_stride, n_lanes,
        )
        if interactions:
            add_interactions(rule, tree, edge, shap_values, stride, n_points, n_lanes)
        is_going_down = not e & 1
        e = e + 1 if is_going_down else edge.parent
