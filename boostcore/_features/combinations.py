"""Selects the combinations of columns that get their own target encoding.

In a few rounds of a fit, each encoding with a high recent split gain is extended by each column
with a high gain. A combination is selected if its encoding predicts the current gradients.
"""

import math
from collections.abc import Sequence

import numpy as np

from boostcore._data.binning import BinSpec
from boostcore._features.target_encoding import (
    ComponentEncoder,
    KeyComponent,
    KeyComponents,
    compute_combination_keys,
    fits_in_key,
)
from boostcore._kernels.data.target_encoding import compute_gradient_correlation
from boostcore._runtime import communicator
from boostcore._runtime.reductions import compute_reproducible_sum
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import get_pool_for_collectives
from boostcore._runtime.typing import Floats

# In rounds times the learning rate. Earlier gradients still contain effects that single-column
# splits will fit, and a target encoding of those would only add noise.
FIRST_SELECTION_STEP = 8.0
SELECTION_ROUND_RATIO = 1.4  # between the round indices of consecutive selections
N_SELECTION_ROUNDS = 6
MAX_BASES = 6
MAX_CANDIDATE_COMPONENTS = 12
MAX_SELECTED_PER_ROUND = 4  # so a fit has at most 24 combinations
MIN_Z_SCORE = 5.0  # of the correlation between a combination's encoding and the gradients
SMOOTHING = 10.0  # rows
MAX_EXACT_EDGES = 31  # a numerical column with more is coarsened to `N_RANGES` bins
N_RANGES = 8


def compute_selection_rounds(
    learning_rate: float, n_rounds: int, *, should_start_early: bool
) -> set[int]:
    """Return the indices of the rounds before which combinations are selected.

    With `should_start_early`, the first selection is no later than half of `n_rounds`.
    """
    first = min(
        max(FIRST_SELECTION_STEP / learning_rate, 1),
        n_rounds / 2 if should_start_early else n_rounds,
    )
    rounds = {
        math.ceil(first * SELECTION_ROUND_RATIO**index) for index in range(N_SELECTION_ROUNDS)
    }
    return {each for each in rounds if each < n_rounds}


def create_key_component(column: int, bin_edges: BinSpec) -> KeyComponent:
    """Return `column` as a key component, with at most `MAX_EXACT_EDGES` of its `bin_edges`."""
    if isinstance(bin_edges, int):
        return KeyComponent(column, bin_edges)
    if len(bin_edges) > MAX_EXACT_EDGES:
        bin_edges = bin_edges[np.arange(1, N_RANGES) * len(bin_edges) // N_RANGES]
    return KeyComponent(column, tuple(bin_edges.tolist()))


def select_combinations(
    bases: Sequence[KeyComponents],
    components: Sequence[KeyComponent],
    existing: Sequence[KeyComponents],
    max_components: int,
    component_encoder: ComponentEncoder,
    grad: Floats,
    pool: ThreadPool,
) -> list[KeyComponents]:
    """Return up to `MAX_SELECTED_PER_ROUND` combinations that are not in `existing`.

    Each extends one of `bases` by one of `components`, which are both sorted by decreasing gain.
    `grad` has shape (n_rows, n_outputs).
    """
    extended = (
        tuple(sorted({*base, component}, key=lambda each: each.column))
        for base in [base for base in bases if len(base) < max_components][:MAX_BASES]
        for component in components[:MAX_CANDIDATE_COMPONENTS]
    )
    candidates = [
        each for each in dict.fromkeys(extended) if each not in existing and fits_in_key(each)
    ]

    def compute_z_score(index: int, _thread_index: int) -> float:
        keys, local_grad = compute_combination_keys(candidates[index], component_encoder), grad
        if communicator.is_distributed():
            keys, local_grad = communicator.HashShuffle(keys).scatter(keys, grad)
        dot_product, variance = map(
            compute_reproducible_sum, compute_gradient_correlation(keys, local_grad, SMOOTHING)
        )
        return dot_product / math.sqrt(variance) if variance else 0.0

    scores = np.array(get_pool_for_collectives(pool).map(compute_z_score, len(candidates)))
    best = np.argsort(-scores, kind="stable")[:MAX_SELECTED_PER_ROUND]
    return [candidates[index] for index in best if scores[index] > MIN_Z_SCORE]
