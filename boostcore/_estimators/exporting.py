"""Estimator methods that export a fitted model to another library's format."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from boostcore._estimators.data import TargetSpec
from boostcore._estimators.fitted_ensembles import EstimatorEnsemble, FittedTrees
from boostcore._io.container import write_atomically
from boostcore._io.writers.lightgbm import serialize_lightgbm
from boostcore._io.writers.source import ExportSource
from boostcore._model.links import Link


class ExportMixin(ABC):
    _ensemble: FittedTrees | EstimatorEnsemble
    _link: Link
    _target: TargetSpec

    @abstractmethod
    def _check_fitted(self) -> None: ...

    @abstractmethod
    def _get_input_feature_names(self) -> Sequence[Hashable] | None: ...

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write to `path` an ONNX graph that maps the raw input columns to the predictions.

        `docs/exporting.md` describes the graph's inputs.
        """
        source = self._create_export_source()
        from boostcore._io.writers.onnx import serialize_onnx  # needs the optional onnx package

        write_atomically(path, serialize_onnx(source))

    def to_lightgbm(self, path: str | os.PathLike[str], *, missing_level: Any = None) -> None:
        """Write to `path` a text model that LightGBM and treelite can load.

        LightGBM treats a missing categorical value as an unseen category. A model that
        distinguishes the two requires `missing_level`: a new category with which you fill the
        missing values before predicting with LightGBM.
        """
        write_atomically(path, serialize_lightgbm(self._create_export_source(), missing_level))

    def _create_export_source(self) -> ExportSource:
        self._check_fitted()
        ensemble, target = self._ensemble, self._target
        if isinstance(ensemble, EstimatorEnsemble):
            raise ValueError(
                "Only boostcore's own trees can be exported, but the weak learner is "
                f"{ensemble.estimators[0]!r}."
            )
        input_spec = ensemble.input_spec
        return ExportSource(
            model=ensemble.predictor.model.drop_unused_features(),
            link=self._link,
            schema=input_spec.schema,
            names=self._get_input_feature_names(),
            imported_spec=input_spec.imported_spec,
            missing=input_spec.missing,
            exposure=input_spec.exposure.position if input_spec.exposure else None,
            offset_width=input_spec.offset_width,
            classes=target.classes,
            mark_type=target.mark_type,
            is_ranked=target.is_ranked,
        )
