import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn import model_selection as selection
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from boostcore import BoostClassifier, BoostRanker, BoostRegressor
from boostcore._data.folds import draw_folds

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = X[:, 0] + 0.5 * RNG.normal(size=600)


def get_holdout_targets(model, *data, **arguments):
    """Fit `model`, and return the targets that its metric received."""
    seen = []

    def record_targets(y, predictions, sample_weight=None):
        seen.append(y)
        return 0.0

    record_targets.greater_is_better = False
    model.set_params(eval_metric=record_targets)
    model.fit(*data, **arguments)
    return seen[0]


def test_folds_are_disjoint_and_stratified():
    labels = np.repeat([0, 1, 2, 3], [539, 48, 12, 1])
    folds = draw_folds(labels, None, [1 / 6] * 4, seed=1)
    holdout = np.concatenate([fold.holdout for fold in folds])
    assert len(holdout) == len(set(holdout)) >= 399
    for fold in folds:
        assert_array_equal(np.sort(np.concatenate(fold)), np.arange(600))
        assert np.abs(np.bincount(labels[fold.holdout], minlength=4) - [90, 8, 2, 0]).max() <= 1
    assert 599 not in holdout


@pytest.mark.parametrize("validation", ["auto", 0.25, selection.GroupKFold(3)], ids=str)
def test_groups_prevent_leakage_from_near_duplicates(validation):
    groups = np.arange(600) // 10
    rows, noise = X[groups] + 0.001 * X, RNG.normal(size=60)[groups]
    names = [f"patient {group}" for group in groups]
    grouped = BoostRegressor(validation=validation).fit(rows, noise, groups=names)
    assert min(grouped.evals_result_["validation"]["rmse"]) > 0.6 * noise.std()
    assert min(BoostRegressor().fit(rows, noise).evals_result_["validation"]["rmse"]) < 0.1


@pytest.mark.parametrize(
    "splitter",
    [
        selection.TimeSeriesSplit(3),
        selection.ShuffleSplit(3, test_size=0.4, random_state=0),
        selection.PredefinedSplit(np.where(np.arange(600) % 7, -1, 0)),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splitter_selects_holdout_rows_with_zero_weights(splitter):
    weights = np.arange(600) % 5 > 0
    holdout = np.unique(np.concatenate([test for _, test in splitter.split(X)]))
    for validation in splitter, list(splitter.split(X)):
        result = get_holdout_targets(BoostRegressor(validation=validation), X, Y, weights)
        assert_array_equal(result, Y[holdout[weights[holdout]]])


def test_time_series_split_refits_on_latest_rows():
    day = np.arange(600)
    y = Y + 3 * (day >= 540)
    model = BoostRegressor(validation=selection.TimeSeriesSplit(4)).fit(np.c_[X, day], y)
    assert root_mean_squared_error(y[540:], model.predict(np.c_[X, day][540:])) < 0.8


def test_class_may_be_missing_from_training_fold():
    labels = np.where(np.arange(600) < 560, Y > 0, 2)
    model = BoostClassifier(validation=selection.KFold(5)).fit(np.c_[X, labels == 2], labels)
    assert (model.predict(np.c_[X, labels == 2])[560:] == 2).all()


def test_validation_set_replaces_folds():
    model = BoostRegressor().fit(X[:400], Y[:400], X_val=X[400:], y_val=Y[400:])
    curve = model.evals_result_["validation"]["rmse"]
    assert model.params_["validation"] == []
    assert root_mean_squared_error(Y[400:], model.predict(X[400:])) == pytest.approx(
        curve[model.n_iter_ - 1]
    )


def test_fixed_rounds_with_validation_refit_and_stop_only_on_request():
    params = {"n_estimators": 60, "learning_rate": 0.3}
    unvalidated = BoostRegressor(**params).fit(X, Y)
    validated = BoostRegressor(validation=0.2, **params).fit(X, Y)
    assert_array_equal(validated.predict(X), unvalidated.predict(X))
    stopped = BoostRegressor(validation=0.2, early_stopping_rounds=5, **params).fit(X, Y)
    assert stopped.n_iter_ == np.argmin(stopped.evals_result_["validation"]["rmse"]) + 1 < 55


def test_group_splitter_receives_query_ids():
    qid, labels = np.arange(600) // 20, np.digitize(Y, [0, 1])
    model = BoostRanker(validation=selection.GroupKFold(3)).fit(X, labels, qid=qid)
    assert model.params_["validation"] == [200] * 3


def test_groups_are_routed_through_pipeline():
    groups, pipeline = np.arange(600) // 100, make_pipeline(StandardScaler(), BoostRegressor())
    with sklearn.config_context(enable_metadata_routing=True):
        result = selection.cross_validate(
            pipeline,
            X,
            Y,
            cv=selection.GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
        )
    assert result["estimator"][0][-1].params_["validation"] == [100] * 3
    assert result["test_score"].min() > 0.7


@pytest.mark.parametrize(
    ("validation", "arguments", "message"),
    [
        (5, {}, "validation must be a number above 0 and below 1"),
        (None, {}, "validation must be 'auto', a fraction"),
        (0.2, {"X_val": X, "y_val": Y}, "'auto' when X_val is given"),
        (0.2, {"groups": np.zeros(600)}, "two rows or groups"),
        ("auto", {"groups": [1, 2]}, "600 rows, but groups has 2"),
        (selection.LeaveOneOut(), {}, "1 to 64 splits"),
        ([([0, 1], [600])], {}, "two arrays of rows"),
        ([([0, 1], [1, 2])], {}, "both to train on and to hold out"),
    ],
)
def test_invalid_validation_raises(validation, arguments, message):
    with pytest.raises(ValueError, match=message):
        BoostRegressor(validation=validation).fit(X, Y, **arguments)
