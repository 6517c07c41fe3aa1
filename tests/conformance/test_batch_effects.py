"""Promise 3: nothing is learned from the arguments of a call."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kcore as kc
from tests.support.accuracy import DTYPES, evaluate
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.problem import problem
from tests.support.samples import sample


@each(ALL)
def test_a_pair_scores_the_same_alone(case):
    k, p = case.kernel(4), problem(case, 9, 4)
    X, Y = p.inputs()
    for i, j in [(0, 0), (3, 8), (8, 1)]:
        p.cross.block([i], [j]).check(k(take(X, [i]), take(Y, [j])))


@each(ON_ARRAYS)
def test_outliers_leave_the_other_pairs_alone(case):
    for dtype in DTYPES:
        p = problem(case, 104, 14, kind="normal", dtype=dtype)
        outliers = case.domain(np.repeat(np.array([[1e4], [-1e9], [1e30]], dtype), 14, axis=1))
        X, Y = (np.vstack([outliers, rows]) for rows in p.inputs())
        p.cross.check(evaluate(case.kernel(14), X, Y)[np.ix_(p.rows + 3, p.rows + 3)])


@each(ALL)
def test_earlier_calls_change_no_result(case):
    used, X = case.kernel(4), case.data(7, 4)
    used(case.data(12, 4, kind="duplicates"))
    assert_array_equal(used(X), case.kernel(4)(X))


@each([case for case in ALL if case.portable])
def test_a_call_leaves_nothing_in_the_kernel(case):
    k = case.kernel(4)
    before = pickle.dumps(k)
    k(case.data(7, 4), case.data(5, 4))
    assert pickle.dumps(k) == before


@each([case for case in ALL if not case.learns])
def test_fit_returns_the_kernel_and_needlessly_learns_nothing(case):
    k, X = case.kernel(4), case.data(7, 4)
    assert k.fit(case.data(12, 4, kind="duplicates")) is k
    assert_array_equal(k(X), case.kernel(4)(X))


@pytest.mark.parametrize("cls", [kc.RBF, kc.Polynomial, kc.Tanh, kc.ANOVA, kc.Askey, kc.Wendland])
def test_defaults_follow_the_width_of_each_call(cls):
    k, X = cls(), sample("normal", 6, 7) / 8
    k(sample("normal", 6, 2))
    assert_array_equal(k(X), cls()(X))


@each(ON_ARRAYS)
def test_an_array_changed_in_place_is_read_again(case):
    k, p = case.kernel(4), problem(case, 9, 4)
    X, Y = p.inputs()
    buffer = X.copy()
    k(X, buffer)
    buffer[:] = Y
    p.cross.check(k(X, buffer))
