"""The AdaBoost training loop, its variants and its weak learners."""
