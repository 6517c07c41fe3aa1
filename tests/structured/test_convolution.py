"""Convolution: ready decompositions, parameters, gradients and errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from tests.support.cases.convolution import cuts, mean_rbf, over_pairs
from tests.support.cases.strings import spectrum, words


def test_bags_that_span_chunks():
    X = [np.random.default_rng(n).normal(size=(n, 2)) for n in (500, 0, 900, 3)]
    k, expected = kc.Convolution("mean", kc.RBF(0.3)), over_pairs(mean_rbf)(X, X)
    assert_allclose(k(X), expected, rtol=1e-12)
    assert_allclose(k.diag(X), expected.diagonal(), rtol=1e-12)
    assert_allclose(k(list(map(pd.DataFrame, X)), X), expected, rtol=1e-12)


def test_sets_of_numbers():
    assert kc.Convolution("sum", kc.Linear())([{1, 2}, [5, 5]]).tolist() == [[9, 30], [30, 100]]


def test_substrings_that_must_match_give_the_spectrum():
    X = words(np.random.default_rng(0), 20)
    assert_array_equal(kc.Convolution(("substrings", 2), kc.Spectrum(2))(X), spectrum(2)(X, X))


def test_parameters_and_gradient():
    k = kc.Convolution(cuts, [kc.Spectrum(1).exp(0.1), kc.Linear().exp(0.2)]).normalized()
    assert k.set_params(kernel__k2__scale=0.05).get_params()["kernel__k2__scale"] == 0.05
    X, Y = ["abc", "", "aab"], ["ba", "cab"]
    gradient = k(X, Y, eval_gradient=True)[1]
    for index, step in enumerate(1e-6 * np.eye(2)):
        above, below = (k.clone_with_theta(k.theta + sign * step)(X, Y) for sign in (1, -1))
        assert_allclose(gradient[:, :, index], (above - below) / 2e-6, atol=1e-8)


@pytest.mark.parametrize("bad", [None, "ab", [[1, np.nan]]])
def test_bad_rows_are_named(bad):
    with pytest.raises((ValueError, TypeError), match="X's row 1"):
        kc.Convolution("sum", kc.RBF())([[[0, 0]], bad])


def test_a_generator_may_reuse_its_list():
    def running_sums(numbers):
        total = [0]
        for number in numbers:
            total[0] += number
            yield (total,)

    assert kc.Convolution(running_sums, kc.Linear())([[1, 2]]).tolist() == [[(1 + 3) ** 2]]
