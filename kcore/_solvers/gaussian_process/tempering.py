"""A smaller variance for classes that hardly overlap.

For those, Laplace's likelihood favours a huge variance, under which the mode lies far below the posterior's mean. All
probabilities are then drawn towards a half (Kuss and Rasmussen 2005). Leaving out each site in turn shows when.
"""

import math

import numpy as np

from kcore._learning.scales import Scales
from kcore._solvers.gaussian_process.inference import Inference
from kcore._solvers.gaussian_process.laplace import Linearized
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.outcomes import probabilities

_STEP = math.log(4)
_WORTH = 0.8  # the fraction of the log loss that is worth leaving the likelihood's peak for


def tempered(model: Model, inference: Inference, theta: np.ndarray, scales: Scales) -> np.ndarray | None:
    """None if theta is about as good."""
    if not scales.variance.any():
        return None
    first = least = _log_loss(model, inference, theta)
    while ((lower := theta - _STEP * scales.variance) >= scales.bounds[:, 0]).all():
        if not (loss := _log_loss(model, inference, lower)) < least:
            break
        theta, least = lower, loss
    return theta if least < _WORTH * first else None


def _log_loss(model: Model, inference: Inference, theta: np.ndarray) -> float:
    observed = model.at(theta)
    assert isinstance(observed, Linearized)
    chances, responses = probabilities(*observed.cavities(inference)), observed.latent.responses
    model.advance(1)
    return -float(
        np.vdot(np.column_stack([responses.n_rows - responses.totals, responses.totals]), np.log(chances + 1e-300))
    )
