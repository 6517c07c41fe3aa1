"""Blocks whose values the core computes for a list of pairs, one pair in each lane of a vector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcore._graph.nodes import Evaluator, Index

# The most rows and columns computed at a time. Their pairs are listed explicitly, at about 60 bytes each.
_WINDOW = 576
#: The limit for one pair of rows. It also keeps the workspace of a thread on subsequences within about a gigabyte.
MAX_STEPS = 10**12


class PairLists(NamedTuple):
    """Lists pairs of similar sizes next to each other, since all lanes wait for the longest."""

    #: Takes the numbers of rows of X and of rows of Y, and returns a value for each pair.
    compute: Callable[[np.ndarray, np.ndarray], np.ndarray]
    x_sizes: np.ndarray
    y_sizes: np.ndarray
    is_square: bool

    def evaluator(self) -> Evaluator:
        return Evaluator(self.rectangle, self.paired, _WINDOW)

    def rectangle(self, rows: Index, columns: Index) -> np.ndarray:
        x, y = np.arange(len(self.x_sizes))[rows], np.arange(len(self.y_sizes))[columns]
        down, across = np.argsort(self.x_sizes[x], kind="stable"), np.argsort(self.y_sizes[y], kind="stable")
        values = np.empty((len(x), len(y)))
        if self.is_square and np.array_equal(x, y):
            i, j = (down[side] for side in np.tril_indices(len(x)))
            values[i, j] = values[j, i] = self.compute(x[i], y[j])
        else:
            i, j = np.repeat(down, len(y)), np.tile(across, len(x))
            values[i, j] = self.compute(x[i], y[j])
        return values

    def paired(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        order, values = np.lexsort((self.y_sizes[columns], self.x_sizes[rows])), np.empty(len(rows))
        values[order] = self.compute(rows[order], columns[order])
        return values
