from boostcore._runtime.typing import Array, Floats, Integers

class FeatureConstraints:
    def __init__(
        self,
        monotone_constraints: Integers,
        group_starts: Integers | None,
        group_features: Integers | None,
    ) -> None: ...
    def enforce_monotonicity(self, tree_splits: Array, weights: Floats, values: Floats) -> None: ...
