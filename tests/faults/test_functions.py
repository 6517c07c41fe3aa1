"""Users' functions in `Radial` and `Formula`, against NumPy itself and closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, interpolate, sparse, special, stats
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._graph.nodes import running_order
from tests.support.gradients import assert_gradient_is_right, in_points
from tests.support.plain_loop import by_loop
from tests.support.plans import leaves_of
from tests.support.radial import opaque, route_of

ROWS = np.random.default_rng(0).normal(size=(400, 2))
DAYS = np.arange(400.0)[:, None]
CLOSE = {"rtol": 1e-12, "atol": 1e-12}


def function_of(text, **constants):
    return eval(f"lambda x, y: {text}", {"np": np, **constants})


def assert_as_in_numpy(function, X, Y):
    assert_array_equal(kc.Formula(function)(X, Y), by_loop(function, X, Y))


MIXING = {
    "median": lambda r: np.exp(-((r / np.median(r)) ** 2)),
    "mean": lambda r: np.exp(-r / (1 + r.mean())),
    "maximum": lambda r: 1 - r / (r.max() + 1e-9),
    "normalised": lambda r: np.exp(-r) / np.exp(-r).sum(),
    "length": lambda r: np.exp(-r * len(r) ** -0.2),
    "first": lambda r: np.cos(r - r[0]),
    "sorted": lambda r: np.exp(-np.sort(r)),
    "random": lambda r: np.exp(-r) + 1e-3 * np.random.default_rng(len(r)).random(r.shape),
    "integer at 0": np.vectorize(lambda r: 1 if r == 0 else math.sin(r) / r),
    "integer far out": np.vectorize(lambda r: max(1 - r / 0.3, 0)),
    "integer at both ends": np.vectorize(lambda r: 1 if r == 0 else 0.3 - r if r < 0.3 else 0),
}


@pytest.mark.parametrize("function", MIXING.values(), ids=MIXING)
@pytest.mark.parametrize("n_rows", [1, 2, 181, 182, 400])
def test_a_function_that_is_not_element_wise_is_an_error(function, n_rows):
    k, X = kc.Radial(function), ROWS[:n_rows]
    for use in (
        lambda: k(X),
        lambda: k(X, X + 1),
        lambda: k.diag(X),
        lambda: k.operator(X) @ X,
        lambda: kc.contract_gradient(k, np.ones((n_rows, n_rows)), X, wrt="X"),
        lambda: kc.Radial(function, compact=True).sparse(X),
    ):
        with pytest.raises(ValueError, match="element-wise"):
            use()


def by_mask(r):
    values = np.exp(-r / 9)
    values[r == 30] += 0.3
    return values


@pytest.mark.parametrize(
    "function",
    [
        by_mask,
        lambda r: (r < 1).astype(int),
        lambda r: np.floor(3 - r).astype(int),
        lambda r: stats.norm.pdf(r),
        lambda r: np.exp(-np.outer(r, np.arange(1, 40))).astype("f") @ np.full(39, 1 / 39, "f"),
        lambda r: integrate.quad_vec(lambda s: np.exp(-s * r), 0, 1)[0],
        interpolate.interp1d([0.01, 99], [1, 0]),
        np.vectorize(lambda r: 1 if r == 0 else math.sin(r) / r, otypes=[float]),
    ],
)
@pytest.mark.parametrize("n_rows", [3, 182])
def test_an_element_wise_function_is_accepted(function, n_rows):
    X, Y = ROWS[:n_rows], ROWS[:n_rows] + [9, 0] * (ROWS[:n_rows, :1] > 0) + 0.1
    assert_allclose(kc.Radial(function)(X, Y).ravel(), function(cdist(X, Y).ravel()), atol=1e-6)


#: Each has 0.3 more at the distance 30, and the route that it takes.
SEASONAL = {
    "comparison": (lambda r: np.exp(-r / 9) + 0.3 * (r == 30), "trace"),
    "bump": (lambda r: np.exp(-r / 9) + 0.3 * np.exp(-(((r - 30) / 1e-4) ** 2)), "trace"),
    "mask": (by_mask, "call"),
    "isclose": (lambda r: np.exp(-r / 9) + 0.3 * np.isclose(r, 30), "call"),
    "interp": (lambda r: np.exp(-r / 9) + np.interp(r, [29.999, 30, 30.001], [0, 0.3, 0]), "call"),
    "SciPy": (lambda r: special.exp2(-r / 9 / math.log(2)) + 0.3 * (r == 30), "call"),
}


@pytest.mark.parametrize(("function", "route"), SEASONAL.values(), ids=SEASONAL)
@pytest.mark.parametrize("length_scale", [1, 7, [7]])
def test_a_narrow_feature(function, route, length_scale):
    k, X = kc.Radial(function, length_scale=length_scale), 1.7e9 + DAYS
    expected = function(abs(DAYS - DAYS.T) / length_scale)
    assert_allclose(expected[0, 30 * np.max(length_scale)], 0.3 + math.exp(-30 / 9))
    assert route_of(k, X) == route
    assert_allclose(k(X), expected, **CLOSE)
    assert_allclose(k(X[:50], X), expected[:50], **CLOSE)
    assert_allclose(k.against(X)(X[::2]), expected[::2], **CLOSE)
    assert_allclose(k(sparse.csr_array(DAYS)), expected, **CLOSE)
    assert_allclose(k.operator(X) @ np.ones(400), expected.sum(1), **CLOSE)
    assert_allclose(k.sparse(X, threshold=0.3).toarray(), expected * (expected > 0.3), **CLOSE)


def scattered(rng, span, width, gap):
    """Whole numbers, of which one pair is `gap` apart."""
    X = rng.integers(span, size=(1000, width)).astype(float)
    X[1] = X[0] + gap
    return X


@pytest.mark.parametrize(
    ("make", "distance", "width"),
    [
        (lambda rng: np.arange(1234.0)[:, None], 1233, 0),
        (lambda rng: np.arange(1234.0)[:, None] / 24, 1231 / 24, 1e-9),
        (lambda rng: scattered(rng, 10**6, 1, 12_347), 12_347, 0),
        (lambda rng: scattered(rng, 10**9, 1, 86_400), 86_400, 0),
        (lambda rng: scattered(rng, 500, 2, [1, 1]), math.sqrt(2), 0),
        (lambda rng: np.indices((30, 30)).reshape(2, -1).T * 1.0, math.sqrt(29**2 + 28**2), 0),
        (lambda rng: rng.random((1000, 2)), 0.41237, 1e-4),
    ],
    ids=["the longest lag", "hours in days", "irregular", "seconds", "sites", "grid", "no grid"],
)
@pytest.mark.parametrize("wrap", [opaque, lambda function: function], ids=["untraced", "traced"])
def test_a_narrow_feature_that_few_pairs_hit(make, distance, width, wrap):
    X = make(np.random.default_rng(0))
    R = cdist(X, X)

    def function(r):
        return np.exp(-r / R.max()) + (abs(r - distance) <= width)

    assert 0 < np.mean(abs(R - distance) <= width) < 1e-3
    assert abs(kc.Radial(wrap(function))(X) - function(R)).max() < 1e-12


def test_a_smooth_function_keeps_its_table_on_a_grid():
    for X in (DAYS, DAYS / 10, np.indices((20, 20)).reshape(2, -1).T):
        assert route_of(kc.Radial(special.j0, length_scale=9), X) == "table"


@pytest.mark.parametrize("route", ["call", "table", "trace"])
@pytest.mark.parametrize("length_scale", [49, 0.1, [49]])
def test_a_jump_at_a_multiple_of_the_length_scale(route, length_scale):
    """49 * (1 / 49) is below 1."""
    X = DAYS[: 100 if route == "call" else 400] * np.max(length_scale) / 7
    for function in (lambda r: r < 3, lambda r: r <= 3):
        k = kc.Radial(function if route == "trace" else opaque(function), length_scale=length_scale)
        assert route_of(k, X) == route
        assert_array_equal(k(X), function(abs(X - X.T) / length_scale))


def test_the_slope_on_a_narrow_feature():
    k = kc.Radial(lambda r: np.interp(r, [30.999, 31.001, 31.003], [0, 1, 0]))
    assert_allclose(kc.contract_gradient(k, np.ones((1, 1)), [[31.0]], [[0.0]], wrt="X"), 500, rtol=1e-6)


def bessel(nu):
    """The Matérn kernel of z, and its derivative."""

    def function(z):
        return np.where(z == 0, 1, 2 * (z / 2) ** nu * special.kv(nu, z) / special.gamma(nu))

    return function, lambda z: -2 * (z / 2) ** nu * special.kv(nu - 1, z) / special.gamma(nu)


ROOT = math.sqrt(3)
#: Each function, and its derivative in a form that is accurate near 0.
SLOPES = {
    "Matern 3/2": (lambda r: (1 + ROOT * r) * np.exp(-ROOT * r), lambda r: -3 * r * np.exp(-ROOT * r)),
    "exponential": (lambda r: np.exp(-r / 3), lambda r: -np.exp(-r / 3) / 3),
    "variogram": (lambda r: 1 - np.exp(-r * r), lambda r: 2 * r * np.exp(-r * r)),
    "nugget": (lambda r: np.where(r == 0, 2, 1 / (1 + r * r)), lambda r: -2 * r / (1 + r * r) ** 2),
    "sinc": (lambda r: np.where(r == 0, 1.7, np.sin(1.7 * r) / r), lambda r: -2.89 * special.spherical_jn(1, 1.7 * r)),
    "Bessel": bessel(0.8),
}


def beside_training_points(n_rows):
    """Y, and X: Y standardised and scaled back, with some rows moved further."""
    Y = 3 + 2 * ROWS[:n_rows]
    X = (Y - Y.mean(0)) / Y.std(0) * Y.std(0) + Y.mean(0)
    X[::2] += np.geomspace(1e-15, 1e-2, n_rows // 2)[:, None]
    return X, Y, np.linalg.norm(X - Y, axis=1, keepdims=True)


def slopes_in_points(derivative, X, Y, r):
    return derivative(np.where(r > 0, r, 1)) * (X - Y) / np.where(r > 0, r, 1)


@pytest.mark.parametrize(("function", "derivative"), SLOPES.values(), ids=SLOPES)
@pytest.mark.parametrize("route", ["call", "table", "trace"])
def test_a_gradient_beside_a_training_point(function, derivative, route):
    X, Y, r = beside_training_points(200 if route == "table" else 60)
    is_traced = route == "trace" and function is not SLOPES["Bessel"][0]
    k, expected = kc.Radial(function if is_traced else opaque(function)), slopes_in_points(derivative, X, Y, r)
    assert route_of(k, X, Y, with_points=True) == (route if is_traced or route == "table" else "call")
    assert_allclose(kc.contract_gradient(k, np.eye(len(X)), X, Y, wrt="X"), expected, atol=1e-6)
    if is_traced:
        k = kc.Formula(lambda x, y: function(np.linalg.norm(x - y)))
        assert_allclose(kc.contract_gradient(k, np.eye(len(X)), X, Y, wrt="X"), expected, atol=1e-6)


@pytest.mark.parametrize("n_rows", [60, 200])
def test_matern_as_a_radial_has_the_built_in_gradient(n_rows):
    (X, Y, _), W = beside_training_points(n_rows), np.random.default_rng(0).normal(size=(n_rows, n_rows))
    ours, built_in = (
        kc.contract_gradient(k, W, X, Y, wrt="X") for k in (kc.Radial(SLOPES["Matern 3/2"][0]), kc.Matern())
    )
    assert_allclose(ours, built_in, **CLOSE)


@pytest.mark.parametrize("nu", [0.55, 0.8, 2.3])
@pytest.mark.parametrize("n_rows", [60, 200])
def test_the_built_in_matern_beside_a_training_point(nu, n_rows):
    (X, Y, r), k = beside_training_points(n_rows), kc.Matern(nu=nu, length_scale=math.sqrt(2 * nu))
    expected = slopes_in_points(bessel(nu)[1], X, Y, r)
    assert_allclose(kc.contract_gradient(k, np.eye(n_rows), X, Y, wrt="X"), expected, **CLOSE)


COUNTS = np.random.default_rng(0).integers(-3, 4, (9, 3)) * 1.0


def test_a_negative_base(instruction_set):
    K = kc.Formula(lambda x, y: (-0.5) ** abs(x[0] - y[0]))([[0], [1], [2]])
    assert_array_equal(K[0], [1, -0.5, 0.25])
    assert_allclose(kc.Radial(lambda r: (-0.5) ** r)(DAYS)[0, :3], [1, -0.5, 0.25])


@pytest.mark.parametrize(
    "text",
    [
        "np.prod((-1) ** (x + y))",
        "np.sum((x * y) ** abs(x - y))",
        "(x @ y) ** np.sum(x == y)",
        "np.sum(np.array([-2, 0, 0.5]) ** abs(x - y))",
        "np.power(-2, (49 * x[0] + 49 * y[0]) / 49)",
        "np.sum(1.0 ** (1 / abs(x - y)) + (1 / abs(x - y)) ** (0 * x))",
        "np.exp(-np.sqrt(1 / np.sum((x - y) ** 2)))",
    ],
)
def test_powers_at_the_edges_of_their_domain(text, instruction_set):
    function = function_of(text)
    assert_allclose(kc.Formula(function)(COUNTS, COUNTS + 0), by_loop(function, COUNTS), **CLOSE)


@pytest.mark.parametrize("exponent", [lambda n: n, lambda n: n + 1, lambda n: 6 / n, lambda n: 49 * n / 49])
def test_a_whole_exponent_that_is_being_learned(exponent):
    k, dots = kc.Formula(lambda x, y, n: (x @ y) ** exponent(n), parameters={"n": 3.0}), ROWS[:9] @ ROWS[:9].T
    assert_allclose(k(ROWS[:9], eval_gradient=True)[0], dots ** exponent(3), **CLOSE)
    expected = exponent(3) * dots ** (exponent(3) - 1) @ ROWS[:9]
    assert_allclose(kc.contract_gradient(k, np.ones((9, 9)), ROWS[:9], ROWS[:9] + 0, wrt="X"), expected, **CLOSE)


def test_the_gradient_in_a_negative_base():
    k = kc.Formula(lambda x, y, rho: np.sum((-rho) ** abs(x - y)), parameters={"rho": 0.5})
    assert_gradient_is_right(k, COUNTS)


def test_values_that_numpy_has_exactly(instruction_set):
    assert kc.Formula(lambda x, y: np.log10(x[0] * y[0]) >= 3)([[10]], [[100]]) == 1
    assert kc.Formula(lambda x, y: np.exp2(x[0] + y[0]) >= 8)([[1]], [[2]]) == 1
    assert kc.Formula(lambda x, y: np.sqrt(3 - np.log10(x[0] * y[0])))([[10]], [[100]]) == 0
    assert kc.Radial(lambda r: np.log10(1 + r) >= 2)(DAYS)[0, 99] == 1


FUNCTIONS = """
    np.exp(u) np.exp2(u) np.expm1(u) np.log(u) np.log2(u) np.log10(u) np.log1p(u) np.sqrt(u) np.sin(u) np.cos(u)
    np.tan(u) np.sinh(u) np.cosh(u) np.tanh(u) np.arcsin(u/41) np.arccos(u/41) np.arctan(u) np.arcsinh(u)
    np.arccosh(1+u) np.arctanh(u/41) np.arctan2(u,3) np.hypot(u,3) np.sinc(u) np.radians(u) u**3 u**-2 u**(1/3) 3**u
""".split()  # noqa: SIM905


@pytest.mark.parametrize("text", FUNCTIONS)
def test_a_threshold_at_a_functions_own_value(text, instruction_set):
    f, X = eval(f"lambda u: {text}"), np.arange(1.0, 41)[:, None]
    assert_as_in_numpy(lambda x, y: np.sum(f(x * y) == f(X[:, 0])), X, [[1.0]])
    assert_as_in_numpy(lambda x, y: f(x[0] * y[0]) == f(X[16, 0]), X, [[1.0]])


@pytest.mark.parametrize("text", FUNCTIONS)
def test_a_function_that_is_compared_has_its_gradient(text):
    f, X, Y = eval(f"lambda u: {text}"), abs(ROWS[:3]), abs(ROWS[3:5])
    function = function_of("np.sum(np.where(f(x + y) < 1e9, f(x + y), 0))", f=f)
    expected = in_points(lambda X: by_loop(function, X, Y).sum(), X)
    assert_allclose(kc.contract_gradient(kc.Formula(function), np.ones((3, 2)), X, Y, wrt="X"), expected, 1e-6, 1e-7)


@pytest.mark.parametrize("d", [2, 3, 7, 8, 13, 24, 128, 129, 300])
def test_a_sum_at_its_threshold(d, instruction_set):
    X, Y = np.random.default_rng(d).integers(4, size=(2, 9, d)) / 10
    for text in ["np.sum((x - y) ** 2)", "np.mean(abs(x - y))", "np.std(x * y)", "np.append(x * y, 0.1).sum()"]:
        value = function_of(text)
        threshold = np.sort(by_loop(value, X, Y), axis=None)[40]
        assert_as_in_numpy(function_of("np.sign(f(x, y) - t)", f=value, t=threshold), X, Y)


MATRIX = np.random.default_rng(0).integers(-2, 3, (3, 3))


@pytest.mark.parametrize(
    "text",
    [
        "np.sum(((x > 0) @ B) * y) + np.sum((B @ (x > 0)) + (y > 0)) + np.dot(x > 0, B) @ np.inner(y > 0, B)",
        "np.sum((x > 0) @ A * y) + np.sum(x @ B * y) + (x > 0) @ B[0] + (x > 0) @ A[0]",
        "np.vecdot(x, A) @ y + 9 * np.vecdot(A, x) @ y + np.vecdot(x, A[:2]) @ y[:2]",
        "np.inner(A, x) @ y + 9 * np.inner(x, A) @ y + x.dot(A) @ np.dot(A, y) + np.vdot(A[:, :1], x * y)",
        "np.sum(np.ones_like(x > 0) + (y > 0)) + np.sum(np.zeros_like(x > 0) + (x > 0) + (y > 0))",
        "np.linalg.norm(x > 0, np.inf) + np.linalg.norm(y > 0, np.inf) + np.linalg.norm(x[0] - y[0])",
    ],
)
def test_numpys_meaning(text):
    assert_as_in_numpy(function_of(text, A=MATRIX, B=MATRIX >= 0), COUNTS, COUNTS[::-1])


def test_a_function_of_booleans_that_numpy_rounds_is_named():
    with pytest.raises(TypeError, match=r"exp of booleans.*astype\(float\)"):
        kc.Formula(lambda x, y: np.sum(np.exp(x == y)))(ROWS[:3], ROWS[3:6])


@pytest.mark.parametrize("d", [3, 10, 200])
def test_a_correlation_on_constant_rows(d, instruction_set):
    def correlation(x, y):
        spread = x.std() * y.std()
        return np.where(spread > 0, np.mean((x - x.mean()) * (y - y.mean())) / spread, 0)

    X = np.vstack([np.outer([0.1, 0.3, 0.7, 1, 1 / 3], np.ones(d)), np.random.default_rng(0).normal(size=(3, d))])
    assert_allclose(kc.Formula(correlation)(X), by_loop(correlation, X), **CLOSE)


@pytest.mark.parametrize(
    "text",
    [
        "np.where(abs(x[0] - y[0]) / 49 < 1, np.log(1 - abs(x[0] - y[0]) / 49), 0)",
        "np.where(x[0] * y[0] * 0.1 * 3 != 2.1, 1 / (2.1 - x[0] * y[0] * 0.1 * 3), 0)",
        "np.where(np.sum((x / 70 - y / 70) ** 2) <= 0.25, np.sqrt(0.25 - np.sum((x / 70 - y / 70) ** 2)), 0)",
        "np.where((x[0] - y[0]) / 49 - 1, 2, 3)",
    ],
)
def test_a_branch_sees_the_numbers_that_its_condition_tested(text, instruction_set):
    X, function = np.array([[0, 0], [1, 0], [7, 0], [49, 0], [21, 28], [28, 21], [56, 28]]), function_of(text)
    assert_allclose(kc.Formula(function)(X, X + 0), by_loop(function, X), **CLOSE)


def test_an_expanded_distance_of_scaled_rows_is_zero_at_equal_rows():
    k = kc.Formula(lambda x, y: np.sqrt((x / 3) @ (x / 3) - 2 * ((x / 3) @ (y / 3)) + (y / 3) @ (y / 3)))
    assert not np.diagonal(k(np.random.default_rng(0).normal(size=(30, 37)))).any()


def circular(r):
    return np.where(r < 1, 2 / np.pi * (np.arccos(r) - r * np.sqrt(1 - r * r)), 0)


@pytest.mark.parametrize(
    ("function", "route"),
    [
        (circular, "table"),
        (np.sinc, "table"),
        (lambda r: np.where(r < 3, np.cos(r), 0), "table"),
        (lambda r: np.exp(-r), "trace"),
        (lambda r: np.sinc(r) + (r == 3), "trace"),
        (lambda r: np.sinc(r) + (r > 2.3456) * (r < 2.3457), "trace"),
        (lambda r: np.sinc(r) + np.exp(-(((r - 2.3456) / 1e-4) ** 2)), "trace"),
        (lambda r: np.cos(r) ** 1000, "trace"),
    ],
)
def test_a_slow_function_takes_a_table_if_it_can_hide_no_feature(function, route):
    X, k = np.vstack([np.random.default_rng(0).normal(size=(1100, 1)), DAYS[:5]]), kc.Radial(function)
    assert route_of(k, X) == route
    with np.errstate(invalid="ignore"):
        assert_allclose(k(X), function(cdist(X, X)), **CLOSE)


def test_the_sign_of_a_wave_needs_no_loop_of_numpys(instruction_set):
    quarters = np.arange(-40, 41)[:, None] * np.pi / 2
    X = np.vstack([quarters, np.nextafter(quarters[:40], 0), np.nextafter(quarters[:40], -99)])
    function = function_of("np.sum(1.0 * (np.cos(x - y) > 0) + 2.0 * (np.sin(x - y) > 0))")
    assert_as_in_numpy(function, X, quarters[38:43])
    leaves = leaves_of(kc.Formula(function), np.hstack([X, X]))
    parts = [part for leaf, _ in leaves for part in running_order([leaf.summand])]
    assert parts and not any(getattr(part, "ufunc", None) for part in parts)
