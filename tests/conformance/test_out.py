"""`out=` receives the same bits as a fresh result, and nothing around it is written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import kcore as kc
from tests.support.accuracy import DTYPES
from tests.support.cases import ALL, ON_ARRAYS
from tests.support.representatives import on_each_set
from tests.support.samples import sample


@on_each_set(ALL)
def test_out_is_filled_to_its_edges_and_no_further(case, instruction_set):
    k = case.kernel(3)
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        X, Y = case.data(11, 3, dtype=dtype), case.data(53, 3, dtype=dtype)
        for arguments in [(X, Y), (Y,)]:
            K = k(*arguments)
            memory = np.full(K.size + 200, np.nan, dtype)
            out = memory[101:-99].reshape(K.shape)  # off the vectors' alignment, too
            assert k(*arguments, out=out) is out
            assert_array_equal(out, K)
            assert np.isnan(memory).sum() == 200


def test_memory_mapped_out(tmp_path):
    X = sample("normal", 130, 16)
    out = np.memmap(tmp_path / "gram", np.float64, "w+", shape=(130, 130))
    kc.RBF()(X, out=out)
    out.flush()
    assert_array_equal(np.fromfile(tmp_path / "gram").reshape(130, 130), kc.RBF()(X))


UNUSABLE = {
    "shape": np.zeros((3, 4)),
    "flat": np.zeros(12),
    "integers": np.zeros((4, 3), int),
    "float32": np.zeros((4, 3), np.float32),
    "read-only": sample("normal", 4, 3),
    "list": np.zeros((4, 3)).tolist(),
}


@pytest.mark.parametrize("out", UNUSABLE.values(), ids=UNUSABLE)
def test_unusable_out_is_refused(out):
    with pytest.raises((ValueError, TypeError), match=r"\bout\b"):
        kc.RBF()(np.ones((4, 2)), np.ones((3, 2)), out=out)


AWKWARD = {
    "Fortran order": lambda X: np.empty((120, 120), order="F"),
    "part of a wider array": lambda X: np.empty((120, 200))[:, 7:127],
    "strided": lambda X: np.empty((120, 240))[:, ::2],
    "reversed": lambda X: np.empty((120, 120))[::-1],
    "swapped bytes": lambda X: np.empty((120, 120), X.dtype.newbyteorder()),
    "the input itself": lambda X: X,
}


@pytest.mark.parametrize("make_out", AWKWARD.values(), ids=AWKWARD)
def test_awkward_out_is_right_or_refused(make_out):
    k, X = kc.Canberra(), sample("normal", 120, 120).copy()
    K, out = k(X), make_out(X)
    try:
        k(X, out=out)
    except (ValueError, TypeError) as error:
        assert "out" in str(error)
    else:
        assert_array_equal(out, K)


def object_column(rows):
    return np.fromiter(rows, object, len(rows))


BOTH = kc.DirectSum(kc.RBF(), kc.Linear())
OVERLAPS = {
    "tuple": lambda A, B: BOTH((A, B), (B, A), out=A),
    "nested tuple": lambda A, B: kc.DirectSum(kc.RBF(), BOTH)((B, (B, A)), out=A),
    "list of rows": lambda A, B: kc.RBF()(B, list(A), out=A),
    "dict of columns": lambda A, B: kc.RBF()(dict(enumerate(A.T)), out=A),
    "pandas": lambda A, B: kc.RBF()(pd.DataFrame(A, copy=False), out=A),
    "Arrow": lambda A, B: kc.RBF()(pa.table({"a": A[0]}), out=A),
    "sparse": lambda A, B: kc.RBF()(sparse.csr_array((A.ravel(), [0, 1, 2, 3] * 4, range(0, 17, 4))), out=A),
    "bags": lambda A, B: kc.Convolution("mean", kc.RBF())(object_column([A, B, B, B[:2]]), out=A),
    "memoryview": lambda A, B: kc.RBF()(memoryview(A), out=A),
    "parameter": lambda A, B: (2 * kc.RBF(A[0]))(B, out=A),
}


@pytest.mark.parametrize("call", OVERLAPS.values(), ids=OVERLAPS)
def test_out_may_not_overlap_anything_inside_an_argument(call):
    A, B = np.random.default_rng(0).random((2, 4, 4))
    before = A.copy()
    with pytest.raises(ValueError, match="out shares memory with"):
        call(A, B)
    assert_array_equal(A, before)


def test_out_beside_the_arguments_in_one_buffer():
    A, B, out = np.random.default_rng(0).random((3, 4, 4))
    assert_array_equal(BOTH((A, pd.DataFrame(B, copy=False)), out=out), BOTH((A, B)))
