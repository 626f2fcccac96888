"""The state of a fitted estimator that the writers read."""

import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boostcore._inputs import Schema
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._model.ensemble import TreeEnsemble
from boostcore._model.links import Link
from boostcore._runtime.typing import Array

MAX_BYTES = 2**31 - 1  # of a file in either format


@dataclass(frozen=True, eq=False, kw_only=True)
class ExportSource:
    model: TreeEnsemble
    link: Link
    schema: Schema
    names: Sequence[Hashable] | None  # from the schema, or passed to `fit`
    imported_spec: ImportedInputSpec | None  # of an imported model
    missing: float | None  # marks missing values in numerical columns
    exposure: int | None  # index of the exposure column
    offset_width: int
    classes: Array | None
    mark_type: np.dtype[Any] | None  # of a multilabel target
    is_ranked: bool

    def format_column(self, column: int) -> str:
        """Return the name or index of `column` for an error message."""
        return repr(column if self.names is None else self.names[column])

    def list_decomposed_forms(self, column: int) -> dict[str, int]:
        """Map the NFD form of each category that has one to its code. No format normalizes text."""
        if not (self.schema.normalizes_unicode and self.schema.kinds[column] == "text"):
            return {}
        return {
            decomposed: code
            for code, category in enumerate(self.schema.categories[column] or ())
            if (decomposed := unicodedata.normalize("NFD", category)) != category
        }
