"""The distance functions that take any metric: the whole matrix, and its chunks."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import distance

from kcore._bound import BoundKernel
from kcore._kernel.parameters import NON_NEGATIVE, check_number
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.pairwise import _metrics as metrics
from kcore.pairwise._arguments import (
    as_floats,
    for_differences,
    pair_by_pair,
    precomputed,
    read_with_missing,
    setting,
    threads_for,
)
from kcore.pairwise._distances import distance_metrics
from kcore.scipy import _metrics as scipy_metrics

Metric = str | Callable[..., float]

_ON_BITS = "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"
_OF_DIFFERENCES = "euclidean", "l2", "sqeuclidean", "manhattan", "l1", "cityblock", "chebyshev", "hamming", "minkowski"
_ON_NUMBERS: tuple[str, ...] = (
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "hamming",
    "mahalanobis",
    "matching",
)
_ON_NUMBERS += "minkowski", "seuclidean", "sqeuclidean"


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Metric = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Any:
    """Compute the distance between each row of X and each row of Y.

    Parameters
    ----------
    X, Y : arrays, data frames or sparse matrices
        The rows to compare. Without Y, X is compared with itself.
    metric : str or callable
        A name from `distance_metrics`; one of SciPy's, which need dense rows; or a function of two rows, which is
        called for each pair. "precomputed" returns X.
    n_jobs : int, optional
        As in `pairwise_kernels`.
    ensure_all_finite : bool or "allow-nan"
        Whether to refuse NaN and infinity; "allow-nan" refuses only infinity. It applies to "precomputed", SciPy's
        metrics and callables.
    **kwds : dict
        The metric's parameters.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
        The distances. A sparse precomputed matrix stays sparse.
    """
    check_metric(metric)
    if ensure_all_finite not in (True, False, "allow-nan"):
        raise ValueError(f"ensure_all_finite must be True, False or 'allow-nan', not {ensure_all_finite!r}")
    with threads_for(n_jobs):
        if callable(metric):
            return pair_by_pair(metric, *_for_function(X, Y, ensure_all_finite), kwds)
        if metric == "precomputed":
            return _precomputed_distances(X, Y, ensure_all_finite)
        if function := distance_metrics().get(metric):
            return function(X, Y, **kwds)
        _require_dense(X, Y, metric)
        x, y = read_for(metric, X, Y, ensure_all_finite)
        kwds = _with_statistics(x, y, metric, kwds)
        found = scipy_metrics.on_engine(metric, _given(x, y), kwds)
        if (matrix := None if found is None else found.distances()) is not None:
            if x is y:
                np.fill_diagonal(matrix, 0)
            return matrix
        if metric in _OF_DIFFERENCES and ensure_all_finite is True:  # SciPy would round long integers in silence
            x, y = as_floats(x, y)
        if x is y and len(x):
            return distance.squareform(distance.pdist(x, metric, **kwds))
        return distance.cdist(x, y, metric, **kwds)


def check_metric(metric: Metric) -> None:
    if isinstance(metric, Kernel):
        raise TypeError(f"{metric!r} is a kernel, not a metric. Use its methods distance and nearest.")
    names = [*distance_metrics(), *_ON_NUMBERS, *_ON_BITS]
    if not callable(metric) and metric not in names:
        raise ValueError(f"metric must be a callable or one of {sorted(names)}, not {metric!r}")


def is_scipy_metric(metric: Metric) -> bool:
    return not callable(metric) and metric not in distance_metrics()


def _require_dense(X: Any, Y: Any, metric: Metric) -> None:
    if is_scipy_metric(metric) and (sparse.issparse(X) or sparse.issparse(Y)):
        raise TypeError(f"the metric {metric!r} needs dense rows; those of distance_metrics() take sparse ones")


def _given(X: Any, Y: Any) -> list[Any]:
    return [X] if Y is None or Y is X else [X, Y]


def read_for(metric: Metric, X: Any, Y: Any, ensure_all_finite: bool | str = True) -> tuple[Any, Any]:
    """The rows as this metric takes them: as finite floats, as floats that may be NaN, or as booleans."""
    if metric in _OF_DIFFERENCES and ensure_all_finite is True:
        return for_differences(X, Y)
    given = _given(X, Y)
    are_bits = all(type(each) is np.ndarray and each.dtype == bool and each.ndim == 2 for each in given)
    if metric in _ON_BITS and are_bits and given[0].shape[1] == given[-1].shape[1] > 0:
        return given[0], given[-1]
    x, y = _read(X, Y, "allow-nan" if metric == "nan_euclidean" else ensure_all_finite)
    if metric not in _ON_BITS:
        return x, y
    if any((each if sparse.issparse(each) else np.asarray(each)).dtype != bool for each in _given(X, Y)):
        # scikit-learn's category is a UserWarning, and nobody can filter it before importing it.
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
        warn(f"Data was converted to boolean for metric {metric}: every cell but 0 counts as True", category)
    bits = [each != 0 for each in _given(x, y)]
    return bits[0], bits[-1]


def _read(X: Any, Y: Any, ensure_all_finite: bool | str) -> tuple[Any, Any]:
    if ensure_all_finite is True:
        return as_floats(X, Y)
    return read_with_missing(X, Y, takes_infinity=not ensure_all_finite)


def _for_function(X: Any, Y: Any, ensure_all_finite: bool | str) -> tuple[Any, Any]:
    """Check that floats are finite, and return X and Y unchanged for a callable metric."""
    for name, data in zip("XY", _given(X, Y), strict=False):
        cells = data.tocsr().data if sparse.issparse(data) else np.asarray(data)
        if not ensure_all_finite or cells.dtype.kind != "f":
            continue
        if np.isinf(cells).any() or (ensure_all_finite is True and np.isnan(cells).any()):
            raise ValueError(f"{name} has NaN or infinity. If the metric takes those, pass ensure_all_finite=False.")
    return X, Y


def _precomputed_distances(X: Any, Y: Any, ensure_all_finite: bool | str) -> Any:
    is_checked = ensure_all_finite is True or sparse.issparse(X)
    values = precomputed(X, Y, None if is_checked else _read(X, None, ensure_all_finite)[0])
    if ((values.data if sparse.issparse(values) else values) < 0).any():
        raise ValueError("a precomputed X must hold only non-negative values, since they are distances")
    return values


def on_engine(X: Any, Y: Any, metric: Metric, kwds: dict[str, Any]) -> BoundKernel | None:
    if callable(metric):
        return None
    if metric in metrics.OWN:
        if kwds and "euclidean" not in metric and metric != "l2":
            raise TypeError(f"the metric {metric!r} has no parameters, but got {list(kwds)}")
        return metrics.OWN[metric](X, Y, **kwds)
    found = scipy_metrics.on_engine(metric, _given(X, Y), _with_statistics(X, Y, metric, kwds))
    return found and found.bound()


def _with_statistics(x: Any, y: Any, metric: Metric, kwds: dict[str, Any]) -> dict[str, Any]:
    """Add the variances or inverse covariance that two metrics need. SciPy would estimate them anew for each chunk."""
    name = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric) if isinstance(metric, str) else None
    if name is None or name in kwds:
        return kwds
    if x is not y:
        raise ValueError(f"The {name!r} parameter is required for the {metric} metric, unless Y is left out")
    return kwds | {name: x.var(axis=0, ddof=1) if name == "V" else np.linalg.inv(np.atleast_2d(np.cov(x.T))).T}


def pairwise_distances_chunked(
    X: Any,
    Y: Any = None,
    *,
    reduce_func: Callable[[np.ndarray, int], Any] | None = None,
    metric: Metric = "euclidean",
    n_jobs: int | None = None,
    working_memory: float | None = None,
    **kwds: Any,
) -> Iterator[Any]:
    """Yield the matrix of `pairwise_distances` in chunks of rows, from top to bottom.

    Parameters
    ----------
    X, Y : arrays, data frames or sparse matrices
        The rows to compare. Without Y, X is compared with itself.
    reduce_func : callable, optional
        ``reduce_func(chunk, first_row)`` is yielded in place of each chunk. It returns None, a sequence with an item
        for each row of the chunk, or a tuple of such sequences.
    metric : str or callable
        As in `pairwise_distances`.
    n_jobs : int, optional
        As in `pairwise_kernels`.
    working_memory : float, optional
        The size of a chunk in MiB. A chunk has at least one row. The default is scikit-learn's setting, or 1,024.
    **kwds : dict
        The metric's parameters.

    Yields
    ------
    ndarray or object
        Each chunk of distances, or what `reduce_func` returns for it.
    """
    check_metric(metric)
    working_memory = setting("working_memory", 1024) if working_memory is None else working_memory
    check_number("working_memory", working_memory, NON_NEGATIVE)
    for top, chunk in chunks(X, Y, metric, n_jobs, working_memory, kwds):
        yield chunk if reduce_func is None else _checked_reduction(reduce_func(chunk, top), chunk.shape[0])


def chunks(
    X: Any, Y: Any, metric: Metric, n_jobs: int | None, mebibytes: float, kwds: dict[str, Any]
) -> Iterator[tuple[int, Any]]:
    if metric == "precomputed":
        yield 0, pairwise_distances(X, Y, metric, **kwds)
        return
    _require_dense(X, Y, metric)
    if callable(metric):
        given = [data.tocsr() if sparse.issparse(data) else np.asarray(data) for data in _given(X, Y)]
        x, y = given[0], given[-1]
    else:  # read all rows at once, so that an error gives the row's number in X rather than in its chunk
        x, y = read_for(metric, X, Y, kwds.get("ensure_all_finite", True) if is_scipy_metric(metric) else True)
    kwds, height = _with_statistics(x, y, metric, kwds), max(1, int(mebibytes * 2**20 / (8 * max(1, y.shape[0]))))
    for top in range(0, x.shape[0], height):
        rows, own = x if height >= x.shape[0] else x[top : top + height], dict(kwds)
        if own.get("X_norm_squared") is not None:
            own["X_norm_squared"] = np.ravel(own["X_norm_squared"])[top : top + height]
        yield top, pairwise_distances(rows, y, metric, n_jobs=n_jobs, **own)


def _checked_reduction(reduced: Any, n_rows: int) -> Any:
    parts = () if reduced is None else reduced if isinstance(reduced, tuple) else (reduced,)
    if any(isinstance(part, tuple) or not hasattr(part, "__iter__") for part in parts):
        raise TypeError(f"reduce_func returned {reduced!r}. Expected sequence(s) of length {n_rows}.")
    lengths = tuple(part.shape[0] if hasattr(part, "shape") else len(part) for part in parts)
    if set(lengths) - {n_rows}:
        found = lengths if isinstance(reduced, tuple) else lengths[0]
        raise ValueError(
            f"reduce_func's result has length {found}. It needs an item for each row of its input: {n_rows}."
        )
    return reduced
