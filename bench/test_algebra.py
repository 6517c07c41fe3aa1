"""Fused expressions of kernels."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp

import kcore as kc
from bench.harness.agreement import assert_agree
from bench.harness.targets import at_least, at_most
from bench.inputs import normal_pair, uniform_points


def gaussian_process_kernel():
    # gamma = 1 / (2 length_scale^2)
    return 2 * kc.RBF(1 / 18) + 0.5 * kc.Matern(nu=1.5, length_scale=4) * kc.RBF(1 / 50)


def mixed_kernel():
    product = kc.ANOVA(degree=2).normalized() * kc.Canberra().on(slice(0, 8))
    return product + 0.1 * (-kc.Power()).log1p() + kc.Truncated().exp() * kc.Linear() ** 2


def test_expression(bench):
    X, Y = normal_pair()
    k = gaussian_process_kernel()
    peer = 2 * gp.RBF(3) + 0.5 * gp.Matern(4, nu=1.5) * gp.RBF(5)
    case = "`c1 * RBF + c2 * Matern(nu=1.5) * RBF`"
    bench.speedup(case, lambda: k(X, Y), {"scikit-learn": lambda: peer(X, Y)}, at_least(12, aim=25))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("RBF and Matern expression", gaussian_process_kernel),
        ("Expression of five unlike leaves", mixed_kernel),
    ],
    ids=["gp", "mixed"],
)
def test_memory_expression(bench, name, build):
    bench.memory(f"{name}: peak memory over the result", build(), normal_pair(), at_most(1.05))


def test_tapered(bench):
    X, radius = uniform_points(1_000_000, 3, neighbors=50)
    wendland = kc.Wendland(radius)
    tapered = kc.RBF(1 / radius**2) * wendland

    def check(K):
        rows = np.linspace(0, len(X) - 1, 5, dtype=int)
        s = np.minimum(cdist(X[rows], X) / radius, 1)
        assert_agree(K[rows].toarray(), np.exp(-(s**2)) * (1 - s) ** 4 * (4 * s + 1))

    bench.time_over(
        "`(RBF * Wendland).sparse`, 1,000,000 3-D points: time over Wendland's alone",
        lambda: tapered.sparse(X),
        {"Wendland": lambda: wendland.sparse(X)},
        at_most(1.5, aim=1.15),
        check=check,
    )
