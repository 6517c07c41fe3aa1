"""A small fit on each route."""

import numpy as np
import pytest

from kcore._solvers.gaussian_process import fitting
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from kcore.sklearn import GaussianProcessRegressor

ROUTES = {
    "exact": {"method": "exact"},
    "rank 0": {"method": "neighbors", "rank": 0},
    "low rank": {"method": "neighbors", "rank": 40},
}


def fixed(kernel, X, y, route, cls=GaussianProcessRegressor, **options):
    """The route "corrected" needs a problem whose loss is large."""
    if route != "corrected":
        model = cls(kernel, optimizer=None, **ROUTES[route] | options).fit(X, y)
        assert (model.method_, bool(model.rank_)) == (ROUTES[route]["method"], route == "low rank")
        return model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "SMALL", 200)
        patch.setattr(fitting, "has_room_for_matrix", lambda n_rows: False)
        model = cls(kernel, optimizer=None, neighbors=10, rank=20, **options).fit(X, y)
    assert np.min(ApproximatePosterior(*model._posterior).correction[3]) < 1
    return model
