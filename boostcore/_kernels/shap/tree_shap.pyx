"""Exact TreeSHAP for rows that are given as the predictor's byte columns.

Each split belongs to a feature group, whose SHAP value is divided equally among its columns. Rows
with equal results for all conditions of a tree get equal values from it. A tree with few distinct
conditions, such as an oblivious tree, is therefore evaluated once per distinct result pattern.

A row's values are bit-identical in any batch.
"""

import functools

import numpy as np
from scipy.special import beta, roots_sh_legendre

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport OutOfLine, ceil_div, get_data_pointer
from boostcore._runtime.thread_pool cimport poll_interrupt
from boostcore._kernels.shap.interventional cimport (
    MAX_GROUPED_BITS, MAX_SLOTS, InterventionalState, RowGroups, compute_interventional, group_rows,
    set_condition_bits,
)
from boostcore._kernels.shap.multi_output cimport MAX_PENDING, PendingLeaves, integrate_outputs
from boostcore._kernels.shap.paths cimport (
    MAX_KEY_BITS, ByteRows, Edge, EdgeTree, SplitCondition, link_edges, map_conditions_to_bits,
    set_fractions_from_row, set_fractions_from_weights,
)
from boostcore._kernels.shap.quadrature cimport (
    MAX_LANES, MIN_LANES, N_TABLES, Quadrature, integrate, tabulate,
)
from boostcore._kernels.types cimport BLOCK_ROWS

CONDITION_DTYPE = np.dtype([("column", "i4"), ("mask", "u1"), ("threshold", "u1")])


@functools.cache
def gauss_legendre(n_points):
    """Return the `n_points` rule on [0, 1], in the layout of `Quadrature.points`."""
    n_padding = round_up_to_lanes(n_points) - n_points
    points, weights = np.pad(roots_sh_legendre(n_points), [(0, 0), (0, n_padding)])
    points[n_points:] = 0.5
    return np.concatenate([points, weights, 1 / (1 - points)])


@functools.cache
def get_shapley_weights():
    sizes = np.arange(MAX_SLOTS + 1)
    return beta(np.maximum(sizes, 1)[:, np.newaxis], sizes + 1).ravel()


cdef inline Py_ssize_t round_up_to_lanes(Py_ssize_t count) noexcept nogil:
    return MIN_LANES * ceil_div(count, MIN_LANES)


cdef inline Py_ssize_t get_padded_count(Py_ssize_t n_rows) noexcept nogil:
    if n_rows <= 2 * MIN_LANES:
        return round_up_to_lanes(n_rows)
    return MAX_LANES * ceil_div(n_rows, MAX_LANES)


cdef inline Py_ssize_t integrate_lanes(
    Quadrature* rule, PendingLeaves* pending, const EdgeTree* tree, const ByteRows* rows,
    Py_ssize_t first, bint interactions, double* shap_values, Py_ssize_t n_lanes,
) noexcept nogil:
    cdef Py_ssize_t stride = get_padded_count(rows.count)
    if tree.width == 1:
        integrate(rule, tree, rows, first, interactions, shap_values + first, stride, n_lanes)
    else:
        pending.shap_values, pending.stride = shap_values + first, stride
        integrate_outputs(rule, pending, tree, rows, first, interactions, n_lanes)
    return n_lanes


cdef OutOfLine integrate_rows(
    Quadrature* rule, PendingLeaves* pending, const EdgeTree* tree, const ByteRows* rows,
    bint interactions, double* shap_values,
) noexcept nogil:
    """Add to `shap_values`, of shape (feature groups or their pairs, width, padded rows)."""
    cdef Py_ssize_t row = 0
    if rule.width == MIN_LANES:
        tabulate(rule, tree, MIN_LANES)
    else:
        tabulate(rule, tree, rule.width)
    while row < rows.count:
        if rows.count - row > 2 * MIN_LANES:
            row += integrate_lanes(
                rule, pending, tree, rows, row, interactions, shap_values, MAX_LANES
            )
        elif rows.count - row > 1 or rule.width > MIN_LANES:
            row += integrate_lanes(
                rule, pending, tree, rows, row, interactions, shap_values, MIN_LANES
            )
        else:
            row += integrate_lanes(rule, pending, tree, rows, row, interactions, shap_values, 1)


cdef void symmetrize_interactions(
    double* shap_values, Py_ssize_t n_feature_groups, Py_ssize_t size
) noexcept nogil:
    """Split each interaction across the diagonal, and subtract it from the main effects."""
    cdef Py_ssize_t a, b, i
    cdef double* lower
    cdef double* upper
    for a in range(n_feature_groups):
        for b in range(a):
            lower = shap_values + (a * n_feature_groups + b) * size
            upper = shap_values + (b * n_feature_groups + a) * size
            for i in range(size):
                lower[i] = upper[i] = (lower[i] + upper[i]) / 2
            for i in range(size):
                shap_values[a * (n_feature_groups + 1) * size + i] -= lower[i]
            for i in range(size):
                shap_values[b * (n_feature_groups + 1) * size + i] -= lower[i]


cdef RowGroups allocate_groups(Arena arena, Py_ssize_t n_rows):
    return RowGroups(
        0, <int32_t*>arena.allocate(n_rows, 4), <uint64_t*>arena.allocate(n_rows, 8),
        <double*>arena.allocate(n_rows, 8),
    )


@cython.final
cdef class ShapModel:
    """Trees with a feature group for each split. Immutable, and therefore thread-safe.

    Group g has the columns `group_columns[group_starts[g]:group_starts[g + 1]]`.
    """

    cdef const int64_t[::1] tree_starts, group_starts, group_columns
    cdef const int32_t[::1] leaves, feature_groups
    cdef const SplitCondition[::1] conditions
    cdef const double[:, ::1] values
    cdef const double[::1] weights
    cdef Py_ssize_t n_outputs, n_columns, max_splits, max_depth, max_slots, max_tables
    cdef readonly Py_ssize_t max_feature_groups  # in one tree
    cdef readonly object expected_value  # mean score per output, weighted by leaf weight
    cdef const double[::1] rules
    cdef const int64_t[::1] rule_starts  # indexed by point count

    def __cinit__(self, model, conditions, feature_groups, group_starts, group_columns):
        self.tree_starts, self.leaves, self.weights = model.tree_starts, model.leaf, model.weight
        self.values, self.n_outputs = np.ascontiguousarray(model.value), len(model.baseline)
        self.conditions, self.feature_groups = conditions, feature_groups
        self.group_starts, self.group_columns = group_starts, group_columns
        self.n_columns = group_columns.max(initial=-1) + 1
        self.max_splits = np.diff(model.tree_starts).max()
        self.scan_trees()

    cdef int scan_trees(self) except -1:
        cdef TreeBuffer tree_buffer = TreeBuffer(self)
        cdef EdgeTree* tree = &tree_buffer.tree
        cdef double[::1] expected_value = np.zeros(self.n_outputs)
        cdef Py_ssize_t index, n_points
        cdef double next_poll_time = 0
        rules = {}
        for index in range(self.tree_starts.shape[0] - 1):
            poll_interrupt(&next_poll_time)
            tree_buffer.load(index)
            tree_buffer.add_means(&expected_value[tree_buffer.first_output])
            n_points = ceil_div(tree.n_slots, 2)
            rules[n_points] = gauss_legendre(n_points) if n_points else np.empty(0)
            self.max_depth = max(self.max_depth, tree.depth)
            self.max_slots = max(self.max_slots, tree.n_slots)
            self.max_tables = max(self.max_tables, (tree.n_edges + 1) * round_up_to_lanes(n_points))
            self.max_feature_groups = max(self.max_feature_groups, tree.n_feature_groups)
        point_tables = [rules.get(n_points, np.empty(0)) for n_points in range(max(rules) + 1)]
        self.rules = np.concatenate(point_tables)
        self.rule_starts = np.cumsum([0, *map(len, point_tables)], dtype=np.int64)
        self.expected_value = expected_value.base
        return 0

    def compute_values(
        self, trees, const uint8_t[:, ::1] columns, Py_ssize_t n_rows,
        const uint8_t[:, ::1] background, Py_ssize_t n_background, bint interactions,
    ):
        """Return the SHAP values of the range `trees`, of shape (columns or pairs, outputs, rows).

        If `n_background` is 0, the values are path-dependent and use the leaf weights.
        """
        cdef Py_ssize_t index, first = trees.start, stop = trees.stop
        cdef Py_ssize_t n_entries = self.n_columns * (self.n_columns if interactions else 1)
        cdef double[:, :, ::1] totals = np.zeros((n_entries, self.n_outputs, n_rows))
        cdef ShapWorkspace workspace = ShapWorkspace(self, n_rows, n_background, interactions)
        workspace.rows = ByteRows(<uint8_t*>get_data_pointer(columns), columns.shape[1], n_rows)
        workspace.background = ByteRows(
            <uint8_t*>get_data_pointer(background), background.shape[1], n_background
        )
        workspace.totals = <double*>get_data_pointer(totals)
        with nogil:
            for index in range(first, stop):
                workspace.add_tree(index)
        return totals.base


@cython.final
cdef class TreeBuffer:
    """Memory for the edges of any one tree of a `ShapModel`."""

    cdef Arena arena
    cdef ShapModel shap_model
    cdef EdgeTree tree
    cdef Py_ssize_t first_output
    cdef int32_t* leaf_edges
    cdef int32_t* local_indices

    def __cinit__(self, ShapModel shap_model):
        self.arena, self.shap_model = Arena(), shap_model
        self.tree.edges = <Edge*>self.arena.allocate(
            2 * shap_model.max_splits + 1, sizeof(Edge)
        ) + 1
        self.tree.feature_groups = <int32_t*>self.arena.allocate(shap_model.max_splits, 4)
        self.tree.width = shap_model.values.shape[0]
        self.tree.value_stride = shap_model.values.shape[1]
        self.leaf_edges = <int32_t*>self.arena.allocate(shap_model.max_splits + 1, 4)
        self.local_indices = <int32_t*>self.arena.allocate(shap_model.group_starts.shape[0], 4)

    cdef void load(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t first = self.shap_model.tree_starts[index]
        link_edges(
            &self.tree, <int32_t*>get_data_pointer(self.shap_model.leaves) + first,
            <int32_t*>get_data_pointer(self.shap_model.feature_groups) + first,
            <SplitCondition*>get_data_pointer(self.shap_model.conditions) + first,
            self.shap_model.tree_starts[index + 1] - first, self.leaf_edges, self.local_indices,
        )
        set_fractions_from_weights(&self.tree, &self.shap_model.weights[first + index])
        self.tree.values = &self.shap_model.values[0, first + index]
        self.first_output = index * self.tree.width % self.shap_model.n_outputs

    cdef void add_means(self, double* means) noexcept nogil:
        cdef Py_ssize_t leaf, e, output
        cdef double fraction
        for leaf in range(self.tree.n_edges // 2 + 1):
            e, fraction = self.leaf_edges[leaf], 1
            while e >= 0:
                fraction *= self.tree.edges[e].fraction
                e = self.tree.edges[e].parent
            for output in range(self.tree.width):
                means[output] += fraction * self.tree.values[output * self.tree.value_stride + leaf]


@cython.final
cdef class ShapWorkspace:
    """The buffers of one thread for one range of rows."""

    cdef Arena arena
    cdef ShapModel shap_model
    cdef TreeBuffer tree_buffer
    cdef EdgeTree* tree
    cdef ByteRows rows, background
    cdef bint interactions
    cdef Quadrature rule
    cdef PendingLeaves pending
    cdef InterventionalState interventional
    cdef RowGroups equal_rows  # rows with equal condition results
    cdef uint64_t* keys
    cdef uint8_t* key_bytes
    cdef double* shap_values  # of one tree: (groups or their pairs, width, padded rows)
    cdef double* totals
    cdef double next_poll_time

    def __cinit__(
        self, ShapModel shap_model, Py_ssize_t n_rows, Py_ssize_t n_background, bint interactions
    ):
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_levels = shap_model.max_depth + 1
        cdef Py_ssize_t n_slots = min(shap_model.max_slots, MAX_SLOTS)
        cdef Py_ssize_t size = n_levels * ceil_div(shap_model.max_slots, 2) * MAX_LANES
        cdef Py_ssize_t n_entries = shap_model.max_feature_groups * (
            shap_model.max_feature_groups if interactions else 1
        )
        cdef const double[::1] weighted = get_shapley_weights()  # kept alive by the cache
        self.arena, self.shap_model, self.interactions = arena, shap_model, interactions
        self.tree_buffer = TreeBuffer(shap_model)
        self.tree = &self.tree_buffer.tree
        self.equal_rows = allocate_groups(arena, n_rows)
        self.keys = <uint64_t*>arena.allocate(n_rows, 8)
        self.key_bytes = <uint8_t*>arena.allocate(2, get_padded_count(n_rows))
        self.shap_values = <double*>arena.allocate(
            n_entries * self.tree.width * get_padded_count(n_rows), 8
        )
        self.rule.tables = <double*>arena.allocate(shap_model.max_tables * N_TABLES, 8)
        self.rule.follows = <double*>arena.allocate(n_levels * MAX_LANES, 8)
        self.rule.path_weight = <double*>arena.allocate(size, 8)
        self.rule.totals = <double*>arena.allocate(size, 8)
        self.rule.slopes = <double*>arena.allocate(size, 8)
        if self.tree.width > 1:
            self.pending.counts = <int32_t*>arena.allocate(n_entries, 4)
            self.pending.leaves = <int32_t*>arena.allocate(n_entries * MAX_PENDING, 4)
            self.pending.gains = <double*>arena.allocate(n_entries * MAX_PENDING * MAX_LANES, 8)
            self.pending.feature_groups = <int32_t*>arena.allocate(shap_model.max_slots, 4)
            self.pending.slopes = <double*>arena.allocate(size, 8)
        if not n_background:
            self.interventional.positions = <int32_t*>arena.allocate(1 << MAX_KEY_BITS, 4)
            return
        self.interventional = InterventionalState(
            shapley_weights=&weighted[0],
            positions=<int32_t*>arena.allocate(1 << MAX_GROUPED_BITS, 4),
            mismatches=<uint64_t*>arena.allocate(n_levels * n_rows, 8),
            n_active=<Py_ssize_t*>arena.allocate(n_levels, sizeof(Py_ssize_t)),
            active_rows=<int32_t*>arena.allocate(n_levels * n_background, 4),
            active_mismatches=<uint64_t*>arena.allocate(n_levels * n_background, 8),
            groups=allocate_groups(arena, n_rows),
            background_groups=allocate_groups(arena, n_background),
            n_mismatches=<int32_t*>arena.allocate(n_rows, 4),
            by_size=<double*>arena.allocate((n_slots + 1) * n_rows, 8),
            gains=<double*>arena.allocate(n_slots * n_rows, 8),
            weighted=<double*>arena.allocate(n_rows, 8),
            losses=<double*>arena.allocate(n_rows, 8),
        )

    cdef int add_tree(self, Py_ssize_t index) except -1 nogil:
        cdef Py_ssize_t first = 0, step = self.rows.count if self.background.count else BLOCK_ROWS
        cdef ByteRows rows
        self.tree_buffer.load(index)
        if not self.tree.n_edges:
            return 0
        self.rule.n_points = ceil_div(self.tree.n_slots, 2)
        self.rule.width = round_up_to_lanes(self.rule.n_points)
        self.rule.points = &self.shap_model.rules[self.shap_model.rule_starts[self.rule.n_points]]
        if map_conditions_to_bits(self.tree):
            rows = self.deduplicate_rows()
            self.compute_tree_values(&rows)
            self.scatter_values(
                get_padded_count(rows.count), self.equal_rows.row_groups, 0, self.rows.count
            )
            return 0
        while first < self.rows.count:
            rows = ByteRows(
                self.rows.bytes + first, self.rows.stride, min(step, self.rows.count - first)
            )
            self.compute_tree_values(&rows)
            self.scatter_values(get_padded_count(rows.count), NULL, first, rows.count)
            first += step
        return 0

    cdef ByteRows deduplicate_rows(self) noexcept nogil:
        cdef Py_ssize_t i, bit, n_rows = self.rows.count, stride = get_padded_count(n_rows)
        memset(self.keys, 0, n_rows * sizeof(uint64_t))
        for bit in range(self.tree.n_conditions):
            set_condition_bits(
                self.keys, self.tree.conditions[bit], &self.rows, True, bit, self.keys
            )
        group_rows(self.keys, n_rows, MAX_KEY_BITS, self.interventional.positions, &self.equal_rows)
        for i in range(self.equal_rows.count):
            self.key_bytes[i] = self.equal_rows.keys[i] & 255
            self.key_bytes[stride + i] = self.equal_rows.keys[i] >> 8
        return ByteRows(self.key_bytes, stride, self.equal_rows.count)

    cdef int compute_tree_values(self, const ByteRows* rows) except -1 nogil:
        """Fill `shap_values`. With a background, they are sums over its rows."""
        cdef EdgeTree* tree = self.tree
        cdef Py_ssize_t other, stride = get_padded_count(rows.count), size = tree.width * stride
        cdef Py_ssize_t n_entries = tree.n_feature_groups * (
            tree.n_feature_groups if self.interactions else 1
        )
        poll_interrupt(&self.next_poll_time)
        memset(self.shap_values, 0, n_entries * size * sizeof(double))
        if not self.background.count:
            integrate_rows(
                &self.rule, &self.pending, tree, rows, self.interactions, self.shap_values
            )
        elif tree.n_slots <= MAX_SLOTS and not self.interactions:
            compute_interventional(
                &self.interventional, tree, rows, &self.background, self.shap_values, stride,
                &self.next_poll_time,
            )
        else:
            for other in range(self.background.count):
                poll_interrupt(&self.next_poll_time)
                set_fractions_from_row(tree, &self.background, other)
                integrate_rows(
                    &self.rule, &self.pending, tree, rows, self.interactions, self.shap_values
                )
        if self.interactions:
            symmetrize_interactions(self.shap_values, tree.n_feature_groups, size)
        return 0

    cdef void scatter_values(
        self, Py_ssize_t stride, const int32_t* positions, Py_ssize_t first_row, Py_ssize_t n_rows
    ) noexcept nogil:
        """Add each group's values to its columns' totals. Row i reads `positions[i]`, or i."""
        cdef const int64_t* starts = &self.shap_model.group_starts[0]
        cdef const int64_t* group_columns = &self.shap_model.group_columns[0]
        cdef const double* shap_values = self.shap_values
        cdef Py_ssize_t a, b, i, j, entry, first, n_firsts, second, n_seconds = 1
        cdef double fraction
        for a in range(self.tree.n_feature_groups):
            first = starts[self.tree.feature_groups[a]]
            n_firsts = starts[self.tree.feature_groups[a] + 1] - first
            for b in range(self.tree.n_feature_groups if self.interactions else 1):
                second = starts[self.tree.feature_groups[b]]
                if self.interactions:
                    n_seconds = starts[self.tree.feature_groups[b] + 1] - second
                fraction = 1.0 / (n_firsts * n_seconds * max(self.background.count, 1))
                for i in range(n_firsts):
                    for j in range(n_seconds):
                        entry = group_columns[first + i]
                        if self.interactions:
                            entry = entry * self.shap_model.n_columns + group_columns[second + j]
                        self.add_to_entry(
                            entry, shap_values, stride, fraction, positions, first_row, n_rows
                        )
                shap_values += self.tree.width * stride

    cdef inline void add_to_entry(
        self, Py_ssize_t entry, const double* shap_values, Py_ssize_t stride, double fraction,
        const int32_t* positions, Py_ssize_t first_row, Py_ssize_t n_rows,
    ) noexcept nogil:
        cdef Py_ssize_t i, _output
        cdef Py_ssize_t position = entry * self.shap_model.n_outputs + self.tree_buffer.first_output
        cdef double* totals = self.totals + position * self.rows.count + first_row
        for _output in range(self.tree.width):
            if positions:
                for i in range(n_rows):
                    totals[i] += fraction * shap_values[positions[i]]
            else:
                for i in range(n_rows):
                    totals[i] += fraction * shap_values[i]
            totals += self.rows.count
            shap_values += stride
