"""The kernel functions."""

from collections.abc import Callable
from inspect import signature
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._kernel.parameters import AT_LEAST_ONE, NON_NEGATIVE, Number, check_flag
from kcore._prepare.libraries import is_instance
from kcore._prepare.sample import Sample
from kcore.kernels import metrics
from kcore.kernels.base import Kernel
from kcore.kernels.compact import Triangular, Truncated, Wendland
from kcore.kernels.dot_product import Linear, Polynomial, Tanh, unit_rows
from kcore.kernels.exponential import ANOVA, RBF
from kcore.kernels.radial import RationalQuadratic
from kcore.kernels.ratio import Canberra, Chi2
from kcore.pairwise._arguments import (
    as_floats,
    by_position,
    configured_csr,
    matrix_of,
    pair_by_pair,
    precomputed,
    read_pair,
    rows_of,
    threads_for,
)


class _rbf_kernel(RBF):
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _laplacian_kernel(RBF):
    """This subclass exists so that error messages name the function."""


class _sigmoid_kernel(Tanh):
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _polynomial_kernel(Polynomial):
    degree = Number(AT_LEAST_ONE, default=3)
    gamma = Number(NON_NEGATIVE, default=None, is_learned=True)


class _poly(_polynomial_kernel):
    """By its name, scikit-learn's kernel takes a degree below 1 too."""

    degree = Number(NON_NEGATIVE, default=3)


def _scalar(gamma: Any) -> Any:
    """scikit-learn also takes gamma as an array of one element."""
    if isinstance(gamma, np.ndarray) and gamma.size != 1:
        raise ValueError(f"gamma must be one number, not {gamma.size}; the class RBF takes one per feature")
    return gamma.item() if isinstance(gamma, np.ndarray) else gamma


def _stays_sparse(X: Any, Y: Any, dense_output: bool) -> bool:
    check_flag("dense_output", dense_output)
    return not dense_output and sparse.issparse(X) and (Y is None or sparse.issparse(Y))


def linear_kernel(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """Compute the dot products `x.y`. With ``dense_output=False``, two sparse inputs give a sparse result."""
    if not _stays_sparse(X, Y, dense_output):
        return matrix_of(Linear(), X, Y)
    x, y = as_floats(X, Y)
    product = x @ y.T
    return sparse.csr_matrix(product) if sparse.isspmatrix(X) else product


def cosine_similarity(X: Any, Y: Any = None, dense_output: bool = True) -> Any:
    """Compute `x.y / (|x| |y|)`, or 0 for a row of zeros. `dense_output` is as in `linear_kernel`."""
    if not _stays_sparse(X, Y, dense_output):
        return matrix_of(metrics.Cosine(), X, Y)
    x, y = (unit_rows(Sample("X", each).points()).values for each in as_floats(X, Y))
    product = x @ y.T
    product.data.clip(-1, 1, out=product.data)
    return configured_csr(product)


def polynomial_kernel(
    X: Any, Y: Any = None, degree: float = 3, gamma: float | None = None, coef0: float = 1
) -> np.ndarray:
    """Compute `(gamma x.y + coef0)^degree`. The degree may be fractional. The default gamma is 1 / n_features."""
    return matrix_of(_polynomial_kernel(degree, gamma=_scalar(gamma), coef0=coef0), X, Y)


def sigmoid_kernel(X: Any, Y: Any = None, gamma: float | None = None, coef0: float = 1) -> np.ndarray:
    """Compute `tanh(gamma x.y + coef0)`. The default gamma is 1 / n_features."""
    return matrix_of(_sigmoid_kernel(_scalar(gamma), coef0=coef0), X, Y)


def rbf_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """Compute `exp(-gamma |x - y|^2)`. The default gamma is 1 / n_features."""
    return matrix_of(_rbf_kernel(_scalar(gamma)), X, Y)


def laplacian_kernel(X: Any, Y: Any = None, gamma: float | None = None) -> np.ndarray:
    """Compute `exp(-gamma sum_i |x_i - y_i|)`, always in float64. The default gamma is 1 / n_features."""
    kernel = _laplacian_kernel(_scalar(gamma), beta=1)
    if isinstance(X, np.ndarray) and X.dtype == np.float64:
        return matrix_of(kernel, X, Y)
    return BoundKernel.of(kernel, *read_pair(X, Y)).in_float64().dense()


def chi2_kernel(X: Any, Y: Any = None, gamma: float = 1.0) -> np.ndarray:
    """Compute `exp(-gamma sum_i (x_i - y_i)^2 / (x_i + y_i))`, for non-negative input."""
    return matrix_of(Chi2(_scalar(gamma)), X, Y)


def additive_chi2_kernel(X: Any, Y: Any = None) -> np.ndarray:
    """Compute `-sum_i (x_i - y_i)^2 / (x_i + y_i)`, for non-negative input.

    This kernel is only conditionally positive definite.
    """
    return matrix_of(metrics.additive_chi2_kernel(), X, Y)


def anova_kernel(X: Any, Y: Any = None, gamma: Any = None, degree: int = 1) -> np.ndarray:
    """Compute the matrix of `kcore.ANOVA`."""
    return matrix_of(ANOVA(gamma, degree=degree), X, Y)


def canberra_kernel(X: Any, Y: Any = None, gamma: Any = 1) -> np.ndarray:
    """Compute the matrix of `kcore.Canberra`."""
    return matrix_of(Canberra(gamma), X, Y)


def rational_quadratic_kernel(X: Any, Y: Any = None, a: float = 1, alpha: float = 1, beta: float = 2) -> np.ndarray:
    """Compute the matrix of `kcore.RationalQuadratic`."""
    return matrix_of(RationalQuadratic(a=a, alpha=alpha, beta=beta), X, Y)


def _compact_matrix(kernel: Kernel, X: Any, Y: Any, dense_output: bool) -> Any:
    bound = BoundKernel.of(kernel, *read_pair(X, Y))
    return bound.dense() if dense_output else bound.sparse()


def triangular_kernel(X: Any, Y: Any = None, radius: Any = 1, dense_output: bool = False) -> Any:
    """Compute the matrix of `kcore.Triangular`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Triangular(radius), X, Y, dense_output)


def truncated_kernel(X: Any, Y: Any = None, radius: Any = 1, dense_output: bool = False) -> Any:
    """Compute the matrix of `kcore.Truncated`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Truncated(radius), X, Y, dense_output)


def wendland_kernel(
    X: Any, Y: Any = None, radius: Any = 1, order: int = 1, dim: int | None = None, dense_output: bool = False
) -> Any:
    """Compute the matrix of `kcore.Wendland`, as CSR unless ``dense_output=True``."""
    return _compact_matrix(Wendland(radius, order=order, dim=dim), X, Y, dense_output)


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
    """Return a dict from the names that `pairwise_kernels` accepts to their functions. The names are scikit-learn's."""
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
    """Compute the kernel between each row of X and each row of Y.

    Parameters
    ----------
    X, Y : arrays, data frames or sparse matrices
        The rows to compare. Without Y, X is compared with itself.
    metric : str or callable
        A name from `kernel_metrics`; "precomputed", which returns X; a kcore or Gaussian-process kernel; or a
        function of two rows, which is called for each pair. As in scikit-learn, a kernel object is called as
        `metric(X, X)` if Y is None, so a white noise term adds nothing.
    filter_params : bool
        Whether to drop the `kwds` that the named metric doesn't take.
    n_jobs : int, optional
        The maximum number of threads to use, with -1 for all and -2 for all but one. The default is
        `kcore.get_num_threads`.
    **kwds : dict
        The metric's parameters.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
        The kernel matrix. It is sparse if a sparse matrix is precomputed, or if `dense_output=False` asks for that.
    """
    with threads_for(n_jobs):
        if isinstance(metric, Kernel):
            if kwds:
                raise TypeError(f"a kernel holds its own parameters; set {list(kwds)} on {metric!r} instead")
            return matrix_of(metric, X, X if Y is None else Y, by_position)
        if callable(metric):
            if not is_instance(metric, "sklearn.gaussian_process.kernels", "Kernel"):
                return pair_by_pair(metric, X, Y, kwds)
            x, y = (data if sparse.issparse(data) else rows_of(data) for data in (X, X if Y is None else Y))
            # A Gaussian-process kernel, which gives a gradient only without Y.
            return metric(x, None if Y is None and kwds.get("eval_gradient") else y, **kwds)
        if metric == "precomputed":
            return precomputed(X, Y)
        if metric not in _METRICS:
            raise ValueError(f"metric must be a callable, 'precomputed' or one of {list(_METRICS)}, not {metric!r}")
        if filter_params:
            taken = signature(_METRICS[metric]).parameters.keys() - {"dense_output"}
            kwds = {name: value for name, value in kwds.items() if name in taken}
        if _METRICS[metric] is polynomial_kernel and isinstance(degree := kwds.get("degree"), Real) and degree < 1:
            return matrix_of(_poly(**kwds | {"gamma": _scalar(kwds.get("gamma"))}), X, Y)
        return _METRICS[metric](X, Y, **kwds)
