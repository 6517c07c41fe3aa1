"""The observed rows that a new row is predicted from. Shorter lists are padded with -1."""

import math

import numpy as np

from kcore._bound import Among, Search
from kcore._chunks import row_slices

#: A prediction takes this many times as many nearest rows as a training row has neighbours.
NEAREST = 2
_COARSE_LEVELS = 4
_MIN_WEIGHT = 0.01  # a distant row with a larger kriging weight brings in the rows around it
_AROUND = 9  # how many rows it brings in: on a grid, a pixel and those next to it
_CACHED_VALUES = 1 << 15
_KEPT = 3  # a refined list keeps its heaviest rows, this many times the number of neighbours


def at_all_scales(search: Search, rows: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """The nearest rows, followed by the `count` nearest from each of a few ever shorter prefixes of the order.

    The prefixes are coarse samples, so their rows reach across gaps in the data, whose nearest rows all lie on one
    side.
    """
    n_observed = len(order)
    found = [_nearest(search, rows, order, NEAREST * count)]
    ratio = max(4, (n_observed / count / 4) ** (1 / _COARSE_LEVELS))
    for level in range(1, _COARSE_LEVELS + 1):
        if len(coarse := order[: int(n_observed / ratio**level)]) >= 2 * count:
            found.append(coarse[search.nearest(count, Among(rows, coarse))])
    return _distinct(np.hstack(found))


def refined(
    observed: Search, neighbors: np.ndarray, weights: np.ndarray, order: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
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
    found = _nearest(observed, centers, order, _AROUND)
    around = np.full((len(positions), is_center.sum(axis=1).max(), found.shape[1]), -1)
    around[np.nonzero(is_center)[0], is_center.cumsum(axis=1)[is_center] - 1] = found[which]
    kept = np.take_along_axis(neighbors, _heaviest(sizes, _KEPT * count), 1)
    return positions, _distinct(np.hstack([kept, around.reshape(len(positions), -1)]))


def _nearest(search: Search, rows: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    """Among the rows in the order. If those are all, the search can keep its tree."""
    count = min(count, len(order))
    if len(order) == search.shape[1]:
        return search.nearest(count, Among(rows))
    return order[search.nearest(count, Among(rows, order))]


def _heaviest(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-sizes, axis=1, kind="stable")[:, :count]


def _distinct(lists: np.ndarray) -> np.ndarray:
    """Remove repeated entries from each list, keeping the first of each and their order. It overwrites the lists."""
    width, longest = lists.shape[1], 0
    bits = width.bit_length()
    for part in map(lists.__getitem__, row_slices(len(lists), width, _CACHED_VALUES)):
        keys = np.sort(part << bits | np.arange(width), axis=1)
        entries, is_kept = keys >> bits, keys >= 0
        is_kept[:, 1:] &= entries[:, 1:] != entries[:, :-1]
        places = np.sort(np.where(is_kept, keys & (1 << bits) - 1, width).astype(np.int32), axis=1)
        part[:] = np.where(places < width, part.take(places + width * np.arange(len(part))[:, None], mode="clip"), -1)
        longest = max(longest, is_kept.sum(axis=1).max())
    return lists[:, :longest]
