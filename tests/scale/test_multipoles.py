"""`operator(tol=)` keeps its promise on all rows."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._run.products.multipole import product as multipole
from tests.support.forked import run_forked
from tests.support.products import product
from tests.support.radial import opaque, route_of
from tests.support.spies import spy
from tests.support.teams import on_threads

rng = np.random.default_rng(0)
N = 1200
#: The kernel for a length scale, and its function of the scaled distance.
KERNELS = {
    "exponential": (lambda scale: kc.Matern(nu=0.5, length_scale=scale), lambda r: np.exp(-r)),
    "Gaussian": (lambda scale: kc.RBF(scale**-2), lambda r: np.exp(-r * r)),
    "heavy tail": (lambda scale: kc.RationalQuadratic(a=scale**2), lambda r: 1 / (1 + r * r)),
    "cusp": (lambda scale: kc.PoweredExponential(scale**-0.2, beta=0.2), lambda r: np.exp(-(r**0.2))),
    "compact": (kc.Wendland, lambda r: np.maximum(0, 1 - r) ** 4 * (4 * r + 1)),
    "jump": (lambda scale: kc.Radial(lambda r: 1.0 * (r <= 1), length_scale=scale), lambda r: 1.0 * (r <= 1)),
    "growing": (lambda scale: kc.Radial(lambda r: r**3, length_scale=scale), lambda r: r**3),
}


def points(layout, n_axes, n_rows=N):
    own = np.random.default_rng(n_axes)
    X = own.random((n_rows, n_axes))
    if layout == "clusters":
        return X[own.integers(5, size=n_rows)] + own.normal(size=X.shape) * 10.0 ** own.integers(-6, -1, (n_rows, 1))
    if layout == "copies":
        return X[own.integers(600, size=n_rows) ** 2 // 600]
    if layout == "line":
        return X[:, :1] * [0.3, 1, 0][:n_axes]
    if layout == "outliers":
        X[:2] = [[1e12], [-1e5]]
    if layout == "grid":
        side = round(n_rows ** (1 / n_axes))
        return np.indices((side,) * n_axes).reshape(n_axes, -1).T / 32
    return X + 1.7e9 if layout == "far" else X


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    rng.bit_generator.state = np.random.default_rng(5).bit_generator.state


def assert_promise(operator, K, tol, *ways):
    """On weights that add up to 0, on equal ones, and on single columns, which show the entries' own errors."""
    n_columns, peak, rng = K.shape[1], abs(K).max(), np.random.default_rng(1)
    V = np.column_stack([rng.normal(size=n_columns), np.ones(n_columns), np.eye(n_columns)[:, :: n_columns // 14]])
    V[:, 0] -= V[:, 0].mean()
    errors = product(operator, V, "multipoles", *ways) - K @ V
    assert (abs(errors) <= tol * peak * abs(V).sum(axis=0)).all()
    rounding = 3e-14 * peak * np.sqrt(K.size)
    assert (np.linalg.norm(errors[:, :2], axis=0) <= 2 * tol * np.linalg.norm(K @ V[:, :2], axis=0) + rounding).all()


@pytest.mark.parametrize("scale", [1e-5, 0.01, 0.2, 1e4])
@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("layout", ["uniform", "clusters"])
def test_tiny_and_huge_length_scales(large, layout, name, scale):
    (make, function), X = KERNELS[name], points(layout, 2)
    assert_promise(make(scale).operator(X, tol=1e-6), function(cdist(X, X) / scale), 1e-6)


@pytest.mark.parametrize("layout", ["copies", "line", "outliers", "grid", "far"])
@pytest.mark.parametrize("name", ["exponential", "Gaussian", "jump", "growing"])
@pytest.mark.parametrize("n_axes", [1, 2])
def test_awkward_points_against_others(large, n_axes, name, layout):
    (make, function), X = KERNELS[name], points(layout, n_axes)
    operator, K = make(0.25).operator(X[:800], X[300:], tol=1e-5), function(cdist(X[:800], X[300:]) / 0.25)
    assert_promise(operator, K, 1e-5)
    assert_promise(operator.T, K.T, 1e-5)


@pytest.mark.parametrize("layout", ["uniform", "clusters", "line", "outliers"])
def test_three_dimensions_with_a_length_scale_for_each(large, layout):
    X, scales = points(layout, 3, 2500), np.array([0.3, 1.1, 0.3])
    K = np.exp(-cdist(X, X, "seuclidean", V=scales**2))
    assert_promise(kc.Matern(nu=0.5, length_scale=scales).operator(X, tol=1e-3), K, 1e-3)


@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-6, 1e-10, 3e-13])
def test_every_entry_is_within_the_tolerance_and_the_matrix_is_symmetric(large, tol, instruction_set):
    X = points("uniform", 2, 900 if tol > 1e-9 else 2000)
    columns = np.arange(0, len(X), 1 if tol > 1e-9 else 10)
    with spy(multipole, "translate") as translate:
        found = product(kc.Matern(nu=0.5).operator(X, tol=tol), np.eye(len(X))[:, columns], "multipoles")
    assert translate.called
    assert abs(found - np.exp(-cdist(X, X[columns]))).max() <= tol
    assert_allclose(found[columns], found[columns].T, rtol=0, atol=1e-14)


def test_the_operator_is_symmetric_in_three_dimensions(large):
    X, (u, v) = points("uniform", 3, 5000), rng.normal(size=(2, 5000))
    operator = kc.RBF(20).operator(X, tol=1e-2)
    assert_allclose(u @ product(operator, v, "multipoles"), v @ (operator @ u), rtol=1e-12)


@pytest.mark.parametrize(("n_axes", "n_rows", "tol"), [(1, 20_000, 1e-9), (2, 25_000, 1e-6), (3, 35_000, 1e-3)])
def test_all_rows_at_a_size_that_takes_the_route_by_itself(n_axes, n_rows, tol):
    X, V = points("clusters", n_axes, n_rows), rng.normal(size=(n_rows, 1))
    k = kc.Matern(nu=0.5, length_scale=0.1)
    exact = product((k * kc.Linear().on([n_axes])).operator(np.column_stack([X, np.ones(n_rows)])), V, "tiles")
    assert np.linalg.norm(product(k.operator(X, tol=tol), V, "multipoles") - exact) <= tol * np.linalg.norm(exact)


def chord(degrees):
    latitudes, longitudes = np.radians(degrees.T)
    X = np.column_stack(
        [np.cos(latitudes) * np.cos(longitudes), np.cos(latitudes) * np.sin(longitudes), np.sin(latitudes)]
    )
    return cdist(X, X)


WIDE = rng.random((N, 5))
R, SCALES = cdist(WIDE[:, :2], WIDE[:, :2]), np.array([0.2, 0.7])
STRETCHED = cdist(WIDE[:, :2] / SCALES, WIDE[:, :2] / SCALES)
FORMS = {
    "Formula": (kc.Formula(lambda x, y: 1 / (1 + np.linalg.norm((x - y) / SCALES))), lambda: 1 / (1 + STRETCHED)),
    "table": (kc.Radial(opaque(special.j0), length_scale=0.2), lambda: special.j0(R / 0.2)),
    "any nu": (
        kc.Matern(nu=2.5) - 0.5 * kc.Matern(nu=0.8),
        lambda: (kc.Matern(nu=2.5) - 0.5 * kc.Matern(nu=0.8))(WIDE[:, :2]),
    ),
    "sum and product": (
        kc.RBF(3) * kc.Matern(nu=0.5) + 2 * kc.RBF(50) + 1,
        lambda: np.exp(-3 * R * R - R) + 2 * np.exp(-50 * R * R) + 1,
    ),
    "proportional scales": (
        kc.Matern(nu=0.5, length_scale=SCALES) * kc.Matern(nu=0.5, length_scale=2 * SCALES),
        lambda: np.exp(-1.5 * STRETCHED),
    ),
    "two distances": (
        kc.Matern(nu=0.5, length_scale=SCALES) + kc.RBF(9),
        lambda: np.exp(-STRETCHED) + np.exp(-9 * R * R),
    ),
    "Gaussians on columns": (kc.RBF(25).on([0]) * kc.RBF(1 / 0.49).on([1]), lambda: np.exp(-(STRETCHED**2))),
    "near cancellation": (
        kc.RBF([1, 2]) - kc.RBF([1.001, 2]),
        lambda: (kc.RBF([1, 2]) - kc.RBF([1.001, 2]))(WIDE[:, :2]),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_kernels_of_one_distance_on_some_columns(large, name):
    k, expected = FORMS[name]
    assert_promise(k.on([0, 1]).operator(WIDE, tol=1e-6), expected(), 1e-6)


def test_noise_a_sphere_a_reference_and_float32(large):
    degrees = np.column_stack([rng.uniform(-90, 90, N), rng.uniform(-180, 180, N)])
    k, K = kc.Matern(nu=0.5, length_scale=2000).on_sphere(radius=6000), np.exp(-3 * chord(degrees))
    assert_promise((k + kc.White(0.3)).operator(degrees, tol=1e-3), K + 0.3 * np.eye(N), 1e-3, "sorting")
    assert_promise(k.against(degrees).operator(degrees[:700], tol=1e-3), K[:700], 1e-3)
    single = WIDE[:, :2].astype(np.float32) + np.float32(1000)
    assert_promise(kc.RBF(9).operator(single, tol=1e-6), np.exp(-9 * cdist(single, single) ** 2), 1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda r: np.exp(-r) + (r == 0),
        lambda r: np.exp(-r) + (r == 0.5),
        lambda r: np.exp(-r) + (abs(r - 0.5) < 1e-9),
        lambda r: np.exp(-r * r) + np.exp(-(((r - 0.5) / 1e-7) ** 2)),
    ],
    ids=["nugget", "one distance", "thin shell", "narrow ring"],
)
def test_a_needle_is_not_missed(large, function):
    X = points("uniform", 2)
    X[:4] = [[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.25, 0.25]]
    assert route_of(kc.Radial(function), X) == "trace"
    assert_promise(kc.Radial(function).operator(X, tol=1e-4), function(cdist(X, X)), 1e-4)


@pytest.mark.parametrize(("n_axes", "tol"), [(1, 0), (2, 1e-6)])
@pytest.mark.parametrize("outlier", [1e4, 1e40])
@pytest.mark.parametrize(
    "function",
    [lambda r: r * r * np.exp(-r * r), lambda r: 1 + r * np.exp(-r), lambda r: np.exp(-((r - 8) ** 2))],
    ids=["from 0", "on a constant", "ring"],
)
def test_a_bump_is_seen_inside_a_far_larger_box(large, function, outlier, n_axes, tol):
    """The function has the same value at 0 as far away."""
    X = 16 * points("uniform", n_axes)
    X[3] = 16 * outlier
    assert_promise(kc.Radial(function).operator(X, tol=tol), function(cdist(X, X)), tol or 1e-12)


def test_a_far_sample_is_accurate_beside_its_own_values(large):
    X, Y = points("uniform", 2), points("uniform", 2) + 3
    assert_promise(kc.RBF(5).operator(X, Y, tol=1e-6), np.exp(-5 * cdist(X, Y) ** 2), 1e-6)


def test_copies_take_no_quadratic_time():
    """No box around the copies has a series, since the function jumps at 0."""
    X = np.repeat(points("uniform", 2, 3), 100_000, axis=0)
    k = kc.Radial(lambda r: np.exp(-r) + (r == 0))
    with spy(multipole, "add_near_sums") as near:
        found = product(k.operator(X, tol=1e-6), np.ones(len(X)), "multipoles")
    assert sum(call.args[-1] for call in near.call_args_list) <= 9
    assert_allclose(found, np.repeat(1e5 * k(X[::100_000]).sum(axis=1), 100_000), rtol=1e-6)


@pytest.mark.parametrize(
    ("k", "n_rows", "n_axes", "tol"),
    [
        (kc.RBF(), 3000, 2, 1e-6),
        (kc.RBF(), 20_000, 4, 1e-6),
        (kc.RBF(), 20_000, 2, 1e-14),
        (kc.RBF(), 20_000, 2, 0),
        (kc.Polynomial(), 20_000, 2, 1e-6),
        (kc.RBF([1, 2]) * kc.Matern(), 20_000, 2, 1e-6),
        (kc.Radial(lambda r: np.cos(1e4 * r)), 15_000, 2, 1e-6),
    ],
    ids=["small", "wide", "below reach", "no tolerance", "not radial", "two distances", "nowhere smooth"],
)
def test_anything_else_gets_the_exact_product(k, n_rows, n_axes, tol):
    X = rng.random((n_rows, n_axes))
    found = product(k.operator(X, tol=tol), X[:, 0], "tiles")
    assert_allclose(found[:5], k(X[:5], X) @ X[:, 0], rtol=1e-9)


def test_a_small_radius_stays_on_its_support():
    X = points("uniform", 2, 50_000)
    product(kc.Wendland(0.005).operator(X, tol=1e-6), X[:, 0], "support")


@pytest.mark.parametrize("tol", [-1e-6, np.nan, np.inf, "1e-6", None, [1e-6], 1j])
def test_an_invalid_tolerance_is_refused(tol):
    for call in (kc.RBF().operator, kc.RBF().against([[0]]).operator):
        with pytest.raises((TypeError, ValueError), match="tol"):
            call([[1]], tol=tol)


def test_complex_and_invalid_vectors_and_an_overflow(large):
    X, v = points("uniform", 2), rng.normal(size=N) + 1j * rng.normal(size=N)
    operator = kc.Matern(nu=0.5).operator(X, tol=1e-9)
    assert_allclose(product(operator, v, "multipoles"), np.exp(-cdist(X, X)) @ v, atol=1e-6)
    found = operator @ np.column_stack([v.real, np.append(np.nan, v.real[1:])])
    assert_array_equal(np.isnan(found), np.tile([False, True], (N, 1)))
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert not np.isfinite(kc.Radial(lambda r: np.exp(1e3 * r)).operator(X, tol=1e-6) @ v.real).all()


@pytest.mark.parametrize(("n_axes", "has_y"), [(2, False), (2, True), (3, False)])
def test_same_bits_on_any_number_of_threads(large, n_axes, has_y):
    X, V = points("clusters", n_axes, 9000), rng.normal(size=(9000, 2))
    arguments = (X[::2] * 0.9, X) if has_y else (X,)
    with kc.threads(1):
        serial = product(kc.Matern(nu=0.5).operator(*arguments, tol=1e-3), V, "multipoles")
    with on_threads(3):
        assert_array_equal(kc.Matern(nu=0.5).operator(*arguments, tol=1e-3) @ V, serial)


def test_python_threads_share_an_operator_and_the_points_stay_as_they_were():
    X, results = np.asfortranarray(points("far", 2, 30_000)), []
    before, operator = X.copy(), kc.Matern().operator(X, tol=1e-4)
    helpers = [threading.Thread(target=lambda: results.append(operator @ before[:, 0])) for _ in range(3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for helper in helpers:
            action(helper)
    assert_array_equal(results, [product(operator, before[:, 0], "multipoles")] * 3)
    assert_array_equal(X, before)


def test_ctrl_c_abandons_a_product_and_leaves_the_operator_usable():
    run_forked("""
        import numpy as np, kcore as kc
        from tests.support.process import interrupt
        from tests.support.products import product

        X = np.random.default_rng(0).random((100_000, 2))
        for k, way in (kc.Matern(), "multipoles"), (kc.Canberra(), "sorting"):
            operator = k.operator(X, tol=1e-6)
            interrupt(lambda: [operator @ X for _ in range(1000)])
            assert np.array_equal(product(operator, X, way), k.operator(X, tol=1e-6) @ X)
    """)
