"""Load a model file of any estimator class."""

import os
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from boostcore._estimators.base import Estimator
from boostcore._estimators.importing import convert_imported_model
from boostcore._estimators.saving import decode_saved_state, get_loadable_classes
from boostcore._io import container
from boostcore._io.other_formats import identify_format
from boostcore._io.readers import read_imported_model
from boostcore._io.values import require, wrap_content_errors


def load(path: str | os.PathLike[str]) -> Any:
    """Load an estimator that `save` wrote, or a model that LightGBM or XGBoost wrote.

    The file is validated completely, and no code in it is executed.

    Parameters
    ----------
    path : str or path-like
        A boostcore model file, a LightGBM text model, or an XGBoost JSON or UBJSON model.

    Returns
    -------
    estimator : object
        A fitted estimator of the class that the file specifies.
    """
    return load_for_estimator(None, path)


def load_for_estimator(receiver: Estimator | None, path: str | os.PathLike[str]) -> Any:
    """Load `path`. Parameters that an imported file omits come from a `receiver` of its class."""
    name, data = repr(os.fspath(path)), Path(path).read_bytes()
    imported = read_imported_model(data, name)
    if imported is None and not container.MODEL_MAGIC.startswith(
        data[: len(container.MODEL_MAGIC)] or b"?"
    ):
        if other_format := identify_format(data):
            raise ValueError(
                f"{name} is {other_format}, which cannot be imported. load reads LightGBM's text "
                "format and XGBoost's JSON and UBJSON, as their save_model writes them."
            )
        raise ValueError(
            f"{name} is not a boostcore model file, a LightGBM text model, or an XGBoost JSON or "
            "UBJSON model written by save_model."
        )
    saved = (
        decode_saved_state(data, name)
        if imported is None
        else convert_imported_model(imported, receiver)
    )
    with wrap_content_errors(name):
        estimator = get_loadable_classes()[saved.class_name](**saved.params)
        has_classes = saved.attributes["_target"].classes is not None
        require(
            is_classifier(estimator) == has_classes,
            f"target.classes does not match the estimator class {saved.class_name}",
        )
    estimator._replace_fitted_state(saved.attributes)
    return estimator
