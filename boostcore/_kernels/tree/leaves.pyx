"""Passes over all rows once a tree's structure is known: leaf sums and score updates."""

import numpy as np

from boostcore._runtime import communicator

cimport cython
from libc.math cimport INFINITY, ceil
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.tree.partition cimport Segment, get_row_buffer, get_segments
from boostcore._kernels.tree.quantizer cimport WeightView, compute_fixed_point_scale, view_weights
from boostcore._kernels.types cimport BLOCK_ROWS, TASK_ROWS, Split, add_stats, sum_stats
from boostcore._runtime.int64_views cimport view_as_int64
from boostcore._runtime.primitives cimport (
    TABLE_SIZE,
    accumulate_int64x2,
    add_table_values,
    ceil_div,
    get_data_pointer,
    load_int64x2,
    prefetch,
)
from boostcore._runtime.thread_pool cimport poll_interrupt

cdef enum:
    LINE_ROWS = 8  # whose gradients share a cache line
    N_LANES = 4  # independent sums per leaf, which break the dependency between rows

cdef double IMPURITY_TOLERANCE = 1e-6  # relative to the largest gradient over the largest hessian


cdef struct LeafSumArgs:
    void* leaves
    void* quantizer
    double weight_scale  # 0 if the weights are not summed
    Py_ssize_t n_leaves


cdef void sum_block(
    LeafPartition self, GradientQuantizer quantizer, double weight_scale, Py_ssize_t start,
    int thread_index
) noexcept nogil:
    cdef GradientStats row_stats[BLOCK_ROWS]
    cdef int64_t integer_weights[BLOCK_ROWS]
    cdef GradientStats* sums = self.sums + thread_index * self.stride
    cdef int64_t* weight_sums = self.weights + thread_index * self.stride
    cdef const uint16_t* leaves = self.leaf_indices + start
    cdef const double* weights = quantizer.get_weights(start)
    cdef const double* next_grad = quantizer.grad + start + BLOCK_ROWS
    cdef const double* next_hess = quantizer.get_hessians(start) + BLOCK_ROWS
    cdef size_t i, j, line, n_rows = min(BLOCK_ROWS, self.n_rows - start)
    # A row of zero weight has a stale leaf index from an earlier tree, but adds zero to it.
    quantizer.quantize_int64(start, n_rows, quantizer.leaf_scale, row_stats)
    for line in range(n_rows // LINE_ROWS):  # and prefetch the next block
        i = line * LINE_ROWS
        prefetch(next_grad + i)
        prefetch(next_hess + i)
        for j in range(LINE_ROWS):
            accumulate_int64x2(
                &sums[N_LANES * leaves[i + j] + j % N_LANES], load_int64x2(&row_stats[i + j])
            )
    for i in range(n_rows - n_rows % LINE_ROWS, n_rows):
        accumulate_int64x2(&sums[N_LANES * leaves[i]], load_int64x2(&row_stats[i]))
    if weight_scale:
        for i in range(n_rows):
            integer_weights[i] = <int64_t>ceil(weights[i] * weight_scale)
        for i in range(n_rows):
            weight_sums[N_LANES * leaves[i] + i % N_LANES] += integer_weights[i]


cdef void sum_rows_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef LeafSumArgs* args = <LeafSumArgs*>context
    cdef Py_ssize_t start = index * TASK_ROWS
    cdef Py_ssize_t stop = min(start + TASK_ROWS, (<LeafPartition>args.leaves).n_rows)
    while start < stop:
        sum_block(
            <LeafPartition>args.leaves, <GradientQuantizer>args.quantizer, args.weight_scale, start,
            thread_index
        )
        start += BLOCK_ROWS


cdef void sum_selected_rows(
    LeafPartition self, GradientQuantizer quantizer, double weight_scale, Py_ssize_t first_row,
    const uint16_t* rows, Py_ssize_t n_rows, Py_ssize_t sum_index,
) noexcept nogil:
    """Add up to `BLOCK_ROWS` `rows` of one leaf, relative to `first_row`, at `sum_index`."""
    cdef double[BLOCK_ROWS] grad, hess, weights
    cdef GradientStats row_stats[BLOCK_ROWS]
    cdef Py_ssize_t i, row
    cdef int64_t weight = 0
    grad[0] = hess[0] = weights[0] = 0  # or gcc warns that they may be unset
    for i in range(n_rows):
        row = first_row + rows[i]
        grad[i], hess[i] = quantizer.grad[row], quantizer.hess[row] if quantizer.hess else 1
        weights[i] = quantizer.weights.values[row]
    quantizer.quantize_arrays_int64(grad, hess, weights, n_rows, quantizer.leaf_scale, row_stats)
    for i in range(n_rows):
        weight += <int64_t>ceil(weights[i] * weight_scale)
    self.sums[sum_index] = add_stats(self.sums[sum_index], sum_stats(row_stats, n_rows))
    self.weights[sum_index] += weight


cdef void sum_shard(
    LeafPartition self, LeafSumArgs args, Py_ssize_t shard, int thread_index
) noexcept nogil:
    cdef Py_ssize_t leaf, start, first_row = shard * self.partitioner.shard_rows
    cdef const uint16_t* rows
    cdef Segment segment
    for leaf in range(args.n_leaves):
        segment, start = get_segments(self.partitioner, shard)[leaf], 0
        rows = get_row_buffer(self.partitioner, shard, segment.buffer_index) + segment.start
        while start < segment.length:
            sum_selected_rows(
                self, <GradientQuantizer>args.quantizer, args.weight_scale, first_row, rows + start,
                min(BLOCK_ROWS, segment.length - start),
                thread_index * self.stride + N_LANES * leaf,
            )
            start += BLOCK_ROWS


cdef void sum_shard_task(void* context, Py_ssize_t shard, int thread_index) noexcept nogil:
    sum_shard(
        <LeafPartition>(<LeafSumArgs*>context).leaves, (<LeafSumArgs*>context)[0], shard,
        thread_index
    )


cdef struct AddScoresArgs:
    Py_ssize_t n_rows, n_leaves
    const uint16_t* leaf_indices
    const double* values
    double* scores


cdef void add_task(void* context, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef AddScoresArgs args = (<AddScoresArgs*>context)[0]
    cdef Py_ssize_t row, start = index * TASK_ROWS, stop = min(start + TASK_ROWS, args.n_rows)
    cdef double table[BLOCK_ROWS]  # `TABLE_SIZE` values are read, and `values` may be shorter
    if args.n_leaves <= TABLE_SIZE:
        memset(table, 0, TABLE_SIZE * sizeof(double))
        memcpy(table, args.values, args.n_leaves * sizeof(double))
        add_table_values(table, args.leaf_indices + start, args.scores + start, (stop - start) & ~7)
        start += (stop - start) & ~7
    for row in range(start, stop):
        args.scores[row] += args.values[args.leaf_indices[row]]


cdef (double, double) compute_step_range(
    RowPartitioner partitioner, GradientQuantizer quantizer, Py_ssize_t leaf_index,
    Py_ssize_t output
) noexcept nogil:
    """Return the minimum and maximum of gradient / hessian over the local rows of a leaf.

    Rows whose weighted hessian is below the fixed-point resolution are ignored.
    """
    cdef const double* grad = quantizer.grad + output * quantizer.n_rows
    cdef const uint16_t* rows
    cdef double hess, step, min_step = INFINITY, max_step = -INFINITY
    cdef Py_ssize_t i, row, shard
    cdef Segment segment
    for shard in range(partitioner.n_shards):
        segment = get_segments(partitioner, shard)[leaf_index]
        rows = get_row_buffer(partitioner, shard, segment.buffer_index) + segment.start
        for i in range(segment.length):
            row = shard * partitioner.shard_rows + rows[i]
            hess = quantizer.get_hessians(row)[0]
            if hess * quantizer.get_weights(row)[0] * quantizer.scale.hess >= 1:
                step = grad[row] / hess
                min_step, max_step = min(min_step, step), max(max_step, step)
    return min_step, max_step


@cython.final
cdef class LeafPartition:
    """The index of the leaf that each row of `data` reaches in one tree."""

    def __cinit__(self, BinnedData data, Py_ssize_t max_leaves, ThreadPool pool):
        self.arena, self.pool, self.n_rows = Arena(), pool, data.n_rows
        self.partitioner = RowPartitioner(data, max_leaves, pool)
        self.leaf_indices = <uint16_t*>self.arena.allocate(data.n_rows, sizeof(uint16_t))
        self.stride = N_LANES * 4 * ceil_div(max_leaves, 4)  # avoids false sharing
        self.sums = <GradientStats*>self.arena.allocate(
            pool.size * self.stride, sizeof(GradientStats)
        )
        self.weights = <int64_t*>self.arena.allocate(pool.size * self.stride, sizeof(int64_t))

    def assign_leaves(self, tree):
        """Assign every row to its leaf in `tree`, which may have been grown on other rows."""
        cdef const uint8_t[::1] splits = tree.splits.view("u1")
        cdef const uint16_t[::1] categories = tree.categories
        cdef Py_ssize_t n_splits = len(tree.splits)
        with nogil:
            self.partitioner.assign_leaves(
                <Split*>get_data_pointer(splits), <uint16_t*>get_data_pointer(categories), n_splits,
                NULL, self.leaf_indices,
            )

    def offset_leaf_indices(self, const int64_t[::1] starts, Py_ssize_t n_leaves):
        """Add `i * n_leaves` to the leaf indices of rows `starts[i]:starts[i + 1]`."""
        cdef Py_ssize_t segment, row
        for segment in range(starts.shape[0] - 1):
            for row in range(starts[segment], starts[segment + 1]):
                self.leaf_indices[row] += segment * n_leaves

    def sum_gradients(
        self, const double[:, ::1] grad, const double[:, ::1] hess, weights, Py_ssize_t n_leaves,
        bint compute_weights,
    ):
        """Return the weighted gradient, hessian and weight sums, of shape (3, n_outputs, n_leaves).

        The weight sums are set only for the first output, and only if `compute_weights` is true.
        """
        cdef double[:, :, ::1] totals = np.empty((grad.shape[0], n_leaves, 3))
        cdef WeightView summary = view_weights(weights)
        cdef Py_ssize_t k
        cdef double next_poll_time = 0
        if self.quantizer is None:
            self.quantizer = GradientQuantizer(self.n_rows, 1, 0, self.pool)
        with nogil:
            for k in range(grad.shape[0]):
                poll_interrupt(&next_poll_time)
                self.quantizer.compute_leaf_scale(
                    <double*>get_data_pointer(grad) + k * grad.shape[1],
                    <double*>get_data_pointer(hess) + k * hess.shape[1], summary,
                )
                self.sum_leaves(
                    self.quantizer, n_leaves, compute_weights and not k, False,
                    <LeafTotal*>&totals[k, 0, 0],
                )
        return totals.base.transpose(2, 0, 1)

    def get_leaf_indices(self):
        """Return a copy of each row's leaf index."""
        return np.frombuffer((<char*>self.leaf_indices)[:2 * self.n_rows], np.uint16)

    def add_to_scores(self, const double[::1] values, double[::1] scores):
        """Add `values[leaf_indices[row]]` to `scores[row]` for every row."""
        cdef AddScoresArgs args = AddScoresArgs(
            self.n_rows, len(values), self.leaf_indices, &values[0],
            <double*>get_data_pointer(scores)
        )
        with nogil:
            self.pool.run(add_task, &args, ceil_div(self.n_rows, TASK_ROWS), self.n_rows)

    cdef int is_impure(self, GradientQuantizer quantizer, Py_ssize_t leaf_index) except -1 nogil:
        """Return whether the rows of that leaf in `partitioner` differ in their Newton steps."""
        cdef double min_step, max_step
        cdef double tolerance = IMPURITY_TOLERANCE * quantizer.max_grad / quantizer.max_hess
        cdef Py_ssize_t output
        for output in range(quantizer.n_outputs):
            min_step, max_step = compute_step_range(self.partitioner, quantizer, leaf_index, output)
            if quantizer.is_distributed:
                with gil:
                    min_step, max_step = communicator.allreduce_min_max(
                        np.array([min_step, max_step] if min_step <= max_step else [])
                    )
            if max_step - min_step > tolerance:
                return True
        return False

    cdef int sum_leaves(
        self, GradientQuantizer quantizer, Py_ssize_t n_leaves, bint compute_weights,
        bint is_sample, LeafTotal* totals,
    ) except -1 nogil:
        """Write each leaf's 64-bit sums to `totals`, with zero weights unless `compute_weights`.

        If `is_sample`, sum the rows in `partitioner`; otherwise sum all rows by `leaf_indices`.
        """
        cdef double weight_scale = compute_fixed_point_scale(62, quantizer.weights.total)
        cdef LeafSumArgs args = LeafSumArgs(
            <void*>self, <void*>quantizer, compute_weights * weight_scale, n_leaves
        )
        cdef Py_ssize_t leaf, thread_index, lane
        cdef GradientStats sums
        cdef int64_t weight
        for thread_index in range(self.pool.size):
            memset(
                self.sums + thread_index * self.stride, 0,
                N_LANES * n_leaves * sizeof(GradientStats)
            )
            memset(
                self.weights + thread_index * self.stride, 0, N_LANES * n_leaves * sizeof(int64_t)
            )
        if is_sample:
            self.pool.run(sum_shard_task, &args, self.partitioner.n_shards, 3.0 * self.n_rows)
        else:
            self.pool.run(sum_rows_task, &args, ceil_div(self.n_rows, TASK_ROWS), 3.0 * self.n_rows)
        for leaf in range(n_leaves):
            sums, weight = GradientStats(0, 0), 0
            for thread_index in range(self.pool.size):
                for lane in range(N_LANES):
                    sums = add_stats(
                        sums, self.sums[thread_index * self.stride + N_LANES * leaf + lane]
                    )
                    weight += self.weights[thread_index * self.stride + N_LANES * leaf + lane]
            self.sums[leaf], self.weights[leaf] = sums, weight  # overwrites lanes already read
        if quantizer.is_distributed:
            with gil:
                communicator.allreduce_sum_in_place(
                    view_as_int64(self.sums, 2 * n_leaves), view_as_int64(self.weights, n_leaves)
                )
        for leaf in range(n_leaves):
            totals[leaf] = LeafTotal(
                self.sums[leaf].grad / quantizer.leaf_scale.grad,
                self.sums[leaf].hess_count / quantizer.leaf_scale.hess,
                self.weights[leaf] / weight_scale,
            )
        return 0
