"""Finding equal rows in a system. They arise when a site was measured twice and there is no ridge."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel


class Repeats(NamedTuple):
    #: For each row, the first that equals it.
    first: np.ndarray

    @classmethod
    def of(cls, bound: BoundKernel, matrix: Any, ridges: np.ndarray) -> "Repeats":
        """Candidates are rows without a ridge that give nearly equal products with random vectors."""
        first, rows = np.arange(len(ridges)), np.flatnonzero(ridges == 0)
        if len(rows) < 2:
            return cls(first)
        with np.errstate(all="ignore"):
            products = (matrix @ np.random.default_rng(0).standard_normal((len(ridges), 4)))[rows]
            order = np.argsort(products[:, 0], kind="stable")
            rows, products = rows[order], products[order]
            are_equal = np.abs(np.diff(products, axis=0)).max(axis=1) < 1e-12 * np.abs(products[1:]).max(axis=1)
        starts_run = np.append(True, ~are_equal)
        first[rows] = np.minimum.reduceat(rows, np.flatnonzero(starts_run))[np.cumsum(starts_run) - 1]
        copies = np.flatnonzero(cls(first).is_copy)
        others = copies[~_are_one_site(bound, copies, first[copies])]
        first[others] = others
        return cls(first)

    @property
    def is_copy(self) -> np.ndarray:
        return self.first != np.arange(len(self.first))

    def averaged(self, columns: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The columns, with the values of equal rows replaced by their mean."""
        if not self.is_copy.any():
            return columns
        n = len(self.first)
        fractions = np.ones(n) if weights is None else weights / weights.max()
        fractions = fractions / np.bincount(self.first, fractions)[self.first]
        return (sparse.csr_array((fractions, (self.first, np.arange(n))), (n, n)) @ columns)[self.first]

    def regular_ridges(self, bound: BoundKernel, ridges: np.ndarray) -> np.ndarray:
        """The ridges, with one added to each repeated row so that the matrix is not singular.

        If equal rows have equal targets, the copies then get coefficients of 0, so the ridge changes no fitted value.
        """
        if not self.is_copy.any():
            return ridges
        return np.where(self.is_copy, np.abs(bound.diagonal()).max() or 1.0, ridges)

    def conflict(self, targets: np.ndarray, tol: float) -> tuple[int, int] | None:
        """If no solution can come within `tol` of these targets, the two equal rows on which they differ most."""
        if np.linalg.norm(targets - self.averaged(targets), axis=0).max() <= tol:
            return None
        row = int(np.argmax(np.abs(targets - targets[self.first]).max(axis=1)))
        return int(self.first[row]), row


def _are_one_site(bound: BoundKernel, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether each pair is equal bit for bit. Under a very wide kernel, distinct rows have nearly equal products."""
    between, own, theirs = (bound.pairs(*at, warns=False) for at in ((rows, others), (rows, rows), (others, others)))
    are_same = (between == own) & (between == theirs)
    for values, _, has_weight in bound.encoded_rows():
        if has_weight:
            are_same &= (values[rows] != values[others]).sum(axis=1) == 0
    return are_same
