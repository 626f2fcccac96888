"""Which boosters a fit trains, and on which rows."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from boostcore._boosting.config import BoosterConfig, EarlyStoppingRule
from boostcore._data.dataset import Dataset
from boostcore._data.folds import Fold
from boostcore._runtime.typing import Floats, Integers

HOLDOUT_NAME = "validation"  # the name of the folds' rows in the history


@dataclass(frozen=True)
class FitReport:
    """The decisions behind a configuration, as `fit_report_` shows them to the user."""

    validation: str = "none"
    validation_reason: str = ""
    model: str = ""
    limits: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrainingConfig:
    """Describes a model that is the mean of one booster for each of `booster_configs`.

    With `folds`, each booster is trained without one fold's rows, and is evaluated on them. With
    `refits`, its trees then get leaf values from all rows, and with `retrains` new structures too.
    """

    booster_configs: Sequence[BoosterConfig]
    folds: Sequence[Fold] = ()
    refits: bool = True
    retrains: bool = False
    stopping_rule: EarlyStoppingRule | None = None  # unless the user has a rule
    extra_rounds_factor: float = 1.0  # the rounds that are kept, over the best number
    calibrates: bool = False  # scales the trees by the factor of lowest validation loss
    calibrates_quantiles: bool = (
        False  # shifts each quantile to its coverage of the validation rows
    )
    matches_totals: bool = False  # shifts log scores so that predictions sum to the targets
    weight_factors: Floats | None = None  # on the weights of the training rows, but not in metrics
    final_booster_count: int | None = None  # of the first boosters that are fitted to all the rows
    is_temporal: bool = False  # the folds are consecutive periods
    # Later periods that measure the finished configuration. They do not choose its rounds, since
    # none trains on the latest period, and what begins in it would stop the fit at once.
    backtest_folds: Sequence[Fold] = ()
    total_weights: Floats | None = None  # for `matches_totals`, if the training weights are capped
    group_column: Hashable | None = None  # of X
    has_exact_categories: bool = False  # "auto" became direct splits without regularization
    challenger: "TrainingConfig | None" = None  # is used if its validation loss is clearly lower
    rate_folds: Sequence[Fold] | None = None  # choose the learning rate; if empty, X_val does
    rate_alternatives: Sequence[BoosterConfig] = ()  # that `rate_folds` may prefer
    report: FitReport = field(default_factory=FitReport)

    @property
    def n_rounds(self) -> int:
        return self.booster_configs[0].n_rounds

    @property
    def growth_time_fraction(self) -> float:
        """The fraction of a time limit for the rounds. The rest is for the refit to all rows."""
        return 1.0 if not self.folds else 0.4 if self.retrains or self.backtest_folds else 0.6

    @functools.cached_property
    def holdout_rows(self) -> Integers:
        return np.unique(np.concatenate([fold.holdout for fold in self.folds]))

    def take_holdout_rows(self, train: Dataset) -> Dataset:
        """Return the rows of all the folds. If they are periods, each period is a group."""
        rows = train.take(self.holdout_rows)
        if not self.is_temporal:
            return rows
        periods = np.empty(len(rows.y), np.int64)
        for index, fold in enumerate(self.folds):
            periods[self.holdout_rows.searchsorted(fold.holdout)] = index
        return replace(rows, groups=periods)

    def count_kept_rounds(self, best_round_count: int) -> int:
        return math.ceil(best_round_count * self.extra_rounds_factor)

    def get_fold(self, booster_index: int) -> Fold:
        return self.folds[booster_index * len(self.folds) // len(self.booster_configs)]
