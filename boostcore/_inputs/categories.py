"""Encode a categorical column of new data, and warn if no value matches a training category."""

import reprlib
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from boostcore._inputs.category_codes import encode_categories, index_categories
from boostcore._inputs.columns import N_PROBE_ROWS
from boostcore._runtime.typing import Array
from boostcore._runtime.warnings import warn

MIN_UNSEEN_ROWS = 30  # fewer rows can plausibly hold only new ids
EXAMPLE_COUNT = 3


class CategoryEncoder:
    """Encodes one column of new data by its `categories`."""

    def __init__(self, categories: tuple[Any, ...]) -> None:
        self.index = index_categories(categories)

    def encode(self, values: Array, codes: Array, label: str) -> Array:
        """Return `encode_levels(values, codes)`, with a warning if all rows are unseen."""
        encoded, unseen_code = encode_categories(values, codes, self.index), len(self.index)
        if (encoded[:N_PROBE_ROWS] < unseen_code).any() or (encoded < unseen_code).any():
            return encoded
        if self.index and len(unseen_codes := codes[encoded == unseen_code]):
            self._warn_unseen(values[np.unique(unseen_codes)].tolist(), len(unseen_codes), label)
        return encoded

    def find_case_variant(self, value: Any) -> str | None:
        """Return the category that differs from the unseen `value` only in letter case."""
        return self._by_casefold.get(value.casefold()) if isinstance(value, str) else None

    @cached_property
    def _by_casefold(self) -> dict[str, str]:
        """Map casefolded to original categories; empty if case is significant, as in base64."""
        by_casefold = {each.casefold(): each for each in self.index if isinstance(each, str)}
        return by_casefold if len(by_casefold) == len(self.index) else {}

    def _warn_unseen(self, values: list[Any], row_count: int, label: str) -> None:
        value = next(filter(self.find_case_variant, values), None)
        if value is not None:
            cause = f"{value!r} differs from {self.find_case_variant(value)!r} only in letter case"
        # A single value is one new id, and values that rarely repeat are row ids.
        elif row_count >= MIN_UNSEEN_ROWS and 1 < len(values) <= row_count // 2:
            cause = f"it has {_format_examples(values)}, and fit had {_format_examples(self.index)}"
        else:
            return
        warn(
            f"{label} has only categories that were unseen or rare at fit, so the model cannot "
            f"use it: {cause}. Check that the column is spelled and coded as it was at fit."
        )


def _format_examples(values: Collection[Any]) -> str:
    examples = (value for value, _ in zip(values, range(EXAMPLE_COUNT), strict=False))
    return ", ".join(map(reprlib.repr, examples)) + ", ..." * (len(values) > EXAMPLE_COUNT)
