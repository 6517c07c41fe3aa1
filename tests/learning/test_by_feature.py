"""With one parameter for each of many features, the core adds up each feature's share of the gradient by itself."""

from functools import lru_cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kcore as kc
from kcore._run import contraction
from tests.support.spies import spy

pytestmark = pytest.mark.usefixtures("instruction_set")

#: Each kernel from its parameters, and its derivatives in their logarithms from the rows' cells.
FORMULAS = {
    "RBF": (kc.RBF, lambda g, x, y: -np.exp(-(g * (x - y) ** 2).sum(2, keepdims=True)) * g * (x - y) ** 2),
    "Laplacian": (
        lambda g: kc.RBF(g, beta=1),
        lambda g, x, y: -np.exp(-(g * abs(x - y)).sum(2, keepdims=True)) * g * abs(x - y),
    ),
    "beta 1.5": (
        lambda g: kc.RBF(g, beta=1.5),
        lambda g, x, y: -np.exp(-(g * abs(x - y) ** 1.5).sum(2, keepdims=True)) * g * abs(x - y) ** 1.5,
    ),
    "Matern": (
        lambda g: kc.Matern(length_scale=1 / g),
        lambda g, x, y: 3 * np.exp(-np.sqrt(3 * ((g * (x - y)) ** 2).sum(2, keepdims=True))) * (g * (x - y)) ** 2,
    ),
    "Canberra": (kc.Canberra, lambda g, x, y: -g * abs(x - y) / (abs(x) + abs(y)) / len(g)),
}


@lru_cache(1)  # the instruction set varies fastest
def problem(name, n, m, d):
    rng = np.random.default_rng(d)
    X, g = rng.normal(size=(n, d)), rng.uniform(0.02, 0.2, d)
    Y = None if m is None else rng.normal(size=(m, d))
    W = rng.normal(size=(n, m or n))
    return g, W, X, Y, np.einsum("ij,ijk->k", W, FORMULAS[name][1](g, X[:, None], X if Y is None else Y))


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(("n", "m", "d"), [(1, 3, 8), (101, 50, 9), (130, None, 8), (130, None, 23), (1000, None, 9)])
def test_against_the_formula(name, n, m, d, monkeypatch):
    monkeypatch.setattr("kcore._bound.gradients._WIDE", 9)  # from there on, half of k(X) is skipped
    g, W, X, Y, expected = problem(name, n, m, d)
    with spy(contraction, "add_up") as runs:
        found = kc.contract_gradient(FORMULAS[name][0](g), W, X, Y)
    assert all(len(call.args[1]) == 2 and call.args[1][0] >= 0 for call in runs.call_args_list)  # the other sums W
    assert_allclose(found, expected, atol=1e-12 * n)
