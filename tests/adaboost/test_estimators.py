import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_digits, make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from boostcore import AdaBoostClassifier, AdaBoostRegressor

CONFIDENCE_RATED = ["real", "gentle", "modest", "parameterized", "margin_pruning", "penalized"]
ALGORITHMS = ["discrete", *CONFIDENCE_RATED, "logit", "resample"]
X_MIXED, Y_MIXED = reference.make_mixed_table(1500)


@pytest.fixture(params=ALGORITHMS)
def model(request):
    return AdaBoostClassifier(algorithm=request.param, n_estimators=20)


def test_missing_values_are_learned(model):
    y = np.repeat([0, 1], 50)
    X = np.where(y, np.nan, 0)[:, None]
    assert model.fit(X, y).score(X, y) == 1


def test_perfect_model_predicts_high_probability(model):
    y = np.repeat([0, 1], 50)
    assert model.fit(y[:, None], y).predict_proba([[1]])[0, 1] == pytest.approx(0.98, abs=0.01)


def test_zero_gain_root_split_learns_xor():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 25)
    y = X[:, 0] ^ X[:, 1]
    for algorithm in "discrete", "real":
        model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), algorithm=algorithm)
        assert model.fit(X, y).score(X, y) == 1


def test_discrete_is_invariant_to_weight_scale():
    model, y = AdaBoostClassifier(n_estimators=100), Y_MIXED > 0
    expected = model.fit(X_MIXED, y).estimator_errors_
    model.fit(X_MIXED, y, np.full(len(y), 1e14))
    np.testing.assert_allclose(model.estimator_errors_, expected)


def test_unseen_missing_value_or_category_goes_to_heavier_child(model):
    y = np.repeat([0, 1], [20, 80])
    assert model.fit(y[:, None], y).predict([[np.nan]]) == [1]
    frame = pd.DataFrame({"g": np.array(["a", "b"])[y]})
    assert model.fit(frame, 1 - y).predict(pd.DataFrame({"g": ["z"]})) == [0]


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_category_subsets_are_learned(model, n_classes):
    codes = np.arange(1200) % 24
    frame = pd.DataFrame({"g": [f"level {code}" for code in codes]})
    y = np.array(list("wxyz"))[codes % n_classes]
    model.set_params(max_splits=n_classes - 1, n_estimators=1)
    assert model.fit(frame, y).predict(frame).tolist() == y.tolist()


@pytest.mark.parametrize("edges", [[0], [0, 1]])
@pytest.mark.parametrize("algorithm", ALGORITHMS[:-1])
def test_integer_weights_equal_repeated_rows(algorithm, edges):
    X, y = X_MIXED[:, :4], np.digitize(Y_MIXED, edges)
    repeats = np.random.default_rng(0).integers(4, size=len(y))
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=15, max_bins=255)
    weighted = model.fit(X, y, repeats).predict_proba(X)
    model.fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(model.predict_proba(X), weighted, atol=1e-7)


@pytest.mark.parametrize("edges", [[0], [0, 1]])
def test_staged_pickled_and_truncated_predictions_match(model, edges):
    X, y = X_MIXED, np.digitize(Y_MIXED, edges)
    model.set_params(categorical_features=[4, 5]).fit(X, y)
    for method in "predict", "predict_proba", "decision_function":
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == model.n_iter_ == len(model.estimator_errors_)
        np.testing.assert_array_equal(stages[-1], getattr(model, method)(X))
        np.testing.assert_array_equal(
            stages[-1], getattr(pickle.loads(pickle.dumps(model)), method)(X)
        )
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    fifth = list(model.staged_decision_function(X))[4]
    np.testing.assert_array_equal(
        model.set_params(n_estimators=5).fit(X, y).decision_function(X), fifth
    )


@pytest.mark.parametrize("edges", [[0], [0, 1]])
def test_early_stopping_selects_min_error_round(model, edges):
    X, X_val, y, y_val = train_test_split(X_MIXED, np.digitize(Y_MIXED, edges), random_state=0)
    model.set_params(n_estimators=500, early_stopping_rounds=5, categorical_features=[4, 5])
    curve = model.fit(X, y, X_val=X_val, y_val=y_val).evals_result_["validation"]["error"]
    assert model.n_iter_ == np.argmin(curve) + 1 == len(curve) - 5
    assert 1 - model.score(X_val, y_val) == pytest.approx(min(curve))


@pytest.mark.parametrize("estimator", [None, make_pipeline(DecisionTreeRegressor(max_depth=4))])
def test_regressor_stages_match_validation_history(estimator):
    X, X_val, y, y_val = train_test_split(X_MIXED, Y_MIXED, random_state=0)
    model = AdaBoostRegressor(estimator, early_stopping_rounds=3).fit(
        X, y, X_val=X_val, y_val=y_val
    )
    stages = list(model.staged_predict(X_val))
    curve = model.evals_result_["validation"]["rmse"]
    assert [root_mean_squared_error(y_val, p) for p in stages] == pytest.approx(
        curve[: len(stages)]
    )
    np.testing.assert_array_equal(stages[-1], model.predict(X_val))


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9), (0, 3)])
def test_regressor_learns_step_function_at_any_scale(unit, offset):
    x = np.repeat([0.0, 1.0], 50)
    model = AdaBoostRegressor().fit(x[:, None], offset + unit * x)
    assert model.n_iter_ == 1
    assert model.predict([[0], [1]]) - offset == pytest.approx([0, unit], abs=1e-6 * unit)


def test_regressor_predictions_are_independent_of_batch_size():
    model = AdaBoostRegressor(n_jobs=2).fit(X_MIXED, Y_MIXED)
    np.testing.assert_array_equal(
        model.predict(np.tile(X_MIXED, (9, 1))), np.tile(model.predict(X_MIXED), 9)
    )


@pytest.mark.parametrize("edges", [[0], [0, 1]])
def test_margins_are_bounded_and_positive_for_correct_rows(model, edges):
    y = np.digitize(Y_MIXED, edges)
    margins, is_correct = model.fit(X_MIXED, y).margins(X_MIXED, y), model.predict(X_MIXED) == y
    assert np.abs(margins).max() <= 1
    assert is_correct[margins > 0].all()
    assert not is_correct[margins < 0].any()


def test_margins_match_formulas():
    y = Y_MIXED > 0
    real = AdaBoostClassifier(algorithm="real").fit(X_MIXED, y)
    steps = np.diff(list(real.staged_decision_function(X_MIXED)), axis=0, prepend=0)
    expected = (2 * y - 1) * steps.sum(axis=0) / abs(steps).sum(axis=0)
    np.testing.assert_allclose(real.margins(X_MIXED, y), expected, atol=1e-12)

    y = np.digitize(Y_MIXED, [0, 1])
    discrete = AdaBoostClassifier().fit(X_MIXED, y)
    votes, is_label = (2 * discrete.decision_function(X_MIXED) + 1) / 3, np.eye(3, dtype=bool)[y]
    expected = votes[is_label] - np.where(is_label, 0, votes).max(axis=1)
    np.testing.assert_allclose(discrete.margins(X_MIXED, y), expected, atol=1e-12)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_probabilities_are_calibrated_on_digits(algorithm):
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = AdaBoostClassifier(algorithm=algorithm).fit(X, y)
    confidence = model.predict_proba(X_test).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_test, y_test), abs=0.07)
    assert confidence > 0.65


def test_validation_set_calibrates_overfitted_model():
    X, y = make_classification(1500, flip_y=0.4, random_state=0)
    model = AdaBoostClassifier(algorithm="real", n_estimators=200, max_splits=4)
    model.fit(X[:500], y[:500], X_val=X[500:1000], y_val=y[500:1000])
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < np.log(2)


def test_resample_prunes_trees_and_outperforms_single_tree():
    X, y = make_classification(768, 8, n_informative=5, flip_y=0.2, random_state=0)
    model = AdaBoostClassifier(algorithm="resample", n_estimators=10).fit(X, y)
    trees = model._ensemble.predictor.model
    assert trees.weight.min() >= 7
    assert trees.weight.sum() == 10 * 2 * 768
    assert np.diff(trees.tree_starts).max() < 30
    assert model.estimator_weights_.tolist() == [1] * 10
    assert model.score(X, y) > next(model.staged_score(X, y)) + 0.02
    assert model.estimator_errors_[0] == pytest.approx(1 - next(model.staged_score(X, y)))


class BrightnessClassifier(ClassifierMixin, BaseEstimator):
    """Accepts a list of images of any size, and records the arguments of `fit`."""

    def fit(self, X, y):
        self.classes_, self.received_ = np.unique(y), (X, y)
        return self

    def predict(self, X):
        return self.classes_[[int(image.mean() > 0.5) for image in X]]


@pytest.mark.parametrize("algorithm", ["discrete", "gentle", "resample"])
def test_learner_without_sample_weight_receives_resampled_input(algorithm):
    rng = np.random.default_rng(0)
    images = [rng.random((2, 1 + i % 3, 3)) for i in range(200)]
    y = np.where([image.mean() + rng.normal(0, 0.03) > 0.5 for image in images], "light", "dark")
    model = AdaBoostClassifier(BrightnessClassifier(), algorithm=algorithm, n_estimators=2).fit(
        images, y
    )
    labels_by_id = {id(image): label for image, label in zip(images, y, strict=True)}
    received, labels = model.estimators_[-1].received_
    assert len(received) == (400 if algorithm == "resample" else 200) > len({*map(id, received)})
    assert [labels_by_id[id(image)] for image in received] == labels.tolist()
    assert model.score(images, y) > 0.8


def test_text_pipeline_is_accepted_as_weak_learner():
    documents = ["good fine", "bad awful", "fine so so", "bad bad good", "so so", "so awful"] * 10
    y = ["up", "down", "up", "down", "level", "down"] * 10
    learner = make_pipeline(CountVectorizer(), MultinomialNB())
    for algorithm in "discrete", "real":
        model = AdaBoostClassifier(learner, algorithm=algorithm, n_estimators=10).fit(documents, y)
        assert model.predict(documents).tolist() == y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_small_neural_networks_are_seeded_and_boosted():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = (X**2).sum(axis=1) > 1.4
    model = AdaBoostClassifier(MLPClassifier((1,), solver="lbfgs", max_iter=30), algorithm="real")
    scores = list(model.set_params(n_estimators=15).fit(X, y).staged_score(X, y))
    assert scores[-1] > 0.9 > scores[0]
    np.testing.assert_array_equal(clone(model).fit(X, y).predict_proba(X), model.predict_proba(X))


def test_logitboost_on_linear_fits_approaches_logistic_regression():
    X, y = make_classification(500, 4, flip_y=0.6, random_state=0)
    model = AdaBoostClassifier(LinearRegression(), algorithm="logit").fit(X, y)
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.05


def test_sklearn_learner_excludes_zero_weight_rows():
    X, y = make_classification(300, random_state=0)
    model = AdaBoostClassifier(KNeighborsClassifier(9), n_estimators=3)
    expected = model.fit(X[100:], y[100:]).decision_function(X)
    np.testing.assert_array_equal(
        model.fit(X, y, np.arange(300) >= 100).decision_function(X), expected
    )


def test_perfect_learner_stops_fit_and_random_learner_raises():
    assert AdaBoostClassifier().fit([[0], [1]], [0, 1]).estimator_weights_.tolist() == [1]
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier().fit([[0], [0], [1], [1]], [0, 1, 0, 1])


@pytest.mark.parametrize("rate", [1e-300, 50, 1e6])
@pytest.mark.parametrize("algorithm", ALGORITHMS[:-1])
def test_any_learning_rate_stays_finite(algorithm, rate):
    model = AdaBoostClassifier(algorithm=algorithm, learning_rate=rate).fit(X_MIXED, Y_MIXED > 0)
    assert np.isfinite(model.predict_proba(X_MIXED)).all()


@pytest.mark.parametrize("estimator_class", [AdaBoostClassifier, AdaBoostRegressor])
@pytest.mark.parametrize("value", ["nonsense", np.nan, -1, object(), DecisionTreeClassifier])
def test_invalid_parameter_error_names_parameter(estimator_class, value):
    for name in set(estimator_class().get_params()) - {"n_jobs", "random_state"}:
        with pytest.raises((ValueError, TypeError), match=name):
            estimator_class(**{name: value}).fit(X_MIXED, Y_MIXED > 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimator": LinearRegression()}, "estimator must be a scikit-learn classifier"),
        ({"estimator": LogisticRegression(), "algorithm": "logit"}, "scikit-learn regressor"),
        ({"estimator": DecisionTreeClassifier(), "max_splits": 2}, "max_splits must be None"),
        ({"estimator": LogisticRegression(), "max_bins": 9}, "max_bins"),
        ({"estimator": KNeighborsClassifier(metric="precomputed")}, "not a precomputed kernel"),
        ({"algorithm": "SAMME.R"}, "'real'"),
        ({"criterion": "misclassification"}, "criterion must be 'auto' or 'gini'"),
        ({"algorithm": "resample", "learning_rate": 0.5}, "learning_rate must be 1"),
    ],
)
def test_incompatible_parameters_raise(params, message):
    with pytest.raises(ValueError, match=message):
        AdaBoostClassifier(**params).fit(X_MIXED, Y_MIXED > 0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_constant_columns_predict_prior(n_classes):
    X, y = np.ones((60, 2)), np.arange(60) % n_classes
    with pytest.warns(UserWarning, match="constant"):
        classifier, regressor = AdaBoostClassifier().fit(X, y), AdaBoostRegressor().fit(X, y)
    np.testing.assert_allclose(classifier.predict_proba(X), 1 / n_classes)
    np.testing.assert_allclose(regressor.predict(X), y.mean())


@pytest.mark.parametrize("majority_fraction", [0.8, 0.9])
def test_modest_learns_imbalanced_classes_by_default(majority_fraction):
    features = np.random.default_rng(0).normal(size=(2000, 4))
    signal = features.sum(axis=1)
    labels = signal > np.quantile(signal, majority_fraction)
    model = AdaBoostClassifier(algorithm="modest").fit(features, labels)
    assert roc_auc_score(labels, model.decision_function(features)) > 0.85


@pytest.mark.parametrize(("name", "value"), [("smoothing", 0.1), ("keep_sign", False)])
def test_unused_algorithm_parameter_warns(name, value):
    with pytest.warns(UserWarning, match=f"{name}={value} is ignored: it applies only to"):
        AdaBoostClassifier(algorithm="gentle", **{name: value}).fit([[0], [1]], [0, 1])


def test_composed_and_decomposed_labels_are_scored_as_one_class():
    features, labels = [[0], [1], [1]], ["tea", "caf\xe9", "cafe\u0301"]
    model = AdaBoostClassifier().fit(features, labels)
    assert model.classes_.tolist() == ["caf\xe9", "tea"]
    assert model.score(features, labels) == 1
