"""Work and memory stay in proportion to the task. Work is counted, never timed."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
import kcore.dask
from kcore._kernel.parametrized import NumberedParts
from kcore._prepare import numbers
from kcore._run import contraction, driver, search
from kcore._run.products import all_tiles
from kcore.sklearn import KernelRidge
from tests.scale.inputs import normal, wendland
from tests.support.cases import ON_ARRAYS, each
from tests.support.csr import route
from tests.support.plans import support_of
from tests.support.spies import spy

POINTS = np.random.default_rng(0).random((20_000, 4))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_operator_of_a_sum_of_compact_kernels_lists_no_pairs():
    k, v = kc.Wendland(0.05).on([0, 1]) + kc.Wendland(0.05).on([2, 3]), np.ones(len(POINTS))
    with spy(all_tiles, "multiply") as over_all_pairs:
        assert peak_bytes(lambda: k.operator(POINTS) @ v) < 1000 * len(POINTS)  # the pairs would take 4,000 a row
    assert not over_all_pairs.called


SUMS = {
    "balls": kc.Wendland(0.25).on([0, 1]) + 2 * kc.Askey(0.5).on([1, 2]) + kc.White(),
    "a box, a ball and lines": kc.TruncatedProduct(0.25)
    + kc.Wendland(0.125).on([0, 1])
    + kc.Truncated(0.01).on([2, 3]),
}


@pytest.mark.parametrize("k", SUMS.values(), ids=SUMS)
def test_pairs_in_several_regions_count_once(k):
    X, Y, v = np.round(POINTS[:300] * 16) / 16, POINTS[200:400], normal(300, 2)  # many pairs lie on boundaries
    with route("search"), spy(all_tiles, "multiply") as over_all_pairs:
        assert_allclose(k.operator(X) @ v, k(X) @ v, atol=1e-12)
        assert_allclose(k.operator(X, Y).T @ v, k(Y, X) @ v, atol=1e-12)
    assert not over_all_pairs.called


def test_an_operator_of_a_tapered_python_kernel_goes_by_strips(monkeypatch):
    monkeypatch.setattr(driver, "_STRIP_ENTRIES", 1)
    k, X, Y, v = kc.Custom(np.inner) * kc.Wendland(0.07), POINTS[:700, :2], POINTS[:600, 2:], normal(700)
    K = X @ Y.T * wendland(X, Y, 0.07)
    with spy(search, "pattern") as listed:
        assert_allclose(k.operator(X, Y) @ v[:600], K @ v[:600], atol=1e-12)
    assert listed.call_count > 1
    assert_allclose(k.operator(X, Y).T @ v, K.T @ v, atol=1e-12)


@pytest.mark.parametrize(
    "k", [2 * kc.RBF([1, 2, 3, 4]) + kc.White(), kc.Custom(np.inner) * kc.RBF(1)], ids=["core", "Python"]
)
def test_a_sparse_w_is_visited_entry_by_entry(k):
    X, W = POINTS[:200], sparse.random_array((200, 200), density=0.005, rng=0) + sparse.eye_array(200)
    with spy(contraction, "add_up") as over_all_pairs:
        found = kc.contract_gradient(k, W, X)
    assert not over_all_pairs.called
    assert_allclose(found, np.einsum("ij,ijk", W.toarray(), k(X, eval_gradient=True)[1]))
    assert not kc.contract_gradient(k, sparse.csr_array((200, 200)), X).any()


@pytest.mark.parametrize("second", [kc.Wendland(0.004).on([2]), kc.TruncatedProduct(0.05).on([2, 3])], ids=repr)
def test_a_product_of_compact_kernels_searches_all_its_factors(second):
    first, X = kc.Wendland(0.1).on([0, 1]), POINTS[:5000]
    k, expected = first * second, first.sparse(X).multiply(second.sparse(X))
    assert search.pattern(support_of(k, X), expected.shape).ends[-1] < 1.5 * expected.nnz
    assert abs(k.sparse(X) - expected).max() < 1e-15
    assert_allclose(k.operator(X) @ X[:, 0], expected @ X[:, 0])


def test_dask_skips_no_block_of_a_product_that_has_entries():
    """Which factor has the smaller support differs from chunk to chunk."""
    steps = np.arange(20.0)
    X = np.vstack([np.column_stack([steps, 0 * steps]), np.column_stack([0 * steps, steps]) + 0.1])
    X[:, 1] += 100
    k = kc.Wendland(2).on([0]) * kc.Wendland(2).on([1])
    assert_allclose(kcore.dask.gram(k, X, chunks=20).compute(scheduler="sync"), k(X))


def test_the_gradient_of_nested_normalisations():
    def plans_run(depth):
        k = kc.RBF(1)
        for _ in range(depth):
            k = (k + 1).normalized()
        with spy(driver, "write_pairs") as runs:
            _, gradient = k([[0], [1]], [[0.5]], eval_gradient=True)
        # Each level halves 1 - k.
        assert_allclose(gradient[:, :, 0], -0.25 * np.exp(-0.25) / 2**depth)
        return runs.call_count

    assert plans_run(8) < 3 * plans_run(4)


def test_set_params_lists_the_parts_a_fixed_number_of_times():
    k = kc.Sum(*[kc.RBF(1).named(f"part{n}") for n in range(100)])
    changes = [
        {f"k{n + 1}": kc.RBF(2).named(f"part{n}") for n in range(100)},
        {f"part{n}__gamma": 3 for n in range(100)},
    ]
    with spy(NumberedParts, "_parts") as listings:
        for change in changes:
            k.set_params(**change)
        assert k.k100.gamma == 3
        k.theta = np.zeros(100)
    assert listings.call_count < 30
    assert all(part.gamma == 1 for part in k.kernels)


def test_a_list_is_converted_once_for_all_selections():
    X = normal(3, 50)
    rows, k = X.tolist(), kc.Sum(*[kc.Linear().on([i]) for i in range(50)])
    with spy(numbers, "as_array") as conversions:
        assert_allclose(k(rows), X @ X.T)
    assert sum(call.args[1] is rows for call in conversions.call_args_list) == 1


def takes_any_sparse_width(case):
    k = case.kernel(3)
    return getattr(k, "_takes_sparse", False) and not any(map(np.ndim, k.get_params().values()))


@each([case for case in ON_ARRAYS if takes_any_sparse_width(case)])
def test_memory_does_not_follow_the_width_of_sparse_rows(case):
    X = sparse.csr_array(([1.0, 2, 3], [0, 5, 2**24 - 1], [0, 2, 3]), shape=(2, 2**24))
    assert peak_bytes(lambda: case.kernel(3)(X, eval_gradient=True)) < 2**22


def test_the_laplacian_on_wide_sparse_rows():
    X, k = sparse.csr_array(([1.0, 2, 3], [0, 5, 2**24 - 1], [0, 2, 3]), shape=(2, 2**24)), kc.RBF(0.5, beta=1)
    assert peak_bytes(lambda: assert_allclose([k(X)[0, 1], k.paired(X, X[::-1])[0]], np.exp(-3))) < 2**22


def test_a_linear_model_keeps_new_rows_sparse():
    X, new = (sparse.random_array((n, 200), density=0.01, format="csr", rng=n) for n in (300, 20_000))
    model = KernelRidge(fit_intercept=True).fit(X, normal(300))
    assert peak_bytes(lambda: model.predict(new)) < 20_000 * 200
    assert_allclose(model.predict(new), new @ (X.T @ model.dual_coef_) + model.intercept_, atol=1e-12)
