"""Every entry of blocks large enough for the dot-product expansion, where a few bad pairs could hide."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

import kcore as kc
from tests.support import formulas
from tests.support.accuracy import DTYPES, TOLERANCE, Exact
from tests.support.platforms import WIDE
from tests.support.samples import sample
from tests.support.shared import load_data

pytestmark = pytest.mark.usefixtures("instruction_set", "expanding_early")


def radial_kernels(scale):
    """Smooth, kinked and unbounded profiles, for distances of about `scale`."""
    return [
        ("RBF", {"gamma": scale**-2}),
        ("RBF", {"gamma": 20 * scale**-2}),
        ("Matern", {"nu": 0.5, "length_scale": scale}),
        ("Matern", {"nu": 2.5, "length_scale": scale}),
        ("PoweredExponential", {"gamma": scale**-0.5, "beta": 0.5}),
        ("RationalQuadratic", {"a": scale**2, "alpha": 3}),
        ("Triangular", {"radius": 2 * scale}),
        ("Askey", {"radius": 9 * scale, "nu": 10}),
        ("Wendland", {"radius": 3 * scale, "dim": 3}),
        ("Power", {"beta": 1}),
        ("Log", {"beta": 2}),
    ]


def exact_radial(X, Y, scale):
    """A radial kernel is its one-feature self on the distances, which are the costly part."""
    distances = np.vstack([-formulas.gram(formulas.power, [x], Y) for x in X])
    for name, params in radial_kernels(scale):
        value = formulas.gram(formulas.BY_CLASS[name], distances.reshape(-1, 1), [[0]], **params)
        value, dtype = value.reshape(distances.shape).astype(float), X.dtype.type
        yield getattr(kc, name)(**params), Exact(value, TOLERANCE[dtype] * np.maximum(1, abs(value)), dtype)


@cache
def blocks(kind, n, m, d, dtype):
    Z = sample(kind, 2 * max(n, m), d, dtype)
    X, Y = Z[0::2][:n], Z[1::2][:m]
    return X, Y, list(exact_radial(X, Y, d**0.5))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("kind", "n", "m", "d"),
    [
        ("near_duplicates", 101, 197, 12),
        ("distant_clusters", 193, 103, 33),
        ("far_from_origin", 101, 103, 130),
        ("zeros", 101, 103, 257),
        ("near_duplicates", 101, 103, 784),
        ("near_duplicates", 1, 5003, 16),
        ("distant_clusters", 5003, 3, 16),
    ],
)
def test_cross_blocks(kind, n, m, d, dtype):
    X, Y, answers = blocks(kind, n, m, d, dtype)
    for k, expected in answers:
        expected.check(k(X, Y), repr(k))


@cache
def gram_matrices(source, dtype):
    if source == "spam":  # mostly zeros, with repeated rows and columns of very different scales
        X = load_data("spam").iloc[::22, :57].to_numpy(dtype)
    else:
        X = sample(source, 199, 20, dtype)
    return X, list(exact_radial(X, X, 5.0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("source", ["near_duplicates", "distant_clusters", "spam"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gram_matrices(form, source, dtype):
    X, answers = gram_matrices(source, dtype)
    for k, expected in answers:
        K = k(form(X))
        expected.check(K, repr(k))
        assert np.array_equal(K, K.T)


@pytest.mark.parametrize("dtype", DTYPES)
def test_thousands_of_equal_features(dtype):
    """Rounding errors of equal terms add up, and equal features make the exact sums plain products."""
    d, column = 3001, sample("near_duplicates", 104, 1, dtype)
    X, wide = np.repeat(column, d, axis=1), column.astype(WIDE)
    norms = np.sqrt(d) * abs(wide)
    Exact(d * wide * wide.T, TOLERANCE[dtype] * np.maximum(1, norms * norms.T), dtype).check(kc.Linear()(X))
    value = np.exp(-((wide - wide.T) ** 2))
    Exact(value, np.full(value.shape, TOLERANCE[dtype]), dtype).check(kc.RBF()(X, X.copy()))
