"""Products with a matrix that is never stored. Each strategy is a file here, and a row of `STRATEGIES`."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from kcore._prepare.support import Support
from kcore._run.plan import Plan
from kcore._run.products.all_tiles import AllTiles
from kcore._run.products.by_features import ByFeatures
from kcore._run.products.by_summands import BySummands
from kcore._run.products.demand import Demand
from kcore._run.products.multipole.accuracy import MIN_TOL as MIN_TOL
from kcore._run.products.on_support import OnSupport


class Strategy(Protocol):
    """One way to multiply by a plan's matrix. It may keep what it builds, such as trees, for later products."""

    def multiply(self, factor: np.ndarray) -> np.ndarray | None:
        """The product with a C-contiguous matrix of float64, or None if a later strategy would be quicker."""


#: In the order in which they are tried. The last takes any plan.
STRATEGIES: list[Callable[[Plan, Support | None, Demand], Strategy]] = [ByFeatures, BySummands, OnSupport, AllTiles]


class Multiplier:
    """Multiplies by a float64 plan's matrix, with the first strategy that suits it."""

    def __init__(self, plan: Plan, support: Support | None, demand: Demand) -> None:
        self.strategies = [make(plan, support, demand) for make in STRATEGIES]

    def quick_cost(self, n_vectors: int) -> float:
        """The nanoseconds for a product by sorting or by multipoles, which this prepares; inf if it takes neither."""
        return min(each.cost(n_vectors) for each in self.strategies if isinstance(each, BySummands))

    def __call__(self, factor: np.ndarray) -> np.ndarray:
        """An overflow shows in the result, without a warning."""
        for strategy in self.strategies:
            if (product := strategy.multiply(factor)) is not None:
                return product
        raise AssertionError("the last strategy takes any plan")
