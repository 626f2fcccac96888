"""The configuration of one booster, and of its evaluation."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from boostcore._boosting.dart import Dropout
from boostcore._boosting.sampling import Sampler
from boostcore._data.dataset import Dataset
from boostcore._learners.base import Constraints, SplitParams, TreeParams
from boostcore._runtime.typing import Floats
from boostcore._tree import HISTOGRAM_POOL_BYTES

MAX_KEY_COMPONENTS = 16
CONSTANT_COLUMNS_WARNING = "Every column of X is constant, and so is the model."


@dataclass(frozen=True)
class EncodingConfig:
    """Target encoding, of the columns that have more than `max_one_hot_categories`."""

    max_components: int  # columns in one combination
    max_direct_categories: int = 0  # a column with no more categories is also split directly
    min_encoded_categories: int = 0  # a column with fewer is only split directly
    direct_columns: tuple[int, ...] = ()  # so are these
    # An encoded column is split directly too, once it explains this much gradient variance.
    min_explained_fraction: float = 1.0
    noise_columns: tuple[int, ...] = ()  # are not used until then


@dataclass(frozen=True)
class Schedule:
    """Increases the learning rate and the tree size, so that noisy data stops on small trees."""

    learning_rate_step: float = 0.0  # in each round
    max_learning_rate: float = math.inf
    leaf_doubling_rounds: tuple[
        int, ...
    ] = ()  # the rounds that double the leaves, up to `max_leaves`


@dataclass(frozen=True, kw_only=True)
class BoosterConfig:
    """The parameters of one booster."""

    n_rounds: int
    learning_rate: float
    schedule: Callable[[int], float] | None = None  # replaces `learning_rate` in each new round
    growth_schedule: Schedule | None = None
    tree_params: TreeParams
    split_params: SplitParams
    constraints: Constraints = field(default_factory=Constraints)
    max_bins: int
    n_full_resolution_columns: int | None = None  # those of highest gain; others get few bins
    sampler: Sampler | None = None
    dropout: Dropout | None = None
    init_score: float | None = None  # every output's first score, in place of the fitted one
    residual_tol: float | None = None  # stop once the training rows' mean residual is below it
    seed: int

    n_pairs: int = 0  # of numeric columns, at most
    encoding: EncodingConfig | None = None
    n_permutations: int = 4  # of the rows, for target encoding and for ordered boosting
    keeps_row_order: bool = False  # as the only permutation

    # One tree for all outputs, grown on the gradients alone. The next four fields require it.
    has_multi_output_trees: bool = False
    n_leaf_steps: int = 1  # at most
    split_noise: float = 0.0  # on oblivious splits' scores, in units of the gradients
    is_ordered: bool = False
    is_sketched: bool = False  # grown on one sum of the classes' gradients

    pool_bytes: int = HISTOGRAM_POOL_BYTES  # for histograms

    def get_learning_rate(self, round_index: int) -> float:
        if self.schedule:
            return self.schedule(round_index)
        if self.growth_schedule:
            return min(
                self.learning_rate + self.growth_schedule.learning_rate_step * round_index,
                self.growth_schedule.max_learning_rate,
            )
        return self.learning_rate

    def get_max_leaves(self, round_index: int) -> int:
        pending_count = (
            sum(each > round_index for each in self.growth_schedule.leaf_doubling_rounds)
            if self.growth_schedule
            else 0
        )
        return self.tree_params.max_leaves >> pending_count


class EvalResult(NamedTuple):
    name: str
    value: float
    is_higher_better: bool | None  # None if it could not be inferred
    undefined_reason: str = ""  # why `value` is NaN
    get_magnitude: Callable[[], float] | None = None  # replaces abs(value) if its zero is arbitrary


# A function of the rows, their raw scores and their predictions.
Evaluator = Callable[[Dataset, Floats, Floats], Iterable[EvalResult]]


@dataclass(frozen=True)
class EarlyStoppingRule:
    """Stops training when the monitored metric has not improved by `min_delta` in `n_rounds`."""

    n_rounds: int
    datasets: Sequence[str]
    metric: str | int | None = -1  # a name, a position, or None for all
    min_delta: float = 0.0
    is_higher_better: bool | None = None  # None leaves it to the metric
    min_ratio: float = 1.0  # of all rounds to those at the best, before it stops
    # Is added to `min_delta`, as a fraction of the best value or, if less, of the gain so far.
    min_relative_delta: float = 0.0


@dataclass(frozen=True)
class ValidationConfig:
    datasets: dict[str, Dataset]
    evaluators: Sequence[Evaluator]
    stopping_rule: EarlyStoppingRule | None
