"""Kernels on bits and counts."""

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.platforms import WIDE


def min_over_max(X, Y):
    X, Y = np.asarray(X, WIDE), np.asarray(Y, WIDE)
    least, most = (
        np.array([each(x, Y).sum(axis=1) for x in X]).reshape(len(X), len(Y)) for each in (np.minimum, np.maximum)
    )
    return np.divide(least, most, out=np.ones_like(least), where=most > 0)


def unpacked(X):
    return np.unpackbits(np.asarray(X).astype(np.uint8), axis=1)


def counts(Z):
    return np.floor(np.fmod(abs(Z), 4) * 63.9)


CASES = [
    Case("Tanimoto", lambda d: kc.Tanimoto(), min_over_max, domain=lambda Z: (Z > 0).astype(Z.dtype)),
    Case(
        "Tanimoto-packed",
        lambda d: kc.Tanimoto(packed=True),
        lambda X, Y: min_over_max(unpacked(X), unpacked(Y)),
        domain=counts,
    ),
    Case("MinMax", lambda d: kc.MinMax(), min_over_max, domain=np.abs),
]
