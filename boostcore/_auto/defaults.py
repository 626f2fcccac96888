"""The default of each "auto" parameter. `docs/defaults.md` measures the gain of each rule."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boostcore._auto.categories import find_dominant_columns
from boostcore._boosting.config import EarlyStoppingRule, Schedule
from boostcore._boosting.training_config import HOLDOUT_NAME
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._estimators.params import ParamReader
from boostcore._objectives import LogLoss, Objective
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_root_mean_square, compute_weighted_mean
from boostcore._runtime.typing import Floats, Integers

GROW_POLICIES = "leafwise", "depthwise", "oblivious"
MAX_ROUNDS = 1000
MAX_BOOSTERS = 64
SINGLE_BOOSTER_ROUNDS = 300  # if early stopping cannot select the round count
# Averaging reduces variance, so the best round of an average is later than that of one booster.
EXTRA_ROUNDS_FACTOR = 1.4
STOPPING_RULE = EarlyStoppingRule(
    20, [HOLDOUT_NAME], min_ratio=EXTRA_ROUNDS_FACTOR, min_relative_delta=0.003
)
RANKING_STOPPING_RULE = replace(STOPPING_RULE, n_rounds=60)  # ranking metrics are step functions
TIME_FOLD_SIZES = 0.2, 0.2, 0.2
CHALLENGER_ROUNDS = 100  # sets its learning rate, as for a single booster of that many rounds
CONTINUATION_LEAVES = 4  # an alternative `max_leaves` when a single booster continues a model
MAX_CHALLENGER_TREES = 8  # per round; more classes use one multi-output tree
# More classes get two boosters, since each holds three arrays of shape (n_classes, n_rows).
MAX_CLASSES_FOR_MORE_BOOSTERS = 64

BOOSTER_COUNT_BY_MAX_ROWS = (2500, 8), (10_000, 6), (25_000, 4)  # larger datasets get 2
MAX_KURTOSIS = 20
MAX_HOLDOUT_ROWS = 50_000
N_FULL_RESOLUTION_COLUMNS = 24
MIN_ROWS_PER_DIRECT_CATEGORY = 100  # on average; with fewer, partition-based splits overfit
MAX_DIRECT_CATEGORIES = 254  # so that a bin index fits in one byte
MIN_DIRECT_FRACTION = 0.2  # of the gradient variance, to split an encoded column directly too
# Replaces `MIN_DIRECT_FRACTION` under log loss, if no early stopping limits the overfitting.
MIN_SINGLE_CLASSIFIER_FRACTION = 0.5


@dataclass(frozen=True)
class DatasetSummary:
    """The properties of the training data, over all ranks, that determine the defaults."""

    n_rows: int
    n_columns: int
    class_count: int  # under log loss, and otherwise 0
    kurtosis: float  # of the target, divided by that of a normal distribution
    copies_per_row: float  # on average; `n_rows` counts a row and its copies once
    dominant_columns: tuple[int, ...]  # categorical, and nearly determine a numeric target

    @classmethod
    def from_dataset(
        cls, train: Dataset, category_counts: Integers, loss: Objective, has_copies: bool
    ) -> Self:
        """Summarize `train`. `has_copies` means that its groups are duplicate rows.

        `category_counts` has the number of categories of each column, or -1 for a numerical one.
        """
        y, row_count = train.y, communicator.allreduce_sum(len(train.y))
        class_count, kurtosis = loss.n_classes if isinstance(loss, LogLoss) else 0, 1.0
        if not (class_count > 2 or isinstance(y, QueryGroups)):
            kurtosis = _compute_kurtosis(np.atleast_2d(y.T)[0].astype(float)) / 3
        distinct_count = row_count
        if has_copies:
            rows = communicator.compute_row_range(len(y))[0] + np.arange(len(y))
            distinct_count = communicator.allreduce_sum(int(np.count_nonzero(train.groups == rows)))
        dominant_columns = find_dominant_columns(train, category_counts, distinct_count)
        copies_per_row = row_count / distinct_count
        return cls(
            distinct_count,
            len(category_counts),
            class_count,
            kurtosis,
            copies_per_row,
            dominant_columns,
        )

    @property
    def is_multiclass(self) -> bool:
        return self.class_count > 2

    @property
    def is_large(self) -> bool:
        return self.n_rows > 10_000

    @property
    def booster_count(self) -> int:
        """The number of boosters to average, which is higher for smaller datasets.

        With a heavy tail or a rare class, a few rows dominate the loss, so the row count is divided
        by the kurtosis.
        """
        if self.class_count > MAX_CLASSES_FOR_MORE_BOOSTERS:
            return 2
        n_rows = self.n_rows / min(max(self.kurtosis, 1), MAX_KURTOSIS)
        return next((n for limit, n in BOOSTER_COUNT_BY_MAX_ROWS if n_rows <= limit), 2)

    @property
    def holdout_fraction(self) -> float:
        """The fraction of the rows that each fold holds out."""
        return min(1 / 8 if self.is_large else 1 / 6, MAX_HOLDOUT_ROWS / self.n_rows)

    @property
    def max_direct_categories(self) -> int:
        """The largest category count at which a column also gets partition-based splits."""
        return min(self.n_rows // MIN_ROWS_PER_DIRECT_CATEGORY, MAX_DIRECT_CATEGORIES)

    @property
    def schedule(self) -> Schedule:
        doubling_rounds = (25, 50, 100, 200) if self.is_large else (40, 100)
        return Schedule(
            learning_rate_step=0.0008, max_learning_rate=0.3, leaf_doubling_rounds=doubling_rounds
        )


def _compute_kurtosis(values: Floats) -> float:
    centered = values - compute_weighted_mean(values, None)
    standardized = centered / (compute_root_mean_square(centered, None) or 1)
    return compute_root_mean_square(standardized * standardized, None) ** 2


def is_auto(params: ParamReader, name: str) -> bool:
    return isinstance(params[name], str) and params[name] == "auto"


def get_single_booster_defaults(n_rounds: int) -> dict[str, Any]:
    """Return the value of each "auto" parameter for a single booster of `n_rounds`."""
    return {
        "learning_rate": min(max(15 / n_rounds, 0.02), 0.3),
        "growth": "leafwise",
        "max_leaves": 31,
        "max_bins": 255,
        "random_cuts": 0.0,
        "column_pairs": 0,
        "min_samples_leaf": 1,
        "min_child_weight": 0.1,
        "reg_lambda": 1.0,
        "subsample": 1.0,
        "colsample_bytree": 1.0,
    }


def get_averaged_booster_defaults(
    params: ParamReader, summary: DatasetSummary, index: int
) -> dict[str, Any]:
    """Return the first-round value of each "auto" parameter for booster `index` of an average.

    Boosters of odd `index` are oblivious, unless `params` or the data are unsuitable for that.
    """
    is_multiclass, is_large = summary.is_multiclass, summary.is_large
    is_vocabulary = summary.n_columns > 5000  # most columns then have only a few nonzeros
    reg_lambda = (0.03 if is_large else 0.3) if is_multiclass else 1.0  # hessians are small
    is_oblivious = params["growth"] == "oblivious" or (
        is_auto(params, "growth")
        and index % 2 == 1
        and not (is_vocabulary or summary.dominant_columns)
        and (is_auto(params, "min_samples_leaf") or params.get_int("min_samples_leaf", 1) == 1)
        and (is_auto(params, "random_cuts") or params.get_float("random_cuts", 0, 1) == 0)
    )
    return {
        "learning_rate": 0.1 if is_multiclass else 0.09,
        "growth": "oblivious" if is_oblivious else "leafwise",
        "max_leaves": (16 if is_large else 8) * (2 if is_oblivious else 1),
        "max_bins": 64 if is_oblivious and is_auto(params, "growth") else 255,
        "random_cuts": 0.0 if is_oblivious else 0.7,
        "column_pairs": 30 if is_multiclass else 14 if is_large else 10,
        "min_samples_leaf": 4 if is_vocabulary and not is_oblivious else 1,
        "min_child_weight": 0.001,
        "reg_lambda": reg_lambda * summary.copies_per_row,
        "subsample": 0.5 if is_large or is_multiclass else 1.0,
        "colsample_bytree": 0.3 if summary.n_columns > 100 else 1.0,
    }
