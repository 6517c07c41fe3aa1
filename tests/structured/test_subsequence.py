"""Subsequence at every length, at the ends of float64's range, and under Ctrl-C."""

from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from tests.support.cases.strings import subsequence, words
from tests.support.forked import run_forked
from tests.support.platforms import or_out_of_range


@pytest.mark.parametrize("length", range(1, 8))
def test_against_enumeration(length, instruction_set):
    X = words(np.random.default_rng(length), 19)
    assert_allclose(kc.Subsequence(length, decay=0.9)(X), subsequence(length, 0.9)(X, X).astype(float), rtol=1e-13)


def test_equal_strings_normalise_to_exactly_one(instruction_set):
    X = [word * 9 + "abc" for word in words(np.random.default_rng(0), 40)]
    assert_array_equal(kc.Subsequence(decay=0.7).normalized()(X, X.copy()).diagonal(), 1)


@or_out_of_range()
def test_overflow():
    k, X = kc.Subsequence(180, decay=1), ["a" * 590, "a" * 190]
    # Each has one feature, so the two are parallel.
    assert_allclose(k.normalized()(X), 1, rtol=1e-12)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert_allclose(k(X)[:1], [[np.inf, float(comb(590, 180) * comb(190, 180))]], rtol=1e-12)


@or_out_of_range()
def test_underflow():
    X = ["abcabcabca", "bcabcaxx", "a"]
    K = kc.Subsequence(4, decay=1e-100).normalized()(X)
    assert_allclose(K, kc.Spectrum(4).normalized()(X), rtol=1e-12, atol=1e-90)
    assert K.diagonal().tolist() == [1, 1, 0]


def test_ctrl_c_stops_one_long_pair():
    """The pair is a single task, so the handler can run 20 times only if the task itself listens."""
    run_forked("""
        import kcore as kc
        from tests.support.process import interrupt

        interrupt(lambda: kc.Subsequence()(["ab" * 50_000]), least_left=1)
    """)
