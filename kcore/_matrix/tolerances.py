"""How small an eigenvalue must be to count as rounding error.

Errors of relative size e in the entries move no eigenvalue by more than e times the largest absolute row
sum. The usual bound, n eps lambda_max, has an extra factor of n, and in float32 would accept almost any matrix.
"""

from typing import Any

import numpy as np

from kcore._kernel.parameters import NON_NEGATIVE, check_number

_EPS = float(np.finfo(np.float64).eps)


def entry_error(dtype: np.dtype) -> float:
    """The relative error that an entry may carry: the accuracy that the kernels promise."""
    return 1e-5 if dtype == np.float32 else 1e-12


def row_sum_norm(K: Any) -> float:
    """max_i sum_j |K_ij|, which bounds every eigenvalue in size."""
    return float(abs(K).sum(axis=1).max(initial=0.0))


def verdict_tolerance(K: Any, dtype: np.dtype, tol: float | None = None) -> float:
    """How far below zero an eigenvalue of a PSD matrix may come out: the caller's `tol`, if given."""
    if tol is None:
        return max(entry_error(dtype), K.shape[0] * _EPS) * row_sum_norm(K)
    check_number("tol", tol, NON_NEGATIVE)
    return float(tol)


def noise_floor(K: Any, dtype: np.dtype) -> float:
    """The size below which an eigenvalue is dropped. It is below a check's tolerance, as dropping loses information."""
    return 2 * (float(np.finfo(dtype).eps) + K.shape[0] * _EPS) * row_sum_norm(K)
