"""Promise 2: exact symmetry, exact scores for equal rows, and the same bits on any number of threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kcore as kc
from tests.support import scheduler
from tests.support.accuracy import DTYPES, evaluate
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS
from tests.support.representatives import on_each_set
from tests.support.samples import sample
from tests.support.sinks import SINKS
from tests.support.teams import on_threads
from tests.support.terms import can_expand

pytestmark = pytest.mark.usefixtures("instruction_set")


def datasets(case):
    """Pairs of a width and 109 rows: narrow, and wide enough for the dot-product expansion."""
    if case not in ON_ARRAYS:
        return [(3, case.data(109, 3))]
    kinds = [(3, "normal"), (13, "normal"), (13, "distant_clusters")]
    return [(d, case.data(109, d, kind=kind, dtype=dtype)) for d, kind in kinds for dtype in DTYPES]


def assert_same_bits(a, b):
    """Unlike ==, this tells 0.0 from -0.0."""
    bits = f"u{a.itemsize}"
    assert_array_equal(a.view(bits), b.view(bits), strict=True)


@on_each_set(ALL)
def test_gram_matrix_is_symmetric(case, expanding_early):
    for d, X in datasets(case):
        K = evaluate(case.kernel(d), X)
        assert_same_bits(K, K.T)
    assert expanding_early or not can_expand(case)


@on_each_set([case for case in ALL if case.noise is None and case.kernel(3).is_stationary()])
def test_equal_rows_score_exactly_the_diagonal(case, expanding_early):
    rows = np.arange(109) % 100
    i, j = np.nonzero(rows[:, None] == rows)
    for d, Z in datasets(case):
        k, X, copy = case.kernel(d), take(Z, rows), take(Z, rows)
        diagonal = k.diag(X)
        assert_array_equal(k(X)[i, j], diagonal[i])
        assert_array_equal(k(X, copy)[i, j], diagonal[i])
        assert_array_equal(k.paired(X, copy), diagonal)
        assert k(take(Z, [7]), X)[0, 7] == diagonal[7]
    assert expanding_early or not can_expand(case)


@on_each_set(ALL)
def test_thread_count_changes_no_bit(case, expanding_early):
    k = case.kernel(13)
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z = case.data(500, 13, kind="near_duplicates", dtype=dtype)
        X, Y = take(Z, range(0, 500, 2)), take(Z, range(1, 500, 2))
        for arguments in [(X,), (X, Y)]:
            with on_threads(1):
                serial = evaluate(k, *arguments)
            with on_threads(3):
                assert_same_bits(evaluate(k, *arguments), serial)
                assert scheduler.threads_used() == 3  # the last job is the one that writes the matrix
    assert expanding_early or not can_expand(case)


@pytest.mark.parametrize("name", sorted(SINKS))
def test_thread_count_changes_no_bit_in_any_sink(name):
    X = np.random.default_rng(0).random((20_000 if name == "pairs" else 300, 5))
    with on_threads(1):
        serial = SINKS[name](X)
    with on_threads(3):
        assert_same_bits(SINKS[name](X), serial)


@pytest.mark.parametrize("k", [kc.Linear(), kc.RBF(), kc.Matern(nu=0.5), kc.Canberra()], ids=repr)
@pytest.mark.parametrize(("n", "m"), [(900, None), (700, 600), (60_000, 5), (5, 60_000)])
@pytest.mark.usefixtures("openmp")
def test_thread_count_changes_no_bit_of_large_and_thin_matrices(k, n, m):
    for dtype in DTYPES:
        X = sample("distant_clusters", n, 24, dtype)
        Y = None if m is None else sample("near_duplicates", m, 24, dtype)
        with kc.threads(1):
            serial = k(X, Y)
            assert scheduler.threads_used() == 1
        for count in (2, 5):
            with kc.threads(count):
                assert_same_bits(k(X, Y), serial)
                assert scheduler.threads_used() > 1
