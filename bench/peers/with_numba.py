"""Numba, parallel and with fast-math, compiled beforehand.

Each kernel comes as the usual loop over pairs, and with Y transposed so that LLVM vectorises across pairs.
"""

import numba
import numpy as np

inline = numba.njit(inline="always", fastmath=True, error_model="numpy")
parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")


def symmetric(one_pair):
    """The Gram matrix of a compiled function of two rows, from half of the pairs, with the rows shared out evenly."""

    @numba.njit(parallel=True)
    def gram(X):
        n = len(X)
        K = np.empty((n, n))
        for task in numba.prange(n):
            index = np.int64(task)
            i = index // 2 if index % 2 else n - 1 - index // 2
            for j in range(i + 1):
                K[i, j] = K[j, i] = one_pair(X[i], X[j])
        return K

    return gram


def rbf(X, Y, gamma):
    return _peers(X, Y, lambda a, b: (a - b) ** 2, lambda total: np.exp(-gamma * total))


def anova(X, Y, gamma):
    return _peers(X, Y, lambda a, b: np.exp(-gamma * (a - b) ** 2), lambda total: total)


def canberra(X, Y):
    tiny = np.finfo(X.dtype).tiny  # Makes 0/0 zero without a branch.
    scale = 1 / X.shape[1]
    return _peers(X, Y, lambda a, b: abs(a - b) / (abs(a) + tiny + abs(b)), lambda total: 1 - total * scale)


def truncated(X, Y, radius):
    scale = 1 / (radius * X.shape[1])
    return _peers(X, Y, lambda a, b: min(abs(a - b), radius), lambda total: 1 - total * scale)


def triangular(X, Y, radius):
    return _peers(X, Y, lambda a, b: (a - b) ** 2, lambda total: max(1 - np.sqrt(total) / radius, 0.0))


def intersection(X, Y):
    return _peers(X, Y, lambda a, b: min(a, b), lambda total: total)


def cauchy(X, Y, width):
    return _peers(X, Y, lambda a, b: 1 / (1 + ((a - b) / width) ** 2), lambda total: total)


def sine(X, Y, gamma):
    return _peers(X, Y, lambda a, b: np.sin(a - b) ** 2, lambda total: np.exp(-gamma * total))


def laplace(X, Y, gamma):
    return _peers(X, Y, lambda a, b: np.exp(-gamma * abs(a - b)), lambda total: total)


def logarithm(X, Y):
    return _peers(X, Y, lambda a, b: np.log1p((a - b) ** 2), lambda total: -total)


def first_call(X, Y, width):
    """Serial loops, which compile several times as fast as parallel ones."""

    @numba.njit
    def loops(X, Y, out):
        for i in range(len(X)):
            for j in range(len(Y)):
                for f in range(X.shape[1]):
                    out[i, j] += 1 / (1 + ((X[i, f] - Y[j, f]) / width) ** 2)

    loops(X, Y, out := np.zeros((len(X), len(Y))))
    return out


def _peers(X, Y, term, profile):
    term, profile = inline(term), inline(profile)
    n_features = X.shape[1]

    @parallel
    def by_pairs(X, Y, out):
        for i in numba.prange(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for f in range(X.shape[1]):
                    total += term(X[i, f], Y[j, f])
                out[i, j] = profile(total)

    @parallel
    def across_pairs(X, Yt, out):
        for i in numba.prange(out.shape[0]):
            for j in range(out.shape[1]):
                total = 0.0
                for f in range(n_features):  # A constant, so it unrolls and the sums stay in registers.
                    total += term(X[i, f], Yt[f, j])
                out[i, j] = profile(total)

    def run(loops, left, right):
        # NumPy asks for huge pages, so its arrays are faster to touch than those made inside Numba.
        out = np.empty((len(left), len(Y)))
        loops(left, np.ascontiguousarray(right), out)
        return out

    run(by_pairs, X[:2], Y)
    run(across_pairs, X[:2], Y.T)
    return {"Numba": lambda: run(by_pairs, X, Y), "Numba (transposed)": lambda: run(across_pairs, X, Y.T)}
