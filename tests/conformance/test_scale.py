"""Promise 6 for every sink: results too large to hold are refused, and offsets have 64 bits."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from kcore._machine import usable_memory
from tests.support.cases import ON_ARRAYS, each
from tests.support.csr import by


@pytest.mark.skipif(usable_memory() >= 320e9, reason="the results would fit in this machine")
class TestTooLarge:
    """The other sinks store nothing of the matrix's size."""

    @pytest.mark.parametrize(
        ("call", "message"),
        [
            (lambda k, X: k(X), "320 GB.*sparse.*operator.*blocks.*out="),
            (lambda k, X: k(X, X.copy()), "320 GB"),
            (lambda k, X: kc.Custom(k)(X), "320 GB"),
            (lambda k, X: k.distance(X), "320 GB"),
            (lambda k, X: next(k.blocks(X, rows=len(X))), "320 GB.*fewer rows"),
            (lambda k, X: k(X, eval_gradient=True), "640 GB.*contract_gradient"),
            (lambda k, X: kc.Subsequence()(["abc"] * len(X)), "320 GB"),
        ],
        ids=["dense", "cross", "dense by windows", "distance", "blocks", "gradient", "subsequence"],
    )
    def test_200_000_rows(self, call, message):
        with pytest.raises(MemoryError, match=message):
            call(kc.RBF(1), np.zeros((200_000, 2)))

    @each(ON_ARRAYS)
    def test_each_kernel(self, case):
        with pytest.raises(MemoryError, match=r"8\.0 TB"):
            case.kernel(1)(np.broadcast_to(case.data(1, 1), (1_000_000, 1)))

    @pytest.mark.parametrize(
        ("k", "threshold", "knob"),
        [
            (kc.Wendland(), None, "radius"),
            (kc.Truncated(), None, "radius"),
            (kc.ANOVA(), 0.5, "threshold"),
            (kc.Custom(kc.ANOVA()), 0.5, "threshold"),
            (kc.Custom(kc.ANOVA()) * kc.Wendland(), None, "radius"),
        ],
        ids=["tree", "merge", "scan", "windows", "pairs of a support"],
    )
    def test_a_million_equal_points(self, k, threshold, knob):
        with pytest.raises(MemoryError, match=rf"1,000,000,000,000 entries takes 16\.0 TB.*No {knob} would fit"):
            k.sparse(np.ones((1_000_000, 2)), threshold=threshold)


class TestBeyond32Bits:
    """A CSR result with 2^31 entries takes 26 GB. Its switch to int64 is tested with a lowered limit in sparse/."""

    N = 46_342  # the last row of an N x N matrix starts beyond 2^31
    X = np.random.default_rng(0).random((N, 1), dtype=np.float32)
    K = kc.RBF(3)

    def squares(self, row):
        x = self.X[:, 0].astype(float)
        return (x - x[row]) ** 2

    def assert_edges(self, matrix, formula=lambda squares: np.exp(-3 * squares)):
        for line, row in [(matrix[-1], -1), (matrix[:, -1], -1), (matrix[0], 0)]:
            assert_allclose(line, formula(self.squares(row)), rtol=0, atol=1e-5)

    @pytest.mark.large
    @pytest.mark.parametrize("cross", [False, True])
    def test_dense(self, cross):
        self.assert_edges(self.K(self.X, self.X.copy() if cross else None))

    @pytest.mark.large
    def test_blocks(self):
        ((_, block),) = self.K.blocks(self.X, rows=self.N)
        self.assert_edges(block)

    @pytest.mark.large
    def test_gradient(self):
        # The matrix's rows all land on one, which halves the memory.
        discard = as_strided(np.empty(self.N, np.float32), (self.N, self.N), (0, 4))
        with kc.threads(1):
            _, gradient = self.K(self.X, self.X.copy(), out=discard, eval_gradient=True)
        self.assert_edges(gradient[:, :, 0], lambda squares: -3 * squares * np.exp(-3 * squares))

    @pytest.mark.large
    def test_pairs(self):
        X = np.zeros((2**21 + 1, 1024), np.float32)
        X[-1] = 2
        assert kc.Linear().diag(X)[-2:].tolist() == [0, 4096]

    @pytest.mark.large
    def test_operator(self):
        product = self.K.operator(self.X) @ np.ones(self.N)
        assert_allclose(product[[0, -1]], [np.exp(-3 * self.squares(row)).sum() for row in (0, -1)], rtol=1e-5)

    @pytest.mark.large
    def test_contract_gradient(self):
        last_row = np.broadcast_to((np.arange(self.N) == self.N - 1)[:, None].astype(float), (self.N, self.N))
        expected = np.sum(-3 * self.squares(-1) * np.exp(-3 * self.squares(-1)))
        assert_allclose(kc.contract_gradient(self.K, last_row, self.X), [expected], rtol=1e-5)

    @pytest.mark.parametrize(
        ("route", "k", "threshold"),
        [
            ("TreeSearch", kc.Triangular(2).on([0]), None),
            ("Merge", kc.Truncated(2), None),
            pytest.param("Scan", kc.ANOVA(np.log(2)) / 2, 0.25, marks=pytest.mark.large),
        ],
        ids=["tree", "merge", "scan"],
    )
    def test_csr(self, route, k, threshold):
        X = np.repeat(np.arange(self.N, dtype=np.float32)[:, None], 2, axis=1)
        matrix = by(route, k.sparse, X, threshold=threshold)
        assert matrix.nnz == 3 * self.N - 2
        assert_array_equal(matrix.indices[-2:], [self.N - 2, self.N - 1])
        assert_allclose(matrix.data[-2:], [0.5, 1], atol=1e-5)

    def test_estimate_nnz(self):
        assert kc.Wendland().estimate_nnz(np.ones((self.N, 1))) == self.N**2
