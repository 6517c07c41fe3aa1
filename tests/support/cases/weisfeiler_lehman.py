"""The Weisfeiler-Lehman kernel, against labels that are the unfolded trees themselves."""

from collections import Counter

import numpy as np

import kcore as kc
from tests.support.case import Case
from tests.support.cases.random_walk import graphs


def subtrees(graph, iterations):
    adjacency, labels = graph[0], [(str(label),) for label in graph[1]]
    counts = Counter(labels)
    for _ in range(iterations):
        labels = [
            (own, *sorted(labels[v] for v in np.flatnonzero(row))) for own, row in zip(labels, adjacency, strict=True)
        ]
        counts.update((label, "tree") for label in labels)
    return counts


def reference(X, Y, iterations=2):
    left, right = ([subtrees(graph, iterations) for graph in side] for side in (X, Y))
    return np.array([[sum(a[tree] * b[tree] for tree in a) for b in right] for a in left], float)


CASES = [Case("WeisfeilerLehman", lambda d: kc.WeisfeilerLehman(2), reference, make_data=graphs)]
