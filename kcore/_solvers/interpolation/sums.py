"""The kernel's part of an interpolant at new points. Its terms cancel, so exact rows check any approximation."""

import math

import numpy as np

from kcore._bound import BoundKernel, CheckedOperator

#: With fewer pairs, multipoles can't repay their set-up.
MANY_PAIRS = 1 << 24
_FIRST_TOL = 1e-11


def kernel_sums(bound: BoundKernel, coefficients: np.ndarray, errors: np.ndarray, product_tol: float) -> np.ndarray:
    """`errors` are the root mean squares that the columns may have. The rest is as in a `Fit`."""
    if math.prod(bound.shape) < MANY_PAIRS:
        return bound.matmul(coefficients, is_by_pairs=True)
    operator, allowed = CheckedOperator(bound, product_tol or _FIRST_TOL, 1), errors * math.sqrt(bound.shape[0])
    # A fit that needed approximate products has their errors anyway, and all its pairs could take hours.
    return operator.checked(coefficients, lambda _: allowed, may_miss=bool(product_tol)).product


def shells_of(queries: np.ndarray, origin: np.ndarray, radius: float) -> list[np.ndarray | slice]:
    """The rows by their distance from the sites, since a product's error grows with its largest kernel value."""
    distances = np.zeros(len(queries))
    for column, middle in zip(queries.T, origin, strict=True):
        np.maximum(distances, np.abs(column - middle), out=distances)
    if distances.max() <= 2 * radius:
        return [slice(None)]
    shells = np.ceil(np.log((distances / (2 * radius)).clip(1, 1e6)) / math.log(8))
    return [np.flatnonzero(shells == each) for each in np.unique(shells)]
