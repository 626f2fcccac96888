"""Fitted ensembles, which map the input X to raw scores of shape (n_outputs, n_rows)."""

import functools
import importlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.tree import BaseDecisionTree

from boostcore._adaboost.weak_learners import Hypothesis
from boostcore._estimators.data import make_indexable
from boostcore._inputs import SmallBatchEncoder, normalize_row
from boostcore._inputs.input_spec import InputSpec
from boostcore._inputs.sizes import check_size
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._model.predictor import Predictor
from boostcore._model.structure import get_tree_indices
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import SERIAL_POOL, create_thread_pool
from boostcore._runtime.typing import Array, Floats, Integers

OutputTransform = Callable[[Floats, ThreadPool], Array]  # maps raw scores to a result per row

SCORES_PER_THREAD = 2**17  # multiple outputs are transformed in row windows that fit the cache
MIN_ROWS_PER_THREAD = 2048


@dataclass(frozen=True, eq=False)
class FittedTrees:
    """Compiled trees, with the `InputSpec` that encodes X for them."""

    input_spec: InputSpec
    predictor: Predictor

    def accepts_offset(self, offset: Any) -> bool:
        return self.input_spec.accepts_offset(offset)

    @property
    def n_features(self) -> int:
        return self.input_spec.schema.n_features

    @property
    def names(self) -> Sequence[Hashable] | None:
        return self.input_spec.schema.names

    @property
    def n_estimators(self) -> int:
        return self.predictor.model.n_trees

    def compute_importances(self, estimator_weights: Floats) -> Floats:
        """Distribute each tree's weight over the columns in proportion to its split gains."""
        model = self.predictor.model
        trees = get_tree_indices(model)
        gains = np.maximum(model.gain, np.finfo(float).tiny)
        split_importances = gains / np.bincount(trees, gains)[trees] * estimator_weights[trees]
        return model.sum_by_column(split_importances)

    def slice_rounds(self, first_round: int, stop_round: int, *, has_baseline: bool = True) -> Self:
        """Return rounds `first_round:stop_round`, with a zero baseline unless `has_baseline`."""
        if (first_round, stop_round) == (0, self.predictor.model.n_rounds):
            return self
        model = self.predictor.model.slice_rounds(first_round, stop_round)
        model = replace(model, baseline=model.baseline * has_baseline)
        return replace(self, predictor=Predictor(model))

    def predict_small_batch(self, X: Any, transform: OutputTransform, offset: Any) -> Array | None:
        """Predict on the fast path, or return None if X is not a small batch that it supports."""
        codes = self._small_batch_encoder.read(X)
        return None if codes is None else self._predict_codes(codes, transform, offset)

    def predict_one(self, row: Any, transform: OutputTransform, offset: Any) -> Array:
        """Return the result of `predict` for a table that contains only `row`."""
        row = normalize_row(row, self.input_spec.schema.names is not None)
        if (codes := self._small_batch_encoder.read_row(row)) is None:
            return self.predict(self._small_batch_encoder.create_table(row), transform, 1, offset)
        return self._predict_codes(codes, transform, offset)

    def _predict_codes(self, codes: Floats, transform: OutputTransform, offset: Any) -> Array:
        scores = self.predictor.predict_small_batch(codes)
        if (offsets := self.input_spec.compute_small_batch_offsets(codes, offset)) is not None:
            scores += offsets
        return transform(scores, SERIAL_POOL)

    @functools.cached_property
    def _small_batch_encoder(self) -> SmallBatchEncoder:
        return self.input_spec.create_small_batch_encoder()

    def predict(
        self, X: Any, transform: OutputTransform, n_jobs: int | None, offset: Any = None
    ) -> Array:
        table, n_outputs = self.create_column_view(X), len(self.predictor.model.baseline)
        offsets = self.input_spec.compute_score_offsets(X, table.n_rows, offset)

        def predict_rows(rows: range, pool: ThreadPool) -> Array:
            scores = self.predictor.predict_scores(table, pool, rows)
            if offsets is not None:
                scores += offsets[:, rows.start : rows.stop]
            return transform(scores, pool)

        with create_thread_pool(self.predictor.cycles_per_row * table.n_rows, n_jobs) as pool:
            rows = range(table.n_rows)
            size = pool.size * max(SCORES_PER_THREAD // n_outputs, MIN_ROWS_PER_THREAD)
            if n_outputs == 1 or table.n_rows <= size:
                return predict_rows(rows, pool)
            return np.concatenate([predict_rows(rows[i : i + size], pool) for i in rows[::size]])

    def predict_staged_scores(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        table = self.create_column_view(X)
        offsets = self.input_spec.compute_score_offsets(X, table.n_rows, offset)
        stages = self.predictor.predict_staged_scores(table)
        return stages if offsets is None else (scores + offsets for scores in stages)

    def predict_leaves(self, X: Any, n_jobs: int | None) -> Integers:
        table = self.create_column_view(X)
        with create_thread_pool(self.predictor.cycles_per_row * table.n_rows, n_jobs) as pool:
            return self.predictor.predict_leaves(table, pool)

    def predict_abs_scores(self, X: Any, n_jobs: int | None) -> Floats:
        """Return the sum of the absolute leaf values, of shape (n_outputs, n_rows)."""
        model = self.predictor.model
        model = replace(model, baseline=np.zeros_like(model.baseline), value=np.abs(model.value))
        absolute = replace(self, predictor=Predictor(model))
        return absolute.predict(X, transpose_scores, n_jobs).T

    def create_column_view(self, X: Any) -> ColumnView:
        """Validate and encode X, and append the derived columns."""
        check_size(X)
        return self.predictor.add_derived_columns(self.input_spec.create_column_view(X))


@dataclass(frozen=True, eq=False)
class EstimatorEnsemble:
    """scikit-learn weak learners. The scores are the sum of each group's stacked outputs."""

    groups: list[list[Hypothesis]]
    init_scores: Floats | None = None  # for each output

    def accepts_offset(self, offset: Any) -> bool:
        return False

    @property
    def estimators(self) -> list[Any]:
        return [learner.estimator for hypotheses in self.groups for learner, _ in hypotheses]

    @property
    def n_features(self) -> int:
        return int(self.estimators[0].n_features_in_)

    @property
    def names(self) -> Sequence[Hashable] | None:
        return getattr(self.estimators[0], "feature_names_in_", None)

    @property
    def n_estimators(self) -> int:
        return len(self.estimators)

    def compute_importances(self, estimator_weights: Floats) -> Floats:
        totals = np.zeros(self.n_features)
        for weight, estimator in zip(estimator_weights, self.estimators, strict=True):
            if not isinstance(estimator, DummyClassifier):
                totals += weight * estimator.feature_importances_
        return totals

    def predict(
        self, X: Any, transform: OutputTransform, n_jobs: int | None, offset: None = None
    ) -> Array:
        return transform(
            self._add_init_scores(functools.reduce(np.add, self._compute_outputs(X))), ThreadPool(1)
        )

    def predict_small_batch(self, X: Any, transform: OutputTransform, offset: Any) -> None:
        """Return None: the weak learners validate X themselves, so there is no fast path."""

    def predict_one(self, row: Any, transform: OutputTransform, offset: Any) -> Array:
        names = self.names
        row = normalize_row(row, names is not None)
        if names is None:
            return self.predict([row], transform, 1)
        if isinstance(row, dict):
            if missing_names := [name for name in names if name not in row]:
                raise ValueError(f"X lacks columns that it had at fit: {missing_names}.")
            row = [row[name] for name in names]
        pd = importlib.import_module("pandas")
        return self.predict(pd.DataFrame([row], columns=names), transform, 1)

    def predict_staged_scores(self, X: Any, offset: None = None) -> Iterator[Floats]:
        stages = itertools.accumulate(self._compute_outputs(X))
        return (self._add_init_scores(scores.copy()) for scores in stages)

    def predict_leaves(self, X: Any, n_jobs: int | None) -> Integers:
        X, n_rows = make_indexable(X)
        leaves = np.zeros((n_rows, self.n_estimators), np.intp)
        for index, estimator in enumerate(self.estimators):
            if isinstance(estimator, BaseDecisionTree):
                leaves[:, index] = estimator.apply(X)
            elif not isinstance(estimator, DummyClassifier):
                raise TypeError(f"apply needs trees, but the weak learner is {estimator!r}.")
        return leaves

    def predict_abs_scores(self, X: Any, n_jobs: int | None) -> Floats:
        return functools.reduce(np.add, map(np.abs, self._compute_outputs(X)))

    def _add_init_scores(self, scores: Floats) -> Floats:
        return scores if self.init_scores is None else scores + self.init_scores[:, np.newaxis]

    def _compute_outputs(self, X: Any) -> Iterator[Floats]:
        X, _ = make_indexable(X)
        for hypotheses in self.groups:
            yield np.vstack([learner.compute_outputs(values, X) for learner, values in hypotheses])


def transpose_scores(scores: Floats, _pool: ThreadPool) -> Floats:
    return np.ascontiguousarray(scores.T)


def to_raw_scores(scores: Floats, pool: ThreadPool) -> Floats:
    """Return `scores` with shape (n_rows,) for one output, else (n_rows, n_outputs)."""
    return scores.ravel() if len(scores) == 1 else transpose_scores(scores, pool)
