"""The observed rows that a new row is predicted from. Shorter lists are padded with -1."""

import math

import numpy as np

from kcore._bound import Among, Search

#: A prediction takes this many times as many nearest rows as a training row has neighbours.
NEAREST = 2
_COARSE_LEVELS = 4
_MIN_WEIGHT = 0.01  # a distant row with a larger kriging weight brings in the rows around it
_AROUND = 9  # how many rows it brings in: on a grid, a pixel and those next to it
_KEPT = 3  # a refined list keeps its heaviest rows, this many times the number of neighbours


def at_all_scales(search: Search, rows: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The nearest rows, followed by the `count` nearest from each of a few ever shorter prefixes of the order.

    The prefixes are coarse samples, so their rows reach across gaps in the data, whose nearest rows all lie on one
    side.
    """
    n_observed = len(order)
    found = [search.nearest(min(NEAREST * count, n_observed), Among(rows))]
    ratio = max(4, (n_observed / count / 4) ** (1 / _COARSE_LEVELS))
    for level in range(1, _COARSE_LEVELS + 1):
        if len(coarse := order[: int(n_observed / ratio**level)]) >= 2 * count:
            found.append(coarse[search.nearest(count, Among(rows, coarse))])
    return _distinct(np.hstack(found))


def refined(observed: Search, neighbors: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A distant row with a large weight stands for its surroundings, so the rows around it replace the lightest.

    Returns the positions of the lists that have such a row, and their new lists.
    """
    sizes, n_near = np.abs(weights), NEAREST * count
    positions = np.flatnonzero((sizes[:, n_near:] > _MIN_WEIGHT).any(axis=1))
    if not len(positions):
        return positions, neighbors[:0]
    sizes, neighbors = sizes[positions], neighbors[positions]
    is_center = np.zeros(sizes.shape, bool)
    np.put_along_axis(is_center, n_near + _heaviest(sizes[:, n_near:], math.ceil(count / 2)), True, 1)
    is_center &= sizes > _MIN_WEIGHT
    centers, which = np.unique(neighbors[is_center], return_inverse=True)
    found = observed.nearest(min(_AROUND, observed.shape[1]), Among(centers))
    around = np.full((len(positions), is_center.sum(axis=1).max(), found.shape[1]), -1)
    around[np.nonzero(is_center)[0], is_center.cumsum(axis=1)[is_center] - 1] = found[which]
    kept = np.take_along_axis(neighbors, _heaviest(sizes, _KEPT * count), 1)
    return positions, _distinct(np.hstack([kept, around.reshape(len(positions), -1)]))


def _heaviest(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-sizes, axis=1, kind="stable")[:, :count]


def _distinct(lists: np.ndarray) -> np.ndarray:
    """Remove repeated entries from each list, keeping the first of each and their order."""
    width, places = lists.shape[1], np.arange(lists.shape[1])
    entries, places = np.divmod(np.sort(lists * width + places, axis=1), width)
    is_dropped = (np.diff(entries, axis=1, prepend=-1) == 0) | (entries < 0)
    places = np.sort(np.where(is_dropped, width, places), axis=1)[:, : (~is_dropped).sum(axis=1).max()]
    return np.take_along_axis(np.pad(lists, ((0, 0), (0, 1)), constant_values=-1), places, 1)
