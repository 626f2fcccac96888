"""Target encodings: numerical features that are derived from categorical columns."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boostcore._data.binning import BinSpec
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.target_encoding import KeyIndex, TargetEncodingLookup
from boostcore._runtime.typing import Array, Integers

MAX_KEY = 2**62


class KeyComponent(NamedTuple):
    """One radix component of a combination key: a column's category code or numerical bin."""

    column: int
    bin_edges: int | tuple[float, ...]

    @property
    def n_codes(self) -> int:
        """The number of codes, including those for unseen categories and missing values."""
        return (self.bin_edges if isinstance(self.bin_edges, int) else len(self.bin_edges)) + 2


KeyComponents = tuple[KeyComponent, ...]
ComponentEncoder = Callable[[KeyComponent], Integers]  # returns a component's code for each row


def create_component_encoder(table: ColumnView) -> ComponentEncoder:
    return functools.cache(lambda component: _create_bin_mapper([component]).compute_bins(table, 0))


def _create_bin_mapper(components: Sequence[KeyComponent]) -> BinMapper:
    specs: list[BinSpec] = [
        spec if isinstance(spec, int) else np.array(spec, float) for _, spec in components
    ]
    return BinMapper([component.column for component in components], specs)


def fits_in_key(components: KeyComponents) -> bool:
    return math.prod(component.n_codes for component in components) <= MAX_KEY


def compute_combination_keys(components: KeyComponents, codes: ComponentEncoder) -> Integers:
    """Return each row's mixed-radix key, with the first component most significant."""
    keys = codes(components[0]).astype(np.int64)
    for component in components[1:]:
        keys *= component.n_codes
        keys += codes(component)
    return keys


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """Binned target statistics for each category, or each combination of several columns.

    `bins` has shape (n_groups, n_encoded_columns). With one component, the groups are its codes.
    With several, they are the `keys`, followed by one group for all unseen combinations.
    """

    components: KeyComponents
    keys: Integers | None
    bins: Array

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(component.column for component in self.components)

    @property
    def content(self) -> Hashable:
        """A hashable value that is equal for equal encodings."""
        return (
            self.components,
            None if self.keys is None else self.keys.tobytes(),
            self.bins.tobytes(),
        )

    @functools.cached_property
    def key_index(self) -> KeyIndex | None:
        return None if self.keys is None else KeyIndex(self.keys)


def create_encoding_lookup(encodings: Sequence[TargetEncoding]) -> TargetEncodingLookup:
    components = dict.fromkeys(
        component for encoding in encodings for component in encoding.components
    )
    feature_indices = {component: feature for feature, component in enumerate(components)}
    return TargetEncodingLookup(
        _create_bin_mapper(list(components)),
        [
            (
                [feature_indices[component] for component in encoding.components],
                encoding.key_index,
                encoding.bins,
            )
            for encoding in encodings
        ],
    )


def append_target_encodings(table: ColumnView, encodings: Sequence[TargetEncoding]) -> ColumnView:
    """Return `table` followed by the encoded columns of `encodings`."""
    return create_encoding_lookup(encodings).hstack(table) if encodings else table


def locate_encoded_column(
    encodings: Sequence[TargetEncoding], column_index: int
) -> tuple[TargetEncoding, int]:
    """Return the encoding that has `column_index`, and that column's index in its `bins`."""
    encoding_indices = get_encoding_indices(encodings)
    return encodings[encoding_indices[column_index]], column_index - int(
        encoding_indices.searchsorted(encoding_indices[column_index])
    )


def get_encoding_indices(encodings: Sequence[TargetEncoding]) -> Integers:
    """Return, for each encoded column, the index of its encoding in `encodings`."""
    widths = np.array([encoding.bins.shape[1] for encoding in encodings], np.intp)
    return np.repeat(np.arange(len(encodings)), widths)
