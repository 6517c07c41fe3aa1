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
from kcore._solvers.gaussian_process.slopes import in_rows, of_prior_variances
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

    def shrinkage(self, bound: BoundKernel, basis: np.ndarray) -> np.ndarray:
        return np.ones(len(basis))

    def slopes(
        self, bound: BoundKernel, basis: np.ndarray, on_means: np.ndarray, on_variances: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours stay as they are. The steps are those of `at`, in reverse."""
        rows, F, n_terms = np.arange(len(basis)), self.marginals.features, self.marginals.terms.shape[1]
        noiseless, terms = prior_spread(bound, "variances", has_noise=False), np.ascontiguousarray(basis[:, :n_terms])
        search = bound.nearby(self.search.term, self.search)
        _, _, matrix, exposed = self.at(bound, search, rows, noiseless, terms, "covariance")
        assert matrix is not None and exposed is not None
        is_present = np.arange((lengths := np.diff(matrix.indptr)).max()) < lengths[:, None]
        neighbors, weights = np.full(is_present.shape, -1), np.zeros(is_present.shape)
        neighbors[is_present], weights[is_present] = matrix.indices, matrix.data

        twice = np.zeros((len(rows), 1)) if on_variances is None else 2 * on_variances[:, None]
        own = Marginals(noiseless[:, None], terms, self.features.at(bound))
        on_exposed = twice * divide(self._whitened(exposed).T, self.coefficients.cholesky_factor, transposed=True).T
        on_weights = np.einsum("imc,ic->im", self.remainders[neighbors], on_means)
        if on_exposed.any():
            on_weights -= np.column_stack([np.einsum("ir,ir->i", F[each], on_exposed) for each in neighbors.T])
        on_values, in_basis = self._through_weights(bound, own, neighbors, weights, on_weights, twice)
        matrix = sparse.csr_array(
            ((on_values - twice * weights)[is_present], matrix.indices, matrix.indptr), matrix.shape
        )
        if F.size:
            on_features = times(on_means, self.coefficients.means.T) + on_exposed - twice * own.features
            on_landmarks = divide(combined(-matrix, F, onto=on_features).T, self.features.cholesky_factor, True).T
            places = rows.repeat(F.shape[1]), np.tile(self.features.landmarks, len(rows))
            matrix = matrix + sparse.csr_array((on_landmarks.ravel(), places), matrix.shape)
        found = in_rows(bound, matrix) + (0 if on_variances is None else twice / 2 * of_prior_variances(bound))
        return found, in_basis if n_terms else np.zeros(basis.shape)

    def _through_weights(
        self,
        bound: BoundKernel,
        own: Marginals,
        neighbors: np.ndarray,
        weights: np.ndarray,
        on_weights: np.ndarray,
        twice: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """From a gradient in the weights to those in the kernel's values, and in the terms of a local trend."""
        terms = self.marginals.terms[neighbors] * (neighbors >= 0)[:, :, None]
        sides, rows = np.stack([on_weights, *np.moveaxis(terms, 2, 0)]), np.arange(len(neighbors))
        marginals = own._replace(terms=own.terms[:, :0]), self.marginals._replace(terms=self.remainders[:, :0])
        solutions = np.empty((len(rows), 1 + len(sides), neighbors.shape[1]))
        arguments = marginals, rows, neighbors, self.remainders[:, :0], True, sides
        for some, _, found in bound.conditionals(self.observed.between_rows, *arguments):
            assert found is not None
            solutions[some] = found.weights
        if not terms.size:
            return solutions[:, 1], own.terms
        products = solutions @ terms
        lacking, still_lacking = own.terms - products[:, 0], own.terms - np.einsum("im,imh->ih", weights, terms)
        is_local = np.abs(still_lacking).sum(axis=1) < np.abs(lacking).sum(axis=1) / 2
        inverses = np.linalg.pinv(products[:, 2:], 1e-12, hermitian=True) * is_local[:, None, None]
        in_terms, multipliers = (np.einsum("ihk,ik->ih", inverses, each) for each in (products[:, 1], lacking))
        return solutions[:, 1] - np.einsum("ihm,ih->im", solutions[:, 2:], in_terms), in_terms + twice * multipliers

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
