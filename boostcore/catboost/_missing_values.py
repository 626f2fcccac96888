"""CatBoost's `nan_mode`, which applies to the numerical columns of the training data."""

import numpy as np
from scipy.sparse import issparse

from boostcore._estimators.data import ValidatedData
from boostcore._estimators.params import ParamReader


def check_nan_mode(params: ParamReader, data: ValidatedData) -> None:
    """Reject missing values under "Forbidden", and warn that "Min" and "Max" do not order them."""
    mode = params.get_choice("nan_mode", [None, "Min", "Max", "Forbidden"])
    column_index = _find_column_with_nan(data) if mode else None
    if column_index is None:
        return
    if mode == "Forbidden":
        names = data.required_input_spec.schema.names
        column = column_index if names is None else names[column_index]
        raise ValueError(f"Column {column!r} of X has missing values, but nan_mode='Forbidden'.")
    params.warn_ignored("nan_mode", "each split learns the side of the missing values")


def _find_column_with_nan(data: ValidatedData) -> int | None:
    # The maximum propagates NaN, without a mask of the size of X.
    maxima = [block.max(axis=0) for block in data.train.X]
    has_nan = np.isnan(
        np.hstack([row.toarray().ravel() if issparse(row) else row for row in maxima])
    )
    indices = np.flatnonzero(has_nan & (data.required_input_spec.schema.category_counts < 0))
    return int(indices[0]) if len(indices) else None
