"""The sink that hands NumPy a window at a time, for statistics of a matrix that is never stored."""

import math

import numpy as np

from kcore._core.engine import Program
from kcore._core.sinks import write_dense
from kcore._run import driver
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan

_CELLS = 1 << 20


class _Reduction(Sink):
    """A subclass folds each window's `values` into its result."""

    def __init__(self, plan: Plan) -> None:
        self.window = max(48, math.isqrt(_CELLS // len(plan.outputs)))

    def compute(self, part: Submatrix, program: Program) -> bool:
        self.values = np.empty((len(part.plan.outputs), *part.plan.shape))
        return write_dense(program, list(self.values))


class _RowSums(_Reduction):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.sums = np.zeros((len(plan.outputs), plan.shape[0]))

    def keep(self, part: Submatrix) -> None:
        self.sums[:, part.rows] += self.values.sum(axis=2)

    def mirror(self, part: Submatrix) -> bool:
        self.sums[:, part.columns] += self.values.sum(axis=1)
        return True


class _Products(_Reduction):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.products = np.zeros((len(plan.outputs),) * 2)

    def keep(self, part: Submatrix) -> None:
        flat = self.values.reshape(len(self.values), -1)
        self.latest = flat @ flat.T
        self.products += self.latest

    def mirror(self, part: Submatrix) -> bool:
        self.products += self.latest
        return True


class _Extent(_Reduction):
    low = high = 0.0

    def keep(self, part: Submatrix) -> None:
        self.low, self.high = min(self.low, float(self.values.min())), max(self.high, float(self.values.max()))

    def mirror(self, part: Submatrix) -> bool:
        return True  # it holds the same values


def row_means(plan: Plan) -> np.ndarray:
    """The mean of each row, for each output."""
    driver.run(plan, sink := _RowSums(plan))
    return sink.sums / plan.shape[1]


def products_of_outputs(plan: Plan) -> np.ndarray:
    """The Frobenius inner product of every output with every other."""
    driver.run(plan, sink := _Products(plan))
    return sink.products


def extent(plan: Plan) -> tuple[float, float]:
    """The least and the greatest value, with 0 counted in."""
    driver.run(plan, sink := _Extent(plan))
    return sink.low, sink.high
