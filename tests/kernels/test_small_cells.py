"""Fractions are added over a common denominator, which features of zeros make tiny."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kcore as kc
from kcore.pairwise import additive_chi2_kernel, chi2_kernel
from tests.support.accuracy import TOLERANCE

SMALL = [(np.float32, cell) for cell in (1e-7, 6e-11, 1e-17, 1e-30)] + [
    (np.float64, 10.0**-n) for n in (42, 49, 80, 200)
]
pytestmark = [pytest.mark.usefixtures("instruction_set"), pytest.mark.parametrize(("dtype", "cell"), SMALL)]


def rows(dtype, *cells):
    X = np.zeros((len(cells), 8), dtype)
    X[:, 0] = cells
    return X


def test_chi2(dtype, cell):
    X, gamma = rows(dtype, cell, 0), 1 / (2 * cell)
    for value in (kc.Chi2(gamma)(X)[0, 1], kc.Chi2(gamma).paired(X, X[::-1])[0], chi2_kernel(X, gamma=gamma)[0, 1]):
        assert_allclose(value, np.exp(-0.5), rtol=TOLERANCE[dtype])


def test_additive_kernels_keep_their_relative_accuracy(dtype, cell):
    X = rows(dtype, cell, 3 * cell)
    assert_allclose(kc.AdditiveChi2().normalized()(X)[0, 1], 1.5 / np.sqrt(3), rtol=TOLERANCE[dtype])
    assert_allclose(additive_chi2_kernel(X)[0, 1], -cell, rtol=TOLERANCE[dtype])


def test_the_gradient_of_canberra(dtype, cell):
    gradient = kc.contract_gradient(kc.Canberra([1] * 8), [[0, 1], [0, 0]], rows(dtype, cell, 3 * cell))
    assert_allclose(gradient, [-0.5 / 8] + [0] * 7, rtol=TOLERANCE[dtype])
