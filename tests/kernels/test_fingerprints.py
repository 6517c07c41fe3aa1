import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import DataStructs
from scipy import sparse

import kcore as kc
from tests.support.cases.fingerprints import min_over_max
from tests.support.molecules import MORGAN, molecules
from tests.support.neighbors import first
from tests.support.plans import terms_of


def by_rdkit(fingerprints):
    return np.array([DataStructs.BulkTanimotoSimilarity(each, fingerprints) for each in fingerprints])


def test_bits_against_rdkit(instruction_set):
    fingerprints = list(map(MORGAN.GetFingerprint, molecules(300)))
    X, expected = np.array(list(map(MORGAN.GetFingerprintAsNumPy, molecules(300)))), by_rdkit(fingerprints)
    for form in (X, X.astype(bool), X.astype(float), sparse.csr_array(X), pd.DataFrame(X)):
        assert_array_equal(kc.Tanimoto()(form), expected)
    assert_array_equal(kc.Tanimoto()(fingerprints[:3], sparse.coo_array(X)), expected[:3])
    packed = np.packbits(X, axis=1)
    for form in (
        packed,
        packed.view(np.uint64),
        packed.view(">u2"),
        packed.tolist(),
        list(packed.view(np.uint32)),
        sparse.csr_array(packed),
    ):
        assert_array_equal(kc.Tanimoto(packed=True)(form), expected)
    assert "SHARED_BITS" in terms_of(kc.Tanimoto(), X)
    assert_array_equal(kc.Tanimoto().nearest(X, neighbors=9).indices, first(-expected, 9, skips_own=True))


def test_counts_against_rdkit(instruction_set):
    expected = by_rdkit(list(map(MORGAN.GetCountFingerprint, molecules(200))))
    X = np.array(list(map(MORGAN.GetCountFingerprintAsNumPy, molecules(200))))
    for form in (X, sparse.csr_array(X)):
        assert "ABSOLUTE" not in terms_of(kc.MinMax(), form)
        assert_array_equal(kc.MinMax()(form), expected)
        assert "ABSOLUTE" in terms_of(kc.MinMax(), form / 3)
        K = kc.MinMax()(form / 3)
        assert_allclose(K, expected, atol=1e-12)
        assert_array_equal(K == 0, expected == 0)
        assert_array_equal(K == 1, expected == 1)


def test_unfolded_fingerprints_stay_sparse():
    fingerprints = list(map(MORGAN.GetSparseCountFingerprint, molecules(60)))
    cells = [(row, *cell) for row, each in enumerate(fingerprints) for cell in each.GetNonzeroElements().items()]
    rows, columns, counts = np.transpose(cells)
    X = sparse.csr_array((counts, (rows, columns)), (60, 2**32))
    assert_array_equal(kc.MinMax()(X), by_rdkit(fingerprints))
    assert "DOT" in terms_of(kc.Tanimoto(), X > 0)
    assert_array_equal(kc.Tanimoto()(X > 0), by_rdkit(list(map(MORGAN.GetSparseFingerprint, molecules(60)))))


@pytest.mark.parametrize("width", [1, 47, 48, 49, 55, 56, 57, 5000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [kc.Tanimoto(), kc.MinMax()], ids=repr)
def test_empty_and_full_rows(k, form, width):
    X = np.random.default_rng(0).random((6, width)) < np.array([[0], [0], [1], [0.5], [0.5], [0.9]])
    K = k(form(X), X.copy())
    assert_array_equal(K[0, :3], [1, 1, 0])
    assert_allclose(K, min_over_max(X, X).astype(float), atol=1e-15)


def test_bits_are_counted_in_long_double_too():
    X = np.random.default_rng(0).random((9, 70)) < 0.5
    assert_allclose((1e60 * kc.Tanimoto())(X) / 1e60, min_over_max(X, X).astype(float), rtol=1e-15)


def test_bits_never_become_floats():
    X = np.ones((10_000, 2048), np.uint8)
    tracemalloc.start()
    kc.Tanimoto()(X[:1], X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize(
    ("k", "X", "Y", "message"),
    [
        (kc.Tanimoto(), [[0, 1], [2, 0]], None, r"2 at row 1, column 0.*packed=True.*MinMax"),
        (kc.Tanimoto(), np.uint8([[1, 1]]), np.uint8([[1, 200]]), "Y has 200 at row 0, column 1"),
        (kc.Tanimoto(), sparse.csr_array([[0, 0.5]]), None, "0.5 at row 0, column 1"),
        (kc.Tanimoto(), [[1 - 1e-9]], None, "0.999999999 at row 0"),
        (kc.Tanimoto(), np.int8([[-1]]), None, "-1 at row 0"),
        (kc.Tanimoto(packed=True), np.int64([[256]]), None, "bytes from 0 to 255.*unsigned"),
        (kc.Tanimoto(packed=True), np.uint8([[1]]), np.uint32([[1]]), "8 bits in a cell but Y has 32"),
        (kc.MinMax(), [[1, -1]], None, "MinMax needs non-negative"),
    ],
)
def test_refusals(k, X, Y, message):
    with pytest.raises(ValueError, match=message):
        k(X, Y)
