"""The order of the rows, and the neighbours that each is conditioned on. Both go by the kernel's distance."""

import math
from typing import NamedTuple

import numpy as np

from kcore._bound import Among, Search, Term
from kcore._machine import require_memory

_FIRST_BAND = 2048


def maxmin_order(search: Search) -> np.ndarray:
    """An order in which each prefix covers the data evenly, much like the max-min order.

    It is built from its end. Each round takes out about a third of the rows, whose nearest rows all stay. In the end,
    rows are sorted by how far they were from that nearest row.
    """
    n_rows, rng = search.shape[0], np.random.default_rng(0)
    separations, left = np.full((2, n_rows), np.inf), np.arange(n_rows)
    while len(left) > 1:
        left = rng.permutation(left)
        nearest = search.nearest(1, Among(left, left, skips_own=True))[:, 0]
        may_go = nearest < np.arange(len(left))
        goes = may_go & ~may_go[nearest]
        separations[:, left[goes]] = search.separations(left[goes], left[nearest[goes]])
        left = left[~goes]
    for each in separations:  # where one of the two settles the order, that takes a tenth of the time
        keys, squares = separations.take(order := np.argsort(-each), axis=1)
        if np.where(squares[1:] == squares[:-1], keys[1:] < keys[:-1], squares[1:] < squares[:-1]).all():
            return order
    # On a grid many separations are equal, and in their own order those rows would cover one end first.
    shuffled = rng.permutation(n_rows)
    return shuffled[np.lexsort(-separations[:, shuffled])]


class NeighborRule(NamedTuple):
    """What determines the neighbours of the observed rows and of new ones."""

    order: np.ndarray
    n_neighbors: int
    #: The theta under which the observed rows' neighbours were chosen.
    chosen_at: np.ndarray
    #: The term of the kernel whose distance they go by.
    term: Term = ()


class Band(NamedTuple):
    rows: np.ndarray
    #: For each row, the nearest of those before it in the order.
    neighbors: np.ndarray
    #: How many rows each of these stands for.
    weight: float


class Neighborhoods(NamedTuple):
    order: np.ndarray
    #: The first rows, which are conditioned on all before them.
    head: np.ndarray
    bands: list[Band]

    @classmethod
    def of(
        cls, search: Search, count: int, order: np.ndarray | None = None, rows_per_band: int | None = None
    ) -> "Neighborhoods":
        """Find the neighbours band by band. With `rows_per_band`, each band keeps only a sample of its rows.

        Rows that a given order leaves out take no part. A band is as long as all earlier ones together, so its search
        passes over few later rows.
        """
        n_rows, start, bands = search.shape[0] if order is None else len(order), count + 1, []
        n_bytes = 20 * n_rows * count if start < n_rows else 0
        require_memory(n_bytes, f"Finding {count:,} neighbours of {n_rows:,} rows", "Ask for fewer.")
        order = maxmin_order(search) if order is None else order
        while start < n_rows:
            stop = min(max(2 * start, _FIRST_BAND), n_rows)
            places = np.arange(start, stop, math.ceil((stop - start) / (rows_per_band or n_rows)))
            found = search.nearest(count, Among(order[places], order[:stop], limits=places))
            # Rows with the same earliest neighbour are close together, so taking them in turn reuses the cache.
            turns = np.argsort(found.min(axis=1) * len(places) + np.arange(len(places)))
            neighbors = order[:stop].astype(np.min_scalar_type(-search.shape[0])).take(found).take(turns, axis=0)
            bands.append(Band(order[places[turns]], neighbors, (stop - start) / len(places)))
            start = stop
        return cls(order, order[: count + 1], bands)
