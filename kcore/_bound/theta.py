"""Plans at any theta from one compilation: new numbers are filled in, unless one of the graph's guards fails."""

import math

import numpy as np

from kcore._core.checks import survey
from kcore._graph import precision
from kcore._graph.coefficients import SMALLEST
from kcore._graph.encodings import THETA
from kcore._kernel.compiler import Compiler, Request
from kcore._lazy import lazy
from kcore._prepare.side import Pair, Side
from kcore._run.plan import Plan

_MAX_THETA = -math.log(SMALLEST)


def learned_at(compiler: Compiler, theta: np.ndarray) -> np.ndarray | None:
    """The learned parameters' values, or None if theta is so extreme, or invalid, that only the kernel can judge it."""
    if theta.shape != compiler.theta.shape or not survey(theta)[0] < _MAX_THETA:
        return None
    # An unchanged entry keeps its exact value, since exp(log(3)) is not exactly 3.
    learned = np.where(theta == compiler.theta, compiler.learned, np.exp(theta))
    return learned if compiler.limits is None or (learned <= compiler.limits).all() else None


class Template:
    """A kernel's graph and plan at the theta of its compilation."""

    def __init__(self, compiler: Compiler, pair: Pair, request: Request) -> None:
        self.compiler, self.pair, self.compiled = compiler, pair, compiler.compiled(pair, request)

    @lazy
    def plan(self) -> Plan:
        return self.compiled.plan_on(self.pair)

    def plan_at(self, learned: np.ndarray) -> Plan | None:
        """The plan for these values of the learned parameters, or None if it would need another graph."""
        pair = self.pair.given({THETA: learned})
        for recipe, answer in self.compiled.guards.items():
            if pair.x.get(recipe) != answer:
                return None
        return self.plan.at(pair) if self._is_moderate and self._has_moderate_coefficients(pair.x) else None

    @lazy
    def _is_moderate(self) -> bool:
        """Whether the graph is the usual one. With extreme coefficients, it has wider types and other formulas."""
        is_in_range = learned_at(self.compiler, self.compiler.theta) is not None
        return is_in_range and self._has_moderate_coefficients(self.pair.given({}).x)

    def _has_moderate_coefficients(self, side: Side) -> bool:
        limit = precision.LIMITS[precision.OF_TYPE_CHARACTER[self.compiled.dtype.char]]
        try:
            for recipes in self.plan.graph.recipes.values():
                for value in map(side.get, recipes):
                    largest, smallest = survey(value) if type(value) is np.ndarray else (abs(value), abs(value) or 1)
                    if not (largest <= limit and smallest * limit >= 1):
                        return False
        except ArithmeticError:  # Python's floats raise it where NumPy's overflow
            return False
        return True
