"""Candidates that are found in float32 must give the neighbours of an exact scan."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import kcore as kc
from kcore._run import nearest, screening
from tests.support.neighbors import first, route
from tests.support.spies import spy
from tests.support.teams import on_threads


@pytest.fixture
def screened(monkeypatch):
    """Screens matrices small enough to check in full. It gives a list of whether each search ended by that route."""
    taken = []

    def watched(*arguments):
        found = screening.screened(*arguments)
        taken.append(found is not None)
        return found

    monkeypatch.setattr(screening, "_MIN_SCREENED_ROWS", 2)
    monkeypatch.setattr(screening, "_CELLS_PER_CANDIDATE", 1)
    monkeypatch.setattr(nearest, "screened", watched)
    with route("scan"):
        yield taken


def normal(n=400, width=12, seed=0):
    return np.random.default_rng(seed).normal(size=(n, width))


def check(X, Y=None, count=3, weights=None):
    found = kc.RBF(1.0 if weights is None else weights).nearest(X, Y, neighbors=count)
    squares = cdist(X, X if Y is None else Y, "sqeuclidean", w=weights)
    assert_array_equal(found.indices, first(squares, count, skips_own=Y is None))


@pytest.mark.parametrize("width", [12, 40])
@pytest.mark.parametrize("count", [1, 15, 16, 70])
def test_each_kind_of_list(instruction_set, screened, width, count):
    check(normal(300, width), count=count)
    check(normal(100, width, 1), normal(300, width), count)
    assert screened == [True, True]


def test_large_enough_for_dot_products(screened, expanding_early):
    check(normal(600, 40) + 3)
    assert screened == [True]
    assert expanding_early


def test_the_usual_limits_admit_a_large_search():
    with spy(screening, "_in_float32") as roundings:
        check(normal(400, 20, 1), normal(2000, 20), count=1)
    assert roundings.called


def test_far_from_the_origin(screened):
    check(normal() + 1e9)
    assert screened == [True]


def test_rows_in_order_of_distance(screened):
    Y = normal()
    check(normal(seed=1) / 10, Y[np.argsort(-(Y**2).sum(axis=1))])
    assert screened == [True]


def test_weights(screened):
    check(normal(), weights=np.geomspace(1e-3, 1e3, 12))
    assert screened == [True]


def test_float32_rows_against_float64(screened):
    check(normal(seed=1), normal().astype(np.float32), weights=np.linspace(0.1, 3, 12))
    assert screened == [True]


@pytest.mark.parametrize("spread", [0, 1e-9])
def test_a_few_copies_are_scanned_again(instruction_set, screened, spread):
    X = normal(600)
    X[::75] = 10 + spread * normal(8, seed=1)
    with spy(screening, "scan") as scans:
        check(X)
    assert screened == [True]
    assert scans.call_args.args[0].program().dtype == np.float64


def test_a_small_distant_cluster(instruction_set, screened):
    X = normal(600)
    X[::40] += 1e7
    check(X)
    assert screened == [True]


def test_a_few_rows_whose_squares_underflow_in_float32(screened):
    rng = np.random.default_rng(0)
    Y = normal(1500) * (rng.random((1500, 12)) < 0.5)
    for scale in (5e-23, 1e-22, 2e-22):
        Y[:300] = scale * rng.random((300, 12))
        check(np.vstack([Y[300:] + 1, scale * rng.random((40, 12))]), Y, count=1)
    assert screened == [True] * 3


@pytest.mark.parametrize(
    "X",
    [normal().round(), normal() + 1e8 * (np.arange(400) % 3)[:, None], 1e30 * normal(), 1e-30 * normal()],
    ids=["ties", "distant clusters", "huge", "tiny"],
)
def test_rows_that_float32_cannot_rank_are_scanned_in_float64(screened, X):
    check(X)
    assert screened == [False]


def test_on_several_threads(screened):
    with on_threads(3):
        check(normal(900, 20))
    assert screened == [True]
