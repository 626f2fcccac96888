import numpy as np
import pytest

from boostcore._boosting.sampling import GossSampler, MinimalVarianceSampler, UniformSampler
from boostcore._data.weights import RowWeights
from boostcore._runtime.thread_pool import ThreadPool

SAMPLERS = [GossSampler(0.2, 0.1, 0), MinimalVarianceSampler(0.3)]


def make_gradients(n_rows, n_outputs=1):
    rng = np.random.default_rng(0)
    return rng.laplace(size=(n_outputs, n_rows)), rng.uniform(0.1, 1, (n_outputs, n_rows))


def sample_rows(sampler, grad, hess, round_index=0, weights=None, n_threads=1):
    with ThreadPool(n_threads) as pool:
        return sampler.sample_rows(
            RowWeights.from_values(weights, grad.shape[1]), grad, hess, round_index, 7, pool
        )


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_goss_keeps_top_rows_and_upweights_sampled_rows(n_outputs):
    grad, hess = make_gradients(569, n_outputs)
    order = np.abs(grad * hess).sum(axis=0).argsort()
    draws = np.array(
        [sample_rows(GossSampler(0.2, 0.1, 0), grad, hess, n).values[order] for n in range(200)]
    )
    assert (draws[:, -113:] == 1).all()
    assert set(draws[:, :-113].ravel()) == {0, 8}
    assert (draws > 0).sum(axis=1).mean() == pytest.approx(169, abs=3)


def test_goss_uses_all_rows_during_warmup():
    grad, hess = make_gradients(100)
    assert sample_rows(GossSampler(0.2, 0.1, 10), grad, hess, 9).values is None
    assert not sample_rows(GossSampler(0.2, 0.1, 10), grad, hess, 10).values.all()


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("n_rows", [2000, 50_000])
def test_sample_has_expected_fraction_and_unbiased_sums(sampler, n_rows):
    grad, hess = make_gradients(n_rows)
    weights = np.random.default_rng(1).uniform(1, 3, n_rows)
    draws = [sample_rows(sampler, grad, hess, round_index, weights) for round_index in range(60)]
    values = np.array([sample.values for sample in draws])
    assert (values > 0).mean() == pytest.approx(0.3, abs=0.005)
    for row_values in hess[0], np.abs(grad[0]):
        assert (values @ row_values).mean() == pytest.approx(weights @ row_values, rel=0.015)
    assert all(sample.values.sum() <= sample.total for sample in draws)


def test_mvs_has_lower_variance_than_uniform_sampling():
    grad, hess = make_gradients(3000)

    def compute_std(sampler, factor):
        return np.std(
            [factor * sample_rows(sampler, grad, hess, n).values @ grad[0] for n in range(200)]
        )

    assert compute_std(MinimalVarianceSampler(0.3), 1) < 0.7 * compute_std(
        UniformSampler(0.3), 1 / 0.3
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("scale", [2.0**-500, 2.0**490])
def test_sample_is_independent_of_thread_count_and_gradient_scale(sampler, scale):
    grad, hess = make_gradients(40_000)
    expected = sample_rows(sampler, grad, hess).values
    np.testing.assert_array_equal(
        sample_rows(sampler, scale * grad, hess, n_threads=3).values, expected
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_zero_gradients_keep_every_row(sampler):
    values = sample_rows(sampler, np.zeros((1, 50)), np.ones((1, 50))).values
    assert values is None or (values == 1).all()


def test_uniform_sample_is_reused_for_rounds_per_draw():
    grad, hess = make_gradients(500)
    first, second, third = (
        sample_rows(UniformSampler(0.5, 2), grad, hess, n).values for n in range(3)
    )
    assert (first == second).all()
    assert (first != third).any()
