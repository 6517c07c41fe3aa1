"""The error of ridge regression at each row if it were left out, for many penalties and without a refit."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from kcore._bound import LinearFeatures
from kcore._chunks import row_slices
from kcore._solvers import primal
from kcore._solvers.linalg import times
from kcore._solvers.penalties import Tridiagonal

#: Beside the largest eigenvalue, whose rounding errors would swamp a smaller one.
MIN_PENALTY = 1e-14
_MIN_REST = 1e-7  # of 1 less a row's leverage, which cancels
_COLUMNS_AT_ONCE = 256  # of a product; with few, its time would go to reading the other matrix


def errors_on_rows(form: Tridiagonal, targets: np.ndarray, alphas: np.ndarray, has_intercept: bool) -> np.ndarray:
    """The mean squared error for each penalty and target, if each row is predicted from all the others.

    With G = (Q T Q' + alpha I)^-1, row i's error is (G y)_i / G_ii. An intercept takes a rank of one out of G.
    """
    Q, factors = form.rotation(), [form.factor(alpha) for alpha in alphas]
    diagonals = _diagonals_of_inverses(Q, factors)
    turned = times(Q.T, form.roots * np.column_stack([targets, np.ones(len(targets))]))
    errors = np.empty((len(alphas), targets.shape[1]))
    with np.errstate(all="ignore"):
        for index, solved in enumerate(_solutions(Q, factors, turned)):
            found, for_ones, diagonal = solved[:, :-1], solved[:, -1:], diagonals[index, :, None]
            if has_intercept:
                fractions = for_ones / (form.roots * for_ones).sum()
                found, diagonal = found - fractions * (form.roots * found).sum(axis=0), diagonal - fractions * for_ones
            errors[index] = np.square(found / diagonal).sum(axis=0)
    return errors / np.square(form.roots).sum()


def _solutions(Q: np.ndarray, factors: list[tuple[np.ndarray, np.ndarray]], turned: np.ndarray) -> Iterator[np.ndarray]:
    """Q (T + alpha I)^-1 `turned` for each penalty."""
    for some in row_slices(len(factors), turned.shape[1], _COLUMNS_AT_ONCE):
        solved = [lapack.dpttrs(*factor, turned)[0] for factor in factors[some]]
        yield from np.hsplit(times(Q, np.hstack(solved)), len(solved))


def _diagonals_of_inverses(Q: np.ndarray, factors: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """That of Q (L D L')^-1 Q' for each factor. L is bidiagonal, so each row of L^-1 Q' follows from the one before."""
    diagonals = np.zeros((len(factors), len(Q)))
    for some in row_slices(len(factors), len(Q), 1 << 14):  # which stay in the cache
        pivots, multipliers = (np.transpose(each)[:, :, None] for each in zip(*factors[some], strict=True))
        sums, rows = diagonals[some], np.tile(Q[:, 0], (len(factors[some]), 1))
        sums += np.square(rows) / pivots[0]
        room = np.empty(rows.shape)
        for column, multiplier, inverse in zip(Q.T[1:], multipliers, 1 / pivots[1:], strict=True):
            np.subtract(column, np.multiply(rows, multiplier, out=rows), out=rows)
            sums += np.multiply(np.square(rows, out=room), inverse, out=room)
    return diagonals


def errors_on_features(
    features: np.ndarray,
    variances: np.ndarray,
    cross: np.ndarray,
    targets: np.ndarray,
    leverages: np.ndarray,
    alphas: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """The sum of these rows' squared leave-one-out errors times their `scores`, for each penalty and target.

    The features and targets are multiplied by the roots of the weights. Over all rows, the features are orthogonal,
    with `variances` as their squares and `cross` as their products with the targets. `leverages` are the intercept's.
    """
    inverses = 1 / (variances[:, None] + alphas)
    rests = 1 - leverages[:, None] - times(np.square(features), inverses)
    errors, n_targets = np.empty((len(alphas), targets.shape[1])), targets.shape[1]
    with np.errstate(all="ignore"):
        for some in row_slices(len(alphas), n_targets, _COLUMNS_AT_ONCE):
            weights = inverses[:, some, None] * cross[:, None]
            fitted = times(features, weights.reshape(len(weights), weights.shape[1] * n_targets))
            left = (targets[:, None] - fitted.reshape(len(features), -1, n_targets)) / rests[:, some, None]
            errors[some] = np.einsum("i,iat,iat->at", scores, left, left)
    return errors


def errors_on_columns(
    features: LinearFeatures, targets: np.ndarray, weights: np.ndarray, alphas: np.ndarray, has_intercept: bool
) -> np.ndarray:
    """`errors_on_rows` for a linear kernel on few columns, whose scales it doesn't square."""
    # With the longest columns first, the short ones keep their digits.
    F = (F := features.dense())[:, np.argsort(-np.ptp(F, axis=0) if has_intercept else -np.abs(F).max(axis=0))]
    with primal.without_rival_threads(features):
        fit, leverages = _OnColumns(F, targets, weights, has_intercept), has_intercept * weights / weights.sum()
        rests = 1 - leverages - np.square(fit.turned) @ (1 / (fit.variances + alphas.min()))
        rows, is_far = np.flatnonzero(rests >= _MIN_REST), rests < _MIN_REST
        arrays = fit.turned[rows], fit.variances, fit.cross, fit.targets[rows], leverages[rows]
        errors = np.zeros((len(alphas), targets.shape[1]))
        if len(rows):
            errors += errors_on_features(*arrays, alphas, np.ones(len(rows)))
        for row in np.flatnonzero(is_far):  # no more of them than there are columns
            rest = np.delete(np.arange(len(F)), row)
            refit = _OnColumns(F[rest], targets[rest], weights[rest], has_intercept)
            errors += weights[row] * np.square(targets[row] - refit.at(F[row], alphas))
    return errors / weights.sum()


class _OnColumns:
    """A linear model's weighted columns, turned so that they are orthogonal, and its weighted targets."""

    def __init__(self, F: np.ndarray, targets: np.ndarray, weights: np.ndarray, has_intercept: bool) -> None:
        self._means, self._intercepts = np.zeros(F.shape[1]), np.zeros(targets.shape[1])
        roots = np.sqrt(weights)[:, None]
        if has_intercept:
            (F, self._means), (targets, self._intercepts) = (primal.centered(each, weights) for each in (F, targets))
        U, s, self._axes = linalg.svd(roots * F, full_matrices=False, check_finite=False, lapack_driver="gesvd")
        self.turned, self.variances, self.targets = U * s, s**2, roots * targets
        self.cross = times(self.turned.T, self.targets)

    def at(self, row: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """The prediction for each penalty and target."""
        return self._intercepts + (self._axes @ (row - self._means) / (self.variances + alphas[:, None])) @ self.cross
