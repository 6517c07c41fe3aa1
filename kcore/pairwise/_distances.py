"""The distance functions, one for each metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore.kernels.base import Kernel
from kcore.kernels.metrics import Euclidean, HalfSquaredChord, Manhattan
from kcore.pairwise import _cosine
from kcore.pairwise import _metrics as metrics
from kcore.pairwise._arguments import as_floats, rows_of


def euclidean_distances(
    X: Any, Y: Any = None, *, Y_norm_squared: Any = None, squared: bool = False, X_norm_squared: Any = None
) -> np.ndarray:
    """Compute the Euclidean distances `|x - y|`, or their squares if `squared` is true.

    The result keeps its relative accuracy for close rows, and for rows far from the origin. `X_norm_squared` and
    `Y_norm_squared` are only checked for their shape, because distances computed from them would suffer from
    cancellation.

    Examples
    --------
    >>> euclidean_distances([[1.7e9, 0]], [[1.7e9 + 3, 4]])
    array([[5.]])
    """
    is_plain = X_norm_squared is None and Y_norm_squared is None
    if is_plain and (matrix := BoundKernel.quick(Euclidean(squared=squared), X, Y)) is not None:
        return matrix
    options = {"Y_norm_squared": Y_norm_squared, "squared": squared, "X_norm_squared": X_norm_squared}
    return metrics.euclidean(X, Y, **options).distances()


def nan_euclidean_distances(
    X: Any, Y: Any = None, *, squared: bool = False, missing_values: Any = np.nan, copy: bool = True
) -> np.ndarray:
    """Compute Euclidean distances between rows with missing values, which are the cells equal to `missing_values`.

    Each pair uses the features that both rows have, and its squared distance is scaled up to the full number of
    features. The distance is NaN for two rows that share no feature. With `squared`, the squares are returned. The
    input is never changed, whatever `copy` is.
    """
    return metrics.nan_euclidean(X, Y, squared=squared, missing_values=missing_values, copy=copy).distances()


def manhattan_distances(X: Any, Y: Any = None) -> np.ndarray:
    """Compute the Manhattan distances `sum_i |x_i - y_i|`, always in float64."""
    is_double = getattr(X, "dtype", None) == np.float64
    matrix = BoundKernel.quick(Manhattan(), X, Y) if is_double else None
    return metrics.OWN["manhattan"](X, Y).distances() if matrix is None else matrix


def cosine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """Compute 1 minus `cosine_similarity`, without cancellation between rows that are nearly parallel.

    If Y is left out or is X, the diagonal is 0.
    """
    return _cosine.matrix(metrics.OWN["cosine"](X, Y))


def haversine_distances(X: Any, Y: Any = None) -> np.ndarray:
    """Compute the great-circle angles between points on a sphere, always in float64.

    The two columns are latitude and longitude, in radians.
    """
    return metrics.OWN["haversine"](X, Y).distances()


def paired_euclidean_distances(X: Any, Y: Any) -> np.ndarray:
    """Compute the Euclidean distance from each row of X to the same row of Y."""
    return _paired(Euclidean(), X, Y).diagonal()


def paired_manhattan_distances(X: Any, Y: Any) -> np.ndarray:
    """Compute the Manhattan distance from each row of X to the same row of Y."""
    return _paired(Manhattan(), X, Y).diagonal()


def paired_cosine_distances(X: Any, Y: Any) -> np.ndarray:
    """Compute the cosine distance from each row of X to the same row of Y.

    It is half the squared Euclidean distance between the two rows, after scaling both to length 1.
    """
    bound = _paired(HalfSquaredChord(), X, Y)
    distances = bound.diagonal()
    return _cosine.refined(bound, distances, np.arange(len(distances))) if bound.dtype == np.float32 else distances


def _paired(metric: Kernel, X: Any, Y: Any) -> BoundKernel:
    bound = metrics.bind(metric, X, _required(Y))
    _require_same_rows(*bound.shape)
    return bound


def _required(Y: Any) -> Any:
    if Y is None:
        raise TypeError("paired distances need Y, with a row for each row of X")
    return Y


def _require_same_rows(n_x: int, n_y: int) -> None:
    if n_x != n_y:
        raise ValueError(f"paired distances need as many rows in X as in Y, not {n_x} and {n_y}")


_PAIRED = {
    "cosine": paired_cosine_distances,
    "euclidean": paired_euclidean_distances,
    "l2": paired_euclidean_distances,
    "l1": paired_manhattan_distances,
    "manhattan": paired_manhattan_distances,
    "cityblock": paired_manhattan_distances,
}


def paired_distances(X: Any, Y: Any, *, metric: str | Callable[..., float] = "euclidean", **kwds: Any) -> np.ndarray:
    """Compute the distance from each row of X to the same row of Y.

    The metric is "euclidean", "l2", "manhattan", "cityblock", "l1", "cosine", or a function of two rows. As in
    scikit-learn, `kwds` are ignored.
    """
    if not callable(metric):
        if metric not in _PAIRED:
            raise ValueError(f"metric must be a callable or one of {list(_PAIRED)}, not {metric!r}")
        return _PAIRED[metric](X, Y)
    x, y = map(rows_of, as_floats(X, _required(Y)))
    _require_same_rows(len(x), len(y))
    return np.array(list(map(metric, x, y)), np.float64).reshape(len(x))


_BY_NAME: dict[str, Callable[..., np.ndarray] | None] = {
    "cityblock": manhattan_distances,
    "cosine": cosine_distances,
    "euclidean": euclidean_distances,
    "haversine": haversine_distances,
    "l2": euclidean_distances,
    "l1": manhattan_distances,
    "manhattan": manhattan_distances,
    "precomputed": None,
    "nan_euclidean": nan_euclidean_distances,
}


def distance_metrics() -> dict[str, Callable[..., np.ndarray] | None]:
    """Return a dict from metric names to functions, with the same names as in scikit-learn.

    `pairwise_distances` accepts these names, and also those of SciPy's metrics.
    """
    return _BY_NAME
