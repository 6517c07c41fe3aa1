"""gaussian_kde against SciPy's."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from kcore.scipy import gaussian_kde
from tests.support import their_tests
from tests.support.process import run_python
from tests.support.products import watching


def correlated(n_dims, count, seed=0):
    rng = np.random.default_rng(seed)
    return (np.tri(n_dims) * 10.0 ** np.arange(n_dims)[:, None] % 7 + np.eye(n_dims)) @ rng.normal(size=(n_dims, count))


def half_of_scotts(kde):
    return kde.scotts_factor() / 2


def test_scipys_own_tests_of_both_classes():
    outcomes = their_tests.run(their_tests.SCIPY_CLASSES)
    # This one replaces a private method of SciPy's interpolator.
    assert {each.test.split("::")[-1].partition("[")[0] for each in outcomes if not each.passed} <= {"test_chunking"}
    assert sum(each.calls_kcore for each in outcomes) >= 200


@pytest.mark.parametrize("method", [None, "silverman", 0.05, half_of_scotts])
@pytest.mark.parametrize("n_dims", [1, 2, 6])
def test_every_method_agrees(n_dims, method):
    data, points, weights = correlated(n_dims, 200), 5 * correlated(n_dims, 40, 1), np.arange(1, 201) % 4
    ours, theirs = (cls(data, method, weights) for cls in (gaussian_kde, stats.gaussian_kde))
    other = stats.gaussian_kde(points)
    assert_allclose(ours.logpdf(points), theirs.logpdf(points), rtol=1e-12)
    assert_allclose(ours(data), theirs(data), rtol=1e-10)
    assert_allclose(ours.pdf(data[:, 0]), theirs.pdf(data[:, 0]), rtol=1e-10)
    assert_allclose(ours.integrate_kde(other), theirs.integrate_kde(other), rtol=1e-12)
    assert_array_equal(ours.resample(5, seed=0), theirs.resample(5, seed=0))
    assert type(ours.marginal(-1)) is gaussian_kde
    assert_allclose(ours.marginal([-1]).logpdf(points[-1]), theirs.marginal([-1]).logpdf(points[-1]), rtol=1e-12)
    for again in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours)):
        again.set_bandwidth()
        assert_array_equal(again(data), ours(data))


def test_a_large_sample_takes_multipoles():
    data = correlated(2, 30_000)
    with watching() as taken:
        found = gaussian_kde(data).logpdf(data)
    some = np.append(np.arange(30), np.argsort(found)[:30])
    assert taken == {"multipoles"}
    assert_allclose(found[some], stats.gaussian_kde(data).logpdf(data[:, some]), rtol=0, atol=1e-8)


def test_a_point_of_weight_0_is_absent():
    """SciPy's logarithm is NaN if that point comes first."""
    found = gaussian_kde([-9999, 1, 2, 4], weights=[0, 1, 1, 1]).logpdf([0, 3])
    assert_allclose(found, stats.gaussian_kde([1, 2, 4]).logpdf([0, 3]))


def test_units_and_offsets():
    data = np.round(1024 * correlated(2, 100))
    moved = data * [[2.0**-30], [1]] + [[0], [1.7e12]]
    assert_allclose(gaussian_kde(moved).logpdf(moved) - 30 * np.log(2), stats.gaussian_kde(data).logpdf(data), 1e-11)


def test_the_bandwidth_can_change():
    kde = gaussian_kde(data := correlated(2, 50))
    kde(data)
    kde.set_bandwidth(0.1)
    assert_allclose(kde(data), stats.gaussian_kde(data, 0.1)(data))


def test_both_tails_keep_their_digits():
    kde = gaussian_kde([-1, 1], 2**-0.5)
    expected = (stats.norm.sf(19) + stats.norm.sf(21)) / 2
    assert_allclose([kde.integrate_box_1d(20, np.inf), kde.integrate_box_1d(-np.inf, -20)], expected, rtol=1e-12)
    assert kde.integrate_box_1d(-np.inf, np.inf) == 1


def test_it_owns_its_data():
    data, weights = correlated(1, 50)[0], np.ones(50)
    kde, expected = gaussian_kde(data, weights=weights), stats.gaussian_kde(data)([0, 1])
    data[:], weights[:10] = 0, 0
    assert_allclose(kde([0, 1]), expected)


def test_frames_and_no_points():
    frame = pd.DataFrame(correlated(2, 30).T, columns=["a", "b"]).astype({"a": "Float64"})
    assert_allclose(gaussian_kde(frame.T)(frame.T), stats.gaussian_kde(correlated(2, 30))(correlated(2, 30)))
    assert gaussian_kde(frame["b"])([]).shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gaussian_kde([1, np.nan, 3]), ValueError, r"dataset\[1\] is nan"),
        (lambda: gaussian_kde(np.ma.masked_equal([1, 2, -999], -999)), ValueError, "masked"),
        (lambda: gaussian_kde(["1", "2"]), TypeError, "must hold numbers"),
        (lambda: gaussian_kde([1, 2j]), TypeError, "complex"),
        (lambda: gaussian_kde([1, 2, 3], weights=[1, -1, 1]), ValueError, "not be negative"),
        (lambda: gaussian_kde([1, 2, 3], weights=[0, 0, 1]), ValueError, "at least two"),
        (lambda: gaussian_kde([1, 2, 3], 0)(1), ValueError, "bandwidth must be"),
        (lambda: gaussian_kde([1, 2, 3])([1, np.inf]), ValueError, "is inf"),
        (lambda: gaussian_kde([5, 5, 5, 5]), np.linalg.LinAlgError, "lower-dimensional"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message), np.errstate(divide="ignore"):
        call()


def test_scipy_stats_is_imported_only_for_it():
    run_python("import sys, kcore.scipy; assert 'scipy.stats' not in sys.modules; from kcore.scipy import gaussian_kde")
