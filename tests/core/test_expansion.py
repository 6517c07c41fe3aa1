"""The error bound that lets squared distances come from dot products."""

import numpy as np
import pytest

import kcore as kc
from tests.support.plans import expands
from tests.support.platforms import WIDE

pytestmark = pytest.mark.usefixtures("instruction_set", "expanding_early")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("d", [16, 100, 500])
def test_pairs_on_both_sides_of_the_bound(dtype, tolerance, d):
    """Most pairs are far apart, so the expansion is chosen. The diagonal sweeps the gap from 1 to 1e-7."""
    rng = np.random.default_rng(d)
    X = (1000 + rng.normal(size=(300, d))).astype(dtype)
    Y = (X + rng.normal(size=X.shape) * np.geomspace(1, 1e-7, 300)[:, None]).astype(dtype)
    squared = np.square(X.astype(WIDE) - Y).sum(axis=1)
    for gamma in np.geomspace(0.3, 1e8, 12) / d:
        kernel = kc.RBF(float(gamma))
        assert expands(kernel, X, Y)
        assert abs(np.diag(kernel(X, Y)) - np.exp(-gamma * squared)).max() <= tolerance


def test_distant_clusters_use_differences():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20)) + 1e6 * rng.integers(2, size=(300, 1))
    assert not expands(kc.RBF(), X)
