"""Places where one sweep over the graph could lose accuracy or time."""

import numpy as np
from numpy.testing import assert_allclose

import kcore as kc
from tests.support.plans import terms_with_gradient


def test_a_root_of_a_value_that_cancels_to_zero():
    """k(0, y) is 0 for every gamma, though its terms are not."""
    for y in np.linspace(0.1, 1, 10):
        gradient = (kc.RBF(2).centered_at(0) ** 0.5)([[0.0], [y]], eval_gradient=True)[1][:, :, 0]
        own = 2 * y * y * np.exp(-2 * y * y) / np.sqrt(2 - 2 * np.exp(-2 * y * y))
        assert_allclose(gradient, [[0, 0], [0, own]], atol=1e-7)


def test_a_low_power_of_a_tiny_value():
    assert_allclose((kc.RBF(1) ** 0.01)([[0]], [[25]], eval_gradient=True)[1], [[[-6.25 * np.exp(-6.25)]]])


def test_one_weight_for_all_subsets_needs_no_leaf_for_each_feature():
    k, X = kc.AllSubsets(0.5, degree=2), np.ones((1, 50))
    assert len(terms_with_gradient(k, X)) == 1
    assert_allclose(k(X, eval_gradient=True)[1], 2 * 0.25 * 50 * 49 / 2)
