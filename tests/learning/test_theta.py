"""theta, its bounds, and derivatives in it for each kind of parameter and combinator."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from tests.support.gradients import assert_gradient_is_right

EACH = [0.6, 1.7, 2.4]
SCALED = [
    kc.Triangular,
    kc.Askey,
    kc.Wendland,
    kc.Truncated,
    kc.TruncatedProduct,
    kc.Wavelet,
    kc.Periodic,
    kc.AllSubsets,
]
KERNELS = [
    *(family(value) for family in (*SCALED, kc.RBF, kc.ANOVA) for value in (2.3, EACH)),
    *(kc.Matern(nu=nu, length_scale=scale) for nu in (0.2, 0.5, 0.8, 1.5, 2.5, 3.5, 7, np.inf) for scale in (2, EACH)),
    *(kc.Wendland(EACH, order=order, dim=dim) for order in range(4) for dim in (3, 30)),
    *(kc.RBF(gamma, beta=beta) for gamma in (0.3, EACH) for beta in (1, 1.4)),
    *(kc.AllSubsets(weights, degree=degree) for weights in (0.7, [0.5, 0, 2]) for degree in (0, 1, 2)),
    *(kc.Askey(2.5, nu=nu) for nu in (1, 1.5, 2.3)),
    kc.ANOVA(EACH, degree=3),
    kc.Polynomial(gamma=0.3, coef0=2),
    kc.Tanh(0.3, coef0=0.5),
    kc.PoweredExponential(0.4, beta=0.7),
    kc.RationalQuadratic(a=2, alpha=0.7, beta=1.5),
    kc.Log(0.5),
    kc.Canberra([0.2, 0.9, 0.5]),
    2 * kc.RBF(EACH) * kc.Matern() + kc.White(0.1) - kc.Periodic(2).on([0, 2]),
    (kc.RBF(0.5) + kc.Polynomial(gamma=0.5) + kc.White(0.2)).normalized() ** 2,
    (0.5 * kc.Linear() + kc.ANOVA(EACH).normalized()).normalized().exp(0.7),
    (3 * kc.Log(0.5)).centered_at([1, 2, 3]),
    (-kc.Log(0.5)).log1p() ** 0.5,
    kc.RBF(0.2).polynomial([1, 0, 2, 0.5]),
    (0.4 * kc.RBF(EACH)).series(lambda n: 1, 1),
]


@pytest.mark.parametrize("k", KERNELS, ids=lambda k: repr(k)[:60].split("<")[0])
def test_gradient(k):
    X = np.random.default_rng(0).normal(size=(14, 3))
    assert k.n_dims
    assert_gradient_is_right(k, np.vstack([X[:8], X[:1]]))
    assert_gradient_is_right(k, X[:8], X[6:])


def test_theta_holds_positive_scales_only():
    k = -2 * kc.RBF([1, 4], beta=1) + kc.ANOVA() + kc.Tanh(3, coef0=-1) + kc.AllSubsets([0, 5])
    assert_allclose(np.exp(k.theta), [1, 4, 3, 5])
    assert_allclose(np.exp(k.bounds), [[1e-10, 1e10]] * 4)
    free = [each.name for each in k.hyperparameters if not each.fixed]
    assert free == ["k1__k2__gamma", "k3__gamma", "k4__weights"]
    assert {"k1__k1__value", "k1__k2__beta", "k2__gamma"} < {each.name for each in k.hyperparameters if each.fixed}
    k.theta = np.log([2, 3, 4, 6])
    assert_allclose([*k.k1.k2.gamma, k.k3.gamma, *k.k4.weights], [2, 3, 4, 0, 6])


def test_with_bounds():
    plain = kc.RBF(0.5) * kc.Wendland(2).named("geo") + kc.Canberra(0.5)
    k = plain.with_bounds(k1__k1__gamma="fixed", geo__radius=(0.1, 10))
    assert plain.n_dims == 3
    assert_allclose(k.theta, [math.log(2), math.log(0.5)])
    assert_allclose(np.exp(k.bounds), [[0.1, 10], [1e-10, 1]])
    assert eval(repr(k), vars(kc)) == k != plain


@pytest.mark.parametrize(
    "bounds", [{"beta": (1, 2)}, {"gama": "fixed"}, {"gamma": (2, 1)}, {"gamma": (0, 1)}, {"gamma": 3}]
)
def test_bad_bounds(bounds):
    with pytest.raises(ValueError, match=next(iter(bounds))):
        kc.RBF(1).with_bounds(**bounds)


def test_theta_of_the_wrong_length_changes_nothing():
    k = kc.RBF([1, 2])
    with pytest.raises(ValueError, match="2 entries"):
        k.theta = [0]
    assert k == kc.RBF([1, 2])


def test_bounds_for_each_feature():
    ends = [(0.1, 1), (1, 9)]
    k = kc.Matern(length_scale=[0.5, 2]).with_bounds(length_scale=ends)
    assert_allclose(k.bounds, np.log(ends))
    assert eval(repr(k), vars(kc)) == k == k.with_bounds(length_scale=np.array(ends))
    assert_allclose((2 * k).with_bounds(k1__value=[(1, 3)]).bounds, np.log([(1, 3), *ends]))
    assert_allclose(kc.Gower(weights={"a": 0, "b": 2}).with_bounds(weights=ends).bounds, np.log(ends[1:]))
    with pytest.raises(ValueError, match="3 values but 2 pairs"):
        kc.RBF([1, 2, 3]).with_bounds(gamma=ends)
    with pytest.raises(ValueError, match="order"):
        k.with_bounds(length_scale=[(1, 2), (2, 1)])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_median_gamma_where_most_rows_are_equal(form):
    X = np.zeros((20_000, 1))
    X[100:110] = 2
    assert kc.median_gamma(form(X)) == 0.25
    X[200:211] = 1
    assert kc.median_gamma(form(X)) == 1
    assert kc.median_gamma(form([[0], [0], [0], [1], [3]])) == 1 / 4
