"""The random-walk kernel, against a solve with the product graph's matrix."""

import numpy as np

import kcore as kc
from tests.support.case import Case


def graphs(rng, n):
    """Weighted and labelled. Every third is directed."""
    made = []
    for index, size in enumerate(rng.integers(5, size=n)):
        weights, labels = rng.choice([0, 0.5, 1, -1], (size, size)), rng.integers(2, size=(size, size))
        if index % 3:
            weights, labels = (np.tril(each) + np.tril(each, -1).T for each in (weights, labels))
        made.append((weights, rng.choice(["C", "O"], size), labels))
    return made


def solved(g, h, damping):
    v = np.equal.outer(g[1], h[1]).ravel()
    same_edges = np.kron(g[2], np.ones_like(h[2])) == np.kron(np.ones_like(g[2]), h[2])
    W = np.kron(g[0], h[0]) * same_edges * v
    return v @ np.linalg.solve(np.eye(len(v)) - damping * W, np.ones(len(v)))


def reference(X, Y):
    return np.array([[solved(g, h, 0.02) for h in Y] for g in X])


CASES = [Case("RandomWalk", lambda d: kc.RandomWalk(0.02), reference, make_data=graphs)]
