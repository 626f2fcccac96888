"""Support the import paths and attribute names in pickles of earlier releases.

A pickle names each class and function by module and name, and release 0.1.0 wrote private ones.
The strings in `RELEASED_PATHS` are stored data and never change; only the objects that they map to
do. Current pickles contain public paths only, so the table does not grow.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from boostcore import _auto, callback, catboost, lightgbm, xgboost
from boostcore._adaboost.sklearn_learners import FittedWeakLearner
from boostcore._adaboost.weak_learners import Hypothesis
from boostcore._boosting.evaluation import Summary
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.explanation import Explanation
from boostcore._estimators.fitted_ensembles import EstimatorEnsemble
from boostcore._estimators.loading import load
from boostcore._estimators.saving import NotSaved
from boostcore._model.links import InverseLink, Median, ScaledSoftmax
from boostcore.ensemble import _adaboost, _gradient_boosting

RELEASED_PATHS: dict[str, dict[str, object]] = {
    "boostcore._estimators.data": {"Target": TargetSpec},
    "boostcore._estimators.ensembles": {"MemberEnsemble": EstimatorEnsemble},
    "boostcore._estimators.explanation": {"Explanation": Explanation},
    "boostcore._estimators.families.adaboost": {
        "AdaBoostClassifier": _adaboost.AdaBoostClassifier,
        "AdaBoostRegressor": _adaboost.AdaBoostRegressor,
    },
    "boostcore._estimators.families.catboost.estimators": {
        "CatBoostClassifier": catboost.CatBoostClassifier,
        "CatBoostRegressor": catboost.CatBoostRegressor,
    },
    "boostcore._estimators.families.catboost.pools": {"Pool": catboost.Pool},
    "boostcore._estimators.families.lightgbm.estimators": {
        "LGBMClassifier": lightgbm.LGBMClassifier,
        "LGBMRanker": lightgbm.LGBMRanker,
        "LGBMRegressor": lightgbm.LGBMRegressor,
    },
    "boostcore._estimators.families.native.estimators": {
        "BoostClassifier": _auto.BoostClassifier,
        "BoostRanker": _auto.BoostRanker,
        "BoostRegressor": _auto.BoostRegressor,
    },
    "boostcore._estimators.families.scikit_learn": {
        "GradientBoostingClassifier": _gradient_boosting.GradientBoostingClassifier,
        "GradientBoostingRegressor": _gradient_boosting.GradientBoostingRegressor,
    },
    "boostcore._estimators.families.xgboost.estimators": {
        "XGBClassifier": xgboost.XGBClassifier,
        "XGBRanker": xgboost.XGBRanker,
        "XGBRegressor": xgboost.XGBRegressor,
    },
    "boostcore._estimators.loading": {"load": load},
    "boostcore._estimators.saving": {"NotSaved": NotSaved},
    "boostcore._parts.links": {
        "InverseLink": InverseLink,
        "Median": Median,
        "Tempered": ScaledSoftmax,
    },
    "boostcore._training.checkpoints": {"Checkpoint": callback.Checkpoint},
    "boostcore._training.learners": {"Hypothesis": Hypothesis},
    "boostcore._training.monitor": {"Progress": callback.Progress, "Summary": Summary},
    "boostcore._training.outside": {"Member": FittedWeakLearner},
    "boostcore.callback": {
        "AnyStalling": callback.LightGBMEarlyStopping,
        "RateByRound": callback.ResetParameterCallback,
        "_log": callback._log_metrics,
        "_record": callback._record_metrics,
    },
}

# The attributes in released pickles that have been renamed since, by class: `{stored: current}`.
RENAMED_ATTRIBUTES: dict[type, dict[str, str]] = {
    ScaledSoftmax: {"sharpness": "inverse_temperature"},
}


def register_released_paths() -> None:
    """Make every path of `RELEASED_PATHS` importable, whether or not its module still exists.

    Python imports `boostcore` before any of its submodules and then checks `sys.modules` again, so
    this also serves an unpickler in a process that has not imported the package.
    """
    for module_name, objects in RELEASED_PATHS.items():
        namespace = vars(_import_or_create_module(module_name))
        for name, value in objects.items():
            namespace.setdefault(name, value)


def register_state_migrations() -> None:
    """Make each class in `RENAMED_ATTRIBUTES` accept the stored attribute names when unpickled."""
    for cls in RENAMED_ATTRIBUTES:
        cls.__setstate__ = _restore_renamed_state  # type: ignore[attr-defined]


def _restore_renamed_state(self: object, state: dict[str, Any]) -> None:
    """Copy `state` to `self.__dict__` under the current names, even if the class is frozen."""
    current_names = next(each for cls, each in RENAMED_ATTRIBUTES.items() if isinstance(self, cls))
    vars(self).update({current_names.get(name, name): value for name, value in state.items()})


def _import_or_create_module(name: str) -> ModuleType:
    if name in sys.modules:
        return sys.modules[name]
    _import_or_create_module(name.rpartition(".")[0])
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
    return sys.modules.setdefault(name, module_from_spec(ModuleSpec(name, None, is_package=True)))
