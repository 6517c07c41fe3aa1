"""Dense Gram matrices: 4,000 x 4,000 pairs of 16 features in float64, unless a row says otherwise."""

import runpy
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise as sklearn_pairwise

import kcore as kc
from bench.harness.agreement import assert_agree
from bench.harness.targets import at_least, at_most
from bench.inputs import normal_pair, text_like
from bench.peers import installed
from bench.peers.fill import fill_new_array
from kcore import pairwise
from kcore.kernels import matern, radial_function
from tests.support import shared

GAMMA = 1 / 16
DTYPES = ["float64", "float32"]


def against_sklearn(bench, case, function, inputs, target, **options):
    ours, theirs = getattr(pairwise, function), getattr(sklearn_pairwise, function)
    bench.speedup(case, lambda: ours(*inputs), {"scikit-learn": lambda: theirs(*inputs)}, target, **options)


def rbf_check(X, Y):
    return lambda K: assert_agree(K[::37], sklearn_pairwise.rbf_kernel(X[::37], Y))


@pytest.mark.parametrize("dtype", DTYPES)
def test_rbf_sklearn(bench, dtype):
    against_sklearn(bench, f"RBF, {dtype}", "rbf_kernel", normal_pair(dtype=dtype), at_least(6, aim=9))


def test_rbf_symmetric(bench):
    X, _ = normal_pair()
    against_sklearn(bench, "RBF, k(X)", "rbf_kernel", [X], at_least(7, aim=12))


def test_symmetry_pays(bench):
    X, _ = normal_pair()
    k, copy = kc.RBF(), X.copy()
    peers = {"k(X, X.copy())": lambda: k(X, copy)}
    bench.speedup("RBF, k(X) against k(X, X.copy())", lambda: k(X), peers, at_least(1.25, aim=1.5))


@cache
def sketch():
    """A bare RBF in C for AVX2, without kcore's guards, which lies beside the checkout."""
    return runpy.run_path(str(shared.find("sketch", "rbf.py")))


@pytest.mark.parametrize("memory", ["new memory", "out="])
@pytest.mark.parametrize("n_features", [3, 16])
def test_rbf_over_sketch(bench, n_features, memory):
    n, theirs = sketch()["N"], sketch()["sketch"]
    X, Y = np.random.default_rng(0).random((2, n, n_features))
    k, out = kc.RBF(), np.ones((n, n)) if memory == "out=" else None
    case = f"RBF, {n_features} features, {memory}: time over bare C"
    baselines = {"C": lambda: theirs(X, Y, out)}
    bench.time_over(case, lambda: k(X, Y, out=out), baselines, at_most(1.1, aim=0.9), check=rbf_check(X, Y))


def test_rbf_over_fill(bench):
    X, _ = normal_pair()
    k, fills = kc.RBF(), fill_new_array((len(X), len(X)))
    case = "RBF, k(X): time over filling a new array"
    bench.time_over(case, lambda: k(X), fills, at_most(aim=1.3), check=rbf_check(X, X))


def test_rbf_compiled(bench):
    X, Y = normal_pair()
    k, peers = kc.RBF(GAMMA), installed(bench, ["torch", "jax", "numba"], "rbf", X, Y, GAMMA)
    bench.speedup("RBF against PyTorch, JAX, Numba", lambda: k(X, Y), peers)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n_features", [256, 784])
def test_rbf_wide(bench, n_features, dtype):
    X, Y = normal_pair(n_features, dtype)
    k, product = kc.RBF(), {"X @ Y.T": lambda: X @ Y.T}
    case = f"RBF, {n_features} features, {dtype}: time over the bare product"
    bench.time_over(case, lambda: k(X, Y), product, at_most(1.2, aim=1.0), check=rbf_check(X, Y))


def test_laplacian(bench):
    against_sklearn(bench, "Laplacian", "laplacian_kernel", normal_pair(), at_least(6, aim=12))


def test_polynomial(bench):
    against_sklearn(bench, "Polynomial", "polynomial_kernel", normal_pair(), at_least(6, aim=9))


def test_anova_compiled(bench):
    X, Y = normal_pair()
    k, peers = kc.ANOVA(GAMMA), installed(bench, ["jax", "numba"], "anova", X, Y, GAMMA)
    bench.speedup("ANOVA", lambda: k(X, Y), peers, at_least(3, aim=5))


def test_canberra_scipy(bench):
    X, Y = normal_pair()

    def by_cdist():
        K = cdist(X, Y, "canberra")
        K *= -1 / X.shape[1]
        K += 1
        return K

    k = kc.Canberra()
    bench.speedup("Canberra against SciPy", lambda: k(X, Y), {"cdist": by_cdist}, at_least(5, aim=10))


def test_canberra_compiled(bench):
    X, Y = normal_pair()
    k, peers = kc.Canberra(), installed(bench, ["jax", "numba"], "canberra", X, Y)
    bench.speedup("Canberra against JAX, Numba", lambda: k(X, Y), peers, at_least(2, aim=3))


def test_truncated_dense(bench):
    X, Y = normal_pair()
    k, peers = kc.Truncated(1.5), installed(bench, ["jax", "numba"], "truncated", X, Y, 1.5)
    bench.speedup("Truncated", lambda: k(X, Y), peers, at_least(2, aim=3))


def test_triangular_dense(bench):
    X, Y = normal_pair()
    k, peers = kc.Triangular(6.0), installed(bench, ["jax", "numba"], "triangular", X, Y, 6.0)
    bench.speedup("Triangular", lambda: k(X, Y), peers, at_least(2, aim=3))


def stable(r):
    return np.exp(-(r**1.5))


TABULATED = {
    "Matern 0.8": (kc.Matern(nu=0.8), gp.Matern(nu=0.8)),
    "`Radial(lambda r: np.exp(-r**1.5))`": (kc.Radial(stable), lambda X, Y: stable(cdist(X, Y))),
}


@pytest.mark.parametrize("name", TABULATED, ids=["matern", "radial"])
def test_tabulated(bench, name):
    (X, Y), (k, reference), closed_form = normal_pair(), TABULATED[name], kc.Matern(nu=2.5)

    def first_call():
        matern._table.cache_clear()
        radial_function._tables.clear()
        return k(X, Y)

    case = f"{name}, building its table included: time over Matern 2.5"
    baselines, target = {"Matern 2.5": lambda: closed_form(X, Y)}, at_most(2, aim=1.2)
    bench.time_over(case, first_call, baselines, target, check=lambda K: assert_agree(K[::97], reference(X[::97], Y)))


def test_operator_with_many_columns(bench):
    k, X, V = kc.RBF(), normal_pair(rows=(10_000, 0))[0], normal_pair(200, rows=(10_000, 0))[0]
    case, peers = "`RBF().operator(X) @ V`, 10,000 rows, 200 columns", {"k(X) @ V": lambda: k(X) @ V}
    bench.speedup(case, lambda: k.operator(X) @ V, peers, at_least(1, aim=1.5))


@pytest.mark.parametrize("name", ["RBF", "Linear"])
def test_text(bench, name):
    case = f"{name}, sparse text-like input, 5,000 x 50,000"
    against_sklearn(bench, case, f"{name.lower()}_kernel", [text_like(0), text_like(1)], at_least(1.5, aim=4))


def test_small_function(bench):
    inputs = normal_pair(rows=(20, 5))
    against_sklearn(bench, "20 x 5 pairs, `rbf_kernel`", "rbf_kernel", inputs, at_least(8, aim=25), calls=200)


def test_small_kernel(bench):
    X, Y = normal_pair(rows=(20, 5))
    k, peers = kc.RBF(), {"scikit-learn": lambda: sklearn_pairwise.rbf_kernel(X, Y)}
    bench.speedup("20 x 5 pairs, `k(X, Y)`", lambda: k(X, Y), peers, at_least(8, aim=25), calls=200)


@pytest.mark.parametrize(("call", "n_inputs"), [("k(X, Y)", 2), ("k(X)", 1)], ids=["pair", "symmetric"])
def test_memory_dense(bench, call, n_inputs):
    bench.memory(f"RBF, {call}: peak memory over the result", kc.RBF(), normal_pair()[:n_inputs], at_most(1.05))
