"""Each row's distribution given all the others, from the inverse covariance (Dubrule 1983)."""

import numpy as np

from kcore._blas import serial_blas
from kcore._solvers.gaussian_process.inference import Posterior
from kcore._solvers.gaussian_process.replicates import Observed
from kcore._solvers.gaussian_process.trend import Estimate

_ROUNDING = 1e-9  # a row whose precision the trend takes up to this fraction is alone in fixing one of its terms


@serial_blas()
def left_out(observed: Observed, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The errors of predicting each row's targets, and their variances, with all noise. The trend is estimated anew.

    The observations are about their fitted trend. A row that the others say nothing of has NaN and inf.
    """
    observations = observed.observations
    duals, diagonal = posterior.inverted(observed.covariance, observations.columns)
    trend, of_basis = Estimate.of(observations, observations.basis.T @ duals), duals[:, observations.n_targets :]
    precisions = observed.diagonal_of_all_rows(diagonal - np.einsum("ih,ih->i", of_basis @ trend.covariance, of_basis))
    is_known = precisions > _ROUNDING * observed.diagonal_of_all_rows(diagonal)
    variances = np.divide(1, precisions, out=np.full(len(precisions), np.inf), where=is_known)
    return observed.dual_of_all_rows(trend.residuals(duals)) * np.where(is_known, variances, np.nan)[:, None], variances
