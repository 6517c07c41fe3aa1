"""Kernels between distributions, and sums over paths."""

from itertools import pairwise, product

import numpy as np
from scipy.spatial.distance import cdist

import kcore as kc
from bench.harness.targets import at_least, at_most
from bench.inputs import normal_pair


def test_jensen_shannon(bench):
    X, Y = np.random.default_rng(0).dirichlet(np.ones(32), (2, 2000))
    k = kc.JensenShannon()

    def with_scipy():
        K = cdist(X, Y, "jensenshannon")
        K *= -K
        return np.exp(K, out=K)

    case = "JensenShannon, 2,000 x 2,000 x 32"
    bench.speedup(case, lambda: k(X, Y), {"SciPy cdist": with_scipy}, at_least(10, aim=25))


def test_memory_ladder(bench):
    """Two vertices a stage, so 2^30 paths. No two edges have the same kernel."""
    stages = [["start"], *([(stage, 0), (stage, 1)] for stage in range(30)), ["finish"]]
    edges = [edge for here, following in pairwise(stages) for edge in product(here, following)]
    gammas = np.geomspace(1e-4, 1e-2, len(edges)).tolist()
    k = kc.Paths(dict(zip(edges, map(kc.RBF, gammas), strict=True)), "start", "finish", damping=0.5)
    X = normal_pair(rows=(2000,))
    bench.memory("Paths, a 30-stage ladder of RBF edges, 2,000 rows: peak memory over the result", k, X, at_most(1.2))
