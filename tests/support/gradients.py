"""Derivatives against finite differences."""

import numpy as np
from numpy.testing import assert_allclose


def finite_differences(function, theta, step=1e-5):
    """Central differences, with the derivatives along a last axis."""
    steps = step * np.eye(len(theta))
    return np.stack([(function(theta + e) - function(theta - e)) / (2 * step) for e in steps], axis=-1)


def in_points(loss, X, step=1e-6):
    """The gradient of a number in each cell of X."""
    return finite_differences(lambda cells: loss(cells.reshape(X.shape)), X.ravel(), step).reshape(X.shape)


def assert_gradient_is_right(k, X, Y=None):
    K, gradient = k(X, Y, eval_gradient=True)
    assert_allclose(K, k(X, Y), rtol=1e-12, atol=1e-12)
    assert gradient.shape == (*K.shape, k.n_dims)
    if k.n_dims:
        # A parameter at the end of its range can't be stepped over it.
        k = k.clone_with_theta(np.minimum(k.theta, k.bounds[:, 1] - 1e-3))
        expected = finite_differences(lambda theta: k.clone_with_theta(theta)(X, Y), k.theta)
        assert_allclose(k(X, Y, eval_gradient=True)[1], expected, rtol=1e-6, atol=1e-8 * max(1, abs(K).max()))
