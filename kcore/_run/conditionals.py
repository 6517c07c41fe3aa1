"""The sink that gives each row's Gaussian distribution, conditioned on a few neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcore._core.native import Conditioning, most_lanes
from kcore._graph import precision
from kcore._graph.nodes import Evaluator
from kcore._machine import require_memory
from kcore._run import dense, driver
from kcore._run.plan import Plan
from kcore._threads import get_num_threads

_VALUES_AT_ONCE = 1 << 21


class Moments(NamedTuple):
    """Some rows' covariances. The first output is the kernel, and any others are its derivatives."""

    #: The covariances between these rows and their possible neighbours. It is never asked for a row with itself.
    plan: Plan
    #: Their variances: a row for each, and a column for each output.
    diagonal: np.ndarray
    #: The columns of a trend, which each row's mean then takes from its neighbours. There may be none.
    terms: np.ndarray


class Conditionals(NamedTuple):
    #: The weight of each neighbour in the row's mean. It is empty unless `keeps_weights` was set.
    weights: np.ndarray
    #: Those weights times the neighbours' data, by row, output and column.
    means: np.ndarray
    #: The conditional variances, by row and output.
    variances: np.ndarray
    #: The means' part of the Fisher information: its lower triangle, row after row.
    information: np.ndarray
    #: For each row, the first neighbour that has no variance left after those before it, or -1. It gets no weight.
    redundant: np.ndarray


def batches(
    plan: Plan, rows: np.ndarray, neighbors: np.ndarray, n_columns: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and their neighbours, in batches small enough that the arrays of `condition` stay small."""
    count = neighbors.shape[1]
    per_row = count + n_columns + (0 if _runs_in_core(plan) else count**2 // 2)
    step = max(1, _VALUES_AT_ONCE // (len(plan.outputs) * per_row))
    return ((rows[start : start + step], neighbors[start : start + step]) for start in range(0, len(rows), step))


def condition(
    own: Moments, others: Moments, rows: np.ndarray, neighbors: np.ndarray, data: np.ndarray, keeps_weights: bool
) -> Conditionals | None:
    """Condition the given rows of `own` on their neighbours among `others`, or return None after an overflow.

    Each row's list of neighbours may end in -1s.
    """
    (n_rows, count), n_outputs = neighbors.shape, len(own.plan.outputs)
    n_bytes = 4 * most_lanes * n_outputs * count**2 * get_num_threads()
    require_memory(n_bytes, f"Conditioning on {count:,} neighbours", "Use fewer neighbours.")
    neighbors = np.ascontiguousarray(neighbors, np.int64)
    present, with_own = np.maximum(neighbors, 0), np.empty((n_outputs, n_rows, count))
    if not _values_at(own.plan, rows[:, None], present, with_own):
        return None

    def start() -> Conditioning:
        diagonals, terms = (own.diagonal[rows], others.diagonal), (own.terms[rows], others.terms)
        return Conditioning(neighbors, with_own, *diagonals, data, *terms, keeps_weights)

    if not (_runs_in_core(others.plan) and (job := start()).run_program(others.plan.program())):
        triangles = np.empty((n_outputs, n_rows, count * (count - 1) // 2))
        if not _triangles(others.plan, present, triangles):
            return None
        (job := start()).run_values(triangles, get_num_threads)
    return Conditionals(job.weights, job.means, job.variances, job.information.sum(axis=0), job.redundant)


def _runs_in_core(plan: Plan) -> bool:
    return not plan.window and plan.precision == precision.DOUBLE


def _needs_rectangles(plan: Plan) -> bool:
    """Whether Python computes whole rectangles of this kernel, even when asked for a list of pairs."""
    return any(isinstance(each, Evaluator) and each.paired is None for each in plan.operands)


def _values_at(plan: Plan, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> bool:
    """Fill out[:, i, j] with the outputs at the pair (rows[i, j], columns[i, j]). Returns whether all are finite."""
    if _needs_rectangles(plan):
        return all(dense.fill(plan.take(rows[i], columns[i]), list(out[:, i : i + 1])) for i in range(len(rows)))
    rows = np.broadcast_to(rows, columns.shape)
    return driver.run_pairs(plan, rows.ravel(), columns.ravel(), out.reshape(len(out), -1))


def _triangles(plan: Plan, neighbors: np.ndarray, out: np.ndarray) -> bool:
    down, across = np.tril_indices(neighbors.shape[1], -1)
    if not _needs_rectangles(plan):
        return _values_at(plan, neighbors[:, down], neighbors[:, across], out)
    squares = np.empty((len(out), neighbors.shape[1], neighbors.shape[1]))
    for row, members in enumerate(neighbors):
        if not dense.fill(plan.take(members, members), list(squares)):
            return False
        out[:, row] = squares[:, down, across]
    return True
