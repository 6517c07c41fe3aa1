"""What expressions declare of themselves, by the rules and on random trees."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
from tests.support.csr import assert_keeps, route

RBF, POWER, TANH, WENDLAND = kc.RBF(), kc.Power(), kc.Tanh(), kc.Wendland()


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (2 * RBF + kc.Linear() * RBF**2, "psd"),
        (RBF + POWER, "cpd"),
        (RBF - 1, "cpd"),
        (-RBF, "nd"),
        (3 - POWER, "nd"),
        (-RBF - POWER - 1, "nd"),
        (-2 * (1 - RBF), "cpd"),
        (-(-RBF), "psd"),  # noqa: B002
        (RBF - POWER, "unknown"),
        (RBF * POWER, "unknown"),
        (POWER**2, "unknown"),
        (RBF**0.5, "unknown"),
        (0 * TANH, "psd"),
        (POWER.exp(), "psd"),
        ((-POWER).exp(), "unknown"),
        ((-POWER).exp(-2), "psd"),
        ((-POWER) ** 0.5, "nd"),
        ((1 - RBF).log1p(), "nd"),
        ((0.5 - RBF).log1p(), "unknown"),
        ((-kc.Linear()) ** 0.5, "unknown"),
        (RBF.polynomial([1, 0, 2]), "psd"),
        (RBF.polynomial([-1, 0, 2]), "cpd"),
        (RBF.polynomial([1, 1, -2]), "unknown"),
        (RBF.series(lambda n: 0.5**n, 2), "psd"),
        (RBF.series(lambda n: (-0.5) ** n, 2), "unknown"),
        (POWER.centered_at(0), "psd"),
        (kc.Triangular().on([0]) * kc.Triangular().on("b"), "psd"),
        (kc.Triangular().on([0, 1]), "unknown"),
        (kc.DirectSum(RBF, POWER), "cpd"),
        (kc.TensorProduct(RBF, POWER), "unknown"),
    ],
    ids=lambda value: str(value).split("<")[0],
)
def test_definiteness(k, expected):
    assert k.definiteness() == expected


def test_compactness():
    for k in (RBF * WENDLAND, WENDLAND + kc.Askey(), -WENDLAND, WENDLAND**0.5, WENDLAND.polynomial([0, 1, 1])):
        assert k.is_compact()
    assert kc.TensorProduct(WENDLAND, WENDLAND).is_compact()
    for k in (RBF + WENDLAND, WENDLAND + 1, WENDLAND.exp(), WENDLAND.on([0]), kc.DirectSum(WENDLAND, WENDLAND)):
        assert not k.is_compact(2)


def test_explain_names_the_part_that_lost_the_guarantee():
    k = RBF + (kc.Linear() * kc.Triangular(2)).exp()
    assert "Positive semi-definite on 1 feature" in k.explain(1)
    assert "lost at k2__kernel__k2, Triangular(radius=2): it is positive semi-definite on one" in k.explain(2)
    assert "lost at k2, RBF() * Power(): a product" in (RBF + RBF * POWER).explain()
    assert "lost at bend, Tanh()" in (RBF * TANH.named("bend")).explain()


def test_the_square_of_a_cpd_kernel_is_neither():
    K = (kc.Power(2) ** 2)([[0], [1], [2]])
    assert [c @ K @ c for c in np.array([[1, -1, 0], [1, -2, 1]])] == [-2, 24]


LEAVES = [
    kc.RBF(0.7),
    kc.Linear(),
    kc.Power(1.5),
    kc.Log(),
    kc.Tanh(1),
    kc.Wendland(1.2),
    kc.Triangular(1.5),
    kc.TruncatedProduct(0.9),
    kc.Truncated(0.4),
    kc.Wavelet(),
    kc.Canberra(),
    kc.ANOVA(1),
    kc.White(0.3),
    kc.Constant(-0.5),
    kc.Triangular(0.8).on([1]),
    kc.Askey(1).on([0, 2]),
    1 - kc.Matern(),
    -kc.Power(2),
]
WRAPPERS = [
    lambda k: -k,
    lambda k: 0.3 * k,
    lambda k: k + 1,
    lambda k: k - 1,
    lambda k: k**2,
    lambda k: k**0.5 if k._traits(3).values.low >= 0 else k,
    lambda k: k.log1p() if k._traits(3).values.low > -1 else k,
    lambda k: k.exp(0.2),
    lambda k: k.exp(-0.2),
    lambda k: k.polynomial([0, 1, 0.5]),
    lambda k: k.polynomial([2, -1]),
    lambda k: k.normalized() if k.definiteness(3) == "psd" else k,
    lambda k: k.centered_at([0.1, 0.2, 0.3]),
]


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return LEAVES[rng.integers(len(LEAVES))]
    if rng.random() < 0.6:
        return WRAPPERS[rng.integers(len(WRAPPERS))](random_tree(rng, depth - 1))
    a, b = random_tree(rng, depth - 1), random_tree(rng, depth - 1)
    return a + b if rng.random() < 0.5 else a * b


@settings(max_examples=400)
@given(st.integers(0, 10**9))
def test_whatever_a_random_expression_declares_holds(seed):
    rng = np.random.default_rng(seed)
    k, X = random_tree(rng, 3), rng.integers(-64, 64, size=(30, 3)) / 64
    K, J = k(X), np.eye(30) - 1 / 30
    slack = 30e-12 * max(1, abs(K).max())
    form = {"psd": K, "cpd": J @ K @ J, "nd": -J @ K @ J, "unknown": J}[k.definiteness(3)]
    assert np.linalg.eigvalsh(form)[0] >= -slack
    assert k._traits(3).values.low - slack <= K.min() <= K.max() <= k._traits(3).values.high + slack
    if k.is_stationary():
        assert_allclose(k(X + np.array([3, -1, 0.5])), K, atol=slack)
    if k.is_radial():
        values = k([[0, 0, 0]], np.array([[9, 0, 0], [1, 4, 8], [-4, 7, 4]]) / 16)
        assert np.ptp(values) <= slack
    if k.is_compact(3):
        assert_array_equal(k([[0, 0, 0]], 5 * np.eye(3)), 0)
        assert k.sparse(X).nnz == np.count_nonzero(K)
    assert eval(repr(k), vars(kc)) == k
    for threshold in (0, 0.05, 0.6):
        with route("search"):
            assert_keeps(k.sparse(X, threshold=threshold), K, threshold)
