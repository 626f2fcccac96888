from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from boostcore import BoostRegressor
from boostcore._data.feature_pairs import FeaturePair
from boostcore._io.validation import check_model
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_feature_pairs_match_formulas(form):
    rng = np.random.default_rng(0)
    X = rng.choice([0, 0, 0, -0.0, 1.5, -3, np.inf, np.nan], (1500, 2)).astype(np.float32)
    rows = np.arange(1500)[::-1][::2][::-1].copy()
    pairs = [
        FeaturePair(0, "+", -0.3, 1),
        FeaturePair(0, "*", 1.0, 1),
        FeaturePair(1, "/", 1.0, 0, (None, 2.0)),
    ]
    table, (a, b) = ColumnView([form(X)], rows).with_pairs(pairs), X[rows].astype(float).T
    above_a, above_b = np.maximum([a, b], 1e-300)
    with np.errstate(invalid="ignore"):
        expected = a - 0.3 * b, above_a * above_b, above_b / np.where(np.isnan(a), 2, above_a)
    for column, values in enumerate(expected, 2):
        assert_array_equal(table.read_column(column), values)


def test_averaged_ensemble_predicts_mean_and_deduplicates_columns():
    X, y = reference.make_mixed_table(900)
    settings = {"n_estimators": 5, "column_pairs": 3, "category_encoding": "statistics"}
    fits = [
        BoostRegressor(categorical_features=[4, 5], random_state=seed, **settings).fit(X, y + seed)
        for seed in range(3)
    ]
    mean = fits[0]._model.average(*(fit._model for fit in fits[1:]))
    check_model(mean)
    predictor = Predictor(mean)
    table = predictor.add_derived_columns(ColumnView(fits[0]._trees.input_spec.encode(X).blocks))
    assert_allclose(
        predictor.predict_scores(table, ThreadPool(1))[0],
        np.mean([fit.predict(X) for fit in fits], 0),
    )
    assert (mean.n_rounds, mean.n_trees) == (5, 15)
    assert len(mean.target_encodings) < sum(len(fit._model.target_encodings) for fit in fits)
    with pytest.raises(ValueError, match="a pair's columns are ordered"):
        check_model(replace(mean, pairs=(FeaturePair(0, "+", 1.0, 4), *mean.pairs[1:])))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_random_thresholds_are_uniform_over_valid_splits(form):
    x = np.maximum(np.arange(400) - 360, 0.0)[:, np.newaxis]
    model = BoostRegressor(
        n_estimators=600, learning_rate=1e-9, max_leaves=2, random_cuts=1, min_samples_leaf=10
    )
    counts = np.bincount(model.fit(form(x), x[:, 0])._model.threshold.astype(int))
    assert len(counts) == 30
    assert 5 < counts.min() <= counts.max() < 40


def test_random_thresholds_evaluate_all_missing_directions():
    x = np.where(np.arange(900) % 3, np.arange(900) % 20, np.nan)[:, np.newaxis]
    model = BoostRegressor(n_estimators=200, learning_rate=1e-9, max_leaves=2, random_cuts=1)
    assert (model.fit(x, np.isnan(x[:, 0]))._model.threshold == np.inf).all()
    for y, is_left in (np.isnan(x) | (x < 7), True), (np.isnan(x) | (x > 7), False):
        trees = model.fit(x, y[:, 0])._model
        assert (trees.missing_left[trees.threshold == 6.5] == is_left).mean() == 1
