cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.tree.constraints cimport FeatureConstraints
from boostcore._kernels.tree.gain cimport SplitEvaluator
from boostcore._kernels.tree.quantizer cimport QuantizationScale
from boostcore._kernels.tree.regularization cimport Bounds
from boostcore._kernels.types cimport Feature, GradientStats, Split
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    MAX_LEFT_CATEGORIES = 256

# Mirrors `boostcore._learners.base.SplitParams`, which documents the fields.
cdef struct SplitParams:
    double l1, l2, max_delta_step, min_gain, min_child_hess, min_parent_hess
    bint root_always_splits, allows_zero_gain, by_misclassification
    double random_threshold_fraction
    int64_t min_child_rows
    int64_t max_one_hot_categories, max_cat_threshold, min_category_rows, min_group_rows
    double cat_smooth, cat_l2

# The best split of one leaf.
cdef struct SplitCandidate:
    double score  # of its two children; 0 until a split is found
    double parent_score
    Split split
    GradientStats left
    double extra_l2  # for the children's values
    bint needs_impurity_check  # the gain is zero, so the split is valid only in an impure leaf
    uint16_t categories[MAX_LEFT_CATEGORIES]

cdef struct Node:
    GradientStats total
    Bounds bounds
    GradientStats* histogram
    const uint8_t* feature_mask  # the features it may split on; NULL if it is not searched
    SplitCandidate* best
    uint64_t rng_key  # for random thresholds

# A node with a newly built histogram and, if `derived.histogram` is set, its sibling, which still
# holds the parent's histogram and gets its own by subtraction.
cdef struct Siblings:
    Node built
    Node derived

# The scratch memory of one thread.
cdef struct SplitWorkspace:
    SplitEvaluator evaluator  # of the current node
    GradientStats* totals  # of the current node, for each output pair
    int64_t siblings_index  # of the siblings last searched, counted over the fit
    double best_scores[2]  # of those siblings, on this thread
    GradientStats* lefts  # (n_output_pairs, MAX_LEFT_CATEGORIES)
    int64_t* eligible_bins  # (max_bins)
    double* keys  # (max_bins)
    double* scratch  # for `find_best_threshold`
    char padding[128]  # prevents false sharing between threads


@cython.final
cdef class SplitFinder:
    cdef Arena arena
    cdef ThreadPool pool
    cdef BinnedData data
    cdef SplitParams split_params
    cdef FeatureConstraints constraints
    cdef QuantizationScale scale
    cdef SplitEvaluator evaluator
    cdef Py_ssize_t n_outputs
    cdef double gain_unit
    cdef const uint8_t* is_active
    cdef const Siblings* siblings
    cdef Py_ssize_t n_groups, max_group_entries
    cdef Py_ssize_t* group_starts  # features are searched in groups of about equal bins
    cdef int32_t* segment_stops  # for each feature, the end of those searched in one loop
    cdef uint8_t* is_last_entry  # of its feature, for each histogram entry
    cdef int64_t n_siblings_searched
    cdef SplitCandidate* group_bests  # (max_siblings, n_groups, 2)
    cdef SplitWorkspace* workspaces

    cdef void start_tree(self, QuantizationScale scale, const uint8_t* is_active) noexcept nogil
    cdef bint can_split(self, GradientStats total) noexcept nogil
    cdef void bound_children(
        self, Py_ssize_t feature, GradientStats left, GradientStats right, Bounds* left_bounds,
        Bounds* right_bounds
    ) noexcept nogil
    cdef void finalize_totals(self, const Siblings* siblings) noexcept nogil
    cdef void finalize_histograms(self, const Siblings* siblings, Py_ssize_t group) noexcept nogil
    cdef void find_splits(
        self, const Siblings* siblings, Py_ssize_t n_siblings, bint is_root
    ) noexcept nogil


cdef void set_categorical_split(
    SplitCandidate* best, Py_ssize_t feature, const GradientStats* bins, Py_ssize_t n_bins,
    const uint16_t* chosen, Py_ssize_t n_chosen,
) noexcept nogil


cdef inline Py_ssize_t count_entries(
    const Feature* features, Py_ssize_t first, Py_ssize_t stop
) noexcept nogil:
    return features[stop - 1].offset + features[stop - 1].histogram_size - features[first].offset
