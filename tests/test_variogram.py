import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics.pairwise import haversine_distances

import kcore as kc
from kcore import plot
from kcore._solvers.gaussian_process import variogram
from kcore.sklearn import GaussianProcessRegressor

RNG = np.random.default_rng(0)
X, Y = RNG.random((300, 2)), RNG.standard_normal(300)


def curves(*arguments, **options):
    ax = plot.variogram(*arguments, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    return [line.get_xydata().T for line in ax.lines]


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e5, 5e9), (1e-200, 0), (1e200, 0)])
def test_few_rows_give_all_pairs(unit, shift):
    distances, halves = pdist(X), pdist(Y[:, None], "sqeuclidean") / 2
    expected = stats.binned_statistic(distances, [distances, halves], bins=7, range=(0, 0.4)).statistic
    (found,) = curves(unit * X + shift, Y, bins=7, max_distance=0.4 * unit)
    assert_allclose(found / [[unit], [1]], expected, rtol=1e-9)


def test_a_transect_by_hand():
    (found,) = curves([[0], [1], [2], [2]], [0, 1, 3, 5], bins=4, max_distance=2)
    assert_allclose(found, [[0, 1, 2], [2, (1 + 4 + 16) / 6, (9 + 25) / 4]])
    assert_allclose(curves([[3, 0], [0, 4]], [1, 3])[0], [[5], [2]])
    assert_allclose(curves([[1], [1]], [1, 3])[0], [[0], [2]])


@pytest.mark.parametrize("reach", [None, 0.01])
def test_sorted_rows_are_sampled_fairly(monkeypatch, reach):
    monkeypatch.setattr(variogram, "_PAIRS", 50_000)
    line = np.linspace(0, 1, 40_000)[:, None]
    assert 40_000 < sum(len(lag.first) for lag in variogram.lags_of(line, None, reach)) < 60_000
    noise = np.random.default_rng(0).standard_normal(len(line)) * (line[:, 0] > 0.5)
    distances, found = curves(line, noise, bins=5, max_distance=reach)[0]
    assert_allclose(found, 0.5, rtol=0.08)
    assert_allclose(distances[-1], 0.9 * (reach or 1 - 0.5**0.5), rtol=0.03)


def test_a_short_range_shows_by_default():
    line = np.linspace(0, 1, 3000)[:, None]
    distances, found = curves(line, np.sin(500 * line[:, 0]))[0]
    assert_allclose(found[:3], (1 - np.cos(500 * distances[:3])) / 2, rtol=0.15)
    assert found[0] < 0.05


@pytest.mark.parametrize(
    "kernel",
    [2 * kc.Matern(nu=0.5, length_scale=0.3) + kc.White(0.5), 2 * theirs.Matern(0.3, nu=0.5) + theirs.WhiteKernel(0.5)],
)
def test_the_kernels_curve_has_its_nugget(kernel):
    _, (distances, found) = curves(X, Y, kernel)
    within_a_bin = 2 / 0.3**2 * np.diff(distances).max() ** 2 / 24  # a mean of the curve is off by this much
    assert_allclose(found, 0.5 + 2 * (1 - np.exp(-distances / 0.3)), atol=within_a_bin)


def test_a_table_on_the_sphere_is_in_kilometres():
    table = pd.DataFrame({"soil": ["clay", "sand"] * 150, "lon": X[:, 0] + 179.5, "lat": X[:, 1] + 60, "ph": 9 * Y})
    kernel = (kc.Matern(length_scale=9).on_sphere() + kc.RBF(0.01).on_sphere()).on(["lat", "lon"]) + kc.White()
    kilometres = 6371 * haversine_distances(np.radians(table[["lat", "lon"]]))[np.triu_indices(300, 1)]
    found, _ = curves(table, pd.Series(Y), kernel + kc.Linear().on(["ph"]), bins=1, max_distance=1000)
    assert_allclose(found[:, 0], [kilometres.mean(), Y.var(ddof=1)], rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X[:1], Y[:1]), {}, "at least 2 rows"),
        ((X, Y[1:]), {}, "299"),
        ((pd.DataFrame({"x": Y, "soil": "clay"}), Y), {}, "only those columns"),
        ((X, X), {}, "one value for each row"),
        ((X, Y * np.nan), {}, "NaN"),
        ((X, Y, GaussianProcessRegressor()), {}, "kernel_"),
        ((X, Y), {"bins": 0}, "bins"),
        ((X, Y), {"max_distance": 0}, "positive"),
        ((X, Y), {"max_distance": 1e-9}, "no two rows"),
    ],
)
def test_refusals_leave_no_figure_behind(arguments, options, message):
    before = pyplot.get_fignums()
    with pytest.raises((ValueError, TypeError), match=message):
        plot.variogram(*arguments, **options)
    assert pyplot.get_fignums() == before
