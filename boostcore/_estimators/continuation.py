"""Checks that an `init_model` supports continued training, and extends it to the new data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from boostcore._boosting.config import BoosterConfig
from boostcore._estimators.arguments import FitArguments
from boostcore._estimators.data import TargetSpec, ValidatedData, encode_dataset, prefix_errors
from boostcore._estimators.fitted_ensembles import FittedTrees
from boostcore._estimators.schema_extension import extend_model_inputs
from boostcore._inputs import MAX_CATEGORIES, check_weights
from boostcore._model.links import Identity, InverseLink, Link, SortedQuantiles
from boostcore._model.predictor import Predictor
from boostcore._runtime.thread_pool import ThreadPool


class InitModel(NamedTuple):
    """An immutable snapshot of the model that training continues from."""

    name: str  # the argument name, for error messages
    ensemble: FittedTrees
    link: Link
    target: TargetSpec
    continuation: Mapping[str, Any]  # from a native estimator, and otherwise empty

    def extend_schema(self, arguments: FitArguments) -> "InitModel":
        """Return an equivalent model whose schema includes the new training data's categories."""
        input_spec = self.ensemble.input_spec
        predictor = self.ensemble.predictor
        (X, name) = arguments.train.X
        assert arguments.columns is not None
        weights = check_weights(*arguments.train.weights)
        with prefix_errors(name):
            input_spec, model = extend_model_inputs(
                input_spec, predictor.model, X, arguments.columns, weights
            )
        predictor = predictor if model is predictor.model else Predictor(model)
        return self._replace(ensemble=FittedTrees(input_spec, predictor))

    def check_data(self, arguments: FitArguments) -> ValidatedData:
        """Encode the datasets of `arguments` with the model's columns, categories and classes."""
        input_spec = self.ensemble.input_spec
        assert arguments.columns is not None
        input_spec.check_compatible(arguments.train.X.value, arguments.columns, self.name)
        if input_spec.imported_spec is not None and arguments.train.offset.value is not None:
            input_spec = replace(input_spec, offset_width=len(input_spec.imported_spec.init_score))
        train = encode_dataset(arguments.train, input_spec, self.target, self.name)
        return ValidatedData.from_train_set(input_spec, self.target, train, arguments.validation)

    def check_link(self, link: Link, n_outputs: int) -> None:
        """Raise unless `link` and `n_outputs` match the model's. The objective may differ."""
        n_init_outputs = len(self.ensemble.predictor.model.baseline)
        if n_outputs != n_init_outputs:
            raise ValueError(
                f"{self.name} has {n_init_outputs} output(s), but the loss has {n_outputs}."
            )
        if (
            isinstance(link, SortedQuantiles)
            and self.link == Identity()
            and self.ensemble.input_spec.imported_spec
        ):
            return  # XGBoost before 3.4 left its quantiles unsorted
        if link != self.link and not _are_numerically_equal(link, self.link, n_outputs):
            raise ValueError(
                f"{self.name} was fitted under a loss with another link, so its raw scores are on "
                "a different scale. Use the same loss."
            )

    def check_config(self, config: BoosterConfig) -> None:
        """Raise if the model's trees are incompatible with `config`."""
        model = self.ensemble.predictor.model
        if len(model.baseline) > 1 and config.has_multi_output_trees != (
            model.trees_per_round == 1
        ):
            raise ValueError(
                f"{self.name} cannot be continued by this estimator: one uses a tree per output, "
                "and the other uses one tree for all outputs."
            )
        if config.encoding is None and model.category_counts.max() > MAX_CATEGORIES:
            raise ValueError(
                f"{self.name} has a column with more than {MAX_CATEGORIES} categories, which "
                "requires target encoding."
            )
        for column, direction in config.constraints.monotone_constraints.items():
            if model.monotone_constraints[column] != direction:
                raise ValueError(
                    f"monotone_constraints cannot hold for column {column}, since {self.name} was "
                    "fitted without that constraint."
                )


def _are_numerically_equal(a: Link, b: Link, n_outputs: int) -> bool:
    """Compare custom links by value, since the bound methods of cloned losses compare unequal."""
    probe = np.linspace(-1, 2, 3 * n_outputs).reshape(n_outputs, 3)
    return (
        isinstance(a, InverseLink)
        and isinstance(b, InverseLink)
        and np.array_equal(
            a.transform_scores(probe, ThreadPool(1)), b.transform_scores(probe, ThreadPool(1))
        )
    )
