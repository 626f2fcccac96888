"""Gradient boosting and AdaBoost with scikit-learn's names and parameters."""
