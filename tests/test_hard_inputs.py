"""Faults that users of other kernel libraries have met, one example of each.

Large results, forks, Ctrl-C and container quotas are in conformance/, with the other promises about resources.
"""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import kcore as kc
from kcore.pairwise import chi2_kernel, rbf_kernel


def close_to(value):
    return pytest.approx(value, abs=1e-12)


@pytest.mark.usefixtures("instruction_set")
class TestNumbers:
    def test_cancellation(self):
        assert kc.RBF(0.1)([[1.7e9]], [[1.7e9 + 3]])[0, 0] == close_to(0.4065696597405991)
        assert rbf_kernel([[1.7e9]], [[1.7e9 + 3]], gamma=0.1)[0, 0] == close_to(0.4065696597405991)

    def test_cancellation_in_float32(self):
        K = kc.RBF(1)(np.float32([[3e7, 0.25]]), np.float32([[3e7, 0.5]]))
        assert K.dtype == np.float32
        assert K[0, 0] == pytest.approx(0.9394131, abs=1e-5)

    def test_diagonal_against_a_copy(self):
        X = 1000 * np.sqrt(np.arange(1, 61)).reshape(6, 10)
        assert_array_equal(np.diag(kc.RBF(1)(X, X.copy())), 1)

    def test_symmetry(self):
        K = kc.RBF(5)(np.arange(1, 8)[:, None] / 10)
        assert_array_equal(K, K.T)

    def test_squares_overflow(self):
        assert kc.RBF(1)([[2e160], [2e160], [-2e160]]).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]

    def test_true_overflow_gives_infinity_and_a_warning(self):
        with pytest.warns(RuntimeWarning):
            assert kc.Linear()([[2e160], [-2e160]])[0].tolist() == [np.inf, -np.inf]

    def test_zero_over_zero(self):
        assert kc.Canberra()([[0, 1, -2]], [[0, 3, 2]])[0, 0] == close_to(1 / 2)

    def test_inside_the_support(self):
        assert kc.Wendland(1, order=2)([[0], [0.5]])[0, 1] == close_to(11 / 64)

    def test_outside_the_support_is_exactly_zero(self):
        assert np.count_nonzero(kc.Triangular(4)(1.7e9 + np.array([[0], [3], [9]]))) == 5

    def test_zero_distance(self):
        K = kc.Triangular(2)([[0], [0], [1], [4]])
        assert np.count_nonzero(K) == 10
        assert K[0, 1] == 1


class TestForms:
    def test_unsigned_wrap_around(self):
        assert kc.RBF(0.01, beta=1)(np.uint8([[10]]), np.uint8([[250]]))[0, 0] == close_to(math.exp(-2.4))

    def test_read_only(self):
        X = np.array([[1.0, 2], [3, 5]])
        X.flags.writeable = False
        assert chi2_kernel(X)[0, 1] == close_to(0.10170139230422683)

    @pytest.mark.parametrize("gram", [kc.RBF(1), lambda X, Y: rbf_kernel(X, Y, gamma=1)], ids=["k", "f"])
    def test_unsorted_csr_with_duplicates(self, gram):
        X = sparse.csr_array(([1.0, 1, 2], [1, 0, 0], [0, 3]), shape=(1, 2))
        assert gram(X, [[3, 2]])[0, 0] == close_to(math.exp(-1))
        assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == ([1, 1, 2], [1, 0, 0], [0, 3])

    def test_mask(self):
        with pytest.raises((ValueError, TypeError), match="row 0, column 1"):
            kc.RBF()(np.ma.masked_equal([[1, -999], [1, 4]], -999))

    def test_column_order(self):
        frame = pd.DataFrame({"a": [1.0, 2], "b": [10.0, 30]})
        assert kc.Linear()(frame, frame[["b", "a"]]).tolist() == [[101, 302], [302, 904]]
