"""Predicting each new row from the low rank and its own neighbours, independently of other new rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel, Conditionals, Marginals, Search
from kcore._chunks import row_slices, slices
from kcore._solvers.gaussian_process import conditioning_sets
from kcore._solvers.gaussian_process.low_rank import Coefficients, Features
from kcore._solvers.gaussian_process.ordering import NeighborRule
from kcore._solvers.gaussian_process.prediction import Spread, prior_spread
from kcore._solvers.gram import NOT_FINITE, finite_matrix
from kcore._solvers.linalg import combined, divide, outer_square, times

_ROWS_PER_SEARCH = 1 << 16
_VALUES_AT_ONCE = 1 << 22
_NEIGHBORS_PER_TERM = 6

#: Some new rows, their neighbours, and their distributions given those.
_Batch = tuple[np.ndarray, np.ndarray, Conditionals]


class Kriged(NamedTuple):
    means: np.ndarray
    #: Those of the errors, against the field without its noise. They are whole only if a spread was asked for.
    variances: np.ndarray
    #: For each row, the weights of the observed rows. This and the next are None where the spread doesn't need them.
    weights: sparse.csr_array | None
    #: The features, as far as those weights don't reproduce them.
    exposed: np.ndarray | None


class LocalPredictor:
    def __init__(
        self,
        features: Features,
        coefficients: Coefficients,
        columns: np.ndarray,
        rule: NeighborRule,
        basis: np.ndarray | None = None,
    ) -> None:
        """Only the rows in the rule's order serve as neighbours. Given its `basis`, the trend is estimated locally."""
        self.features, self.coefficients, self.observed = features, coefficients, features.covariance
        self.order, self.n_neighbors = rule.order, rule.n_neighbors
        self.search = self.observed.search_by(rule.term)
        self.remainders = columns - times(features.observed, coefficients.means)
        # Real fields drift from a global trend, so a row with enough neighbours estimates the trend locally.
        # With all rows as neighbours, that estimate would be the fit's.
        takes_all = conditioning_sets.NEAREST * rule.n_neighbors >= len(rule.order)
        if basis is None or takes_all or _NEIGHBORS_PER_TERM * basis.shape[1] > rule.n_neighbors:
            basis = columns[:, :0]
        self.marginals = Marginals(self.observed.marginals.variances, np.ascontiguousarray(basis), features.observed)

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        # Noise on a new row can't be explained, and must not hide what a local trend adds to the variance.
        noiseless, search = (
            prior_spread(bound, "variances", has_noise=False),
            bound.nearby(self.search.term, self.search),
        )
        numbers, terms = np.arange(len(basis)), np.ascontiguousarray(basis[:, : self.marginals.terms.shape[1]])
        means, variances = np.empty((len(basis), self.remainders.shape[1])), np.empty(len(basis))
        weights, exposed = [sparse.csr_array((0, len(self.order)))], [self.marginals.features[:0]]
        rank = len(self.coefficients.means)
        for some in slices(len(basis), min(_ROWS_PER_SEARCH, 1 + 2 * _VALUES_AT_ONCE // (1 + rank))):
            found = self.at(bound, search, numbers[some], noiseless[some], terms[some], spread)
            means[some], variances[some] = found.means, found.variances
            if spread == "covariance":
                assert found.exposed is not None
                weights.append(found.weights)
                exposed.append(found.exposed)
        if spread != "covariance":
            return means, noiseless - variances
        explained = self._explained_covariance(bound, sparse.vstack(weights, format="csr"))
        # The neighbours leave the exposed features' whole prior variance, of which the coefficients explain a part.
        whitened = self._whitened(left := np.vstack(exposed))
        return means, explained + outer_square(left) - outer_square(whitened) if rank else explained

    def at(
        self,
        bound: BoundKernel,
        search: Search,
        rows: np.ndarray,
        noiseless: np.ndarray,
        terms: np.ndarray,
        spread: Spread,
    ) -> Kriged:
        """For some rows of X, with these prior variances and terms of the trend."""
        bound, n_observed = bound.take(rows), len(self.remainders)
        own = Marginals(noiseless[:, None], terms, self.features.at(bound))
        means, variances = times(own.features, self.coefficients.means), np.empty(len(rows))
        local_means, places = np.empty(means.shape), np.empty(len(rows), np.intp)
        needs_weights = spread == "covariance" or bool(spread and own.features.size)
        lists, n_lists = [], 0
        chosen = conditioning_sets.at_all_scales(search, rows, self.order, self.n_neighbors)
        for some, neighbors, found in self._conditionals(bound, own, chosen):
            local_means[some], variances[some] = found.means[:, 0], found.variances[:, 0]
            if needs_weights:
                is_present = neighbors >= 0
                entries = (
                    found.weights[:, 0][is_present],
                    neighbors[is_present],
                    np.append(0, is_present.sum(1).cumsum()),
                )
                lists.append(sparse.csr_array(entries, (len(some), n_observed)))
                places[some], n_lists = n_lists + np.arange(len(some)), n_lists + len(some)
        if not needs_weights:
            return Kriged(means + local_means, variances, None, None)
        weights = sparse.vstack(lists, format="csr")[places]
        exposed = combined(-weights, self.marginals.features, onto=own.features)
        return Kriged(means + local_means, variances + np.square(self._whitened(exposed)).sum(axis=1), weights, exposed)

    def _whitened(self, exposed: np.ndarray) -> np.ndarray:
        return divide(exposed.copy().T, self.coefficients.cholesky_factor).T

    def _conditionals(self, bound: BoundKernel, own: Marginals, chosen: np.ndarray) -> Iterator[_Batch]:
        """A row may be yielded again with refined neighbours, and the later result replaces the earlier one."""
        among, marginals = self.observed.between_rows, (own, self.marginals)

        def condition(rows: np.ndarray, neighbors: np.ndarray) -> Iterator[_Batch]:
            for some, lists, found in bound.conditionals(among, marginals, rows, neighbors, self.remainders, True):
                if found is None:
                    raise ValueError(NOT_FINITE)
                yield some, lists, found

        for rows, neighbors, found in condition(np.arange(len(chosen)), chosen):
            yield rows, neighbors, found
            arguments = neighbors, found.weights[:, 0], self.order, self.n_neighbors
            again, refined = conditioning_sets.refined(self.search, *arguments)
            yield from condition(rows[again], refined)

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


class Correction(NamedTuple):
    #: What conjugate gradients found for K^-1 times the observed columns, and what K times that leaves of them.
    dual: np.ndarray
    remainders: np.ndarray
    #: Some variances in rising order, and the factors by which they shrink. The last is 1, for rows far from the data.
    levels: np.ndarray
    factors: np.ndarray


class CorrectedPredictor(NamedTuple):
    of_remainders: LocalPredictor
    correction: Correction

    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        means, explained = self.of_remainders.krige(bound, spread, basis)
        dual, _, levels, factors = self.correction
        means += bound.close_matmul(dual)
        if spread is None or explained is None or (factors == 1).all():
            return means, explained
        left = prior_spread(bound, spread, has_noise=False) - explained
        own = np.interp(left if left.ndim == 1 else left.diagonal(), levels, factors)
        return means, explained + left * (1 - (own if left.ndim == 1 else np.sqrt(np.outer(own, own))))
