"""Predictions from each new row's own neighbours among the observed rows, whatever other rows are asked for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._graph.nodes import ALL
from kcore._kernel.calls import Call
from kcore._run import conditionals, pairs
from kcore._solvers.gram import finite_matrix
from kcore._solvers.kriging.covariance import Covariance
from kcore._solvers.kriging.ordering import surrounding
from kcore._solvers.kriging.posterior import Spread

_ROWS_A_SEARCH = 1 << 16
_VALUES_AT_ONCE = 1 << 22


class Predictor(NamedTuple):
    observed: Covariance
    columns: np.ndarray
    order: np.ndarray
    n_neighbors: int

    def krige(self, call: Call, spread: Spread) -> tuple[np.ndarray, np.ndarray | None]:
        new, keeps_weights = Covariance(call, 0), spread == "covariance"
        means, explained = np.empty((len(new.variances()), self.columns.shape[1])), new.variances().copy()
        weights = [sparse.csr_array((0, len(self.order)))]
        for rows, neighbors in self._neighborhoods(new):
            found = new.given(self.observed, rows, neighbors, self.columns, keeps_weights)
            means[rows] = found.means[:, 0]
            explained[rows] -= found.variances[:, 0]
            if keeps_weights:
                at, shape = np.nonzero(neighbors >= 0), (len(rows), len(self.order))
                weights.append(sparse.csr_array((found.weights[at], (at[0], neighbors[at])), shape))
        if not keeps_weights:
            return means, explained
        return means, self._explained_covariance(new, sparse.vstack(weights, format="csr"))

    def _neighborhoods(self, new: Covariance) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        every_row = np.arange(len(new.variances()))
        for rows in np.split(every_row, every_row[::_ROWS_A_SEARCH][1:]):
            neighbors = surrounding(new.search, rows, self.order, self.n_neighbors)
            yield from conditionals.batches(self.observed.moments.plan, rows, neighbors, self.columns.shape[1])

    def _explained_covariance(self, new: Covariance, weights: sparse.csr_array) -> np.ndarray:
        """W C' + C W' - W K W', where C is the covariance between the new rows and the observed ones.

        What that leaves of the prior is the true covariance of these predictions' errors, and so is never indefinite.
        """
        used = np.unique(weights.indices)
        weights, among_used = weights[:, used], self.observed.moments.plan.take(used, used)
        noise, by_column = self.observed.variances()[used] - pairs.diagonal(among_used)[0], weights.tocsc()
        half = -(weights @ sparse.diags_array(noise / 2) @ weights.T).toarray()
        step = max(1, _VALUES_AT_ONCE // max(*weights.shape, 1))
        for some in (slice(start, start + step) for start in range(0, len(used), step)):
            cross = finite_matrix(new.moments.plan.take(ALL, used[some]))
            cross -= weights @ finite_matrix(among_used.take(ALL, some)) / 2
            half += by_column[:, some] @ cross.T
        return half + half.T
