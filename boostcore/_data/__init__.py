"""Training data: datasets, bin edges, weights, groups and folds."""
