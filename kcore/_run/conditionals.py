"""The sink that gives each row's Gaussian distribution, conditioned on a few neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kcore._chunks import row_slices
from kcore._core.conditionals import Conditioning
from kcore._core.cpu import max_lanes
from kcore._graph import precision
from kcore._graph.nodes import Evaluator
from kcore._machine import require_memory
from kcore._run import dense, driver
from kcore._run.plan import Plan
from kcore._threads import get_num_threads


class Marginals(NamedTuple):
    """What is known of some rows by themselves. The first output is the kernel, and any others are its derivatives."""

    #: A row for each, and a column for each output.
    variances: np.ndarray
    #: The columns of a trend, which each row's mean then takes from its neighbours. There may be none.
    terms: np.ndarray
    #: The rows of a matrix F. The rows are conditioned under the kernel less F F', but with the kernel's derivatives.
    features: np.ndarray


class Conditionals(NamedTuple):
    #: Each neighbour's weight in the mean, by row, output and place. It is empty unless `keeps_weights` was set.
    weights: np.ndarray
    #: Those weights times the neighbours' data, by row, output and column.
    means: np.ndarray
    #: The conditional variances, by row and output.
    variances: np.ndarray
    #: The means' part of the Fisher information: its lower triangle, row after row.
    information: np.ndarray
    #: For each row, the first neighbour that has no variance left after those before it, or -1. It gets no weight.
    redundant: np.ndarray


#: Some rows, their neighbours, and the rows' distributions given those: None after an overflow.
Batch = tuple[np.ndarray, np.ndarray, Conditionals | None]


def condition(
    plans: tuple[Plan, Plan],
    marginals: tuple[Marginals, Marginals],
    rows: np.ndarray,
    neighbors: np.ndarray,
    data: np.ndarray,
    keeps_weights: bool,
    right_sides: np.ndarray | None = None,
    powers: np.ndarray | None = None,
) -> Iterator[Batch]:
    """Condition rows on their neighbours, in batches that keep the arrays small. A list of neighbours may end in -1s.

    The first plan is between the rows and their possible neighbours, and the second is among those. Neither is asked
    for a row with itself. Each of the `right_sides` has the shape of `neighbors`, and adds an output whose weights
    solve each row's system of neighbours for that side.

    `powers` has the exponents of some monomials, of which the first is 1. The terms are then coordinates, the weights
    reproduce those monomials, and the kernel need only be conditionally positive definite. A row for which no such
    weights exist gets an infinite variance, and one whose system is ill-conditioned gets a redundant neighbour.
    """
    (between, among), (own, others) = plans, marginals
    count, n_outputs = neighbors.shape[1], len(between.outputs)
    n_all = n_outputs + (0 if right_sides is None else len(right_sides))
    n_bytes = 4 * max_lanes * n_all * count**2 * get_num_threads()
    require_memory(n_bytes, f"Conditioning on {count:,} neighbours", "Use fewer neighbours.")

    def batch(some: slice, rows: np.ndarray, neighbors: np.ndarray) -> Conditionals | None:
        present, with_own = np.maximum(neighbors, 0), np.empty((n_all, len(rows), count))
        if not _values_at(between, rows[:, None], present, with_own[:n_outputs]):
            return None
        if right_sides is not None:
            with_own[n_outputs:] = right_sides[:, some]
        arguments = Marginals(*(each[rows] for each in own)), others, data, keeps_weights, powers
        job = Conditioning(neighbors, with_own, *arguments)
        if not (_runs_in_core(among) and job.run_program(among.program())):
            triangles = np.empty((n_outputs, len(rows), count * (count - 1) // 2))
            if not _triangles(among, present, triangles):
                return None
            job = Conditioning(neighbors, with_own, *arguments)
            job.run_values(triangles, get_num_threads)
        return Conditionals(job.weights, job.means, job.variances, job.information.sum(axis=0), job.redundant)

    per_row = count + data.shape[1] + (0 if _runs_in_core(among) else count**2 // 2)
    for some in row_slices(len(rows), n_all * per_row + own.features.shape[1]):
        yield rows[some], neighbors[some], batch(some, rows[some], np.ascontiguousarray(neighbors[some], np.int64))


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
