"""Each row's nearest row, under any metric."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph.ranking import ranking
from kcore._machine import require_memory
from kcore._run import nearest, pairs
from kcore._run.plan import Plan
from kcore.pairwise._by_name import Metric, check_metric, chunks, is_scipy_metric, on_engine, read_for
from kcore.pairwise._distances import distance_metrics

#: Names that only these functions take.
_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
#: scikit-learn's neighbour estimators pass a metric's own p along with its name.
_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "l1": 1, "cityblock": 1, "chebyshev": math.inf}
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
        The metric's parameters.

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
    metric, kwds = _metric_of(metric, metric_kwargs)
    x, y = _rows(X, Y, axis, metric)
    # With one sparse and one dense argument, a single pair takes as long as many pairs in a matrix.
    is_mixed = sparse.issparse(x) != sparse.issparse(y) and metric in distance_metrics()
    if is_mixed or not (plan := on_engine(x, y, metric, kwds)):
        return _by_chunks(x, y, metric, kwds)
    indices = _least(plan)
    plan = plan if metric in ("cosine", "nan_euclidean") else plan.in_float64()
    return indices[:, 0], pairs.at_columns(plan, indices, warns=not plan.graph.undefined)[0, :, 0]


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: Metric = "euclidean", metric_kwargs: dict[str, Any] | None = None
) -> np.ndarray:
    """For each row of X, find the index of the nearest row of Y. See `pairwise_distances_argmin_min`."""
    metric, kwds = _metric_of(metric, metric_kwargs)
    x, y = _rows(X, Y, axis, metric)
    plan = on_engine(x, y, metric, kwds)
    return _least(plan)[:, 0] if plan else _by_chunks(x, y, metric, kwds)[0]


def _metric_of(metric: Metric, metric_kwargs: dict[str, Any] | None) -> tuple[Metric, dict[str, Any]]:
    kwds = dict(metric_kwargs or {})
    if isinstance(metric, str):
        metric = _ALIASES.get(metric, metric)
        if metric in _POWERS and kwds.get("p") == _POWERS[metric]:
            del kwds["p"]
        if "w" in kwds and kwds["w"] is None:
            del kwds["w"]
        if metric == "minkowski" and not kwds.get("p", 2) > 0:
            raise ValueError(f"minkowski's p must be positive, not {kwds['p']}")
    check_metric(metric)
    return metric, kwds


def _rows(X: Any, Y: Any, axis: int, metric: Metric) -> tuple[Any, Any]:
    """The query rows, and the rows to search."""
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}")
    if metric == "precomputed" or Y is None:
        raise ValueError("X and Y must both be rows of numbers; for a precomputed matrix, use its argmin method")
    x, y = read_for(metric, X, Y)
    if not (y if axis else x).shape[0]:
        raise ValueError(f"{'Y' if axis else 'X'} has no rows, so none is nearest")
    return (x, y) if axis else (y, x)


def _least(plan: Plan) -> np.ndarray:
    return nearest.least(plan, ranking(plan.outputs[0]), 1, nearest.Among())


def _by_chunks(x: Any, y: Any, metric: Metric, kwds: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    if is_scipy_metric(metric):
        x, y = _dense(x, metric), _dense(y, metric)
    indices, values = [np.empty(0, np.int64)], []
    for _, chunk in chunks(x, y, metric, None, _CHUNK_MIB, kwds):
        indices.append(np.where(np.isnan(chunk), np.inf, chunk).argmin(axis=1))
        values.append(chunk[np.arange(len(chunk)), indices[-1]])
    return np.concatenate(indices), np.concatenate(values or [np.empty(0)])


def _dense(rows: Any, metric: Metric) -> Any:
    if not sparse.issparse(rows):
        return rows
    require_memory(8 * math.prod(rows.shape), f"Making the rows dense, for the metric {metric!r},", "Pass fewer rows.")
    return rows.toarray()
