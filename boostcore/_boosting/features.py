"""The features of one booster: the binned columns of X, feature pairs and target encodings."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boostcore._boosting.config import BoosterConfig
from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.feature_pairs import FeaturePair
from boostcore._data.weights import RowWeights
from boostcore._features import combinations
from boostcore._features.gradient_tests import compute_explained_fractions, read_category_codes
from boostcore._features.target_encoder import N_BINS, DistributedTargetEncoder, TargetEncoder
from boostcore._features.target_encoding import (
    KeyComponent,
    KeyComponents,
    TargetEncoding,
    append_target_encodings,
    get_encoding_indices,
)
from boostcore._inputs import MAX_CATEGORIES
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.objective.row_sampling import draw_uniforms, make_rng_key
from boostcore._kernels.tree.constraints import FeatureConstraints
from boostcore._model.ensemble import TreeEnsemble, get_source_columns
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.reductions import scale_to_bits
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore._tree import GrownTree

ENCODING_EDGES: Floats = np.arange(N_BINS - 1, dtype=np.float64) + 0.5
# In rounds times the learning rate. A weak effect shows only after the strong ones are fitted.
DIRECT_SPLIT_STEPS = 0, 1, 2, 4
MIN_CATEGORY_ROWS = 3  # on average, for direct splits


class FeatureSet:
    """The features of one booster. They are only appended to, so feature indices stay valid.

    With target encoding or ordered boosting, `orders` has the permutations of the training rows.
    """

    def __init__(
        self,
        config: BoosterConfig,
        train: Dataset,
        category_counts: Integers,
        bins: BinEdges,
        pairs: tuple[FeaturePair, ...],
        pool: ThreadPool,
    ) -> None:
        """`bins` has the edges of the columns of X, followed by those of the `pairs`."""
        self.config, self.train, self.pool = config, train, pool
        self.weights = weights = RowWeights.from_values(train.weights, len(train.y))
        self._category_counts, self._input_bins, self._pairs = category_counts, bins, pairs
        self._bin_edges = dict(zip(bins.columns, bins.bin_edges, strict=True))
        self._encoder: TargetEncoder | None = None
        encoding, encoded = config.encoding, {}
        if encoding:
            max_direct = max(
                config.split_params.max_one_hot_categories, encoding.min_encoded_categories - 1
            )
            encoded = {
                column: edges
                for column, edges in self._bin_edges.items()
                if isinstance(edges, int)
                and edges > max_direct
                and column not in encoding.direct_columns
            }
        max_direct_categories = encoding.max_direct_categories if encoding else 0
        self._set_columns([c for c in bins.columns if encoded.get(c, 0) <= max_direct_categories])
        components = []
        if encoding:
            components = [
                KeyComponent(*each)
                for each in encoded.items()
                if each[0] not in encoding.noise_columns
            ]
            # A declared order may be unrelated to y, so the trees get the target encoding too.
            components += [
                self._create_component(column)
                for column in sorted(
                    bins.ordinal_columns - config.constraints.monotone_constraints.keys()
                )
                if np.size(self._bin_edges.get(column, ()))
                >= max(encoding.min_encoded_categories - 1, 2)
            ]
        sort_keys = self._draw_sort_keys() if components or config.is_ordered else []
        self.orders = [each.argsort(kind="stable") for each in sort_keys]
        if components and communicator.is_distributed():
            self._encoder = DistributedTargetEncoder(train, weights, sort_keys, pool)
        elif components:
            self._encoder = TargetEncoder(train, weights.values, self.orders, pool)
        self._add_encodings([(component,) for component in components])
        self.combination_rounds: set[int] = set()
        if components and encoding and encoding.max_components > 1:
            self.combination_rounds = combinations.compute_selection_rounds(
                config.learning_rate,
                config.n_rounds,
                should_start_early=config.growth_schedule is None,
            )
        self._direct_candidates: dict[int, int] = {}
        if encoding and encoding.min_explained_fraction < 1 and not config.tree_params.is_oblivious:
            self._direct_candidates = {
                column: count
                for column, count in encoded.items()
                if max_direct_categories
                < count
                <= min(MAX_CATEGORIES, weights.n_global_rows // MIN_CATEGORY_ROWS)
            }

    @property
    def direct_split_rounds(self) -> set[int]:
        """The rounds before which `add_direct_splits` is due."""
        if not self._direct_candidates:
            return set()
        return {math.ceil(steps / self.config.learning_rate) for steps in DIRECT_SPLIT_STEPS}

    def rebuild(self, train: Dataset) -> "FeatureSet":
        """Return the features of the first round, computed for the rows of `train`."""
        return FeatureSet(
            self.config, train, self._category_counts, self._input_bins, self._pairs, self.pool
        )

    def rebuild_with_combinations(self, train: Dataset) -> "FeatureSet":
        """Return the current features, computed for the rows of `train`."""
        features = self.rebuild(train)
        features._add_encodings(
            [each.components for each in self.encodings[len(features.encodings) :]]
        )
        features._set_columns(self.bins.columns)
        features.combination_rounds, features._direct_candidates = set(), {}
        return features

    def _create_component(self, column: int) -> KeyComponent:
        edges = self._bin_edges[column]
        if column in self._input_bins.ordinal_columns and not isinstance(edges, int):
            return KeyComponent(column, tuple(edges.tolist()))
        return combinations.create_key_component(column, edges)

    def _add_encodings(self, keys: Sequence[KeyComponents]) -> None:
        if not (self._encoder and keys):
            return
        first, old_count = (
            len(self._category_counts) + len(self._pairs),
            len(get_encoding_indices(self.encodings)),
        )
        self._encoder.add(keys)
        added = range(first + old_count, first + len(get_encoding_indices(self.encodings)))
        self._set_columns([*self.bins.columns, *added])

    def _set_columns(self, columns: list[int]) -> None:
        self.bins = BinEdges(
            columns, [self._bin_edges.get(column, ENCODING_EDGES) for column in columns]
        )
        self.constraints = self._map_constraints()

    def _draw_sort_keys(self) -> list[Array]:
        """Return each permutation's sort keys. The rows of a group have equal keys."""
        config, n_rows, groups = self.config, self.weights.n_rows, self.train.groups
        if config.keeps_row_order:
            return [np.arange(n_rows) if groups is None else groups]
        keys = (
            make_rng_key(config.seed, RandomStream.ORDER, i) for i in range(config.n_permutations)
        )
        if groups is not None:
            return [self.train.draw_by_group(key) for key in keys]
        return [draw_uniforms(self.weights.offset_rng_key(key), n_rows) for key in keys]

    @property
    def encodings(self) -> Sequence[TargetEncoding]:
        return self._encoder.statistics if self._encoder else ()

    @property
    def n_permuted_copies(self) -> int:
        """The number of copies of the binned rows: with target encoding, one per permutation."""
        return len(self.orders) if self._encoder else 1

    def bin_training_rows(self, permutation_index: int, rows: Integers | None = None) -> BinnedData:
        """Bin the training `rows`, which may repeat, or all of them, under one permutation."""
        table = self.train.table(rows, self._pairs)
        if self._encoder:
            blocks = self._encoder.blocks[permutation_index]
            table = table.hstack(blocks, [rows] * len(blocks))
        return BinnedData(table, self.bins.create_bin_mapper(), self.pool)

    def bin_eval_rows(self, rows: Dataset) -> BinnedData:
        table = append_target_encodings(rows.table(pairs=self._pairs), self.encodings)
        return BinnedData(table, self.bins.create_bin_mapper(), self.pool)

    def _map_constraints(self) -> FeatureConstraints:
        """Map the constraints to features. A derived one joins the groups that have its sources."""
        constraints = self.config.constraints
        if constraints.interaction_constraints is not None:
            sources = map(set, get_source_columns(self._pairs, self.encodings))
            derived = list(enumerate(sources, len(self._category_counts)))
            groups = [
                [
                    *group,
                    *(column for column, source_columns in derived if source_columns <= set(group)),
                ]
                for group in constraints.interaction_constraints
            ]
            constraints = replace(constraints, interaction_constraints=groups)
        return constraints.map_to_features(self.bins.columns)

    def add_direct_splits(self, grad: Floats) -> None:
        """Allow splits on the categories of each encoded column that explains the gradients.

        Target encoding protects against noise, but has too few values for effects far above it.
        """
        candidates, train = self._direct_candidates, self.train
        codes = read_category_codes(candidates, train.table())
        fractions = compute_explained_fractions(
            self.weights.multiply(grad), train, candidates, codes
        )
        assert self.config.encoding
        min_fraction = self.config.encoding.min_explained_fraction
        columns = [column for column in candidates if fractions[column] >= min_fraction]
        for column in columns:
            del self._direct_candidates[column]
        self._set_columns(self.bins.columns + columns)

    def add_combinations(self, recent: Sequence[GrownTree], grad: Floats) -> None:
        """Add the combinations of useful columns whose target encoding predicts `grad`."""
        assert self._encoder
        assert self.config.encoding
        splits = np.concatenate([tree.splits for tree in recent])
        gains = np.bincount(splits["feature"], splits["gain"], len(self.bins.columns))
        columns, encodings = np.array(self.bins.columns), self.encodings
        is_encoded = columns >= len(self._category_counts) + len(self._pairs)
        encoding_gains = np.bincount(get_encoding_indices(encodings), gains[is_encoded])
        column_gains = dict(
            zip(columns[~is_encoded].tolist(), gains[~is_encoded].tolist(), strict=True)
        )
        for encoding, gain in zip(encodings, encoding_gains, strict=True):
            for component in encoding.components:
                column_gains[component.column] = column_gains.get(component.column, 0) + gain / len(
                    encoding.components
                )
        # An encoding of a monotone column's ranges would not be monotone in it.
        monotone, n_columns = (
            self.config.constraints.monotone_constraints,
            len(self._category_counts),
        )
        free = sorted(
            column for column in column_gains.keys() - monotone.keys() if column < n_columns
        )
        free.sort(key=lambda column: -column_gains[column])
        selected = combinations.select_combinations(
            [encodings[i].components for i in np.argsort(-encoding_gains, kind="stable").tolist()],
            [self._create_component(c) for c in free[: combinations.MAX_CANDIDATE_COMPONENTS]],
            [each.components for each in encodings],
            self.config.encoding.max_components,
            self._encoder.codes,
            np.ascontiguousarray(scale_to_bits(self.weights.multiply(grad), 0)[0].T),
            self.pool,
        )
        self._add_encodings(selected)

    def create_ensemble(self, baseline: Floats, trees: Sequence[GrownTree]) -> TreeEnsemble:
        model = TreeEnsemble.from_grown_trees(baseline, trees, self.bins, self._category_counts)
        monotone = self.config.constraints.monotone_constraints
        model.monotone_constraints[list(monotone)] = list(monotone.values())
        return replace(
            model, pairs=self._pairs, target_encodings=tuple(self.encodings)
        ).drop_unused_features()
