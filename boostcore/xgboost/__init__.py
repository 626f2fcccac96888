"""Estimators with XGBoost's scikit-learn API."""

from boostcore.xgboost.sklearn import XGBClassifier, XGBRanker, XGBRegressor

__all__ = ["XGBClassifier", "XGBRanker", "XGBRegressor"]
