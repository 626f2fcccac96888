"""Creates each library's estimator, configured to grow trees that are as similar as possible."""

import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from scipy.sparse import issparse
from tasks import Task
from variants import variant

LEARNING_RATE = 0.1
LIBRARIES = "boostcore", "catboost", "hessboost.sklearn", "lightgbm", "xgboost"


@dataclass(frozen=True)
class Setting:
    """Tree settings. Regularization is LightGBM's default if leaf-wise, and otherwise XGBoost's."""

    growth: str  # "leafwise", "depthwise" or "oblivious"
    n_rounds: int
    n_leaves: int  # of leaf-wise trees
    depth: int  # of the others
    n_threads: int
    variant: str = "plain"

    @property
    def is_leafwise(self) -> bool:
        return self.growth == "leafwise"

    @property
    def l2(self) -> float:
        return 0.0 if self.is_leafwise else 1.0

    @property
    def min_rows(self) -> int:
        return 20 if self.is_leafwise else 1


def _get_estimator_class(module: str, prefix: str, task: Task) -> type:
    kind = "Classifier" if task.is_classification else "Regressor"
    kind = kind if task.groups_train is None else "Ranker"
    return getattr(importlib.import_module(module), prefix + kind)


def _select_categorical(task: Task) -> pd.DataFrame:
    is_frame = isinstance(task.X_train, pd.DataFrame)
    return task.X_train.select_dtypes("category") if is_frame else pd.DataFrame()


def _create_lightgbm(module: str, task: Task, setting: Setting, **extra: Any) -> Any:
    if (params := variant(setting.variant, task).lightgbm) is None:
        return None
    return _get_estimator_class(module, "LGBM", task)(
        n_estimators=setting.n_rounds,
        learning_rate=LEARNING_RATE,
        num_leaves=setting.n_leaves if setting.is_leafwise else 2**setting.depth,
        max_depth=-1 if setting.is_leafwise else setting.depth,
        reg_lambda=setting.l2,
        min_child_samples=setting.min_rows,
        min_child_weight=1e-3 if setting.is_leafwise else 1.0,
        n_jobs=setting.n_threads,
        verbose=-1,
        **params,
        **extra,
    )


def _create_xgboost(module: str, prefix: str, task: Task, setting: Setting, **extra: Any) -> Any:
    """Create an estimator with XGBoost's API, which has no minimum row count per leaf."""
    if (params := variant(setting.variant, task).xgboost) is None:
        return None
    kind = _get_estimator_class(module, prefix, task)
    if prefix == "Hessboost":  # it takes the less common parameters in a dict
        named = inspect.signature(kind).parameters
        others = {name: value for name, value in params.items() if name not in named}
        params = {name: value for name, value in params.items() if name in named}
        extra["params"] = extra.get("params", {}) | others
    return kind(
        n_estimators=setting.n_rounds,
        learning_rate=LEARNING_RATE,
        grow_policy="lossguide" if setting.is_leafwise else "depthwise",
        max_leaves=setting.n_leaves if setting.is_leafwise else 0,
        max_depth=0 if setting.is_leafwise else setting.depth,
        tree_method="hist",
        n_jobs=setting.n_threads,
        **params,
        **extra,
    )


def _create_boostcore(task: Task, setting: Setting) -> Any:
    if setting.is_leafwise and variant(setting.variant, task).lightgbm is not None:
        return _create_lightgbm("boostcore", task, setting)
    return _create_xgboost("boostcore", "XGB", task, setting)


def _create_catboost(module: str, task: Task, setting: Setting) -> Any:
    categories = _select_categorical(task)
    if setting.variant != "plain" or categories.isna().any(axis=None):
        return None
    shape = {
        "leafwise": {"grow_policy": "Lossguide", "max_leaves": setting.n_leaves, "depth": 16},
        "depthwise": {"grow_policy": "Depthwise", "depth": setting.depth},
        "oblivious": {"depth": setting.depth},
    }[setting.growth]
    return _get_estimator_class(module, "CatBoost", task)(
        iterations=setting.n_rounds,
        learning_rate=LEARNING_RATE,
        min_data_in_leaf=1 if setting.growth == "oblivious" else setting.min_rows,
        cat_features=list(categories),
        max_ctr_complexity=1,  # no other library combines categories
        bootstrap_type="No",
        leaf_estimation_iterations=1,
        thread_count=setting.n_threads,
        verbose=False,
        allow_writing_files=False,
        **shape,
    )


def _create_sklearn(task: Task, setting: Setting) -> Any:
    if (
        setting.variant != "plain"
        or issparse(task.X_train)
        or (_select_categorical(task).nunique() > 255).any()
    ):
        return None
    return _get_estimator_class("sklearn.ensemble", "HistGradientBoosting", task)(
        max_iter=setting.n_rounds,
        learning_rate=LEARNING_RATE,
        max_leaf_nodes=setting.n_leaves if setting.is_leafwise else None,
        max_depth=None if setting.is_leafwise else setting.depth,
        l2_regularization=setting.l2,
        min_samples_leaf=setting.min_rows,
        early_stopping=False,
    )


def explainer(model: Any, setting: Setting) -> Callable[[Any], Any]:
    """Return a function that computes SHAP values with the library of `model`."""
    library = importlib.import_module(type(model).__module__.partition(".")[0])
    return {
        "boostcore": lambda X: model.explain(X),
        "lightgbm": lambda X: model.predict(X, pred_contrib=True),
        "hessboost": lambda X: model.get_booster().predict(X, pred_contribs=True),
        "xgboost": lambda X: model.get_booster().predict(
            library.DMatrix(X, enable_categorical=True), pred_contribs=True
        ),
        "catboost": lambda X: model.get_feature_importance(
            library.Pool(X), type="ShapValues", thread_count=setting.n_threads
        ),
        "sklearn": lambda X: None,
    }[library.__name__]


_hessboost = partial(_create_xgboost, "hessboost.sklearn", "Hessboost")

# Each returns an unfitted estimator, or None if its library does not support the task.
MODEL_FACTORIES: dict[str, Callable[[Task, Setting], Any]] = {
    "boostcore": _create_boostcore,
    "boostcore-lgbm": partial(_create_lightgbm, "boostcore"),
    "boostcore-catboost": partial(_create_catboost, "boostcore"),
    "boostcore-xgb": partial(_create_xgboost, "boostcore", "XGB"),
    "lightgbm": partial(_create_lightgbm, "lightgbm"),
    "lightgbm-quantized": partial(_create_lightgbm, "lightgbm", use_quantized_grad=True),
    "xgboost": partial(_create_xgboost, "xgboost", "XGB", enable_categorical=True),
    "hessboost": _hessboost,
    "hessboost-quantized": partial(_hessboost, params={"use_quantized_grad": True}),
    "catboost": partial(_create_catboost, "catboost"),
    "scikit-learn": _create_sklearn,
}
