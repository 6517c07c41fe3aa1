import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import kcore as kc
import kcore.torch
from tests.support import formulas
from tests.support.platforms import WIDE, or_out_of_range

KINDS = [(kc.Chebyshev, formulas.chebyshev), (kc.GeneralizedChebyshev, formulas.generalized_chebyshev)]
DEGREES = [0, 1, 2, 5, 10, 11, 40]


@pytest.mark.parametrize(("kind", "formula"), KINDS)
@pytest.mark.parametrize("degree", DEGREES)
@pytest.mark.parametrize("d", [1, 2, 13])
def test_values(kind, formula, degree, d):
    X = 0.9999 * np.tanh(np.random.default_rng(d).normal(0, 2, (20, d)))
    expected = formulas.gram(formula, X, X, degree=degree)
    scale = np.sqrt(np.outer(*[expected.diagonal()] * 2)).clip(min=1)
    assert (abs(kind(degree)(X, X.copy()) - expected) <= 1e-12 * scale).all()


@pytest.mark.parametrize(("kind", "formula"), KINDS)
@pytest.mark.parametrize("degree", DEGREES[:-1])
@pytest.mark.parametrize("d", [1, 3])
def test_gradient_in_the_points(kind, formula, degree, d):
    X, Y = np.random.default_rng(d).uniform(-0.9, 0.9, (2, 4, d))
    steps = 1e-7 * np.eye(d, dtype=WIDE)
    ahead, behind = (
        np.array([formula(X[:, None] + sign * step, Y[None], degree=degree).sum(axis=1) for step in steps]).T
        for sign in (1, -1)
    )
    x = torch.tensor(X, requires_grad=True)
    kc.torch.Kernel(kind(degree))(x, torch.tensor(Y)).sum().backward()
    assert_allclose(x.grad, ((ahead - behind) / 2e-7).astype(float), rtol=1e-7, atol=1e-7)


@or_out_of_range()
def test_a_product_that_overflows_on_the_way():
    x = np.full((1, 800), 1 - 1e-15)
    y = np.where(np.arange(800) < 60, x, -0.5)
    expected = formulas.gram(formulas.chebyshev, x, y, degree=1)
    assert_allclose(kc.Chebyshev(1)(x, y), expected, rtol=1e-11)
