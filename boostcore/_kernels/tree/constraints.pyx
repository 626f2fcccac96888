"""Monotone and interaction constraints.

A split on a monotone feature sets a bound at the midpoint of its children's values, and the split
search keeps all descendants on their side of it. The bounds are recomputed from a tree's final
values, because an objective may have replaced the Newton steps.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY

from boostcore._runtime.arena cimport Arena
from boostcore._runtime.primitives cimport get_data_pointer

cdef enum:  # temporary bits in a feature mask, whose bit 0 is the mask itself
    ON_BRANCH = 2
    ALLOWED = 4

cdef struct Subtree:
    double mean
    double weight


cdef inline Subtree merge_subtrees(Subtree a, Subtree b) noexcept nogil:
    cdef double weight = a.weight + b.weight
    return Subtree(a.mean + (b.mean - a.mean) * (b.weight / weight if weight else 0.5), weight)


@cython.final
cdef class FeatureConstraints:
    """Constraints by feature index.

    Interaction group g has the distinct features `group_features[group_starts[g]:group_starts[g +
    1]]`.
    """

    def __cinit__(self, monotone_constraints, group_starts, group_features):
        self.monotone_constraints = monotone_constraints
        self.group_starts = group_starts
        self.group_features = group_features
        self.has_monotone_constraints = np.any(monotone_constraints)
        self.has_interaction_constraints = group_features is not None

    cdef void mask_disallowed_features(
        self, const Split* splits, Py_ssize_t n_splits, Py_ssize_t leaf, uint8_t* feature_mask
    ) noexcept nogil:
        """Keep in `feature_mask` the features that share a group with all on the path to `leaf`."""
        cdef Py_ssize_t i, k, group, n_found, n_on_branch = 0
        for k in reversed(range(n_splits)):
            if leaf == k + 1 or leaf == splits[k].leaf:
                leaf = splits[k].leaf
                n_on_branch += not feature_mask[splits[k].feature] & ON_BRANCH
                feature_mask[splits[k].feature] |= ON_BRANCH
        for group in range(self.group_starts.shape[0] - 1):
            n_found = 0
            for i in range(self.group_starts[group], self.group_starts[group + 1]):
                n_found += feature_mask[self.group_features[i]] & ON_BRANCH != 0
            if n_found == n_on_branch:
                for i in range(self.group_starts[group], self.group_starts[group + 1]):
                    feature_mask[self.group_features[i]] |= ALLOWED
        for i in range(self.monotone_constraints.shape[0]):
            feature_mask[i] = feature_mask[i] & 1 and feature_mask[i] & ALLOWED != 0

    def enforce_monotonicity(self, tree_splits, const double[::1] weights, double[::1] values):
        """Clip leaf `values` to their bounds. A node's value is its leaves' mean by `weights`."""
        if not self.has_monotone_constraints:
            return
        cdef const uint8_t[::1] as_bytes = tree_splits.view("u1")
        cdef const Split* splits = <const Split*>get_data_pointer(as_bytes)
        cdef Py_ssize_t n_splits = len(tree_splits)
        cdef Arena arena = Arena()
        cdef Subtree* subtrees = <Subtree*>arena.allocate(n_splits + 1, sizeof(Subtree))
        cdef double* left_means = <double*>arena.allocate(n_splits, sizeof(double))
        cdef Bounds* bounds = <Bounds*>arena.allocate(n_splits + 1, sizeof(Bounds))
        cdef Py_ssize_t k, leaf
        for k in range(n_splits + 1):
            subtrees[k] = Subtree(values[k], weights[k])
        for k in reversed(range(n_splits)):
            leaf = splits[k].leaf
            left_means[k] = subtrees[leaf].mean
            subtrees[leaf] = merge_subtrees(subtrees[leaf], subtrees[k + 1])
        bounds[0] = Bounds(-INFINITY, INFINITY)
        for k in range(n_splits):
            split_bounds(
                self.monotone_constraints[splits[k].feature], left_means[k], subtrees[k + 1].mean,
                &bounds[splits[k].leaf], &bounds[k + 1],
            )
        for k in range(n_splits + 1):
            values[k] = clamp(values[k], bounds[k])
