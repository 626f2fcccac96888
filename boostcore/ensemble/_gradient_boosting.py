"""Friedman's first-order boosting, with the API of scikit-learn's `GradientBoosting*`."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split

from boostcore import _objectives as losses
from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.evaluation import Callback, Progress
from boostcore._boosting.sampling import UniformSampler
from boostcore._data.binning import MAX_BINS
from boostcore._data.extreme_values import flag_extreme_values
from boostcore._data.weights import RowWeights
from boostcore._estimators.argument_hints import suggest_arguments
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.data import DatasetArguments, NamedArgument, TargetSpec, ValidatedData
from boostcore._estimators.evaluators import MetricRegistry
from boostcore._estimators.gradient import (
    GradientClassifier,
    GradientRegressor,
    ObjectiveSpec,
    SingleBooster,
    create_log_loss,
)
from boostcore._estimators.params import ParamReader, coerce_integer, unsupported_param
from boostcore._inputs.input_spec import ColumnOptions
from boostcore._kernels.tree.split import MAX_CAT_THRESHOLD
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._metrics import metrics
from boostcore._objectives import FirstOrder, Objective
from boostcore._runtime.typing import Array, Integers
from boostcore._tree import MAX_LEAVES

DEFAULT_MAX_BINS = 255


@dataclass(kw_only=True, eq=False, repr=False)
class _ScikitLearnBooster(SingleBooster):
    loss: str = ""  # each subclass sets its default
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    criterion: str = "friedman_mse"
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: str | None = None
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    warm_start: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    verbose: int = 0
    random_state: Any = 0
    max_bins: int | str = "auto"
    n_jobs: int | None = None

    ccp_alpha: float | None = unsupported_param(0)

    @suggest_arguments
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, monitor: Callable[..., Any] | None = None
    ) -> Self:
        """Train on `X` and `y`.

        `monitor(round_index, self, {})` is called after each round, and stops training by returning
        True.
        """
        params, n_init_rounds = self._get_param_reader(), self._count_warm_start_rounds()
        has_rounds_left = params.get_int("n_estimators", max(n_init_rounds, 1)) > n_init_rounds
        callbacks: list[Callback] = []
        if monitor is not None:
            callbacks.append(
                lambda progress: bool(monitor(n_init_rounds + progress.n_rounds - 1, self, {}))
            )
        tolerance = params.get_non_negative("tol")
        if n_rounds := params.get_optional_int("n_iter_no_change", 1):
            callbacks.append(
                _NoChangeStopping(n_rounds, tolerance, isinstance(self, GradientRegressor))
            )
        is_verbose = self.verbose is True or (self.verbose and params.get_int("verbose", 0))
        arguments = FitArguments(
            train=DatasetArguments.from_values(X=X, y=y, weights=sample_weight),
            columns=ColumnOptions(),
            callbacks=callbacks,
            show_progress=True if is_verbose else None,
            init_model=NamedArgument(self if n_init_rounds else None, "The warm_start model"),
        )
        if has_rounds_left:
            return self._fit(arguments)
        init_model = self._resolve_init_model(arguments.init_model)
        assert init_model is not None
        init_model.check_data(arguments)
        return self

    @property
    def n_estimators_(self) -> int:
        return self._model.n_rounds

    @property
    def n_trees_per_iteration_(self) -> int:
        return self._model.trees_per_round

    @property
    def max_features_(self) -> int:
        return _count_features(self._get_param_reader(), self.n_features_in_)

    def _count_warm_start_rounds(self) -> int:
        is_warm = self._get_param_reader().get_bool("warm_start") and self.__sklearn_is_fitted__()
        return self.n_estimators_ if is_warm else 0

    def _create_early_stopping(self, params: ParamReader, arguments: FitArguments) -> None:
        return None

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        """Split off the same validation rows as scikit-learn does for an integer `random_state`."""
        fraction, train = params.get_in_open_interval("validation_fraction", 0, 1), data.train
        if self.n_iter_no_change is None:
            return data
        has_classes = data.target.n_classes and not data.target.is_multilabel
        rows = np.arange(len(train.y))
        # The only row of a class stays in training.
        candidate_rows = rows[np.bincount(train.y)[train.y] > 1] if has_classes else rows
        try:
            _, holdout_rows = train_test_split(
                candidate_rows,
                test_size=fraction,
                random_state=params.get_seed() % 2**32,
                stratify=train.y[candidate_rows] if has_classes else None,
            )
        except ValueError as error:
            raise ValueError(
                f"validation_fraction={fraction} cannot be held out. {error}"
            ) from error
        validation = {"validation": train.take(np.sort(holdout_rows))}
        return replace(data, train=train.take(np.delete(rows, holdout_rows)), validation=validation)

    def _create_metric_registry(
        self, params: ParamReader, target: TargetSpec, loss: Objective
    ) -> MetricRegistry:
        return {"loss": metrics.MSE if loss.name == "squared_error" else loss.default_metric}

    def _create_booster_config(
        self, params: ParamReader, data: ValidatedData, loss: Objective
    ) -> BoosterConfig:
        # The three criteria are equivalent.
        params.get_choice("criterion", ["friedman_mse", "squared_error", "deprecated"])
        n_rows, n_features = len(data.train.y), data.required_input_spec.schema.n_features
        fraction = params.get_fraction("subsample")
        total = fraction * RowWeights.from_values(data.train.weights, n_rows).total  # per round
        n_to_split = _count_rows(params, "min_samples_split", 2, n_rows)
        n_sampled_features = _count_features(params, n_features)
        return BoosterConfig(
            n_rounds=params.get_int("n_estimators", 1) - self._count_warm_start_rounds(),
            learning_rate=params.get_positive("learning_rate"),
            tree_params=TreeParams(
                is_leafwise=self.max_leaf_nodes is not None,
                max_leaves=params.get_optional_int("max_leaf_nodes", 2, MAX_LEAVES) or MAX_LEAVES,
                max_depth=params.get_optional_int("max_depth", 1) or MAX_LEAVES,
                colsample_bynode=n_sampled_features / n_features,
            ),
            split_params=SplitParams(
                min_gain=params.get_float("min_impurity_decrease", 0, 1e100) * total,
                min_child_hess=params.get_float("min_weight_fraction_leaf", 0, 0.5) * total,
                min_child_rows=_count_rows(params, "min_samples_leaf", 1, n_rows),
                min_parent_hess=n_to_split if n_to_split > 2 else 0,
                allows_zero_gain=True,
                max_cat_threshold=MAX_CAT_THRESHOLD,
                cat_smooth=10.0,  # keeps rare categories from displacing frequent ones
            ),
            max_bins=_resolve_max_bins(params, data.train.y, loss),
            sampler=UniformSampler(fraction) if fraction < 1 else None,
            init_score=params.get_mapped_choice("init", {None: None, "zero": 0.0}),
            seed=params.get_seed(),
        )


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(_ScikitLearnBooster, GradientClassifier):
    """A classifier with the parameters and algorithm of scikit-learn's class of this name."""

    loss: str = "log_loss"

    def apply(self, X: Any) -> Integers:
        """Return the leaf indices, of shape (n_samples, n_rounds, n_trees_per_round)."""
        return super().apply(X).reshape(-1, self.n_estimators_, self.n_trees_per_iteration_)

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        choices = {"log_loss": create_log_loss(data.target)}
        if not data.target.is_multilabel:
            choices["exponential"] = losses.Exponential()
        return ObjectiveSpec(FirstOrder(params.get_mapped_choice("loss", choices)), "loss")


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(_ScikitLearnBooster, GradientRegressor):
    """A regressor with the parameters and algorithm of scikit-learn's class of this name."""

    loss: str = "squared_error"
    alpha: float = 0.9

    def _create_objective(self, params: ParamReader, data: ValidatedData) -> ObjectiveSpec:
        alpha = params.get_in_open_interval("alpha", 0, 1)
        params.warn_unused({"alpha": ["huber", "quantile"]}, [self.loss])
        choices: dict[str, Objective] = {
            "squared_error": losses.SquaredError(),
            "absolute_error": losses.AbsoluteError(),
            "huber": losses.Huber(delta_quantile=alpha),
            "quantile": losses.Quantile((alpha,)),
        }
        return ObjectiveSpec(FirstOrder(params.get_mapped_choice("loss", choices)), "loss")


class _NoChangeStopping:
    """Stops when the loss is not `tolerance` below any of the previous `n_rounds` losses.

    As in scikit-learn, the model is not truncated to its best round.
    """

    def __init__(self, n_rounds: int, tolerance: float, is_relative: bool) -> None:
        self._recent: deque[float] = deque([math.inf], n_rounds)
        self._tolerance, self._is_relative = tolerance, is_relative

    def __call__(self, progress: Progress) -> bool:
        curve: Sequence[float] = progress.history["validation"]["loss"]
        # An absolute tolerance would stop at once on a target in small units.
        tolerance = self._tolerance * (min(curve[0], 1) if self._is_relative else 1)
        should_stop = not curve[-1] + tolerance < max(self._recent)
        self._recent.append(curve[-1])
        return should_stop


def _resolve_max_bins(params: ParamReader, y: Array, loss: Objective) -> int:
    """Return `max_bins`, where "auto" is the maximum if the squared error has extreme outliers.

    With a bin for each value, as in scikit-learn, two splits isolate an outlier. With fewer bins it
    shares its leaf with other rows, and corrupts their predictions.
    """
    if not isinstance(params["max_bins"], str):
        return params.get_int("max_bins", 2, MAX_BINS)
    if params["max_bins"] != "auto":
        params.raise_invalid("max_bins", f"'auto' or an integer from 2 to {MAX_BINS}")
    if loss.name == "squared_error" and flag_extreme_values(y - np.median(y, axis=0)).any():
        return MAX_BINS
    return DEFAULT_MAX_BINS


def _is_count(value: Any) -> bool:
    """Return whether `value` is a count. The float 1.0 is a fraction, as in scikit-learn."""
    return isinstance(value if value == 1 else coerce_integer(value), Integral)


def _count_rows(params: ParamReader, name: str, min_value: int, n_rows: int) -> int:
    """Return the row count that the parameter `name` specifies as a count or a fraction."""
    if _is_count(params[name]):
        return params.get_int(name, min_value)
    return max(min_value, math.ceil(params.get_fraction(name) * n_rows))


def _count_features(params: ParamReader, n_features: int) -> int:
    max_features = params["max_features"]
    if _is_count(max_features):
        return min(params.get_int("max_features", 1), n_features)
    if isinstance(max_features, str | None):
        counts = {None: n_features, "sqrt": math.sqrt(n_features), "log2": math.log2(n_features)}
        return max(1, int(params.get_mapped_choice("max_features", counts)))
    return max(1, int(params.get_fraction("max_features") * n_features))
