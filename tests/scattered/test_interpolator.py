"""RBFInterpolator against SciPy's, on each of its routes."""

import inspect
import pickle
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from scipy.linalg import LinAlgWarning
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._solvers.interpolation import dense, iterative, local, solve, sums
from kcore.scipy import RBFInterpolator
from tests.scattered.definitions import surface
from tests.support.products import as_if_large, watching
from tests.support.spies import spy
from tests.support.teams import on_threads

NAMES = "linear thin_plate_spline cubic quintic multiquadric inverse_multiquadric inverse_quadratic gaussian".split()  # noqa: SIM905
each_name = pytest.mark.parametrize("kernel", NAMES)


def scattered(count, n_dims=2, seed=0):
    """A jittered grid in the unit cube, so that no two points nearly coincide."""
    rng, side = np.random.default_rng(seed), int(np.ceil(count ** (1 / n_dims)))
    cells = rng.permutation(np.indices((side,) * n_dims).reshape(n_dims, -1).T)[:count]
    return (cells + rng.uniform(0.2, 0.8, cells.shape)) / side


def noisy(X):
    return surface(X) + 0.05 * np.random.default_rng(3).normal(size=len(X))


def assert_as_in_scipy(X, y, tolerance=1e-9, queries=None, **options):
    if queries is None:
        queries = np.vstack([X[:10], 0.6 * X[:40] + 0.4 * X[-40:]])
    found, expected = (cls(X, y, **options)(queries) for cls in (RBFInterpolator, interpolate.RBFInterpolator))
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@contextmanager
def iterating(way="by_lagrange"):
    """As on many points, and with no room for the dense matrix."""
    no_room = mock.patch.object(solve, "usable_memory", return_value=0)
    with no_room, as_if_large(), watching() as taken, spy(iterative._Iteration, way) as runs:
        yield
    assert runs.called and "multipoles" in taken


def test_the_signature_is_scipys():
    ours, theirs = (
        inspect.signature(cls).parameters.values() for cls in (RBFInterpolator, interpolate.RBFInterpolator)
    )
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


# Dense.


@each_name
@pytest.mark.parametrize("count", [dense.FEW_SITES - 1, dense.FEW_SITES, dense._SMALL + 1])
@pytest.mark.parametrize("smoothing", [0, 1e-3, "each"])
def test_dense(kernel, count, smoothing):
    X = 50 * scattered(count, 3) + 100
    smoothing = np.arange(count) % 3 * 10.0 ** (np.arange(count) % 9 - 2) if smoothing == "each" else smoothing
    with spy(dense, "_by_lu") as by_lu:
        assert_as_in_scipy(X, noisy(X), kernel=kernel, epsilon=0.15, smoothing=smoothing)
    assert by_lu.called == (count < dense.FEW_SITES)


@pytest.mark.parametrize("neighbors", [None, 25])
@pytest.mark.parametrize(
    ("kernel", "degree"), [("thin_plate_spline", -1), ("cubic", -1), ("gaussian", -1), ("linear", 4)]
)
def test_degrees(kernel, degree, neighbors):
    X = 7 * scattered(350)
    assert_as_in_scipy(X, noisy(X), kernel=kernel, degree=degree, epsilon=3, neighbors=neighbors, smoothing=1e-3)


@pytest.mark.parametrize("neighbors", [None, 20])
@pytest.mark.parametrize("shape", [(1,), (2, 3), (0,)])
def test_complex_values_of_any_shape(shape, neighbors):
    X, values = scattered(120), np.random.default_rng(0).normal(size=(120, *shape, 2)) @ [1, 1j]
    ours = RBFInterpolator(X, values, neighbors)
    assert ours(X[:0]).shape == (0, *shape)
    assert_allclose(ours(X), values, atol=1e-10)
    if values.size:
        assert_as_in_scipy(X, values, neighbors=neighbors)


def test_more_than_three_dimensions_are_solved_densely():
    X = scattered(150, 5)
    with mock.patch.object(solve, "MAX_DENSE_SITES", 0), spy(solve, "solve_iteratively") as iteration:
        assert_as_in_scipy(X, noisy(X))
    assert not iteration.called
    with pytest.raises(MemoryError, match=r"in 4 dimensions.*Pass `neighbors`"):
        RBFInterpolator(np.random.default_rng(0).random((600_000, 4)), np.zeros(600_000))


@pytest.mark.parametrize("neighbors", [None, 30])
@pytest.mark.parametrize(("unit", "offset", "size"), [(1, 0, 1), (1024, 5.4e6, 1e300), (2.0**-200, 0, 1e-300)])
def test_units(unit, offset, size, neighbors):
    X, queries = (np.round(scattered(100, seed=seed) * 2**20) / 2**20 for seed in (0, 1))
    found = RBFInterpolator(X * unit + offset, size * noisy(X), neighbors, 0.01 * unit**2)(queries * unit + offset)
    assert_allclose(found / size, interpolate.RBFInterpolator(X, noisy(X), neighbors, 0.01)(queries), atol=1e-10)


def test_an_ill_conditioned_fit_warns():
    X = scattered(200)
    for neighbors in (None, 60):
        with pytest.warns(LinAlgWarning, match="misses its equations"):
            RBFInterpolator(X, noisy(X), neighbors, kernel="gaussian", epsilon=0.3)(X)


def test_a_local_fit_warns_although_cholesky_succeeds():
    X = np.random.default_rng(0).random((600, 2))
    with pytest.warns(LinAlgWarning, match="misses its equations"):
        RBFInterpolator(X, noisy(X), 50, kernel="gaussian", epsilon=6)(X[:40])


@pytest.mark.parametrize("count", [60, 500, dense._WORTH_BOTH + 1])
def test_a_stray_point_spoils_no_others(count):
    X, y = np.vstack([near := scattered(count), [3000, 3000]]), np.append(surface(near), 0)
    with pytest.warns(LinAlgWarning, match="stray points"):  # it is missed itself
        assert_allclose(RBFInterpolator(X, y, kernel="cubic")(near), y[:-1], rtol=0, atol=1e-8)


@pytest.mark.parametrize("kernel", ["thin_plate_spline", "quintic"])
@pytest.mark.parametrize("far", [1e9, 3e38])
def test_a_fill_value_spoils_no_local_fit(far, kernel):
    X = np.vstack([near := scattered(100), [far, -far]])
    assert_as_in_scipy(X, np.append(noisy(near), 0), queries=0.9 * near + 0.03, neighbors=20, kernel=kernel)


@pytest.mark.parametrize("n_columns", [dense._FEW_COLUMNS, dense._FEW_COLUMNS + 1, 130])
def test_many_columns(n_columns):
    with spy(dense, "_by_lu") as by_lu:
        assert_as_in_scipy(scattered(200), np.random.default_rng(0).normal(size=(200, n_columns)))
    assert not by_lu.called


# Iterative.


def layouts():
    rng, turn, on_map = np.random.default_rng(0), np.array([[0.8, 0.6], [-0.6, 0.8]]), np.array([5e5, 5.4e6])
    lines = np.indices((200, 4)).reshape(2, -1).T * [5.0, 400]
    return {
        "line": scattered(800, 1),
        "plane": scattered(800),
        "space": scattered(800, 3),
        "grid": np.indices((28, 28)).reshape(2, -1).T.astype(float),
        "survey lines": lines,
        "turned survey lines in metres": lines @ turn + on_map,
        "one line and a point just off it": np.vstack([lines[::4], np.add(lines[::4], [2.5, 0]), [[501, 1]]]),
        "clusters": np.vstack([scattered(200, seed=i) * 0.1**i + rng.random(2) for i in range(3)]) * 1e4 + on_map,
    }


@pytest.mark.parametrize("layout", layouts())
def test_iteration_solves_the_same_system(layout):
    X = layouts()[layout]
    with iterating():
        assert_as_in_scipy(X, np.column_stack([1e3 + surface(X), noisy(X), 0 * X[:, 0], X[:, 0] / X.max()]), 1e-9)


@each_name
def test_each_kernel_iterates(kernel):
    X = scattered(700)
    with iterating():
        assert_as_in_scipy(X, surface(X), 1e-6, kernel=kernel, epsilon=25, degree=2 if kernel == "quintic" else 1)


@pytest.mark.parametrize(
    ("way", "options"),
    [
        ("by_lagrange", {"smoothing": 1e-5}),
        ("by_lagrange", {"smoothing": np.arange(700) % 3 // 2 * 1e4}),
        ("by_lagrange", {"kernel": "gaussian", "epsilon": 25, "degree": -1}),
        ("by_landmarks", {"smoothing": 10}),
        ("by_landmarks", {"smoothing": 1e-3, "kernel": "multiquadric", "epsilon": 1}),
    ],
)
def test_smoothing_iterates(way, options):
    X = scattered(700)
    with iterating(way):
        assert_as_in_scipy(X, noisy(X), 1e-6, **options)


def test_smooth_values_under_a_flat_kernel_are_fitted_from_the_coarse_points():
    X, queries = scattered(1200), 0.9 * scattered(50, seed=1) + 0.05
    with mock.patch.object(solve, "usable_memory", return_value=0), spy(iterative._Iteration, "on_subset") as subset:
        fit = RBFInterpolator(X, np.sin(3 * X).sum(axis=1), kernel="gaussian", epsilon=3)
    assert subset.called
    assert_allclose(fit(queries), np.sin(3 * queries).sum(axis=1), rtol=0, atol=1e-6)


def test_a_stray_point_does_not_stop_the_iteration():
    X = np.vstack([near := np.random.default_rng(0).random((4000, 2)), [1e3, 1e3]])
    with mock.patch.object(solve, "usable_memory", return_value=0), spy(iterative.ConjugateGradients, "run") as runs:
        found = RBFInterpolator(X, np.append(surface(near), 0))(near[:100])
    assert sum(call.args[0].iterations for call in runs.call_args_list) <= 20
    assert_allclose(found, surface(near)[:100], rtol=0, atol=1e-6)


def test_on_both_sides_of_the_dense_limit():
    X, queries = np.random.default_rng(0).random((solve.MAX_DENSE_SITES + 1, 2)), scattered(50)
    with spy(solve, "solve_iteratively") as iteration:
        fewer = RBFInterpolator(X[:-1], surface(X)[:-1])
        assert not iteration.called
        more = RBFInterpolator(X, np.append(surface(X)[:-1], fewer(X[-1:])))  # which is the same function
        assert iteration.called
    assert_allclose(more(queries), fewer(queries), rtol=0, atol=1e-8)


def test_many_points_and_queries_near_and_far():
    X = np.random.default_rng(0).random((26_000, 2))
    queries = np.vstack([X, 5 * X[:800], 1e4 * X[:5]])
    with watching() as taken, spy(iterative.ConjugateGradients, "run") as runs:
        fit = RBFInterpolator(X, surface(X))
    assert "multipoles" in taken and runs.call_args.args[0].iterations <= 12
    with watching() as taken:
        found = fit(queries)
    assert "multipoles" in taken and np.linalg.norm(found[: len(X)] - surface(X)) < 1e-6 * np.linalg.norm(surface(X))
    assert len(queries[-300:]) * len(X) < sums.MANY_PAIRS
    assert_allclose(found[-300:], fit(queries[-300:]), rtol=1e-6, atol=1e-5)


def test_products_are_tightened_when_exact_rows_show_their_error():
    X = scattered(800)
    with (
        iterating(),
        mock.patch.object(iterative, "_ERROR_FACTOR", 1e-12),
        spy(iterative._Projected, "fit_with") as fits,
    ):
        assert_as_in_scipy(X, noisy(X), 3e-6, kernel="linear")
    assert fits.call_count > 1


def test_where_iteration_fails_it_solves_densely_or_refuses():
    X, options = scattered(700), {"kernel": "cubic", "degree": -1}
    with mock.patch.object(solve, "MAX_DENSE_SITES", 0), spy(solve, "solve_iteratively") as iteration:
        assert_as_in_scipy(X, surface(X), **options)
    assert iteration.called
    with mock.patch.object(solve, "usable_memory", return_value=0):
        with pytest.raises(LinAlgError, match=r"not conditionally positive definite.*Raise `smoothing`"):
            RBFInterpolator(X, surface(X), **options)
        with spy(iterative.ConjugateGradients, "run") as runs, pytest.raises(LinAlgError, match="hardly tell apart"):
            RBFInterpolator(X, noisy(X), kernel="gaussian", epsilon=1)
    assert not runs.called


def test_an_unconverged_iteration_is_never_returned_in_silence():
    X = scattered(700)
    for limit, outcome in ((2, pytest.raises(LinAlgError, match="still")), (5, pytest.warns(LinAlgWarning))):
        with iterating(), mock.patch.object(iterative, "_MAX_ITERATIONS", limit), outcome:
            RBFInterpolator(X, noisy(X))


def test_the_result_does_not_depend_on_the_threads():
    X, found = scattered(700), []
    for count in (1, 3):
        with on_threads(count), iterating():
            found.append([RBFInterpolator(X, noisy(X), neighbors)(X / 2) for neighbors in (None, 20)])
    assert_array_equal(*found)


# Neighbours.


@each_name
@pytest.mark.parametrize("n_dims", [1, 2, 4])
def test_neighbors(kernel, n_dims, instruction_set):
    X, queries = scattered(200, n_dims), scattered(37, n_dims, seed=1)
    options = {"kernel": kernel, "epsilon": 200 ** (1 / n_dims), "smoothing": np.arange(200) % 5 // 4 * 1e3}
    with spy(local.LocalFits, "_by_lu") as by_lu:
        assert_as_in_scipy(X, noisy(X), 1e-7, queries, neighbors=8 if n_dims == 1 else 31, **options)
    assert not by_lu.called


def test_one_neighbor_gives_the_nearest_value():
    X, queries = scattered(50), scattered(20, seed=1)
    found = RBFInterpolator(X, noisy(X), neighbors=1, kernel="linear")(queries)
    assert_allclose(found, noisy(X)[cdist(queries, X).argmin(axis=1)], atol=1e-15)


@pytest.mark.parametrize("count", [local.MANY_NEIGHBORS, local.MANY_NEIGHBORS + 1])
def test_queries_share_many_neighbors(count):
    X = scattered(130, 1)
    with spy(local.LocalFits, "_by_lu") as by_lu:
        assert_as_in_scipy(X, noisy(X), queries=scattered(700, 1, seed=1), neighbors=count)
    assert by_lu.called == (count > local.MANY_NEIGHBORS)


@pytest.mark.parametrize("layout", ["survey lines", "turned survey lines in metres"])
@pytest.mark.parametrize("degree", [1, 2])
def test_neighbors_on_one_line(layout, degree):
    X = layouts()[layout]
    plane = RBFInterpolator(X, (X - X[0]) @ [2, 3], neighbors=20, degree=degree)
    along, between = (X[:-4] + X[4:]) / 2, 0.7 * X[::4] + 0.3 * X[1::4]
    assert_allclose(plane(along), (along - X[0]) @ [2, 3], atol=1e-6)
    with pytest.warns(UserWarning, match="200 of the 200 queries lie on a line"):
        assert_allclose(plane(between), (between - X[0]) @ [2, 3], atol=1e-5)


# kcore's kernels.


def by_definition(k, X, y, queries, smoothing=0):
    ones = np.ones((len(X), 1))
    solution = np.linalg.solve(np.block([[k(X) + smoothing * np.eye(len(X)), ones], [ones.T, 0]]), np.append(y, 0))
    return k(queries, X) @ solution[:-1] + solution[-1]


KERNELS = {
    "anisotropic": kc.Matern(nu=1.5, length_scale=[0.05, 0.5]),
    "noisy": kc.Matern(nu=0.5) + kc.White(1e-4),
    "conditional": kc.Power(1.5),
    "function": kc.Radial(lambda r: np.exp(-r), length_scale=0.3),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kcore_kernel(name):
    k, X, queries = KERNELS[name], scattered(600), scattered(20, seed=1)
    expected = by_definition(k, X, y := noisy(X), queries)
    assert_allclose(RBFInterpolator(X, y, kernel=k)(queries), expected, atol=1e-9)
    with iterating():
        assert_allclose(RBFInterpolator(X, y, kernel=k)(queries), expected, atol=1e-6)
    nearest = np.argsort(cdist(queries[:1], X)[0])[:15]
    expected = by_definition(k, X[nearest], y[nearest], queries[:1], 0.01)
    assert_allclose(RBFInterpolator(X, y, 15, 0.01, k)(queries[:1]), expected, atol=1e-10)


def test_it_owns_its_data_and_its_kernel():
    scale = [1.0]
    for neighbors in (None, 10):
        X, k = scattered(40), kc.RBF(np.array([9.0, 5]))
        fit, queries = RBFInterpolator(X, y := noisy(X), neighbors, 0.1, k), X / 2
        expected = pickle.loads(pickle.dumps(fit))(queries)
        X[:], y[:], k.theta = 0, 0, k.theta + 1
        assert_array_equal(fit(queries), expected)
        fit = RBFInterpolator(queries, expected, neighbors, kernel=kc.Radial(lambda r: np.exp(-r * scale[0])))
        scale[0] += 1
        with pytest.raises(ValueError, match="has changed"):
            fit(queries)


# Input.


@pytest.mark.parametrize("neighbors", [None, 12])
def test_repeated_rows_are_ordinary_input(neighbors):
    X, rows, queries = scattered(40), np.append([7, 7, 30], np.arange(40)), scattered(9, seed=1)
    expected = interpolate.RBFInterpolator(X, noisy(X), neighbors)(queries)
    assert_allclose(RBFInterpolator(X[rows], noisy(X)[rows], neighbors)(queries), expected, atol=1e-11)
    values, smoothing = noisy(X[rows]), np.linspace(0, 0.1, len(rows))
    distances = np.sort(cdist(queries, X[rows]))
    queries = queries[distances[:, 11] < distances[:, 12]]  # where no tie between copies decides the neighbours
    assert_as_in_scipy(X[rows], values, queries=queries, neighbors=neighbors, smoothing=smoothing)
    with pytest.raises(LinAlgError, match=r"Rows 0 and (1|10) of `y` are the same point.*smoothing"):
        RBFInterpolator(X[rows], values, neighbors)


def test_a_kernels_noise_allows_two_values_at_a_point():
    k, X, y = kc.RBF() + kc.White(0.1), np.array([[0.0], [0], [1]]), np.array([1.0, 2, 5])
    assert_allclose(RBFInterpolator(X, y, kernel=k)(X), by_definition(k, X, y, X.copy()))


@pytest.mark.parametrize("neighbors", [None, 10])
def test_input_as_users_hold_it(neighbors):
    X, y = np.round(1000 * scattered(30)), np.arange(30) % 7
    queries = X + 3
    expected = interpolate.RBFInterpolator(X, y, neighbors, 0.5)(queries)
    for form in (np.ndarray.tolist, np.asfortranarray, np.float32, lambda A: A.astype(">i4"), pd.DataFrame):
        assert_allclose(RBFInterpolator(form(X), pd.Series(y), neighbors, [0.5] * 30)(form(queries)), expected)
    queries[3, 0], queries[5, 1], expected[[3, 5]] = np.nan, np.inf, np.nan
    assert_allclose(RBFInterpolator(X, y, neighbors, np.float32(0.5))(queries), expected)


SQUARE = [[0, 0], [1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": [[0, 0], [1, 0], [0, np.nan], [1, 1]]}, ValueError, r"y\[2, 1\] is nan"),
        ({"d": [0, np.inf, 2, 3]}, ValueError, r"d\[1\] is inf"),
        ({"d": np.ma.masked_equal([0, 1, 2, -999], -999)}, ValueError, "masked"),
        ({"d": list("1234")}, TypeError, "must hold numbers"),
        ({"y": np.empty((0, 2)), "d": []}, ValueError, "at least one point"),
        ({"y": SQUARE[:2] * 2, "d": [0, 1] * 2}, ValueError, "At least 3 data points.*`y` has 2 distinct"),
        ({"neighbors": 2}, ValueError, "At least 3 data points.*`neighbors` is 2"),
        ({"neighbors": 0}, ValueError, "at least 1"),
        ({"y": np.outer(range(4), [0.1, 0.7]) + 5e6}, LinAlgError, r"rank \(2/3\).*on a line"),
        ({"y": [[0, 5], [1, 5], [2, 5], [3, 5]]}, LinAlgError, r"rank \(2/3\)"),
        ({"smoothing": -1}, ValueError, "not negative"),
        ({"smoothing": [0, 0, np.nan, 0]}, ValueError, "finite"),
        ({"epsilon": 0}, ValueError, "not 0"),
        ({"kernel": kc.RBF(), "epsilon": 2}, ValueError, "no effect"),
        ({"kernel": np.exp}, ValueError, "or a kcore kernel"),
        ({"kernel": kc.RBF().on([0])}, LinAlgError, "can't tell some points apart"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        RBFInterpolator(**{"y": SQUARE, "d": [0, 1, 2, 5]} | arguments)
