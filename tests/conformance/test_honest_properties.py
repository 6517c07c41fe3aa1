"""Promise 7: what a kernel declares about itself holds numerically."""

import itertools

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.cases import ALL, ON_ARRAYS, each


def point_sets(case, d):
    yield case.data(40, d)
    if case in ON_ARRAYS:
        yield case.data(40, d, kind="zeros")
        # Grids expose compact kernels that random points let pass.
        side = {1: 40, 2: 8, 3: 4}.get(d, 2)
        grid = np.array(list(itertools.product(range(side), repeat=d)), dtype=float)
        for spacing in (0.1, 0.3, 0.6, 1.2):
            yield case.domain(spacing * (grid - grid.mean()))


@each(ALL)
def test_declared_definiteness_holds(case):
    for d in (1, 2, 3, 6) if case in ON_ARRAYS else (3,):
        k = case.kernel(d)
        declared = k.definiteness(d)
        assert declared in ("psd", "cpd", "nd", "unknown")
        if declared == "unknown":
            continue
        for X in point_sets(case, d):
            K = k(X)
            n = len(K)
            # Entries within 1e-12 of exact move an eigenvalue by n times that at most.
            slack = n * 1e-12 * max(1, abs(K).max())
            J = np.eye(n) - 1 / n
            form = {"psd": K, "cpd": J @ K @ J, "nd": -J @ K @ J}[declared]
            assert np.linalg.eigvalsh(form)[0] >= -slack, f"not {declared} in {d} dimensions"


@each(ON_ARRAYS)
def test_a_claim_for_every_width_covers_each_width(case):
    for d in (1, 2, 5):
        k = case.kernel(d)
        assert (
            k.definiteness(d)
            in {
                "psd": ["psd"],
                "cpd": ["psd", "cpd"],
                "nd": ["nd"],
                "unknown": ["psd", "cpd", "nd", "unknown"],
            }[k.definiteness()]
        )
        assert k.is_compact(d) or not k.is_compact()


@each([case for case in ON_ARRAYS if case.kernel(3).is_stationary()])
def test_stationary_kernels_ignore_a_shift(case):
    k, X = case.kernel(3), np.round(case.data(12, 3) * 1024) / 1024  # so that the shift is exact
    assert_allclose(k(X + np.array([3, -17, 0.625])), k(X), rtol=2e-12, atol=2e-12)


@each([case for case in ON_ARRAYS if case.kernel(3).is_radial()])
def test_radial_kernels_depend_on_the_distance_alone(case):
    k = case.kernel(3)
    # Every row is at distance 9/8 from the origin.
    sphere = np.array([[9, 0, 0], [0, 0, -9], [1, 4, 8], [-4, 7, 4], [6, 3, 6]]) / 8
    values = k(np.zeros((1, 3)), sphere)
    assert_allclose(values, values[0, 0], rtol=2e-12, atol=2e-12)
    assert k.is_stationary()


@each([case for case in ON_ARRAYS if case.kernel(3).is_compact(3)])
def test_compact_kernels_vanish_when_any_one_feature_is_far(case):
    assert_array_equal(case.kernel(3)(np.zeros((1, 3)), 1e3 * np.eye(3)), 0)
