"""The global alignment kernel, against a sum over the listed alignments."""

from functools import cache, partial

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.platforms import WIDE


def short_series(n_channels, rng, n):
    return [rng.normal(size=(length, n_channels)) for length in rng.integers(1, 6, n)]


@cache
def alignments(n, m):
    """A row for each path through an n x m table, which is true at the cells that it passes."""
    paths = np.zeros((int(n == m == 1), n, m), bool)
    for i, j in [(n - 1, m), (n, m - 1), (n - 1, m - 1)]:
        if i and j:
            paths = np.concatenate([paths, np.pad(alignments(i, j), [(0, 0), (0, n - i), (0, m - j)])])
    paths[:, -1, -1] = True
    return paths


def local_kernel(x, y, gamma, band):
    x, y = (np.asarray(each, WIDE).reshape(len(each), -1) for each in (x, y))
    e = np.exp(-gamma * ((x[:, None] - y) ** 2).sum(axis=2))
    if band:
        e = e * (band - abs(np.subtract.outer(np.arange(len(x)), np.arange(len(y))))).clip(min=0) / band
    return e / (2 - e)


def listed(x, y, gamma, band):
    return np.where(alignments(len(x), len(y)), local_kernel(x, y, gamma, band), 1).prod(axis=(1, 2)).sum()


def reference(X, Y, gamma, band=None, total=listed):
    down, across = (np.sqrt(np.array([total(x, x, gamma, band) for x in side], WIDE)) for side in (X, Y))
    return np.array([[total(x, y, gamma, band) for y in Y] for x in X], WIDE) / down[:, None] / across


CASES = [
    Case(
        "GlobalAlignment",
        lambda d: kc.GlobalAlignment(0.3),
        partial(reference, gamma=0.3),
        make_data=partial(short_series, 1),
    ),
    Case(
        "GlobalAlignment-band",
        lambda d: kc.GlobalAlignment(0.1, band=3),
        partial(reference, gamma=0.1, band=3),
        make_data=partial(short_series, 2),
    ),
]
