"""The sink that hands NumPy a window at a time, for statistics of a matrix that is never stored."""

import math
from collections.abc import Callable

import numpy as np

from kcore._core.native import Program, write_dense
from kcore._run import driver
from kcore._run.driver import Part, Sink
from kcore._run.plan import Plan

_CELLS = 1 << 20


class _Visits(Sink):
    def __init__(self, n_outputs: int, visit: Callable[[slice, np.ndarray], None]) -> None:
        self.window, self.visit = max(48, math.isqrt(_CELLS // n_outputs)), visit

    def compute(self, part: Part, program: Program) -> bool:
        self.values = np.empty((len(part.plan.outputs), *part.plan.shape))
        return write_dense(program, list(self.values))

    def keep(self, part: Part) -> None:
        self.visit(part.rows, self.values)

    def mirror(self, part: Part) -> bool:
        self.visit(part.columns, self.values.transpose(0, 2, 1))
        return True


def row_means(plan: Plan) -> np.ndarray:
    """For each output."""
    found = np.zeros((len(plan.outputs), plan.shape[0]))

    def visit(rows: slice, values: np.ndarray) -> None:
        found[:, rows] += values.sum(axis=2)

    driver.run(plan, _Visits(len(found), visit))
    return found / plan.shape[1]


def products_of_outputs(plan: Plan) -> np.ndarray:
    """The Frobenius inner product of every output with every other."""
    products: list[np.ndarray] = []

    def visit(rows: slice, values: np.ndarray) -> None:
        flat = values.ravel("K").reshape(len(values), -1)  # the order of the pairs doesn't matter
        products[:] = [sum(products) + flat @ flat.T]

    driver.run(plan, _Visits(len(plan.outputs), visit))
    return products[0]


def extent(plan: Plan) -> tuple[float, float]:
    """The least and the greatest value, with 0 counted in."""
    ends = [0.0, 0.0]

    def visit(rows: slice, values: np.ndarray) -> None:
        ends[:] = min(ends[0], float(values.min())), max(ends[1], float(values.max()))

    driver.run(plan, _Visits(1, visit))
    return ends[0], ends[1]
