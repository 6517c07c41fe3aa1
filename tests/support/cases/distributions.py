"""Kernels between distributions."""

import numpy as np
from scipy.stats import multivariate_normal

import kcore as kc
from tests.support.case import Case
from tests.support.platforms import WIDE


def counts(Z):
    return np.where(Z.any(axis=1, keepdims=True), abs(Z), Z.dtype.type(1))


def laws(Z):
    wide = np.asarray(Z, WIDE)
    return wide / wide.sum(axis=1, keepdims=True)


def entropy(P):
    return -(P * np.log(np.where(P > 0, P, 1))).sum(axis=-1)


def jensen_shannon(name, gamma):
    def reference(X, Y):
        P, Q = laws(X)[:, None], laws(Y)
        return np.exp(-gamma * (entropy((P + Q) / 2) - (entropy(P) + entropy(Q)) / 2))

    return Case(name, lambda d: kc.JensenShannon(gamma), reference, counts)


def discrete_product(name, rho):
    def reference(X, Y):
        return ((laws(X)[:, None] * laws(Y)) ** rho).sum(axis=-1)

    return Case(name, lambda d: kc.ProbabilityProduct(rho), reference, counts)


def covariance(rng, d):
    factor = rng.normal(size=(d, d))
    return factor @ factor.T / 4 + np.eye(d) / 4


def gaussians(rng, n):
    return [{"mean": rng.normal(size=2), "covariance": covariance(rng, 2)} for _ in range(n)]


def gaussian_product(X, Y, rho=0.7):
    """By completing the square in the precision matrices, which is not the form that kcore uses."""

    def one(p, q):
        A, B = np.linalg.inv(p["covariance"]), np.linalg.inv(q["covariance"])
        pull = A @ p["mean"] + B @ q["mean"]
        exponent = p["mean"] @ A @ p["mean"] + q["mean"] @ B @ q["mean"] - pull @ np.linalg.solve(A + B, pull)
        heights = np.linalg.det(A / (2 * np.pi)) * np.linalg.det(B / (2 * np.pi))
        return heights ** (rho / 2) * np.exp(-rho * exponent / 2) / np.linalg.det(rho * (A + B) / (2 * np.pi)) ** 0.5

    return np.array([[one(p, q) for q in Y] for p in X])


def mixtures(rng, n):
    return [
        {
            "weights": rng.dirichlet(np.ones(size)),
            "means": rng.normal(size=(size, 2)),
            "covariances": np.array([covariance(rng, 2) for _ in range(size)]),
        }
        for size in rng.integers(1, 3, n)
    ]


def mixture_product(X, Y):
    def one(p, q):
        return sum(
            v * w * multivariate_normal.pdf(a, b, A + B)
            for v, a, A in zip(*p.values(), strict=True)
            for w, b, B in zip(*q.values(), strict=True)
        )

    return np.array([[one(p, q) for q in Y] for p in X])


CASES = [
    jensen_shannon("JensenShannon", 1),
    jensen_shannon("JensenShannon-sharp", 60),
    discrete_product("ProbabilityProduct", 0.5),
    discrete_product("ProbabilityProduct-flat", 0.01),
    Case("ProbabilityProduct-Gaussians", lambda d: kc.ProbabilityProduct(0.7), gaussian_product, make_data=gaussians),
    Case("ProbabilityProduct-mixtures", lambda d: kc.ProbabilityProduct(1), mixture_product, make_data=mixtures),
]
