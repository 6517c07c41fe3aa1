"""Predicting each new row from its own neighbours among the observed rows, independently of other new rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel, Conditionals, Marginals
from kcore._chunks import row_slices, slices
from kcore._solvers.gram import NOT_FINITE, finite_diagonal, finite_matrix
from kcore._solvers.kriging import conditioning_sets
from kcore._solvers.kriging.covariance import Covariance
from kcore._solvers.kriging.posterior import Spread
from kcore._solvers.kriging.trend import Observations

_ROWS_PER_SEARCH = 1 << 16
_VALUES_AT_ONCE = 1 << 22
_NEIGHBORS_PER_TERM = 6

#: Some new rows, their neighbours, and their distributions given those.
_Batch = tuple[np.ndarray, np.ndarray, Conditionals]


class Predictor(NamedTuple):
    observed: Covariance
    observations: Observations
    order: np.ndarray
    n_neighbors: int

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        n_rows, n_observed = len(basis), len(self.order)
        means, variances = np.empty((n_rows, self.observations.columns.shape[1])), np.empty(n_rows)
        weights, places, n_lists = [sparse.csr_array((0, n_observed))], np.empty(n_rows, np.intp), 0
        # Noise on a new row can't be explained, and must not hide what a local trend adds to the variance.
        noiseless = finite_diagonal(bound.paired().without_noise())
        own = Marginals(noiseless[:, None], self._local_terms(basis))
        for rows, neighbors, found in self._conditionals(bound, own):
            means[rows], variances[rows] = found.means[:, 0], found.variances[:, 0]
            if spread == "covariance":
                at = np.nonzero(neighbors >= 0)
                weights.append(sparse.csr_array((found.weights[at], (at[0], neighbors[at])), (len(rows), n_observed)))
                places[rows], n_lists = n_lists + np.arange(len(rows)), n_lists + len(rows)
        if spread == "covariance":
            return means, self._explained_covariance(bound, sparse.vstack(weights, format="csr")[places])
        return means, noiseless - variances

    def _conditionals(self, bound: BoundKernel, own: Marginals) -> Iterator[_Batch]:
        """A row may be yielded again with refined neighbours, and the later result replaces the earlier one."""
        marginals = own, self.observed.marginals._replace(terms=self._local_terms(self.observations.basis))
        among, columns, count = self.observed.between_rows, self.observations.columns, self.n_neighbors

        def condition(rows: np.ndarray, neighbors: np.ndarray) -> Iterator[_Batch]:
            for some, lists, found in bound.conditionals(among, marginals, rows, neighbors, columns, True):
                if found is None:
                    raise ValueError(NOT_FINITE)
                yield some, lists, found

        search, numbers = bound.search(), np.arange(len(own.variances))
        for some in slices(len(numbers), _ROWS_PER_SEARCH):
            chosen = conditioning_sets.at_all_scales(search, numbers[some], self.order, count)
            for rows, neighbors, found in condition(numbers[some], chosen):
                yield rows, neighbors, found
                again, refined = conditioning_sets.refined(self.observed.search, neighbors, found.weights, count)
                yield from condition(rows[again], refined)

    def _local_terms(self, basis: np.ndarray) -> np.ndarray:
        """Real fields drift from a global trend, so a row with enough neighbours estimates the trend locally."""
        has_enough = _NEIGHBORS_PER_TERM * basis.shape[1] <= self.n_neighbors
        # With all rows as neighbours, the local estimate would be the fit's.
        takes_all = conditioning_sets.NEAREST * self.n_neighbors >= len(self.order)
        return np.ascontiguousarray(basis if has_enough and not takes_all else basis[:, :0])

    def _explained_covariance(self, bound: BoundKernel, weights: sparse.csr_array) -> np.ndarray:
        """W C' + C W' - W K W', where C is the covariance between the new rows and the observed ones.

        The prior minus this is the true covariance of these predictions' errors, and so is never indefinite.
        """
        used = np.unique(weights.indices)
        weights, among_used = weights[:, used], self.observed.between_rows.take(used, used)
        noise, by_column = self.observed.variances()[used] - among_used.diagonal(), weights.tocsc()
        half = -(weights @ sparse.diags_array(noise / 2) @ weights.T).toarray()
        for some in row_slices(len(used), max(weights.shape), _VALUES_AT_ONCE):
            cross = finite_matrix(bound.take(slice(None), used[some]))
            cross -= weights @ finite_matrix(among_used.take(slice(None), some)) / 2
            half += by_column[:, some] @ cross.T
        return half + half.T
