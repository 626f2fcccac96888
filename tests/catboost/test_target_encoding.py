import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from boostcore import BoostClassifier, BoostRanker, CatBoostClassifier, CatBoostRegressor
from boostcore._data.dataset import Dataset
from boostcore._features import combinations
from boostcore._features.target_encoder import TargetEncoder
from boostcore._features.target_encoding import KeyComponent
from boostcore._kernels.data.target_encoding import KeyIndex, compute_ordered_means, factorize_keys
from boostcore._runtime.thread_pool import ThreadPool

POLICIES = [
    CatBoostClassifier(iterations=150, learning_rate=0.1, depth=4),
    CatBoostClassifier(iterations=150, learning_rate=0.1, depth=4, boosting_type="Ordered"),
    BoostClassifier(
        n_estimators=150, learning_rate=0.05, max_leaves=8, category_encoding="statistics"
    ),
    BoostClassifier(n_estimators=150, learning_rate=0.05, growth="oblivious"),
]


def test_ordered_means_match_published_example():
    targets = np.array([[1], [0], [1]], np.float32)
    row_means, group_means = compute_ordered_means(
        np.zeros(3, int), 2, np.arange(3), targets, None, np.array([[0.5]])
    )
    assert row_means.ravel().tolist() == [0.5, 0.75, 0.5]
    assert group_means.ravel().tolist() == [0.625, 0.5]  # the second was never seen


def test_ordered_mean_is_weighted_mean_of_preceding_rows():
    rng = np.random.default_rng(0)
    groups, order, weights = rng.integers(7, size=200), rng.permutation(200), rng.uniform(1, 3, 200)
    targets, priors = rng.integers(2, size=(200, 2)).astype(np.float32), rng.random((2, 3))
    row_means, _ = compute_ordered_means(groups, 7, order, targets, weights, priors)
    for index, row in enumerate(order):
        preceding = order[:index][groups[order[:index]] == groups[row]]
        sums = weights[preceding] @ targets[preceding]
        expected = (sums[:, None] + priors) / (weights[preceding].sum() + 1)
        np.testing.assert_allclose(row_means[row], expected.ravel(), rtol=1e-6)


def test_factorize_keys_and_key_index_agree():
    keys = np.random.default_rng(0).integers(3000, size=9000) << 40
    distinct, codes = factorize_keys(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys.tolist()))
    np.testing.assert_array_equal(distinct[codes], keys)
    indices = KeyIndex(distinct).find(np.append(keys, 5))
    np.testing.assert_array_equal(indices, [*codes, len(distinct)])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_row_encoding_is_independent_of_its_target(n_classes):
    rng = np.random.default_rng(0)
    X, orders = rng.integers(6, size=(120, 2)).astype(float), [rng.permutation(120) for _ in "ab"]
    # The regression target has few values, so one row cannot move its bin edges.
    y = (
        rng.integers(n_classes, size=120, dtype=np.int32)
        if n_classes
        else np.arange(120) % 7 % 5 / 2
    )

    def encode_rows(y):
        encoder = TargetEncoder(Dataset([X], None, y, None), None, orders, ThreadPool(1))
        encoder.add([(KeyComponent(0, 6),), (KeyComponent(0, 6), KeyComponent(1, 6))])
        return np.hstack([block for blocks in encoder.blocks for block in blocks])

    expected, n_others_changed = encode_rows(y), 0
    for row in range(120):
        changed = y.copy()
        changed[row] = (y[row] + 1) % n_classes if n_classes else (y[row] + 1) % 2.5
        np.testing.assert_array_equal(encode_rows(changed)[row], expected[row])
        n_others_changed += (encode_rows(changed) != expected).any()
    assert n_others_changed > 100


@pytest.mark.parametrize("model", POLICIES, ids=repr)
@pytest.mark.parametrize("category_count", [None, 1500])
def test_ordered_encoding_of_random_categories_does_not_leak(model, category_count):
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame({"x": rng.normal(size=3 * n)})
    y = (rng.logistic(size=3 * n) < 2 * frame.x).to_numpy()
    codes = np.arange(3 * n) if category_count is None else rng.integers(category_count, size=3 * n)
    noise = pd.Series(codes).map("id{}".format)
    unordered_mean = noise.map(pd.Series(y[:n]).groupby(noise[:n]).mean()).fillna(y[:n].mean())

    def compute_loss(X):
        return log_loss(y[n:], model.fit(X[:n], y[:n]).predict_proba(X[n:]))

    baseline_loss = compute_loss(frame)
    assert compute_loss(frame.assign(noise=noise)) < 1.02 * baseline_loss
    assert compute_loss(frame.assign(noise=unordered_mean)) > 1.3 * baseline_loss


@pytest.mark.parametrize("model", POLICIES, ids=repr)
@pytest.mark.parametrize("category_count", [None, 2000])
def test_class_dependent_weights_do_not_leak_through_rare_categories(model, category_count):
    rng, n = np.random.default_rng(0), 3000
    frame = pd.DataFrame({"x": rng.normal(size=2 * n)})
    y = (frame.x + rng.normal(size=2 * n) > 1).to_numpy()
    codes = np.arange(2 * n) if category_count is None else rng.integers(category_count, size=2 * n)

    def compute_auc(X):
        model.fit(X[:n], y[:n], sample_weight=1 + 4 * y[:n])
        return roc_auc_score(y[n:], model.predict_proba(X[n:])[:, 1])

    assert compute_auc(frame.assign(noise=pd.Categorical(codes))) > compute_auc(frame) - 0.015


def make_interaction_table(n_rows=12_000):
    """Return data whose target depends only on the combination of user and item."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(25, size=(2, n_rows))
    y = rng.logistic(size=n_rows) < 3 * rng.choice([-1, 1], (25, 25))[user, item]
    frame = pd.DataFrame({"user": user, "x": rng.normal(size=n_rows), "item": item})
    return frame.astype({"user": str, "item": "category"}), y


@pytest.mark.parametrize("model", POLICIES, ids=repr)
def test_combination_fits_pure_interaction(model):
    X, y = make_interaction_table()
    model.fit(X[:9000], y[:9000])
    assert model.score(X[9000:], y[9000:]) > 0.92
    assert model.feature_importances_[1] < 0.1 * model.feature_importances_.sum()
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict_proba(X), model.predict_proba(X))


def test_max_ctr_complexity_limits_combinations():
    X, y = make_interaction_table()
    model = CatBoostClassifier(iterations=60, learning_rate=0.1, max_ctr_complexity=1)
    assert model.fit(X[:9000], y[:9000]).score(X[9000:], y[9000:]) < 0.8

    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=(8000, 12))
    y = sum(rng.normal(size=(8, 8))[codes[:, a], codes[:, b]] for a in range(12) for b in range(a))
    model = CatBoostRegressor(100, 0.5, 2, cat_features=range(12), max_ctr_complexity=2)
    sizes = [len(each.components) for each in model.fit(codes, y)._model.target_encodings]
    assert max(sizes) == 2
    assert (
        12
        < sizes.count(2)
        <= combinations.N_SELECTION_ROUNDS * combinations.MAX_SELECTED_PER_ROUND
        == 24
    )


def test_eval_metrics_match_predictions_and_continuation_keeps_encodings():
    X, y = make_interaction_table(5000)
    first = CatBoostClassifier(iterations=40, learning_rate=0.3, use_best_model=False)
    first.fit(X[:4000], y[:4000], eval_set=(X[4000:], y[4000:]))
    second = CatBoostClassifier(**first.get_params())
    second.fit(X[1000:4000], y[1000:4000], eval_set=(X[4000:], y[4000:]), init_model=first)
    for model in first, second:
        stages = list(model.staged_predict_proba(X[4000:]))[-40:]
        losses = [log_loss(y[4000:], stage) for stage in stages]
        assert model.evals_result_["validation"]["Logloss"] == pytest.approx(losses)
    np.testing.assert_array_equal(second.predict_proba(X, ntree_end=40), first.predict_proba(X))


def test_constraints_hold_through_combinations():
    X, y = make_interaction_table(6000)
    model = BoostClassifier(n_estimators=80, learning_rate=0.2, category_encoding="statistics")
    model.set_params(interaction_constraints=[["user", "x"], ["item"]]).fit(X, y)
    assert all(
        {0, 2} - {component.column for component in each.components}
        for each in model._model.target_encodings
    )

    y = y ^ (X.x.abs() > 1) & (X.user.astype(int) % 2 == 0)
    model.set_params(interaction_constraints=None, monotone_constraints={"x": 1}).fit(X, y)
    scores = [model.decision_function(X.assign(x=x)) for x in np.linspace(-3, 3, 15)]
    assert np.diff(scores, axis=0).min() >= 0


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_ranker_and_dropout_support_target_encoding(dropout):
    rng = np.random.default_rng(0)
    item = rng.integers(200, size=4000)
    X = pd.DataFrame({"item": pd.Categorical(item), "query": np.arange(4000) // 20})
    labels = rng.integers(4, size=200)[item]
    model = BoostRanker(qid="query", n_estimators=30, growth="oblivious", dropout=dropout)
    assert model.fit(X[:3000], labels[:3000]).score(X[3000:], labels[3000:]) > 0.85


def test_more_categories_than_bins_are_fitted_in_linear_memory():
    def measure_memory_and_score(category_count):
        codes = np.arange(4 * category_count)[:, None] % category_count
        y = np.random.default_rng(0).integers(2, size=category_count)[codes[:, 0]]
        tracemalloc.start()
        model = CatBoostClassifier(iterations=4, learning_rate=0.5, depth=2, cat_features=[0])
        score = model.fit(codes, y).score(codes, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, score

    (small, _), (large, score) = measure_memory_and_score(20_000), measure_memory_and_score(80_000)
    assert score == 1
    assert large < 4.4 * small
