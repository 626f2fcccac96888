# Samples the features that a tree, a depth and a node may split on, each from the previous sample.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from boostcore._kernels.objective.row_sampling cimport sample_features
from boostcore._kernels.tree.constraints cimport FeatureConstraints
from boostcore._kernels.types cimport Split
from boostcore._runtime.random cimport derive_key

cdef enum:  # the random streams derived from a tree's key
    STREAM_TREE
    STREAM_DEPTH
    STREAM_NODE
    STREAM_NOISE
    STREAM_THRESHOLDS

cdef struct ColumnSampler:
    double by_tree, by_level, by_node  # fractions of the features
    Py_ssize_t n_features
    uint8_t* is_active  # the current tree's sample
    uint64_t rng_key  # of the current tree


cdef inline void sample_tree_features(ColumnSampler* sampler, uint64_t rng_key) noexcept nogil:
    sampler.rng_key = rng_key
    memset(sampler.is_active, True, sampler.n_features)
    sample_features(
        derive_key(rng_key, STREAM_TREE), sampler.by_tree, sampler.is_active, sampler.is_active,
        sampler.n_features,
    )


cdef inline const uint8_t* sample_node_features(
    const ColumnSampler* sampler, FeatureConstraints constraints, const Split* splits,
    Py_ssize_t n_splits, Py_ssize_t leaf, Py_ssize_t depth, Py_ssize_t node_index, uint8_t* out,
) noexcept nogil:
    """Return the feature mask of `leaf`: `out`, or `sampler.is_active` if that is the same."""
    cdef bint is_constrained = constraints.has_interaction_constraints
    if sampler.by_level == 1 and sampler.by_node == 1 and not is_constrained:
        return sampler.is_active
    sample_features(
        derive_key(derive_key(sampler.rng_key, STREAM_DEPTH), depth), sampler.by_level,
        sampler.is_active, out, sampler.n_features,
    )
    if is_constrained:
        constraints.mask_disallowed_features(splits, n_splits, leaf, out)
    sample_features(
        derive_key(derive_key(sampler.rng_key, STREAM_NODE), node_index), sampler.by_node, out, out,
        sampler.n_features,
    )
    return out
