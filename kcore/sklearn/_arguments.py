"""scikit-learn's ways to give a kernel, labels, weights and positional arguments, in kcore's terms."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d

from kcore._blas import serial_blas
from kcore._prepare.cells import is_missing
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.kernels.constant import Constant
from kcore.kernels.custom import Custom
from kcore.kernels.dot_product import Linear, Polynomial, Tanh
from kcore.kernels.exponential import RBF
from kcore.kernels.ratio import Chi2
from kcore.pairwise import pairwise_kernels

Constructor = TypeVar("Constructor", bound=Callable[..., None])

_ASYMMETRY = 1e-5  # float32's rounding errors are smaller


def kernel_named(name: str, gamma: float, degree: float, coef0: float) -> Kernel:
    """The kernel for one of scikit-learn's names. It uses public classes and functions only, so that it pickles."""
    if name == "linear":
        return Linear()
    if name in ("rbf", "laplacian", "chi2") and gamma == 0:
        return Constant(1)
    if name in ("rbf", "laplacian"):
        return RBF(gamma, beta=2 if name == "rbf" else 1)
    if name == "chi2":
        return Chi2(gamma)
    if name == "sigmoid":
        return Constant(math.tanh(coef0)) if gamma == 0 else Tanh(gamma, coef0=coef0)
    if name in ("cosine", "additive_chi2"):
        return kernel_of_metric(name, {})
    if gamma == 0 or degree == 0:
        return Constant(coef0**degree)
    if degree == int(degree):
        return Polynomial(int(degree), gamma=gamma, coef0=coef0)
    return kernel_of_metric(name, {"gamma": gamma, "degree": degree, "coef0": coef0})


def kernel_of_metric(metric: str | Callable[..., Any], parameters: dict[str, Any], objects: bool = False) -> Kernel:
    return Custom(partial(pairwise_kernels, metric=metric, **parameters), declared="psd", objects=objects)


def on_row_numbers(block: Callable[[np.ndarray, np.ndarray], Any], n_rows: int) -> tuple[Kernel, np.ndarray]:
    """A kernel and its input, whose matrix at some rows and columns is `block` of their numbers."""
    kernel = Custom(lambda i, j: block(i[:, 0].astype(np.intp), j[:, 0].astype(np.intp)), declared="psd")
    return kernel, np.arange(n_rows, dtype=np.float64)[:, None]


def symmetric(values: Any, ignores_diagonal: bool = False) -> Any:
    """The matrix, made symmetric if need be. One product from each side tests for symmetry without a copy."""
    rows = np.arange(values.shape[0])
    probe, is_read = np.cos(rows**2, dtype=values.dtype) / len(rows), np.ones(len(rows), bool)
    if ignores_diagonal:  # a probe for each bit of the rows' numbers, since any two rows differ in one
        has_bit = (rows[:, None] >> np.arange(len(rows).bit_length()) & 1).astype(bool)
        probe, is_read = probe[:, None] * has_bit, ~has_bit
    with serial_blas() if values.size > 9000 else nullcontext():  # its threads would hinder the core's
        right, left = is_read * (values @ probe), is_read * (values.T @ probe)
    if np.abs(right - left).max() <= _ASYMMETRY * np.abs(right).max():
        return values
    warn("The kernel matrix is not symmetric, so the fit uses the mean of it and its transpose.")
    mean = values / 2 + values.T / 2
    return mean if sparse.issparse(mean) else np.ascontiguousarray(mean)


def require_y(estimator: str, y: Any) -> None:
    """scikit-learn's checks expect these words."""
    if y is None:
        raise ValueError(f"{estimator} requires y to be passed, but the target y is None")


def read_labels(estimator: str, y: Any, n_rows: int) -> np.ndarray:
    require_y(estimator, y)
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"
    labels = y if is_plain else column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"y has {len(labels)} rows, but X has {n_rows}")
    if not is_plain:
        cells = np.array(y, object).ravel() if isinstance(y, list | tuple) else labels  # as text, NaN would be "nan"
        if np.ma.is_masked(y) or (cells.dtype == object and any(map(is_missing, cells))):
            raise ValueError("y has missing labels (NaN, None or masked cells); drop those rows")
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    return labels


def read_weights(sample_weight: Any, n_rows: int, drops_negative: bool = False) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight has masked cells; give such rows a weight of 0")
    weights = check_array(
        sample_weight, ensure_2d=False, ensure_non_negative=not drops_negative, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape {(n_rows,)}, not {weights.shape}")
    if not (weights > 0).any():
        problem = "zero or negative" if weights.any() else "zero"
        raise ValueError(f"sample_weight must contain at least one non-zero weight; all are {problem}")
    return np.maximum(weights, 0, dtype=np.float64)


def leading(name: str) -> Callable[[Constructor], Constructor]:
    """Let the first argument be either the kernel or, as in scikit-learn, `name`. Its type tells which is meant."""

    def decorate(constructor: Constructor) -> Constructor:
        @wraps(constructor)
        def either(self: Any, *args: Any, **kwargs: Any) -> None:
            if len(args) == 1 and name not in kwargs:
                could_be_kernel = args[0] is None or isinstance(args[0], str) or callable(args[0])
                if "kernel" in kwargs or not could_be_kernel:
                    return constructor(self, **kwargs, **{name: args[0]})
            constructor(self, *args, **kwargs)

        return cast(Constructor, either)

    return decorate
