"""Multi-output trees, repeated leaf steps and ordered boosting."""

import numpy as np
import pytest
import reference
from scipy.special import expit, logsumexp, softmax

from boostcore import CatBoostClassifier, CatBoostRegressor
from boostcore._boosting import multi_output, ordered

RNG = np.random.default_rng(0)
X = RNG.normal(size=(700, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * RNG.normal(size=700)
EXACT = {"learning_rate": 1, "bootstrap_type": "No", "random_strength": 0}


def test_multiclass_tree_has_newton_step_per_class():
    y = np.digitize(SIGNAL, [-1, 0, 1])
    model = CatBoostClassifier(iterations=1, depth=3, **EXACT).fit(X, y)
    (leaves,) = model.apply(X).T
    counts = np.array([np.bincount(leaves[y == label], minlength=8) for label in range(4)])
    n_rows = counts.sum(axis=0)
    steps = (counts - n_rows / 4) / (n_rows * 3 / 16 + 3)
    np.testing.assert_allclose(model.predict_proba(X), softmax(steps[:, leaves], axis=0).T)


@pytest.mark.parametrize("n_steps", [1, 2, 5])
def test_repeated_leaf_steps_recompute_gradients(n_steps, monkeypatch):
    monkeypatch.setattr(multi_output, "MIN_STEP_GAIN_FRACTION", 0)
    model = CatBoostClassifier(iterations=1, depth=3, leaf_estimation_iterations=n_steps, **EXACT)
    y, scores = SIGNAL > 0, np.zeros(700)
    (leaves,) = model.fit(X, y).apply(X).T
    for _ in range(n_steps):
        p = expit(scores)
        scores += (np.bincount(leaves, y - p) / (np.bincount(leaves, p * (1 - p)) + 3))[leaves]
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-9)


def test_step_that_overshoots_is_halved(monkeypatch):
    monkeypatch.setattr(multi_output, "MIN_STEP_GAIN_FRACTION", 0)
    x, y = np.arange(200)[:, None] // 100, np.arange(200) % 2
    model = CatBoostClassifier(iterations=1, l2_leaf_reg=0, leaf_estimation_iterations=9, **EXACT)
    model.fit(x, y, baseline=np.full(200, 2.5))  # from here, undamped Newton steps diverge
    np.testing.assert_allclose(model.predict_proba(x, offset=np.full(200, 2.5)), 0.5, atol=1e-6)


@pytest.mark.parametrize("baseline", [-4.6, 4.6, -12.0])
def test_repeated_steps_converge_from_distant_baseline(baseline):
    x = np.repeat([[0], [1]], 300, axis=0)
    y = np.arange(600) % 3 <= x[:, 0]
    model = CatBoostClassifier(400, learning_rate=0.03, leaf_estimation_iterations=10)
    model.fit(x, y, baseline=np.full(600, baseline))
    probabilities = model.predict_proba([[0], [1]], offset=np.full(2, baseline))
    np.testing.assert_allclose(probabilities[:, 1], [1 / 3, 2 / 3], atol=1e-3)


def compute_row_losses(loss_function, y, scores):
    if loss_function == "MultiClass":
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    if loss_function == "Poisson":
        return np.exp(scores) - y * scores
    if loss_function.startswith("Tweedie"):
        return 2 * np.exp(scores / 2) + 2 * y * np.exp(-scores / 2)
    return (np.logaddexp(0, scores) - y * scores).reshape(len(y), -1).sum(axis=1)


@pytest.mark.parametrize("offset", [-6.0, -3.0, 4.0])
@pytest.mark.parametrize(
    ("estimator_class", "loss_function", "y", "offset_pattern"),
    [
        (CatBoostClassifier, "Logloss", (SIGNAL > 0).astype(int), 1),
        (CatBoostClassifier, "MultiLogloss", (X[:, :2] > SIGNAL[:, None]).astype(int), [1, -1]),
        (CatBoostClassifier, "MultiClass", np.digitize(SIGNAL, [-1, 1]), [1, 0, -1]),
        (CatBoostRegressor, "Poisson", np.rint(SIGNAL**2), 1),
        (CatBoostRegressor, "Tweedie:variance_power=1.5", SIGNAL**2, 1),
    ],
    ids=["binary", "multilabel", "multiclass", "poisson", "tweedie"],
)
def test_no_repeated_step_increases_loss_of_leaf(
    estimator_class, loss_function, y, offset_pattern, offset
):
    baseline = np.multiply.outer(np.full(700, offset), offset_pattern)
    learning_rate, previous_scores = 0.01, baseline  # so that `max_step` clips no leaf value
    for step_count in 2, 3, 4, 10:
        model = estimator_class(
            1,
            depth=3,
            loss_function=loss_function,
            l2_leaf_reg=0.1,
            leaf_estimation_iterations=step_count,
            boost_from_average=False,
            **EXACT | {"learning_rate": learning_rate},
        ).fit(X, y, baseline=baseline)
        tree_values = model.predict(X, "RawFormulaVal", offset=0 * baseline)
        scores, (leaf_indices,) = baseline + tree_values / learning_rate, model.apply(X).T
        before, after = (compute_row_losses(loss_function, y, s) for s in (previous_scores, scores))
        assert np.bincount(leaf_indices, after - before).max() < 1e-9
        previous_scores = scores


@pytest.mark.parametrize("boosting_type", ["Plain", "Ordered"])
def test_scale_of_weights_does_not_change_model(boosting_type):
    table, y = np.c_[X, np.arange(700) % 30], SIGNAL > 0

    def fit_and_predict(sample_weight=None, **params):
        model = CatBoostClassifier(10, boosting_type=boosting_type, cat_features=[4], **params)
        return model.fit(table, y, sample_weight=sample_weight).predict_proba(table)

    expected = fit_and_predict()
    for weight in 0.01, 1, 10, 1000:
        np.testing.assert_array_equal(fit_and_predict(np.full(700, weight)), expected)
    expected = fit_and_predict(class_weights=[1, 3])
    np.testing.assert_array_equal(fit_and_predict(class_weights=[100, 300]), expected)


def test_l2_leaf_reg_is_relative_to_mean_weight():
    x, weights = np.repeat([[0], [1]], 5, axis=0), np.repeat([1, 9], 5)
    model = CatBoostRegressor(1, boost_from_average=False, **EXACT)
    model.fit(x, x[:, 0], sample_weight=weights)
    assert model.predict([[1]]) == pytest.approx(45 / (45 + 3 * weights.mean()))  # as in CatBoost


@pytest.mark.parametrize("outlier", [1e8, -1e6])
def test_outlier_does_not_set_scale_of_split_noise(outlier, monkeypatch):
    noise_scales, compute_noise = [], multi_output.MultiOutputUpdater._compute_split_noise
    monkeypatch.setattr(
        multi_output.MultiOutputUpdater,
        "_compute_split_noise",
        lambda *args: noise_scales.append(compute_noise(*args)) or noise_scales[-1],
    )
    CatBoostRegressor(1, boost_from_average=False).fit(X, np.r_[outlier, SIGNAL[1:]])
    assert noise_scales == pytest.approx([np.sqrt(np.mean(SIGNAL[1:] ** 2))], rel=0.01)


def test_body_lengths_double():
    assert ordered.body_ends(1) == [1, 1]
    assert ordered.body_ends(9) == [1, 2, 4, 8, 9]
    assert ordered.body_ends(700) == [14, 28, 56, 112, 224, 448, 700]
    assert ordered.body_ends(10**6)[0] == 100


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tail_row_score_is_independent_of_its_target(n_classes, monkeypatch):
    updaters, grow = [], ordered.OrderedUpdater.grow_round
    monkeypatch.setattr(
        ordered.OrderedUpdater,
        "grow_round",
        lambda fit, *rest: updaters.append(fit) or grow(fit, *rest),
    )
    x = np.arange(700)[:, None] % 2  # one split, so that every tree has the same structure

    def compute_support_scores(y):
        model = CatBoostClassifier(iterations=6, boosting_type="Ordered", has_time=True, **EXACT)
        model.fit(x, y)
        return updaters[-1].supports[0].scores, updaters[-1].root_starts

    y = np.random.default_rng(1).integers(n_classes, size=700)
    scores, starts = compute_support_scores(y)
    for row, model in (14, 0), (100, 2), (447, 4):
        changed, _ = compute_support_scores(np.where(np.arange(700) == row, (y + 1) % n_classes, y))
        in_tail, in_next_body = starts[2 * model] + row, starts[2 * model + 2] + row
        assert starts[2 * model + 1] <= in_tail < starts[2 * model + 2]
        np.testing.assert_allclose(changed[:, in_tail], scores[:, in_tail], atol=1e-10)
        assert np.abs(changed[:, in_next_body] - scores[:, in_next_body]).max() > 1e-3
    assert np.abs(scores[:, starts[-2] :]).min() > 0


def test_ordered_boosting_supports_weights_and_limits_depth():
    model = CatBoostRegressor(iterations=200, learning_rate=0.2, boosting_type="Ordered", depth=3)
    model.fit(X[:500], SIGNAL[:500], sample_weight=np.arange(500) % 4)
    assert model.score(X[500:], SIGNAL[500:]) > 0.7
    with pytest.raises(ValueError, match="allows a depth of at most 12"):
        model.set_params(depth=13).fit(np.tile(X, (15, 1)), np.tile(SIGNAL, 15))


@pytest.mark.parametrize("depth", [1, 6, 7, 10])
@pytest.mark.parametrize("n_classes", [2, 3, 5, 11])
def test_oblivious_predictor_matches_reference_traversal(depth, n_classes):
    table, signal = reference.make_mixed_table(1100)
    table[:, 4] %= 2
    y = np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)
    model = CatBoostClassifier(iterations=5, depth=depth, cat_features=[4]).fit(table, y)
    expected = reference.compute_raw_scores(model._model, table)
    np.testing.assert_array_equal(model.decision_function(table), expected.T.squeeze())
