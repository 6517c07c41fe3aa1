"""Many classes, one against one, in LIBSVM's layout.

The pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., and a positive decision favours a pair's first class. The
support vectors are grouped by class. Each has a coefficient against each of the other classes, in their order.
"""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np


def gather(members: list[np.ndarray], coefficients: Iterable[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Collect each class's support vectors and their coefficients, from the solutions of all pairs of classes."""
    n_classes = len(members)
    blocks = [np.empty((n_classes - 1, len(rows))) for rows in members]
    for (i, j), found in zip(combinations(range(n_classes), 2), coefficients, strict=True):
        blocks[i][j - 1], blocks[j][i] = found[: len(members[i])], found[len(members[i]) :]
    kept = [block.any(axis=0) for block in blocks]
    support = [rows[is_kept] for rows, is_kept in zip(members, kept, strict=True)]
    return support, np.hstack([block[:, is_kept] for block, is_kept in zip(blocks, kept, strict=True)])


def sums_by_pair(
    product: Callable[[slice, np.ndarray], np.ndarray], coefficients: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """A row for each pair. `product(some, weights)` is a matrix's columns for some support vectors, times weights.

    Each support vector is asked for once, whatever the number of pairs that it serves.
    """
    if len(coefficients) == 1:
        return product(slice(None), coefficients.T).T
    n_classes, ends = len(counts), np.cumsum(counts).tolist()
    pair_index = np.zeros((n_classes, n_classes), np.intp)
    pair_index[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    for i, some in enumerate(map(slice, [0, *ends], ends)):
        against_others = product(some, np.ascontiguousarray(coefficients[:, some].T)).T
        if i == 0:
            sums = np.empty((pair_index.max() + 1, against_others.shape[1]))
        sums[pair_index[:i, i]] += against_others[:i]
        sums[pair_index[i, i + 1 :]] = against_others[i:]
    return sums


def winners(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """The class with the most votes. A tie goes to the first."""
    return _votes(decisions > 0, n_classes).argmax(axis=0)


def scores(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for each class: its votes, plus less than a third of a vote for how confident its decisions are."""
    confidence = _net_sums(decisions, n_classes, np.float64)
    return (_votes(decisions >= 0, n_classes) + confidence / (3 * (np.abs(confidence) + 1))).T


def _votes(first_wins: np.ndarray, n_classes: int) -> np.ndarray:
    votes = _net_sums(first_wins, n_classes, np.int32)
    votes += np.arange(n_classes, dtype=np.int32)[:, None]  # class i is second in i pairs, and wins all it doesn't lose
    return votes


def _net_sums(by_pair: np.ndarray, n_classes: int, dtype: type) -> np.ndarray:
    """For each class, the sum over the pairs in which it is the first, minus that over those in which it is second."""
    sums: np.ndarray = np.zeros((n_classes, by_pair.shape[1]), dtype)
    for i in range(n_classes - 1):
        against_later, by_pair = by_pair[: n_classes - 1 - i], by_pair[n_classes - 1 - i :]
        sums[i] += against_later.sum(axis=0, dtype=dtype)
        sums[i + 1 :] -= against_later
    return sums
