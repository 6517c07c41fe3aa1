"""Each function that a formula may use, against NumPy or mpmath, and the routes that formulas take."""

from functools import lru_cache

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore.kernels.formula import functions
from tests.support import plans
from tests.support.gradients import assert_gradient_is_right, in_points
from tests.support.plain_loop import by_loop
from tests.support.platforms import WIDE

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 9, 5))
W5, MATRIX = np.arange(1, 6) / 4, RNG.normal(size=(5, 5))
SIZES = np.append(np.geomspace(1e-40, 1e40, 300), [*np.linspace(0, 20, 401), 1e160, 1e300])
ARGUMENTS = np.concatenate([SIZES, 0 - SIZES, 1 + SIZES[:150], 1 - SIZES[:150], np.arange(1, 99) * np.pi / 2])


def function_of(text, **names):
    return eval(f"lambda x, y, **p: (lambda {', '.join(names)}: {text})(**p)", globals())


def terms_of(k, X=X, Y=Y):
    return plans.terms_of(k, X, Y)


@pytest.mark.filterwarnings("ignore:.*not finite")
@pytest.mark.parametrize(
    "ufunc", [f for f in functions.BASIC | functions.DERIVED if f.nin == 1], ids=lambda ufunc: ufunc.__name__
)
def test_a_function_of_one_number_keeps_its_relative_accuracy(ufunc, instruction_set):
    # Its condition magnifies the rounding of exp2's argument.
    arguments = ARGUMENTS[abs(ARGUMENTS) < 20] if ufunc is np.exp2 else ARGUMENTS
    with np.errstate(all="ignore"):
        expected = ufunc(arguments.astype(WIDE)).astype(float)
    for function in (lambda x, y: ufunc(x[0] * y[0]), lambda x, y: np.sum(ufunc(x * y))):
        assert_allclose(kc.Formula(function)([[1.0]], arguments[:, None])[0], expected, rtol=4e-15)


def test_sines_and_angles_against_mpmath(instruction_set):
    x = np.concatenate([RNG.uniform(-10, 10, 500), RNG.uniform(-2e6, 2e6, 500), np.arange(1, 6e5, 997) * np.pi])
    y = RNG.normal(size=len(x)) * 10.0 ** RNG.integers(-3, 7, len(x))
    with mpmath.workdps(40):
        for ours, exact in [
            (lambda s, t: np.sin(s), lambda s, t: mpmath.sin(s)),
            (lambda s, t: np.cos(s), lambda s, t: mpmath.cos(s)),
            (np.arctan2, mpmath.atan2),
        ]:
            found = kc.Formula(lambda u, v, f=ours: f(*(u * v)))([[1, 1]], np.column_stack([x, y]))[0]
            assert_allclose(found, [float(exact(s, t)) for s, t in zip(x, y, strict=True)], rtol=3 * 2.0**-52)


@pytest.mark.parametrize(
    "text",
    [
        "np.dot(x, y) + np.inner(x, y) + np.vdot(x, y) + x.dot(y) + np.vecdot(x, y) + np.dot(x[0], y[1])",
        "x @ MATRIX @ y + (x - y) @ MATRIX[:, :2] @ W5[:2] + np.sum(MATRIX @ (x * y)) + np.inner(x, MATRIX) @ y",
        "sum(np.linalg.norm(x - y, ord) for ord in (None, 0, 1, 2, 3, 0.5, np.inf, -np.inf))",
        "sum(x * y) / len(x) + x.size + x.shape[0] + sum(a * b for a, b in zip(x, y))",
        "np.var(x - y) + (x * y).std() + np.amin(x + y) + np.sum(x * y, axis=-1) + np.sum(x[:0])",
        "np.sum((x - y - np.mean(x - y)) ** 2 / np.max(abs(x - y)))",
        "np.sum(x[W5 > 0.6] * y[2:]) + np.sum(x[:1] * y) + np.sum(np.diff(x) * np.diff(y)) + x[...][-2]",
        "np.sum((x > 0) + (y > 0)) + np.sum((x > 0) * (y > 0)) + (x > 0) @ (y > 0) + np.sum((x > 0) ^ (y > 0))",
        "np.sum((x > 0).astype(int) + (y > 0)) + np.any(x > y + 1) * 2 + np.all(x > y - 1) * 4 + np.max(x > y + 1)",
        "np.sum(np.where(W5 > 0.6, x, y) * np.sign(x - y)) + np.sum(np.ones_like(x) * [1, 2, 3, 4, 5] * y)",
        "np.sum(np.stack([x[0] * y[0], x @ y]) ** 2) + np.concatenate([x, [1.0]]) @ np.hstack([y, 2.0])",
        "np.sum((x - y) ** np.arange(5)) + np.sum(abs(x - y) ** W5) + np.sum(abs(x) ** y) + (x @ y) ** -3",
        "np.sum(np.clip(x - y, None, 0.5)) + (x * y).clip(min=0).sum() + (np.min(np.where(x > y, np.inf, y)) > 1)",
        "np.max(np.where(W5 > 1, -np.inf, x - y)) + np.sum(W5)",
        "np.count_nonzero(x > y) + np.average(x.ravel() * y) + np.append(x, 1) @ np.append(y, 2) + x.astype(bool) @ y",
        "x[:1] * y[:1]",
        "3",
    ],
)
def test_against_a_plain_loop(text):
    function, W = function_of(text), RNG.normal(size=(2, 3))
    k = kc.Formula(function)
    assert_allclose(k(X, Y), by_loop(function, X, Y), rtol=1e-12, atol=1e-12)
    expected = in_points(lambda X: (W * by_loop(function, X, Y[:3])).sum(), X[:2])
    assert_allclose(kc.contract_gradient(k, W, X[:2], Y[:3], wrt="X"), expected, rtol=1e-6, atol=1e-6)


@lru_cache(1)  # the instruction set varies fastest
def folded(fold, d):
    rng = np.random.default_rng(d)
    A, B = rng.normal(size=(101, d)), rng.normal(size=(53, d))
    return A, B, fold(1 + np.tanh(A[:, None] - B**2) * (A @ B.T)[..., None] / d**1.5, axis=-1)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 127, 128, 129, 260, 1001])
@pytest.mark.parametrize("fold", [np.sum, np.prod, np.max])
def test_any_width_and_shape(fold, d, instruction_set):
    def function(x, y):
        return fold(1 + np.tanh(x - y**2) * (x @ y) / d**1.5, axis=-1)

    A, B, expected = folded(fold, d)
    for rows, columns in [(101, 53), (1, 53), (101, 2), (13, 1)]:
        assert_allclose(kc.Formula(function)(A[:rows], B[:columns]), expected[:rows, :columns], rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("np.exp(-c * np.sum((x - y) ** 2))", ["SQUARED"]),
        ("np.exp(-np.linalg.norm(x - y) ** 2 / (2 * c**2))", ["SQUARED"]),
        ("np.exp(-((x - y) / c) @ ((x - y) / c))", ["SQUARED"]),
        ("np.exp(-np.sum(w * (y - x) * (y - x)))", ["SCALED"]),
        ("np.sum(abs(x - y)[1:] / w[1:])", ["ABSOLUTE"]),
        ("np.sum(abs(x - y) ** 0.7)", ["POWERED"]),
        ("(np.sum(w * x * y) + c) ** 2", ["DOT"]),
        ("np.sin(x) @ np.sin(y)", ["DOT"]),
        ("np.mean(np.exp(-w * (x - y) ** 2))", ["GAUSSIAN"]),
        ("np.sum(np.minimum(abs(x - y), c))", ["CAPPED"]),
        ("np.mean(x == y)", ["EQUAL"]),
        ("np.sum(abs(x - y) / (abs(x) + abs(y)))", ["RELATIVE"]),
        ("np.sum((x**2 - y**2) ** 2 / (x**2 + y**2))", ["CHI2"]),
        ("np.sum((x - y) ** 2 / (x + y))", ["INTERPRETED"]),  # on these rows, which have negative cells
        ("np.prod(np.maximum(0, 1 - abs(x - y) / (5 * c)))", ["HINGE_PRODUCT"]),
        ("np.prod(np.cos(w * (x - y)))", ["COSINE_PRODUCT"]),
        ("np.prod(1 + w * x * y)", ["SUBSETS"]),
        ("np.linalg.norm(x - y, c)", ["INTERPRETED"]),
        ("np.sum(np.minimum(x, y))", ["SMALLER"]),
        ("np.sum(np.minimum(x * x, y * y))", ["INTERPRETED"]),
        ("np.sum(1 / (1 + ((x - y) / w) ** 2))", ["SCALED_CAUCHY"]),
        ("np.sum(3 / (w * (x - y) ** 2 + 2))", ["SCALED_CAUCHY"]),
        ("np.sum((1 + (x - y) ** 2) ** -1)", ["CAUCHY"]),
        ("np.sum(1 / (w + (x - y) ** 2))", ["INTERPRETED"]),
        ("x @ y / np.sqrt((x @ x) * (y @ y))", ["DOT", "PLUS", "PLUS"]),
    ],
)
def test_the_loops_that_a_formula_runs_on(text, terms):
    parameters = {"c": 1.5, "w": W5}
    function = function_of(text, **parameters)
    k = kc.Formula(function, parameters=parameters)
    assert terms_of(k) == terms
    assert_allclose(k(X, Y), by_loop(function, X, Y, **parameters), rtol=1e-12, atol=1e-12)
    assert_gradient_is_right(k, X, Y)


def test_what_depends_on_one_row_is_not_in_the_loop_over_pairs():
    k = kc.Formula(lambda x, y: np.sum(np.minimum(np.exp(x) / np.exp(x).sum(), np.exp(y) / np.exp(y).sum())))
    ((leaf, _),) = plans.leaves_of(k, X, Y)
    assert [step.kind[0] for step in leaf.bytecode.steps] == ["MINIMUM"]


def test_only_a_formula_that_cannot_magnify_errors_takes_distances_from_dot_products(expanding_early):
    A, B = np.random.default_rng(0).normal(size=(2, 200, 30))
    kc.Formula(lambda x, y: np.cos(np.sum((x - y) ** 2)))(A, B)
    assert not expanding_early
    kc.Formula(lambda x, y: 2 * np.exp(-np.linalg.norm(x - y) / 9))(A, B)
    assert expanding_early


def test_rounding_decides_a_comparison_as_it_does_in_numpy():
    """49 * (1 / 49) is below 1."""
    grid = np.arange(0.0, 120, 7)[:, None] * [1, 0]
    for text in ["np.sum(abs(x - y) / 49 < 1)", "np.linalg.norm((x - y) / 49) < 1", "(x[0] - y[0]) * 0.1 - 0.7 == 0"]:
        assert_array_equal(kc.Formula(function_of(text))(grid, grid + 0), by_loop(function_of(text), grid), text)


def test_expanded_distances_are_zero_at_equal_rows():
    rows = np.random.default_rng(0).normal(size=(30, 37))
    assert not np.diagonal(kc.Formula(lambda x, y: np.sqrt(x @ x - 2 * (x @ y) + y @ y))(rows)).any()


@pytest.mark.parametrize(
    "text",
    [
        "np.where(np.sum((x - y) ** 2) == 0, 1, np.sin(c * np.linalg.norm(x - y)) / (c * np.linalg.norm(x - y)))",
        "np.sum(np.where(x + y > 0, (x - y) ** 2 / (c * (x + y)), 0))",
        "np.sum(np.where(x * y > 0, np.log(c * x) * np.log(c * y), 0))",
        "np.where(x[0] * y[0] > 0, np.log(c * x[0]) + np.log(c * y[0]), 0)",
        "np.exp(-c / np.sum((x - y) ** 2))",
        "np.arccos(np.clip(c * (x @ y) / 2, -1, 1))",
        "np.sum(abs(x - y) ** c) + np.prod(c * x * y) + np.max(c * abs(x - y))",
    ],
)
def test_a_branch_that_is_not_taken_may_be_undefined(text, instruction_set):
    rows, function = np.array([[0, 0], [0, 2], [1, 2], [1, 2], [3, 0.5]]), function_of(text, c=0)
    k = kc.Formula(function, parameters={"c": 0.8})
    assert_allclose(k(rows), by_loop(function, rows, c=0.8), rtol=1e-13)
    assert_gradient_is_right(k, rows)
    assert np.isfinite(kc.contract_gradient(k, np.ones((5, 5)), rows, wrt="X")).all()


@pytest.mark.parametrize(
    "text",
    [
        "np.sqrt(x @ y)",
        "np.sum(np.maximum(np.log(x * y), 0))",
        "np.max(np.sqrt(x * y + 1))",
        "np.sum(np.minimum(np.log(x + 1), y))",
        "np.sum(abs(x.clip(0) - y.clip(0)) / (abs(x.clip(0)) + abs(y.clip(0))))",
    ],
)
def test_what_is_nan_in_numpy_is_nan_with_a_warning(text, instruction_set):
    expected = by_loop(function_of(text), X, Y)
    assert 0 < np.isnan(expected).mean() < 1
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert_allclose(kc.Formula(function_of(text))(X, Y), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "text",
    ["np.sum(np.where(x * y > 0, c * np.log(x**2 * x) * np.sqrt(y), 0))", "np.where(x[0] > y[0], c * np.log(x[0]), 0)"],
)
def test_rows_with_undefined_parts_stay_in_float64(text):
    function, A, B = function_of(text, c=0), np.maximum(X, -1e-3), abs(Y)
    k = kc.Formula(function, parameters={"c": 2})
    assert plans.working_dtype(k, A, B) == np.float64
    assert_allclose(k(A, B), by_loop(function, A, B, c=2), rtol=1e-13)
    assert_gradient_is_right(k, A, B)
