"""Compact kernels straight to CSR. The kernel is Triangular, the cheapest for the peers to apply."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kcore as kc
from bench.harness.agreement import assert_agree
from bench.harness.targets import at_least, at_most
from bench.inputs import clustered_points, uniform_points
from bench.peers import neighbors
from tests.support.shared import load_data

MILLION = 1_000_000


def against_trees(bench, case, X, radius, target):
    k, X = kc.Triangular(radius), np.ascontiguousarray(X, dtype=np.float64)
    bench.speedup(case, lambda: k.sparse(X), neighbors.triangular(X, radius), target)


@pytest.mark.parametrize("n_features", [2, 3], ids=["2d", "3d"])
def test_uniform(bench, n_features):
    X, radius = uniform_points(MILLION, n_features, neighbors=50)
    case = f"CSR, 1,000,000 uniform {n_features}-D points, 50 neighbours"
    against_trees(bench, case, X, radius, at_least(6, aim=15))


def test_california(bench):
    X = load_data("california_housing")[["longitude", "latitude"]]
    against_trees(bench, "CSR, california_housing's coordinates, radius 0.105", X, 0.105, at_least(6, aim=15))


def test_clustered(bench):
    X, radius = clustered_points(MILLION, neighbors=50)
    against_trees(bench, "CSR, 1,000,000 clustered 2-D points, 50 neighbours", X, radius, at_least(6, aim=15))


def test_letter(bench):
    X = load_data("letter").drop(columns="lettr")
    against_trees(bench, "CSR, letter (20,000 x 16), radius 4.5", X, 4.5, at_least(3, aim=8))


def test_truncated_csr(bench):
    X, radius = np.random.default_rng(0).random((200_000, 8)), 1.5e-5
    k, peers = kc.Truncated(radius), neighbors.truncated(X, radius)
    bench.speedup("CSR, Truncated, 200,000 x 8, radius 1.5e-5", lambda: k.sparse(X), peers, at_least(4, aim=10))


def test_memory_csr(bench):
    X, radius = uniform_points(MILLION, 3, neighbors=50)
    case = "CSR, 1,000,000 3-D points: peak memory over the result"
    bench.memory(case, kc.Triangular(radius).sparse, [X], at_most(1.3, aim=1.1))


def test_scaling(bench):
    small, small_radius = uniform_points(MILLION, 3, neighbors=20)
    large, large_radius = uniform_points(10 * MILLION, 3, neighbors=20)

    def check(K):
        rows = [0, len(large) // 2, len(large) - 1]
        assert_agree(K[rows].toarray(), np.maximum(1 - cdist(large[rows], large) / large_radius, 0))

    bench.time_over(
        "CSR, 3-D, 20 neighbours: time for 10,000,000 points over 1,000,000",
        lambda: kc.Triangular(large_radius).sparse(large),
        {"1,000,000 points": lambda: kc.Triangular(small_radius).sparse(small)},
        at_most(14, aim=11),
        check=check,
    )
