"""Each term through each sink, in shapes on either side of every vector, panel, tile and feature block."""

from functools import cache, partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._bound.operator import KernelOperator
from kcore._graph.graph import Graph
from kcore._graph.terms import (
    ABSOLUTE_SUM,
    CAUCHY,
    DIVIDED,
    EQUAL,
    LARGEST,
    MASKED,
    MASKED_SQUARE,
    OVERLAP,
    PLUS,
    SHARED_BITS,
    TERMS,
    UNEQUAL,
)
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._run import csr, dense, pairs
from kcore._run.plan import Plan
from kcore._run.products import Demand
from tests.support.accuracy import DTYPES, TOLERANCE, exact
from tests.support.cases import ON_ARRAYS, each
from tests.support.cases.vector import CASES
from tests.support.terms import leaves_of

pytestmark = [pytest.mark.usefixtures("instruction_set", "expanding_early"), pytest.mark.parametrize("dtype", DTYPES)]


def case_for_each_term():
    """For each term, exact or not, the simplest case that computes it over all the features of an array."""
    found = {}
    for case in sorted(ON_ARRAYS, key=lambda case: (len(leaves_of(case)), case not in CASES)):
        for leaf, n_features in leaves_of(case):
            if n_features == 14:
                found.setdefault((leaf.term, leaf.is_exact), case)
    return found


CASE_OF = case_for_each_term()


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


LENGTHS = around(2, 4, 6, 8, 12, 16, 24, 48, 64, 96, 192)
WIDTHS = around(2, 4, 8, 12, 16, 32, 64, 96, 128, 192, 768, 1536)
#: `sparse` and `operator` get their tiles from the same loops, so a few widths with each number of rows do for them.
SINK_WIDTHS = [1, 2, 3, 4, 13, 16, 63, 65, 97, 129, 191, 193, 769, 1537]
DISTINCT = 7  # rows, repeated at random to any length, so that the exact values are cheap


@cache
def pool(case, d, dtype):
    Z = case.data(DISTINCT, d, dtype=dtype)
    return case.kernel(d), Z, exact(case, Z, dtype)


def check_loops(case, n, m, d, dtype, form=np.asarray):
    """The loops over the features: for a rectangle, for a symmetric matrix, and for a list of pairs."""
    k, Z, expected = pool(case, d, dtype)
    rows, columns = np.split(np.random.default_rng([n, m]).integers(DISTINCT, size=n + m), [n])
    X, Y, cross, label = form(Z[rows]), form(Z[columns]), expected.block(rows, columns), f"{n} x {m} x {d}"
    cross.check(k(X, Y), label)
    expected.block(rows, rows).check(k(X), label)
    expected[rows, rows].check(k.diag(X), label)

    # A frame of marked cells shows a write past the result's edge.
    framed = np.full((n + 2, m + 2), -7, dtype)
    cross.check(k(X, Y, out=framed[1:-1, 1:-1]), label)
    framed[1:-1, 1:-1] = -7
    assert np.all(framed == -7), label
    return k, X, Y, cross, label


def check_sinks(case, n, m, d, dtype, form=np.asarray):
    k, X, Y, cross, label = check_loops(case, n, m, d, dtype, form)
    cross.check(k.sparse(X, Y, threshold=1e-30).toarray(), label)
    assert np.all(abs(k.operator(X, Y) @ np.ones(m, dtype) - cross.value.sum(1)) <= cross.allowed.sum(1)), label


@each(list(dict.fromkeys(CASE_OF.values())))
def test_widths(case, dtype):
    for d in WIDTHS:
        check = check_sinks if d in SINK_WIDTHS else check_loops
        check(case, (1, 2, 5, 49)[d % 4], 51, d, dtype)


def excess(gap, p, q):
    """E|U - V| - |gap| for uniform U and V with these half-widths, by integrating |t| twice."""
    return sum(a * b * abs(gap + a * p + b * q) ** 3 for a in (-1, 1) for b in (-1, 1)) / (24 * p * q) - abs(gap)


#: The terms that no case reaches on its plain rows: whether they read features in twos, and each one's share.
FORMULAS = {
    EQUAL: (False, lambda x, y, w: w * (x == y)),
    DIVIDED: (False, lambda x, y, w: ((x - y) / w) ** 2),
    PLUS: (False, lambda x, y, w: x + y),
    MASKED: (True, lambda x, y, w, p, q: w * p * q * np.minimum(abs(x - y), 1)),
    MASKED_SQUARE: (True, lambda x, y, w, p, q: p * q * (x - y) ** 2),
    SHARED_BITS: (False, lambda x, y, w: np.bitwise_count(x.view(np.uint64) & y.view(np.uint64))),
    ABSOLUTE_SUM: (False, lambda x, y, w: w * abs(x + y)),
    LARGEST: (False, lambda x, y, w: abs(x - y).max(axis=2, keepdims=True)),
    CAUCHY: (False, lambda x, y, w: 0.5 / (0.5 + (x - y) ** 2)),
    UNEQUAL: (False, lambda x, y, w: w * (x != y)),
    OVERLAP: (True, lambda x, y, w, p, q: w * excess(x - y, p, q)),
}


@pytest.mark.parametrize(
    "term", [term for term in TERMS if term not in {each for each, _ in CASE_OF}], ids=lambda term: term.name
)
def test_widths_of_the_other_terms(term, dtype):
    (in_twos, formula), rng = FORMULAS[term], np.random.default_rng(0)
    for d in WIDTHS:
        Z, w = rng.integers(1, 8, (DISTINCT, d * (1 + in_twos))) / 4, rng.integers(1, 8, d) / 4
        x, y = Z[:, None], Z[None]
        shares = formula(x[..., ::2], y[..., ::2], w, x[..., 1::2], y[..., 1::2]) if in_twos else formula(x, y, w)
        rows, columns = rng.integers(DISTINCT, size=(1, 2, 5, 49)[d % 4]), rng.integers(DISTINCT, size=51)
        expected = shares.sum(axis=2)[np.ix_(rows, columns)]
        vectors = Vectors(Points(Z[rows].astype(dtype)), Points(Z[columns].astype(dtype)), Z.shape[1])
        leaf = vectors.leaf(term, w.repeat(1 + in_twos) if term.weights else None, 0.5 * (term is CAUCHY))
        plan, close = (
            Plan(Graph([leaf]), Pair.of(rows, columns), np.dtype(dtype)),
            partial(assert_allclose, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype]),
        )
        close(dense.dense(plan), expected)
        close(pairs.diagonal(plan)[0], np.diagonal(expected))
        close(csr.csr(plan, None, 0).toarray(), expected)
        close(KernelOperator(plan, None, Demand()) @ np.ones(51), expected.sum(axis=1))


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


def test_the_expansion_at_every_edge(dtype, expanding_early):
    """Repeated rows would rule that route out, so these are distinct."""
    rng = np.random.default_rng(0)
    shapes = [(n, 130 - n % 7, 13) for n in LENGTHS if n >= 32] + [(49, 51, d) for d in WIDTHS if d >= 12]
    for n, m, d in [*shapes, (575, 577, 13)]:
        X, Y = np.split(rng.normal(size=(n + m, d)).astype(dtype), [n])
        for k, weights in [(kc.RBF(), np.ones(d)), (kc.RBF(np.linspace(0.5, 1, d) / d), np.linspace(0.5, 1, d))]:
            for A, B in [(X, Y), (Y, Y)]:
                expanding_early.clear()
                K = k(A, B)
                assert expanding_early, (n, m, d)
                assert_allclose(K, np.exp(-cdist(A, B, "sqeuclidean", w=weights) / d), rtol=0, atol=TOLERANCE[dtype])
