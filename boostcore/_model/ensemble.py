"""The arrays of a fitted tree ensemble, which do not depend on the bins used in training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boostcore._data.binning import BinEdges
from boostcore._data.feature_pairs import FeaturePair
from boostcore._features.target_encoding import (
    TargetEncoding,
    get_encoding_indices,
    locate_encoded_column,
)
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore._tree import GrownTree

SPLIT_FIELDS = "leaf", "column", "threshold", "missing_left", "rare_left", "gain"
MAX_SCORES_PER_CALL = 2**24  # NumPy does not check for Ctrl-C within a call


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Trees in flat arrays. A raw score is `baseline` plus one leaf value per tree.

    Either each leaf has one value and consecutive trees cycle through the outputs, or each leaf has
    a value for every output. A tree starts as leaf 0, and its k-th split moves the rows of one leaf
    that go right to the new leaf k + 1. Tree t has the splits `tree_starts[t]:tree_starts[t + 1]`,
    and its leaves start at `tree_starts[t] + t`.
    """

    baseline: Floats  # for each output
    category_counts: Integers  # per column; negative for a numerical column
    monotone_constraints: Integers  # per column: 1 or -1 if every tree is monotonic in it, else 0
    tree_starts: Integers

    # For each split.
    leaf: Integers
    column: Integers
    threshold: Floats  # of a numerical split: values <= threshold go left
    category_starts: Integers  # offsets into `categories`, of length n_splits + 1
    missing_left: Array
    rare_left: Array  # for rare and unseen categories
    gain: Floats

    categories: Integers  # the codes that go left

    # For each leaf.
    value: Floats  # of shape (1, n_leaves) or (n_outputs, n_leaves)
    weight: Floats  # total weight of the leaf's training rows

    n_boosters: int = 1  # number of averaged boosters; each has trees in every round

    # The columns of X are followed by these derived ones, in this order.
    pairs: tuple[FeaturePair, ...] = ()
    target_encodings: tuple[TargetEncoding, ...] = ()

    @property
    def n_trees(self) -> int:
        return len(self.tree_starts) - 1

    @property
    def trees_per_round(self) -> int:
        """The number of trees that one booster adds in a round."""
        return len(self.baseline) // len(self.value)

    @property
    def n_rounds(self) -> int:
        return self.n_trees // (self.trees_per_round * self.n_boosters)

    @property
    def first_pair_column(self) -> int:
        """The value of `column` that refers to `pairs[0]`, which is also the width of X."""
        return len(self.category_counts)

    @property
    def first_encoded_column(self) -> int:
        """The value of `column` that refers to the first column of `target_encodings[0]`."""
        return self.first_pair_column + len(self.pairs)

    def get_pair(self, column: int) -> FeaturePair:
        """Return the feature pair that the derived `column` refers to."""
        return self.pairs[column - self.first_pair_column]

    def get_target_encoding(self, column: int) -> tuple[TargetEncoding, int]:
        """Return the encoding that the derived `column` refers to, and its column in `bins`."""
        return locate_encoded_column(self.target_encodings, column - self.first_encoded_column)

    def list_source_columns(self) -> list[tuple[int, ...]]:
        """Return the columns of X behind each possible value of `column`."""
        sources = get_source_columns(self.pairs, self.target_encodings)
        return [*((column,) for column in range(self.first_pair_column)), *sources]

    def slice_rounds(self, first_round: int, stop_round: int) -> Self:
        """Return the trees of rounds `first_round:stop_round`, with the same baseline."""
        n_trees = self.trees_per_round * self.n_boosters
        first, stop = first_round * n_trees, stop_round * n_trees
        start, end = self.tree_starts[first], self.tree_starts[stop]
        return replace(
            self,
            tree_starts=self.tree_starts[first : stop + 1] - start,
            category_starts=self.category_starts[start : end + 1] - self.category_starts[start],
            categories=self.categories[self.category_starts[start] : self.category_starts[end]],
            value=self.value[:, start + first : end + stop],
            weight=self.weight[start + first : end + stop],
            **{name: getattr(self, name)[start:end] for name in SPLIT_FIELDS},
        )

    def concatenate(self, *others: Self) -> Self:
        """Return this ensemble with the trees of `others` appended, and its own baseline."""
        models = self, *others
        pairs = dict.fromkeys(pair for model in models for pair in model.pairs)
        target_encodings = {
            encoding.content: encoding for model in models for encoding in model.target_encodings
        }
        models = tuple(
            model._with_derived_features([*pairs], [*target_encodings.values()]) for model in models
        )
        combined: dict[str, Any] = {
            name: np.concatenate([getattr(model, name) for model in models], axis=-1)
            for name in (*SPLIT_FIELDS, "categories", "value", "weight")
        }
        for name in "tree_starts", "category_starts":
            combined[name] = compute_offsets(
                np.concatenate([np.diff(getattr(model, name)) for model in models])
            )
        is_common = np.all(
            [model.monotone_constraints == self.monotone_constraints for model in others], axis=0
        )
        combined["n_boosters"] = math.gcd(*(model.n_boosters for model in models))
        return replace(
            models[0], monotone_constraints=self.monotone_constraints * is_common, **combined
        )

    def average(self, *others: Self) -> Self:
        """Return the mean of this ensemble and `others`, which all have the same `n_rounds`."""
        combined, n_models = self.concatenate(*others), 1 + len(others)
        tree_indices = np.arange(combined.n_trees).reshape(n_models, self.n_rounds, -1)
        shifts = sum(other.baseline - self.baseline for other in others)
        return replace(
            combined,
            baseline=self.baseline + shifts / n_models,
            value=combined.value / n_models,
            n_boosters=self.n_boosters * n_models,
        )._select_trees(tree_indices.swapaxes(0, 1).ravel())

    def _select_trees(self, trees: Integers) -> Self:
        """Return the ensemble of the trees with the indices `trees`, in that order."""
        starts, sizes = self.tree_starts[trees], np.diff(self.tree_starts)[trees]
        splits, leaves = concat_ranges(starts, sizes), concat_ranges(starts + trees, sizes + 1)
        category_counts = np.diff(self.category_starts)[splits]
        return replace(
            self,
            tree_starts=compute_offsets(sizes),
            category_starts=compute_offsets(category_counts),
            categories=self.categories[
                concat_ranges(self.category_starts[splits], category_counts)
            ],
            value=self.value.take(leaves, axis=1),
            weight=self.weight[leaves],
            **{name: getattr(self, name)[splits] for name in SPLIT_FIELDS},
        )

    def drop_unused_features(self) -> Self:
        """Return the ensemble without the pairs and target encodings that no split uses."""
        derived = np.unique(self.column[self.column >= self.first_pair_column])
        pair_columns, encoded = np.split(derived, [derived.searchsorted(self.first_encoded_column)])
        encoding_indices = get_encoding_indices(self.target_encodings)
        used_indices = np.unique(encoding_indices[encoded - self.first_encoded_column])
        return self._with_derived_features(
            [self.get_pair(column) for column in pair_columns.tolist()],
            [self.target_encodings[index] for index in used_indices],
        )

    def _with_derived_features(
        self, pairs: Sequence[FeaturePair], target_encodings: Sequence[TargetEncoding]
    ) -> Self:
        """Reindex the splits for `pairs` and `target_encodings`, which must include all in use."""
        if not (self.pairs or self.target_encodings or pairs or target_encodings):
            return self
        n_columns = len(self.category_counts)
        pair_columns = {pair: column for column, pair in enumerate(pairs, n_columns)}
        starts = (
            n_columns
            + len(pairs)
            + compute_offsets([encoding.bins.shape[1] for encoding in target_encodings])
        )
        encoding_starts = dict(
            zip((encoding.content for encoding in target_encodings), starts, strict=False)
        )
        columns = [*range(n_columns), *(pair_columns.get(pair, 0) for pair in self.pairs)]
        for encoding in self.target_encodings:
            columns.extend(
                encoding_starts.get(encoding.content, 0) + np.arange(encoding.bins.shape[1])
            )
        column = np.array(columns, np.int32)[self.column]
        return replace(
            self, column=column, pairs=tuple(pairs), target_encodings=tuple(target_encodings)
        )

    def compute_split_weights(self) -> Floats:
        """Return the total weight of the leaves below each split."""
        sizes, merged = np.diff(self.tree_starts), self.weight.copy()
        weights = np.empty(len(self.leaf))
        for split_index in reversed(range(sizes.max())):
            trees = np.flatnonzero(sizes > split_index)
            splits, first_leaves = (
                self.tree_starts[trees] + split_index,
                self.tree_starts[trees] + trees,
            )
            merged[first_leaves + self.leaf[splits]] += merged[first_leaves + split_index + 1]
            weights[splits] = merged[first_leaves + self.leaf[splits]]
        return weights

    def sum_by_column(self, split_values: Floats | None = None) -> Array:
        """Sum `split_values` for each column of X, or count the splits if it is None.

        The total of a derived column is divided equally among its source columns.
        """
        n_columns = len(self.category_counts)
        sources = get_source_columns(self.pairs, self.target_encodings)
        totals = np.bincount(self.column, split_values, n_columns + len(sources))
        if not sources:
            return totals if split_values is None else totals.astype(float)
        totals = totals.astype(float)
        for columns, total in zip(sources, totals[n_columns:], strict=True):
            totals[list(columns)] += total / len(columns)
        return totals[:n_columns]

    @classmethod
    def from_grown_trees(
        cls, baseline: Floats, trees: Sequence[GrownTree], bins: BinEdges, category_counts: Integers
    ) -> Self:
        """Join `trees`, converting their features and bins to columns and thresholds."""
        # Join bytes, because np.concatenate compares the record fields for every tree.
        splits = np.frombuffer(b"".join(tree.splits.data for tree in trees), trees[0].splits.dtype)
        return cls(
            baseline=baseline,
            category_counts=category_counts,
            monotone_constraints=np.zeros(len(category_counts), np.int8),
            tree_starts=compute_offsets([len(tree.splits) for tree in trees]),
            leaf=splits["leaf"].copy(),
            column=np.array(bins.columns, np.int32)[splits["feature"]],
            threshold=bins.get_upper_edges(splits["feature"], splits["bin"]),
            category_starts=compute_offsets(splits["n_levels"]),
            missing_left=splits["missing_left"].copy(),
            rare_left=splits["rare_left"].copy(),
            gain=splits["gain"].copy(),
            categories=np.concatenate([tree.categories for tree in trees]),
            value=np.atleast_2d(np.concatenate([tree.values for tree in trees], axis=-1)),
            weight=np.concatenate([tree.weights for tree in trees]),
        )


def broadcast_baseline(baseline: Floats, n_rows: int) -> Floats:
    """Return `baseline` repeated as a new score array of shape (n_outputs, n_rows)."""
    scores, step = np.empty((len(baseline), n_rows)), MAX_SCORES_PER_CALL // (n_rows + 1) + 1
    for first in range(0, len(baseline), step):
        scores[first : first + step] = baseline[first : first + step, np.newaxis]
    return scores


def compute_offsets(lengths: Sequence[int] | Integers) -> Integers:
    """Return the start of each consecutive segment of `lengths`, followed by the total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concat_ranges(starts: Integers, lengths: Integers) -> Integers:
    """Return the concatenation of the ranges `starts[i]:starts[i] + lengths[i]`."""
    ends = compute_offsets(lengths)
    return np.repeat(starts - ends[:-1], lengths) + np.arange(ends[-1])


def get_source_columns(
    pairs: Sequence[FeaturePair], target_encodings: Sequence[TargetEncoding]
) -> list[tuple[int, ...]]:
    """Return, for each derived column, the columns of X that it is computed from."""
    return [pair.columns for pair in pairs] + [
        target_encodings[i].columns for i in get_encoding_indices(target_encodings)
    ]
