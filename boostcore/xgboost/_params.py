"""XGBoost's parameters and defaults, and their mapping to a `BoosterConfig`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from boostcore._boosting.config import BoosterConfig
from boostcore._boosting.dart import Dropout
from boostcore._boosting.sampling import MinimalVarianceSampler, UniformSampler
from boostcore._data.binning import MAX_BINS
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.class_weights import compute_binary_class_factors
from boostcore._estimators.compatibility import (
    CompatibleBooster,
    apply_class_factors_to_train,
    check_num_class,
    get_scale_pos_weight,
)
from boostcore._estimators.constraints import read_constraints
from boostcore._estimators.data import ValidatedData
from boostcore._estimators.ignored_params import (
    CPU_ONLY,
    check_device,
    check_gpu_id,
    create_choice_check,
)
from boostcore._estimators.params import ParamReader, alias, ignored_param, unsupported_param
from boostcore._kernels.tree.split import MAX_CAT_THRESHOLD
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._objectives import Objective
from boostcore._tree import MAX_LEAVES

POISSON_MAX_DELTA_STEP = 0.7  # the default for count:poisson
HISTOGRAM_ONLY = "splits are searched in histograms of max_bin bins, as with 'hist'"


@dataclass(kw_only=True, eq=False, repr=False)
class XGBoostParams(CompatibleBooster):
    _offset_name: ClassVar = "base_margin or offset"

    objective: str | Callable[..., Any] | None = None
    n_estimators: int | None = 100
    learning_rate: float | None = 0.3
    grow_policy: str | None = "depthwise"
    max_depth: int | None = 6
    max_leaves: int | None = 0
    max_bin: int | None = 256
    gamma: float | None = 0.0
    min_child_weight: float | None = 1.0
    max_delta_step: float | None = None
    reg_alpha: float | None = 0.0
    reg_lambda: float | None = 1.0
    monotone_constraints: Mapping[Any, int] | Sequence[int] | str | None = None
    interaction_constraints: Sequence[Sequence[Any]] | str | None = None
    sampling_method: str | None = "uniform"
    subsample: float | None = 1.0
    colsample_bytree: float | None = 1.0
    colsample_bylevel: float | None = 1.0
    colsample_bynode: float | None = 1.0
    booster: str | None = "gbtree"
    rate_drop: float | None = 0.0
    skip_drop: float | None = 0.0
    one_drop: bool | None = False
    sample_type: str | None = "uniform"
    normalize_type: str | None = "tree"
    missing: float | None = math.nan
    feature_types: Sequence[str] | None = None
    max_cat_to_onehot: int | None = 4
    max_cat_threshold: int | None = 64
    base_score: float | None = None
    scale_pos_weight: float | None = 1.0
    num_class: int | None = None
    early_stopping_rounds: int | None = None
    eval_metric: Any = None
    callbacks: Sequence[Any] | None = None
    importance_type: str | None = "gain"
    n_jobs: int | None = None
    random_state: Any = 0
    verbosity: int | None = 1
    silent: bool | None = False

    eta: float | None = alias("learning_rate")
    min_split_loss: float | None = alias("gamma")
    alpha: float | None = alias("reg_alpha")
    nthread: int | None = alias("n_jobs")
    seed: int | None = alias("random_state")

    tree_method: str | None = ignored_param(
        create_choice_check(
            "auto", "hist", approx=HISTOGRAM_ONLY, exact=HISTOGRAM_ONLY, gpu_hist=CPU_ONLY
        )
    )
    device: str | None = ignored_param(check_device)
    gpu_id: int | None = ignored_param(check_gpu_id)
    predictor: str | None = ignored_param(
        create_choice_check("auto", "cpu_predictor", gpu_predictor="prediction runs on the CPU")
    )
    enable_categorical: bool | None = ignored_param(ParamReader.get_bool)
    use_label_encoder: bool | None = ignored_param(ParamReader.get_bool)
    validate_parameters: bool | None = ignored_param(ParamReader.get_bool)

    num_parallel_tree: int | None = unsupported_param(1)
    multi_strategy: str | None = unsupported_param("one_output_per_tree")
    feature_weights: None = unsupported_param()

    def _prepare_data(
        self, params: ParamReader, arguments: FitArguments, data: ValidatedData
    ) -> ValidatedData:
        check_num_class(params, data.target.n_classes)
        weight, target = get_scale_pos_weight(params), data.target
        is_logistic = params["objective"] in ("reg:logistic", "binary:logistic")
        has_columns = target.is_multilabel and not callable(params["objective"])
        if has_columns or (is_logistic and not target.n_classes):
            return data  # the objective applies the weight per column
        return apply_class_factors_to_train(
            data, compute_binary_class_factors(weight, "scale_pos_weight", target)
        )

    def _create_booster_config(
        self, params: ParamReader, data: ValidatedData, loss: Objective
    ) -> BoosterConfig:
        params.get_choice("booster", ["gbtree", "dart"])
        sampler = params.get_mapped_choice(
            "sampling_method", {"uniform": UniformSampler, "gradient_based": MinimalVarianceSampler}
        )
        fraction = params.get_fraction("subsample")
        dropout = Dropout(
            rate=params.get_float("rate_drop", 0, 1),
            skip=params.get_float("skip_drop", 0, 1),
            is_weighted=params.get_mapped_choice(
                "sample_type", {"uniform": False, "weighted": True}
            ),
            drops_at_least_one=params.get_bool("one_drop"),
            sharing=params.get_choice("normalize_type", ["tree", "forest"]),
        )
        return BoosterConfig(
            n_rounds=params.get_int("n_estimators", 1),
            learning_rate=params.get_positive("learning_rate"),
            tree_params=TreeParams(
                is_leafwise=params.get_mapped_choice(
                    "grow_policy", {"depthwise": False, "lossguide": True}
                ),
                max_leaves=params.get_int("max_leaves", 0, MAX_LEAVES) or MAX_LEAVES,
                max_depth=params.get_int("max_depth", 0) or MAX_LEAVES,
                colsample_bytree=params.get_fraction("colsample_bytree"),
                colsample_bylevel=params.get_fraction("colsample_bylevel"),
                colsample_bynode=params.get_fraction("colsample_bynode"),
            ),
            split_params=SplitParams(
                l1=params.get_non_negative("reg_alpha"),
                l2=params.get_non_negative("reg_lambda"),
                max_delta_step=get_max_delta_step(params, is_poisson=loss.name == "poisson")
                or math.inf,
                min_gain=params.get_non_negative("gamma"),
                min_child_hess=params.get_non_negative("min_child_weight"),
                max_one_hot_categories=params.get_int("max_cat_to_onehot", 1) - 1,
                max_cat_threshold=params.get_int("max_cat_threshold", 1, MAX_CAT_THRESHOLD),
                cat_smooth=params.get_non_negative("reg_lambda"),
                min_category_rows=0,  # an absent category sorts as zero gradient
            ),
            constraints=read_constraints(params, data.required_input_spec.schema, "alone"),
            max_bins=params.get_int("max_bin", 2, MAX_BINS),
            sampler=sampler(fraction) if fraction < 1 else None,
            dropout=dropout if dropout.rate or dropout.drops_at_least_one else None,
            init_score=_resolve_init_score(params, data, loss),
            seed=params.get_seed(),
        )


def read_categorical_mask(params: ParamReader) -> list[bool] | None:
    types, choices = params["feature_types"], ("c", "q", "float", "int", "i")
    if types is None:
        return None
    if not (
        isinstance(types, list | tuple) and all(feature_type in choices for feature_type in types)
    ):
        params.raise_invalid("feature_types", f"a list with one of {choices} for each column")
    return [feature_type == "c" for feature_type in types]


def get_max_delta_step(params: ParamReader, *, is_poisson: bool) -> float:
    if params["max_delta_step"] is None:
        return POISSON_MAX_DELTA_STEP if is_poisson else 0.0
    return params.get_non_negative("max_delta_step")


def _resolve_init_score(params: ParamReader, data: ValidatedData, loss: Objective) -> float | None:
    """Return `base_score` as a raw score, or None to fit it. A `base_margin` replaces it."""
    init_score: float | None
    if params["base_score"] is None:
        init_score = None if loss.name != "custom" else 0.0 if data.target.n_classes else 0.5
    elif loss.has_log_link:
        init_score = math.log(params.get_positive("base_score"))
    elif data.target.n_classes or loss.name == "cross_entropy":
        probability = params.get_in_open_interval("base_score", 0, 1)
        init_score = math.log(probability / (1 - probability))
    else:
        init_score = params.get_float("base_score")
    return 0.0 if data.required_input_spec.offset_width else init_score
