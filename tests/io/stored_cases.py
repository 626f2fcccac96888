"""The objects and fits behind the pickles and checkpoints in `version_1/`.

The pickles name the classes and functions of this module, so none of them may be renamed. It uses
only the public API of commit 2653645, which wrote the files through `write_version_1.py`.
"""

import numpy as np
import pandas as pd

import boostcore
from boostcore import callback

ROWS = np.arange(300)
# Every row is distinct, and every value of a column has its own bin.
X = np.column_stack([ROWS % 7, ROWS % 11, ROWS % 13, ROWS % 3]).astype(float)
Y = 1 + X[:, 0] * X[:, 3] / 4 + (X[:, 1] > 4) * 2 + ROWS * 37 % 17 / 16
LABELS = np.digitize(Y, [2.5, 4.5])
QUERY_IDS = ROWS // 20
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    city=[f"city {code}" for code in ROWS * 7 % 25], shop=[f"shop {code}" for code in ROWS % 6]
)
FRAME_Y = Y + ROWS * 7 % 25 % 4
N_ROUNDS, N_STORED_ROUNDS = 10, 6


class Expectile:
    def __init__(self, alpha):
        self.alpha = alpha

    def gradient(self, y, raw):
        return self.hessian(y, raw) * (raw - y)

    def hessian(self, y, raw):
        return np.where(y > raw, self.alpha, 1 - self.alpha)


class DoubledExpectile(Expectile):
    def inverse_link(self, raw):
        return 2 * raw


def compute_learning_rate(round_index):
    return 1 / (2 + round_index)


def compute_squared_error_gradients(y, raw):
    return raw - y, np.ones(len(y))


def compute_outputs(model):
    """Return the results of each prediction method of `model` on 8 rows, as JSON values."""
    if hasattr(model, "feature_names_in_") and "city" in model.feature_names_in_:
        rows = FRAME[:8]
    else:
        rows = np.resize(X[:8].T, (model.n_features_in_, 8)).T
        if hasattr(model, "feature_names_in_"):
            rows = pd.DataFrame(rows, columns=model.feature_names_in_)
    methods = ["predict", "predict_proba", "decision_function"]
    if hasattr(model, "predict_interval") and model.n_estimators == "auto":
        methods.append("predict_interval")
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


def create_callbacks():
    return {
        "Checkpoint": callback.Checkpoint("fit.rounds", 5.0),
        "EarlyStopping": callback.EarlyStopping(rounds=3, metric_name="rmse", min_delta=0.5),
        "EvaluationMonitor": callback.EvaluationMonitor(period=2),
        "LearningRateScheduler": callback.LearningRateScheduler([0.5, 0.25]),
        "Progress": callback.Progress(2, 10, 1.5, {"valid": {"l2": [4.0, 3.0]}}),
        "early_stopping": callback.early_stopping(3, True, min_delta=0.5),
        "log_evaluation": callback.log_evaluation(2),
        "record_evaluation": callback.record_evaluation({"valid": {"l2": [4.0]}}),
        "reset_parameter": callback.reset_parameter(learning_rate=compute_learning_rate),
    }


def _define_checkpoint_cases():
    """Return `(estimator, y, fit_arguments)` by name."""
    native = {"n_estimators": N_ROUNDS, "max_leaves": 4, "learning_rate": 0.3}
    xgboost = {"n_estimators": N_ROUNDS, "max_depth": 2}
    lightgbm = {"n_estimators": N_ROUNDS, "num_leaves": 4}
    catboost = {"iterations": N_ROUNDS, "depth": 2, "learning_rate": 0.3}
    constraints = {"monotone_constraints": {0: 1}, "interaction_constraints": [[0, 3], [1, 2]]}
    schedule = callback.reset_parameter(learning_rate=compute_learning_rate)
    weights, queries = {"sample_weight": 1.0 + ROWS % 2}, {"qid": QUERY_IDS}
    return {
        "constraints": (boostcore.BoostRegressor(**constraints, **native), Y, weights),
        "dart": (boostcore.BoostClassifier(dropout=0.3, **native), LABELS, {}),
        "goss": (boostcore.BoostRegressor(sampling="goss", subsample=0.5, **native), Y, {}),
        "custom_loss": (boostcore.BoostRegressor(loss=Expectile(0.8), **native), Y, {}),
        "xgboost_subsample": (boostcore.XGBClassifier(subsample=0.7, **xgboost), Y > 3, {}),
        "xgboost_poisson": (boostcore.XGBRegressor(objective="count:poisson", **xgboost), Y, {}),
        "xgboost_ranker": (boostcore.XGBRanker(**xgboost), LABELS, queries),
        "lightgbm_schedule": (boostcore.LGBMRegressor(**lightgbm), Y, {"callbacks": [schedule]}),
        "lightgbm_dart": (boostcore.LGBMClassifier(boosting_type="dart", **lightgbm), LABELS, {}),
        "catboost": (boostcore.CatBoostRegressor(**catboost), Y, {}),
        "catboost_ordered": (
            boostcore.CatBoostRegressor(
                boosting_type="Ordered", bootstrap_type="Bayesian", **catboost
            ),
            Y,
            {},
        ),
        "automatic": (boostcore.BoostRegressor(n_members=2, max_leaves=4), Y, {}),
    }


CHECKPOINT_CASES = list(_define_checkpoint_cases())


def fit_checkpoint_case(name, *callbacks):
    model, y, arguments = _define_checkpoint_cases()[name]
    callbacks = [*arguments.pop("callbacks", ()), *callbacks]
    if type(model).__name__.startswith(("LGBM", "CatBoost")):
        return model.fit(X, y, callbacks=callbacks, **arguments)
    return model.set_params(callbacks=callbacks).fit(X, y, **arguments)
