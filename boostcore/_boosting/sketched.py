"""One tree for all classes, grown on a sketch of the gradients (Iosipoi and Vakhrushev 2022).

Each round sets a random half of the classes against the rest, so its tree costs no more to grow
than one for two classes. The leaves then take a Newton step for every class.
"""

from boostcore._boosting.multi_output import MultiOutputUpdater
from boostcore._boosting.updaters import Round
from boostcore._kernels.objective.row_sampling import draw_uniforms, make_rng_key
from boostcore._runtime.random_streams import RandomStream


class SketchedUpdater(MultiOutputUpdater):
    @property
    def n_gradient_outputs(self) -> int:
        return 1

    def grow_round(self, round_index: int, learning_rate: float) -> Round:
        loss, seed, n_outputs = self.compute_gradients(), self.config.seed, len(self.scores)
        draws = draw_uniforms(make_rng_key(seed, RandomStream.SKETCH, round_index), n_outputs)
        half = draws.argsort(kind="stable")[: n_outputs // 2]
        sketch = self.grad[half[0]].copy()
        for output in half[1:]:
            sketch += self.grad[output]
        sketch *= 2  # less the other half, since a row's gradients add up to 0
        weights = self.sample(self.weights, self.grad, self.hess, round_index)
        grower = self.get_grower(round_index)
        tree = grower.grow_tree(
            sketch,
            self.hess.sum(axis=0),
            weights,
            make_rng_key(seed, RandomStream.FEATURES, round_index),
        )
        return [self.fit_leaf_values(tree, loss, self.rows, grower.leaves, learning_rate)]
