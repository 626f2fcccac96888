"""Estimators with CatBoost's API."""

from boostcore.catboost._pool import Pool
from boostcore.catboost.sklearn import CatBoostClassifier, CatBoostRegressor

__all__ = ["CatBoostClassifier", "CatBoostRegressor", "Pool"]
