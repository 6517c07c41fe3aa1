"""The distribution of new rows, given the observed ones."""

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


def posterior(
    predictor: Predictor,
    bound: BoundKernel,
    spread: Spread,
    basis: np.ndarray,
    coefficients: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, Any]:
    """The posterior means and spread. The trend is basis @ coefficients; `errors` is the coefficients' covariance."""
    prior, (kriged, explained) = prior_spread(bound, spread), predictor.krige(bound, spread, basis)
    refuse_overflow(np.isfinite(kriged).all())
    residuals, kriged_basis = np.hsplit(kriged, [coefficients.shape[1]])
    means = residuals + basis @ coefficients
    if spread is None:
        return means, None
    # An error in the trend counts as far as kriging the residuals doesn't make up for it.
    exposed = basis - kriged_basis
    if spread == "covariance":
        return means, prior - explained + exposed @ errors @ exposed.T
    variances = prior - explained + np.einsum("ih,ih->i", exposed @ errors, exposed)
    if (variances < -_ROUNDING * prior).any():
        warn("Predicted variances smaller than 0. Setting those variances to 0.")
    return means, variances.clip(min=0)
