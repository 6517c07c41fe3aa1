"""Knowing a sparse result's size first, and refusing one that can't fit."""

import re

import numpy as np
import pytest
from scipy.spatial import KDTree

import kcore as kc
from kcore import _machine
from kcore._run import sizing


@pytest.fixture
def little_memory(monkeypatch):
    for module in (_machine, sizing):
        monkeypatch.setattr(module, "usable_memory", lambda: 40_000_000)


def mean_count(X, radius):
    tree = KDTree(X)
    return tree.count_neighbors(tree, radius) / len(X)


@pytest.mark.parametrize("d", [1, 3, 8])
def test_radius_for_and_estimate_nnz(d):
    X = np.random.default_rng(d).normal(size=(8000, d))
    radius = kc.radius_for(X, neighbors=30)
    count = mean_count(X, radius)
    assert count == pytest.approx(30, rel=0.1)
    assert kc.Wendland(radius).estimate_nnz(X) == pytest.approx(count * len(X), rel=0.1)


def test_radius_for_is_exact_on_few_rows():
    X = np.random.default_rng(0).normal(size=(500, 2))
    assert mean_count(X, kc.radius_for(X, neighbors=21)) == 21
    assert mean_count(X, kc.radius_for(X, neighbors=1)) == 1
    assert mean_count(X, kc.radius_for(X, neighbors=500)) == 500


def test_radius_for_falls_between_the_ties_of_a_grid():
    X = np.indices((80, 80)).reshape(2, -1).T / 10
    assert 0.1 * 2**0.5 < kc.radius_for(X, neighbors=9) < 0.2


def test_radius_for_refusals():
    with pytest.raises(ValueError, match="duplicates"):
        kc.radius_for(np.ones((5000, 2)))
    with pytest.raises(ValueError, match="at most the number of rows"):
        kc.radius_for(np.eye(3))
    with pytest.raises(ValueError, match="neighbors"):
        kc.radius_for(np.eye(3), neighbors=0)


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("family", [kc.Wendland, kc.TruncatedProduct, kc.Truncated])
@pytest.mark.parametrize("radius", [0.08, 1], ids=["a close call", "far too large"])
def test_the_suggested_radius_fits(family, radius):
    X = np.random.default_rng(0).random((15_000, 2))
    with pytest.raises(MemoryError, match=r"entries takes \d.* [MG]B") as refusal:
        family(radius).sparse(X)
    suggested = float(re.search(r"A radius of (\S+) would fit", str(refusal.value))[1])
    assert 500_000 < family(suggested).sparse(X).nnz < 40_000_000 / 12


@pytest.mark.usefixtures("little_memory")
def test_the_suggested_threshold_fits():
    X = np.random.default_rng(0).random((15_000, 2))
    with pytest.raises(MemoryError) as refusal:
        kc.RBF(10).sparse(X, threshold=1e-3)
    suggested = float(re.search(r"A threshold of (\S+) would fit", str(refusal.value))[1])
    assert 500_000 < kc.RBF(10).sparse(X, threshold=suggested).nnz < 40_000_000 / 12


@pytest.mark.usefixtures("little_memory")
def test_a_result_from_python_is_refused_if_joining_its_windows_would_not_fit():
    k = kc.Custom(lambda X, Y: X @ Y.T)
    assert k.sparse(np.ones((1000, 1)), threshold=0).nnz == 1000**2
    with pytest.raises(MemoryError, match=r"at least [\d,]+ entries.*k.operator"):
        k.sparse(np.ones((1700, 1)), threshold=0)  # 35 MB when finished
