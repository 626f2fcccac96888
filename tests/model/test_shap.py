"""Compares SHAP values with a brute-force sum over all coalitions."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import boostcore
from boostcore._data.feature_pairs import FeaturePair
from boostcore._model.ensemble import get_source_columns
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool

RANDOM = np.random.default_rng(0)
N_ROWS = 600
FRAME = pd.DataFrame({
    "nullable": np.where(RANDOM.random(N_ROWS) < 0.2, np.nan, RANDOM.normal(size=N_ROWS)),
    "steps": RANDOM.integers(0, 6, N_ROWS),
    "town": RANDOM.choice(np.array([*"abcdefg", None], object), N_ROWS),
    "constant": 1.0,
    "job": RANDOM.choice([*"uvwxyz"], N_ROWS),
})  # fmt: skip
TARGET = (
    np.sin(3 * FRAME["nullable"].fillna(0.5)) * FRAME["steps"]
    + 4 * (FRAME["town"].isin([*"ace"]) ^ FRAME["job"].isin([*"uvx"]))
    + RANDOM.normal(size=N_ROWS)
).to_numpy()
LABEL = np.digitize(TARGET, [0, 3])
ROWS = FRAME[:41].assign(town=[*FRAME["town"][:40], "unseen"])
BACKGROUND = FRAME[100:107]


def with_pair(estimator):
    """Every other split on "nullable" is moved to its product with "steps"."""
    model = estimator._model
    column = model.column.copy()
    column[np.flatnonzero(column == 0)[::2]] = FRAME.shape[1]
    model = replace(model, column=column, pairs=(FeaturePair(0, "*", 1.0, 1),))
    estimator._ensemble = replace(estimator._ensemble, predictor=Predictor(model))
    return estimator


def fit_native(**params):
    return boostcore.BoostRegressor(n_estimators=2, min_samples_leaf=1, **params).fit(FRAME, TARGET)


MODELS = {
    "leafwise": lambda: fit_native(max_leaves=24),
    "stumps": lambda: fit_native(max_leaves=2),
    "oblivious": lambda: fit_native(growth="oblivious", max_depth=6, max_leaves=64),
    "pairs": lambda: with_pair(boostcore.LGBMRegressor(n_estimators=2).fit(FRAME, TARGET)),
    "statistics": lambda: boostcore.CatBoostRegressor(4, 0.5, 4).fit(FRAME, TARGET),
    "vector leaves": lambda: boostcore.CatBoostClassifier(2, 0.5, 5).fit(FRAME, LABEL),
    "trees by class": lambda: boostcore.LGBMClassifier(n_estimators=2, num_leaves=15).fit(
        FRAME, LABEL
    ),
}


class BruteForceShap:
    """Computes each coalition's expected score: follow the row at its splits, average at others."""

    def __init__(self, estimator, rows, background):
        self.trees, self.model = estimator._ensemble, estimator._model
        model, n_columns = self.model, estimator.n_features_in_
        sources = [(c,) for c in range(n_columns)] + get_source_columns(
            model.pairs, model.target_encodings
        )
        self.split_groups = [frozenset(sources[column]) for column in model.column]
        self.feature_groups = list(dict.fromkeys(self.split_groups))
        self.column_fractions = np.array(
            [[(c in p) / len(p) for c in range(n_columns)] for p in self.feature_groups]
        )
        self.sides = self.evaluate_conditions(rows)
        self.others = None if background is None else self.evaluate_conditions(background)
        self.coalition_values = {
            frozenset(coalition): self.expected(coalition)
            for size in range(len(self.feature_groups) + 1)
            for coalition in itertools.combinations(self.feature_groups, size)
        }

    def evaluate_conditions(self, rows):
        """Return each row's side at each split, by predicting with each split as a stump."""
        n_splits = len(self.model.leaf)
        stumps = replace(
            self.model,
            baseline=np.zeros(1),
            tree_starts=np.arange(n_splits + 1),
            leaf=np.zeros(n_splits, np.int32),
            value=np.zeros((1, 2 * n_splits)),
        )
        return Predictor(stumps).predict_leaves(self.trees.create_column_view(rows), ThreadPool(1))

    def expected(self, coalition):
        model, width = self.model, len(self.model.value)
        scores = np.tile(model.baseline, (len(self.sides), 1))
        for tree, (first, stop) in enumerate(itertools.pairwise(model.tree_starts)):
            leaves = slice(first + tree, stop + tree + 1)
            weights, fractions = list(model.weight[leaves]), {}
            for split in reversed(range(first, stop)):
                right = weights.pop()
                weights[model.leaf[split]] += right
                fractions[split] = right / total if (total := weights[model.leaf[split]]) else 0.5
            path_weights = [
                np.ones((len(self.sides), 1 if self.others is None else len(self.others)))
            ]
            for split in range(first, stop):
                fraction = fractions[split] if self.others is None else self.others[:, split]
                fraction = (
                    self.sides[:, [split]] if self.split_groups[split] in coalition else fraction
                )
                path_weights.append(path_weights[model.leaf[split]] * fraction)
                path_weights[model.leaf[split]] = path_weights[model.leaf[split]] * (1 - fraction)
            output = tree * width % len(model.baseline)
            scores[:, output : output + width] += (
                model.value[:, leaves] @ np.mean(path_weights, 2)
            ).T
        return scores

    def compute_index(self, *chosen):
        """Return the Shapley value of one feature group, or the interaction index of two."""
        n_others, total = len(self.feature_groups) - len(chosen), 0
        for coalition in self.coalition_values:
            if coalition.isdisjoint(chosen):
                weight = 1 / ((n_others + 1) * math.comb(n_others, len(coalition)))
                for size in range(len(chosen) + 1):
                    for added in itertools.combinations(chosen, size):
                        total += (
                            weight
                            * (-1) ** (len(chosen) - size)
                            * self.coalition_values[coalition | {*added}]
                        )
        return total

    def values(self):
        return np.einsum(
            "pro,pc->rco",
            [self.compute_index(each) for each in self.feature_groups],
            self.column_fractions,
        )

    def interactions(self):
        main_effects = np.array([self.compute_index(each) for each in self.feature_groups])
        pairs = np.zeros((len(main_effects), *main_effects.shape))
        for (i, first), (j, second) in itertools.combinations(enumerate(self.feature_groups), 2):
            pairs[i, j] = pairs[j, i] = self.compute_index(first, second) / 2
        pairs[np.diag_indices(len(main_effects))] = main_effects - pairs.sum(axis=1)
        return np.einsum("pqro,pc,qd->rcdo", pairs, self.column_fractions, self.column_fractions)


@pytest.mark.parametrize("background", [None, BACKGROUND], ids=["by paths", "by background"])
@pytest.mark.parametrize("name", MODELS)
def test_values_and_interactions_match_brute_force(name, background):
    estimator = MODELS[name]()
    reference = BruteForceShap(estimator, ROWS, background)
    for interactions, expected in (False, reference.values()), (True, reference.interactions()):
        result = estimator.explain(ROWS, background, interactions=interactions)
        assert result.values == pytest.approx(expected.reshape(result.values.shape), abs=1e-11)
        assert result.base_values.ravel() == pytest.approx(
            reference.coalition_values[frozenset()].ravel()
        )
        assert not result.values[:, 3].any()


def test_fixtures_cover_intended_cases():
    assert (MODELS["oblivious"]()._model.weight == 0).any()
    assert len(MODELS["vector leaves"]()._model.value) == 3
    model = MODELS["statistics"]()._model
    assert {len(each.columns) > 1 for each in model.target_encodings} == {False, True}


@pytest.mark.parametrize("depth", [20, 90])
def test_paths_through_many_columns(depth):
    """In a chain of splits whose score is the AND of all columns, all SHAP values are equal."""
    estimator = boostcore.LGBMRegressor(n_estimators=1).fit(np.eye(depth), np.zeros(depth))
    model = replace(
        estimator._model,
        tree_starts=np.array([0, depth]),
        leaf=np.arange(depth, dtype=np.int32),
        column=np.arange(depth, dtype=np.int32),
        threshold=np.full(depth, 0.5),
        category_starts=np.zeros(depth + 1, np.int64),
        missing_left=np.ones(depth, bool),
        rare_left=np.ones(depth, bool),
        value=np.eye(1, depth + 1, depth),
        weight=np.ones(depth + 1),
    )
    estimator._ensemble = replace(estimator._ensemble, predictor=Predictor(model))
    ones, background = np.ones((1, depth)), np.zeros((3, depth))
    assert estimator.explain(ones, background).values == pytest.approx(ones / depth)
    assert estimator.explain(background, ones).values[:1] == pytest.approx(-ones / depth)
    assert estimator.explain(ones).values.sum() == pytest.approx(1 - 1 / (depth + 1))


@pytest.mark.parametrize("options", [{}, {"background": BACKGROUND}, {"interactions": True}])
@pytest.mark.parametrize(
    "estimator",
    [
        boostcore.LGBMRegressor(n_estimators=400, min_child_samples=1),
        boostcore.BoostRegressor(n_estimators=400, growth="oblivious", max_leaves=32),
        boostcore.CatBoostClassifier(40),
    ],
    ids=["leafwise", "oblivious", "vector leaves"],
)
def test_values_are_independent_of_threads_and_batch(estimator, options):
    threads = "n_jobs" if "n_jobs" in estimator.get_params() else "thread_count"
    estimator.set_params(**{threads: 1}).fit(FRAME, LABEL)
    full_result = estimator.explain(FRAME, **options).values
    for n_jobs, rows in (2, slice(None)), (7, slice(3, 550)), (1, slice(77, 78)), (3, slice(5, 20)):
        subset = estimator.set_params(**{threads: n_jobs}).explain(FRAME[rows], **options).values
        assert np.array_equal(subset, full_result[rows])
