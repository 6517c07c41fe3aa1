"""Convolution kernels, against loops over all pairs of decompositions."""

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.cases.strings import spectrum, words


def bags(rng, n):
    return [rng.normal(size=(rng.integers(4), 2)).round() for _ in range(n)]


def cuts(word):
    return [(word[:i], len(word) - i) for i in range(len(word))]


def over_pairs(value):
    return lambda X, Y: np.array([[value(x, y) for y in Y] for x in X], float)


def mean_rbf(x, y):
    return np.exp(-0.3 * ((x[:, None] - y) ** 2).sum(axis=2)).sum() / max(1, len(x) * len(y))


def by_cuts(x, y):
    return sum(spectrum(1)([a], [b])[0, 0] * i * j for a, i in cuts(x) for b, j in cuts(y))


CASES = [
    Case("Convolution-mean", lambda d: kc.Convolution("mean", kc.RBF(0.3)), over_pairs(mean_rbf), make_data=bags),
    Case(
        "Convolution-cuts",
        lambda d: kc.Convolution(cuts, [kc.Spectrum(1), kc.Linear()]),
        over_pairs(by_cuts),
        make_data=lambda rng, n: [word[:4] for word in words(rng, n)],
        portable=False,
    ),
]
