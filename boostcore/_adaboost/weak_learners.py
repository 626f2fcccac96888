"""The `WeakLearner` interface, and its implementation with boostcore's trees.

A classifier partitions the rows into leaves, and the variant assigns the leaf values.
`boost_weights` holds each row's boosting weight, excluding its sample weight. For a resampling
variant it holds the number of times that each row was sampled.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from boostcore._adaboost.pruning import prune_tree
from boostcore._boosting.config import CONSTANT_COLUMNS_WARNING, ValidationConfig
from boostcore._boosting.evaluation import create_validation_partitions
from boostcore._data.dataset import Dataset
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.objective.row_sampling import draw_uniforms
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._model.ensemble import TreeEnsemble
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers
from boostcore._runtime.warnings import warn
from boostcore._tree import HISTOGRAM_POOL_BYTES, GrownTree, TreeGrower

# max_bins="auto" gives each distinct value a bin up to this many rows times leaves.
MAX_EXACT_ENTRIES = 16384
DEFAULT_MAX_BINS = 255
# A histogram has an entry for each bin and class. With more classes than this, a tree for all
# classes gets no exact bins, and its histogram pool at most half the size of the gradients.
MAX_CLASSES_FOR_FULL_HISTOGRAMS = 32


class Hypothesis(NamedTuple):
    model: Any  # a `GrownTree` or a `FittedWeakLearner`
    values: Floats  # (n_outputs, n_leaves)


class ClassifierFit(NamedTuple):
    model: Any
    leaf_indices: Integers  # of the training rows
    votes: Integers  # the class that each leaf predicts


class RegressorFit(NamedTuple):
    hypothesis: Hypothesis  # scaling its values scales its predictions
    predictions: Floats  # for the training rows


class WeakLearner(Protocol):
    def fit_classifier(
        self, labels: Integers, n_classes: int, boost_weights: Floats, rng_key: int
    ) -> ClassifierFit:
        """Fit a classifier to `labels`, which range from 0 to `n_classes` - 1."""

    def fit_regressor(
        self, target: Floats, boost_weights: Floats, rng_key: int
    ) -> RegressorFit: ...

    def predict_scores(self, hypothesis: Hypothesis, dataset_name: str) -> Floats:
        """Return the scores of `hypothesis` on the validation set `dataset_name`."""

    def release_buffers(self) -> None:
        """Free the memory that only training needs."""


def sum_class_weights(
    leaf_indices: Integers, n_leaves: int, labels: Integers, n: int, weights: Floats
) -> Floats:
    """Return the weight of each of `n` classes in each leaf, of shape (n_leaves, n)."""
    sums = np.bincount(leaf_indices * n + labels, weights, n_leaves * n)
    return sums.astype(float, copy=False).reshape(n_leaves, n)


def draw_with_replacement(weights: Floats, n_draws: int, rng_key: int) -> Floats:
    """Return the count of each row in a sample of `n_draws` rows, proportional to `weights`."""
    cumulative_weights = np.cumsum(weights)
    cumulative_counts = np.sort(draw_uniforms(rng_key, n_draws)).searchsorted(
        cumulative_weights / cumulative_weights[-1]
    )
    return np.diff(cumulative_counts, prepend=0).astype(float)


@dataclass(frozen=True)
class TreeSpec:
    tree_params: TreeParams
    split_params: SplitParams
    max_bins: int | None = None  # None for "auto"
    complexity: float = 0.0  # for pruning, as in rpart


class TreeWeakLearner:
    """Grows boostcore trees. Their leaf values are set here or by the variant."""

    def __init__(
        self,
        spec: TreeSpec,
        train: Dataset,
        weights: RowWeights,
        validation: ValidationConfig,
        category_counts: Integers,
        *,
        is_resampled: bool,
        seed: int,
        pool: ThreadPool,
    ) -> None:
        self._spec, self._is_resampled, self._pool = spec, is_resampled, pool
        self._category_counts = category_counts
        self._tree_params = spec.tree_params.clip_max_leaves(
            weights.n_rows // spec.split_params.min_child_rows
        )
        is_small = weights.n_rows * self._tree_params.max_leaves <= MAX_EXACT_ENTRIES
        max_bins = spec.max_bins or (MAX_EXACT_ENTRIES if is_small else DEFAULT_MAX_BINS)
        self._bins = train.choose_bins(weights.values, category_counts, max_bins, seed, pool)
        if not self._bins.columns:
            warn(CONSTANT_COLUMNS_WARNING)
        bin_mapper = self._bins.create_bin_mapper()
        self._data = BinnedData(train.table(), bin_mapper, pool)
        self._data.add_tiles(self._tree_params.max_leaves, pool)
        self._eval_sets = create_validation_partitions(
            validation, bin_mapper, self._tree_params.max_leaves, pool
        )
        self._weights = weights.with_wide_range()
        self._grower: TreeGrower | None = None

    def fit_classifier(
        self, labels: Integers, n_classes: int, boost_weights: Floats, rng_key: int
    ) -> ClassifierFit:
        hess, weights = self._get_hessians_and_weights(boost_weights)
        if n_classes == 2:
            gradients = (2.0 * labels[np.newaxis] - 1) * hess
        else:
            gradients = np.zeros((n_classes, len(labels)))
            gradients[labels, np.arange(len(labels))] = hess
        tree, leaves = self._grow_tree(gradients, hess, weights)
        del gradients  # frees rows x classes before pruning allocates its arrays
        row_weights = weights.multiply(hess)
        sums = sum_class_weights(leaves, len(tree.values), labels, n_classes, row_weights)
        if self._spec.complexity:
            tree, leaf_mapping = prune_tree(tree, sums, self._spec.complexity)
            leaves = leaf_mapping[leaves]
            sums = sum_class_weights(leaves, len(tree.values), labels, n_classes, row_weights)
        return ClassifierFit(tree, leaves, sums.argmax(axis=1))

    def fit_regressor(self, target: Floats, boost_weights: Floats, rng_key: int) -> RegressorFit:
        mean = target.mean()  # centring keeps the gains from being lost to rounding
        hess, weights = self._get_hessians_and_weights(boost_weights)
        tree, leaves = self._grow_tree((mean - target[np.newaxis]) * hess, hess, weights)
        values = mean + tree.values
        return RegressorFit(Hypothesis(tree, values[np.newaxis]), values[leaves])

    def predict_scores(self, hypothesis: Hypothesis, dataset_name: str) -> Floats:
        leaves = self._eval_sets[dataset_name]
        leaves.assign_leaves(hypothesis.model)
        return hypothesis.values.take(leaves.get_leaf_indices(), axis=1)

    def release_buffers(self) -> None:
        self._grower = None

    def create_ensemble(self, groups: list[list[Hypothesis]]) -> TreeEnsemble:
        """Return the ensemble that sums `groups`, each of which covers all outputs."""
        trees = [tree._replace(values=values) for group in groups for tree, values in group]
        n_outputs = sum(len(values) for _, values in groups[0])
        return TreeEnsemble.from_grown_trees(
            np.zeros(n_outputs), trees, self._bins, self._category_counts
        )

    def _get_hessians_and_weights(self, boost_weights: Floats) -> tuple[Floats, RowWeights]:
        """Use sample counts as integer weights, which sum exactly, and others as hessians."""
        if self._is_resampled and not self._bins.columns:  # resampling would only add noise
            return np.ones(len(boost_weights)), self._weights
        if self._is_resampled:
            return np.ones(len(boost_weights)), RowWeights.from_counts(boost_weights)
        return boost_weights, self._weights

    def _grow_tree(
        self, gradients: Floats, hess: Floats, weights: RowWeights
    ) -> tuple[GrownTree, Integers]:
        if self._grower is None:
            tree_params, split_params = asdict(self._tree_params), asdict(self._spec.split_params)
            # A limit on the sample count.
            if self._is_resampled and self._spec.split_params.min_child_hess:
                max_leaves = int(weights.total / self._spec.split_params.min_child_hess) + 1
                tree_params = asdict(self._tree_params.clip_max_leaves(max_leaves))
            pool_bytes = HISTOGRAM_POOL_BYTES
            if len(gradients) > MAX_CLASSES_FOR_FULL_HISTOGRAMS:
                pool_bytes = min(pool_bytes, gradients.nbytes // 2)
            self._grower = TreeGrower(
                self._data, tree_params, split_params, self._pool, pool_bytes, len(gradients)
            )
        tree = self._grower.grow_tree(gradients.ravel(), hess, weights, 0)
        return tree, self._grower.leaves.get_leaf_indices().astype(np.intp)
