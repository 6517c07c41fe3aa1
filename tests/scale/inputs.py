"""Data, and kernels written with NumPy alone."""

import numpy as np
from scipy.spatial.distance import cdist

import kcore as kc


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def rbf(X, Y, gamma):
    return np.exp(-gamma * cdist(X, Y, "sqeuclidean"))


def wendland(X, Y, radius):
    """In two or three dimensions."""
    s = np.minimum(cdist(X, Y) / radius, 1)
    return (1 - s) ** 4 * (4 * s + 1)


def words(n, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("abcdef"), rng.integers(1, 9))) for _ in range(n)]


def letter_counts(texts):
    return np.array([[text.count(letter) for letter in "abcdef"] for text in texts], float).reshape(-1, 6)


def shared_letters(left, right):
    return letter_counts(left) @ letter_counts(right).T


def on_words():
    return kc.Custom(shared_letters, declared="psd")
