"""The main jobs offer work to many threads, and give the same bits on any number of them."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from sklearn import svm as their_svm
from threadpoolctl import threadpool_limits

import kcore as kc
from kcore._core import sinks, svm
from kcore._core.search import Tree
from kcore._core.sparse import compact_runs
from kcore._solvers.linalg import times
from kcore._solvers.svm import dual, interior_point
from kcore.sklearn import SVC, SVR, GaussianProcessRegressor
from tests.scale.inputs import normal, rbf
from tests.support import scheduler
from tests.support.csr import route
from tests.support.teams import on_threads

X = np.random.default_rng(0).random((1500, 2))
Y = np.sin(6 * X[:, 0]) + 0.1 * normal(1500)
BOUNDS = np.minimum(np.sign(Y[:900]), 0), np.maximum(np.sign(Y[:900]), 0)


def gaussian_process(method):
    model = GaussianProcessRegressor(1 * kc.Matern() + kc.White(), method=method).fit(X[:600], Y[:600])
    return np.append(model.kernel_.theta, model.predict(X[600:], return_std=True))


JOBS = {
    "solve, dense": lambda: kc.solve(kc.RBF(9), X, Y, 0.1, method="dense").coefficients,
    "solve, by products": lambda: kc.solve(kc.RBF(9), X, Y, 0.1, method="operator").coefficients,
    "solve, sparse": lambda: kc.solve(kc.Wendland(0.1), X, Y, 0.1, method="sparse").coefficients,
    "eigenpairs": lambda: kc.eigenpairs(kc.RBF(9), X, 4, method="operator").vectors,
    "factor": lambda: kc.factor(kc.Matern(), X, ridge=0.1).matrix.data,
    "factor with long lists": lambda: kc.factor(kc.RBF(1), X[:200], ridge=0.1, neighbors=180).matrix.data,
    "interior point": lambda: interior_point.solve(normal(900, 150), *BOUNDS, np.sign(Y[:900]), 0, 0).weights,
    "exact Gaussian process": lambda: gaussian_process("exact"),
    "approximate Gaussian process": lambda: gaussian_process("neighbors"),
}


@pytest.mark.parametrize("name", JOBS)
def test_same_bits(name):
    with threadpool_limits(1), on_threads(1):
        expected = JOBS[name]()
    with threadpool_limits(3), on_threads(3):
        assert_array_equal(JOBS[name](), expected)


def test_a_symmetric_product_has_hundreds_of_tasks_that_wait_for_no_other():
    rows, v = normal(20_000, 2), normal(20_000)
    with on_threads(64):
        product = kc.RBF(1).operator(rows) @ v
    assert sinks.independent_tasks() >= 256
    assert_allclose(product[::400], rbf(rows[::400], rows, 1) @ v, atol=1e-10)
    with on_threads(1):
        assert_array_equal(kc.RBF(1).operator(rows) @ v, product)


@pytest.mark.parametrize("layout", ["random", "sorted", "few values"])
def test_the_top_of_a_large_tree(layout):
    rows = np.random.default_rng(0).random((140_000, 2))
    rows = {"random": rows, "sorted": np.sort(rows, axis=0), "few values": (rows * [3, 900]).round()}[layout]
    with on_threads(5):
        tree = Tree(rows, np.ones(2), kc.get_num_threads)
    assert_array_equal(tree.order, Tree(rows, np.ones(2), lambda: 1).order)
    assert_array_equal(tree.points, rows[tree.order])
    assert_array_equal(np.sort(tree.order), np.arange(len(rows)))
    low, high = np.split(tree.points, 2)
    assert (low.max(axis=0) <= high.min(axis=0)).any()
    found = kc.Linear().against(rows).nearest(rows[::500] + 0.001, neighbors=3)
    assert_allclose(found.distances, KDTree(rows).query(rows[::500] + 0.001, 3)[0], atol=1e-9)


def test_a_union_of_supports_takes_no_memory_per_column_and_thread():
    rows, k = np.random.default_rng(0).random((100_000, 2)), kc.Truncated(1e-5)

    def peak(count):
        tracemalloc.start()
        try:
            with on_threads(count), route("search"):
                k.sparse(rows)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert (peak(32) - peak(1)) / 31 < 2 * len(rows)


@pytest.fixture
def teams(monkeypatch):
    """Let threads share the steps of small problems too. It gives the largest team of each working set."""

    class Subproblem(dual.Subproblem):
        def solve(self, *arguments):
            scheduler.take_largest_team()
            result = super().solve(*arguments)
            sizes.append(scheduler.take_largest_team())
            return result

    sizes, usual = [], svm.swap_variables_per_share(40)
    monkeypatch.setattr(dual, "Subproblem", Subproblem)
    yield sizes
    svm.swap_variables_per_share(usual)


@pytest.mark.usefixtures("openmp", "instruction_set")
@pytest.mark.parametrize("count", [2, 3, 9])
@pytest.mark.parametrize(("kind", "C"), [(SVC, 300), (SVR, 10)])
def test_threads_share_the_steps_of_an_svm(teams, kind, C, count):
    """Repeated rows make ties between the shares, and the large C makes the solver shrink."""
    rows, y = np.tile(X[:350], (2, 1)), np.tile(Y[:350] > 0 if kind is SVC else Y[:350], 2)
    with kc.threads(1):
        alone = kind(C=C, gamma=20).fit(rows, y)
    with kc.threads(count):
        model = kind(C=C, gamma=20).fit(rows, y)
    assert max(teams) == min(count, 8)
    assert_array_equal(model.dual_coef_, alone.dual_coef_)
    theirs = getattr(their_svm, kind.__name__)(C=C, gamma=20, tol=1e-5).fit(rows, y)
    method = "decision_function" if kind is SVC else "predict"
    assert_allclose(getattr(model, method)(rows), getattr(theirs, method)(rows), atol=0.02)


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
@pytest.mark.parametrize(("n_runs", "n_dropped"), [(3000, 1), (3000, 40), (3, 40), (3000, 9000)])
def test_closing_the_gaps_between_rows(n_runs, n_dropped, dtype):
    rng, array = np.random.default_rng(n_dropped), np.arange(60_000, dtype=dtype)
    starts = np.concatenate([[0], np.sort(rng.integers(len(array), size=n_runs - 1)), [len(array)]])
    owners = np.searchsorted(starts, rng.choice(len(array), n_dropped, replace=False), side="right") - 1
    ends = starts[1:] - np.bincount(owners, minlength=n_runs)
    expected = np.concatenate([array[start:end] for start, end in zip(starts, ends, strict=False)])
    with on_threads(3 if n_dropped < 100 else 1):  # with many gaps, too much would have to be set aside
        compact_runs(array, starts, ends, np.append(0, np.cumsum(ends - starts[:-1])), kc.get_num_threads)
    assert_array_equal(array[: len(expected)], expected)


def test_no_more_threads_call_openblas_than_it_has_buffers_for():
    left, right = normal(40_000, 3), normal(3, 5)
    with on_threads(200):
        assert_allclose(times(left, right), left @ right, atol=1e-12)
        assert scheduler.threads_used() <= 48
