"""LightGBM's parameters and defaults, and their mapping to a `BoosterConfig`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.dart import Dropout
from boostcore._boosting.sampling import GossSampler, Sampler, UniformSampler
from boostcore._data.binning import MAX_BINS
from boostcore._data.weights import RowWeights
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.callbacks import StoppingCallback
from boostcore._estimators.class_weights import (
    apply_class_factors,
    compute_binary_class_factors,
    compute_class_factors,
    sum_class_weights,
)
from boostcore._estimators.compatibility import (
    CompatibleBooster,
    apply_class_factors_to_train,
    check_num_class,
    get_scale_pos_weight,
)
from boostcore._estimators.constraints import read_constraints
from boostcore._estimators.data import NamedArgument, ValidatedData
from boostcore._estimators.gradient import count_goss_warmup_rounds
from boostcore._estimators.ignored_params import (
    check_bin_sample_size,
    check_device,
    check_quantized_gradients,
    create_choice_check,
)
from boostcore._estimators.params import ParamReader, alias, ignored_param, unsupported_param
from boostcore._inputs.sizes import MAX_COUNT
from boostcore._kernels.objective.row_sampling import make_rng_key
from boostcore._kernels.tree.split import MAX_CAT_THRESHOLD
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._objectives import Objective
from boostcore._tree import MAX_LEAVES
from boostcore.callback import early_stopping

SEEDS = "bagging_seed", "feature_fraction_seed", "drop_seed", "data_random_seed"
TREE_LEARNERS = (
    "serial",
    "feature",
    "feature_parallel",
    "data",
    "data_parallel",
    "voting",
    "voting_parallel",
)


@dataclass(kw_only=True, eq=False, repr=False)
class LightGBMParams(CompatibleBooster):
    _offset_name: ClassVar = "init_score or offset"

    objective: str | Callable[..., Any] | None = None
    boosting_type: str = "gbdt"
    n_estimators: int = 100
    learning_rate: float = 0.1
    num_leaves: int = 31
    max_depth: int = -1
    max_bin: int = 255
    min_child_samples: int = 20
    min_child_weight: float = 1e-3
    min_split_gain: float = 0.0
    max_delta_step: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float = 0.0
    monotone_constraints: Mapping[Any, int] | Sequence[int] | str | None = None
    interaction_constraints: Sequence[Sequence[Any]] | str | None = None
    data_sample_strategy: str = "bagging"
    subsample: float = 1.0
    subsample_freq: int = 0
    top_rate: float = 0.2
    other_rate: float = 0.1
    colsample_bytree: float = 1.0
    colsample_bynode: float = 1.0
    drop_rate: float = 0.1
    max_drop: int = 50
    skip_drop: float = 0.5
    uniform_drop: bool = False
    xgboost_dart_mode: bool = False
    categorical_feature: Any = None
    max_cat_to_onehot: int = 4
    max_cat_threshold: int = 32
    cat_smooth: float = 10.0
    cat_l2: float = 10.0
    min_data_per_group: int = 100
    boost_from_average: bool = True
    class_weight: Mapping[Any, float] | str | None = None
    scale_pos_weight: float = 1.0
    is_unbalance: bool = False
    num_class: int | None = None
    metric: str | Sequence[str] | None = None
    early_stopping_rounds: int | None = None
    early_stopping_min_delta: float = 0.0
    first_metric_only: bool = False
    importance_type: str = "split"
    n_jobs: int | None = None
    random_state: Any = 0
    bagging_seed: int | None = None
    feature_fraction_seed: int | None = None
    drop_seed: int | None = None
    data_random_seed: int | None = None
    verbose: int = 1
    silent: bool | str | None = None

    application: str | None = alias("objective")
    boosting: str | None = alias("boosting_type")
    boost: str | None = alias("boosting_type")
    num_iterations: int | None = alias("n_estimators")
    num_boost_round: int | None = alias("n_estimators")
    num_round: int | None = alias("n_estimators")
    num_trees: int | None = alias("n_estimators")
    eta: float | None = alias("learning_rate")
    shrinkage_rate: float | None = alias("learning_rate")
    max_leaves: int | None = alias("num_leaves")
    max_bins: int | None = alias("max_bin")
    min_data_in_leaf: int | None = alias("min_child_samples")
    min_data: int | None = alias("min_child_samples")
    min_samples_leaf: int | None = alias("min_child_samples")
    min_sum_hessian_in_leaf: float | None = alias("min_child_weight")
    min_gain_to_split: float | None = alias("min_split_gain")
    lambda_l1: float | None = alias("reg_alpha")
    lambda_l2: float | None = alias("reg_lambda")
    monotone_constraint: str | Sequence[int] | None = alias("monotone_constraints")
    bagging_fraction: float | None = alias("subsample")
    sub_row: float | None = alias("subsample")
    bagging_freq: int | None = alias("subsample_freq")
    feature_fraction: float | None = alias("colsample_bytree")
    sub_feature: float | None = alias("colsample_bytree")
    feature_fraction_bynode: float | None = alias("colsample_bynode")
    num_classes: int | None = alias("num_class")
    metrics: str | Sequence[str] | None = alias("metric")
    early_stopping_round: int | None = alias("early_stopping_rounds")
    early_stopping: int | None = alias("early_stopping_rounds")
    num_threads: int | None = alias("n_jobs")
    nthread: int | None = alias("n_jobs")
    seed: int | None = alias("random_state")
    random_seed: int | None = alias("random_state")
    verbosity: int | None = alias("verbose")

    force_col_wise: bool | None = ignored_param(ParamReader.get_bool)
    force_row_wise: bool | None = ignored_param(ParamReader.get_bool)
    deterministic: bool | None = ignored_param(ParamReader.get_bool)
    enable_bundle: bool | None = ignored_param(ParamReader.get_bool)
    feature_pre_filter: bool | None = ignored_param(ParamReader.get_bool)
    subsample_for_bin: int | None = ignored_param(check_bin_sample_size)
    histogram_pool_size: float | None = ignored_param(ParamReader.get_float)
    use_quantized_grad: bool | None = ignored_param(check_quantized_gradients)
    tree_learner: str | None = ignored_param(create_choice_check(*TREE_LEARNERS))
    device: str | None = ignored_param(check_device)
    device_type: str | None = ignored_param(check_device)

    task: str | None = unsupported_param("train")
    extra_trees: bool | None = unsupported_param(False)
    linear_tree: bool | None = unsupported_param(False)
    path_smooth: float | None = unsupported_param(0)
    use_missing: bool | None = unsupported_param(True)
    zero_as_missing: bool | None = unsupported_param(False)
    min_data_in_bin: int | None = unsupported_param(1, 3)
    pos_bagging_fraction: float | None = unsupported_param(1)
    neg_bagging_fraction: float | None = unsupported_param(1)
    monotone_constraints_method: str | None = unsupported_param("basic")
    monotone_penalty: float | None = unsupported_param(0)

    def _create_early_stopping(
        self, params: ParamReader, arguments: FitArguments
    ) -> StoppingCallback:
        return early_stopping(
            params.get_optional_int("early_stopping_rounds", -MAX_COUNT) or 0,
            params.get_bool("first_metric_only"),
            min_delta=params.get_non_negative("early_stopping_min_delta"),
        )

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        target, name = data.target, "scale_pos_weight"
        check_num_class(params, target.n_classes)
        class_factors = compute_class_factors(
            NamedArgument(self.class_weight, "class_weight"), target, data.train
        )
        binary_factors = compute_binary_class_factors(get_scale_pos_weight(params), name, target)
        if params.get_bool("is_unbalance"):
            if binary_factors is not None or target.n_outputs != 1 or not target.n_classes:
                params.raise_invalid("is_unbalance", f"False with {name}, or without two classes")
            totals = sum_class_weights(target, data.train)
            binary_factors = totals.max() / np.where(totals > 0, totals, 1)
        validation = dict(data.validation)
        for key, argument in arguments.class_weights.items():
            validation[key] = apply_class_factors(
                validation[key], compute_class_factors(argument, target, validation[key])
            )
        return apply_class_factors_to_train(
            replace(data, validation=validation), class_factors, binary_factors
        )

    def _create_booster_config(
        self, params: ParamReader, data: ValidatedData, loss: Objective
    ) -> BoosterConfig:
        boosting = params.get_choice("boosting_type", ["gbdt", "gbrt", "goss", "dart"])
        dropout = Dropout(
            rate=params.get_float("drop_rate", 0, 1),
            skip=params.get_float("skip_drop", 0, 1),
            is_weighted=not params.get_bool("uniform_drop"),
            max_dropped=max(params.get_int("max_drop", -MAX_COUNT), 0) or None,
            sharing="tree" if params.get_bool("xgboost_dart_mode") else "equal",
        )
        has_init_score = data.required_input_spec.offset_width or loss.name == "custom"
        starts_at_mean = params.get_bool("boost_from_average") and not has_init_score
        min_hess = params.get_non_negative("min_child_weight")
        if loss.name in ("gamma", "tweedie") and starts_at_mean:
            min_hess = max(min_hess, _compute_min_child_hessian(params, data))
        seeds = [params.get_optional_int(name, -MAX_COUNT) for name in SEEDS]
        explicit_seeds = [seed % 2**32 for seed in seeds if seed is not None]
        return BoosterConfig(
            n_rounds=params.get_int("n_estimators", 1),
            learning_rate=params.get_positive("learning_rate"),
            tree_params=TreeParams(
                is_leafwise=True,
                max_leaves=params.get_int("num_leaves", 2, MAX_LEAVES),
                max_depth=max(params.get_int("max_depth", -MAX_COUNT), 0) or MAX_LEAVES,
                colsample_bytree=params.get_fraction("colsample_bytree"),
                colsample_bynode=params.get_fraction("colsample_bynode"),
            ),
            split_params=SplitParams(
                l1=params.get_non_negative("reg_alpha"),
                l2=params.get_non_negative("reg_lambda"),
                max_delta_step=max(params.get_float("max_delta_step"), 0) or math.inf,
                min_gain=params.get_non_negative("min_split_gain"),
                min_child_hess=min_hess,
                min_child_rows=params.get_int("min_child_samples", 0) or 1,
                max_one_hot_categories=params.get_int("max_cat_to_onehot", 1) - 1,
                max_cat_threshold=params.get_int("max_cat_threshold", 1, MAX_CAT_THRESHOLD),
                min_category_rows=math.ceil(params.get_float("cat_smooth", 0, MAX_COUNT)) or 1,
                min_group_rows=params.get_int("min_data_per_group", 1),
                cat_smooth=params.get_non_negative("cat_smooth"),
                cat_l2=params.get_non_negative("cat_l2"),
            ),
            constraints=read_constraints(params, data.required_input_spec.schema, "unused"),
            max_bins=params.get_int("max_bin", 2, MAX_BINS),
            sampler=_create_sampler(params, is_goss=boosting == "goss"),
            dropout=dropout if boosting == "dart" else None,
            init_score=None if starts_at_mean else 0.0,
            seed=make_rng_key(params.get_seed(), *explicit_seeds)
            if explicit_seeds
            else params.get_seed(),
        )


def _compute_min_child_hessian(params: ParamReader, data: ValidatedData) -> float:
    """Return the hessian sum equivalent to `min_child_samples`, rounding as LightGBM does.

    LightGBM estimates row counts from hessians. Gamma and Tweedie hessians increase with y and
    average about 1, so this bound excludes leaves with a few small targets, whose low predictions
    would have a large loss on new rows.
    """
    n_rows = params.get_int("min_child_samples", 0)
    weights = RowWeights.from_values(data.train.weights, len(data.train.y))
    return (n_rows - 0.5) * weights.total / weights.n_global_rows if n_rows > 1 else 0.0


def _create_sampler(params: ParamReader, *, is_goss: bool) -> Sampler | None:
    fraction = params.get_fraction("subsample")
    rounds_per_draw = params.get_int("subsample_freq", 0)
    top, other = params.get_fraction("top_rate"), params.get_fraction("other_rate")
    if not (
        params.get_mapped_choice("data_sample_strategy", {"bagging": False, "goss": True})
        or is_goss
    ):
        return UniformSampler(fraction, rounds_per_draw or 1) if fraction < 1 else None
    if fraction < 1:
        params.raise_invalid("subsample", "1 with GOSS, which samples by top_rate and other_rate")
    if top + other > 1:
        params.raise_invalid("other_rate", f"at most 1 - top_rate, which is {1 - top:g}")
    return GossSampler(top, other, count_goss_warmup_rounds(params.get_positive("learning_rate")))
