"""Rows of a system that are equal, as those of a site that was measured twice are when there is no ridge."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._run import pairs
from kcore._run.plan import Plan


class Repeats(NamedTuple):
    #: For each row, the first that equals it.
    first: np.ndarray

    @classmethod
    def of(cls, matrix: Any, ridges: np.ndarray) -> "Repeats":
        """Equal rows give equal products with random vectors. Two rows with a ridge are never equal."""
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
        return cls(first)

    @property
    def is_copy(self) -> np.ndarray:
        return self.first != np.arange(len(self.first))

    def averaged(self, columns: np.ndarray) -> np.ndarray:
        """Each row's values give way to their mean over the rows that equal it."""
        if not self.is_copy.any():
            return columns
        n = len(self.first)
        sums = sparse.csr_array((np.ones(n), (self.first, np.arange(n))), (n, n)) @ columns
        return sums[self.first] / np.bincount(self.first)[self.first, None]

    def regular_ridges(self, plan: Plan, ridges: np.ndarray) -> np.ndarray:
        """The copies get a ridge. If their targets agree, the solution then has 0 for them, and solves both systems."""
        if not self.is_copy.any():
            return ridges
        return np.where(self.is_copy, np.abs(pairs.diagonal(plan)).max() or 1.0, ridges)

    def conflict(self, targets: np.ndarray, tol: float) -> tuple[int, int] | None:
        """If no solution can come within `tol` of these targets, the two equal rows on which they differ most."""
        if np.linalg.norm(targets - self.averaged(targets), axis=0).max() <= tol:
            return None
        row = int(np.argmax(np.abs(targets - targets[self.first]).max(axis=1)))
        return int(self.first[row]), row
