import numpy as np
import pytest

from boostcore._data.binning import SAMPLE_ROWS, choose_bins
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._runtime.thread_pool import ThreadPool

EXTREMES = [-np.inf, -1.7e308, -1e-320, -0.0, 0.0, 5e-324, 1.7e308, np.inf]
SHAPES = {
    "bell": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 5,
    "offset": lambda rng, n: 1.7e9 + rng.integers(1000, size=n),
    "subnormal": lambda rng, n: 5e-324 * rng.integers(500, size=n),
    "extremes": lambda rng, n: rng.choice([*EXTREMES, *rng.normal(size=20)], n),
}


def compute_bins(values, spec, rows=None):
    table = ColumnView([values[:, None]], rows)
    return BinnedData(table, BinMapper([0], [spec]), ThreadPool(1)).get_feature_bins(0)


def compute_edges(values, weights=None, max_bins=255):
    category_counts = np.array([-1])
    bins = choose_bins(
        [values[:, None]],
        None,
        weights,
        category_counts,
        max_bins=max_bins,
        rng_key=0,
        pool=ThreadPool(1),
    )
    return bins.bin_edges[0] if bins.bin_edges else None


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_edges", [0, 1, 2, 17, 254, 3000])
def test_bin_equals_count_of_lower_edges(shape, n_edges):
    rng = np.random.default_rng(n_edges)
    edges = np.unique(SHAPES[shape](rng, n_edges))
    with np.errstate(over="ignore"):
        neighbors = [np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    values = np.concatenate(
        [SHAPES[shape](rng, 999), edges, *neighbors, EXTREMES, [np.nan, -np.nan]]
    )
    expected = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    np.testing.assert_array_equal(compute_bins(values, edges), expected)


def test_category_codes_are_bins_with_missing_last():
    assert compute_bins(np.array([2, 0, 300, np.nan], np.float32), 300).tolist() == [2, 0, 300, 301]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, lambda X: X[::-2, ::-1]])
def test_column_view_reads_any_layout_and_row_subset(dtype, view):
    X = view(np.random.default_rng(0).normal(size=(700, 3)).astype(dtype))
    rows = np.arange(3, len(X), 7)
    np.testing.assert_array_equal(ColumnView([X, X]).read_column(4), X[:, 1])
    np.testing.assert_array_equal(ColumnView([X], rows).read_column(2), X[rows, 2])


def test_few_distinct_values_get_midpoint_edges():
    assert compute_edges(np.array([4.0, 1, np.nan, 2, 4])).tolist() == [1.5, 3]


@pytest.mark.parametrize("shape", SHAPES)
def test_distinct_values_get_separate_bins_up_to_max_bins(shape):
    values = np.unique(SHAPES[shape](np.random.default_rng(0), 200))
    assert compute_bins(values, compute_edges(values)).tolist() == list(range(len(values)))


@pytest.mark.parametrize("seed", range(5))
def test_edges_lie_at_weighted_quantiles(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=20_000)
    weights = np.where(values > 0, 3, 1) * rng.uniform(1, 2, len(values))
    edges = compute_edges(values, weights, max_bins=32)
    fractions = [weights[values <= edge].sum() / weights.sum() for edge in edges]
    np.testing.assert_allclose(fractions, np.arange(1, 32) / 32, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_integer_weights_match_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    values, repeats = rng.normal(size=2000).round(2), rng.integers(1, 9, 2000)
    expected = compute_edges(values.repeat(repeats), max_bins=50)
    np.testing.assert_array_equal(
        compute_edges(values, repeats.astype(float), max_bins=50), expected
    )


def test_frequent_value_uses_one_bin():
    values = np.concatenate([np.zeros(90_000), np.random.default_rng(0).normal(size=10_000)])
    counts = np.bincount(compute_bins(values, compute_edges(values, max_bins=101)))
    assert len(counts) == 101
    assert counts.max() == 90_000
    assert np.sort(counts)[-2] < 150


def test_low_weight_rows_get_bins():
    values = np.linspace(-1, 1, 10_000)
    assert (compute_edges(values, np.where(values < 0, 1e8, 1.0)) > 0).sum() >= 20


@pytest.mark.parametrize("values", [[3.0, 3.0], [np.nan, np.nan], [0.0, -0.0]])
def test_constant_column_is_dropped(values):
    assert compute_edges(np.array(values)) is None


def test_value_outside_sample_gets_edge():
    for row in range(5):
        values = np.zeros(5 * SAMPLE_ROWS, np.float32)
        values[row] = 1
        assert compute_edges(values).tolist() == [0.5]
