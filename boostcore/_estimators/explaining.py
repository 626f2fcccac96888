"""Computes the SHAP values of a fitted ensemble for the input X."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from boostcore._estimators.fitted_ensembles import EstimatorEnsemble, FittedTrees, transpose_scores
from boostcore._model.links import Link, Median
from boostcore._model.shap import get_explainer
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.typing import Floats


class ShapValues(NamedTuple):
    """SHAP values and base values. The last axis of both is the output, even for one output."""

    values: Floats
    base_values: Floats

    @classmethod
    def from_trees(
        cls,
        trees: FittedTrees,
        X: Any,
        n_jobs: int | None,
        offset: Any = None,
        background: Any = None,
        interactions: bool = False,
    ) -> Self:
        """Explain X. `offset` is added to the base value; an exposure column gets a SHAP value."""
        input_spec, explainer, table = (
            trees.input_spec,
            get_explainer(trees.predictor),
            trees.create_column_view(X),
        )
        offsets = replace(input_spec, exposure=None).compute_score_offsets(X, table.n_rows, offset)
        background_table, expected = None, explainer.expected_value
        if background is not None:
            try:
                background_table = trees.create_column_view(background)
                if not background_table.n_rows:
                    raise ValueError("It has no rows.")
                expected = trees.predict(background, transpose_scores, n_jobs).mean(axis=0)
            except (TypeError, ValueError) as error:
                raise type(error)(f"background must be a table like X. {error}") from error
        values = explainer.compute_values(table, background_table, interactions, n_jobs)
        if input_spec.exposure is not None:
            log_exposures = _compute_log_exposures(trees, X, table.n_rows)
            if background_table is not None:
                log_exposures -= _compute_log_exposures(
                    trees, background, background_table.n_rows
                ).mean()
            np.moveaxis(values, 0, -2)[(input_spec.exposure.position,) * (1 + interactions)] = (
                log_exposures
            )
        base_values = np.tile(expected, (table.n_rows, 1))
        return cls(values, base_values if offsets is None else base_values + offsets.T)

    def apply_affine(self, affine: Callable[[Floats], Floats]) -> Self:
        """Return the SHAP values of `affine`, a map from (n_outputs, n_rows) scores to rows."""
        n_outputs = self.values.shape[-1]
        corners = affine(np.eye(n_outputs, n_outputs + 1)).reshape(n_outputs + 1, n_outputs)
        if np.array_equal(corners, np.eye(n_outputs + 1, n_outputs)):
            return self
        matrix, shift = corners[:-1] - corners[-1], corners[-1]
        values, base_values = (np.einsum("...i,ij", array, matrix) for array in self)
        return self._replace(values=values, base_values=base_values + shift)

    def reorder_outputs(self, link: Link) -> Self:
        """Permute each row's outputs into the order in which `link` sorts its scores."""
        scores = self.base_values + self.values.sum(axis=tuple(range(1, self.values.ndim - 1)))
        ranks = np.tile(np.arange(scores.shape[1], dtype=float), (len(scores), 1))
        output_ranks = (
            link.transform_scores(ranks.T, ThreadPool(1)).astype(int).reshape(scores.shape)
        )
        order = np.take_along_axis(np.argsort(scores, axis=1, kind="stable"), output_ranks, axis=1)
        value_order = np.expand_dims(order, tuple(range(1, self.values.ndim - 1)))
        return self._replace(
            values=np.take_along_axis(self.values, value_order, axis=-1),
            base_values=np.take_along_axis(self.base_values, order, axis=-1),
        )

    def to_contributions(self) -> Floats:
        """Return the LightGBM and CatBoost layout: outputs on axis 1, base value last."""
        order = self.values.ndim - 2
        contributions = np.pad(np.moveaxis(self.values, -1, 1), [(0, 0), (0, 0), *order * [(0, 1)]])
        contributions.T[(-1,) * order] = self.base_values.T
        return contributions


def require_additive_trees(ensemble: FittedTrees | EstimatorEnsemble, link: Link) -> FittedTrees:
    """Return `ensemble` if its score is a sum of boostcore trees, else raise `TypeError`."""
    if isinstance(ensemble, EstimatorEnsemble):
        raise TypeError(
            f"explain needs boostcore's own trees, but the weak learner is "
            f"{ensemble.estimators[0]!r}. shap.Explainer takes any model's predict function."
        )
    if isinstance(link, Median):
        raise TypeError(
            "AdaBoost.R2 predicts a median of its trees, and TreeSHAP needs their sum. "
            "shap.Explainer takes any model's predict function."
        )
    return ensemble


def _compute_log_exposures(trees: FittedTrees, X: Any, n_rows: int) -> Floats:
    log_exposures = trees.input_spec.compute_score_offsets(X, n_rows, None)
    assert log_exposures is not None
    return log_exposures.T
