"""The product that evaluates every pair."""

import numpy as np
from scipy import sparse

from kcore._core.engine import Program
from kcore._core.sinks import multiply
from kcore._prepare.support import Support
from kcore._run import driver
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan
from kcore._run.products.demand import Demand


class AllTiles:
    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        self.plan = plan

    def multiply(self, factor: np.ndarray) -> np.ndarray:
        driver.run(self.plan, sink := ProductSink(factor, self.plan.shape[0]))
        return sink.product


class ProductSink(Sink):
    def __init__(self, factor: np.ndarray, n_rows: int) -> None:
        self.factor, self.product = factor, np.zeros((n_rows, factor.shape[1]))

    def compute(self, part: Submatrix, program: Program) -> bool:
        factor = self.factor[part.columns]
        self.latest = multiply(program, factor)
        return not has_overflowed(factor, self.latest)

    @np.errstate(all="ignore")
    def keep(self, part: Submatrix) -> None:
        self.product[part.rows] += self.latest

    def take_entries(self, rows: slice, entries: sparse.csr_array) -> None:
        self.product[rows] = entries @ self.factor


def has_overflowed(factor: np.ndarray, product: np.ndarray) -> bool:
    """An entry that isn't finite always shows in the product, since even 0 times it is NaN."""
    return not np.isfinite(product).all() and bool(np.isfinite(factor).all())
