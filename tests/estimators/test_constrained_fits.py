import numpy as np
import pandas as pd
import pytest

from boostcore import (
    BoostClassifier,
    BoostRanker,
    BoostRegressor,
    LGBMRegressor,
    XGBRegressor,
)

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (800, 4))
X[RNG.random(800) < 0.1, 0] = np.nan
Y = np.exp(np.nan_to_num(X[:, 0] + np.sin(6 * X[:, 0])) - X[:, 1] * X[:, 2] + RNG.normal(size=800))
SMALL_PARAMS = {"n_estimators": 12, "learning_rate": 0.4, "monotone_constraints": {0: 1, 1: -1}}


def assert_monotone(predict):
    grid = np.repeat(X[:30, None], 40, axis=1)
    for column, direction in (0, 1), (1, -1):
        rows = grid.copy()
        rows[:, :, column] = np.linspace(-1.1, 1.1, 40)
        steps = direction * np.diff(predict(rows.reshape(-1, 4)).reshape(30, 40, -1), axis=1)
        assert steps.min() >= 0
        assert column or steps.max() > 0


@pytest.mark.parametrize(
    "sampling_params",
    [
        {},
        {"growth": "depthwise", "max_depth": 5, "subsample": 0.6},
        {"sampling": "goss", "subsample": 0.4},
        {"sampling": "mvs", "subsample": 0.4},
        {"dropout": 0.4},
    ],
    ids=str,
)
def test_monotone_under_every_loss(sampling_params):
    for loss in "squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie":
        assert_monotone(
            BoostRegressor(loss=loss, **SMALL_PARAMS, **sampling_params).fit(X, Y).predict
        )
    quantiles = BoostRegressor(
        loss="quantile", quantiles=[0.1, 0.5, 0.6], **SMALL_PARAMS, **sampling_params
    )
    assert_monotone(quantiles.fit(X, Y).predict)
    for loss in "log_loss", "exponential":
        assert_monotone(
            BoostClassifier(loss=loss, **SMALL_PARAMS, **sampling_params)
            .fit(X, Y > 1)
            .decision_function
        )
    for loss in "lambdarank", "pairwise":
        ranker = BoostRanker(loss=loss, **SMALL_PARAMS, **sampling_params)
        assert_monotone(ranker.fit(X, Y, qid=np.arange(800) // 20).predict)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(objective="reg:absoluteerror", monotone_constraints="(1,-1,0,0)"),
        LGBMRegressor(objective="quantile", boosting_type="dart", monotone_constraints="1,-1,0,0"),
        LGBMRegressor(monotone_constraint=np.array([1, -1, 0, 0])),
    ],
)
def test_monotone_constraints_in_library_formats(model):
    assert_monotone(model.set_params(n_estimators=12).fit(X, Y).predict)


def get_branch_columns(estimator):
    """Return the maximal sets of columns that are split on along a root-to-leaf path."""
    model, branches = estimator._ensemble.predictor.model, set()
    for tree in range(model.n_trees):
        by_leaf = [frozenset()]
        for split in range(*model.tree_starts[tree : tree + 2]):
            by_leaf[model.leaf[split]] |= {int(model.column[split])}
            by_leaf.append(by_leaf[model.leaf[split]])
        branches.update(by_leaf)
    return {
        tuple(sorted(columns))
        for columns in branches
        if not any(columns < other for other in branches)
    }


@pytest.mark.parametrize(
    ("estimator_class", "constraints", "expected"),
    [
        (BoostRegressor, [["a", "b"]], {(0, 1), (2, 3)}),
        (BoostRegressor, [[0, 1], {1, 2}], {(0, 1), (1, 2), (3,)}),
        (BoostRegressor, "no_interactions", {(0,), (1,), (2,), (3,)}),
        (XGBRegressor, "[[0, 1]]", {(0, 1), (2,), (3,)}),
        (LGBMRegressor, "[0,1],[1,2]", {(0, 1), (1, 2)}),
        (LGBMRegressor, "[0,1]", {(0, 1)}),
    ],
)
def test_interaction_constraints_and_ungrouped_columns(estimator_class, constraints, expected):
    model = estimator_class(n_estimators=40, learning_rate=0.5, interaction_constraints=constraints)
    assert get_branch_columns(model.fit(pd.DataFrame(X, columns=list("abcd")), Y)) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": {"age": 1}}, "monotone_constraints has 'age', which is neither"),
        ({"monotone_constraints": {"job": 1}}, "'job', a categorical column"),
        ({"monotone_constraints": [1]}, "a list for the 2 columns"),
        ({"monotone_constraints": {"x": 2}}, "1, 0 or -1"),
        ({"interaction_constraints": [["x", "age"]]}, "interaction_constraints has 'age'"),
        ({"interaction_constraints": ["x", "job"]}, "a list of lists"),
        ({"monotone_constraints": {"x": 1}}, "more than two classes"),
    ],
)
def test_invalid_constraint_raises(params, message):
    frame = pd.DataFrame({"x": X[:, 1], "job": ["nurse", "cook"] * 400})
    with pytest.raises(ValueError, match=message):
        BoostClassifier(**params).fit(frame, np.arange(800) % 3)
