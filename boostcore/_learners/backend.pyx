"""The interface through which tree growth reads and partitions rows."""


cdef class GrowthBackend:
    """Base class of the back ends. Calls take batches of nodes and do not hold the GIL."""

    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights,
        const int64_t* root_starts, Py_ssize_t n_roots, const uint8_t* is_active
    ) except -1 nogil:
        """Quantize the gradients, and assign the rows of positive weight to the roots.

        Root i has rows `root_starts[i]:root_starts[i + 1]`. `is_active` masks the tree's features.
        """
        raise NotImplementedError

    cdef int count_rows(self, Leaf* leaves, Py_ssize_t n_leaves) except -1 nogil:
        """Set the `total` of each of `leaves` to its row count, with zero gradient and hessian."""
        raise NotImplementedError

    cdef int prefetch_splits(
        self, NodeQueue* queue, Py_ssize_t n_remaining, Py_ssize_t max_depth
    ) except -1 nogil:
        """Optionally prepare some of the next `n_remaining` splits in `queue`."""
        return 0

    cdef int partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows
    ) except -1 nogil:
        """Apply `splits[first:stop]`, whose leaves hold `n_rows` rows in total."""
        raise NotImplementedError

    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, bint compute_totals
    ) except -1 nogil:
        """Fill each request's histogram, including its total entry if `compute_totals`."""
        raise NotImplementedError

    cdef int find_splits(
        self, const Siblings* nodes, Py_ssize_t n_nodes, bint is_root
    ) except -1 nogil:
        """Finalize the histograms of `nodes`, and set `best` of each that has a feature mask."""
        raise NotImplementedError

    cdef int is_impure(self, Py_ssize_t leaf) except -1 nogil:
        """Return whether the rows of `leaf` differ in their Newton steps."""
        raise NotImplementedError

    cdef int sum_leaves(self, Py_ssize_t n_leaves, LeafTotal* totals) except -1 nogil:
        """Write the sums of the partitioned rows to `totals`. Without weights, `weight` is 0."""
        raise NotImplementedError

    cdef int assign_unsampled_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits
    ) except -1 nogil:
        """Complete `leaves` with the rows of zero weight. `sum_leaves` must be called first."""
        raise NotImplementedError

    cdef int assign_and_sum_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        LeafTotal* totals
    ) except -1 nogil:
        """Set `leaves` by traversing `splits` with every row, and write their sums to `totals`."""
        raise NotImplementedError
