"""Fast boosted trees with a scikit-learn interface."""

from boostcore._locate import find_built_package

__path__[:] = [find_built_package()]

from boostcore._runtime.isa import ACTIVE_ISA, prepend_isa_path

prepend_isa_path(__path__)

from boostcore import callback
from boostcore._auto import BoostClassifier, BoostRanker, BoostRegressor
from boostcore._estimators.explanation import Explanation
from boostcore._estimators.loading import load
from boostcore._estimators.saving import NotSaved, get_loadable_classes
from boostcore._estimators.snapshots import bind_readers_to_snapshots
from boostcore._migrations import register_released_paths, register_state_migrations
from boostcore._runtime.public import set_public_module
from boostcore.callback import early_stopping, log_evaluation, record_evaluation, reset_parameter
from boostcore.catboost import CatBoostClassifier, CatBoostRegressor, Pool
from boostcore.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from boostcore.ensemble._gradient_boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from boostcore.lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from boostcore.xgboost import XGBClassifier, XGBRanker, XGBRegressor

__version__ = "0.1.0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BoostClassifier",
    "BoostRanker",
    "BoostRegressor",
    "CatBoostClassifier",
    "CatBoostRegressor",
    "Explanation",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "NotSaved",
    "Pool",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "early_stopping",
    "instruction_set",
    "load",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]


def instruction_set() -> str:
    """Return the instruction set of the active kernels: `"avx512"`, `"avx2"` or `"baseline"`."""
    return ACTIVE_ISA


def _prepare_public_api() -> None:
    estimator_classes = get_loadable_classes().values()
    for cls in estimator_classes:
        bind_readers_to_snapshots(cls)
    set_public_module(__name__, *estimator_classes, Explanation, NotSaved, Pool, load)
    register_released_paths()
    register_state_migrations()


_prepare_public_api()
