"""Each term through each sink, in shapes on either side of every vector, panel, tile and feature block."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from tests.support.accuracy import DTYPES, exact
from tests.support.cases.vector import CASES

pytestmark = [pytest.mark.usefixtures("instruction_set", "expanding_early"), pytest.mark.parametrize("dtype", DTYPES)]

NAMES = {"Linear", "RBF", "RBF-per-feature", "RBF-laplacian", "RBF-rough", "ANOVA", "Canberra", "Canberra-per-feature"}
NAMES |= {"Truncated", "TruncatedProduct", "Wendland-0", "AllSubsets", "AllSubsets-one-degree", "Wavelet", "Chi2"}
each_term = pytest.mark.parametrize("case", [case for case in CASES if case.name in NAMES], ids=lambda case: case.name)


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


LENGTHS = around(2, 4, 6, 8, 12, 16, 24, 48, 64, 96, 192)
WIDTHS = around(2, 4, 8, 12, 16, 32, 64, 96, 128, 192, 768, 1536)
DISTINCT = 7  # rows, repeated at random to any length, so that the exact values are cheap


@cache
def pool(case, d, dtype):
    Z = case.data(DISTINCT, d, dtype=dtype)
    return case.kernel(d), Z, exact(case, Z, dtype)


def check_sinks(case, n, m, d, dtype, form=np.asarray):
    k, Z, expected = pool(case, d, dtype)
    rows, columns = np.split(np.random.default_rng([n, m]).integers(DISTINCT, size=n + m), [n])
    X, Y, cross, label = form(Z[rows]), form(Z[columns]), expected.block(rows, columns), f"{n} x {m} x {d}"
    cross.check(k(X, Y), label)
    expected.block(rows, rows).check(k(X), label)
    expected[rows, rows].check(k.diag(X), label)
    cross.check(k.sparse(X, Y, threshold=1e-30).toarray(), label)
    assert np.all(abs(k.operator(X, Y) @ np.ones(m, dtype) - cross.value.sum(1)) <= cross.allowed.sum(1)), label

    # A frame of marked cells shows a write past the result's edge.
    framed = np.full((n + 2, m + 2), -7, dtype)
    cross.check(k(X, Y, out=framed[1:-1, 1:-1]), label)
    framed[1:-1, 1:-1] = -7
    assert np.all(framed == -7), label


@each_term
def test_widths(case, dtype):
    for d in WIDTHS:
        check_sinks(case, (1, 2, 5, 49)[d % 4], 51, d, dtype)


@pytest.mark.parametrize("name", ["Linear", "RBF", "Canberra", "Truncated", "Wendland-0"])
def test_lengths(name, dtype):
    case = next(case for case in CASES if case.name == name)
    for n, m in zip(LENGTHS, reversed(LENGTHS), strict=True):
        check_sinks(case, n, m, 3, dtype)
        check_sinks(case, n, n, 13, dtype)


@pytest.mark.parametrize(("n", "m"), [(575, 577), (576, 576), (1153, 1151), (1, 769), (769, 1), (257, 15), (3, 2305)])
def test_large_tiles(n, m, dtype):
    case = next(case for case in CASES if case.name == "RBF")
    check_sinks(case, n, m, 65, dtype)
    check_sinks(case, n, m, 5, dtype, sparse.csr_array)
