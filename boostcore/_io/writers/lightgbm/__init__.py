"""Writes a model in LightGBM's text format."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._io.writers.lightgbm.categories import CategoryMapper
from boostcore._io.writers.lightgbm.trees import format_fields, format_trees
from boostcore._io.writers.source import MAX_BYTES, ExportSource
from boostcore._model import links
from boostcore._runtime.warnings import warn

# LightGBM splits names at spaces and lines at "=", and copies names into JSON unescaped.
INVALID_NAME_PATTERN = re.compile(r'[\s\x00-\x1f\ud800-\udfff",:=\\\[\]{}]|^$')


def serialize_lightgbm(source: ExportSource, missing_level: Any) -> bytes:
    _check_supported_inputs(source)
    model, objective = source.model, _format_objective(source)
    if isinstance(source.link, links.ScaledSoftmax) and len(model.baseline) > 1:
        # LightGBM's softmax has no temperature, so scale the leaf values.
        inverse_temperature = source.link.inverse_temperature
        model = replace(
            model,
            baseline=model.baseline * inverse_temperature,
            value=model.value * inverse_temperature,
        )
    categories = CategoryMapper(source, missing_level)

    trees, n_bytes = [], 0
    for index, text in enumerate(format_trees(replace(source, model=model), categories)):
        trees.append(f"Tree={index}\n{text}\n\n".encode())
        n_bytes += len(trees[-1])
        if n_bytes > MAX_BYTES:
            raise ValueError("This model would be over 2 GB in LightGBM's format. Use to_onnx.")
    header = format_fields(
        version="v4",
        num_class=len(model.baseline),
        num_tree_per_iteration=len(model.baseline),
        label_index=0,
        max_feature_idx=len(model.category_counts) - 1,
        objective=objective,
        feature_names=_sanitize_feature_names(source),
        feature_infos=[
            categories.format_feature_info(column) for column in range(len(model.category_counts))
        ],
        tree_sizes=[len(tree) for tree in trees],
    )
    footer = f"end of trees\n\npandas_categorical:{json.dumps(categories.pandas_categories)}\n"
    return b"".join([f"tree\n{header}\n".encode(), *trees, footer.encode()])


def _check_supported_inputs(source: ExportSource) -> None:
    """Raise `ValueError` if the model needs more than the unmodified columns of X."""

    def format_groups(groups: Iterable[tuple[int, ...]]) -> str:
        first, *others = groups
        more = f", and {len(others)} more" if others else ""
        return f"({' with '.join(map(source.format_column, first))}{more})"

    model, causes, remedies = source.model, [], []
    if model.pairs:
        causes.append(f"pairs of columns {format_groups(pair.columns for pair in model.pairs)}")
        remedies.append("column_pairs=0")
    combined = [
        encoding.columns for encoding in model.target_encodings if encoding.keys is not None
    ]
    if combined:
        causes.append(f"combinations of categories {format_groups(combined)}")
        remedies.append("max_combined_columns=1 (max_ctr_complexity=1 in the CatBoost classes)")
    if source.exposure is not None:
        causes.append(f"exposure (the column {source.format_column(source.exposure)})")
    if source.offset_width:
        causes.append("offset")
    if source.missing is not None and not np.isnan(source.missing):
        causes.append(f"missing={source.missing!r}")
    if causes:
        refit = f", or fit with {' and '.join(remedies)}" if len(remedies) == len(causes) else ""
        raise ValueError(
            f"LightGBM's format cannot express this model's {' or '.join(causes)}. "
            f"Use to_onnx{refit}."
        )


def _format_objective(source: ExportSource) -> str:
    """Return the `objective` line whose inverse link equals `source.link`."""
    n_outputs = len(source.model.baseline)
    match source.link, n_outputs:
        case links.Identity(), 1:
            return "lambdarank" if source.is_ranked else "regression"
        case links.Identity(), _:
            return "custom"
        case links.Exp(), 1:
            return "poisson"
        case links.Sigmoid(), 1:
            return "cross_entropy"
        case links.Sigmoid(), _:
            return f"multiclassova num_class:{n_outputs} sigmoid:1"
        case links.ScaledSigmoid(inverse_temperature) | links.ScaledSoftmax(inverse_temperature), 1:
            return f"binary sigmoid:{inverse_temperature}"
        case links.ScaledSigmoid(inverse_temperature), _:
            return f"multiclassova num_class:{n_outputs} sigmoid:{inverse_temperature}"
        case links.Softplus(), 1:
            return "cross_entropy_lambda"
        case links.SignedSquare(), 1:
            return "regression sqrt"
        case links.Softmax(), 1:
            return "binary sigmoid:1"
        case links.Softmax() | links.ScaledSoftmax(), _:
            return f"multiclass num_class:{n_outputs}"
        case links.Exp(), _:
            unsupported = "a log link on several targets. Use to_onnx"
        case links.Expm1(), _:
            unsupported = "the log1p link of reg:squaredlog1perror. Use to_onnx"
        case links.SortedQuantiles(), _:
            unsupported = "quantiles that are sorted so as not to cross. Use to_onnx"
        case links.Step(), _:
            unsupported = "the step from 0 to 1 of a hinge loss. Use to_onnx"
        case links.Median(), _:
            unsupported = "a weighted median of trees. Use to_onnx"
        case _:
            unsupported = "the inverse link of your loss, which is Python code"
    raise ValueError(f"LightGBM has no objective for {unsupported}.")


def _sanitize_feature_names(source: ExportSource) -> list[str]:
    """Return unique column names that LightGBM can parse, and warn about any change."""
    if source.names is None:
        return [f"Column_{column}" for column in range(source.schema.n_features)]
    input_names = [str(name) for name in source.names]
    reserved, names, changes = set(input_names), dict[str, None](), []
    for old in input_names:
        new = INVALID_NAME_PATTERN.sub("_", old)
        while new in names or (new != old and new in reserved):
            new += "_"
        names[new] = None
        if new != old:
            changes.append(f"{old!r} as {new!r}")
    if changes:
        warn(f"LightGBM cannot hold every column name, so the file has {', '.join(changes)}.")
    return list(names)
