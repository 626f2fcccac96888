"""Chooses the bins and feature pairs of each booster, from a short fit to a sample of the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from boostcore._boosting.booster_trainer import BoosterTrainer, InitialState
from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.features import FeatureSet
from boostcore._data.binning import BinEdges
from boostcore._data.dataset import Dataset
from boostcore._data.feature_pairs import FeaturePair
from boostcore._data.weights import RowWeights
from boostcore._features.gradient_tests import GradientTests
from boostcore._features.pairs import PairSampler
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._learners.base import TreeParams
from boostcore._runtime import communicator
from boostcore._runtime.random_streams import RandomStream
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats, Integers

N_ROWS = 5000
N_ROUNDS = 16
LEARNING_RATE = 0.3
TREE_PARAMS = TreeParams(is_leafwise=True, max_leaves=24, colsample_bynode=0.5)
COARSE_BINS = 32


def choose_features(
    configs: Sequence[BoosterConfig],
    state: InitialState,
    train: Dataset,
    eval_sets: Mapping[str, Dataset],
    weights: RowWeights,
    category_counts: Integers,
    bins: BinEdges,
    pool: ThreadPool,
    booster_pool: ThreadPool,
    tree_pool: ThreadPool,
) -> list[tuple[BinEdges, tuple[FeaturePair, ...]]]:
    """Return each booster's bin edges and feature pairs. Sharded datasets bin their rows here."""
    screening = None
    if any(config.n_pairs or config.n_full_resolution_columns for config in configs):
        screening = FeatureScreening(configs[0], state, train, category_counts, bins, pool)

    def draw_pairs(index: int, _thread_index: int) -> tuple[BinEdges, tuple[FeaturePair, ...]]:
        return (
            screening.draw_pairs(configs[index], tree_pool) if screening else (BinEdges([], []), ())
        )

    drawn = booster_pool.map(draw_pairs, len(configs))
    pair_edges = {
        pairs[column - len(category_counts)]: edges
        for pair_bins, pairs in drawn
        for column, edges in zip(pair_bins.columns, pair_bins.bin_edges, strict=True)
    }
    for dataset in train, *eval_sets.values():
        dataset.load(bins, pair_edges)
    change_point_edges = {}
    if any(config.n_full_resolution_columns for config in configs):
        gradient_tests = GradientTests(state.compute_gradients(train, weights, pool))
        change_point_edges = gradient_tests.find_change_point_edges(
            train.table(), bins, COARSE_BINS
        )

    chosen = []
    for index, (config, (pair_bins, pairs)) in enumerate(zip(configs, drawn, strict=True)):
        result = bins
        if screening and config.n_full_resolution_columns:
            best_columns = screening.select_best_columns(config.n_full_resolution_columns)
            result = bins.coarsen(COARSE_BINS, index, best_columns, change_point_edges)
        columns, edges = result.columns + pair_bins.columns, result.bin_edges + pair_bins.bin_edges
        result = replace(result, columns=columns, bin_edges=edges)
        if config.max_bins < configs[0].max_bins:
            result = result.coarsen(config.max_bins, index // 2, (), change_point_edges)
        chosen.append((result, pairs))
    return chosen


class FeatureScreening:
    """Ranks the columns by their gain in a short fit, and draws pairs of the useful ones."""

    def __init__(
        self,
        config: BoosterConfig,
        state: InitialState,
        train: Dataset,
        category_counts: Integers,
        bins: BinEdges,
        pool: ThreadPool,
    ) -> None:
        dataset = train.sample(
            N_ROWS, make_rng_key(config.seed, RandomStream.PAIRS)
        ).allgather_rows()
        short_config = replace(
            config,
            n_rounds=N_ROUNDS,
            learning_rate=LEARNING_RATE,
            schedule=None,
            growth_schedule=None,
            tree_params=TREE_PARAMS,
            split_params=replace(config.split_params, random_threshold_fraction=1.0),
            sampler=None,
            dropout=None,
            encoding=config.encoding
            and replace(config.encoding, max_components=1, min_explained_fraction=1.0),
            n_permutations=1,
        )
        coarse = bins.coarsen(COARSE_BINS, 0)
        with communicator.local_context():
            features = FeatureSet(short_config, dataset, category_counts, coarse, (), pool)
            model = BoosterTrainer(state, features, {}).train(N_ROUNDS)
        self._gains: Floats = np.nan_to_num(model.sum_by_column(model.gain))
        # A pair has the same edges for every booster, so that one column of bins serves them all.
        self._max_bins = config.max_bins
        self._pair_sampler = PairSampler(
            dataset, bins, self._gains, config.constraints.monotone_constraints
        )

    def draw_pairs(
        self, config: BoosterConfig, pool: ThreadPool
    ) -> tuple[BinEdges, tuple[FeaturePair, ...]]:
        """Return the bin edges of a booster's feature pairs, and the pairs."""
        with communicator.local_context():
            pairs, bins = self._pair_sampler.draw(config.n_pairs, self._max_bins, config.seed, pool)
        return bins, pairs

    def select_best_columns(self, count: int) -> set[int]:
        return set(np.argsort(-self._gains, kind="stable")[:count].tolist())
