"""Evaluates trees on byte columns, one block of rows at a time.

A block is first converted to byte columns, on which every split is one condition: a row goes right
if `column & mask > threshold`. For a numerical feature the byte is the value's rank among the
model's thresholds; for a categorical feature each bit is the result of one split.

The rows then traverse each tree as bitsets (`row_bitsets.pxd`), and a condition that several splits
share is evaluated once per block. This has a cost for every split, so very large trees and small
batches use root-to-leaf traversal instead. In an oblivious tree, the condition at each depth is one
bit of the leaf index. Every path adds the trees in order, so a row's scores do not depend on its
batch.
"""

import numpy as np

cimport cython
from libc.math cimport log2
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport (
    TABLE_SIZE, add_table_values, ceil_div, get_data_pointer, optimization_barrier, prefetch,
)
from boostcore._runtime.thread_pool cimport ThreadPool
from boostcore._kernels.data.bin_mapper cimport BinMapper, ColumnView
from boostcore._kernels.predict.row_bitsets cimport (
    MAX_BITSET_LEAVES, MAX_DIGITS, PADDING_SETS, BitsetSplit, RowBitset, apply_splits, clear_sets,
    compute_digits, decode_leaf_indices, evaluate_condition,
)
from boostcore._kernels.types cimport BLOCK_ROWS

cdef enum:
    MAX_SMALL_BATCH_ROWS = 64  # traversed row by row; a byte column is one cache line
    TREE_BATCH_SIZE = 128  # trees that one row traverses in lockstep
    MAX_SHARED_CONDITIONS = 8192  # their results occupy 512 KiB
    # Approximate costs in cycles, for choosing between row-wise and block-wise traversal.
    STEP_CYCLES = 4
    CONDITION_CYCLES = 12
    SPLIT_CYCLES = 4
    TREE_CYCLES = 80
    TREE_GROUP = 4  # trees whose values are added to a score while it is in a register
    MIN_LANES = 4  # outputs that are added as one vector
    MAX_LANES = 8
    MAX_RANK = 254  # of a value in one byte column; 255 is for missing values that go right

RANKS_PER_COLUMN = MAX_RANK

cdef packed struct ByteColumn:
    int32_t feature  # index in the bin mapper
    int32_t first_rank  # numerical: the bin that becomes byte 0
    int64_t table_offset  # categorical: start of its bin-to-byte table; otherwise -1
    uint8_t missing_byte

cdef packed struct SplitRecord:
    int32_t column
    int32_t leaf
    uint8_t mask
    uint8_t threshold

BYTE_COLUMN_DTYPE = np.dtype(
    [("feature", "i4"), ("first_rank", "i4"), ("table_offset", "i8"), ("missing_byte", "u1")]
)
SPLIT_RECORD_DTYPE = np.dtype(
    [("column", "i4"), ("leaf", "i4"), ("mask", "u1"), ("threshold", "u1")]
)

cdef struct SplitCondition:
    int32_t column
    uint8_t mask, threshold

cdef struct Node:
    SplitCondition condition
    int32_t children[2]  # on each side, another node of the same tree or ~leaf

cdef struct Tree:
    int32_t first_node, n_nodes  # an oblivious tree has one for each level
    int32_t first_local, n_local  # range of the conditions evaluated only for this tree
    int32_t n_leaves
    bint is_oblivious
    const double* values

# The buffers of one thread.
cdef struct Scratch:
    uint8_t* block  # (n_columns, BLOCK_ROWS)
    RowBitset* results  # of the shared conditions, then of the current tree's local ones
    RowBitset* leaves
    RowBitset* digits
    double* sums  # (BLOCK_ROWS, width)

cdef struct PredictArgs:
    void* predictor
    void* table
    Py_ssize_t first_row, n_rows
    Scratch* scratches  # one per thread
    double* scores  # (n_outputs, n_rows)
    int32_t* leaves  # (n_rows, n_trees), in place of scores


cdef inline SplitCondition get_condition(const SplitRecord* record) noexcept nogil:
    return SplitCondition(record.column, record.mask, record.threshold)


cdef inline Py_ssize_t get_condition_key(SplitCondition condition) noexcept nogil:
    """Return a unique key. The conditions of one column differ in mask or in threshold, not both.
    """
    return <Py_ssize_t>condition.column * 256 + <uint8_t>(condition.mask + condition.threshold)


cdef inline bint goes_right(
    SplitCondition condition, const uint8_t* row, Py_ssize_t stride
) noexcept nogil:
    return row[condition.column * stride] & condition.mask > condition.threshold


cdef inline bint uses_bitsets(const Tree* tree) noexcept nogil:
    return tree.n_nodes < MAX_BITSET_LEAVES


cdef inline void evaluate_conditions(
    const SplitCondition* conditions, Py_ssize_t n_conditions, const uint8_t* block,
    RowBitset* results,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_conditions):
        evaluate_condition(
            block + <Py_ssize_t>conditions[i].column * BLOCK_ROWS, conditions[i].mask,
            conditions[i].threshold, results + i,
        )


cdef void link_nodes(
    const SplitRecord* records, Py_ssize_t n_splits, Node* nodes, Py_ssize_t first,
    int32_t* subtrees,
) noexcept nogil:
    """Convert `records` to nodes with child pointers, starting at `nodes[first]`."""
    cdef Py_ssize_t k
    cdef Node* node
    for k in range(n_splits + 1):
        subtrees[k] = ~k
    for k in reversed(range(n_splits)):
        node = nodes + first + k
        node.condition = get_condition(records + k)
        node.children[0], node.children[1] = subtrees[records[k].leaf], subtrees[k + 1]
        subtrees[records[k].leaf] = first + k


cdef Py_ssize_t get_oblivious_depth(const SplitRecord* records, Py_ssize_t n_splits) noexcept nogil:
    """Return the depth of the tree, or -1 if it is not oblivious."""
    cdef Py_ssize_t leaf, depth = 0
    cdef const SplitRecord* level
    while 2 << depth <= n_splits + 1:
        level = records + (1 << depth) - 1
        for leaf in range(1 << depth):
            if not (
                level[leaf].leaf == leaf and level[leaf].column == level.column
                and level[leaf].mask == level.mask and level[leaf].threshold == level.threshold
            ):
                return -1
        depth += 1
    return depth if 1 << depth == n_splits + 1 else -1


# The current node of one row in one tree.
cdef struct TraversalState:
    int32_t node
    int32_t slot  # index into `leaf_indices`


cdef inline void traverse(
    const Node* nodes, TraversalState* states, Py_ssize_t n_states, const uint8_t* rows,
    Py_ssize_t stride, bint is_one_row, uint16_t* leaf_indices,
) noexcept nogil:
    """Traverse many trees for one row (`is_one_row`), or one tree for many rows.

    All `states` advance in lockstep, so that their loads overlap and no step branches.
    """
    cdef Py_ssize_t i, n_active, slot
    cdef const Node* node
    cdef int32_t child
    while n_states:
        n_active = 0
        for i in range(n_states):
            node, slot = nodes + states[i].node, states[i].slot
            child = node.children[
                goes_right(node.condition, rows if is_one_row else rows + slot, stride)
            ]
            leaf_indices[slot] = ~child
            states[n_active].node, states[n_active].slot = child, slot
            n_active += child >= 0
        n_states = n_active


cdef inline void add_values(
    const double** values, const uint16_t* leaf_indices, Py_ssize_t n_trees, Py_ssize_t n_lanes,
    Py_ssize_t width, Py_ssize_t n_rows, double* sums,
) noexcept nogil:
    """Add each tree's values to `sums`. `n_trees` and `n_lanes` are compile-time constants."""
    cdef double lanes[MAX_LANES]
    cdef const double* added
    cdef Py_ssize_t i, lane, tree_index, first = 0
    while first < width:
        for i in range(n_rows):
            memcpy(lanes, sums + i * width + first, n_lanes * sizeof(double))
            for tree_index in range(n_trees):
                added = (
                    values[tree_index] + leaf_indices[tree_index * BLOCK_ROWS + i] * width + first
                )
                for lane in range(n_lanes):
                    lanes[lane] += added[lane]
            memcpy(sums + i * width + first, lanes, n_lanes * sizeof(double))
        first += n_lanes


cdef void predict_task(void* context, Py_ssize_t index, int thread_index) noexcept nogil:
    cdef PredictArgs* args = <PredictArgs*>context
    (<CompiledTrees>args.predictor).predict_block(
        <ColumnView>args.table, args, index * BLOCK_ROWS, thread_index
    )


@cython.final
cdef class CompiledTrees:
    """Trees compiled to conditions on byte columns. Immutable, and therefore thread-safe.

    Tree t has `records[tree_starts[t]:tree_starts[t + 1]]`, and one more leaf than splits. `values`
    has one row per output of a tree. The `columns` of one feature are adjacent.
    """

    cdef Arena arena
    cdef BinMapper bin_mapper
    cdef const ByteColumn[::1] columns
    cdef const uint8_t[::1] lookup_tables
    cdef const SplitRecord[::1] records
    cdef double* values  # (n_leaves, width)
    cdef Py_ssize_t n_values, width  # values per leaf, without and with vector padding
    cdef Py_ssize_t n_trees, trees_per_round
    cdef Tree* trees
    cdef Node* nodes
    cdef BitsetSplit* bitset_splits  # for each node
    cdef SplitCondition* conditions  # the shared ones, then each tree's local ones
    cdef Py_ssize_t n_shared, max_sets
    cdef double row_cycles, block_cycles

    def __cinit__(
        self, BinMapper bin_mapper, columns, lookup_tables, records, tree_starts, values, n_outputs
    ):
        self.arena, self.bin_mapper = Arena(), bin_mapper
        self.columns, self.lookup_tables = columns, lookup_tables
        self.records, self.n_trees = records, len(tree_starts) - 1
        self.trees_per_round = n_outputs // len(values)
        self.copy_leaf_values(values)
        self.deduplicate_conditions(tree_starts, self.build_nodes(tree_starts))

    cdef Py_ssize_t build_nodes(self, const int64_t[::1] starts) except -1:
        """Build the trees and their nodes, and return the node count."""
        cdef const SplitRecord* records
        cdef Tree* tree
        cdef Py_ssize_t index, level, depth, n_splits, n_nodes = 0
        cdef int32_t[::1] subtrees = np.empty(np.diff(starts).max() + 1, np.int32)
        self.trees = <Tree*>self.arena.allocate(self.n_trees, sizeof(Tree))
        self.nodes = <Node*>self.arena.allocate(self.records.shape[0], sizeof(Node))
        for index in range(self.n_trees):
            tree, n_splits = self.trees + index, starts[index + 1] - starts[index]
            records = <SplitRecord*>get_data_pointer(self.records) + starts[index]
            depth = get_oblivious_depth(records, n_splits)
            tree[0] = Tree(
                n_nodes, n_splits if depth < 0 else depth, 0, 0, n_splits + 1, depth >= 0,
                self.values + (starts[index] + index) * self.width,
            )
            if tree.is_oblivious:
                for level in range(depth):
                    self.nodes[n_nodes + level].condition = get_condition(
                        records + (1 << level) - 1
                    )
                self.row_cycles += STEP_CYCLES * (1 + depth)
                self.block_cycles += TREE_CYCLES + SPLIT_CYCLES * depth
            else:
                link_nodes(records, n_splits, self.nodes, n_nodes, &subtrees[0])
                self.row_cycles += STEP_CYCLES * (2 + log2(n_splits))
                self.block_cycles += TREE_CYCLES + SPLIT_CYCLES * n_splits
            n_nodes += tree.n_nodes
        return n_nodes

    cdef int deduplicate_conditions(self, const int64_t[::1] starts, Py_ssize_t n_nodes) except -1:
        """Assign a result slot to each node of the bitset trees; frequent conditions share one."""
        cdef int32_t[::1] counts = np.zeros(256 * self.columns.shape[0], np.int32)
        cdef int32_t[::1] slots = np.zeros(counts.shape[0], np.int32)  # from 1
        cdef Py_ssize_t index, k, key, slot, min_count = 2, n_conditions
        cdef SplitCondition condition
        cdef Tree* tree
        for index in range(self.n_trees):
            tree = self.trees + index
            for k in range(tree.n_nodes if uses_bitsets(tree) else 0):
                counts[get_condition_key(self.nodes[tree.first_node + k].condition)] += 1
        while np.count_nonzero(counts.base >= min_count) > MAX_SHARED_CONDITIONS:
            min_count += 1 + min_count // 4
        for key in range(counts.shape[0]):
            if counts[key] >= min_count:
                self.n_shared += 1
                slots[key] = self.n_shared

        self.conditions = <SplitCondition*>self.arena.allocate(n_nodes, sizeof(SplitCondition))
        self.bitset_splits = <BitsetSplit*>self.arena.allocate(n_nodes, sizeof(BitsetSplit))
        n_conditions = self.n_shared
        for index in range(self.n_trees):
            tree = self.trees + index
            if not uses_bitsets(tree):
                continue
            self.max_sets = max(self.max_sets, tree.n_nodes + 1)
            tree.first_local = n_conditions
            for k in range(tree.n_nodes):
                condition = self.nodes[tree.first_node + k].condition
                slot = slots[get_condition_key(condition)] - 1
                if slot < 0:
                    self.conditions[n_conditions + tree.n_local] = condition
                    slot = self.n_shared + tree.n_local
                    tree.n_local += 1
                else:
                    self.conditions[slot] = condition
                self.bitset_splits[tree.first_node + k] = BitsetSplit(
                    self.records[starts[index] + k].leaf, slot
                )
            n_conditions += tree.n_local
        self.block_cycles += CONDITION_CYCLES * n_conditions
        return 0

    cdef int copy_leaf_values(self, const double[:, :] values) except -1:
        cdef Py_ssize_t leaf, output, n_values = values.shape[0]
        cdef Py_ssize_t n_lanes = MAX_LANES if n_values > MIN_LANES else MIN_LANES
        self.n_values = n_values
        self.width = 1 if n_values == 1 else n_lanes * ceil_div(n_values, n_lanes)
        self.values = <double*>self.arena.allocate(values.shape[1] * self.width + TABLE_SIZE, 8)
        for leaf in range(values.shape[1]):
            for output in range(n_values):
                self.values[leaf * self.width + output] = values[output, leaf]
        return 0

    def add_scores(
        self, ColumnView table, Py_ssize_t first_row, double[:, ::1] scores, ThreadPool pool
    ):
        """Add the trees, in order, to the scores of the rows from `first_row` on."""
        cdef Py_ssize_t n_rows = scores.shape[1]
        if n_rows <= MAX_SMALL_BATCH_ROWS and n_rows * self.row_cycles <= self.block_cycles:
            self.run_small_batch(table, first_row, n_rows, <double*>get_data_pointer(scores))
        else:
            self.run_blocks(table, first_row, n_rows, <double*>get_data_pointer(scores), NULL, pool)

    def predict_leaves(self, ColumnView table, ThreadPool pool):
        """Return the leaf index of each row in each tree, of shape (n_rows, n_trees)."""
        cdef int32_t[:, ::1] leaves = np.empty((table.n_rows, self.n_trees), np.int32)
        self.run_blocks(table, 0, table.n_rows, NULL, <int32_t*>get_data_pointer(leaves), pool)
        return leaves.base

    def get_conditions(self):
        """Return the byte column, mask and threshold of each split."""
        return self.records.base[["column", "mask", "threshold"]]

    def compute_byte_columns(self, ColumnView table, Py_ssize_t first_row, Py_ssize_t n_rows):
        """Return the byte columns, of shape (n_columns, n_rows rounded up to full blocks)."""
        cdef Py_ssize_t index, start, n_blocks = ceil_div(n_rows, BLOCK_ROWS)
        cdef Py_ssize_t n_columns = self.columns.shape[0]
        cdef uint8_t[:, :, ::1] blocks = np.zeros((n_blocks, n_columns, BLOCK_ROWS), np.uint8)
        with nogil:
            for index in range(n_blocks):
                start = index * BLOCK_ROWS
                self.fill_block(
                    table, first_row + start, min(BLOCK_ROWS, n_rows - start),
                    <uint8_t*>get_data_pointer(blocks) + start * n_columns,
                )
        return blocks.base.swapaxes(0, 1).reshape(n_columns, n_blocks * BLOCK_ROWS)

    cdef int run_blocks(
        self, ColumnView table, Py_ssize_t first_row, Py_ssize_t n_rows, double* scores,
        int32_t* leaves, ThreadPool pool,
    ) except -1:
        cdef Arena arena = Arena()
        cdef Scratch* scratches = <Scratch*>arena.allocate(pool.size, sizeof(Scratch))
        cdef PredictArgs args = PredictArgs(
            <void*>self, <void*>table, first_row, n_rows, scratches, scores, leaves
        )
        cdef double cycles = (100.0 + self.n_trees) * n_rows
        for thread_index in range(pool.size):
            scratches[thread_index] = Scratch(
                <uint8_t*>arena.allocate(self.columns.shape[0], BLOCK_ROWS),
                <RowBitset*>arena.allocate(self.n_shared + self.max_sets, sizeof(RowBitset)),
                <RowBitset*>arena.allocate(self.max_sets + PADDING_SETS, sizeof(RowBitset)),
                <RowBitset*>arena.allocate(MAX_DIGITS, sizeof(RowBitset)),
                <double*>arena.allocate(self.width * BLOCK_ROWS, 8),
            )
        with nogil:
            pool.run_interruptibly(predict_task, &args, ceil_div(n_rows, BLOCK_ROWS), cycles)
        return 0

    cdef int run_small_batch(
        self, ColumnView table, Py_ssize_t first_row, Py_ssize_t n_rows, double* scores
    ) except -1:
        cdef uint8_t* block = <uint8_t*>malloc((self.columns.shape[0] + 1) * MAX_SMALL_BATCH_ROWS)
        cdef Py_ssize_t output_index, first, row, n_rounds = self.n_trees // self.trees_per_round
        if not block:
            raise MemoryError
        with nogil:
            self.fill_columns(table, first_row, n_rows, block, MAX_SMALL_BATCH_ROWS)
            for output_index in range(self.trees_per_round):
                first = 0
                while first < n_rounds:
                    for row in range(n_rows):
                        self.add_to_row(
                            self.trees + first * self.trees_per_round + output_index,
                            min(TREE_BATCH_SIZE, n_rounds - first), block + row,
                            scores + output_index * n_rows + row, n_rows,
                        )
                    first += TREE_BATCH_SIZE
        free(block)
        return 0

    cdef void add_to_row(
        self, const Tree* trees, Py_ssize_t n_trees, const uint8_t* row, double* scores,
        Py_ssize_t score_stride,
    ) noexcept nogil:
        """Add `trees[0]`, and the trees of its output in the next `n_trees - 1` rounds."""
        cdef TraversalState states[TREE_BATCH_SIZE]
        cdef uint16_t leaf_indices[TREE_BATCH_SIZE]
        cdef const double* values[TREE_BATCH_SIZE]
        cdef const Tree* tree
        cdef const Node* nodes
        cdef Py_ssize_t i, level, leaf, output, n_states = 0
        cdef double score
        for i in range(n_trees):
            tree = trees + i * self.trees_per_round
            if tree.is_oblivious:
                leaf, nodes = 0, self.nodes + tree.first_node
                for level in reversed(range(tree.n_nodes)):
                    leaf = 2 * leaf + goes_right(nodes[level].condition, row, MAX_SMALL_BATCH_ROWS)
                    optimization_barrier(leaf)
                leaf_indices[i] = leaf
            else:
                states[n_states] = TraversalState(tree.first_node, i)
                n_states += 1
        traverse(self.nodes, states, n_states, row, MAX_SMALL_BATCH_ROWS, True, leaf_indices)
        for i in range(n_trees):
            values[i] = trees[i * self.trees_per_round].values + leaf_indices[i] * self.width
            prefetch(values[i])
        for output in range(self.n_values):
            score = scores[output * score_stride]
            for i in range(n_trees):
                score += values[i][output]
            scores[output * score_stride] = score

    cdef void predict_block(
        self, ColumnView table, PredictArgs* args, Py_ssize_t start, int thread_index
    ) noexcept nogil:
        cdef const Scratch* scratch = args.scratches + thread_index
        cdef double* sums = scratch.sums
        cdef Py_ssize_t i, output, output_index, tree, n_rows = min(BLOCK_ROWS, args.n_rows - start)
        cdef Py_ssize_t n_trees = self.n_trees
        cdef double* scores
        self.fill_block(table, args.first_row + start, n_rows, scratch.block)
        evaluate_conditions(self.conditions, self.n_shared, scratch.block, scratch.results)
        if args.leaves:
            self.write_leaves(scratch, n_rows, args.leaves + start * n_trees)
            return
        for output_index in range(self.trees_per_round):
            tree = output_index
            scores = args.scores + output_index * self.n_values * args.n_rows + start
            for output in range(self.n_values):
                for i in range(n_rows):
                    sums[i * self.width + output] = scores[output * args.n_rows + i]
            while tree + (TREE_GROUP - 1) * self.trees_per_round < n_trees:
                self.add_trees(tree, TREE_GROUP, scratch, n_rows)
                tree += TREE_GROUP * self.trees_per_round
            while tree < n_trees:
                self.add_trees(tree, 1, scratch, n_rows)
                tree += self.trees_per_round
            for output in range(self.n_values):
                for i in range(n_rows):
                    scores[output * args.n_rows + i] = sums[i * self.width + output]

    cdef void assign_leaves(
        self, const Tree* tree, const Scratch* scratch, Py_ssize_t n_rows, uint16_t* leaf_indices
    ) noexcept nogil:
        cdef const BitsetSplit* bitset_splits = self.bitset_splits + tree.first_node
        cdef TraversalState states[BLOCK_ROWS]
        cdef RowBitset* digits = scratch.digits
        cdef Py_ssize_t i
        if not uses_bitsets(tree):
            for i in range(n_rows):
                states[i] = TraversalState(tree.first_node, i)
            traverse(self.nodes, states, n_rows, scratch.block, BLOCK_ROWS, False, leaf_indices)
            return
        evaluate_conditions(
            self.conditions + tree.first_local, tree.n_local, scratch.block,
            scratch.results + self.n_shared,
        )
        clear_sets(digits, MAX_DIGITS)
        if tree.is_oblivious:
            for i in range(tree.n_nodes):
                digits[i] = scratch.results[bitset_splits[i].result]
        else:
            apply_splits(bitset_splits, tree.n_nodes, scratch.results, scratch.leaves)
            compute_digits(scratch.leaves, tree.n_leaves, digits)
        decode_leaf_indices(digits, tree.n_leaves, leaf_indices)

    cdef void write_leaves(
        self, const Scratch* scratch, Py_ssize_t n_rows, int32_t* leaves
    ) noexcept nogil:
        cdef uint16_t leaf_indices[BLOCK_ROWS]
        cdef Py_ssize_t i, tree
        for tree in range(self.n_trees):
            self.assign_leaves(self.trees + tree, scratch, n_rows, leaf_indices)
            for i in range(n_rows):
                leaves[i * self.n_trees + tree] = leaf_indices[i]

    cdef inline void add_trees(
        self, Py_ssize_t first, Py_ssize_t n_trees, const Scratch* scratch, Py_ssize_t n_rows
    ) noexcept nogil:
        """Add tree `first`, and the trees of its output in the next `n_trees - 1` rounds."""
        cdef uint16_t leaf_indices[TREE_GROUP][BLOCK_ROWS]
        cdef const double* values[TREE_GROUP]
        cdef double* sums = scratch.sums
        cdef const Tree* tree
        cdef Py_ssize_t tree_index, max_leaves = 0
        for tree_index in range(n_trees):
            tree = self.trees + first + tree_index * self.trees_per_round
            self.assign_leaves(tree, scratch, n_rows, leaf_indices[tree_index])
            values[tree_index], max_leaves = tree.values, max(max_leaves, tree.n_leaves)
        if self.width > MIN_LANES:
            add_values(values, leaf_indices[0], n_trees, MAX_LANES, self.width, n_rows, sums)
        elif self.width > 1:
            add_values(values, leaf_indices[0], n_trees, MIN_LANES, MIN_LANES, n_rows, sums)
        elif max_leaves > TABLE_SIZE:
            add_values(values, leaf_indices[0], n_trees, 1, 1, n_rows, sums)
        else:
            for tree_index in range(n_trees):
                add_table_values(
                    values[tree_index], leaf_indices[tree_index], sums, 8 * ceil_div(n_rows, 8)
                )

    cdef void fill_block(
        self, ColumnView table, Py_ssize_t start, Py_ssize_t n_rows, uint8_t* block
    ) noexcept nogil:
        self.fill_columns(table, start, n_rows, block, BLOCK_ROWS)

    cdef void fill_columns(
        self, ColumnView table, Py_ssize_t start, Py_ssize_t n_rows, uint8_t* block,
        Py_ssize_t stride,
    ) noexcept nogil:
        cdef uint32_t bins[BLOCK_ROWS]
        cdef uint32_t missing_bin = 0
        cdef int32_t rank
        cdef const uint8_t* lookup_table
        cdef ByteColumn column
        cdef Py_ssize_t i, index, binned_feature = -1
        for index in range(self.columns.shape[0]):
            column = self.columns[index]
            if column.feature != binned_feature:
                binned_feature = column.feature
                missing_bin = self.bin_mapper.feature_mappers[binned_feature].missing_bin
                self.bin_mapper.find_bins(table, binned_feature, start, n_rows, bins)
            if column.table_offset >= 0:
                lookup_table = &self.lookup_tables[column.table_offset]
                for i in range(n_rows):
                    block[i] = lookup_table[bins[i]]
            else:
                for i in range(n_rows):
                    rank = min(max(<int32_t>bins[i] - column.first_rank, 0), MAX_RANK)
                    block[i] = column.missing_byte if bins[i] == missing_bin else rank
            block += stride
