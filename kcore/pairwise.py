"""The kernel functions of ``sklearn.metrics.pairwise``, with its signatures, defaults and values, and more.

Changing the import is the whole migration. Here scikit-learn's rules hold for parameter ranges, dtypes and
sparse results, and columns are matched by position.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.encodings import SAMPLE
from kcore._graph.graph import Graph
from kcore._graph.nodes import Decision, Node
from kcore._graph.terms import CHI2, DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.base import Kernel
from kcore._kernel.calls import Call
from kcore._kernel.compiler import Compiler
from kcore._kernel.inputs import points_of
from kcore._kernel.parameters import AT_LEAST_ONE, NON_NEGATIVE, Number, check_flag
from kcore._prepare.numbers import is_number
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.tables import Frame, Table, as_table
from kcore._run import csr, dense, pairs
from kcore._run.plan import Plan
from kcore._threads import MAX_THREADS, get_num_threads, threads
from kcore._warnings import warn
from kcore.kernels.compact import Triangular, Truncated, Wendland
from kcore.kernels.dot_product import Linear, Polynomial, Tanh
from kcore.kernels.exponential import ANOVA, RBF
from kcore.kernels.radial import RationalQuadratic
from kcore.kernels.ratio import AdditiveChi2, Canberra, Chi2, sum_of_fractions

__all__ = [
    "additive_chi2_kernel",
    "anova_kernel",
    "canberra_kernel",
    "chi2_kernel",
    "cosine_similarity",
    "kernel_metrics",
    "laplacian_kernel",
    "linear_kernel",
    "pairwise_kernels",
    "polynomial_kernel",
    "rational_quadratic_kernel",
    "rbf_kernel",
    "sigmoid_kernel",
    "triangular_kernel",
    "truncated_kernel",
    "wendland_kernel",
]

_FIT_IN_FLOAT32 = {"float32", "float16", "bool", "boolean", "int8", "int16", "uint8", "uint16"}


class _rbf_kernel(RBF):
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _laplacian_kernel(RBF):
    """Only so that errors name the function."""


class _sigmoid_kernel(Tanh):
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _polynomial_kernel(Polynomial):
    degree = Number(AT_LEAST_ONE, default=3)
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _additive_chi2_kernel(AdditiveChi2):
    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(sum_of_fractions(vectors, CHI2), -1)


class _cosine_similarity(Linear):
    def _formula(self, vectors: Vectors) -> Node:
        dots = vectors.leaf(DOT).keep_small_values()
        usual = precision.SINGLE if vectors.is_single and not vectors.is_sparse else precision.DOUBLE
        plain = ops.multiply_within(dots, vectors.through(_inverse_norms, usual).leaf(DOT), -1, 1)
        # Extreme values then need no wider type.
        of_units = ops.clip(vectors.encoded(_unit_rows).leaf(DOT), -1, 1)
        reads = vectors.x, vectors.y
        return Decision(lambda pair, x, y, plain: of_units if dots.precision_on(x, y) > usual else None, plain, reads)


_SQUARED_NORMS = Graph([Vectors(SAMPLE, SAMPLE).leaf(DOT)])


def _inverse_norms(points: Points, level: int) -> Points:
    """As a column, with 0 for a row of zeros."""
    side = Side(Sample("the rows", points.values))
    side.values[SAMPLE] = points
    norms = np.sqrt(pairs.diagonal(Plan(_SQUARED_NORMS, Pair.along(side), precision.DTYPES[level])).T)
    return Points(np.divide(1, norms, out=norms, where=norms > 0))


def _unit_rows(values: Any) -> Any:
    """Each row over its norm, or zero. Dividing by the largest entry first keeps the squares in range."""
    if not sparse.issparse(values):
        peaks = np.abs(values).max(axis=1, keepdims=True)
        scaled = values / np.where(peaks > 0, peaks, 1)
        scaled /= np.sqrt(np.einsum("ij,ij->i", scaled, scaled, dtype=np.float64)).clip(min=1)[:, None]
        return scaled
    counts = np.diff(values.indptr)
    peaks = abs(values).max(axis=1).toarray()
    data = values.data / np.repeat(np.where(peaks > 0, peaks, 1), counts)
    squares = np.bincount(np.repeat(np.arange(len(counts)), counts), data * data, len(counts))
    data /= np.repeat(np.sqrt(squares).clip(min=1), counts)
    return sparse.csr_array((data, values.indices, values.indptr), values.shape)


def _by_position(X: Any, Y: Any) -> Pair:
    pair = Pair.of(X, Y)
    x, y = pair.x.sample, pair.y.sample
    if x is y or x.table is None or y.table is None or x.labels == y.labels:
        return pair
    _warn_if_reordered(x.table, y.table)
    return Pair.of(x.points().values, y.points().values)


def _warn_if_reordered(x: Table, y: Table) -> None:
    if x.keys() == y.keys() and list(x) != list(y):
        warn(
            "X and Y have the same column names in another order, but these functions match columns by position, "
            "as scikit-learn does. Reorder Y, or use a kernel class, which matches them by name."
        )


def _pair(X: Any, Y: Any) -> Pair:
    """The arguments as scikit-learn reads them."""
    x, x_frame = _array_if_unusual(X)
    y, y_frame = (x, x_frame) if Y is X else _array_if_unusual(Y)
    if x_frame and y_frame and not (x is x_frame and y is y_frame):
        _warn_if_reordered(x_frame, y_frame)
    units = {str(data.dtype) for data in (x, y) if isinstance(data, np.ndarray) and data.dtype.kind in "Mm"}
    if len(units) > 1:
        raise ValueError(f"X and Y must count time in one unit, but they hold {' and '.join(sorted(units))}")
    return _by_position(_ticks(x), _ticks(y)) if units else _by_position(x, y)


def _array_if_unusual(data: Any) -> tuple[Any, Table | None]:
    """The data, and its columns if it is a frame.

    scikit-learn has NumPy convert a frame. That is done here too, for the frames that a kernel class reads otherwise.
    """
    if not (hasattr(data, "columns") and hasattr(data, "__array__")):
        return data, None
    try:
        frame = as_table("X", data)
    except ValueError:  # its names repeat
        return np.asarray(data), None
    if not isinstance(frame, Frame):
        return data, None
    types = frame.number_types or {str(column.dtype).lower() for column in frame.values()}
    is_coded = any(name.startswith(("categorical", "enum", "date", "duration")) for name in types)
    may_be_single = types <= _FIT_IN_FLOAT32 and (len(types) > 1 or not frame.number_types)
    if not (is_coded or may_be_single):
        return frame, frame
    array = np.asarray(data)
    has_other_cells = array.dtype == object and not all(map(is_number, array.flat))
    return frame if has_other_cells else array, frame  # the frame's error names the column


def _ticks(data: Any) -> Any:
    is_time = isinstance(data, np.ndarray) and data.dtype.kind in "Mm"
    return np.where(np.isnat(data), np.nan, data.astype(np.int64)) if is_time else data


def _matrix(kernel: Kernel, X: Any, Y: Any, read: Callable[[Any, Any], Pair] = _pair) -> np.ndarray:
    compiler = Compiler.of(kernel)
    matrix = compiler.on_plain_input(X, Y)
    return Call(compiler, read(X, Y)).matrix() if matrix is None else matrix


def _scalar(gamma: Any) -> Any:
    """scikit-learn also takes gamma as an array of one element."""
    if isinstance(gamma, np.ndarray) and gamma.size != 1:
        raise ValueError(f"gamma must be one number, not {gamma.size}; the class RBF takes one a feature")
    return gamma.item() if isinstance(gamma, np.ndarray) else gamma


def _stays_sparse(X: Any, Y: Any, dense_output: bool) -> bool:
    check_flag("dense_output", dense_output)
    return not dense_output and sparse.issparse(X) and (Y is None or sparse.issparse(Y))


def _sparse_rows(X: Any, Y: Any) -> list[Any]:
    x, y = (points.values for points in Pair.of(X, Y).read([points_of(SAMPLE)] * 2))
    return [each.astype(np.result_type(x.dtype, y.dtype), copy=False) for each in (x, y)]


def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """x.y. With ``dense_output=False``, two sparse inputs give a sparse result."""
    if not _stays_sparse(X, Y, dense_output):
        return _matrix(Linear(), X, Y)
    x, y = _sparse_rows(X, Y)
    product = x @ y.T
    return sparse.csr_matrix(product) if sparse.isspmatrix(X) else product


def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """x.y / (|x| |y|), or 0 for a row of zeros. ``dense_output`` is as in `linear_kernel`."""
    if not _stays_sparse(X, Y, dense_output):
        return _matrix(_cosine_similarity(), X, Y)
    x, y = map(_unit_rows, _sparse_rows(X, Y))
    product = x @ y.T
    product.data.clip(-1, 1, out=product.data)
    settings = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
    return product if settings.get("sparse_interface") == "sparray" else sparse.csr_matrix(product)


def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> np.ndarray:
    """(gamma x.y + coef0)^degree. The degree may be fractional."""
    return _matrix(_polynomial_kernel(degree, gamma=_scalar(gamma), coef0=coef0), X, Y)


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> np.ndarray:
    """tanh(gamma x.y + coef0)."""
    return _matrix(_sigmoid_kernel(_scalar(gamma), coef0=coef0), X, Y)


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """exp(-gamma |x - y|^2). The default gamma is 1 / n_features."""
    return _matrix(_rbf_kernel(_scalar(gamma)), X, Y)


def laplacian_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """exp(-gamma sum_i |x_i - y_i|), always in float64."""
    kernel = _laplacian_kernel(_scalar(gamma), beta=1)
    if isinstance(X, np.ndarray) and X.dtype == np.float64:
        return _matrix(kernel, X, Y)
    return dense.dense(Call(Compiler.of(kernel), _pair(X, Y)).plan().in_float64())


def chi2_kernel(X: Any, Y: Any = None, gamma: float = 1.0) -> np.ndarray:
    """exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i)), for non-negative input."""
    return _matrix(Chi2(_scalar(gamma)), X, Y)


def additive_chi2_kernel(X: Any, Y: Any = None) -> np.ndarray:
    """-sum_i (x_i - y_i)^2 / (x_i + y_i), for non-negative input. It is only conditionally positive definite."""
    return _matrix(_additive_chi2_kernel(), X, Y)


def anova_kernel(X: Any, Y: Any = None, gamma: Any = None, degree: int = 1) -> np.ndarray:
    """The matrix of `kcore.ANOVA`."""
    return _matrix(ANOVA(gamma, degree=degree), X, Y)


def canberra_kernel(X: Any, Y: Any = None, gamma: Any = 1) -> np.ndarray:
    """The matrix of `kcore.Canberra`."""
    return _matrix(Canberra(gamma), X, Y)


def rational_quadratic_kernel(X: Any, Y: Any = None, a: float = 1, alpha: float = 1, beta: float = 2) -> np.ndarray:
    """The matrix of `kcore.RationalQuadratic`."""
    return _matrix(RationalQuadratic(a=a, alpha=alpha, beta=beta), X, Y)


def _compact_matrix(kernel: Kernel, pair: Pair, dense_output: bool) -> Any:
    call = Call(Compiler.of(kernel), pair)
    return call.matrix() if dense_output else csr.csr(*call.for_sparse(None))


def triangular_kernel(X: Any, Y: Any = None, radius: Any = 1, dense_output: bool = False) -> Any:
    """The matrix of `kcore.Triangular`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Triangular(radius), _pair(X, Y), dense_output)


def truncated_kernel(X: Any, Y: Any = None, radius: Any = 1, dense_output: bool = False) -> Any:
    """The matrix of `kcore.Truncated`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Truncated(radius), _pair(X, Y), dense_output)


def wendland_kernel(
    X: Any, Y: Any = None, radius: Any = 1, order: int = 1, dim: int | None = None, dense_output: bool = False
) -> Any:
    """The matrix of `kcore.Wendland`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Wendland(radius, order=order, dim=dim), _pair(X, Y), dense_output)


_METRICS: dict[str, Callable[..., Any]] = {
    "additive_chi2": additive_chi2_kernel,
    "chi2": chi2_kernel,
    "linear": linear_kernel,
    "polynomial": polynomial_kernel,
    "poly": polynomial_kernel,
    "rbf": rbf_kernel,
    "laplacian": laplacian_kernel,
    "sigmoid": sigmoid_kernel,
    "cosine": cosine_similarity,
}


def kernel_metrics() -> dict[str, Callable[..., Any]]:
    """The functions that `pairwise_kernels` knows by name: the same names as in scikit-learn."""
    return _METRICS


def pairwise_kernels(
    X: Any,
    Y: Any = None,
    metric: str | Callable[..., Any] = "linear",
    *,
    filter_params: bool = False,
    n_jobs: int | None = None,
    **kwds: Any,
) -> Any:
    """The kernel matrix for a metric.

    Parameters
    ----------
    X, Y : arrays, data frames or sparse matrices
    metric : str or callable
        A name from `kernel_metrics`; "precomputed", which returns X; a kcore or Gaussian-process kernel; or a
        function of two rows, which is called for each pair. As in scikit-learn, a kernel is given X as Y too if that
        is None, so a white noise term adds nothing.
    filter_params : bool
        Whether to drop the `kwds` that the named metric doesn't take.
    n_jobs : int, optional
        The most threads to use, with -1 for all and -2 for all but one. The default is `kcore.get_num_threads`.
    **kwds
        The metric's parameters.
    """
    with nullcontext() if n_jobs is None else threads(_thread_count(n_jobs)):
        if isinstance(metric, Kernel):
            if kwds:
                raise TypeError(f"a kernel holds its own parameters; set {list(kwds)} on {metric!r} instead")
            return _matrix(metric, X, X if Y is None else Y, _by_position)
        if callable(metric):
            if not hasattr(metric, "clone_with_theta"):
                return _pair_by_pair(metric, X, Y, kwds)
            x, y = (data if sparse.issparse(data) else np.asarray(data) for data in (X, X if Y is None else Y))
            # A Gaussian-process kernel, which gives a gradient only without Y.
            return metric(x, None if Y is None and kwds.get("eval_gradient") else y, **kwds)
        if metric == "precomputed":
            return _precomputed(X, Y)
        if metric not in _METRICS:
            raise ValueError(f"metric must be a callable, 'precomputed' or one of {list(_METRICS)}, not {metric!r}")
        if filter_params:
            taken = signature(_METRICS[metric]).parameters.keys() - {"dense_output"}
            kwds = {name: value for name, value in kwds.items() if name in taken}
        return _METRICS[metric](X, Y, **kwds)


def _thread_count(n_jobs: int) -> int:
    return min(n_jobs, MAX_THREADS) if n_jobs >= 0 else max(1, get_num_threads() + 1 + n_jobs)


def _precomputed(X: Any, Y: Any) -> Any:
    pair = Pair.of(_array_if_unusual(X)[0], _array_if_unusual(Y)[0])
    values, n_indexed = pair.x.sample.points().values, len(pair.y.sample)
    if values.shape[1] != n_indexed:
        raise ValueError(f"a precomputed X needs a column for each of the {n_indexed} rows of Y, not {values.shape[1]}")
    return sparse.csr_matrix(values) if sparse.isspmatrix(X) else values


def _pair_by_pair(function: Callable[..., float], X: Any, Y: Any, kwds: dict[str, Any]) -> np.ndarray:
    """A function of two rows decides for itself what a row is: it may be a string, or hold NaN."""
    symmetric = Y is None or Y is X
    x, y = _rows(X), _rows(X if symmetric else Y)
    is_single = all(getattr(rows[0], "dtype", None) == np.float32 for rows in (x, y) if len(rows))
    matrix = np.empty((len(x), len(y)), np.float32 if is_single else np.float64)
    for i, j in np.ndindex(matrix.shape):
        matrix[i, j] = matrix[j, i] if symmetric and j < i else function(x[i], y[j], **kwds)
    return matrix


def _rows(data: Any) -> Any:
    if sparse.issparse(data):
        data = data.tocsr()
        return [data[[row]] for row in range(data.shape[0])]
    return np.asarray(data)
