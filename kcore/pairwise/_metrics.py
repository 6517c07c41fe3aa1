"""The metrics that run on the engine, by name. Each binds a kernel to X and Y."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore._kernel.parameters import check_flag
from kcore.kernels import metrics
from kcore.kernels.base import Kernel
from kcore.pairwise._arguments import read_pair, read_with_missing


def bind(kernel: Kernel, X: Any, Y: Any) -> BoundKernel:
    return BoundKernel.of(kernel, *read_pair(X, Y))


def euclidean(
    X: Any, Y: Any, *, Y_norm_squared: Any = None, squared: bool = False, X_norm_squared: Any = None
) -> BoundKernel:
    bound = bind(metrics.Euclidean(squared=squared), X, Y)
    for name, norms, n_rows in zip("XY", (X_norm_squared, Y_norm_squared), bound.shape, strict=True):
        if norms is not None and np.shape(norms) not in ((n_rows,), (n_rows, 1), (1, n_rows)):
            raise ValueError(
                f"Incompatible dimensions for {name}_norm_squared: it needs a number for each of the {n_rows} rows, "
                f"but its shape is {np.shape(norms)}"
            )
    return bound


def nan_euclidean(
    X: Any, Y: Any, *, squared: bool = False, missing_values: Any = np.nan, copy: bool = True
) -> BoundKernel:
    check_flag("squared", squared)
    check_flag("copy", copy)
    if not isinstance(missing_values, Real):
        raise TypeError(f"missing_values must be a number or NaN, not {missing_values!r}")
    is_nan = math.isnan(missing_values)
    x, y = read_with_missing(X, Y) if is_nan else _dense_rows(X, Y)
    missing = [np.isnan(each) if is_nan else each == missing_values for each in ([x] if x is y else [x, y])]
    filled = [
        np.where(is_missing, 0, each) if is_missing.any() else each
        for each, is_missing in zip((x, y), missing, strict=False)
    ]
    if x.shape[1] != y.shape[1] or not any(each.any() for each in missing):
        return bind(metrics.Euclidean(squared=squared), filled[0], filled[-1])
    dtype = np.result_type(x, y)
    cells = [np.stack([each, ~lacks], axis=2, dtype=dtype) for each, lacks in zip(filled, missing, strict=True)]
    rows = [each.reshape(len(each), 2 * x.shape[1]) for each in cells]
    return BoundKernel.of(metrics.MaskedEuclidean(squared=squared), rows[0], rows[-1])


def _dense_rows(X: Any, Y: Any) -> tuple[np.ndarray, np.ndarray]:
    rows = [sample.points().dense() for sample in dict.fromkeys(read_pair(X, Y)) if sample is not None]
    return rows[0], rows[-1]


def _in_float64(kernel: Kernel) -> Callable[[Any, Any], BoundKernel]:
    return lambda X, Y: bind(kernel, X, Y).in_float64()


#: From scikit-learn's names to functions of X, Y and the metric's own parameters.
OWN: dict[str, Callable[..., BoundKernel]] = {
    "euclidean": euclidean,
    "nan_euclidean": nan_euclidean,
    "manhattan": _in_float64(metrics.Manhattan()),
    "cosine": lambda X, Y: bind(metrics.CosineDistance(), X, Y),
    "haversine": _in_float64(metrics.Haversine()),
}
OWN |= {"l2": euclidean, "l1": OWN["manhattan"], "cityblock": OWN["manhattan"]}
