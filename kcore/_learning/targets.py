"""Classes or real values, as the centred matrix Z whose ZZ' a kernel should resemble."""

from typing import Any, Literal

import narwhals as nw
import numpy as np

from kcore._inputs.numbers import array_points, as_array, is_number
from kcore._inputs.tables import as_column
from kcore._machine import require_memory

Target = Literal["auto", "classes", "values"]


def centered_targets(y: Any, n_rows: int, target: Target) -> np.ndarray:
    """Z, scaled so that ZZ' has a Frobenius norm of 1."""
    if target not in ("auto", "classes", "values"):
        raise ValueError(f"target must be 'auto', 'classes' or 'values', not {target!r}")
    column = as_column(y)
    is_series = isinstance(column, nw.Series)
    if is_series and target == "auto" and column.dtype in (nw.Categorical, nw.Enum):
        target = "classes"
    cells = column.to_numpy() if is_series else as_array("y", y)
    if cells.ndim not in (1, 2) or len(cells) != n_rows:
        raise ValueError(f"y must have one target for each of the {n_rows} rows, not shape {cells.shape}")
    gaps = column.is_null().to_numpy() if is_series else np.ma.getmaskarray(cells).reshape(n_rows, -1).any(axis=1)
    cells = np.asarray(cells).reshape(n_rows, -1)
    if not gaps.any():
        gaps = np.array([any(cell is None or cell != cell for cell in row) for row in cells.tolist()], bool)
    if gaps.any():
        raise ValueError(f"y is missing at row {np.argmax(gaps)}; drop the rows without a target")

    if target == "auto":
        target = _inferred(cells)
    Z = _one_hot(cells) if target == "classes" else array_points("y", cells).values.astype(np.float64)
    if n_rows < 2 or np.all(Z[0] == Z):
        raise ValueError("y is the same for every row, so no kernel aligns with it")
    Z = Z - Z.mean(axis=0)
    Z /= np.abs(Z).max()
    return Z / np.sqrt(np.linalg.norm(Z.T @ Z))


def _inferred(cells: np.ndarray) -> Target:
    if cells.dtype == object and all(map(is_number, cells.flat)):
        cells = np.array(cells.tolist())
    if cells.dtype.kind == "f" or cells.shape[1] > 1:
        return "values"
    n_distinct = len(set(cells[:, 0].tolist()))
    if cells.dtype.kind in "iu" and n_distinct > max(30, len(cells) / 10):
        raise ValueError(
            f"y has {n_distinct} distinct integers, which could be classes or values; "
            "pass target='classes' or target='values'"
        )
    return "classes"


def _one_hot(cells: np.ndarray) -> np.ndarray:
    if cells.shape[1] != 1:
        raise ValueError(f"classes come in one column, but y has {cells.shape[1]}")
    codes: dict[Any, int] = {}
    columns = np.array([codes.setdefault(cell, len(codes)) for cell in cells[:, 0].tolist()])
    require_memory(32 * len(cells) * len(codes), f"Encoding {len(codes):,} classes", "Are they values?")
    return (columns[:, None] == np.arange(len(codes))).astype(np.float64)
