"""Nearest rows, distances and fingerprints."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rdkit import DataStructs
from scipy.spatial import cKDTree
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from bench.inputs import normal_pair
from tests.support import their_tests
from tests.support.molecules import MORGAN, molecules
from tests.support.shared import load_data

EUCLIDEAN = kc.Linear()


def letter(dtype):
    return np.ascontiguousarray(load_data("letter").drop(columns="lettr"), dtype)


def by_faiss(X, Y, count):
    index = pytest.importorskip("faiss").IndexFlatL2(Y.shape[1])
    index.add(Y)
    return np.sqrt(index.search(X, count)[0])


def test_letter_nearest(bench):
    X = letter(np.float64)
    peers = {"scikit-learn": lambda: NearestNeighbors(n_neighbors=10, algorithm="brute").fit(X).kneighbors()[0]}
    case = "10 neighbours of every row of letter (20,000 x 16)"
    bench.speedup(case, lambda: EUCLIDEAN.nearest(X, neighbors=10).distances, peers, at_least(4, aim=8))


def test_letter_nearest_in_float32(bench):
    X = letter(np.float32)
    peers = {"faiss": lambda: by_faiss(X, X, 11)[:, 1:]}
    bench.speedup(
        "The same in float32", lambda: EUCLIDEAN.nearest(X, neighbors=10).distances, peers, at_least(2, aim=3)
    )


def test_normal_nearest(bench):
    """No tree helps on these."""
    (X,) = normal_pair(19, rows=(17_000,))
    peers = {"scikit-learn": lambda: NearestNeighbors(n_neighbors=10, algorithm="brute").fit(X).kneighbors()[0]}
    case = "10 neighbours of each of 17,000 x 19 normal rows"
    bench.speedup(case, lambda: EUCLIDEAN.nearest(X, neighbors=10).distances, peers, at_least(4, aim=6))


def test_wide_nearest(bench):
    X, Y = normal_pair(384, np.float32, rows=(5000, 100_000))
    case, peers = "10 neighbours, 5,000 x 100,000 x 384, float32", {"faiss": lambda: by_faiss(X, Y, 10)}
    bench.speedup(case, lambda: EUCLIDEAN.nearest(X, Y, neighbors=10).distances, peers, at_least(1, aim=1.3))


def test_million_nearest(bench):
    X = np.random.default_rng(0).random((1_000_000, 3))
    peers = {"cKDTree": lambda: cKDTree(X, balanced_tree=False).query(X, 16, workers=-1)[0][:, 1:]}
    case = "15 neighbours of 1,000,000 3-D points, building included"
    bench.speedup(case, lambda: EUCLIDEAN.nearest(X, neighbors=15).distances, peers, at_least(3, aim=5))


def test_euclidean_distances(bench):
    X, Y = normal_pair()
    case, peers = "`euclidean_distances`, 4,000 x 4,000 x 16", {"scikit-learn": lambda: euclidean_distances(X, Y)}
    bench.speedup(case, lambda: kc.pairwise.euclidean_distances(X, Y), peers, at_least(3, aim=6))


def test_tanimoto(bench):
    """Both compute every pair. RDKit's lists are thrown away, and not made into an array."""
    fingerprints = list(map(MORGAN.GetFingerprint, molecules(10_000)))
    X = np.array(list(map(MORGAN.GetFingerprintAsNumPy, molecules(10_000))))
    Y = X.copy()

    def by_rdkit():
        for each in fingerprints:
            row = DataStructs.BulkTanimotoSimilarity(each, fingerprints)
        return row

    case = "Tanimoto, 10,000 x 10,000 Morgan fingerprints of 2,048 bits"
    K = bench.speedup(case, lambda: kc.Tanimoto()(X, Y), {"RDKit": by_rdkit}, at_least(4, aim=10), compare=False)
    assert_allclose(K[-1], DataStructs.BulkTanimotoSimilarity(fingerprints[-1], fingerprints), rtol=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adult_nearest(bench):
    table = load_data("adult").iloc[:, :14]
    usage = peak_memory(partial(kc.Gower().nearest, neighbors=10), table)
    case = "10 neighbours of every row of adult under Gower: peak memory"
    bench.figure(case, usage.peak / 1e6, at_most(500), unit="MB")


def test_scikit_learns_pairwise_tests(bench):
    passed = [each.passed for each in their_tests.run(their_tests.PAIRWISE) if each.calls_kcore]
    bench.figure("scikit-learn's `test_pairwise.py`: tests that call kcore and pass", sum(passed), at_least(200))
    bench.figure("The same: those that fail", 100 * (1 - np.mean(passed)), at_most(5), unit="%")
