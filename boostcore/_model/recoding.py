"""Rewrites a model for an extended list of categories, without changing any score.

A column's `source_codes` has an entry for each new code: its categories, then the rare code and
the missing code. The entry is the code that the model gave those values before.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from boostcore._features.target_encoding import TargetEncoding, fits_in_key
from boostcore._model.ensemble import TreeEnsemble, compute_offsets, concat_ranges
from boostcore._runtime.typing import Integers

MAX_SPLIT_CATEGORIES = 2**16 - 2  # of a column that is split directly; its codes take two bytes


def recode_categories(model: TreeEnsemble, source_codes: Mapping[int, Integers]) -> TreeEnsemble:
    """Return `model` for the new codes of the columns in `source_codes`."""
    category_counts = model.category_counts.copy()
    split_indices = np.repeat(np.arange(len(model.leaf)), np.diff(model.category_starts))
    split_columns = model.column[split_indices]
    is_unchanged = ~np.isin(split_columns, list(source_codes))
    all_splits, all_codes = [split_indices[is_unchanged]], [model.categories[is_unchanged]]
    for column, sources in source_codes.items():
        category_counts[column] = len(sources) - 2
        in_column, rare_code = split_columns == column, model.category_counts[column]
        rare_splits = np.flatnonzero((model.column == column) & model.rare_left)
        missing_splits = np.flatnonzero((model.column == column) & model.missing_left)
        for splits, left_codes in (
            (split_indices[in_column], model.categories[in_column].astype(np.intp)),
            (rare_splits, np.full(len(rare_splits), rare_code)),
            (missing_splits, np.full(len(missing_splits), rare_code + 1)),
        ):
            indices, codes = _expand_codes(left_codes, sources[:-2])
            all_splits.append(splits[indices])
            all_codes.append(codes.astype(np.uint16))
    splits, codes = np.concatenate(all_splits), np.concatenate(all_codes)
    return replace(
        model,
        category_counts=category_counts,
        category_starts=compute_offsets(np.bincount(splits, minlength=len(model.leaf))),
        categories=codes[splits.argsort(kind="stable")],
        target_encodings=tuple(
            _recode_encoding(each, source_codes) for each in model.target_encodings
        ),
    )


def _recode_encoding(
    encoding: TargetEncoding, source_codes: Mapping[int, Integers]
) -> TargetEncoding:
    if source_codes.keys().isdisjoint(encoding.columns):
        return encoding
    components = tuple(
        each._replace(bin_edges=len(source_codes[each.column]) - 2)
        if each.column in source_codes
        else each
        for each in encoding.components
    )
    if encoding.keys is None:
        bins = encoding.bins[source_codes[components[0].column]]
        return TargetEncoding(components, None, np.asfortranarray(bins))
    if not fits_in_key(components):
        raise ValueError(
            f"X has too many new categories in the columns {list(encoding.columns)} for the "
            "combination of them that the earlier model uses. Fit a new model."
        )
    old_codes = np.unravel_index(encoding.keys, [each.n_codes for each in encoding.components])
    groups: Integers = np.arange(len(encoding.keys))
    keys: Integers = np.zeros_like(encoding.keys)
    for component, old_component_codes in zip(components, old_codes, strict=True):
        codes: Integers = old_component_codes[groups]
        if component.column in source_codes:
            indices, codes = _expand_codes(codes, source_codes[component.column])
            groups, keys = groups[indices], keys[indices]
        keys = keys * component.n_codes + codes
    bins = encoding.bins[np.append(groups, -1)]  # the last row is for unseen combinations
    return TargetEncoding(components, keys, np.asfortranarray(bins))


def _expand_codes(old_codes: Integers, sources: Integers) -> tuple[Integers, Integers]:
    """Return every pair `(i, code)` with `sources[code] == old_codes[i]`, as two arrays."""
    order = sources.argsort(kind="stable")
    first, stop = (sources[order].searchsorted(old_codes, side) for side in ("left", "right"))
    return np.repeat(np.arange(len(old_codes)), stop - first), order[
        concat_ranges(first, stop - first)
    ]
