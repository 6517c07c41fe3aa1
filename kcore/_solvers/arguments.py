"""The targets and the ridge of a system, as users give them."""

from typing import Any

import numpy as np

from kcore._kernel.parameters import check_array
from kcore._prepare.numbers import array_points, as_array
from kcore._prepare.tables import as_table


def read_targets(y: Any, n_rows: int) -> np.ndarray:
    """Read y as float64, with one or several targets per row."""
    cells = y if as_table("y", y) is not None else as_array("y", y)
    if getattr(cells, "ndim", None) == 0:
        raise TypeError(f"y must be an array with one target per row, not {type(y).__name__}")
    is_flat = isinstance(cells, np.ndarray) and cells.ndim == 1
    values = array_points("y", cells[:, None] if is_flat else cells).dense().astype(np.float64, copy=False)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} rows, but X has {n_rows}")
    return values[:, 0] if is_flat else values


def read_ridge(ridge: Any, n_rows: int, name: str = "ridge") -> np.ndarray:
    values = check_array(name, ridge)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} must be a number, or one for each of the {n_rows} rows, not of shape {values.shape}")
    if values.min() < 0:
        raise ValueError(f"{name} must not be negative, not {values.min()}")
    return np.broadcast_to(values.astype(np.float64), n_rows)
