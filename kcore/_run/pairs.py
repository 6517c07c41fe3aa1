"""Values at a list of pairs."""

import numpy as np

from kcore._core.native import write_features
from kcore._run import driver
from kcore._run.plan import Plan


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


def features_at(plan: Plan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For a plan whose output is an interpreted leaf that keeps its features apart: a row of those for each pair."""
    (leaf,) = plan.outputs
    out = np.empty((len(rows), leaf.bytecode.n_features))  # type: ignore[attr-defined]
    position = plan.graph.position(leaf)
    driver.run_pairs(
        plan, rows, columns, out.T, lambda program, i, j, part: write_features(program, position, i, j, part.T)
    )
    return out
