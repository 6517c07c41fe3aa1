"""Other libraries' sums of a radial kernel over all pairs of points."""

import math

import numpy as np
import pytest


def by_ferreus(X, v, length_scale, order, points_per_cell):
    """The exponential kernel by a black-box multipole method, with its set-up."""
    ferreus = pytest.importorskip("ferreus_bbfmm")
    points, weights = X / (3 * length_scale), v[:, None]  # its kernel is exp(-3 r)
    settings = ferreus.FmmParams(points_per_cell, ferreus.M2LCompressionType.ACA, 10.0**-order, 1024)
    kernel = ferreus.KernelParams(ferreus.FmmKernelType.ExponentialRbf)
    tree = ferreus.FmmTree(points, order, kernel, True, params=settings)
    tree.set_weights(weights)
    return tree.evaluate(weights, points).ravel()


def gaussian_by_finufft(X, length_scale, tol):
    """A function that multiplies by the Gaussian kernel, through its Fourier series on a period wider than the data."""
    finufft = pytest.importorskip("finufft")
    reach = math.sqrt(-2 * math.log(tol))  # in length scales, and in their inverses
    periods = np.ptp(X, axis=0) + reach * length_scale
    halves = [math.ceil(reach / length_scale * period / (2 * math.pi)) for period in periods]
    by_axis = [
        math.sqrt(2 * math.pi) * length_scale / period * np.exp(-2 * (math.pi * length_scale / period * modes) ** 2)
        for period, modes in zip(periods, (np.arange(-half, half + 1) for half in halves), strict=True)
    ]
    spectrum, angles = np.multiply.outer(*by_axis), (2 * math.pi * (X - X.min(axis=0)) / periods - math.pi).T.copy()
    forward, backward = (finufft.Plan(kind, spectrum.shape, eps=tol, isign=sign) for kind, sign in ((1, -1), (2, 1)))
    for plan in (forward, backward):
        plan.setpts(*angles)
    return lambda v: backward.execute(spectrum * forward.execute(v.astype(complex))).real
