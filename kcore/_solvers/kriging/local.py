"""Predicting each new row from its own neighbours among the observed rows, independently of other new rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._graph.nodes import ALL
from kcore._kernel.calls import Call
from kcore._kernel.neighbors import Search
from kcore._run import conditionals, pairs
from kcore._run.conditionals import Conditionals, Moments
from kcore._run.plan import Plan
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

    def krige(self, call: Call, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        plan, n_rows, n_observed = call.plan(), len(basis), len(self.order)
        means, variances = np.empty((n_rows, self.observations.columns.shape[1])), np.empty(n_rows)
        weights, places, n_lists = [sparse.csr_array((0, n_observed))], np.empty(n_rows, np.intp), 0
        # Noise on a new row can't be explained, and must not hide what a local trend adds to the variance.
        noiseless = finite_diagonal(call.along().apart().plan())
        own = Moments(plan, noiseless[:, None], self._local_terms(basis))
        for rows, neighbors, found in self._conditionals(own, Search(call)):
            means[rows], variances[rows] = found.means[:, 0], found.variances[:, 0]
            if spread == "covariance":
                at = np.nonzero(neighbors >= 0)
                weights.append(sparse.csr_array((found.weights[at], (at[0], neighbors[at])), (len(rows), n_observed)))
                places[rows], n_lists = n_lists + np.arange(len(rows)), n_lists + len(rows)
        if spread == "covariance":
            return means, self._explained_covariance(plan, sparse.vstack(weights, format="csr")[places])
        return means, noiseless - variances

    def _conditionals(self, own: Moments, search: Search) -> Iterator[_Batch]:
        """A row may be yielded again with refined neighbours, and the later result replaces the earlier one."""
        others = self.observed.moments._replace(terms=self._local_terms(self.observations.basis))
        columns, count, n_rows = self.observations.columns, self.n_neighbors, len(own.diagonal)

        def condition(rows: np.ndarray, neighbors: np.ndarray) -> Iterator[_Batch]:
            for batch in conditionals.batches(others.plan, rows, neighbors, columns.shape[1]):
                if (found := conditionals.condition(own, others, *batch, columns, keeps_weights=True)) is None:
                    raise ValueError(NOT_FINITE)
                yield *batch, found

        for start in range(0, n_rows, _ROWS_PER_SEARCH):
            some = np.arange(start, min(start + _ROWS_PER_SEARCH, n_rows))
            for rows, neighbors, found in condition(
                some, conditioning_sets.at_all_scales(search, some, self.order, count)
            ):
                yield rows, neighbors, found
                again, refined = conditioning_sets.refined(self.observed.search, neighbors, found.weights, count)
                yield from condition(rows[again], refined)

    def _local_terms(self, basis: np.ndarray) -> np.ndarray:
        """Real fields drift from a global trend, so a row with enough neighbours estimates the trend locally."""
        has_enough = _NEIGHBORS_PER_TERM * basis.shape[1] <= self.n_neighbors
        takes_all = conditioning_sets.NEAREST * self.n_neighbors >= len(
            self.order
        )  # the fit's estimate is then the same
        return np.ascontiguousarray(basis if has_enough and not takes_all else basis[:, :0])

    def _explained_covariance(self, plan: Plan, weights: sparse.csr_array) -> np.ndarray:
        """W C' + C W' - W K W', where C is the covariance between the new rows and the observed ones.

        The prior minus this is the true covariance of these predictions' errors, and so is never indefinite.
        """
        used = np.unique(weights.indices)
        weights, among_used = weights[:, used], self.observed.moments.plan.take(used, used)
        noise, by_column = self.observed.variances()[used] - pairs.diagonal(among_used)[0], weights.tocsc()
        half = -(weights @ sparse.diags_array(noise / 2) @ weights.T).toarray()
        step = max(1, _VALUES_AT_ONCE // max(*weights.shape, 1))
        for some in (slice(start, start + step) for start in range(0, len(used), step)):
            cross = finite_matrix(plan.take(ALL, used[some]))
            cross -= weights @ finite_matrix(among_used.take(ALL, some)) / 2
            half += by_column[:, some] @ cross.T
        return half + half.T
