"""A small fit on each route."""

import numpy as np
import pytest

from kcore._solvers.gaussian_process import fitting
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from kcore._solvers.gaussian_process.low_rank import choose_landmarks
from kcore.sklearn import GaussianProcessRegressor

ROUTES = {
    "exact": {"method": "exact"},
    "rank 0": {"method": "neighbors", "rank": 0},
    "low rank": {"method": "neighbors", "rank": 40},
}


def _at_given_rank(self, found, observed, inference, low, high):
    return inference.with_landmarks(choose_landmarks(observed.covariance, self.route.rank)), 0


def fixed(kernel, X, y, route, cls=GaussianProcessRegressor, **options):
    """The route "corrected" needs a problem whose loss is large."""
    with pytest.MonkeyPatch.context() as patch:
        if route == "corrected":
            patch.setattr(fitting, "SMALL", 200)
            patch.setattr(fitting, "has_room_for_matrix", lambda n_rows: False)
            model = cls(kernel, optimizer=None, neighbors=10, rank=20, **options).fit(X, y)
            assert np.min(ApproximatePosterior(*model._posterior).correction[3]) < 1
            return model
        patch.setattr(fitting.LargeFit, "_with_rank", _at_given_rank)  # which is dropped if all rows are neighbours
        model = cls(kernel, optimizer=None, **ROUTES[route] | options).fit(X, y)
    assert (model.method_, bool(model.rank_)) == (ROUTES[route]["method"], route == "low rank")
    return model
