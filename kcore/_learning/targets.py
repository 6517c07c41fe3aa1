"""Classes or real values, as the centred matrix Z whose ZZ' a kernel should resemble."""

from numbers import Integral
from typing import Any, Literal

import narwhals as nw
import numpy as np

from kcore._kernel.parameters import check_choice
from kcore._machine import require_memory
from kcore._prepare.cells import is_missing
from kcore._prepare.numbers import array_points, column_cells, is_number
from kcore._prepare.tables import as_column, as_table
from kcore._prepare.typed import is_categorical

Target = Literal["auto", "classes", "values"]

_ALL_THE_SAME = "y is the same for every row, so no kernel aligns with it"


def centered_targets(y: Any, n_rows: int, target: Target) -> np.ndarray:
    """Z, scaled so that ZZ' has a Frobenius norm of 1."""
    check_choice("target", target, ("auto", "classes", "values"))
    table = as_table("y", y)
    column = next(iter(table.values())) if table is not None and len(table) == 1 else as_column(y)
    if target == "auto" and is_categorical(column):
        target = "classes"
    cells = column_cells("y", column)
    if cells.ndim not in (1, 2) or len(cells) != n_rows:
        raise ValueError(f"y must have one target for each of the {n_rows} rows, not shape {cells.shape}")
    if n_rows < 2:
        raise ValueError(_ALL_THE_SAME)
    cells = cells.reshape(n_rows, -1)
    # Masked cells turn into None here.
    missing = np.array([any(map(is_missing, row)) for row in cells.tolist()], bool)
    if isinstance(column, nw.Series):  # whose array may show another value at a null
        missing |= column.is_null().to_numpy()
    if missing.any():
        raise ValueError(f"y is missing at row {np.argmax(missing)}; drop the rows without a target")
    cells = np.asarray(cells)

    if target == "auto":
        target = _inferred(cells)
    Z = _one_hot(cells) if target == "classes" else array_points("y", cells).values.astype(np.float64)
    if np.all(Z[0] == Z):
        raise ValueError(_ALL_THE_SAME)
    Z = np.ldexp(Z, -np.frexp(np.abs(Z).max())[1])  # exact, and no sum can overflow
    Z = Z - Z.mean(axis=0)
    Z /= np.abs(Z).max()
    return Z / np.sqrt(np.linalg.norm(Z.T @ Z))


def _inferred(cells: np.ndarray) -> Target:
    kind = cells.dtype.kind
    if kind == "O" and all(map(is_number, cells.flat)):
        kind = "i" if all(isinstance(cell, Integral | np.bool_) for cell in cells.flat) else "f"
    if kind in "fc" or cells.shape[1] > 1:
        return "values"
    n_distinct = len(set(cells[:, 0].tolist()))
    if kind in "iuMm" and n_distinct > max(30, len(cells) / 10):
        raise ValueError(
            f"y has {n_distinct} distinct {'integers' if kind in 'iu' else 'times'}, which could be classes or values; "
            "pass target='classes', or numbers with target='values'"
        )
    return "classes"


def _one_hot(cells: np.ndarray) -> np.ndarray:
    if cells.shape[1] != 1:
        raise ValueError(f"classes come in one column, but y has {cells.shape[1]}")
    codes: dict[Any, int] = {}
    columns = np.array([codes.setdefault(cell, len(codes)) for cell in cells[:, 0].tolist()])
    require_memory(
        32 * len(cells) * len(codes),
        f"Encoding {len(codes):,} classes",
        "If y holds real values, pass target='values'.",
    )
    return (columns[:, None] == np.arange(len(codes))).astype(np.float64)
