"""DART (Rashmi and Gilad-Bachrach 2015): each round is fitted with some earlier ones dropped.

The new round then does part of their work, so it and they are scaled down to share it.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from boostcore._kernels.objective.row_sampling import draw_uniforms
from boostcore._runtime.typing import Floats, Integers


class Drop(NamedTuple):
    rounds: Integers  # those that are dropped
    old_factor: float  # on their values afterwards
    new_factor: float  # on the new round's


@dataclass(frozen=True, kw_only=True)
class Dropout:
    rate: float  # the probability of dropping each earlier round
    skip: float = 0.0  # the probability of dropping none
    is_weighted: bool = False  # rounds of larger scale are dropped more often
    drops_at_least_one: bool = False
    max_dropped: int | None = None
    # With k dropped rounds, the new round has the weight of one of them, of `learning_rate` times
    # one of them, or of `learning_rate` times all k.
    sharing: Literal["equal", "tree", "forest"] = "tree"

    def draw(self, scales: Floats, learning_rate: float, key: int) -> Drop:
        """Choose the rounds to drop. `scales` has the factor on each earlier round's values."""
        rounds = self._choose(scales, key)
        k = len(rounds)
        if not k:
            return Drop(rounds, 1.0, 1.0)
        if self.sharing == "forest":
            return Drop(rounds, 1 / (1 + learning_rate), 1 / (1 + learning_rate))
        total = k + (1 if self.sharing == "equal" else learning_rate)
        return Drop(rounds, k / total, 1 / total)

    def _choose(self, scales: Floats, key: int) -> Integers:
        draws = draw_uniforms(key, len(scales) + 1)
        if not len(scales) or draws[0] < self.skip:
            return np.empty(0, np.intp)
        draws = draws[1:]
        if self.is_weighted:
            draws = draws * (np.cumsum(scales)[-1] / len(scales)) / scales
        n_dropped = min(np.count_nonzero(draws < self.rate), self.max_dropped or len(scales))
        return np.sort(draws.argsort(kind="stable")[: max(n_dropped, self.drops_at_least_one)])


def update_scales(scales: Floats, drop: Drop) -> Floats:
    """Return the factor on each round's values after the round with that `drop`."""
    scales = np.append(scales, drop.new_factor)
    scales[drop.rounds] *= drop.old_factor
    return scales
