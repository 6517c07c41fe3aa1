"""SciPy's metrics by name, each as a kernel and the rows to give it.

What the engine doesn't take is left to SciPy, which has its own result or error for it: NaN, other types than real
numbers, invalid options, and a few degenerate ones.
"""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from kcore._blas import one_pool
from kcore._bound import BoundKernel
from kcore._core.rows import directions
from kcore._prepare.long_integers import unrounded
from kcore._threads import get_num_threads
from kcore.kernels import scipy_metrics as metrics
from kcore.kernels.base import Kernel
from kcore.kernels.dot_product import Linear

#: X and Y, or X alone if it is compared with itself.
Rows = list[Any]

_SHORT_NAMES = {
    "chebyshev": "chebychev cheby cheb ch",
    "cityblock": "cblock cb c",
    "correlation": "co",
    "cosine": "cos",
    "euclidean": "euclid eu e",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
    "jensenshannon": "js",
    "mahalanobis": "mahal mah",
    "minkowski": "mi m pnorm",
    "seuclidean": "se s",
    "sqeuclidean": "sqe sqeuclid",
}
_ALIASES = {alias: name for name, aliases in _SHORT_NAMES.items() for alias in aliases.split()}
_NUMBERS = "?bBhHiIlLqQefd"
_FEW_BITS, _FEW_CELLS = 48, 60_000  # up to which rows of bits are quicker as floats than packed
_TINY = 100_000
_MAX_WHITENED = 1e3  # standard deviations; further out, the rounding of whitened rows would show in close pairs


class Metric(NamedTuple):
    kernel: Kernel
    rows: Rows

    def bound(self) -> BoundKernel | None:
        """None if a cell isn't a finite number."""
        try:
            return BoundKernel.of(self.kernel, self.rows[0], self.rows[-1]).in_float64().checked()
        except (TypeError, ValueError):
            return None

    def distances(self, out: np.ndarray | None = None, is_condensed: bool = False) -> np.ndarray | None:
        x, y = self.rows[0], self.rows[-1]
        if (found := BoundKernel.quick(self.kernel, x, y, out, is_condensed)) is not None:
            return found
        bound = self.bound()
        return None if bound is None else bound.distances(out, is_condensed)


def on_engine(name: str, rows: Rows, options: dict[str, Any]) -> Metric | None:
    """The rows are 2-D arrays or sparse matrices of one width."""
    name = _ALIASES.get(name, name)
    types = _NUMBERS + "O" * (name in _OF_DIFFERENCES)  # objects hold long integers beside floats
    if name not in _BY_NAME or not all(each.dtype.char in types and all(each.shape) for each in rows):
        return None
    make, takes = _BY_NAME[name]
    if not options.keys() <= takes or (any(map(sparse.issparse, rows)) and name not in _TAKE_SPARSE):
        return None
    if options.get("w") is not None:
        if (w := _numbers(options["w"], rows[0].shape[1:])) is None or w.min() < 0 or not 1e-100 < w.max() < 1e100:
            return None
        w, rows = (w, rows) if w.all() else (w[w > 0], [each[:, w > 0] for each in rows])
        options = options | {"w": w}
    return make(rows, **options)


def _numbers(option: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    values = np.asarray(option)
    is_valid = values.shape == shape and values.dtype.char in _NUMBERS and np.isfinite(values).all()
    return values.astype(np.float64) if is_valid else None


def _floats(rows: Rows) -> Rows:
    return [each if sparse.issparse(each) else np.ascontiguousarray(each, np.float64) for each in rows]


def _plain(kind: Callable[..., Kernel], rows: Rows, **options: Any) -> Metric:
    return Metric(kind(**options), _floats(rows))


def _of_differences(kind: Callable[..., Kernel], rows: Rows, **options: Any) -> Metric:
    """Long integers stay integers, so that the engine can subtract them."""
    return Metric(kind(**options), [each if each.dtype == object else _exactly(each) for each in rows])


def _exactly(rows: Any) -> Any:
    (floats,) = _floats([rows])
    return unrounded(rows, floats) if rows.dtype.kind in "iu" else floats


def _minkowski(rows: Rows, p: Any = 2, w: np.ndarray | None = None) -> Metric | None:
    if not (isinstance(p, Real) and float(p) >= 0.01):
        return None
    special = {1: metrics.Cityblock, 2: metrics.Euclidean, math.inf: metrics.Chebyshev}
    return _of_differences(special.get(float(p)) or partial(metrics.Minkowski, p=float(p)), rows, w=w)


def _seuclidean(rows: Rows, V: Any = None) -> Metric | None:
    if V is None and sum(map(len, rows)) < 2:
        return None
    with np.errstate(all="ignore"):
        V = np.concatenate(rows, dtype=np.float64).var(axis=0, ddof=1) if V is None else V
    if (variances := _numbers(V, rows[0].shape[1:])) is None or not variances.min() > 1e-300:
        return None
    return _of_differences(metrics.Euclidean, rows, w=1 / variances)


def _mahalanobis(rows: Rows, VI: Any = None) -> Metric | None:
    """The Euclidean distance between rows that are moved near the origin, and multiplied by a root of VI."""
    rows, d = _floats(rows), rows[0].shape[1]
    n_pairs = len(rows[0]) * len(rows[-1])
    if 20 * n_pairs < d or (VI is None and sum(map(len, rows)) <= d):  # factoring VI would take longer than the pairs
        return None
    with np.errstate(all="ignore"):
        rows, given = [each - rows[0][len(rows[0]) // 2] for each in rows], rows
        if not all(np.isfinite(each).all() for each in rows):
            return None
        VI = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(given).T))) if VI is None else VI
    if (inverse := _numbers(VI, (d, d))) is None:
        return None
    with one_pool(d**3, core_nanoseconds=d**3):  # the pairs will take longer
        root, failure = lapack.dpotrf(inverse / 2 + inverse.T / 2)
    if failure:
        return None
    whitened = [Linear()(each, root) for each in rows]  # BLAS could round equal rows differently
    is_near = all(max(each.max(), -each.min()) < _MAX_WHITENED for each in whitened)
    return Metric(metrics.Euclidean(), whitened) if is_near else None


def _cosine(rows: Rows, w: np.ndarray | None = None, centers: bool = False) -> Metric:
    d, roots = rows[0].shape[1], None if w is None else np.sqrt(w)
    shares = None if not centers else np.full(d, 1 / d) if w is None else w / w.sum()
    units, zero_cells, zero_rows = zip(
        *(directions(each, shares, roots, get_num_threads) for each in rows), strict=True
    )
    return Metric(metrics.Chord(has_zero_cells=any(zero_cells), has_zero_rows=any(zero_rows)), list(units))


def _jensen_shannon(rows: Rows) -> Metric | None:
    are_distributions = all(each.min() >= 0 and each.any(axis=1).all() for each in rows)
    return _plain(metrics.JensenShannon, rows) if are_distributions else None


def _on_bits(name: str, rows: Rows, w: np.ndarray | None = None) -> Metric | None:
    d, n_rows, n_columns = rows[0].shape[1], len(rows[0]), len(rows[-1])
    if n_rows * n_columns * (d + 8) < _TINY:  # SciPy has the same counts before the engine would have started
        return None
    bits = [each.astype(bool, copy=False) for each in rows]
    # On other numbers, SciPy's dice is a formula of their products.
    if name == "dice" and not all(
        each is own or np.array_equal(each, own) for each, own in zip(rows, bits, strict=True)
    ):
        return None
    if w is None and d > _FEW_BITS and d * (n_rows + n_columns + n_rows * n_columns / 20) > _FEW_CELLS:
        return Metric(metrics.OnPackedBits(name), bits)
    return _plain(metrics.OnZerosAndOnes, bits, name=name, w=w)


def _hamming(rows: Rows, w: np.ndarray | None = None) -> Metric | None:
    are_bits = w is None and all(type(each) is np.ndarray and each.dtype == bool for each in rows)
    return _on_bits("hamming", rows) if are_bits else _of_differences(metrics.Hamming, rows, w=w)


#: What makes each metric, and the options that it takes.
_BY_NAME: dict[str, tuple[Callable[..., Metric | None], set[str]]] = {
    **{name: (partial(_on_bits, name), {"w"}) for name in metrics.ON_BITS},
    "braycurtis": (partial(_plain, metrics.BrayCurtis), {"w"}),
    "canberra": (partial(_plain, metrics.Canberra), {"w"}),
    "chebyshev": (partial(_of_differences, metrics.Chebyshev), {"w"}),
    "cityblock": (partial(_of_differences, metrics.Cityblock), {"w"}),
    "correlation": (partial(_cosine, centers=True), {"w"}),
    "cosine": (_cosine, {"w"}),
    "euclidean": (partial(_of_differences, metrics.Euclidean), {"w"}),
    "hamming": (_hamming, {"w"}),
    "jensenshannon": (_jensen_shannon, set()),
    "mahalanobis": (_mahalanobis, {"VI"}),
    "minkowski": (_minkowski, {"p", "w"}),
    "seuclidean": (_seuclidean, {"V"}),
    "sqeuclidean": (partial(_of_differences, metrics.SquaredEuclidean), {"w"}),
}
_OF_DIFFERENCES = "chebyshev", "cityblock", "euclidean", "hamming", "minkowski", "sqeuclidean"
_TAKE_SPARSE = "canberra", "chebyshev", "hamming", "minkowski", "sqeuclidean"
