"""Gradient boosting. It follows a `TrainingConfig`, and imports no estimator."""
