from dataclasses import replace

import numpy as np
import pytest
import reference

from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._model.ensemble import TreeEnsemble, compute_offsets
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool

CATEGORY_COUNTS = np.array([-1, -1, 5, -1, 700, -1])  # the last column is never used
GRID = np.concatenate([[-np.inf, np.inf], np.arange(900) / 8])


def make_random_model(rng, tree_sizes, n_outputs, width):
    n_splits = sum(tree_sizes)
    column = rng.integers(5, size=n_splits)
    sets = [np.flatnonzero(rng.random(max(CATEGORY_COUNTS[c], 0)) < 0.5) for c in column]
    return TreeEnsemble(
        monotone_constraints=None,
        baseline=rng.normal(size=n_outputs),
        category_counts=CATEGORY_COUNTS,
        tree_starts=compute_offsets(tree_sizes),
        leaf=np.array([rng.integers(k + 1) for size in tree_sizes for k in range(size)], int),
        column=column,
        threshold=rng.choice(GRID, n_splits),
        category_starts=compute_offsets([len(categories) for categories in sets]),
        missing_left=rng.random(n_splits) < 0.5,
        rare_left=rng.random(n_splits) < 0.5,
        gain=np.ones(n_splits),
        categories=np.concatenate([*sets, []]).astype(int),
        value=rng.normal(size=(width, n_splits + len(tree_sizes))),
        weight=np.ones(n_splits + len(tree_sizes)),
    )


@pytest.mark.parametrize("n_rows", [0, 1, 7, 64, 513, 1100])
@pytest.mark.parametrize(("n_outputs", "width"), [(1, 1), (3, 1), (3, 3)])
@pytest.mark.parametrize(
    "tree_sizes",
    [[0] * 3, [1, 0, 5, 30, 62] * 3, [255, 256, 2000], [7, 8, 63, 64, 511, 512, 4095, 4096, 3]],
)
def test_scores_match_reference_traversal_exactly(tree_sizes, n_outputs, width, n_rows):
    rng = np.random.default_rng(n_rows)
    model = make_random_model(rng, tree_sizes, n_outputs, width)
    X = rng.choice(GRID, (n_rows, len(CATEGORY_COUNTS)))
    for column in np.flatnonzero(CATEGORY_COUNTS >= 0):
        X[:, column] = rng.integers(CATEGORY_COUNTS[column] + 1, size=n_rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    with ThreadPool(3) as pool:
        scores = Predictor(model).predict_scores(ColumnView([X]), pool)
    np.testing.assert_array_equal(scores, reference.compute_raw_scores(model, X))
    *_, last_stage = Predictor(model).predict_staged_scores(ColumnView([X]))
    np.testing.assert_array_equal(last_stage, scores)


def assert_scores_match_reference(model, rng):
    X = rng.choice(GRID, (600, len(CATEGORY_COUNTS)))
    X[:, CATEGORY_COUNTS >= 0] = rng.integers(
        CATEGORY_COUNTS[CATEGORY_COUNTS >= 0] + 1, size=(len(X), 2)
    )
    X[rng.random(X.shape) < 0.1] = np.nan
    predictor, expected = Predictor(model), reference.compute_raw_scores(model, X)
    for n_rows in 1, 3, len(X):
        scores = predictor.predict_scores(ColumnView([X[:n_rows]]), ThreadPool(1))
        np.testing.assert_array_equal(scores, expected[:, :n_rows])


@pytest.mark.parametrize("width", [1, 5])
def test_mixed_oblivious_trees_match_reference(width):
    rng, depths = np.random.default_rng(0), [1, 3, 8, 9, 13]
    model = make_random_model(rng, [size for d in depths for size in (2**d - 1, 20)], width, width)
    model.column[model.column == 4] = 3
    for depth, first in zip(depths, model.tree_starts[::2], strict=False):
        for level in range(depth):
            splits = first + np.arange(2**level - 1, 2 ** (level + 1) - 1)
            model.leaf[splits] = np.arange(2**level)
            for each in model.column, model.threshold, model.missing_left, model.rare_left:
                each[splits] = each[splits[0]]
    is_categorical = model.column == 2
    categories = (np.abs(model.threshold[is_categorical]) > 50).astype(int)
    model = replace(model, category_starts=compute_offsets(is_categorical), categories=categories)
    assert_scores_match_reference(model, rng)


def test_conditions_beyond_sharing_limit_match_reference():
    rng = np.random.default_rng(0)
    model = make_random_model(rng, [200] * 200, 1, 1)
    thresholds = rng.choice(np.linspace(0, 112, 2000), len(model.leaf))
    column = np.where(
        CATEGORY_COUNTS[model.column] < 0, model.column, rng.choice([0, 1, 3], 40_000)
    )
    no_categories = {"category_starts": np.zeros(40_001, int), "categories": np.zeros(0, int)}
    assert_scores_match_reference(
        replace(model, column=column, threshold=thresholds, **no_categories), rng
    )
