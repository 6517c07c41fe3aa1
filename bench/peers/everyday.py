"""Each compiled kernel beside the fastest way to get it from scikit-learn or SciPy, or else from plain NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise as sklearn_pairwise

import kcore as kc
from kcore import pairwise


@dataclass(frozen=True)
class Contest:
    """`ours` and `theirs` take (X, Y), where Y may be None."""

    library: str
    ours: Callable
    theirs: Callable
    domain: Callable = np.asarray


def function(name, domain=np.asarray, **parameters):
    ours, theirs = (partial(getattr(module, name), **parameters) for module in (pairwise, sklearn_pairwise))
    return Contest("scikit-learn", ours, theirs, domain)


def of_distance(ours, metric, profile, domain=np.asarray, **options):
    def theirs(X, Y):
        return profile(cdist(X, X if Y is None else Y, metric, **options))

    return Contest("SciPy", ours, theirs, domain)


def by_feature(ours, combine, term, domain=np.asarray):
    def theirs(X, Y):
        columns = zip(X.T[:, :, None], (X if Y is None else Y).T[:, None, :], strict=True)
        K = term(*next(columns))
        for x, y in columns:
            combine(K, term(x, y), out=K)
        return K

    return Contest("NumPy", ours, theirs, domain)


def ramp(s):
    return np.maximum(1 - s, 0)


def bhattacharyya(X, Y):
    left, right = (np.sqrt(Z / Z.sum(1, keepdims=True)) for Z in (X, X if Y is None else Y))
    return left @ right.T


def chebyshev(x, y):
    return (1 + x * y) / np.sqrt(1 - x * y)


def generalized_chebyshev(X, Y):
    def features(Z):
        second = 2 * np.einsum("ij,ij->i", Z, Z)[:, None] - 1
        return np.hstack([np.ones_like(second), Z, second, Z * (2 * second - 1)])

    Y = X if Y is None else Y
    return features(X) @ features(Y).T / np.sqrt(X.shape[1] - X @ Y.T)


def small(Z):
    return np.tanh(Z) / Z.shape[1] ** 0.25


def contests(d):
    """For standard normal rows of d features, with scales that keep the values away from 0 and 1."""
    r, scales = d**0.5, np.linspace(1, 2, d) * d**0.5
    return {
        "linear_kernel": function("linear_kernel"),
        "polynomial_kernel": function("polynomial_kernel"),
        "sigmoid_kernel": function("sigmoid_kernel"),
        "cosine_similarity": function("cosine_similarity"),
        "rbf_kernel": function("rbf_kernel"),
        "rbf_kernel, subnormal values": function("rbf_kernel", gamma=360 / d),
        "laplacian_kernel": function("laplacian_kernel"),
        "chi2_kernel": function("chi2_kernel", np.abs, gamma=1 / d),
        "additive_chi2_kernel": function("additive_chi2_kernel", np.abs),
        "RBF, per feature": Contest("scikit-learn", kc.RBF(0.5 / scales**2), gp.RBF(scales)),
        "Matern 1/2": Contest("scikit-learn", kc.Matern(nu=0.5, length_scale=r), gp.Matern(r, nu=0.5)),
        "Matern 5/2": Contest("scikit-learn", kc.Matern(nu=2.5, length_scale=r), gp.Matern(r, nu=2.5)),
        "Matern 0.8": Contest("scikit-learn", kc.Matern(nu=0.8, length_scale=r), gp.Matern(r, nu=0.8)),
        "RationalQuadratic": Contest(
            "scikit-learn", kc.RationalQuadratic(a=3 * d, alpha=1.5), gp.RationalQuadratic(r, 1.5)
        ),
        "RBF, beta 1.5": of_distance(kc.RBF(beta=1.5), "minkowski", lambda s: np.exp(s**1.5 / -d), p=1.5),
        "PoweredExponential": of_distance(kc.PoweredExponential(1 / r), "euclidean", lambda s: np.exp(s / -r)),
        "Power": of_distance(kc.Power(), "euclidean", np.negative),
        "Log": of_distance(kc.Log(), "euclidean", lambda s: -np.log1p(s)),
        "Triangular": of_distance(kc.Triangular(2 * r), "euclidean", lambda s: ramp(s / (2 * r))),
        "Askey": of_distance(kc.Askey(2 * r, nu=2), "euclidean", lambda s: ramp(s / (2 * r)) ** 2),
        "Wendland": of_distance(
            kc.Wendland(2 * r, dim=3), "euclidean", lambda s: (ramp(s / (2 * r)) ** 2) ** 2 * (2 / r * s + 1)
        ),
        "Canberra": of_distance(kc.Canberra(), "canberra", lambda s: 1 - s / d),
        # SciPy gives NaN where rounding makes a divergence negative.
        "JensenShannon": of_distance(kc.JensenShannon(), "jensenshannon", lambda s: np.exp(np.fmin(-s * s, 0)), np.abs),
        "ProbabilityProduct": Contest("NumPy", kc.ProbabilityProduct(), bhattacharyya, np.abs),
        "ANOVA": by_feature(kc.ANOVA(1), np.add, lambda x, y: np.exp(-np.square(x - y))),
        "Periodic": by_feature(
            kc.Periodic(np.pi, length_scale=r), np.multiply, lambda x, y: np.exp(-2 / d * np.sin(x - y) ** 2)
        ),
        "Wavelet": by_feature(
            kc.Wavelet(r), np.multiply, lambda x, y: np.cos(1.75 / r * (x - y)) * np.exp(np.square(x - y) / (-2 * d))
        ),
        "Truncated": by_feature(kc.Truncated(), np.add, lambda x, y: ramp(abs(x - y)) / d),
        "TruncatedProduct": by_feature(
            kc.TruncatedProduct(2 * d), np.multiply, lambda x, y: ramp(abs(x - y) / (2 * d))
        ),
        "AllSubsets": by_feature(kc.AllSubsets(1 / d), np.multiply, lambda x, y: 1 + x / d * y),
        "AdditiveChi2": by_feature(kc.AdditiveChi2(), np.add, lambda x, y: 2 * x * y / (x + y), np.abs),
        "Chebyshev": by_feature(kc.Chebyshev(1), np.multiply, chebyshev, small),
        "GeneralizedChebyshev": Contest("NumPy", kc.GeneralizedChebyshev(), generalized_chebyshev, small),
    }
