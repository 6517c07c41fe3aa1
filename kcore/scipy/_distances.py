"""Distances between all pairs of rows, as in `scipy.spatial.distance`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import distance

from kcore._bound import BoundKernel
from kcore._prepare.overlap import check_no_overlap
from kcore._system import HAS_LONG_DOUBLE
from kcore.kernels.base import Kernel
from kcore.scipy._arrays import has_masked_cells
from kcore.scipy._metrics import Metric, on_engine


def cdist(
    XA: Any, XB: Any, metric: str | Kernel | Callable[..., float] = "euclidean", *, out: Any = None, **kwargs: Any
) -> np.ndarray:
    """Compute the distance between each row of XA and each row of XB, as `scipy.spatial.distance.cdist` does.

    Parameters
    ----------
    XA, XB : arrays or data frames
        The rows to compare. Columns are matched by position. With a kernel, they are any input that it takes.
    metric : str, Kernel or callable
        Any of SciPy's names; a kcore kernel, which stands for its `distance`; or a function of two rows, which is
        called for each pair.
    out : ndarray, optional
        Where to write the result: a C-contiguous array of float64.
    **kwargs : dict
        The metric's parameters, as in SciPy: the weights `w`, and `p`, `V` or `VI`.

    Returns
    -------
    ndarray of shape (len(XA), len(XB))
        The distances, in float64.

    Examples
    --------
    >>> cdist([[0, 0], [1, 1]], [[3, 4]], "cityblock", w=[1, 10])
    array([[43.],
           [32.]])
    """
    check_no_overlap(out, {"XA": XA, "XB": XB})
    if isinstance(metric, Kernel):
        bound = _of_kernel(metric, kwargs, XA, XB)
        return bound.distances(_checked(out, bound.shape))
    XA, XB = _as_array("XA", XA), _as_array("XB", XB)
    found = _by_name(metric, [XA, XB], kwargs)
    matrix = None if found is None else found.distances(_checked(out, (len(XA), len(XB))))
    return distance.cdist(XA, XB, metric, out=out, **kwargs) if matrix is None else matrix


def pdist(
    X: Any, metric: str | Kernel | Callable[..., float] = "euclidean", *, out: Any = None, **kwargs: Any
) -> np.ndarray:
    """Compute the distances between all pairs of rows of X, as `scipy.spatial.distance.pdist` does.

    The square matrix is never stored. The parameters are those of `cdist`.

    Returns
    -------
    ndarray of shape (len(X) * (len(X) - 1) // 2,)
        The condensed vector that `scipy.cluster.hierarchy.linkage` takes, in float64: the distances from the first row
        to all later ones, then those from the second row, and so on.

    Examples
    --------
    >>> import kcore as kc
    >>> pdist({"age": [20, 20, 60], "city": ["Oslo", "Lima", "Lima"]}, kc.Gower()).round(3)
    array([1.   , 1.414, 1.   ])
    """
    check_no_overlap(out, {"X": X})
    if isinstance(metric, Kernel):
        bound = _of_kernel(metric, kwargs, X, None)
        return bound.distances(_checked(out, _condensed_shape(bound.shape[0])), is_condensed=True)
    found = _by_name(metric, [X := _as_array("X", X)], kwargs)
    vector = None if found is None else found.distances(_checked(out, _condensed_shape(len(X))), is_condensed=True)
    return distance.pdist(X, metric, out=out, **kwargs) if vector is None else vector


def _condensed_shape(n_rows: int) -> tuple[int]:
    return (n_rows * (n_rows - 1) // 2,)


def _of_kernel(kernel: Kernel, options: dict[str, Any], X: Any, Y: Any) -> BoundKernel:
    if options:
        raise TypeError(f"a kernel holds its own parameters; set {list(options)} on {kernel!r} instead")
    return BoundKernel.of(kernel, X, Y).in_float64().as_metric()


def _as_array(name: str, data: Any) -> np.ndarray:
    if type(data) is np.ndarray:
        # On Windows, SciPy takes NumPy's longdouble for a wider type than it is, and overruns its arrays.
        return data if HAS_LONG_DOUBLE or data.dtype.char != "g" else data.astype(np.float64)
    if has_masked_cells(data):
        raise ValueError(
            f"{name} has masked cells. Drop or fill them in, or pass Gower as the metric, which allows them."
        )
    if sparse.issparse(data):
        raise ValueError(
            f"{name} must be a 2-dimensional array, not a sparse matrix. Pass a kernel as the metric, such as Linear() "
            "for Euclidean distances, or use kcore.pairwise.pairwise_distances."
        )
    return _as_array(name, np.asarray(data))


def _by_name(metric: Any, rows: list[np.ndarray], options: dict[str, Any]) -> Metric | None:
    are_alike = rows[0].ndim == 2 and rows[0].shape[1:] == rows[-1].shape[1:]
    return on_engine(metric.lower(), rows, options) if are_alike and isinstance(metric, str) else None


def _checked(out: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if out is None:
        return None
    if not isinstance(out, np.ndarray) or np.ma.isMaskedArray(out):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype != np.float64:
        raise ValueError(f"out must have shape {shape} and dtype float64, not shape {out.shape} and dtype {out.dtype}")
    if not out.flags.carray:
        raise ValueError("out must be C-contiguous, aligned and writable")
    return out
