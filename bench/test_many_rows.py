"""Ridge, PCA and spectral clustering on many rows of many columns."""

import time
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import cluster, decomposition, kernel_approximation, kernel_ridge
from sklearn.datasets import make_moons
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from kcore.sklearn import KernelPCA, KernelRidge, KernelRidgeCV, Nystroem, SpectralClustering

ALPHAS = np.logspace(-3, 1, 20)


def regression(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(X[:, 0] * X[:, 1]) + np.cos(X[:, 2]) * X[:, 3] + 0.3 * rng.normal(size=n_rows)


def classes(n_rows, count, spread=1.0):
    """Normal clusters in 16 columns. At a spread of 1 they overlap."""
    rng, y = np.random.default_rng(0), np.arange(n_rows) % count
    X = rng.normal(size=(n_rows, 16)) + spread * rng.normal(size=(count, 16))[y]
    return X / X.std(), y


def error_of(model, n_columns):
    X, y = regression(20_000, n_columns, seed=1)
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("n_columns", [8, 50])
def test_ridge_on_landmarks(bench, n_columns):
    X, y = regression(100_000, n_columns)
    ours = KernelRidge(0.1, kernel="rbf", landmarks=2000)
    features = kernel_approximation.Nystroem(n_components=2000, random_state=0)
    theirs, case = make_pipeline(features, Ridge(0.1, fit_intercept=False)), f"Ridge, 100,000 x {n_columns}"
    peers = {"Nystroem + Ridge": partial(theirs.fit, X, y)}
    bench.speedup(f"{case}, 2,000 landmarks", partial(ours.fit, X, y), peers, at_least(2, aim=5), compare=False)
    bench.figure(f"{case}: error over theirs", error_of(ours, n_columns) / error_of(theirs, n_columns), at_most(1.05))


def save_time_and_score(fit, score, path):
    start = time.perf_counter()
    found = fit()
    np.save(path, [time.perf_counter() - start, score(found)])


def once(bench, tmp_path, case, fit, score, gigabytes, data):
    """One run, in a process of its own, gives the time and the memory. Returns the score."""
    usage = peak_memory(save_time_and_score, fit, score, tmp_path / "found.npy")
    seconds, found = np.load(tmp_path / "found.npy")
    bench.figure(f"{case}: peak memory with the data", (usage.peak + data.nbytes) / 1e9, at_most(gigabytes), unit="GB")
    bench.figure(f"{case}: time", seconds, unit="s")
    return found


def test_ridge_on_a_million_rows(bench, tmp_path):
    (X, y), case = regression(1_000_000, 20), "Ridge, a million rows of 20 columns, 4,000 landmarks"
    fit = partial(KernelRidge(0.1, kernel="rbf", landmarks=4000).fit, X, y)
    assert once(bench, tmp_path, case, fit, partial(error_of, n_columns=20), 1.5, X) < 0.7 * y.std()


def test_pca_on_landmarks(bench):
    X, ours = classes(20_000, 26)[0], KernelPCA(10, kernel="rbf", landmarks=500)
    theirs = make_pipeline(kernel_approximation.Nystroem(n_components=500, random_state=0), decomposition.PCA(10))
    case, peers = "KernelPCA, 20,000 x 16, 500 landmarks", {"Nystroem + PCA": partial(theirs.fit_transform, X)}
    bench.speedup(case, partial(ours.fit_transform, X), peers, at_least(1.5, aim=4), compare=False)
    assert_allclose(ours.eigenvalues_ / len(X), theirs[-1].explained_variance_, rtol=0.02)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_nystroem(bench, dtype):
    X, options = classes(20_000, 26)[0].astype(dtype), {"n_components": 500, "random_state": 0}
    ours, theirs = (partial(each(**options).fit_transform, X) for each in (Nystroem, kernel_approximation.Nystroem))
    case = f"Nystroem, 20,000 x 16, 500 features, {dtype}"
    bench.speedup(case, ours, {"scikit-learn": theirs}, at_least(1), tolerance=1e-4 if dtype == "float32" else 1e-9)


@pytest.mark.parametrize("n_components", [10, 100])
@pytest.mark.parametrize("n_rows", [5000, 8000, 12_000])
def test_exact_pca(bench, n_rows, n_components):
    X, options = classes(n_rows, 26)[0], {"n_components": n_components, "kernel": "rbf"}
    theirs = {name: decomposition.KernelPCA(eigen_solver=name, **options) for name in ("arpack", "randomized")}
    ours = bench.speedup(
        f"Exact KernelPCA, {n_rows:,} x 16, {n_components} components",
        partial(KernelPCA(**options).fit, X),
        {name: partial(model.fit, X) for name, model in theirs.items()},
        at_least(1.5, aim=3),
        compare=False,
    )
    assert_allclose(ours.eigenvalues_, theirs["arpack"].eigenvalues_, rtol=1e-9)


def test_many_targets(bench):
    X, y = regression(4500, 8)
    Y = y[:, None] + np.random.default_rng(1).normal(size=(4500, 200))
    ours, theirs = (each(0.1, kernel="rbf") for each in (KernelRidge, kernel_ridge.KernelRidge))
    case, peers = "Exact ridge, 4,500 x 8, 200 targets", {"scikit-learn": lambda: theirs.fit(X, Y).dual_coef_}
    bench.speedup(case, lambda: ours.fit(X, Y).dual_coef_, peers, at_least(1, aim=1.5), tolerance=1e-8)


@pytest.mark.parametrize(
    ("peer", "target"),
    [("grid search", at_least(10, aim=25)), ("himalaya", at_least(2, aim=4))],
    ids=["grid", "himalaya"],
)
def test_choosing_alpha(bench, peer, target):
    """Both peers cross-validate on five folds, as they do by default."""
    (X, y), ours = regression(3000, 8), KernelRidgeCV(ALPHAS, kernel="rbf")
    if peer == "himalaya":
        theirs = pytest.importorskip("himalaya.kernel_ridge").KernelRidgeCV(ALPHAS, kernel="rbf")
    else:
        theirs = GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf"), {"alpha": ALPHAS})
    case = f"Choosing among 20 alphas, 3,000 x 8, against {peer}"
    bench.speedup(case, partial(ours.fit, X, y), {peer: partial(theirs.fit, X, y)}, target, compare=False)
    assert error_of(ours, 8) < 1.01 * error_of(theirs, 8)


@pytest.mark.parametrize(
    ("affinity", "n_rows", "spread", "solver", "target"),
    [
        ("rbf", 8000, 1, "arpack", at_least(8, aim=20)),
        ("rbf", 8000, 1, "lobpcg", NO_TARGET),
        ("nearest_neighbors", 50_000, 4, "arpack", at_least(2, aim=5)),
        # The default solver would factor a nearly dense matrix of 50,000 rows.
        ("nearest_neighbors", 50_000, 1, "lobpcg", at_least(2, aim=5)),
    ],
    ids=["rbf", "rbf-lobpcg", "apart", "overlapping-lobpcg"],
)
def test_spectral_clustering(bench, affinity, n_rows, spread, solver, target):
    (X, y), options = classes(n_rows, 10, spread), {"affinity": affinity, "gamma": 1 / 16, "random_state": 0}
    ours, theirs = SpectralClustering(10, **options), cluster.SpectralClustering(10, eigen_solver=solver, **options)
    case = f"Spectral clustering, {affinity}, {n_rows:,} x 16, {'overlapping' if spread == 1 else 'apart'}, {solver}"
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's, of components and of its solver
        bench.speedup(case, partial(ours.fit, X), {"scikit-learn": partial(theirs.fit, X)}, target, compare=False)
    assert adjusted_rand_score(y, ours.labels_) > adjusted_rand_score(y, theirs.labels_) - 0.005


@pytest.mark.parametrize("gamma", [50, 1000])
def test_clustering_a_million_points(bench, tmp_path, gamma):
    (X, y), case = (
        make_moons(1_000_000, noise=0.08, random_state=0),
        f"Spectral clustering, a million points, RBF({gamma})",
    )
    fit = partial(SpectralClustering(2, gamma=gamma, random_state=0).fit_predict, X)
    assert once(bench, tmp_path, case, fit, partial(adjusted_rand_score, y), 2, X) > 0.99
