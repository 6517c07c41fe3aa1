"""`on_sphere`. The conformance suite tries it with every sink."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
import kcore.dask
from tests.support.cases.algebra import chords, places
from tests.support.csr import by
from tests.support.neighbors import first, route

X = places(np.random.default_rng(0), 400)


def test_a_pole_is_one_point_and_longitudes_wrap_around():
    k = kc.Matern(nu=0.5, length_scale=1e-9).on_sphere()
    assert_array_equal(k.paired([[90, 10], [12, -180], [-33, 350]], [[90, -77], [12, 180], [-33, -10]]), 1)


def test_the_radius_sets_the_unit():
    k = kc.Linear().on_sphere(radius=2)
    assert_allclose(k.distance(X[:9], X), 2 * chords(X[:9], X), atol=1e-7)
    assert repr(k) == "Linear().on_sphere(radius=2)"
    assert repr(kc.RBF().on_sphere()) == "RBF().on_sphere()"


def test_searches_use_trees():
    k = 2 * kc.Wendland(900).on_sphere() + kc.White(0.1)
    assert_array_equal(by("TreeSearch", k.sparse, X).toarray() != 0, 6371.0088 * chords(X, X) < 900)
    with route("tree"):
        assert_array_equal(k.nearest(X).indices, first(chords(X, X), 5, skips_own=True))


def test_dask_keeps_the_blocks_across_the_date_line():
    rows, k = X[np.argsort(X[:, 1])], kc.Wendland(2000).on_sphere()
    found = kcore.dask.gram(k, rows, chunks=50).compute(scheduler="synchronous")
    assert found[:50, -50:].any()
    assert_allclose(found, k(rows), atol=1e-12)


def test_definiteness_is_that_of_three_dimensions():
    assert kc.Askey(1, nu=1.5).definiteness(2) == "psd"
    assert kc.Askey(1, nu=1.5).on_sphere().definiteness(2) == "unknown"
    assert kc.Askey(1, nu=2).on_sphere().definiteness() == "psd"


def test_float32_degrees_keep_their_accuracy():
    rows = (np.array([59.9, 10.7]) + X[:30] / 1e5).astype(np.float32)
    found = kc.RBF(100).on_sphere()(rows)
    assert found.dtype == np.float32
    assert_allclose(found, np.exp(-100 * (6371.0088 * chords(rows, rows)) ** 2), atol=1e-7)


def test_swapped_columns():
    k, frame = kc.RBF(1e-7).on_sphere(), pd.DataFrame({"Longitude": [10.0, 20], "site_lat": [50.0, 60]})
    with pytest.raises(ValueError, match=r"Y has -122.4 at row 1.*-90 to 90.*swapped"):
        k(X, [[0, 0], [-122.4, 37.8]])
    with pytest.raises(ValueError, match="seem to be swapped"):
        k(frame)
    with pytest.raises(ValueError, match="two columns"):
        k(np.ones((2, 3)))
    in_order = frame[["site_lat", "Longitude"]]
    assert_array_equal(k.on(list(in_order))(frame), k(in_order.to_numpy()))
    assert_array_equal(k(in_order, frame), k(in_order.to_numpy()))
