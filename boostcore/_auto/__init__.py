"""boostcore's native estimators, and the rules that resolve their "auto" parameters."""

from boostcore._auto.estimators import (
    BoostClassifier,
    BoostRanker,
    BoostRegressor,
)

__all__ = ["BoostClassifier", "BoostRanker", "BoostRegressor"]
