"""Rounding never takes a bounded kernel past its bounds, so that sqrt(1 - K) and arccos(K) are safe."""

import numpy as np
import pytest
from scipy import sparse

import kcore as kc
from kcore.pairwise import cosine_similarity
from tests.support.accuracy import DTYPES
from tests.support.cases import ALL, ON_ARRAYS
from tests.support.representatives import on_each_set
from tests.support.samples import sample

pytestmark = pytest.mark.usefixtures("instruction_set")


@on_each_set([case for case in ALL if case.kernel(3)._traits(3).values.peak <= 1])
def test_values_stay_between_0_or_minus_1_and_1(case):
    for d, dtype in [(d, dtype) for d in (1, 3, 7) for dtype in DTYPES] if case in ON_ARRAYS else [(3, np.float64)]:
        k = case.kernel(d)
        low, high = np.floor(k._traits(d).values.low), np.ceil(k._traits(d).values.high)
        for kind in ("near_duplicates", "normal") if case in ON_ARRAYS else ["normal"]:
            K = k(case.data(400 if case in ON_ARRAYS else 30, d, kind=kind, dtype=dtype))
            assert low <= K.min() <= K.max() <= high


CLOSE = np.append(0, np.geomspace(1e-17, 1e-2, 3000))[:, None]
PROFILES = [kc.Matern(nu=nu) for nu in (0.2, 0.8, 1.5, 2.5, 3.5, 20)] + [kc.Wendland(order=n) for n in range(4)]


@pytest.mark.parametrize("k", [*PROFILES, kc.Wavelet(), kc.RationalQuadratic(alpha=0.3)], ids=repr)
@pytest.mark.parametrize("dtype", DTYPES)
def test_profiles_near_zero(k, dtype):
    origin, points = np.zeros((1, 1), dtype), CLOSE.astype(dtype)
    assert k(origin, points).max() == k.sparse(origin, points, threshold=0.1).max() == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_cosine(dtype):
    X = sample("normal", 200, 5, dtype)
    for rows in (X, X * dtype(1e-30), sparse.csr_array(X)):
        assert abs(cosine_similarity(rows, -3 * rows)).max() == abs(cosine_similarity(rows)).max() == 1
    assert cosine_similarity(sparse.csr_array(X), dense_output=False).max() == 1


def test_opposite_rows_under_canberra():
    for d in range(1, 60):
        for dtype in DTYPES:
            X = sample("normal", 20, d, dtype)
            assert kc.Canberra().paired(X, -X).min() >= 0


def test_kernels_on_distributions_and_means():
    rng = np.random.default_rng(0)
    counts = rng.random((300, 7))
    gaussians = [{"mean": rng.normal(size=3), "covariance": np.cov(rng.normal(size=(3, 9)))} for _ in range(60)]
    bags = [np.repeat(row[None], n, axis=0) for n, row in enumerate(counts[:60], 1)]
    assert kc.ProbabilityProduct().diag(counts).max() == 1
    assert kc.ProbabilityProduct().diag(gaussians).max() == 1
    assert kc.Convolution("mean", kc.RBF()).diag(bags).max() == 1
    joint = kc.TensorProduct(kc.RBF(), kc.Constant())
    assert kc.Marginalized(lambda X: X / X.sum(axis=1, keepdims=True), joint=joint).diag(counts).max() == 1


def test_a_normalised_constant():
    assert kc.Constant(1).normalized()([[0]]) == 1


def test_alignment():
    assert all(kc.alignment(np.outer(y, y), y) <= 1 for y in sample("normal", 50, 9))
