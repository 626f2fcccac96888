"""Parses `eval_set` and its parallel list arguments, as XGBoost and LightGBM define them."""

from typing import Any

from boostcore._estimators.data import DatasetArguments, NamedArgument

EVAL_SET_HINT = "Pass eval_set to fit."


def read_eval_sets(eval_set: Any, **lists: NamedArgument) -> list[DatasetArguments]:
    """Return one dataset per (X, y) pair of `eval_set`. Each of `lists` has an entry per pair."""
    pairs = [] if eval_set is None else eval_set
    if isinstance(pairs, tuple) and pairs and not _is_pair(pairs[0]):
        pairs = [pairs]
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs
    ):
        raise TypeError("eval_set must be a list of (X, y) pairs.")
    others = {key: split_by_eval_set(argument, len(pairs)) for key, argument in lists.items()}
    return [
        DatasetArguments(
            NamedArgument(X, f"eval_set[{i}][0]"),
            NamedArgument(y, f"eval_set[{i}][1]"),
            **{key: entries[i] for key, entries in others.items()},
        )
        for i, (X, y) in enumerate(pairs)
    ]


def _is_pair(entry: Any) -> bool:
    """Return whether `entry` is an (X, y) pair, rather than an X that is a list of two rows."""
    if isinstance(entry, list) and len(entry) == 2:
        return len(getattr(entry[0], "shape", ())) == 2
    return isinstance(entry, tuple)


def split_by_eval_set(argument: NamedArgument, n_sets: int) -> list[NamedArgument]:
    entries = [None] * n_sets if argument.value is None else argument.value
    if not isinstance(entries, list | tuple) or len(entries) != n_sets:
        raise ValueError(
            f"{argument.name} must be a list with one entry for each pair of eval_set."
        )
    return [NamedArgument(entry, argument.name) for entry in entries]


def collect_query_arguments(eval_qid: Any, eval_group: Any) -> dict[str, NamedArgument]:
    """Return the list arguments that a ranker passes to `read_eval_sets`."""
    return {
        "qid": NamedArgument(eval_qid, "eval_qid"),
        "group": NamedArgument(eval_group, "eval_group"),
    }
