"""A user's functions, on the table's loops and on the interpreter. The reference is the function in long double."""

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.cases.vector import per_feature, scaled
from tests.support.platforms import WIDE


# Each takes rows along a last axis, so that the reference can be computed for many pairs at once.
def gaussian(x, y, gamma):
    return np.exp(-gamma * np.sum((x - y) ** 2, axis=-1))


def cauchy(x, y, width):
    return np.mean(1 / (1 + ((x - y) / width) ** 2), axis=-1)


def inverse_square(x, y, width):
    return np.mean(1 / (1 + ((x - y) / width) ** 2) ** 2, axis=-1)


def squashed(x, y, gain):
    """It has a part for each row, a maximum and a product."""
    u, v = np.tanh(gain * x), np.tanh(gain * y)
    return np.exp(-np.max(abs(u - v), axis=-1)) * np.prod(1 + np.minimum(u, v) / (1 + np.shape(x)[-1]), axis=-1)


def formula(name, function, declared="unknown", **parameters):
    def at(d):
        return {key: value(d) for key, value in parameters.items()}

    def reference(X, Y):
        wide = {key: np.asarray(value, WIDE) for key, value in at(X.shape[1]).items()}
        with np.errstate(all="ignore"):
            rows = [function(x, Y.astype(WIDE), **wide) for x in X.astype(WIDE)]
        return np.reshape(rows, (len(X), len(Y)))

    return Case(name, lambda d: kc.Formula(function, parameters=at(d), declared=declared), reference, portable=False)


CASES = [
    formula("Formula-tuned", gaussian, "psd", gamma=scaled(1, -1)),
    formula("Formula-fractions", cauchy, "psd", width=per_feature(2)),
    formula("Formula-interpreted", inverse_square, "psd", width=per_feature(2)),
    formula("Formula-by-row", squashed, gain=lambda d: 0.7),
]
