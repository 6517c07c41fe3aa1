"""Arrays of numbers of any shape, as SciPy's classes take them."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._prepare.numbers import has_masked_rows


def has_masked_cells(data: Any) -> bool:
    return np.ma.is_masked(data) or (has_masked_rows(data) and any(map(np.ma.is_masked, data)))


def as_array(name: str, data: Any) -> np.ndarray:
    """Of integers, floats or complex numbers. It may be the caller's own."""
    if type(data) is np.ndarray and data.dtype.kind in "iufc":
        return data
    if has_masked_cells(data):
        raise ValueError(f"{name} has masked cells; drop those points, or fill the cells in")
    if sparse.issparse(data):
        raise TypeError(f"{name} must be a dense array, not a sparse matrix; use toarray()")
    array = np.asarray(data)
    if array.dtype.kind in "iufc":
        return array
    if array.dtype.kind not in "bO":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers, and none may be missing: {error}") from None


def real_array(name: str, data: Any) -> np.ndarray:
    if (array := as_array(name, data)).dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not complex ones")
    return array


def check_finite(name: str, array: np.ndarray) -> np.ndarray:
    if np.count_nonzero(is_finite := np.isfinite(array)) < array.size:
        place = np.unravel_index(is_finite.argmin(), array.shape)
        raise ValueError(f"{name} must not contain infs or NaNs, but {name}{list(map(int, place))} is {array[place]}")
    return array
