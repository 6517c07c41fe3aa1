"""The distribution of new rows, given the observed ones."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np

from kcore._bound import BoundKernel
from kcore._machine import require_memory
from kcore._solvers.gram import finite_diagonal, finite_matrix, refuse_overflow
from kcore._warnings import warn

#: What is wanted beside the means.
Spread = Literal["variances", "covariance"] | None

_ROUNDING = 1e-12  # a negative variance gives no warning if it is within this fraction of the prior variance


class Predictor(Protocol):
    def krige(self, bound: BoundKernel, spread: Spread, basis: np.ndarray) -> tuple[np.ndarray, Any]:
        """For X: the predictions of the observed columns, and by how much they lower the prior's spread.

        Those columns are the targets minus their trend, followed by the trend's basis, which is `basis` at X.
        """

    def slopes(
        self, bound: BoundKernel, basis: np.ndarray, on_means: np.ndarray, on_variances: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradients in X and in the basis of a weighted sum: of those predictions, and of the field's variances."""

    def shrinkage(self, bound: BoundKernel, basis: np.ndarray) -> np.ndarray:
        """For each row, its variance over that of the errors in predicting any other draw of the prior."""


def prior_spread(bound: BoundKernel, spread: Spread, has_noise: bool = True) -> Any:
    """The prior variances or covariance of X. If it `has_noise`, that includes any White part."""
    if spread is None:
        return None
    own = bound.gram() if spread == "covariance" else bound.paired()
    own = own if has_noise else own.without_noise()
    if spread == "variances":
        return finite_diagonal(own)
    n_rows = bound.shape[0]
    require_memory(32 * n_rows**2, f"The covariance of {n_rows:,} rows", "Ask for fewer, or for standard deviations.")
    return finite_matrix(own)


def noise_variances(bound: BoundKernel) -> np.ndarray:
    """Those of any White part, at X."""
    return (prior_spread(bound, "variances") - prior_spread(bound, "variances", has_noise=False)).clip(min=0)


def posterior(
    prior: Any,
    kriged: np.ndarray,
    explained: Any,
    basis: np.ndarray,
    coefficients: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, Any]:
    """The posterior means and spread, from the prior spread and what `Predictor.krige` returns.

    The trend is basis @ coefficients, and `errors` is the coefficients' covariance.
    """
    refuse_overflow(np.count_nonzero(np.isfinite(kriged)) == kriged.size)
    means, spread = kriged, None if prior is None else prior - explained
    if basis.shape[1]:
        means = kriged[:, : coefficients.shape[1]] + basis @ coefficients
    if spread is not None and basis.shape[1]:
        # An error in the trend counts as far as kriging the residuals doesn't make up for it.
        exposed = basis - kriged[:, coefficients.shape[1] :]
        spread += exposed @ errors @ exposed.T if spread.ndim == 2 else np.einsum("ih,ih->i", exposed @ errors, exposed)
    if spread is None or spread.ndim == 2:
        return means, spread
    if np.count_nonzero(spread < -_ROUNDING * prior):
        warn("Predicted variances smaller than 0. Setting those variances to 0.")
    return means, np.maximum(spread, 0)


def gradients(
    predictor: Predictor,
    bound: BoundKernel,
    basis: np.ndarray,
    kriged: np.ndarray,
    trend: tuple[np.ndarray, np.ndarray],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Those of `posterior`'s means, target by target, and then of the field's variances: in X, and in the basis."""
    (coefficients, errors), n_targets = trend, trend[0].shape[1]
    for target in range(n_targets):
        on_means = np.zeros(kriged.shape)
        on_means[:, target] = 1
        in_rows, in_basis = predictor.slopes(bound, basis, on_means, None)
        yield in_rows, in_basis + coefficients[:, target]
    on_means = np.zeros(kriged.shape)
    on_means[:, n_targets:] = -2 * (basis - kriged[:, n_targets:]) @ errors
    in_rows, in_basis = predictor.slopes(bound, basis, on_means, np.ones(len(basis)))
    yield in_rows, in_basis - on_means[:, n_targets:]
