"""Writes `version_1/{models,pickles,checkpoints}`, which are then never changed.

Run it with a build of commit 2653645 on `PYTHONPATH`. The pickles also depend on NumPy and
scikit-learn, so they hold only those objects of these libraries that have a simple state.
"""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import stored_cases as cases
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from stored_cases import FRAME, FRAME_Y, LABELS, QUERY_IDS, X, Y

import boostcore
from boostcore._io.container import VERSION
from boostcore.callback import Checkpoint

DIRECTORY = Path(__file__).with_name("version_1")
IMPORTED_DIRECTORY = Path(__file__).parent / "readers" / "old_releases"
ESTIMATOR_NAMES = [n for n in boostcore.__all__ if hasattr(getattr(boostcore, n), "fit")]


def create_directory(name):
    (DIRECTORY / name).mkdir()
    return DIRECTORY / name


def write_expected(directory, models):
    expected = {name: cases.compute_outputs(model) for name, model in models.items()}
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


def import_lightgbm_model(directory, objective, **params):
    import lightgbm

    params |= {"objective": objective, "num_leaves": 3, "verbose": -1, "num_threads": 1}
    y = {"regression": Y, "multiclassova": LABELS}.get(objective, Y > 3)
    path = directory / "source.txt"
    lightgbm.train(params, lightgbm.Dataset(X, y), 2).save_model(path)
    model = boostcore.load(path)
    path.unlink()
    return model


def import_xgboost_hinge_model(directory):
    import xgboost

    path = directory / "source.json"
    xgboost.XGBClassifier(objective="binary:hinge", n_estimators=2, max_depth=2, n_jobs=1).fit(
        X, Y > 3
    ).save_model(path)
    model = boostcore.load(path)
    path.unlink()
    return model


def write_models():
    """Write the kinds of model file that `model_fixtures.py` does not cover."""
    directory, small = create_directory("models"), {"n_estimators": 2, "max_leaves": 3}
    # The default fit, stopped after 3 rounds to keep the file small.
    short = {"callbacks": [lambda progress: progress.n_rounds == 3]}
    frame_with_queries = FRAME.assign(a=QUERY_IDS)
    models = {
        "default_regressor": boostcore.BoostRegressor(**short).fit(FRAME, FRAME_Y),
        "default_classifier": boostcore.BoostClassifier(**short).fit(FRAME, LABELS),
        "qid_column": boostcore.BoostRanker(qid="a", **small).fit(frame_with_queries, LABELS),
        "multi_output": boostcore.BoostRegressor(**small).fit(X, np.c_[Y, -FRAME_Y]),
        "missing_marker": boostcore.XGBRegressor(missing=3.0, **small).fit(X, Y),
        "not_saved": boostcore.BoostRegressor(loss=cases.Expectile(0.8), **small).fit(X, Y),
        "softplus": import_lightgbm_model(directory, "cross_entropy_lambda"),
        "signed_square": import_lightgbm_model(directory, "regression", reg_sqrt=True),
        "tempered_sigmoid": import_lightgbm_model(
            directory, "multiclassova", num_class=3, sigmoid=2
        ),
        "averaged": import_lightgbm_model(
            directory, "regression", boosting="rf", bagging_freq=1, bagging_fraction=0.5
        ),
        "step": import_xgboost_hinge_model(directory),
        "parallel_trees": boostcore.load(IMPORTED_DIRECTORY / "xgboost-1.2.1-parallel.json"),
    }
    for name, model in models.items():
        model.save(directory / f"{name}.boost")
    write_expected(directory, models)


def fit_estimator(name):
    rounds = {"iterations": 2, "depth": 2} if name.startswith("CatBoost") else {"n_estimators": 2}
    if name.startswith(("Boost", "XGB")):
        rounds["max_leaves"] = 3
    model = getattr(boostcore, name)(**rounds)
    if name.endswith("Ranker"):
        return model.fit(X, LABELS, qid=QUERY_IDS)
    return model.fit(FRAME, LABELS if name.endswith("Classifier") else FRAME_Y)


def write_pickles():
    directory, small = create_directory("pickles"), {"n_estimators": 2, "max_leaves": 3}
    models = {name: fit_estimator(name) for name in ESTIMATOR_NAMES}
    strings = np.array(["low", "mid", "top"])[LABELS]
    adaboost = boostcore.AdaBoostClassifier
    models |= {
        "sklearn_discrete": adaboost(GaussianNB(), n_estimators=3).fit(X, strings),
        "sklearn_real": adaboost(GaussianNB(), algorithm="real", n_estimators=3).fit(X, LABELS),
        "sklearn_regressor": boostcore.AdaBoostRegressor(LinearRegression(), n_estimators=3).fit(
            X[:, :1], Y
        ),
        "inverse_link": boostcore.BoostRegressor(loss=cases.DoubledExpectile(0.8), **small).fit(
            X, Y
        ),
        "custom_objective": boostcore.LGBMRegressor(
            objective=cases.compute_squared_error_gradients, n_estimators=2
        ).fit(X, Y),
        "imported_lightgbm": boostcore.load(IMPORTED_DIRECTORY / "lightgbm-2.3.1-codes.txt"),
        "imported_xgboost": boostcore.load(IMPORTED_DIRECTORY / "xgboost-1.7.6-codes.json"),
        "not_saved": boostcore.load(DIRECTORY / "models" / "not_saved.boost"),
    }
    objects = {
        "unfitted": {name: getattr(boostcore, name)(random_state=7) for name in ESTIMATOR_NAMES},
        "callbacks": cases.create_callbacks(),
        "explanation": models["not_saved"].explain(X[:3]),
        "pool": boostcore.Pool(X[:3], Y[:3], [3], weight=[1, 2, 3]),
        "load_function": boostcore.load,
    }
    for name, value in (models | objects).items():
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(value, 5))
    files = {f"{name}.pickle": model for name, model in models.items()}
    for name in "BoostClassifier", "sklearn_discrete":
        joblib.dump(models[name], directory / f"{name}.joblib")
        files[f"{name}.joblib"] = models[name]
    write_expected(directory, files)


def write_checkpoints():
    directory = create_directory("checkpoints")
    for name in cases.CHECKPOINT_CASES:
        cases.fit_checkpoint_case(
            name,
            Checkpoint(directory / f"{name}.rounds"),
            lambda progress: progress.n_rounds == cases.N_STORED_ROUNDS,
        )
    uninterrupted = {name: cases.fit_checkpoint_case(name) for name in cases.CHECKPOINT_CASES}
    write_expected(directory, uninterrupted)


if __name__ == "__main__":
    if VERSION != 1:
        raise SystemExit(f"{boostcore.__file__} writes format version {VERSION}; expected 1.")
    write_models()
    write_pickles()
    write_checkpoints()
