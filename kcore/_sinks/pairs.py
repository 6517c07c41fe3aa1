"""Values at a list of pairs."""

import numpy as np

from kcore._core.pairs import write_pairs
from kcore._plan.plan import Plan
from kcore._sinks.overflow import warn_of_overflow


def diagonal(plan: Plan) -> np.ndarray:
    """The entries (i, i), one row for each output."""
    indices = np.arange(plan.shape[0])
    return at_pairs(plan, indices, indices)


def at_pairs(plan: Plan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The entries (rows[p], columns[p]), one row for each output."""
    out = np.empty((len(plan.outputs), len(rows)), plan.dtype)
    if len(rows) and not fill(plan, rows, columns, out):
        warn_of_overflow(plan, out)
    return out


def fill(plan: Plan, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool:
    """Returns whether all values are finite."""
    if not plan.blocks:
        return plan.run(lambda program: write_pairs(program, rows, columns, out))
    finite, step = True, min(block.window for block in plan.blocks)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        window = plan.diagonal_window(rows[part], columns[part])
        indices = np.arange(window.shape[0])
        finite &= fill(window, indices, indices, out[:, part])
    return finite
