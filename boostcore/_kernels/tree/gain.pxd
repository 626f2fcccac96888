from libc.stdint cimport int64_t

from boostcore._kernels.tree.regularization cimport Bounds, Regularization
from boostcore._kernels.types cimport GradientStats

# Candidate splits of a node. The left child of i is `lefts[i]`, plus `extra[0]` unless NULL.
cdef struct Thresholds:
    const GradientStats* lefts
    const GradientStats* extra
    Py_ssize_t n_thresholds
    Py_ssize_t stride  # between output pairs, in `lefts` and `extra`

# The constraints on a child and its scoring parameters, in quantized units.
cdef struct SplitEvaluator:
    Regularization regularization  # with several output pairs, only l2 applies
    double extra_l2  # for children, but not their parent
    Bounds bounds  # on the children's values; ignored with several output pairs
    int direction  # the allowed sign of the right value minus the left; 0 for any
    bint by_misclassification
    int64_t min_hess, min_rows
    int count_bits
    Py_ssize_t n_output_pairs


cdef Py_ssize_t find_best_threshold(
    const Thresholds* thresholds, const GradientStats* totals, const SplitEvaluator* evaluator,
    double* scratch, double* best_score
) noexcept nogil
cdef double score_unsplit(
    const GradientStats* totals, const SplitEvaluator* evaluator
) noexcept nogil
cdef void sum_extra_output_products(
    const Thresholds* thresholds, const GradientStats* totals, const Thresholds* others,
    const GradientStats* other_totals, Py_ssize_t n_output_pairs, double* sums,
) noexcept nogil
