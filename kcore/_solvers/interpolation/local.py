"""Interpolation from each query's nearest sites alone."""

import numpy as np

from kcore._blas import serial_blas
from kcore._bound import BoundKernel, Marginals
from kcore._chunks import row_slices
from kcore._core.polynomials import monomials
from kcore._machine import require_memory
from kcore._solvers.gram import NOT_FINITE
from kcore._solvers.interpolation.system import SINGULAR, System, with_anchors

#: The core solves a system for each query. With more neighbours than this, queries that have the same ones share it.
MANY_NEIGHBORS = 100
_WORTH_SHARING = 6  # queries for each system


class LocalFits:
    """`between` is the kernel from the queries to the sites. `coordinates` are the queries' for the polynomial."""

    def __init__(self, system: System, between: BoundKernel, coordinates: np.ndarray, neighbors: np.ndarray) -> None:
        self.system, self.between, self.coordinates = system, between, coordinates
        self.values = np.empty((len(coordinates), system.values.shape[1]))
        #: The largest residual among the ill-conditioned systems, relative to the values' typical size.
        self.residual = 0.0
        rows, count = np.arange(len(neighbors)), neighbors.shape[1]
        is_shared = count > MANY_NEIGHBORS and _WORTH_SHARING * len(_distinct(neighbors)[0]) < len(rows)
        #: The queries whose neighbours leave the polynomial undetermined. The anchors join those.
        self.undetermined = (self._by_lu if is_shared else self._in_core)(rows, neighbors)
        if len(rows := self.undetermined) and len(self._in_core(rows, with_anchors(neighbors[rows], system.anchors))):
            raise np.linalg.LinAlgError(
                "Singular matrix. Some queries are too far from their neighbours' line or plane."
            )

    def _in_core(self, rows: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """By Cholesky, where that works. Returns the rows that are undetermined."""
        system, n_queries, undetermined = self.system, len(self.values), []
        own = Marginals(np.zeros((n_queries, 1)), self.coordinates, np.empty((n_queries, 0)))
        others = Marginals(system.diagonal[:, None], system.coordinates, np.empty((len(system.values), 0)))
        options = system.values, False, None, system.powers
        for some, lists, found in self.between.conditionals(system.noiseless, (own, others), rows, neighbors, *options):
            if found is None:
                raise ValueError(NOT_FINITE)
            self.values[some] = found.means[:, 0]
            undetermined.append(some[is_undetermined := np.isinf(found.variances[:, 0])])
            if (has_failed := (found.redundant >= 0) & ~is_undetermined).any():
                undetermined.append(self._by_lu(some[has_failed], lists[has_failed]))
        return np.concatenate(undetermined)

    @serial_blas()
    def _by_lu(self, rows: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
        """One factorisation for each distinct set of neighbours. Returns the rows that are undetermined."""
        (sets, set_of), undetermined = _distinct(neighbors), []
        size, order = sets.shape[1] + len(self.system.powers), np.argsort(set_of, kind="stable")
        require_memory(40 * size**2, f"A fit to {sets.shape[1]:,} neighbours", "Use fewer neighbours.")
        for batch in row_slices(len(sets), size * (size + self.values.shape[1]), 1 << 19):
            members = sets[batch].clip(min=0)
            points = self.system.coordinates[members]
            origins, widths = points.mean(axis=1), np.ptp(points, axis=1).clip(min=1e-150)
            points = ((points - origins[:, None]) / widths[:, None]).reshape(members.size, -1)
            terms = monomials(points, self.system.powers).reshape(*members.shape, -1)
            solutions, is_determined = self._solved(sets[batch], terms)
            served = order[slice(*np.searchsorted(set_of, [batch.start, batch.stop], sorter=order))]
            undetermined.append(rows[served[~is_determined[set_of[served] - batch.start]]])
            for some in map(served.__getitem__, row_slices(len(served), solutions[0].size)):
                own, queries = set_of[some] - batch.start, rows[some]
                kernel = self.between.pairs(queries.repeat(sets.shape[1]), members[own].ravel()).reshape(len(own), -1)
                polynomial = monomials((self.coordinates[queries] - origins[own]) / widths[own], self.system.powers)
                self.values[queries] = np.einsum("qn,qnv->qv", np.hstack([kernel, polynomial]), solutions[own])
        return np.concatenate(undetermined)

    def _solved(self, sets: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each set's coefficients followed by its polynomial's, and whether that is determined."""
        system, (n_sets, count, n_terms), members = self.system, terms.shape, sets.clip(min=0)
        is_present, own = sets >= 0, np.arange(count)
        terms = terms * is_present[..., None]
        is_determined = (np.abs(np.diagonal(np.linalg.qr(terms, "r"), 0, 1, 2)) > 1e-9).all(axis=1)
        matrices = np.zeros((n_sets, count + n_terms, count + n_terms))
        for matrix, rows, n_absent in zip(matrices, members, count - is_present.sum(axis=1), strict=True):
            matrix[n_absent:count, n_absent:count] = system.matrix(rows[n_absent:])
        matrices[:, :count, count:], matrices[:, count:, :count] = terms, terms.transpose(0, 2, 1)
        matrices[:, own, own] = np.where(is_present, system.diagonal[members], 1)
        if not is_determined.all():
            matrices[~is_determined] = np.eye(count + n_terms)
        targets = np.pad(system.values[members] * is_present[..., None], ((0, 0), (0, n_terms), (0, 0)))
        try:
            solutions = np.linalg.solve(matrices, targets)
        except np.linalg.LinAlgError:
            raise np.linalg.LinAlgError(SINGULAR) from None
        errors = np.linalg.norm(matrices @ solutions - targets, axis=1) / system.sizes
        self.residual = max(
            self.residual, np.nan_to_num(errors, nan=np.inf).max() * (len(system.values) / count) ** 0.5
        )
        return solutions, is_determined


def _distinct(neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct sets, and each list's position among them."""
    lists = np.sort(neighbors, axis=1)
    whole = lists.view((np.void, lists.itemsize * lists.shape[1])).ravel()
    _, firsts, positions = np.unique(whole, return_index=True, return_inverse=True)
    return lists[firsts], positions
