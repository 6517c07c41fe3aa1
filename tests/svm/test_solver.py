"""Each route of the solver reaches the optimum, and hard problems end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel

import kcore as kc
from kcore._core.scheduler import threads_used
from kcore._solvers.svm import dual, matrices, problems
from kcore.sklearn import SVC, SVR, OneClassSVM
from tests.support.forked import run_forked
from tests.support.process import run_python
from tests.svm.inputs import classes, coefficients, curve, decisions, worst_breach

SMALL_CACHE = 0.1  # which leaves working sets of 256


@pytest.fixture
def routes(monkeypatch):
    """The names of the routes that fits have taken."""
    taken, views = set(), []

    def side_by_side(function, tools, *rest, original=problems.side_by_side):
        views.extend(tools if len(tools) > 1 else [])
        return original(function, tools, *rest)

    def improve(solver, rows, variables, choice, original=dual._Solver.improve):
        taken.add("waiting" if not choice.is_working_set else "whole" if len(choice.indices) == len(rows) else "parts")
        taken.add(type(solver.matrix).__name__)
        if solver.matrix in views:
            taken.add("side by side")
        original(solver, rows, variables, choice)

    class Subproblem(dual.Subproblem):
        def solve(self, *arguments):
            n_steps, variables, fresh = super().solve(*arguments)
            if len(fresh) < variables.shape[1]:
                taken.add("dropping")
            return n_steps, variables, fresh

    class SmallProblems:
        def __init__(self, *arguments, original=problems.SmallProblems):
            self.job = original(*arguments)

        def __getattr__(self, name):
            return getattr(self.job, name)

        def solve(self, chosen, matrix, *rest):
            self.job.solve(chosen, matrix, *rest)
            if self.job.is_solved.any():
                taken.add("in the core" if len(chosen) == len(self.job.is_solved) else "in groups")
                taken.update(["on threads"] * (threads_used() > 1))

    monkeypatch.setattr(dual._Solver, "improve", improve)
    monkeypatch.setattr(problems, "side_by_side", side_by_side)
    monkeypatch.setattr(problems, "SmallProblems", SmallProblems)
    monkeypatch.setattr(dual, "Subproblem", Subproblem)
    return taken


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"C": 10, "gamma": 0.05}, {"parts", "waiting", "dropping"}),
        ({"C": 10, "gamma": 0.05, "shrinking": False}, {"parts"}),
        ({"C": 1, "gamma": 0.05, "cache_size": SMALL_CACHE}, {"parts", "waiting"}),
        ({"C": 1, "gamma": 3, "cache_size": SMALL_CACHE}, {"parts"}),  # far more free variables than fit
    ],
    ids=["default", "no shrinking", "small cache", "many free"],
)
def test_working_sets_reach_the_optimum(routes, arguments, expected):
    X, y = classes(3500)
    model = SVC(tol=1e-5, **arguments).fit(X, y)
    assert routes >= expected | {"Computed"}
    assert model.shrinking or not routes & {"waiting", "dropping"}
    assert worst_breach(model, rbf_kernel(X, gamma=model.gamma), y, model.C) <= 1e-5


@pytest.mark.parametrize("precomputed", [False, True])
@pytest.mark.parametrize("name", ["SVR", "OneClassSVM"])
def test_working_sets_of_the_other_machines(routes, name, precomputed):
    X, y = curve(1500)
    X, kernel = (rbf_kernel(X), "precomputed") if precomputed else (X, "rbf")
    ours = {"SVR": SVR, "OneClassSVM": OneClassSVM}[name](kernel=kernel, tol=1e-6, cache_size=SMALL_CACHE).fit(X, y)
    theirs = getattr(svm, name)(kernel=kernel, tol=1e-6).fit(X, y)
    assert routes >= {"parts", "Stored" if precomputed else "Computed"}
    assert_allclose(decisions(ours, X[:99]), decisions(theirs, X[:99]), atol=1e-3)


@pytest.mark.parametrize(("cache_size", "route"), [(200, "in the core"), (SMALL_CACHE, "Computed")])
@pytest.mark.parametrize("kernel", [rbf_kernel, kc.Custom(rbf_kernel)], ids=["function", "Custom"])
def test_python_kernels_are_stored_if_they_fit(routes, kernel, cache_size, route):
    X, y = classes(500)
    model = SVC(kernel=kernel, cache_size=cache_size, tol=1e-6).fit(X, y)
    assert route in routes
    assert worst_breach(model, rbf_kernel(X), y, 1) <= 1e-6


@pytest.mark.parametrize(
    ("n_rows", "C", "expected"),
    [
        (900, 1, {"in the core", "on threads"}),
        (900, 1e4, {"Stored", "side by side"}),
        (1800, 1, {"Computed", "side by side"}),
    ],
    ids=["small", "small but hard", "computed"],
)
def test_pairs_side_by_side_give_the_same_bits(routes, openmp, n_rows, C, expected):
    X, y = classes(n_rows, n_classes=3)
    with kc.threads(1):
        alone = SVC(C=C, gamma=0.05).fit(X, y)
    assert not routes & {"side by side", "on threads"}
    with kc.threads(3):
        together = SVC(C=C, gamma=0.05).fit(X, y)
    assert routes >= expected
    assert_array_equal(together.dual_coef_, alone.dual_coef_)
    assert_array_equal(together.intercept_, alone.intercept_)


@pytest.mark.parametrize(("cache_size", "route"), [(200, "in the core"), (SMALL_CACHE, "in groups")])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_many_small_classes(routes, kernel, cache_size, route):
    """One class is too large for any group, and two have no weight."""
    (X, _), y = curve(400), np.minimum(np.arange(400) // 6, 50)[np.random.default_rng(0).permutation(400)]
    kept = (y != 7) & (y != 8)
    options = {"kernel": kernel, "gamma": 0.3, "tol": 1e-5, "decision_function_shape": "ovo"}
    ours, theirs = SVC(cache_size=cache_size, **options).fit(X, y, kept), svm.SVC(**options).fit(X[kept], y[kept])
    assert route in routes
    has_weight = ~np.isin(np.triu_indices(51, 1), [7, 8]).any(axis=0)
    assert_allclose(ours.decision_function(X[:40])[:, has_weight], theirs.decision_function(X[:40]), atol=1e-3)
    assert not np.isin(ours.predict(X), [7, 8]).any()


def test_the_rooms_of_all_threads_fit_in_the_cache():
    views = matrices.Stored(np.eye(2000), cache_bytes=2e7).views(700, max_count=8)
    rooms = [share.square(np.arange(700))[0] for share in views]
    assert 2e7 - rooms[0].nbytes < sum(room.nbytes for room in rooms) <= 2e7
    assert not np.shares_memory(rooms[0], rooms[1])


def test_an_error_in_one_pair_stops_the_others(monkeypatch, openmp):
    """The other pairs can't be separated, so with an infinite C they would never end."""

    def fail_first(matrix, rows, *rest, original=dual.solve):
        if set(rows % 3) == {0, 1}:
            raise KeyboardInterrupt
        return original(matrix, rows, *rest)

    monkeypatch.setattr(dual, "solve", fail_first)
    with kc.threads(3), pytest.raises(KeyboardInterrupt):
        SVC(kernel="linear", C=np.inf).fit(curve(900)[0], np.arange(900) % 3)


def test_pairs_side_by_side_in_a_thread_that_outlives_the_script(openmp):
    code = """
        import threading
        import kcore as kc
        from kcore.sklearn import SVC
        from tests.svm.inputs import classes

        def work():
            threading.main_thread().join()
            with kc.threads(2):
                print(len(SVC().fit(*classes(1800, n_classes=3)).intercept_))

        threading.Thread(target=work).start()
    """
    assert run_python(code) == "3"


def test_ctrl_c_stops_the_steps():
    """A hard margin between overlapping classes takes steps without end, all in one call of the core."""
    code = """
        import numpy as np
        from kcore.sklearn import SVC
        from tests.support.process import interrupt
        from tests.svm.inputs import classes

        interrupt(lambda: SVC(kernel="linear", C=np.inf).fit(*classes(600)), least_left=1)
        print("stopped")
    """
    assert run_forked(code) == "stopped"


@pytest.mark.parametrize("n_rows", [2, 7, 8, 9, 61])
def test_each_instruction_set(instruction_set, n_rows):
    X, y = curve(n_rows)[0], np.arange(n_rows) % 2
    assert worst_breach(SVC(gamma=0.2, C=3, tol=1e-9).fit(X, y), rbf_kernel(X), y, 3) <= 1e-9


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([1e-3, 1, 1e3]), st.sampled_from([1e-3, 0.3, 30]))
def test_rows_on_a_grid_with_random_labels(seed, n_rows, C, gamma):
    """Such rows repeat, and tie in every way."""
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(3, size=(n_rows, 2)), rng.permutation(n_rows) % 2, rng.integers(1, 4, n_rows)
    model = SVC(C=C, gamma=gamma, tol=1e-7).fit(X, y, weights)
    assert worst_breach(model, rbf_kernel(X, gamma=gamma), y, C * weights) <= 1e-7


@pytest.mark.parametrize("C", [1e-12, 1, 1e9])
def test_duplicates_with_opposite_labels_cancel(C):
    X = np.repeat(curve(30)[0], 2, axis=0)
    model = SVC(C=C).fit(X, np.arange(60) % 2)
    assert_array_equal(abs(model.dual_coef_), np.full((1, 60), C))
    assert_allclose(model.decision_function(X), 0, atol=1e-3)


@pytest.mark.parametrize("C", [1e-300, 1e-8, 1e8, 1e300, np.inf])
def test_extreme_penalties(C):
    X, y = classes(120)
    assert worst_breach(SVC(C=C, gamma=1, tol=1e-6).fit(X, y), rbf_kernel(X, gamma=1), y, C) <= 1e-6


def test_a_hard_margin_between_equal_rows_is_an_error():
    with pytest.raises(ValueError, match=r"not finite\. Lower C"):
        SVC(C=np.inf).fit([[0], [0], [1]], [0, 1, 1])


@pytest.mark.parametrize("cache_size", [200, SMALL_CACHE])
@pytest.mark.parametrize("kind", ["sigmoid", "negative", "noise"])
def test_a_kernel_that_is_not_psd_ends_at_a_local_optimum(kind, cache_size):
    X, y = classes(400)
    noise = np.random.default_rng(0).normal(size=(400, 400))
    K = {"sigmoid": sigmoid_kernel(X, gamma=1), "negative": -rbf_kernel(X), "noise": noise + noise.T}[kind]
    assert np.linalg.eigvalsh(K)[0] < -1
    assert worst_breach(SVC(kernel="precomputed", cache_size=cache_size).fit(K, y), K, y, 1) <= 1e-3


def test_an_asymmetric_matrix_counts_by_its_symmetric_part():
    X, y = classes()
    skew = np.random.default_rng(0).normal(size=(200, 200))
    with pytest.warns(UserWarning, match="not symmetric"):
        model = SVC(kernel="precomputed").fit(rbf_kernel(X) + skew - skew.T, y)
    assert worst_breach(model, rbf_kernel(X), y, 1) <= 1e-3


@pytest.mark.parametrize("cache_size", [200, SMALL_CACHE])
@pytest.mark.parametrize("max_iter", [0, 1, 300])
@pytest.mark.parametrize("estimator", [SVC, SVR, OneClassSVM])
def test_stopping_early_warns(estimator, max_iter, cache_size):
    X, y = classes(1200)
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}") as caught:
        model = estimator(max_iter=max_iter, cache_size=cache_size, tol=1e-9).fit(X, y)
    assert caught[0].filename == __file__
    assert (model.n_iter_, model.fit_status_) == (max_iter, 1)
    assert np.isfinite(decisions(model, X)).all()


@pytest.mark.parametrize("cache_size", [200, SMALL_CACHE])
def test_a_tolerance_below_rounding_error_ends_with_a_warning(cache_size):
    X, y = classes(400)
    with pytest.warns(ConvergenceWarning, match="rounding errors"):
        model = SVC(gamma=0.2, tol=1e-300, cache_size=cache_size).fit(X, y)
    assert worst_breach(model, rbf_kernel(X), y, 1) <= 1e-12


@pytest.mark.parametrize("cache_size", [200, SMALL_CACHE])
@pytest.mark.parametrize("kind", ["one class", "regression", "zero diagonal", "low rank"])
def test_rounding_ends_the_other_problems_too(kind, cache_size):
    X, y = curve(1600 if cache_size == 200 else 300)
    model, data = {
        "one class": (OneClassSVM(gamma=1), (X,)),
        "low rank": (OneClassSVM(kernel="linear"), (X,)),
        "regression": (SVR(gamma=1), (X, y)),
        "zero diagonal": (SVC(kernel="precomputed"), (-cdist(X, X), y > 0)),
    }[kind]
    with pytest.warns(ConvergenceWarning, match=r"rounding errors\) at a violation of [\d.]+e-1[1-6]"):
        model.set_params(tol=1e-300, cache_size=cache_size).fit(*data)


@pytest.mark.parametrize("label", [0, 1])
def test_one_huge_row_does_not_stop_the_others(label):
    X, y = classes(400)
    X[0], y[0] = 999, label
    model = SVC(kernel="poly", gamma=0.2, coef0=1).fit(X, y)
    assert worst_breach(model, (0.2 * X @ X.T + 1) ** 3, y, 1) <= 1e-3


def test_regression_without_a_tube(routes):
    X, y = curve(600)
    ours, theirs = SVR(epsilon=0, tol=1e-6, cache_size=SMALL_CACHE).fit(X, y), svm.SVR(epsilon=0, tol=1e-6).fit(X, y)
    assert "parts" in routes
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (1e160, 0), (1e-200, 0), (1e16, 1e18)])
def test_regression_follows_the_units_of_its_targets(scale, offset):
    X, y = curve(600)
    model = SVR(C=scale, epsilon=0.1 * scale, tol=1e-6 * scale, cache_size=SMALL_CACHE).fit(X, scale * y + offset)
    assert_allclose((model.predict(X) - offset) / scale, svm.SVR(tol=1e-6).fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
@pytest.mark.parametrize("kernel", ["rbf", kc.Gower(), rbf_kernel], ids=["name", "kernel", "function"])
def test_no_support_vectors(kernel, form):
    X, y = curve(30)
    X = form(X)
    model = SVR(kernel=kernel, epsilon=100).fit(X, y)
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("nu", [1e-6, 0.25, 1])
def test_nu_is_the_sum_of_the_coefficients(nu):
    X = curve(80)[0]
    model = OneClassSVM(nu=nu, tol=1e-9).fit(X)
    assert_allclose(coefficients(model, 80).sum(), nu * 80)
    assert np.mean(model.decision_function(X) < -1e-9) <= nu <= len(model.support_) / 80
