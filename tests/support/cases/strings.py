"""Kernels on strings, against enumeration."""

from collections import Counter
from itertools import combinations

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.platforms import WIDE, widened


def words(rng, n):
    return ["".join(rng.choice(list("aAb 😀"), rng.integers(12))) for _ in range(n)]


def dot_products(features):
    def reference(X, Y):
        left, right = ([features(tuple(row)) for row in rows] for rows in (X, Y))
        return np.array([[sum(a[key] * b[key] for key in a) for b in right] for a in left], WIDE)

    return reference


def spectrum(length):
    return dot_products(lambda s: Counter(s[i : i + length] for i in range(len(s) - length + 1)))


def subsequence(length, decay):
    def features(s):
        weights = Counter()
        for at in combinations(range(len(s)), length):
            weights[tuple(s[i] for i in at)] += widened(decay) ** (at[-1] - at[0] + 1)
        return weights

    return dot_products(features)


CASES = [
    Case("Spectrum", lambda d: kc.Spectrum(2), spectrum(2), make_data=words),
    Case("Subsequence", lambda d: kc.Subsequence(3, decay=0.8), subsequence(3, 0.8), make_data=words),
]
