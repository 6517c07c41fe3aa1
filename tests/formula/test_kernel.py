"""A Formula as an ordinary kernel, and what it refuses."""

import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import kcore as kc
from tests.support.cases.formula import cauchy, gaussian
from tests.support.gradients import assert_gradient_is_right, in_points
from tests.support.plain_loop import by_loop
from tests.support.plans import warning_for_nan

X, Y = np.random.default_rng(0).normal(size=(2, 40, 3))


def test_parameters_go_by_their_names():
    given = {"gamma": 0.5}
    k = kc.Formula(gaussian, parameters=given)
    assert k.get_params(deep=False) == {"function": gaussian, "parameters": given, "declared": "unknown"}
    assert k.get_params()["gamma"] == k.gamma == 0.5
    assert_allclose(k.set_params(gamma=2)(X), kc.RBF(2)(X), atol=1e-15)
    k.gamma = 3
    assert (k.parameters, given) == ({"gamma": 3}, {"gamma": 0.5})
    whole = (kc.White(1) + k.named("own")).with_bounds(own__gamma=(1, 9)).set_params(k2__gamma=4)
    assert [each.name for each in whole.hyperparameters] == ["k1__noise", "own__gamma"]
    assert_allclose(np.exp([whole.theta[1], *whole.bounds[1]]), [4, 1, 9])
    assert k.with_bounds(gamma="fixed").n_dims == 0
    assert pickle.loads(pickle.dumps(whole)) == clone(whole) == whole != whole.clone_with_theta([0, 0])
    with pytest.raises(ValueError, match="Formula's gamma must be finite"):
        k.set_params(gamma=np.nan)
    with pytest.raises(ValueError, match="no parameter 'beta'"):
        k.set_params(beta=1)
    other = k.with_bounds(gamma=(1, 9)).set_params(function=cauchy, parameters={"width": 1}, width=2)
    assert repr(other) == repr(kc.Formula(cauchy, parameters={"width": 2}))


def test_whole_numbers_stay_whole():
    k = kc.Formula(lambda x, y, at, degree: (x[at] @ y[at]) ** degree, parameters={"at": [0, 2], "degree": 3})
    k = k.with_bounds(at="fixed")
    assert_allclose(k.clone_with_theta(k.theta)(X), (X[:, ::2] @ X[:, ::2].T) ** 3, atol=1e-13)
    with pytest.warns(RuntimeWarning, match="learned power.*fixed"):
        k.clone_with_theta(k.theta + 0.1)(X)


def test_only_positive_numbers_are_learned_whatever_their_names():
    def function(x, y, theta, shift, w):
        return np.sum(w * np.cos(x - y) ** 2) * np.log(theta) + shift * w.sum()

    k = kc.Formula(function, parameters={"theta": 1, "shift": -2, "w": [3, 0, 5]})
    assert_allclose(np.exp(k.theta), [1, 3, 5])
    assert_gradient_is_right(k, X[:5])
    k.theta = np.log([2, 4, 6])
    assert_allclose(k(X), by_loop(function, X, theta=2, shift=-2, w=np.array([4, 0, 6])), rtol=1e-13)


@pytest.mark.parametrize("parameters", [[1.0], {"a b": 1}, {"a__b": 1}, {"declared": 1}, {"c": "1"}, {"c": np.eye(2)}])
def test_other_parameters_are_refused(parameters):
    with pytest.raises((TypeError, ValueError), match="Formula's"):
        kc.Formula(gaussian, parameters=parameters)


def test_in_estimators():
    y = np.sin(X).sum(1)
    k = kc.Formula(lambda x, y, scale: np.exp(-np.sum(((x - y) / scale) ** 2) / 2), parameters={"scale": [1, 1, 1]})
    ours, theirs = (GaussianProcessRegressor(each, alpha=1e-2).fit(X, y) for each in (k, gp.RBF([1, 1, 1])))
    assert_allclose(ours.kernel_.scale, theirs.kernel_.length_scale, rtol=1e-6)
    ours = GridSearchCV(SVC(kernel=kc.Formula(gaussian, parameters={"gamma": 1})), {"kernel__gamma": [0.3, 30]})
    theirs = GridSearchCV(SVC(), {"gamma": [0.3, 30]})
    assert_allclose(*(search.fit(X, y > 0).cv_results_["mean_test_score"] for search in (ours, theirs)))


def test_in_expressions():
    def function(x, y, w):
        return np.exp(np.tanh(w * x) @ np.tanh(w * y) - np.sum(x**2 / w) - np.sum(y**2 / w))

    def rbf(A, B):
        return np.exp(-np.square(A[:, None] - B).sum(-1))

    k, A, B = kc.Formula(function, parameters={"w": [1.5, 2]}, declared="psd"), X[:5], Y[:4]
    whole = k.normalized().on([2, 0]) * kc.RBF(1) + k.centered_at([1, 0]).on([0, 1])

    def expected(A, B):
        def inner(A, B):
            return by_loop(function, A, B, w=np.array([1.5, 2]))

        P, Q, o = A[:, [2, 0]], B[:, [2, 0]], [[1, 0]]
        cosine = inner(P, Q) / np.sqrt(np.outer(np.diag(inner(P, P)), np.diag(inner(Q, Q))))
        return cosine * rbf(A, B) + inner(A[:, :2], B[:, :2]) - inner(A[:, :2], o) - inner(o, B[:, :2]) + inner(o, o)

    assert_allclose(whole(A, B), expected(A, B), atol=1e-14)
    assert_gradient_is_right(whole, A, B)
    found = kc.contract_gradient(whole, np.ones((5, 4)), A, B, wrt="Y")
    assert_allclose(found, in_points(lambda B: expected(A, B).sum(), B), atol=1e-8)


def through_a_view(x, y):
    first = x[:2]
    x *= 2
    return first @ y[:2]


def assign(x, y):
    x[0] = 0
    return x @ y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: 1 if x @ y > 0 else 0, r"`if`.*on the data.*np\.where"),
        (lambda x, y: max(x @ y, 0), r"`max`.*np\.maximum"),
        (lambda x, y: math.exp(x @ y), r"math module.*np\.exp"),
        (lambda x, y: math.floor(x @ y), "math module"),
        (lambda x, y: special.j0(np.linalg.norm(x - y)), "function j0"),
        (lambda x, y: np.sum(x % 2 * y), "function remainder"),
        (lambda x, y: np.median(x - y), r"numpy\.median"),
        (lambda x, y: (x - y).cumsum()[0], r"\.cumsum"),
        (lambda x, y: np.add.reduce(x * y), r"add\.reduce"),
        (lambda x, y: np.sum(x * y, where=[True, False, True]), r"numpy\.sum.*where"),
        (lambda x, y: np.sum(np.divide(x, y, where=y > 0)), "divide with the option where"),
        (lambda x, y: np.asarray(x) @ y, r"np\.asarray"),
        (lambda x, y: np.sum((x - y)[x > 0]), r"indexing by the data.*np\.where"),
        (lambda x, y: np.sum(x[:, None] * y), "more than one dimension"),
        (lambda x, y: np.sum(x.astype(int) * y), "conversion to int"),
        (lambda x, y: abs(np.sum(1j * x * y)), "real numbers"),
        (assign, "assignment"),
        (through_a_view, "a write to a slice"),
        (lambda x, y: np.multiply(x, y, out=np.empty(3)).sum(), "a buffer"),
        (lambda x, y: np.prod([x[0], y[0]]), r"given a list.*np\.stack"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises(TypeError, match=f"{message}.*Radial.*Custom"):
        kc.Formula(function)(X, Y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, y: x * y, "one number.*a vector of 3"),
        (lambda x, y: None, "one number.*None"),
        (lambda x, y: x[:2] @ y, "lengths 2 and 3"),
        (lambda x, y: np.sum(x[:2] * y), "broadcast"),
        (lambda x, y: sum(x[0] * y[0] + i for i in range(200)), "more than 150 operations"),
    ],
)
def test_other_mistakes(function, message):
    with pytest.raises(ValueError, match=message):
        kc.Formula(function)(X, Y)


def test_a_parameter_is_a_plain_number_unless_it_is_being_learned():
    k = kc.Formula(lambda x, y, n, c: math.sqrt(c) * x[:n] @ y[:n], parameters={"n": 2, "c": 4.0})
    assert_allclose(k(X), 2 * X[:, :2] @ X[:, :2].T, atol=1e-14)
    with pytest.raises(TypeError, match=r"(?s)a parameter that is being learned.*fixed"):
        k(X, eval_gradient=True)
    assert k.with_bounds(n="fixed", c="fixed")(X, eval_gradient=True)[1].shape == (40, 40, 0)


def swallowing(x, y):
    try:
        return math.exp(x @ y)
    except TypeError:
        return 0.0


def through_another_name(x, y):
    total = same = np.zeros(3)
    total += x * y
    return same.sum()


@pytest.mark.parametrize(
    "function",
    [
        swallowing,
        through_another_name,
        lambda x, y: x @ y + 1e-8 * isinstance(x, np.ndarray),
        lambda x, y: x @ y + isinstance(x, np.ndarray),
        lambda x, y, calls=itertools.count(): x @ y + next(calls),  # noqa: B008
    ],
)
def test_a_trace_that_differs_from_the_function_is_refused(function):
    with pytest.raises(ValueError, match="but its compiled form"):
        kc.Formula(function)(X, Y)


def test_a_formula_that_cancels_is_not_taken_for_a_wrong_trace():
    k = kc.Formula(lambda x, y: x @ x - 2 * (x @ y) + y @ y)
    assert_allclose(k(X + 1e6, Y + 1e6), -kc.Power(2)(X, Y), atol=1e-2)


def test_changes_in_place_and_in_closures_count():
    scale = [1.0]

    def function(x, y):
        gap = same = x - y
        gap *= scale[0]
        total = 0
        total += same @ same
        return total

    k, before = kc.Formula(function), X.copy()
    reference = k.against(Y)
    assert_allclose(reference(X), -kc.Power(2)(X, Y))
    assert_allclose(k(X, Y), -kc.Power(2)(X, Y))
    scale[0] = 3.0
    with pytest.raises(ValueError, match="but its compiled form"):
        reference(X)
    assert_allclose(k(X, Y), -9 * kc.Power(2)(X, Y))
    assert_array_equal(X, before)


@pytest.mark.parametrize(
    "use",
    [
        lambda k: k(X),
        lambda k: k(sparse.csr_array(X)),
        lambda k: k.sparse(X, threshold=0),
        lambda k: k.operator(X),
        lambda k: k.centered_at(0)(X, Y),
        lambda k: kc.contract_gradient(k, np.ones((40, 40)), X, wrt="X"),
    ],
)
def test_a_function_that_is_not_symmetric_is_never_mirrored(use):
    k = kc.Formula(lambda x, y: np.sum(np.exp(x - 2 * y)))
    with pytest.raises(ValueError, match="not symmetric"):
        use(k)


def test_on_two_samples_it_need_not_be_symmetric():
    def function(x, y):
        return np.sum(np.exp(x - 2 * y))

    k, expected = kc.Formula(function), by_loop(function, X, Y[:30])
    assert_allclose(k(X, X.copy()), by_loop(function, X))
    assert_allclose(k.against(Y[:30])(X), expected)
    assert_allclose(k.operator(X, Y[:30]).T @ X, expected.T @ X)


def test_one_row_that_breaks_the_symmetry_is_found():
    rows = X.copy()
    rows[7, 0] = 99
    with pytest.warns(RuntimeWarning, match="not symmetric"):
        K = kc.Formula(lambda x, y: x @ y + (x[0] > 50))(rows)
    assert_array_equal(np.isnan(K), (np.arange(40) == 7)[:, None] != (np.arange(40) == 7))


@pytest.mark.parametrize(
    ("function", "is_proved"),
    [
        (lambda x, y: np.exp(-np.sum(x * x - 2 * x * y + y * y)), True),
        (lambda x, y: x @ y / np.linalg.norm(x) / np.linalg.norm(y), True),
        (lambda x, y: np.sum(np.sin(x - y) * np.tanh(y - x) + np.cosh(x - y)) + abs(x[0] - y[0]), True),
        (lambda x, y: (x - y) @ np.ones((3, 3)) @ (x - y), True),
        (lambda x, y: np.sum(np.where(x < y, x, y)), False),
        (lambda x, y: x @ np.ones((3, 3)) @ y, False),
    ],
)
def test_symmetry_is_checked_at_each_pair_only_without_a_proof(function, is_proved):
    k = kc.Formula(function)
    assert ("symmetric" in warning_for_nan(k, X)) != is_proved
    assert_allclose(k(X), by_loop(function, X), rtol=1e-12, atol=1e-13)
    assert_array_equal(k(X), k(X).T)


@pytest.mark.parametrize(
    "function", [lambda x, y: 1e-30 * x[0] * y[1], lambda x, y: x @ y + 1e-8 * x[0]], ids=["tiny", "slight"]
)
def test_asymmetry_is_judged_at_the_kernels_own_scale(function):
    with pytest.raises(ValueError, match="not symmetric"):
        kc.Formula(function)(X)


def test_rounding_under_arccos_is_neither_asymmetry_nor_a_wrong_trace():
    def angular(x, y):
        return np.arccos(np.clip((x / np.linalg.norm(x)) @ y / np.linalg.norm(y), -1, 1))

    def on_sphere(x, y):
        return np.arccos(
            np.clip(np.sin(x[0]) * np.sin(y[0]) + np.cos(x[0]) * np.cos(y[0]) * np.cos(x[1] - y[1]), -1, 1)
        )

    rng = np.random.default_rng(0)
    for function in (angular, on_sphere):
        for rows in [rng.integers(1, 10, (60, 2)) / 10, *rng.random((100, 1, 2)), *rng.random((30, 3, 2))]:
            assert_allclose(kc.Formula(function)(rows), by_loop(function, rows), atol=1e-7)


def test_a_row_without_values_leaves_the_others_as_they_are():
    k = kc.Formula(lambda x, y: np.arccos(x @ y / np.sqrt((x @ x) * (y @ y))) + np.sum(np.log(x * x) * np.log(y * y)))
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert_array_equal(k(np.vstack([X, np.zeros(3)]))[:-1, :-1], k(X))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_is_not_mirrored_over_a_nan(sign):
    rows = np.zeros((40, 1))
    rows[1], rows[38] = 6 * sign, -6 * sign
    with pytest.warns(RuntimeWarning, match="not symmetric"):
        K = kc.Formula(lambda x, y: np.sqrt(np.minimum(1, 10 - x[0] + y[0])))(rows)
    assert np.argwhere(np.isnan(K)).tolist() == [[1, 38], [38, 1]]
