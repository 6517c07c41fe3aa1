import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.shared import load_data, load_reference

HUB = np.array([[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]])
X, NEW = np.split(np.random.default_rng(0).normal(size=(35, 3)), [30])
D, D_NEW = cdist(X, X), cdist(NEW, X)


def test_hub_is_metric_but_not_euclidean():
    result = kc.is_euclidean(HUB)
    assert not result
    assert result.min_eigenvalue == pytest.approx(-0.25)
    assert_allclose(kc.embed(HUB).eigenvalues, [2, 2, 0, -0.25], atol=1e-14)
    assert kc.embed(HUB).points.shape == (4, 2)


def test_hub_is_mended_by_twice_the_least_eigenvalue():
    apart = 1 - np.eye(4)
    assert kc.is_euclidean(np.sqrt(HUB**2 + 0.5 * apart))
    assert not kc.is_euclidean(np.sqrt(HUB**2 + 0.499 * apart))


def test_eigenvalues_match_cmdscale():
    cases = load_reference("stats_cmdscale")
    assert len(cases) == 3
    for case in cases:
        expected = np.array(case["K"][0])
        assert_allclose(kc.embed(case["X"]).eigenvalues, expected, rtol=0, atol=1e-12 * expected[0])
        assert bool(kc.is_euclidean(case["X"])) is (case["name"] == "letter_euclidean")


def test_road_distances_as_a_table():
    roads = load_data("eurodist").set_index("city")
    cities = kc.embed(roads)
    assert cities.points.shape == (21, 11)  # of 21 eigenvalues, nine are negative and one is zero
    assert_allclose(cities.place(roads[roads.columns[::-1]]), cities.points, atol=1e-8)


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_embedding_recovers_old_and_new_distances(dtype, error):
    assert kc.is_euclidean(D.astype(dtype))
    embedding = kc.embed(D.astype(dtype))
    placed = embedding.place(D_NEW.astype(dtype))
    assert embedding.points.shape == (30, 3)
    assert embedding.points.dtype == placed.dtype == dtype
    assert_allclose(cdist(embedding.points, embedding.points), D, atol=error, rtol=0)
    assert_allclose(cdist(placed, embedding.points), D_NEW, atol=error, rtol=0)


def test_fewer_components_are_the_principal_ones():
    axes = np.linalg.svd(X - X.mean(0))[2][:2]
    embedding = kc.embed(D, n_components=2)
    assert_allclose(abs(embedding.place(D_NEW)), abs((NEW - X.mean(0)) @ axes.T), atol=1e-12)


def test_extra_components_are_zero():
    embedding = kc.embed(D, n_components=5)
    assert_allclose(embedding.points[:, 3:], np.zeros((30, 2)))
    assert_allclose(embedding.place(D_NEW)[:, 3:], np.zeros((5, 2)))


@pytest.mark.parametrize("n", [0, 1, 4])
def test_coincident_points_need_no_axis(n):
    assert kc.is_euclidean(np.zeros((n, n)))
    assert kc.embed(np.zeros((n, n))).place(np.ones((2, n))).shape == (2, 0)


@pytest.mark.parametrize("origin", [None, 0, 7, -1])
def test_from_distances_gives_dot_products(origin):
    o = X.mean(0) if origin is None else X[origin]
    K = kc.from_distances(D, origin=origin)
    assert (K == K.T).all()
    assert_allclose(K, (X - o) @ (X - o).T, atol=1e-12)
    assert_allclose(kc.from_distances(D_NEW, origin=origin, train=D), (NEW - o) @ (X - o).T, atol=1e-12)


def test_rounding_under_a_root_is_forgiven():
    assert kc.is_euclidean(D + 3e-8 * np.eye(30))


@pytest.mark.parametrize("function", [kc.is_euclidean, kc.embed, kc.from_distances])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[0, -1], [-1, 0]], "negative distance at row 0, column 1"),
        ([[0, 1], [1, 0.5]], r"D\[1, 1\] is 0.5"),
        (HUB * 1e200, "Rescale"),
        (HUB * 1e-200, "Rescale"),
        (sparse.csr_array(HUB), "absent distance"),
    ],
)
def test_what_is_no_distance_matrix(function, bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(bad)


@pytest.mark.parametrize("bad", [0, 1.5, True])
def test_bad_n_components(bad):
    with pytest.raises((ValueError, TypeError), match="n_components"):
        kc.embed(D, n_components=bad)


@pytest.mark.parametrize("bad", [30, -31, 1.0])
def test_bad_origin(bad):
    with pytest.raises((ValueError, TypeError), match="origin"):
        kc.from_distances(D, origin=bad)


def test_embedding_pickles_under_its_public_name():
    embedding = kc.embed(D)
    data = pickle.dumps(embedding)
    assert b"_matrix" not in data
    assert_allclose(pickle.loads(data).place(D), embedding.points, atol=1e-12)
