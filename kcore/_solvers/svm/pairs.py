"""Many classes, one against one, in LIBSVM's layout.

The pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive decision favours a pair's first class. The
support vectors are grouped by class. Each has a coefficient against each of the other classes, in their order.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from kcore._core.decisions import tally
from kcore._solvers.svm.problems import Group, ranges

#: Classes of up to this many rows are gathered in blocks. The pairs between two blocks share one stored matrix.
_SMALL_CLASS, _BLOCK_ROWS = 250, 1000


@lru_cache(8)
def pairs_of(n_classes: int) -> np.ndarray:
    """A row for each pair, with its two classes."""
    pairs = np.column_stack(np.triu_indices(n_classes, 1))
    pairs.flags.writeable = False
    return pairs


class ClassPairs:
    """The rows of each pair's first class and then those of its second, for all pairs end to end."""

    def __init__(self, classes: np.ndarray, sizes: np.ndarray) -> None:
        """`classes` has each row's class, and `sizes` the number of rows in each class."""
        self.classes, self.sizes, self.pairs = classes, sizes, pairs_of(len(sizes))
        #: The sizes of each pair's two classes.
        self.counts = sizes[self.pairs]
        self.by_class, lengths = classes.argsort(kind="stable"), self.counts.ravel()
        self._places = ranges((sizes.cumsum() - sizes)[self.pairs.ravel()], lengths)
        self.rows, self.starts = self.by_class[self._places], np.zeros(len(self.pairs) + 1, np.intp)
        self.starts[1:] = lengths.cumsum()[1::2]
        #: 1 for a row of the first class, and -1 for one of the second.
        self.signs = np.sign(self.pairs[:, ::-1] - self.pairs, dtype=float).ravel().repeat(lengths)

    def gather(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The support vectors, their number in each class, and their coefficients, from those of all the pairs."""
        against = (self.pairs[:, ::-1] - (1, 0)).ravel().repeat(self.counts.ravel())
        whole = np.zeros((len(self.sizes) - 1, len(self.classes)))
        whole[against, self._places] = coefficients
        kept = np.flatnonzero(whole.any(axis=0))
        support = self.by_class[kept]
        return support, np.bincount(self.classes[support], minlength=len(self.sizes)), whole.take(kept, axis=1)

    def groups(self, capacity: int) -> Iterator[Group]:
        """The pairs of small classes, in groups whose matrix and largest pair's fit in that of `capacity` rows."""
        size = min(_BLOCK_ROWS, capacity // 4)
        is_small = self.sizes <= min(_SMALL_CLASS, size // 4)
        if np.count_nonzero(is_small) <= 2:
            return
        blocks = np.where(is_small, (self.sizes * is_small).cumsum() // size, -1)
        (chosen,) = is_small[self.pairs].all(axis=1).nonzero()
        keys = blocks[self.pairs[chosen]] @ (len(self.classes), 1)
        order, of_rows = keys.argsort(kind="stable"), blocks[self.classes]
        for own in np.split(chosen[order], np.flatnonzero(np.diff(keys[order])) + 1):
            first, second = blocks[self.pairs[own[0]]]
            if len(rows := np.flatnonzero((of_rows == first) | (of_rows == second))):
                yield own, rows


def winners(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """The class with the most votes. A tie goes to the first."""
    return tally(decisions, n_classes, False)[0].argmax(axis=1)


def scores(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for each class: its votes, plus less than a third of a vote for how confident its decisions are."""
    votes, confidences = tally(decisions, n_classes, True)
    return votes + confidences / (3 * (np.abs(confidences) + 1))
