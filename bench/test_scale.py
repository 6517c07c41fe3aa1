"""Matrix-free products, and kernel ridge beyond the size of a stored matrix."""

import time
import warnings

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from bench.inputs import normal_pair, spread_points, uniform_points
from kcore.sklearn import KernelRidge
from tests.support.shared import load_data

# At 16,000 rows, scikit-learn's fit crashes in OpenBLAS 0.3.30's threaded Cholesky on AVX-512 processors.
LETTER_ROWS = 15_000
DENSE_ROWS, COMPACT_ROWS = 100_000, 1_000_000


@pytest.mark.parametrize(
    ("n_features", "target"), [(16, at_least(8, aim=15)), (3, at_least(5, aim=10))], ids=["16", "3"]
)
def test_matvec(bench, n_features, target):
    X, Y = normal_pair(n_features, rows=(10_000, 10_000))
    v, gamma = np.random.default_rng(1).standard_normal((len(Y), 1)), 1 / n_features
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of a missing GPU, and leaves files open.
        keops = pytest.importorskip("pykeops.numpy")
        product = keops.Genred(
            "Exp(-g * SqDist(x, y)) * v",
            [f"x = Vi({n_features})", f"y = Vj({n_features})", "v = Vj(1)", "g = Pm(1)"],
            axis=1,
        )
        peers = {"PyKeOps": lambda: product(X, Y, v, np.array([gamma]), backend="CPU")}
        peers["PyKeOps"]()  # compiles
    case = f"RBF matvec, 10,000 x 10,000, {n_features} features"
    bench.speedup(case, lambda: kc.RBF(gamma).operator(X, Y) @ v, peers, target)


def letter():
    """Training rows, whether each is a vowel, and test rows."""
    data = load_data("letter")
    X = data.drop(columns="lettr").to_numpy(float)
    X = (X - X[:LETTER_ROWS].mean(axis=0)) / X[:LETTER_ROWS].std(axis=0)
    y = np.where(data.lettr.isin(list("AEIOU")), 1.0, -1.0)
    return X[:LETTER_ROWS], y[:LETTER_ROWS], X[16_000:]


def ridge_models():
    return KernelRidge(kc.RBF(1 / 16), 0.1), kernel_ridge.KernelRidge(0.1, kernel="rbf", gamma=1 / 16)


def test_ridge(bench):
    (X, y, new), (ours, theirs) = letter(), ridge_models()
    bench.speedup(
        f"KernelRidge on letter, {LETTER_ROWS:,} rows: fit and predict",
        lambda: ours.fit(X, y).predict(new),
        {"scikit-learn": lambda: theirs.fit(X, y).predict(new)},
        at_least(2, aim=5),
        tolerance=1e-4,
    )
    bench.figure("KernelRidge on letter: iterations", ours.n_iter_)


def test_memory_ridge(bench):
    X, y, _ = letter()
    ours, theirs = (peak_memory(model.fit, X, y).peak for model in ridge_models())
    bench.figure("KernelRidge on letter: peak memory over scikit-learn's", ours / theirs, at_most(0.25))


def solve_and_save(k, X, y, path):
    start = time.perf_counter()
    solution = kc.solve(k, X, y, 0.1, tol=1e-6)
    np.savez(path, seconds=time.perf_counter() - start, **vars(solution))


def large_ridge(bench, tmp_path, case, k, X, formula, gigabytes=2, seconds=NO_TARGET):
    """One run, in a process of its own, gives the time and the memory."""
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * np.random.default_rng(1).standard_normal(len(X))
    usage = peak_memory(solve_and_save, k, X, y, tmp_path / "solution.npz")
    with np.load(tmp_path / "solution.npz") as saved:
        found = dict(saved)
    rows, coefficients = np.linspace(0, len(X) - 1, 20, dtype=int), found["coefficients"]
    residuals = y[rows] - formula(cdist(X[rows], X)) @ coefficients - 0.1 * coefficients[rows]
    assert found["converged"]
    assert np.linalg.norm(residuals) <= 1e-6 * np.linalg.norm(y)
    bench.figure(f"{case}: peak memory", usage.peak / 1e9, at_most(gigabytes), unit="GB")
    bench.figure(f"{case}: iterations", int(found["iterations"]))
    bench.figure(f"{case}: time", float(found["seconds"]), seconds, unit="s")


def test_large_dense_ridge(bench, tmp_path):
    X = np.random.default_rng(0).standard_normal((DENSE_ROWS, 8))
    large_ridge(bench, tmp_path, f"RBF ridge, {len(X):,} x 8", kc.RBF(1 / 8), X, lambda r: np.exp(-r * r / 8))


def test_large_compact_ridge(bench, tmp_path):
    X, radius = uniform_points(COMPACT_ROWS, 2, neighbors=50)

    def wendland(r):
        return np.maximum(1 - r / radius, 0) ** 4 * (4 * r / radius + 1)

    large_ridge(bench, tmp_path, f"Wendland ridge, {len(X):,} 2-D points", kc.Wendland(radius), X, wendland)


@pytest.mark.parametrize("layout", ["uniform", "cities"])
def test_large_matern_ridge(bench, tmp_path, layout):
    X, k = spread_points(layout, COMPACT_ROWS, 2), kc.Matern(nu=1.5, length_scale=0.1)

    def matern(r):
        return (1 + 300**0.5 * r) * np.exp(-(300**0.5) * r)

    case = f"Matern 1.5 ridge, {len(X):,} 2-D points, {layout}"
    large_ridge(bench, tmp_path, case, k, X, matern, gigabytes=3, seconds=at_most(aim=60))


def test_california_housing(bench):
    data = load_data("california_housing")
    train, test = np.split(np.random.default_rng(0).permutation(len(data)), [16_512])
    X, y = data[["longitude", "latitude"]].to_numpy(), np.log(data.median_house_value.to_numpy())
    y -= y[train].mean()
    with pytest.warns(UserWarning, match="outside the support"):
        errors = KernelRidge(kc.Wendland(0.1), 0.1).fit(X[train], y[train]).predict(X[test]) - y[test]
    rmse = round(float(np.sqrt(np.mean(errors**2))), 4)
    bench.figure("Wendland ridge on california_housing: test RMSE", rmse, at_most(0.2765))
