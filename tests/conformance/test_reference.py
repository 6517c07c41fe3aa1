"""`k.against(Y)` gives the exact k(X, Y), for every kernel."""

import pickle

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.support.accuracy import DTYPES, exact
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.csr import route

# The queries have rows that Y lacks, and Y is long enough to be kept in panels.
COLUMNS = np.random.default_rng(0).integers(12, size=101)
QUERIES = [[15], [3], np.arange(20), np.arange(60) % 20]


@each(ALL)
def test_each_method_on_several_queries(case):
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z = case.data(20, 3, dtype=dtype)
        reference, whole = case.kernel(3).against(take(Z, COLUMNS)), exact(case, Z, dtype)
        for rows in QUERIES:
            whole.block(rows, COLUMNS).check(reference(take(Z, rows)))
        X, expected = take(Z, QUERIES[2]), whole.block(QUERIES[2], COLUMNS)
        with route("search"):
            expected.check(reference.sparse(X, threshold=0).toarray())
            sums = reference.operator(X) @ np.ones(len(COLUMNS))
        assert np.all(abs(sums - expected.value.sum(axis=1)) <= expected.allowed.sum(axis=1))
        assert reference(take(Z, [])).shape == (0, len(COLUMNS))


@each(ON_ARRAYS)
def test_queries_of_another_form(case):
    Z = case.data(20, 3, dtype=np.float32)
    wide = Z.astype(np.float64)
    expected = exact(case, wide).block(np.arange(20), COLUMNS)
    reference = case.kernel(3).against(Z[COLUMNS])
    for X in (wide, sparse.csr_array(wide), wide.tolist()):
        expected.check(reference(X))
    expected.check(case.kernel(3).against(sparse.csr_array(wide[COLUMNS]))(wide))


@each([case for case in ALL if case.portable])
def test_a_pickle_holds_nothing_that_queries_made(case):
    Z = case.data(20, 3)
    reference = case.kernel(3).against(take(Z, COLUMNS))
    size, K = len(pickle.dumps(reference)), reference(Z)
    stored = pickle.dumps(reference)
    assert len(stored) == size
    assert_array_equal(pickle.loads(stored)(Z), K)
