"""`Radial` on each of its routes, and Matérn's tables, against the function itself on SciPy's distances."""

import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from scipy.interpolate import interp1d
from scipy.spatial.distance import cdist

import kcore as kc
from kcore.kernels import matern, radial_function
from tests.support.csr import by
from tests.support.plans import working_dtype
from tests.support.platforms import or_out_of_range
from tests.support.radial import opaque, route_of

X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
R = cdist(X, Y)
GRID = np.indices((15, 15)).reshape(2, -1).T.astype(float)
#: Distances from 0 to 1,000 that are exact, whatever computes them.
LINE = np.append(0, np.geomspace(1e-40, 1e3, 999))[:, None]
ORIGINS = np.zeros((40, 1))

#: Each function, and its derivative.
FUNCTIONS = {
    "stable": (lambda r: np.exp(-(r**1.5)), lambda r: -1.5 * r**0.5 * np.exp(-(r**1.5))),
    "cusp": (lambda r: np.exp(-(r**0.1)), lambda r: -0.1 * r**-0.9 * np.exp(-(r**0.1))),
    "Bessel": (special.j0, lambda r: -special.j1(r)),
    "oscillating": (lambda r: np.cos(20 * r), lambda r: -20 * np.sin(20 * r)),
    "kink": (lambda r: np.maximum(1 - r / 1.7, 0), lambda r: (r < 1.7) / -1.7),
    "jump": (lambda r: r < 1.3, np.zeros_like),
    "ring": (lambda r: np.maximum(0.1 - abs(r - 1.2), 0), lambda r: (abs(r - 1.2) < 0.1) * np.sign(1.2 - r)),
    "nugget": (lambda r: np.where(r == 0, 1, 0.5 * np.exp(-r)), lambda r: -0.5 * np.exp(-r)),
    "thin plate": (lambda r: special.xlogy(r * r, r), lambda r: r + 2 * special.xlogy(r, r)),
    "variogram": (lambda r: 1 - np.exp(-r), lambda r: np.exp(-r)),
}
each_function = pytest.mark.parametrize(("function", "derivative"), FUNCTIONS.values(), ids=FUNCTIONS)
FROM_SCIPY = [FUNCTIONS[name][0] for name in ("Bessel", "thin plate")]
each_route = pytest.mark.parametrize("route", ["call", "table", "trace"])


def uses_table(k, X, Y=None):
    return route_of(k, X, Y) == "table"


def on_route(route, function):
    return function if route == "trace" else opaque(function)


def assert_close(values, expected, tolerance=1e-12):
    assert np.all(abs(values - expected) <= tolerance * np.maximum(1, abs(1.0 * expected)))


@each_function
@pytest.mark.parametrize("route", ["table", "trace"])
def test_values(function, derivative, route, instruction_set):
    k, route = kc.Radial(on_route(route, function)), "table" if function in FROM_SCIPY else route
    assert route_of(k, X, Y) == route
    assert route_of(k, X[:20], Y) == "call"
    assert_close(k(X, Y), function(R))
    assert_close(k(X[:20], Y), function(R[:20]))
    near = LINE[LINE[:, 0] < 5]
    assert route_of(k, ORIGINS, near) == route
    assert_close(k(ORIGINS, near), function(near.T))
    assert_array_equal(np.diag(k(X)), function(np.zeros(200)))


@each_function
@each_route
def test_gradient_for_each_feature(function, derivative, route):
    scales, n_rows = np.array([0.9, 1.5, 1.1]), 200 if route == "table" else 20
    k, squares = kc.Radial(on_route(route, function), length_scale=scales), ((X[:n_rows, None] - Y) / scales) ** 2
    if route == "trace" and function in FROM_SCIPY:
        route = "call"
    assert route_of(k, X[:n_rows], Y, with_theta=True) == route
    r = np.sqrt(squares.sum(axis=2, keepdims=True))
    expected = -derivative(r) * squares / r
    assert_close(k(X[:n_rows], Y, eval_gradient=True)[1], expected, 1e-8)
    W = np.cos(R[:n_rows])
    assert_allclose(kc.contract_gradient(k, W, X[:n_rows], Y), np.einsum("ij,ijk", W, expected), 1e-8, 1e-8)


@each_route
@pytest.mark.parametrize("edge", [1, 2, math.sqrt(5), 3, 5])
def test_pairs_exactly_at_a_jump(edge, route, instruction_set):
    n_rows = 20 if route == "call" else 225
    for function in (lambda r: r < edge, lambda r: r <= edge):
        k = kc.Radial(on_route(route, function))
        assert route_of(k, GRID[:n_rows], GRID) == route
        K, gradient = k(GRID[:n_rows], GRID, eval_gradient=True)
        assert_array_equal(K, function(cdist(GRID[:n_rows], GRID)))
        assert not gradient.any()


@pytest.mark.parametrize("route", ["table", "trace"])
def test_only_a_smooth_function_may_take_distances_from_dot_products(route, expanding_early):
    Z = np.random.default_rng(0).integers(-3, 4, (200, 16)) + 0.25
    distances = cdist(Z, Z)
    assert_array_equal(kc.Radial(on_route(route, lambda r: r < 8))(Z), distances < 8)
    assert not expanding_early
    assert_close(kc.Radial(on_route(route, lambda r: np.exp(-r / 8)))(Z), np.exp(-distances / 8))
    assert expanding_early


@pytest.mark.parametrize("length_scale", [5, 0.3, 49, 1e-7, [3, 7]])
@each_route
def test_compact_is_zero_from_distance_one_on(length_scale, route):
    def function(r):
        seen.append(r.max() if isinstance(r, np.ndarray) else 0)
        return 2 - r

    n_rows, seen = 2 if route == "call" else 200, []
    k = kc.Radial(on_route(route, function), length_scale=length_scale, compact=True)
    points = np.tile(np.vstack([np.zeros(2), np.diag(np.broadcast_to(length_scale, 2))]), (n_rows, 1))
    assert route_of(k, points) == route
    assert_array_equal(k(points), np.tile(2 * np.eye(3), (n_rows, n_rows)))
    assert k.sparse(points).nnz == 3 * n_rows**2
    assert max(seen) < 1


@pytest.mark.parametrize(
    ("function", "route"), [(np.cos, "table"), (lambda r: np.sqrt(1 - r), "call"), (lambda r: np.sqrt(1 - r), "trace")]
)
def test_compact_writes_csr_by_a_search(function, route):
    k, Z = kc.Radial(on_route(route, function), length_scale=0.3, compact=True), np.vstack([X, Y])
    assert k.is_compact()
    assert route_of(k, Z) == route
    S, r = by("TreeSearch", k.sparse, Z), cdist(Z, Z) / 0.3
    assert S.nnz == np.count_nonzero(r < 1)
    assert_close(S.toarray(), np.where(r < 1, function(r.clip(max=1)), 0))


@pytest.mark.parametrize(
    "function",
    [
        opaque(lambda r: np.cos(300 * r)),
        lambda r: np.exp(-r).astype(np.float32),
        lambda r: np.sin(r) / r,
        lambda r: np.sqrt(R.max() + 0.1 - r),
        interp1d([0, R.max() + 0.1], [1, 0]),
    ],
    ids=["too fast", "too coarse", "NaN at 0", "NaN further out", "an error further out"],
)
def test_the_function_itself_is_called_where_a_table_fails(function):
    k = kc.Radial(function)
    assert route_of(k, X, Y) == "call"
    assert_close(k(X, Y), function(R))


def test_small_calls_build_no_table(monkeypatch):
    monkeypatch.setattr(radial_function, "tabulate", None)
    matern._table.cache_clear()
    sizes = []
    kc.Radial(lambda r: sizes.append(r.size) or r)(X[:20], Y[:5])
    kc.Matern(nu=0.8)(X[:20], Y[:5], eval_gradient=True)
    assert max(sizes) == 100
    assert sum(sizes) < 120
    assert matern._table.cache_info().currsize == 0


def test_a_table_is_cached_until_its_function_changes(monkeypatch):
    built, power, original = [], [1], radial_function.tabulate
    monkeypatch.setattr(radial_function, "tabulate", lambda *given: built.append(1) or original(*given))
    radial_function._tables.clear()
    k = kc.Radial(opaque(lambda r: np.exp(-(r ** power[0]))))
    assert_array_equal(k(X, Y), k(X, Y))
    assert len(built) == 1
    power[0] = 1 + 1e-9
    assert_close(k(X, Y), np.exp(-(R ** power[0])))
    assert len(built) == 2


def test_a_kept_table_notices_a_small_change():
    """Each function differs from the one before in a sliver of one cell."""
    functions = [
        lambda r: r < 2,
        lambda r: r <= 2,
        lambda r: r < 2.01,
        lambda r: np.where(abs(r - 1.005) < 0.003, 0.5, r < 2.01),
    ]
    k, points = kc.Radial(opaque(lambda r: functions[0](r))), np.arange(0, 3, 1 / 512)[:, None]
    while functions:
        assert uses_table(k, ORIGINS, points)
        assert_array_equal(k(ORIGINS, points)[0], functions[0](points[:, 0]))
        functions.pop(0)


@pytest.mark.parametrize(
    "function",
    [lambda r: np.exp(-r.astype("f")), lambda r: np.exp(-r).astype("f"), lambda r: np.exp(-r).round(8)],
    ids=["float32 argument", "float32 value", "eight decimals"],
)
def test_the_gradient_of_a_function_that_rounds(function):
    """A slope magnifies the noise by up to 49 (Markov) x 2.3 (Lebesgue) x 64, the distance over half a cell."""
    gradient = kc.Radial(function)(X, Y, eval_gradient=True)[1][..., 0]
    assert_close(gradient, R * np.exp(-R), 49 * 2.3 * 64 * np.finfo("f").eps)


@pytest.mark.parametrize("power", [1, 2, 3])
def test_the_gradient_on_a_plateau_beside_a_weak_kink(power):
    k = kc.Radial(opaque(lambda r: 1 + 1e-3 * np.maximum(1.7 - r, 0) ** power))
    beyond = 1.7 + np.geomspace(3e-4, 0.1, 50)[:, None]
    assert_close(k([[0]], beyond, eval_gradient=True)[1], 0, 1e-9)


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_a_gradient_scales_with_its_function(size):
    gradient = kc.Radial(opaque(lambda r: size * np.cos(40 * r)))(X[:9], Y, eval_gradient=True)[1][..., 0]
    assert_close(gradient / size, 40 * R[:9] * np.sin(40 * R[:9]), 1e-8)


@pytest.mark.parametrize("n_rows", [3, 225], ids=["few", "many"])
def test_errors_name_the_distance(n_rows):
    def call(function):
        return kc.Radial(function, length_scale=2)(GRID[:n_rows], GRID)

    with pytest.raises(ValueError, match=r"NaN at distance 0\.0\. .*r == 0"):
        call(lambda r: np.sin(r) / r)
    with pytest.raises(ValueError, match=r"NaN at distance 2\.5\."):
        call(lambda r: np.sqrt(2.49 - r))
    with pytest.raises(ValueError, match=r"NaN at distance 5\.0\."):
        kc.contract_gradient(kc.Radial(lambda r: np.sqrt(4.99 - r)), np.ones((n_rows, 225)), GRID[:n_rows], GRID)
    with pytest.raises(ValueError, match=r"NaN at distance 0\.0\."):
        call(np.ma.log)
    for function in (lambda r: 1.0, lambda r: r[:, None], lambda r: r[1:], lambda r: 1j * r, lambda r: None):
        with pytest.raises(ValueError, match=r"one real number for each distance, .* distances, from 0 to \d"):
            call(function)
    with pytest.raises(TypeError, match=r"distances, from 0 to .* whole array at once"):
        call(lambda r: math.exp(-r))


def test_an_infinite_value_warns():
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert np.isinf(np.diag(kc.Radial(lambda r: 1 / r)(X))).all()


def test_a_function_may_change_its_argument():
    assert_close(kc.Radial(lambda r: np.exp(np.negative(r, out=r), out=r))(X, Y), np.exp(-R))


def test_a_table_keeps_the_bounds_that_the_function_keeps():
    k = kc.Radial(opaque(lambda r: np.exp(-r * r)))
    assert uses_table(k, ORIGINS, LINE)
    assert (k(ORIGINS, LINE).min(), k(ORIGINS, LINE).max()) == (0, 1)


@or_out_of_range()
def test_distances_too_small_for_a_table():
    k, tiny = kc.Radial(opaque(lambda r: np.exp(-(r**0.01)))), 1e-200 * LINE
    assert uses_table(k, ORIGINS, LINE)
    assert not uses_table(k, ORIGINS, tiny)
    assert_close(k(ORIGINS, tiny), k.function(tiny.T))
    assert_close(kc.Radial(lambda r: np.exp(-(r**0.01)))(ORIGINS, tiny), k.function(tiny.T))


def test_sparse_rows_and_a_reference():
    k, rows = kc.Radial(special.j0), np.where(abs(X) > 0.5, X, 0)
    assert uses_table(k, sparse.csr_array(rows), sparse.csr_array(Y))
    assert_close(k(sparse.csr_array(rows), sparse.csr_array(Y)), special.j0(cdist(rows, Y)))
    reference = k.against(Y)
    for factor in (1, 9):  # the second needs a longer table
        assert_close(reference(factor * X), special.j0(cdist(factor * X, Y)))


def test_in_a_graph_that_runs_in_long_double():
    k = kc.Radial(special.j0) + 1e-60 * kc.Constant(1e60)
    assert uses_table(k, X, Y)
    assert working_dtype(k, X, Y) == np.longdouble
    assert_close(k(X, Y), special.j0(R) + 1)


@pytest.mark.parametrize("nu", [1e-5, 0.1, 0.34, 0.35, 0.8, 1, 2, 4.5, 30])
def test_matern_and_its_derivative_from_tables(nu):
    k = kc.Matern(nu=nu, length_scale=1.3)
    assert uses_table(k, ORIGINS, LINE)
    K, gradient = k(ORIGINS, LINE, eval_gradient=True)
    assert (K[0, 0], gradient[0, 0, 0], K.max()) == (1, 0, 1)
    assert K.min() >= 0
    with mpmath.workdps(30):
        for column in [*range(1, 900, 53), *range(900, 1000, 5)]:
            z = mpmath.sqrt(2 * nu) * LINE[column, 0] / 1.3
            factor = 2 * (z / 2) ** nu / mpmath.gamma(nu)
            assert abs(K[0, column] - factor * mpmath.besselk(nu, z)) < 1e-13
            assert abs(gradient[0, column, 0] - factor * z * mpmath.besselk(mpmath.mpf(nu) - 1, z)) < 1e-13
