"""NumPy reference implementations of the kernels, and test data."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Leaf:
    rows: np.ndarray
    depth: int = 0
    extra_l2: float = 0.0
    best: tuple | None = None  # gain, mask of left rows, the children's extra l2


def compute_leaf_value(grad, hess, split_params, extra_l2=0.0):
    shrunk = np.sign(grad) * np.maximum(np.abs(grad) - split_params.l1, 0)
    return np.clip(
        -shrunk / (hess + split_params.l2 + extra_l2),
        -split_params.max_delta_step,
        split_params.max_delta_step,
    )


def compute_leaf_score(grad, hess, split_params, extra_l2=0.0):
    v = compute_leaf_value(grad, hess, split_params, extra_l2)
    return -(
        2 * grad * v + (hess + split_params.l2 + extra_l2) * v**2 + 2 * split_params.l1 * np.abs(v)
    )


def list_left_masks(histogram, is_categorical, split_params):
    """Return a mask of left bins per candidate, and the children's extra l2 and minimum rows."""
    grad, hess, count = histogram
    n_bins = len(count)
    if not is_categorical:
        masks = np.tri(n_bins - 1, n_bins, dtype=bool)
        return np.vstack([masks, masks | (np.arange(n_bins) == n_bins - 1)]), 0.0, 1
    if n_bins - 2 <= split_params.max_one_hot_categories:
        return np.eye(n_bins, dtype=bool), 0.0, 1
    eligible = np.flatnonzero(count >= split_params.min_category_rows)
    keys = grad[eligible] / (hess[eligible] + split_params.cat_smooth)
    masks = [np.zeros(n_bins, bool)]
    for sign in 1, -1:
        order = eligible[np.argsort(sign * keys, kind="stable")]
        next_rows = max(split_params.min_group_rows, split_params.min_child_rows)
        for size in range(1, min(split_params.max_cat_threshold, (len(eligible) + 1) // 2) + 1):
            if count[order[:size]].sum() >= next_rows:
                next_rows = count[order[:size]].sum() + split_params.min_group_rows
                masks.append(np.isin(np.arange(n_bins), order[:size]))
    return np.array(masks), split_params.cat_l2, split_params.min_group_rows


def find_best_split(bins, bin_edges, grad, hess, split_params):
    best = None
    for column, edges in zip(bins.T, bin_edges, strict=True):
        is_categorical = isinstance(edges, int)
        n_bins = (edges if is_categorical else len(edges)) + 2
        histogram = np.array([np.bincount(column, w, n_bins) for w in (grad, hess, None)])
        masks, extra_l2, min_rows = list_left_masks(histogram, is_categorical, split_params)
        gain = -compute_leaf_score(grad.sum(), hess.sum(), split_params)
        for g, h, count in histogram @ masks.T, histogram @ ~masks.T:
            allowed = (count >= max(min_rows, split_params.min_child_rows)) & (
                h >= split_params.min_child_hess
            )
            score = compute_leaf_score(g, np.where(allowed, h, 1), split_params, extra_l2)
            gain = gain + np.where(allowed, score, -np.inf)
        if gain.max() > max(split_params.min_gain, 1e-9, best[0] if best else 0):
            best = gain.max(), masks[gain.argmax()][column], extra_l2
    return best


def grow_tree(bins, bin_edges, grad, hess, tree_params, split_params):
    """Return each row's leaf value, and the gain of each split."""

    def make_leaf(rows, depth, extra_l2):
        leaf = Leaf(rows, depth, extra_l2)
        if depth < tree_params.max_depth:
            leaf.best = find_best_split(bins[rows], bin_edges, grad[rows], hess[rows], split_params)
        return leaf

    leaves, gains = [make_leaf(np.arange(len(grad)), 0, 0.0)], []
    while len(leaves) < tree_params.max_leaves and (
        ready := [leaf for leaf in leaves if leaf.best]
    ):
        leaf = max(ready, key=lambda x: (0 if tree_params.is_leafwise else -x.depth, x.best[0]))
        gain, goes_left, extra_l2 = leaf.best
        leaves = [other for other in leaves if other is not leaf]
        leaves += [
            make_leaf(leaf.rows[m], leaf.depth + 1, extra_l2) for m in (goes_left, ~goes_left)
        ]
        gains.append(gain)
    values = np.empty(len(grad))
    for leaf in leaves:
        sums = grad[leaf.rows].sum(), hess[leaf.rows].sum()
        values[leaf.rows] = compute_leaf_value(*sums, split_params, leaf.extra_l2)
    return values, gains


def compute_leaf_indices(model, tree, X):
    """Return the index of the leaf that each row of X reaches in `tree`."""
    leaves = np.zeros(len(X), int)
    for k, split in enumerate(range(*model.tree_starts[tree : tree + 2])):
        x, n_levels = X[:, model.column[split]], model.category_counts[model.column[split]]
        if n_levels < 0:
            left = x <= model.threshold[split]
        else:
            levels = model.categories[slice(*model.category_starts[split : split + 2])]
            left = np.where(x == n_levels, model.rare_left[split], np.isin(x, levels))
        left = np.where(np.isnan(x), model.missing_left[split], left)
        leaves[(leaves == model.leaf[split]) & ~left] = k + 1
    return leaves


def compute_raw_scores(model, X):
    scores = np.tile(model.baseline[:, None], len(X))
    for tree in range(model.n_trees):
        leaves = compute_leaf_indices(model, tree, X)
        first = tree * len(model.value) % len(scores)
        values = model.value[:, model.tree_starts[tree] + tree + leaves]
        scores[first : first + len(values)] += values
    return scores


def compute_stump_sums(X, y, w):
    """Return every (column, threshold), and the class weights on the left of each."""
    bin_edges, lefts = [], []
    for column, x in enumerate(X.T):
        values, ranks = np.unique(x, return_inverse=True)
        bin_edges += [(column, threshold) for threshold in values[:-1] / 2 + values[1:] / 2]
        lefts.append(np.c_[tuple(np.bincount(ranks, w * (y == k)).cumsum()[:-1] for k in (0, 1))])
    return bin_edges, np.vstack(lefts)


def make_mixed_table(n_rows, seed=0):
    """Return X with missing values and 3 and 400 categories in columns 4 and 5, and a noisy y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    X[:, 3] = rng.poisson(3, n_rows)
    X[:, 4], X[:, 5] = rng.integers(3, size=n_rows), np.minimum(rng.geometric(0.01, n_rows), 400)
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 3]) + (X[:, 4] == 1) + np.sin(7 * X[:, 5])
    X[:, 1::2][rng.random((n_rows, 3)) < 0.1] = np.nan
    return X, y + 0.3 * rng.normal(size=n_rows)
