"""Choosing the route of a fit to classes or counts."""

import numpy as np

from kcore._blas import serial_blas
from kcore._solvers.gaussian_process import latent_learning, loss
from kcore._solvers.gaussian_process.approximate import Approximate
from kcore._solvers.gaussian_process.exact import Exact
from kcore._solvers.gaussian_process.fitting import Fit, LargeFit, Route, fit_by
from kcore._solvers.gaussian_process.laplace import Linearized
from kcore._solvers.gaussian_process.latent_learning import latent_of
from kcore._solvers.gaussian_process.maximum import Found, Learning
from kcore._solvers.gaussian_process.model import Model
from kcore._solvers.gaussian_process.replicates import Observed

#: The fraction of the log loss that an approximation may add, and the most by which that eases a regression's limits.
_NEGLIGIBLE, _MAX_LENIENCY = 1e-3, 10
#: For each site, the size of Newton's step at which the mode is good enough to predict from, and to choose a route.
_TO_PREDICT, _TO_CHOOSE = 1e-6, 1e-3
_MAX_EXACT = 12_000  # sites; more would take minutes


@serial_blas()
def fit(model: Model, route: Route, learning: Learning | None) -> Fit:
    """As `fitting.fit`, for a model whose measurements are `Latent`."""
    is_exact = route.is_exact_for(len(model.sample), model.is_foreign)
    found = Found(model.theta, np.nan) if learning is None else latent_learning.maximum(model, learning, is_exact)
    if not is_exact:
        return _LatentFit(model, route, found).run()
    return fit_by(Exact(model.advance), found, model.at(found.theta))


class _LatentFit(LargeFit):
    """The route is chosen for the regression on the working targets, at a rough mode."""

    work_to_predict, loss_for_exact = 8e9, loss.LARGE  # since Newton's method factors several times
    min_rank = 128  # a response tells so little that neighbours alone seldom settle on a mode

    def __init__(self, model: Model, route: Route, found: Found) -> None:
        super().__init__(model, route, None)
        self.start, self.latent, self.leniency = found, latent_of(model), 1.0
        self.may_be_exact &= self.n_sites <= _MAX_EXACT

    def _at_rank_0(self, found: Found, observed: Observed) -> Approximate:
        assert isinstance(observed, Linearized)
        inference, self.latent.tolerance = super()._at_rank_0(found, observed), _TO_CHOOSE * self.n_sites
        # A relative excess in the field's squared error adds half as much, times the leverage, to the log loss.
        stake = observed.leverages(inference).mean() / 2
        log_loss = min(-self.latent.responses.log_density(observed.mode) / self.n_sites, 1)
        self.leniency = np.clip(_NEGLIGIBLE * log_loss / max(stake, 1e-12) / loss.NEGLIGIBLE, 1, _MAX_LENIENCY)
        self.latent.tolerance = _TO_PREDICT * self.n_sites
        inference.forget()
        return inference

    def _held_out(self, observed: Observed, inference: Approximate) -> loss.HeldOut:
        """Where one class is all but certain, an error in the field costs nothing."""
        return loss.HeldOut(observed, inference, 1 / (1 + observed.covariance.noise_variances), self.leniency)
