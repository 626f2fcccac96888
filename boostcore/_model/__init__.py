"""Fitted trees, and everything that predicts with them or explains them."""
