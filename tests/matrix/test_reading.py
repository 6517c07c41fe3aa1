"""Every tool takes the same inputs, and refuses the same ones."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc

K = np.array([[5.0, 4, 0], [4, 5, 0], [0, 0, 9]])
ROOT = [[2, 1, 0], [1, 2, 0], [0, 0, 3]]
TRANSFORMS = [kc.center, kc.sqrt_psd, kc.repair, partial(kc.repair, method="shift")]
TOOLS = [*TRANSFORMS, kc.check_psd, kc.check_cpd, kc.is_euclidean, kc.embed, kc.from_distances]

FORMS = {
    "list": (K.tolist(), np.float64),
    "int8": (K.astype(np.int8), np.float64),
    "object": (K.astype(object), np.float64),
    "big-endian": (K.astype(">f4"), np.float32),
    "strided": (np.repeat(K, 2, axis=1)[:, ::2], np.float64),
    "read-only": (np.broadcast_to(K, (3, 3)), np.float64),
    "unmasked": (np.ma.array(K), np.float64),
    "pandas": (pd.DataFrame(K), np.float64),
    "pandas-nullable": (pd.DataFrame(K).astype("Int64"), np.float64),
    "polars": (pl.DataFrame(K.astype(np.float32)), np.float32),
    "arrow": (pa.table(dict(zip("abc", K, strict=True))), np.float64),
    "csr": (sparse.csr_matrix(K.astype(np.float32)), np.float32),
    "dok": (sparse.dok_array(K), np.float64),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    data, dtype = FORMS[form]
    root = kc.sqrt_psd(data)
    assert type(root) is np.ndarray
    assert root.dtype == dtype
    assert_allclose(root, ROOT, atol=1e-14)


@pytest.mark.parametrize("function", TOOLS)
def test_input_is_neither_changed_nor_returned(function):
    given = K if function is kc.sqrt_psd else np.array([[1e-9, 1], [1, 0]])
    data = given.copy()
    result = function(data)
    assert_array_equal(data, given)
    assert not (isinstance(result, np.ndarray) and np.shares_memory(result, data))


def test_sparse_duplicates_are_summed_in_a_copy():
    data = sparse.csr_array(([1.0, 0.0, 3.0, 9.0], [0, 1, 0, 1], [0, 3, 4]))
    assert_allclose(kc.sqrt_psd(data), np.diag([2, 3]))
    assert_array_equal(data.data, [1, 0, 3, 9])


BAD = {
    "oblong": (np.ones((2, 3)), r"square, got shape \(2, 3\)"),
    "asymmetric": ([[0, 1], [2, 0]], r"not symmetric: .\[0, 1\]"),
    "nan": ([[0, 1], [np.nan, 0]], "NaN, or a missing value, at row 1, column 0"),
    "inf": ([[0, -np.inf], [1, 0]], "-inf at row 0, column 1"),
    "huge": ([[0, 1e308], [1e308, 0]], "Rescale"),
    "sparse-nan": (sparse.csr_array([[0, 1], [np.nan, 0]]), "NaN, or a missing value, at row 1, column 0"),
    "masked": (np.ma.masked_equal([[0, 1], [1, 0]], 1), "masked at row 0, column 1"),
    "masked-rows": (list(np.ma.masked_equal([[0, 1], [1, 0]], 1)), "masked at row 0, column 1"),
    "none": ([[0, None], [1, 0]], "None at row 0, column 1"),
    "null": (pl.DataFrame({"a": [0, None], "b": [1, 0]}), "NaN, or a missing value, at row 1, column 0"),
    "complex": (np.eye(2) * 1j, "complex"),
    "text": ([["0", "1"], ["1", "0"]], "text"),
    "text-column": (pl.DataFrame({"city": ["a"], "a": [0]}), "'city'"),
    "vector": ([1, 2, 3], "2-D"),
    "ragged": ([[0, 1], [1]], "same length"),
    "no-matrix": (print, "must be an array"),
    "condensed": (np.ones(3), "squareform"),
    "beyond-float64": ([[0, 10**400], [1, 0]], "row 0, column 1 that is too large for float64"),
    "date-object": (np.array([[np.datetime64(1, "ns")]], object), "not a real number"),
    "repeated-names": (pd.DataFrame(np.eye(2), columns=["a", "a"]), "repeats a column name"),
}


@pytest.mark.parametrize("case", BAD)
def test_refusals_name_the_cause(case):
    data, message = BAD[case]
    for function in TOOLS:
        with pytest.raises((ValueError, TypeError), match=message):
            function(data)


def test_sparse_asymmetry_is_located():
    with pytest.raises(ValueError, match=r"K\[3, 70000\]"):
        kc.check_psd(sparse.coo_array(([1.0], ([3], [70_000])), shape=(100_000, 100_000)))


@pytest.mark.parametrize("function", [*TRANSFORMS, kc.from_distances])
@pytest.mark.parametrize("n", [0, 1])
def test_empty_and_single(function, n):
    result = function(np.zeros((n, n), np.float32))
    assert_array_equal(result, np.zeros((n, n), np.float32), strict=True)


@pytest.mark.parametrize("function", [kc.center, kc.repair, kc.from_distances])
def test_new_rows(function):
    train = pd.DataFrame([[0, 1, 3], [1, 0, 2], [3, 2, 0]], columns=list("abc"), dtype=np.float32)
    new = pd.DataFrame([[1, 5, 4]], columns=list("cab"), dtype=np.float32)
    assert_allclose(function(new, train=train), function([[5, 4, 1]], train=train), atol=1e-6)
    assert function(new, train=train).dtype == np.float32
    assert function(new, train=train.astype(float)).dtype == np.float64
    assert function(np.empty((0, 3)), train=train).shape == (0, 3)
    with pytest.raises(ValueError, match="lacks the training column 'a'"):
        function(new.rename(columns={"a": "z"}), train=train)
    with pytest.raises(ValueError, match="2 columns, but there are 3 training rows"):
        function([[1, 2]], train=train)
