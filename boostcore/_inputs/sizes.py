"""Rejects data that is too large to fit, before the memory for it is allocated."""

import os
from typing import Any

import numpy as np

from boostcore._runtime.typing import Array, Integers

MAX_COUNT = 2**31 - 1

MAX_COLUMNS = 2**26  # each column has schema entries, even if it is empty
MIN_BYTES_PER_SCORE = 24  # a fit has at least three float64 arrays of rows x outputs
MAX_UNCHECKED_CLASSES = 1024  # a fit on fewer is cheap, even if y is not categorical
MAX_SINGLETON_ROW_FRACTION = 0.5
MAX_SINGLETON_CLASS_FRACTION = 0.25
MAX_CODE_RANGE_RATIO = 1.25  # of the range of numeric labels to their count, if they are codes


def check_size(X: Any, name: str = "X") -> None:
    limits = (MAX_COUNT, "rows"), (MAX_COLUMNS, "columns")
    for size, (limit, axis_name) in zip(getattr(X, "shape", ()), limits, strict=False):
        if isinstance(size, int) and size > limit:
            raise ValueError(f"{name} has {size:,} {axis_name}, above the limit of {limit:,}.")


def check_score_memory(row_count: int, output_count: int, *, has_classes: bool) -> None:
    """Raise if the arrays of `row_count` x `output_count` scores exceed the physical memory."""
    memory_bytes = get_physical_memory()
    if output_count == 1 or memory_bytes is None:
        return
    max_scores = memory_bytes // MIN_BYTES_PER_SCORE
    if row_count * output_count > max_scores:
        outputs = "classes" if has_classes else "columns"
        hint = " If y is a continuous quantity, use a regressor." if has_classes else ""
        raise ValueError(
            f"y has {row_count:,} rows and {output_count:,} {outputs}. Their product is above the "
            f"limit of {max_scores:,} for this machine's {memory_bytes / 2**30:.1f} GiB of memory. "
            f"Fit on fewer rows or {outputs}.{hint}"
        )


def get_physical_memory() -> int | None:
    """Return the machine's memory in bytes, or None if the platform does not report it."""
    try:
        return max(os.sysconf("SC_PHYS_PAGES"), 0) * os.sysconf("SC_PAGE_SIZE") or None
    except (AttributeError, OSError, ValueError):
        return None


def check_class_counts(classes: Array, row_counts: Integers) -> None:
    """Raise if the `row_counts` of the sorted `classes` show an identifier or a continuous y."""
    class_count, singleton_count = np.count_nonzero(row_counts), np.count_nonzero(row_counts == 1)
    if class_count <= MAX_UNCHECKED_CLASSES:
        return
    summary = f"y has {class_count:,} classes, and {singleton_count:,} of them have only one row."
    if singleton_count > MAX_SINGLETON_ROW_FRACTION * row_counts.sum():
        raise ValueError(
            f"{summary} If it is a continuous quantity, use a regressor. If it is an identifier, "
            "it cannot be predicted."
        )
    if classes.dtype.kind not in "iuf":
        return
    low, high = classes[[0, -1]].tolist()
    are_codes = high - low <= MAX_CODE_RANGE_RATIO * len(classes)
    if not are_codes and singleton_count > MAX_SINGLETON_CLASS_FRACTION * class_count:
        raise ValueError(
            f"{summary} Its values from {low} to {high} look like a continuous quantity, so use "
            "a regressor. If they are classes, pass them as strings."
        )
