"""The search for neighbours under sums and products of kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore._bound import Among, BoundKernel, nearby
from kcore._run import nearest
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging.formulas import sites

N_ROWS = nearby.FEW_COLUMNS + 1
SPACE, TIME = kc.Matern(length_scale=0.1).on([0, 1]), kc.Matern(nu=0.5, length_scale=2).on([2])
SEASONS = kc.Periodic(0.05).on([2])
KERNELS = {
    "space times time": SPACE * TIME,
    "space plus time": SPACE + TIME + kc.White(),
    "drifting seasons": TIME * SEASONS,
    "seasons plus weather": SEASONS + kc.Matern(nu=0.5, length_scale=0.002).on([2]),
    "an idle column": kc.Matern(length_scale=[0.1, 0.1, 1e4]) * kc.RBF([1, 1, 1e-6]),
}


@pytest.fixture
def scanned(monkeypatch):
    """The number of pairs in each search that a tree can't serve."""
    counts, search = [], nearest._search

    def counting(plan, *arguments):
        if not nearest.is_distance(plan.outputs[0]):
            counts.append(plan.shape[0] * plan.shape[1])
        return search(plan, *arguments)

    monkeypatch.setattr(nearest, "_search", counting)
    return counts


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_it_finds_most_of_the_nearest_rows_without_a_scan(kernel, scanned):
    X = sites(N_ROWS, 3)
    found = BoundKernel.of(kernel, X).nearby().nearest(20, Among(skips_own=True))[:200]
    assert 0 < sum(scanned) < N_ROWS**2 / 50
    values = kernel(X[:200], X.copy()) - 10 * np.eye(200, N_ROWS)
    chosen = np.take_along_axis(values, found, 1)
    assert (np.diff(chosen) <= 1e-12).all() and (np.diff(np.sort(found)) > 0).all()
    assert np.mean(chosen >= np.sort(values)[:, [-20]]) > 0.85


def test_a_row_may_be_near_by_one_term_alone():
    X, kernel = sites(N_ROWS), kc.RBF(1e5).on([0]) + kc.RBF(1e5).on([1])
    search = BoundKernel.of(kernel, X).nearby()
    found, values = search.nearest(20, Among(np.arange(200))), kernel(X[:200], X)
    assert [len(scales) for scales in search._known_scales.values()] == [3]
    assert np.mean(np.take_along_axis(values, found, 1) >= np.sort(values)[:, [-20]]) > 0.95


def test_fewer_rows_get_the_nearest_ones():
    X, kernel = sites(N_ROWS - 1, 3), KERNELS["space plus time"]
    found = BoundKernel.of(kernel, X).nearby().nearest(20, Among(np.arange(100)))
    assert_array_equal(found, np.argsort(-kernel(X[:100], X.copy()))[:, :20])


def test_stations_at_times_in_nanoseconds(scanned):
    """Many rows share their place, and many their time."""
    places, times = (1000 * sites(50)).astype(int), 1_700_000_000 * 10**9 + 3600 * 10**9 * np.arange(90)
    X = np.column_stack([np.repeat(places, 90, axis=0), np.tile(times, 50)])
    kernel = kc.Matern(length_scale=200).on([0, 1]) * kc.Matern(nu=0.5, length_scale=3e13).on([2])
    places = np.arange(4200, 4500)
    found = BoundKernel.of(kernel, X).nearby().nearest(10, Among(places, limits=places))
    assert sum(scanned) < 50 * len(X) and (found < places[:, None]).all()
    values = np.tril(kernel(X[places], X), 4199)
    assert np.take_along_axis(values, found, 1).sum() > 0.97 * np.sort(values)[:, -10:].sum()


def test_a_prediction_does_not_depend_on_the_other_rows():
    X, new = sites(N_ROWS, 3), sites(300, 3, seed=1)
    model = GaussianProcessRegressor(SPACE * TIME, alpha=0.1, optimizer=None, method="neighbors", neighbors=5, rank=0)
    together = np.array(model.fit(X, np.sin(9 * X.sum(axis=1))).predict(new, return_std=True))
    assert_allclose(model.predict(new[[7]], return_std=True), together[:, [7]], rtol=1e-12)
    assert model.log_marginal_likelihood(model.kernel_.theta) == pytest.approx(model.log_marginal_likelihood_value_)
