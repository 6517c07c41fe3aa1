"""Whole jobs, each beside scikit-learn's or SciPy's, on inputs whose shapes are drawn from a seed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import distance
from sklearn import decomposition, gaussian_process, kernel_ridge, neighbors, svm
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

import kcore as kc
import kcore.pairwise
import kcore.scipy
import kcore.sklearn as ks

#: The ranges of the numbers of rows, and of dense columns.
SIZES = {"tiny": ((10, 100), (2, 30)), "medium": ((100, 1000), (2, 300)), "large": ((1000, 4000), (2, 300))}
FORMS = list(product(SIZES, ("dense", "sparse"), ("float64", "float32")))

ON_BITS = "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"
METRICS = *ON_BITS, "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"
METRICS += "hamming", "jensenshannon", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"
_TAKE_SPARSE = "linear_kernel", "polynomial_kernel", "sigmoid_kernel", "rbf_kernel", "laplacian_kernel"
_TAKE_SPARSE += "cosine_similarity", "cosine_distances", "euclidean_distances", "manhattan_distances"
_TAKE_SPARSE += "pairwise_kernels", "pairwise_distances", "pairwise_distances_argmin", "pairwise_distances_argmin_min"
_PAIRED = "paired_euclidean_distances", "paired_manhattan_distances", "paired_cosine_distances", "paired_distances"
_MAX_WORK = 2e8  # rows times rows times columns, for the peers that spend a nanosecond or more on each


class Job(NamedTuple):
    label: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


class Data:
    """Rows in a few clusters, with a class and a target for each."""

    def __init__(self, random: np.random.Generator, size: str, layout: str, dtype: str) -> None:
        self.random, self.dtype, self.is_sparse = random, dtype, layout == "sparse"
        self.n, self.d = (self.between(*bounds) for bounds in SIZES[size])
        if self.is_sparse:
            self.d, self._per_row = self.between(300, 30_000), self.between(5, 100)
        self.n_classes = 2 if random.random() < 0.5 else self.between(3, min(30, self.n // 3))
        self._centers = random.standard_normal((self.n_classes, self.d)) * random.uniform(0.2, 1)
        self.X, self.classes = self.rows(self.n), np.arange(self.n) % self.n_classes
        signal = np.asarray(self.X @ random.standard_normal(self.d))
        self.y = np.sin(signal / signal.std()) + 0.2 * random.standard_normal(self.n)
        self.label = f"{self.n:,} x {self.d:,}, {layout} {dtype}"

    def between(self, low: int, high: int) -> int:
        return round(float(np.exp(self.random.uniform(np.log(low), np.log(high)))))

    def rows(self, n: int) -> Any:
        classes = np.arange(n) % self.n_classes
        if not self.is_sparse:
            return (self.random.standard_normal((n, self.d)) + self._centers[classes]).astype(self.dtype)
        words = (self.d ** self.random.random((n, self._per_row))).astype(np.int32)  # by Zipf's law
        words[:, :2] = (words[:, :2] % 20 + 20 * classes[:, None]) % self.d
        rows = np.arange(n, dtype=np.int32).repeat(self._per_row)
        counts = sparse.csr_matrix((np.ones(words.size), (rows, words.ravel())), (n, self.d))
        return normalize(counts).astype(self.dtype)

    def queries(self) -> list[Any]:
        """One row, and a batch."""
        return [self.rows(1), self.rows(self.between(2, self.n))]

    def other(self, may_be_dense: bool = False) -> Any:
        """A second argument, from one row to as many as the first has."""
        rows = self.rows(self.between(1, self.n))
        is_dense = self.is_sparse and may_be_dense and self.random.random() < 0.5
        return rows[:100].toarray() + 0.01 * self.random.random(self.d, self.dtype) if is_dense else rows


def _described(rows: Any) -> str:
    return "itself" if rows is None else f"{rows.shape[0]:,} {'sparse' if sparse.issparse(rows) else 'dense'}"


def _fit_and_use(name: str, ours: Any, theirs: Any, data: Data, y: Any, *methods: str, **options: Any) -> Iterator[Job]:
    yield Job(f"{name} fit, {data.label}", partial(ours.fit, data.X, y), partial(theirs.fit, data.X, y))
    for method, rows in product(methods, data.queries()):
        calls = (partial(getattr(model, method), rows, **options) for model in (ours, theirs))
        yield Job(f"{name} {method} {rows.shape[0]:,}, {data.label}", *calls)


def machines(data: Data) -> Iterator[Job]:
    kernel, has_probabilities = data.random.choice(["rbf", "rbf", "linear", "poly"]), data.random.random() < 0.3
    options = {"kernel": str(kernel), **({"probability": True} if has_probabilities else {})}
    methods = "predict", "predict_proba" if has_probabilities else "decision_function"
    name = f"SVC({kernel}, {data.n_classes} classes{', probabilities' if has_probabilities else ''})"
    yield from _fit_and_use(name, ks.SVC(**options), svm.SVC(**options), data, data.classes, *methods)
    for name in "SVR", "OneClassSVM":
        models = (getattr(module, name)(kernel=str(kernel)) for module in (ks, svm))
        yield from _fit_and_use(f"{name}({kernel})", *models, data, data.y, "predict")


def ridge_and_pca(data: Data) -> Iterator[Job]:
    kernel, count = str(data.random.choice(["rbf", "rbf", "linear", "poly"])), data.between(1, min(data.d, 9))
    ridges = ks.KernelRidge(kernel=kernel), kernel_ridge.KernelRidge(kernel=kernel)
    yield from _fit_and_use(f"KernelRidge({kernel})", *ridges, data, data.y, "predict")
    pcas = (module.KernelPCA(n_components=count, kernel=kernel) for module in (ks, decomposition))
    yield from _fit_and_use(f"KernelPCA({kernel}, {count})", *pcas, data, None, "transform")


def gaussian_processes(data: Data) -> Iterator[Job]:
    if not data.is_sparse:
        kernel = gp.ConstantKernel() * gp.Matern(data.d**0.5, nu=2.5) + gp.WhiteKernel(0.1)
        options = {"optimizer": None} if data.n > 500 else {}
        models = (module.GaussianProcessRegressor(kernel, **options) for module in (ks, gaussian_process))
        yield from _fit_and_use("GaussianProcessRegressor", *models, data, data.y, "predict", return_std=True)


def searches(data: Data) -> Iterator[Job]:
    count = data.between(1, min(30, data.n - 2))
    graphs = ks.NeighborsTransformer(kc.Linear(), neighbors=count), neighbors.KNeighborsTransformer(n_neighbors=count)
    yield from _fit_and_use(f"NeighborsTransformer({count})", *graphs, data, None, "transform")
    reference, index = kc.Linear().against(data.X), neighbors.NearestNeighbors(n_neighbors=count).fit(data.X)
    for rows in data.queries():
        calls = partial(reference.nearest, rows, neighbors=count), partial(index.kneighbors, rows)
        yield Job(f"Reference.nearest({count}) {rows.shape[0]:,}, {data.label}", *calls)


def _calls(modules: Any, name: str, label: str, *arguments: Any, **options: Any) -> Job:
    return Job(f"{name}{label}", *(partial(getattr(module, name), *arguments, **options) for module in modules))


def functions(data: Data) -> Iterator[Job]:
    call, X = partial(_calls, (kcore.pairwise, pairwise)), data.X
    for name in _TAKE_SPARSE:
        Y = None if "argmin" not in name and data.random.random() < 0.3 else data.other(may_be_dense=True)
        yield call(name, f", {data.label}, against {_described(Y)}", X, Y)
    for name in _PAIRED[: 3 if data.is_sparse else 4]:  # scikit-learn's last needs dense rows
        yield call(name, f", {data.label}", X, data.rows(data.n))
    if not data.is_sparse:
        Y = data.other()
        label = f", {data.label}, against {_described(Y)}"
        for name in "chi2_kernel", "additive_chi2_kernel":
            yield call(name, label, abs(X), abs(Y))
        yield call("nan_euclidean_distances", label, np.where(data.random.random(X.shape) < 0.1, np.nan, X), Y)
        yield call("haversine_distances", f", {data.n:,} against {_described(Y)}", X[:, :2] / 4, Y[:, :2] / 4)


def for_metric(metric: str, *arrays: np.ndarray) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The rows in the metric's domain, and its options."""
    rows = [each > 0 if metric in ON_BITS else abs(each) if metric == "jensenshannon" else each for each in arrays]
    return rows, {"p": 3} if metric == "minkowski" else {}


def distances(data: Data) -> Iterator[Job]:
    for metric in () if data.is_sparse else data.random.choice(METRICS, 7, replace=False).tolist():
        work = data.d**2 if metric == "mahalanobis" else data.d
        (X, Y), options = for_metric(metric, data.X[: int((_MAX_WORK / work) ** 0.5)], data.other())
        if metric in ("seuclidean", "mahalanobis"):
            root = np.eye(data.d) + data.random.standard_normal((data.d, data.d)) / data.d
            options = {"V": X.var(axis=0, dtype=float)} if metric == "seuclidean" else {"VI": root @ root.T}
        elif metric not in ("jensenshannon", "correlation", "cosine") and data.random.random() < 0.3:
            options["w"] = data.random.random(data.d)  # with the three others, SciPy would call Python for each pair
        label = f"({metric}{', weighted' if 'w' in options else ''}), {len(X):,} x {data.d:,}, {X.dtype}"
        yield _calls(
            (kcore.scipy, distance), "cdist", f"{label}, against {len(Y):,}", X, Y[: len(X)], metric, **options
        )
        yield _calls((kcore.scipy, distance), "pdist", label, X, metric, **options)
        if metric != "jensenshannon" and not ("w" in options and metric in pairwise.distance_metrics()):
            yield _calls((kcore.pairwise, pairwise), "pairwise_distances", label, X, Y[: len(X)], metric, **options)


FAMILIES = machines, ridge_and_pca, gaussian_processes, searches, functions, distances


def jobs(seed: int, families: Any = FAMILIES) -> Iterator[Job]:
    """Each estimator's uses come after its fit, which must have run by then."""
    for family, (index, form) in product(families, enumerate(FORMS)):
        yield from family(Data(np.random.default_rng([seed, FAMILIES.index(family), index]), *form))
