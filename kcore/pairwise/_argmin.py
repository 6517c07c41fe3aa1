"""Each row's nearest row, under any metric."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._kernel.parameters import NON_NEGATIVE, check_number
from kcore._machine import require_memory
from kcore._prepare.sample import Sample
from kcore.pairwise import _cosine
from kcore.pairwise._arguments import read_pair, threads_for
from kcore.pairwise._by_name import Metric, check_metric, chunks, is_scipy_metric, on_engine, read_for
from kcore.pairwise._distances import distance_metrics

#: Names that only these functions take.
_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
#: scikit-learn's neighbour estimators pass a metric's own p along with its name.
_POWERS = {"euclidean": 2, "l2": 2, "sqeuclidean": 2, "manhattan": 1, "l1": 1, "cityblock": 1, "chebyshev": math.inf}
_CHUNK_MIB = 64


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: Metric = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of X, find the nearest row of Y and the distance to it, without storing the distance matrix.

    Ties go to the lower index, and a NaN distance loses to any other.

    Parameters
    ----------
    X, Y : arrays, data frames or sparse matrices
        The query rows, and the rows to search.
    axis : {1, 0}
        With 0, X and Y change places: the result has the nearest row of X for each row of Y.
    metric : str or callable
        As in `pairwise_distances`, except for "precomputed".
    metric_kwargs : dict, optional
        The metric's parameters. It may also hold `n_jobs` and `working_memory`, as in `pairwise_distances_chunked`.

    Returns
    -------
    indices : ndarray
        The index of each query's nearest row.
    distances : ndarray
        The distance to that row.

    Examples
    --------
    >>> pairwise_distances_argmin_min([[0], [9]], [[1], [7], [1]])
    (array([0, 1]), array([1., 2.]))
    """
    metric, kwds, n_jobs, mebibytes = _options(metric, metric_kwargs)
    with threads_for(n_jobs):
        x, y = _rows(X, Y, axis, metric)
        if not (bound := on_engine(x, y, metric, kwds)):
            return _by_chunks(x, y, metric, mebibytes, kwds)
        indices = _nearest(bound, metric)
        distances = bound.at_columns(indices[:, None], is_wide=metric not in ("cosine", "nan_euclidean"))[:, 0]
        return indices, _cosine.refined(bound, distances, indices) if metric == "cosine" else distances


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: Metric = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> np.ndarray:
    """For each row of X, find the index of the nearest row of Y. See `pairwise_distances_argmin_min`."""
    metric, kwds, n_jobs, mebibytes = _options(metric, metric_kwargs)
    with threads_for(n_jobs):
        x, y = _rows(X, Y, axis, metric)
        bound = on_engine(x, y, metric, kwds)
        return _nearest(bound, metric) if bound else _by_chunks(x, y, metric, mebibytes, kwds)[0]


def _options(metric: Metric, metric_kwargs: dict[str, Any] | None) -> tuple[Metric, dict[str, Any], int | None, float]:
    """The metric, its own parameters, `n_jobs` and the size of a chunk."""
    kwds = dict(metric_kwargs or {})
    n_jobs, mebibytes = kwds.pop("n_jobs", None), kwds.pop("working_memory", None)
    mebibytes = _CHUNK_MIB if mebibytes is None else mebibytes
    check_number("working_memory", mebibytes, NON_NEGATIVE)
    kwds.pop("ensure_all_finite", None)  # scikit-learn takes it, and checks the rows all the same
    if isinstance(metric, str):
        metric = _ALIASES.get(metric, metric)
        if metric in _POWERS and kwds.get("p") == _POWERS[metric]:
            del kwds["p"]
        if "w" in kwds and kwds["w"] is None:
            del kwds["w"]
        if metric not in ("euclidean", "l2"):  # scikit-learn takes the norms, which only save it time, with any metric
            kwds = {name: value for name, value in kwds.items() if name not in ("X_norm_squared", "Y_norm_squared")}
        if metric == "minkowski" and not kwds.get("p", 2) > 0:
            raise ValueError(f"minkowski's p must be positive, not {kwds['p']}")
    check_metric(metric)
    return metric, kwds, n_jobs, mebibytes


def _rows(X: Any, Y: Any, axis: int, metric: Metric) -> tuple[Any, Any]:
    """The query rows, and the rows to search."""
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}")
    if metric == "precomputed" or Y is None:
        raise ValueError("X and Y must both be rows of numbers; for a precomputed matrix, use its argmin method")
    x: Any
    y: Any
    if isinstance(metric, str) and metric in distance_metrics() and metric != "nan_euclidean":
        x, y = read_pair(X, Y)  # as samples, which the engine needn't read again
        y.matched_to(x)
    else:
        x, y = read_for(metric, X, Y)
    if not len(Sample.of("Y", y if axis else x)):
        raise ValueError(f"{'Y' if axis else 'X'} has no rows, so none is nearest")
    return (x, y) if axis else (y, x)


def _nearest(bound: BoundKernel, metric: Metric) -> np.ndarray:
    return _cosine.nearest(bound) if metric == "cosine" else bound.smallest(1)[1][:, 0]


def _by_chunks(x: Any, y: Any, metric: Metric, mebibytes: float, kwds: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    if is_scipy_metric(metric):
        x, y = _dense(x, metric), _dense(y, metric)
    indices, values = [np.empty(0, np.int64)], []
    for _, chunk in chunks(x, y, metric, None, mebibytes, kwds):
        indices.append(np.where(np.isnan(chunk), np.inf, chunk).argmin(axis=1))
        values.append(chunk[np.arange(len(chunk)), indices[-1]])
    return np.concatenate(indices), np.concatenate(values or [np.empty(0)])


def _dense(rows: Any, metric: Metric) -> Any:
    if not sparse.issparse(rows):
        return rows
    require_memory(8 * math.prod(rows.shape), f"Making the rows dense, for the metric {metric!r},", "Pass fewer rows.")
    return rows.toarray()
