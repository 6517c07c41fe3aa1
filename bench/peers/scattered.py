"""Other libraries' densities and interpolants."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates


def density_by_kdepy(X, bandwidth, cells=1024):
    """The density at each row: binned on a grid, convolved by FFT, and read off by linear interpolation."""
    grid, values = pytest.importorskip("KDEpy").FFTKDE(bw=bandwidth).fit(X).evaluate(cells)
    grid = grid.reshape(len(values), -1)
    places = (X - grid[0]) * ((cells - 1) / (grid[-1] - grid[0]))
    return map_coordinates(values.reshape((cells,) * X.shape[1]), places.T, order=1)


def fit_by_ferreus(X, y, kernel, tol):
    ferreus = pytest.importorskip("ferreus_rbf")
    settings = ferreus.interpolant_config
    kind = {"thin_plate_spline": settings.RBFKernelType.ThinPlateSpline, "linear": settings.RBFKernelType.Linear}
    accuracy = settings.FittingAccuracy(tol, settings.FittingAccuracyType.Relative)
    chosen = settings.InterpolantSettings(kind[kernel], fitting_accuracy=accuracy)
    return ferreus.RBFInterpolator(X, np.ascontiguousarray(y[:, None]), chosen)
