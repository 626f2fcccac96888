"""Compare each AdaBoost variant with a float64 implementation of its formulas."""

import numpy as np
import pytest
import reference
from scipy.special import softmax
from sklearn.tree import DecisionTreeRegressor

from boostcore import AdaBoostClassifier, AdaBoostRegressor
from boostcore._adaboost.weak_learners import draw_with_replacement
from boostcore._kernels.predict.median import compute_weighted_median
from boostcore._runtime.thread_pool import ThreadPool

X_TEN = np.arange(1.0, 11)[:, None]
Y_TEN = np.array([1, 1, 1, 1, 0, 0, 1, 0, 0, 0])
EXPECTED_STUMPS = {  # threshold, left value and right value of the first three stumps
    "real": [4.5, 1.098612, -0.649641, 7.5, 0.486850, -0.924045, 4.5, 0.783860, -0.299930],
    "gentle": [4.5, 1, -0.666667, 7.5, 0.538095, -1, 4.5, 1, -0.343138],
    "modest": [4.5, 0.24, -0.16, 4.5, 0.218660, -0.124438, 4.5, 0.196590, -0.088110],
    "parameterized": [4.5, 1.098612, -0.649641, 7.5, 0.450471, -0.943846, 6.5, -0.544168, 0.531773],
    "margin_pruning": [4.5, 1, -0.666667, 4.5, 1, -0.439318, 7.5, 0.399241, -1],
    "penalized": [4.5, 0.4, -0.36, 4.5, 0.373976, -0.266561, 4.5, 0.334377, -0.232787],
}


def get_trees(model):
    return model._ensemble.predictor.model


def make_binary_data(n_rows, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, (X[:, 0] + X[:, 1] + noise * rng.normal(size=n_rows) > 0).astype(int)


@pytest.mark.parametrize("algorithm", EXPECTED_STUMPS)
def test_first_stumps_match_expected_values(algorithm):
    trees = get_trees(AdaBoostClassifier(algorithm=algorithm, n_estimators=3).fit(X_TEN, Y_TEN))
    actual = np.c_[trees.threshold, trees.value.reshape(3, 2)].ravel()
    np.testing.assert_allclose(actual, EXPECTED_STUMPS[algorithm], atol=1e-6)


class ReferenceVariant:
    """A reference binary variant that is updated with the leaf indices of each stump."""

    def __init__(self, algorithm, y):
        self.algorithm, self.y, self.sign = algorithm, y, 2 * y - 1
        self.S, self.A = np.zeros(len(y)), np.zeros(len(y))

    def weights(self):
        penalty = 0.5 * abs(self.S) * (self.algorithm == "parameterized")
        return softmax(-self.sign * self.S - penalty)

    def step(self, leaves):
        def sums(v):
            return np.array([np.bincount(leaves, v * (self.y == k), 2) for k in (0, 1)])

        w = self.weights()
        neg, pos = sums(w)
        if self.algorithm == "discrete":
            error = np.minimum(neg, pos).sum()
            values = np.where(pos > neg, 0.5, -0.5) * np.log((1 - error) / error)
        elif self.algorithm in ("real", "parameterized"):
            values = np.log((pos + 0.5 / len(w)) / (neg + 0.5 / len(w))) / 2
        elif self.algorithm == "modest":
            v_neg, v_pos = sums((1 - w) / (1 - w).sum())
            values = pos * (1 - v_pos) - neg * (1 - v_neg)
            values *= np.sign(values) == np.sign(pos - neg)
        elif self.algorithm == "penalized":
            m_neg, m_pos = sums(softmax(-self.sign * self.S / np.where(self.A, self.A, 1)))
            values = (pos - neg) * (1 - np.where(pos > neg, m_neg, m_pos))
        else:
            values = (pos - neg) / (pos + neg)
        self.S += values[leaves]
        self.A += abs(values[leaves])
        u = self.weights()
        is_heavy = u > u.max() - np.ptp(u) / 50
        if self.algorithm == "margin_pruning":
            self.S[is_heavy] = 0
        if self.algorithm == "penalized":
            is_reset = is_heavy & (self.sign * self.S < 0)
            self.S[is_reset] = self.A[is_reset] = 0
        return values * (2 if self.algorithm == "discrete" else 1)


@pytest.mark.parametrize("noise", [0, 1.5])
@pytest.mark.parametrize("algorithm", ["discrete", *EXPECTED_STUMPS])
def test_five_thousand_rounds_stay_finite_and_match_float64(algorithm, noise):
    X, y = make_binary_data(120, noise)
    criterion = "misclassification" if algorithm == "modest" else "auto"
    model = AdaBoostClassifier(algorithm=algorithm, criterion=criterion, n_estimators=5000)
    model.fit(X, y)
    assert model.n_iter_ == 5000 or algorithm == "modest"
    assert np.isfinite(model.decision_function(X)).all()
    assert np.isfinite(model.predict_proba(X)).all()

    trees, formulas = get_trees(model), ReferenceVariant(algorithm, y)
    for tree in range(model.n_iter_):
        leaves = reference.compute_leaf_indices(trees, tree, X)
        if tree % 50 == 49:
            w = formulas.weights()
            edges, left = reference.compute_stump_sums(X, y, w)
            right = np.bincount(y, w) - left
            if algorithm == "discrete":
                costs = sum(
                    side.prod(axis=1) / (side.sum(axis=1) + 1e-15) for side in (left, right)
                )
            else:
                costs = (left + right[:, ::-1]).min(axis=1)
            chosen = edges.index((trees.column[tree], trees.threshold[tree]))
            assert costs[chosen] < costs.min() + 1e-10
        values = trees.value[0, 2 * tree : 2 * tree + 2]
        np.testing.assert_allclose(values, formulas.step(leaves), atol=1e-8)


def test_cart_k_grows_k_splits_best_first():
    x = np.arange(40.0)
    y = np.repeat([1, 0, 1, 0], [12, 15, 9, 4])
    for k, thresholds in [(1, [11.5]), (2, [11.5, 26.5]), (3, [11.5, 26.5, 35.5])]:
        model = AdaBoostClassifier(algorithm="gentle", n_estimators=1, max_splits=k)
        assert get_trees(model.fit(x[:, None], y)).threshold.tolist() == thresholds


def test_only_root_splits_at_zero_gain():
    model = AdaBoostClassifier(algorithm="gentle", n_estimators=1, max_splits=3)
    y = np.array([0, 0, 0, 0, 1, 0, 0, 0, 0, 0])
    assert get_trees(model.fit(X_TEN, y)).threshold.tolist() == [1.5]
    assert get_trees(model.set_params(criterion="gini").fit(X_TEN, y)).threshold.tolist() == [
        5.5,
        4.5,
    ]


def test_parameterized_without_penalty_equals_real():
    X, y = make_binary_data(200, 1)
    real = AdaBoostClassifier(algorithm="real").fit(X, y)
    other = AdaBoostClassifier(algorithm="parameterized", margin_penalty=0).fit(X, y)
    np.testing.assert_array_equal(other.decision_function(X), real.decision_function(X))


def test_variant_options_change_leaf_values_as_specified():
    def values(**params):
        return get_trees(AdaBoostClassifier(n_estimators=2, **params).fit(X_TEN, Y_TEN)).value[0]

    assert values(algorithm="real", smoothing=0.1)[0] == pytest.approx(np.log(5) / 2)
    assert values(algorithm="gentle", learning_rate=0.5)[:2] == pytest.approx([0.5, -1 / 3])
    margins = (2 * Y_TEN - 1) * np.repeat([0.24, -0.16], [4, 6])
    second = softmax(-margins)[:4].sum() * (1 - softmax(margins)[:4].sum())
    assert values(algorithm="modest", inversion="reciprocal")[2] == pytest.approx(second)
    # With gamma = 1 every row but the lightest is reset.
    w = softmax(-np.repeat([1.0, 0], [4, 6]))
    pruned = values(algorithm="margin_pruning", reset_gamma=1)
    assert pruned[3] == pytest.approx((w[6] - 5 * w[6]) / (6 * w[6]))


def test_modest_stops_when_keep_sign_zeroes_all_leaves():
    X, y = make_binary_data(200, 2)
    sign_constrained = AdaBoostClassifier(algorithm="modest", n_estimators=2000).fit(X, y > 0)
    unconstrained = AdaBoostClassifier(algorithm="modest", n_estimators=2000, keep_sign=False).fit(
        X, y > 0
    )
    assert not np.array_equal(
        sign_constrained.decision_function(X), unconstrained.decision_function(X)
    )
    assert sign_constrained.n_iter_ == 2000 or not get_trees(sign_constrained).value[0, -2:].any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logitboost(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] + rng.normal(size=300), [-0.5, 0.8][: n_classes - 1])
    F = np.zeros((300, n_classes))
    for _ in range(15):
        p, is_label = softmax(F, axis=1), np.eye(n_classes)[y]
        z = np.clip(np.where(is_label, 1 / p, -1 / (1 - p)), -3, 3)
        stumps = [DecisionTreeRegressor(max_depth=1) for _ in range(n_classes)]
        v = (is_label - p) / z
        f = np.c_[tuple(s.fit(X, z[:, k], v[:, k]).predict(X) for k, s in enumerate(stumps))]
        F += 0.7 * (n_classes - 1) / n_classes * (f - f.mean(axis=1, keepdims=True))
    model = AdaBoostClassifier(algorithm="logit", n_estimators=15, learning_rate=0.7).fit(X, y)
    np.testing.assert_allclose(
        model.decision_function(X), F[:, 1] if n_classes == 2 else F, atol=1e-8
    )
    np.testing.assert_allclose(model.predict_proba(X), softmax(F, axis=1), atol=1e-8)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_estimator_weights_and_median_match_formulas(loss):
    X, y = reference.make_mixed_table(400)
    model = AdaBoostRegressor(n_estimators=12, learning_rate=0.6, loss=loss).fit(X, y)
    by_tree, w, alphas = (
        reference.compute_raw_scores(get_trees(model), X),
        np.full(400, 1 / 400),
        [],
    )
    for predictions in by_tree:
        r = abs(predictions - y) / abs(predictions - y).max()
        losses = {"linear": r, "square": r**2, "exponential": 1 - np.exp(-r)}[loss]
        beta = w @ losses / (1 - w @ losses)
        alphas.append(0.6 * np.log(1 / beta))
        w *= beta ** (0.6 * (1 - losses))
        w /= w.sum()
    np.testing.assert_allclose(model.estimator_weights_, alphas)
    medians = np.quantile(by_tree, 0.5, axis=0, weights=alphas, method="inverted_cdf")
    np.testing.assert_array_equal(model.predict(X), medians)


@pytest.mark.parametrize("n_members", [1, 2, 7, 60])
def test_weighted_median_matches_numpy(n_members):
    rng = np.random.default_rng(n_members)
    values = rng.choice(
        [0, 5e-324, 1, np.nextafter(1, 2), *rng.standard_cauchy(30) ** 9], (n_members, 999)
    )
    weights = rng.integers(1, 4, n_members).astype(float)
    expected = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(compute_weighted_median(values, weights, ThreadPool(1)), expected)


def test_draw_with_replacement_is_proportional_to_weights():
    counts = draw_with_replacement(np.array([0, 1, 0, 3, 6, 0.0]), 100_000, rng_key=1)
    assert counts.sum() == 100_000
    np.testing.assert_allclose(counts / 1e4, [0, 1, 0, 3, 6, 0], rtol=0.03)
