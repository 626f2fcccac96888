"""Estimators with LightGBM's scikit-learn API."""

from boostcore.lightgbm.sklearn import (
    LGBMClassifier,
    LGBMRanker,
    LGBMRegressor,
)

__all__ = ["LGBMClassifier", "LGBMRanker", "LGBMRegressor"]
