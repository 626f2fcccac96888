"""Serialize fitted estimators for model files and pickles. `docs/saving.md` defines the format."""

import importlib
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from boostcore._adaboost.sklearn_learners import FittedWeakLearner
from boostcore._adaboost.weak_learners import Hypothesis
from boostcore._estimators.data import TargetSpec
from boostcore._estimators.fitted_ensembles import EstimatorEnsemble, FittedTrees
from boostcore._estimators.records import LINK_RECORDS, MODEL_RECORDS
from boostcore._inputs.columns import ColumnKind
from boostcore._inputs.input_spec import InputSpec
from boostcore._io import container
from boostcore._io.validation import check_conformal_model, check_model
from boostcore._io.values import (
    Records,
    define_record,
    pack,
    require,
    require_array,
    unpack,
    wrap_content_errors,
)
from boostcore._model import links
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.predictor import Predictor

# The classes that a model file may name. Each is an attribute of the `boostcore` package.
LOADABLE_CLASS_NAMES = (
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BoostClassifier",
    "BoostRanker",
    "BoostRegressor",
    "CatBoostClassifier",
    "CatBoostRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
)


def get_loadable_classes() -> dict[str, type]:
    package = importlib.import_module("boostcore")  # the classes' modules import this one
    return {name: getattr(package, name) for name in LOADABLE_CLASS_NAMES}


@dataclass(frozen=True)
class NotSaved:
    """Placeholder for a parameter that was a callable or another library's object.

    `was` is the name of the original function or class. `fit` rejects this placeholder.
    """

    was: str


class _PickledReference(NamedTuple):
    """A reference to an object that is pickled separately from the encoded bytes."""

    object_index: int


class _DecisionTree(NamedTuple):
    """An unfitted scikit-learn decision tree, used as AdaBoost's `estimator` parameter."""

    is_classifier: bool
    params: dict[str, Any]


RECORDS = MODEL_RECORDS | {
    "not_saved": define_record(NotSaved, "was"),
    "pickled": define_record(_PickledReference, number="object_index"),
    "decision_tree": define_record(_DecisionTree, "is_classifier params"),
}
# These contain the user's objects, so only a pickle has them. As records they keep the import
# paths of their classes out of it.
PICKLE_RECORDS = RECORDS | {
    "inverse_link": define_record(links.InverseLink, "function"),
    "estimator_ensemble": define_record(EstimatorEnsemble, "groups init_scores"),
    "hypothesis": define_record(Hypothesis, "model values"),
    "base_estimator": define_record(FittedWeakLearner, "estimator classes is_graded"),
}
# The fitted attributes other than the trees, link and target, by their key under "notes" in a file.
METADATA_ATTRIBUTES = {
    "n_rounds": "n_iter_",
    "history": "evals_result_",
    "summary": "_summary",
    "learning_rate": "_learning_rate",
    "choices": "params_",
    "report": "fit_report_",
    "continuation": "_continuation",
    "spread": "_spread",
    "objective": "objective_",
    "feature_name": "_feature_name",
    "algorithm": "_algorithm",
    "round_weights": "estimator_weights_",
    "round_errors": "estimator_errors_",
    "averaged": "_is_averaged",
    "has_covers": "_has_covers",
    "parallel_trees": "_n_parallel_trees",
}
FITTED_ATTRIBUTES = "_ensemble", "_link", "_target", *METADATA_ATTRIBUTES.values()


class SavedState(NamedTuple):
    """The class name, constructor parameters and fitted attributes of an estimator."""

    class_name: str
    params: dict[str, Any]
    attributes: dict[str, Any]  # keyed by the names in `FITTED_ATTRIBUTES`


def encode_model_file(saved: SavedState) -> bytes:
    """Return the bytes of the model file for `saved`.

    Raise `TypeError` if prediction requires an object that is not data. Any other such object is
    replaced by `NotSaved`.
    """

    def raise_unsupported(value: Any) -> Any:
        raise TypeError(
            f"A model file holds only data, but this model predicts with {reprlib.repr(value)}. "
            "Use pickle."
        )

    def fallback_encoder(value: Any) -> Any:
        if type(value) in (DecisionTreeClassifier, DecisionTreeRegressor):
            return _DecisionTree(isinstance(value, DecisionTreeClassifier), value.get_params())
        if isinstance(value, Mapping):
            return dict(value)
        if not isinstance(value, type) and hasattr(value, "to_list"):  # a pandas or polars column
            return value.to_list()
        return NotSaved(getattr(value, "__name__", type(value).__name__))

    ensemble, attributes = saved.attributes["_ensemble"], saved.attributes
    if not isinstance(ensemble, FittedTrees):
        raise_unsupported(ensemble.estimators[0])
    pack(
        [ensemble.input_spec, attributes["_link"], attributes["_target"]],
        RECORDS,
        raise_unsupported,
    )
    return _encode_state(saved, RECORDS, fallback_encoder)


def encode_pickle_state(saved: SavedState) -> tuple[bytes, list[Any]]:
    """Return the encoded bytes of `saved`, and the objects that must be pickled separately."""
    objects: list[Any] = []

    def fallback_encoder(value: Any) -> _PickledReference:
        objects.append(value)
        return _PickledReference(len(objects) - 1)

    return _encode_state(saved, PICKLE_RECORDS, fallback_encoder), objects


def _encode_state(
    saved: SavedState, records: Records, fallback_encoder: Callable[[Any], Any]
) -> bytes:
    attributes, ensemble = saved.attributes, saved.attributes["_ensemble"]
    content: dict[str, Any] = {"class": saved.class_name, "params": saved.params}
    if isinstance(ensemble, FittedTrees):
        content |= {"layout": ensemble.input_spec, "model": ensemble.predictor.model}
    else:
        content["estimators"] = ensemble
    content |= {
        "link": attributes["_link"],
        "target": attributes["_target"],
        "notes": {
            name: attributes[attribute]
            for name, attribute in METADATA_ATTRIBUTES.items()
            if attribute in attributes
        },
    }
    return container.write_container(
        container.MODEL_MAGIC, pack(content, records, fallback_encoder)
    )


def decode_saved_state(data: bytes, name: str, objects: Sequence[Any] = ()) -> SavedState:
    """Decode and validate `data`, which error messages refer to as `name`.

    `objects` are the separately pickled objects that `encode_pickle_state` returned.
    """
    content = container.read_container(container.MODEL_MAGIC, data, name)
    records = (PICKLE_RECORDS if objects else RECORDS) | {
        "pickled": RECORDS["pickled"]._replace(
            constructor=lambda object_index: objects[object_index]
        ),
        "decision_tree": RECORDS["decision_tree"]._replace(constructor=_create_decision_tree),
    }
    with wrap_content_errors(name):
        fields = unpack(content, records)
        attributes = {METADATA_ATTRIBUTES[key]: value for key, value in fields["notes"].items()}
        attributes |= {"_link": fields["link"], "_target": fields["target"]}
        require(attributes["n_iter_"] > 0, "n_rounds must be positive")
        ensemble = fields.get("estimators")
        if not isinstance(ensemble, EstimatorEnsemble):
            ensemble = _create_tree_ensemble(fields["layout"], fields["model"], attributes)
        return SavedState(fields["class"], fields["params"], attributes | {"_ensemble": ensemble})


def _create_tree_ensemble(
    input_spec: InputSpec, model: TreeEnsemble, attributes: dict[str, Any]
) -> FittedTrees:
    """Validate `model` against `input_spec` and the other fitted `attributes`, and compile it."""
    check_model(model)
    _check_input_spec(input_spec, model)
    _check_outputs(attributes["_link"], attributes["_target"], len(model.baseline))
    if attributes.get("_spread") is not None:
        check_conformal_model(attributes["_spread"], model)
    return FittedTrees(input_spec, Predictor(model))


def _create_decision_tree(is_classifier: bool, params: dict[str, Any]) -> Any:
    """Create an unfitted tree. Ignore `params` that the installed scikit-learn does not have."""
    tree = DecisionTreeClassifier() if is_classifier else DecisionTreeRegressor()
    return tree.set_params(**{key: params[key] for key in tree.get_params() if key in params})


def _check_input_spec(input_spec: InputSpec, model: TreeEnsemble) -> None:
    """Raise `ValueError` unless `input_spec` is consistent with the columns of `model`."""
    schema = input_spec.schema
    require(
        np.array_equal(schema.category_counts, model.category_counts),
        "the category counts of the schema and the model differ",
    )
    require(
        len(schema.kinds) == len(schema.categories) > 0,
        "schema.kinds must have one entry per column",
    )
    require(
        set(schema.kinds) <= set(get_args(ColumnKind.__value__)),
        "schema.kinds contains an unknown column kind",
    )
    require(
        schema.names is None or len(schema.names) == schema.n_features,
        "schema.names must have one entry per column",
    )
    require(
        input_spec.offset_width in (0, 1, len(model.baseline)),
        f"offset_width={input_spec.offset_width} must be 0, 1 or the number of outputs",
    )
    for column in filter(None, (input_spec.exposure, input_spec.qid)):
        require(
            0 <= column.position < schema.n_features,
            f"the {column.parameter} column index {column.position} is out of range",
        )
    if (imported_spec := input_spec.imported_spec) is not None:
        require_array(imported_spec.init_score, float, model.baseline.shape, "start")
        columns = np.flatnonzero(model.category_counts >= 0).tolist()
        require(
            sorted(imported_spec.codes) == columns,
            "codes must have one entry per categorical column",
        )
        for position, codes in imported_spec.codes.items():
            require_array(codes, np.int64, (model.category_counts[position],), f"codes[{position}]")
        require(
            all(0 <= index < schema.n_features for index in imported_spec.category_columns),
            "the column index of a category list is out of range",
        )


def _check_outputs(link: Any, target: TargetSpec, n_outputs: int) -> None:
    """Raise `ValueError` unless `link` and `target` are consistent with `n_outputs`."""
    link_classes = [record.constructor for record in LINK_RECORDS.values()]
    require(
        type(link) in (*link_classes, links.InverseLink),
        f"{type(link).__name__} is not a link type",
    )
    if isinstance(link, links.Median):
        require_array(link.weights, float, (n_outputs,), "the median weights")
        require(np.isfinite(link.weights), "the median weights must be finite")
    if isinstance(link, links.SortedQuantiles):
        require(
            len(link.quantiles) == n_outputs,
            f"the link has {len(link.quantiles)} quantiles; expected {n_outputs}",
        )
    if target.mark_type is not None and target.mark_type.kind not in "biuf":
        raise ValueError(f"mark_type is {target.mark_type}; expected a numeric dtype.")
    if target.classes is not None:
        require(
            target.classes.ndim == 1 and len(target.classes) > 1,
            "classes must be a 1-D array of at least 2 labels",
        )
        # An imported binary classifier may have one output for each class.
        counts = target.n_outputs, len(target.classes)
        require(
            n_outputs in counts,
            f"n_outputs={n_outputs} does not match {len(target.classes)} classes",
        )
