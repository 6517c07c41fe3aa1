"""A Reference answers small queries on plain numbers without binding them, and leaves the unusual ones alone."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._bound import BoundKernel, queries_of
from tests.support.neighbors import first, squared_distances
from tests.support.spies import spy

X, Y = np.random.default_rng(0).normal(size=(6, 20)), np.random.default_rng(1).normal(size=(90, 20))


def quickly(query, *arguments, **options):
    """Its result the second time, when it must bind nothing."""
    query(*arguments, **options)
    with spy(BoundKernel, "__init__") as bindings:
        found = query(*arguments, **options)
    assert not bindings.called
    return found


@pytest.mark.parametrize("kept_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kept_form", [np.asarray, sparse.csr_array])
def test_one_reference_serves_each_form_of_rows(kept_dtype, kept_form):
    kept = Y.astype(kept_dtype)
    reference = kc.RBF(0.05).against(kept_form(kept))
    for dtype in (np.float32, np.float64, np.float32):
        rows, result_type = X.astype(dtype), np.result_type(dtype, kept_dtype)
        K = np.exp(-0.05 * squared_distances(rows, kept))
        tolerance = 1e-5 if result_type == np.float32 else 1e-12
        for form in (np.asarray, np.asfortranarray, sparse.csr_matrix):
            values, found = quickly(reference, form(rows)), quickly(reference.nearest, form(rows), neighbors=4)
            assert values.dtype == found.values.dtype == found.distances.dtype == result_type
            assert abs(values - K).max() <= tolerance
            assert_array_equal(found.indices, first(-K, 4))
            best = np.take_along_axis(K, found.indices, 1)
            assert abs(found.values - best).max() <= tolerance
            assert abs(found.distances**2 - (2 - 2 * best)).max() <= 2 * tolerance


@pytest.mark.parametrize("count", [1, 16, 17, 90])
def test_ties_go_to_the_lower_row(count):
    rows, kept = X.round(), np.tile(Y[:30].round(), (3, 1))
    found = quickly(kc.Matern().against(kept).nearest, rows, neighbors=count)
    assert_array_equal(found.indices, first(cdist(rows, kept), count))


def test_ranks_by_value():
    found = quickly(kc.Linear().against(Y).nearest, X, neighbors=3, by="value")
    assert_array_equal(found.indices, first(-X @ Y.T, 3))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_bad_cell_is_named_after_good_queries(bad, form):
    reference, rows = kc.RBF(0.05).against(Y), X.copy()
    rows[2, 3] = bad
    for query in (reference, reference.nearest):
        quickly(query, form(X))
        with pytest.raises(ValueError, match="row 2, column 3"):
            query(form(rows))


def test_rows_outside_the_domain_are_refused():
    reference = kc.Chi2().against(abs(Y))
    for query in (reference, reference.nearest):
        query(abs(X))
        with pytest.raises(ValueError, match="row 0, column 1"):
            query(X)


def test_an_overflow_warns():
    reference = kc.Polynomial(30, gamma=1).against(Y)
    quickly(reference, X)
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert np.isposinf(reference(1e14 * X)).all()


@pytest.mark.parametrize(("dtype", "scale"), [("f", 1e-25), ("f", 1e12), ("f", 1e25), ("d", 1e-170), ("d", 1e170)])
def test_extreme_rows_are_ranked_exactly(dtype, scale):
    rows, kept = (scale * X).astype(dtype), (scale * Y).astype(dtype)
    squares = squared_distances(rows, kept)
    assert_array_equal(kc.RBF(1.0).against(kept).nearest(rows).indices, first(squares, 5))
    assert_array_equal(kc.RBF(1.0).against(kept).nearest(0 * rows).indices, first(squared_distances(0 * rows, kept), 5))


def test_tiny_differences_in_ordinary_rows_are_left_to_the_general_route():
    kept = np.array([[1, 0.0], [1, 3e-200], [1, 5e-200], [2, 2]])
    reference, row = kc.RBF(1.0).against(kept), np.array([[1, 4.5e-200]])
    assert queries_of(reference).nearest(row, 3, "distance") is None
    assert_array_equal(reference.nearest(row, neighbors=3).indices, [[2, 1, 0]])


@pytest.mark.parametrize("options", [{"neighbors": 0}, {"neighbors": 91}, {"neighbors": 2.5}, {"by": "size"}])
def test_bad_options_are_refused(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        kc.RBF(0.05).against(Y).nearest(X, **options)


def test_threads_share_a_reference_from_its_first_query():
    reference, K = kc.RBF(0.05).against(Y), np.exp(-0.05 * cdist(X, Y, "sqeuclidean"))

    def check(index):
        row = index % len(X)
        given = (sparse.csr_array if index % 5 == 0 else np.asarray)(X[[row]])
        assert_allclose(reference(given), K[[row]], rtol=0, atol=1e-12)
        assert_array_equal(reference.nearest(given).indices, first(-K[[row]], 5))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(60)))


def test_queries_leave_no_trace_in_a_pickle():
    reference = kc.RBF(0.05).against(Y)
    before, values = pickle.dumps(reference), quickly(reference, X)
    quickly(reference.nearest, X)
    assert pickle.dumps(reference) == before
    assert_array_equal(quickly(pickle.loads(before), X), values)
