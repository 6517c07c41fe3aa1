"""Clusters from an embedding's points, and for the rows that it doesn't place."""

import numpy as np
from scipy import linalg

from kcore._bound import Among, Search
from kcore._solvers.spectral.graphs import Graph
from kcore._solvers.spectral.preconditioned import indicators

_MAX_ROTATIONS = 30


def by_pivoted_qr(points: np.ndarray) -> np.ndarray:
    """The method of Damle, Minden and Ying (2019): pivoting picks a row of each cluster, and those become the axes."""
    pivots = linalg.qr(points.T, mode="r", pivoting=True)[1][: points.shape[1]]
    return np.abs(points @ _nearest_rotation(points[pivots].T)).argmax(axis=1)


def by_discretizing(points: np.ndarray, random_state: np.random.RandomState) -> np.ndarray:
    """The method of Yu and Shi (2003): turn the points towards their nearest axes, until none changes its axis."""
    directions = points / np.linalg.norm(points, axis=1, keepdims=True)
    axes, overlaps = [directions[random_state.randint(len(points))]], np.zeros(len(points))
    while len(axes) < points.shape[1]:
        overlaps += np.abs(directions @ axes[-1])
        axes.append(directions[overlaps.argmin()])
    labels = (directions @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MAX_ROTATIONS):
        rotation = _nearest_rotation((indicators(labels, len(axes)).T @ directions).T)
        labels, before = (directions @ rotation).argmax(axis=1), labels
        if np.array_equal(labels, before):
            break
    return labels


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = linalg.svd(matrix, full_matrices=False)
    return left @ right


def for_all_rows(
    graph: Graph, components: np.ndarray, placed: np.ndarray, labels: np.ndarray, search: Search | None
) -> np.ndarray:
    """Give each other row the label of its nearest placed one. A component of such rows stays together.

    Without a search, a row goes to the cluster with which it has the most affinity, or else to the largest.
    """
    if len(placed) == len(components):
        return labels
    whole, is_placed = np.empty(len(components), labels.dtype), np.zeros(len(components), bool)
    whole[placed], is_placed[placed], count = labels, True, labels.max() + 1
    others = np.flatnonzero(~is_placed)
    if search is not None:
        whole[others] = labels[search.nearest(1, Among(others, placed))[:, 0]]
    else:
        members = np.zeros((len(whole), count))
        members[placed, labels] = 1
        votes = graph.multiply(members)[others]
        whole[others] = np.where(votes.any(axis=1), votes.argmax(axis=1), np.bincount(labels).argmax())
    if len(apart := others[~np.isin(components[others], components[placed])]):
        own = np.unique(components[apart], return_inverse=True)[1]
        whole[apart] = (indicators(own, own.max() + 1).T @ indicators(whole[apart], count)).argmax(axis=1)[own]
    return whole
