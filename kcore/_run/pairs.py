"""Values at a list of pairs."""

import numpy as np

from kcore._chunks import row_slices
from kcore._core.sinks import write_features
from kcore._graph import precision
from kcore._graph.interpreted import Interpreted
from kcore._run import driver
from kcore._run.plan import Plan

_PAIRS_AT_ONCE = 1 << 19


def diagonal(plan: Plan, warns: bool = True) -> np.ndarray:
    """The entries (i, i), one row for each output."""
    indices = np.arange(plan.shape[0])
    return at_pairs(plan, indices, indices, warns)


def at_pairs(plan: Plan, rows: np.ndarray, columns: np.ndarray, warns: bool = True) -> np.ndarray:
    """The entries (rows[p], columns[p]), one row for each output."""
    out = np.empty((len(plan.outputs), len(rows)), plan.dtype)
    if not driver.run_pairs(plan, rows, columns, out) and warns:
        driver.warn_of_overflow(plan, out)
    return out


def at_columns(plan: Plan, columns: np.ndarray, warns: bool = True) -> np.ndarray:
    """The entries (i, columns[i, j]), with the outputs along a new first axis."""
    (n_rows, count), flat, finite = columns.shape, columns.ravel(), True
    if plan.precision > precision.SINGLE and plan.dtype == np.float32 and 0 < flat.size < plan.shape[1]:
        plan, flat = plan.take(slice(None), flat), np.arange(flat.size)  # so that only these rows are widened
    out = np.empty((len(plan.outputs), flat.size), plan.dtype)
    for own in row_slices(n_rows, count, _PAIRS_AT_ONCE):
        rows, some = np.arange(own.start, own.stop).repeat(count), slice(own.start * count, own.stop * count)
        finite &= driver.run_pairs(plan, rows, flat[some], out[:, some])
    if not finite and warns:
        driver.warn_of_overflow(plan, out)
    return out.reshape(len(out), n_rows, count)


def features_at(plan: Plan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One row per pair and one column per feature. The plan's output must be an interpreted leaf with Fold.APART."""
    (leaf,) = plan.outputs
    assert isinstance(leaf, Interpreted)
    out = np.empty((len(rows), leaf.n_features))
    position = plan.graph.position(leaf)
    driver.run_pairs(
        plan, rows, columns, out.T, lambda program, i, j, part: write_features(program, position, i, j, part.T)
    )
    return out
