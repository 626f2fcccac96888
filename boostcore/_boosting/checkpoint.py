"""Checkpoints, from which an interrupted fit resumes to the same model as an uninterrupted one.

A checkpoint stores only the trees. A resumed fit starts at round 0 and restores each round from the
file instead of growing it, which is fast and reconstructs all other training state.

The stored configuration and data digests cannot cover a custom loss, a learning rate schedule or a
change of the algorithm. The resumed fit therefore also compares every round's learning rate, and
replays rounds 1, 2, 4, 8, ... and the last stored one: it grows them again and compares the trees.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import numpy as np

from boostcore._boosting.booster_trainer import BoosterTrainer
from boostcore._boosting.checkpoint_migrations import find_version_1_differences
from boostcore._boosting.checkpoint_records import (
    INPUT_NAMES,
    compute_data_digests,
    encode_config,
    find_config_differences,
    get_config,
)
from boostcore._boosting.updaters import Round, RoundUpdater
from boostcore._data.dataset import Dataset
from boostcore._io import container
from boostcore._io.values import pack, require, require_array, unpack, wrap_content_errors
from boostcore._model.ensemble import compute_offsets
from boostcore._tree import SPLIT_DTYPE, GrownTree

MAX_REPORTED_DIFFERENCES = 3


@dataclass(frozen=True)
class Checkpoint:
    """Write the trees to `path` at intervals of `every_seconds`, and when the fit ends.

    If the file exists, the fit resumes from it. The data and the parameters must equal those of the
    fit that wrote the file.
    """

    path: str | os.PathLike[str]
    every_seconds: float = 60.0


class CheckpointStore(Protocol):
    """Stores the completed rounds of a fit, and supplies them to a fit that resumes it."""

    def get_restored_round(self, booster_index: int) -> Round | None:
        """Return the next round of booster `booster_index`, or None if it must be grown."""

    def save_rounds(self, *, should_flush: bool = False) -> None:
        """Store new rounds. Called after each round, and with `should_flush` after the last."""


class FileCheckpointStore:
    """A `CheckpointStore` in one file, in which the rounds of all `boosters` are interleaved."""

    def __init__(
        self, checkpoint: Checkpoint, train: Dataset, boosters: Sequence[BoosterTrainer]
    ) -> None:
        self._checkpoint, self._name = checkpoint, repr(os.fspath(checkpoint.path))
        self._boosters, updaters = boosters, [booster.fit for booster in boosters]
        self._config, self._data_digests = (
            get_config(updaters),
            compute_data_digests(train, updaters),
        )
        self._encoded_config = {key: encode_config(value) for key, value in self._config.items()}
        self._rounds: list[Round] = []
        self._learning_rates: list[float] | None = None  # format version 1 does not store them
        if Path(checkpoint.path).exists():
            self._read_checkpoint(train, updaters)
        self._stored_round_count, self._last_write_time = len(self._rounds), -np.inf
        self._verified_count = 0

    def get_restored_round(self, booster_index: int) -> Round | None:
        """Return the next round of booster `booster_index`, or None if it must be grown.

        The kernels do not check bounds, so the trees are validated against the booster's current
        features.
        """
        updater, round_index = (
            self._boosters[booster_index].fit,
            len(self._boosters[booster_index].rounds),
        )
        position = round_index * len(self._boosters) + booster_index
        if position >= len(self._rounds):
            return None
        with wrap_content_errors(self._name):
            for tree in self._rounds[position]:
                _check_tree(tree, updater)
            n_values = sum(len(np.atleast_2d(tree.values)) for tree in self._rounds[position])
            require(
                n_values == len(updater.scores),
                f"a round has {n_values} outputs; expected {len(updater.scores)}",
            )
        return None if self._should_replay(round_index) else self._rounds[position]

    def save_rounds(self, *, should_flush: bool = False) -> None:
        """Write the file if `should_flush` is set or `every_seconds` have elapsed.

        The first new round is written immediately, so that an invalid path raises early.
        """
        self._verify_rounds()
        should_flush |= time.monotonic() - self._last_write_time >= self._checkpoint.every_seconds
        if not should_flush:
            return
        # An interrupted round may be complete for only some boosters.
        by_round = zip(*(booster.rounds for booster in self._boosters), strict=False)
        rounds = [trees for booster_rounds in by_round for trees in booster_rounds]
        if len(rounds) <= self._stored_round_count:
            return
        trees = [tree for trees in rounds for tree in trees]
        splits = np.concatenate([tree.splits for tree in trees])
        content = {
            "config": self._encoded_config,
            "data_digests": self._data_digests,
            "learning_rates": np.fromiter(map(self._get_learning_rate, range(len(rounds))), float),
            "trees_per_round": len(rounds[0]),
            "n_splits": np.array([len(tree.splits) for tree in trees]),
            "splits": {name: splits[name] for name in SPLIT_DTYPE.names or ()},
            "levels": np.concatenate([tree.categories for tree in trees]),
            "values": np.concatenate([tree.values for tree in trees], axis=-1),
            "weights": np.concatenate([tree.weights for tree in trees]),
        }
        data = container.write_container(container.CHECKPOINT_MAGIC, pack(content, {}, repr))
        container.write_atomically(self._checkpoint.path, data)
        self._stored_round_count, self._last_write_time = len(rounds), time.monotonic()

    def _read_checkpoint(self, train: Dataset, updaters: Sequence[RoundUpdater]) -> None:
        """Load the stored rounds, and raise `ValueError` if they belong to a different fit."""
        data = Path(self._checkpoint.path).read_bytes()
        content = container.read_container(container.CHECKPOINT_MAGIC, data, self._name)
        with wrap_content_errors(self._name):
            fields = unpack(content, {})
            self._rounds = _decode_rounds(fields)
            if "fingerprint" in fields:
                differences = find_version_1_differences(fields["fingerprint"], train, updaters)
            else:
                differences = self._find_differences(fields["config"], fields["data_digests"])
                learning_rates = fields["learning_rates"]
                require_array(learning_rates, float, (len(self._rounds),), "learning_rates")
                self._learning_rates = learning_rates.tolist()
        if differences:
            self._raise_mismatch("; ".join(differences[:MAX_REPORTED_DIFFERENCES]))

    def _find_differences(self, config: dict[str, Any], data_digests: dict[str, str]) -> list[str]:
        """List the user's inputs first, since the other differences may follow from them."""
        changed = [key for key, digest in self._data_digests.items() if digest != data_digests[key]]
        inputs = [f"{key} changed" for key in changed if key in INPUT_NAMES]
        if inputs:
            return inputs
        if len(config) != len(self._config):
            return [f"the fit has {len(self._boosters)} boosters, but had {len(config) - 1}"]
        settings = [
            difference
            for key, value in self._config.items()
            for difference in find_config_differences(value, config[key], key)
        ]
        return settings or [f"{key} changed" for key in changed]

    def _should_replay(self, round_index: int) -> bool:
        if self._learning_rates is None and self._boosters[0].fit.config.schedule:
            return True  # only the trees can show a changed schedule
        round_count = round_index + 1
        is_last = round_count * len(self._boosters) >= len(self._rounds)
        return is_last or round_count.bit_count() == 1

    def _get_learning_rate(self, position: int) -> float:
        """Return the learning rate at `position` in the interleaved rounds of all boosters."""
        round_index, booster_index = divmod(position, len(self._boosters))
        return self._boosters[booster_index].fit.config.get_learning_rate(round_index)

    def _verify_rounds(self) -> None:
        """Compare the rounds that were completed since the last call with the stored ones."""
        completed_count = min(len(booster.rounds) for booster in self._boosters) * len(
            self._boosters
        )
        while self._verified_count < min(completed_count, len(self._rounds)):
            position = self._verified_count
            self._verified_count += 1
            round_index, booster_index = divmod(position, len(self._boosters))
            learning_rate = self._get_learning_rate(position)
            if self._learning_rates and learning_rate != self._learning_rates[position]:
                self._raise_mismatch(
                    f"the learning rate of round {round_index + 1} is {learning_rate}, but was "
                    f"{self._learning_rates[position]}"
                )
            trees, stored = (
                self._boosters[booster_index].rounds[round_index],
                self._rounds[position],
            )
            if trees is not stored and not _are_rounds_equal(trees, stored):
                self._raise_mismatch(
                    f"replaying round {round_index + 1} gives other trees than the stored ones, so "
                    "a custom loss, a learning rate schedule or boostcore's algorithm has changed, "
                    "or the custom loss is not deterministic"
                )

    def _raise_mismatch(self, cause: str) -> NoReturn:
        self._verified_count = len(self._rounds)  # the final flush must not raise a second error
        raise ValueError(
            f"The checkpoint {self._name} was written with different data, parameters or "
            f"random_state: {cause}. The file is unchanged. Delete it, or use another path."
        )


def _are_rounds_equal(first: Round, second: Round) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(first_array, second_array)
        for first_tree, second_tree in zip(first, second, strict=True)
        for first_array, second_array in zip(first_tree, second_tree, strict=True)
    )


def _decode_rounds(fields: dict[str, Any]) -> list[Round]:
    """Split the concatenated arrays in `fields` into trees, and group the trees by round."""
    split_counts, trees_per_round = fields["n_splits"], fields["trees_per_round"]
    # These checks bound the allocations below by the size of the file.
    require_array(split_counts, np.int64, (None,), "n_splits")
    require_array(fields["weights"], float, (None,), "weights")
    leaf_count = len(fields["weights"])
    if split_counts.min() < 0 or sum(split_counts.tolist()) + len(split_counts) != leaf_count:
        raise ValueError(f"n_splits does not match the {leaf_count} leaves in weights.")
    if trees_per_round < 1 or len(split_counts) % trees_per_round:
        raise ValueError(
            f"trees_per_round={trees_per_round} does not divide {len(split_counts)} trees."
        )
    split_ends = np.cumsum(split_counts)
    splits = np.zeros(split_ends[-1], SPLIT_DTYPE)
    for name in SPLIT_DTYPE.names or ():
        splits[name] = (
            fields["splits"][name] != 0 if SPLIT_DTYPE[name].kind == "b" else fields["splits"][name]
        )
    leaf_ends = split_ends + np.arange(1, len(split_ends) + 1)
    by_tree = zip(
        np.split(splits, split_ends[:-1]),
        np.split(fields["levels"], compute_offsets(splits["n_levels"])[split_ends[:-1]]),
        map(np.ascontiguousarray, np.split(fields["values"], leaf_ends[:-1], axis=-1)),
        np.split(fields["weights"], leaf_ends[:-1]),
        strict=True,
    )
    trees = [GrownTree(*arrays) for arrays in by_tree]
    return [
        trees[start : start + trees_per_round] for start in range(0, len(trees), trees_per_round)
    ]


def _check_tree(tree: GrownTree, updater: RoundUpdater) -> None:
    """Raise `ValueError` unless `tree` is valid for the features and limits of `updater`."""
    splits, n_leaves, bin_edges = tree.splits, len(tree.splits) + 1, updater.features.bins.bin_edges
    require(
        n_leaves <= updater.tree_params.max_leaves,
        f"a tree has {n_leaves} leaves, which exceeds max_leaves",
    )
    require_array(np.atleast_2d(tree.values), float, (None, n_leaves), "values")
    require_array(tree.weights, float, (n_leaves,), "weights")
    require_array(tree.categories, np.uint16, (splits["n_levels"].sum(),), "levels")
    require(np.isfinite(tree.values), "leaf values must be finite")
    require(splits["n_levels"] >= 0, "n_levels must be non-negative")
    require(
        splits["first_level"] == compute_offsets(splits["n_levels"])[:-1],
        "first_level must be the cumulative sum of n_levels",
    )
    require(
        (splits["leaf"] >= 0) & (splits["leaf"] < np.arange(1, n_leaves)),
        "a split's leaf index is out of range",
    )
    require(
        (splits["feature"] >= 0) & (splits["feature"] < len(bin_edges)),
        "a split's feature index is out of range",
    )
    split_edges = [bin_edges[feature] for feature in splits["feature"].tolist()]
    n_edges = np.array([0 if isinstance(edges, int) else len(edges) for edges in split_edges], int)
    category_counts = np.array(
        [edges if isinstance(edges, int) else 0 for edges in split_edges], int
    )
    require(
        (splits["bin"] >= 0) & (splits["bin"] <= n_edges), "a split's bin index is out of range"
    )
    require(
        tree.categories < np.repeat(category_counts, splits["n_levels"]),
        "a split's category index is out of range",
    )
