"""Trace and lower a function of the distance alone, for `Radial`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kcore._graph import precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.nodes import Leaf, Node
from kcore.kernels.formula import functions
from kcore.kernels.formula.exactness import exact_parts
from kcore.kernels.formula.expression import COMPARISONS, Expression, apply, indexed, number, stack
from kcore.kernels.formula.lowering import Lowering
from kcore.kernels.formula.tracing import Traced

_SQUARED = Expression.of("squared distance")
#: Stands for the other distances in the function's argument, on which no value may depend.
_OTHERS = Expression.of("other distances")
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "less": lambda s, t: 1.0 * (s < t),
    "same": lambda s, t: 1.0 * (s == t),
    "keep": lambda s, t: np.where(s, t, 0),
}
#: A table is quicker than these functions.
_SLOW = {"sin", "cos", "arcsin", "arccos", "arctan", "sinh", "expm1"}
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "keep"}


class TracedProfile:
    """What a function computes from the distance r = sqrt(squared) / unit. The constructor raises if it can't tell."""

    def __init__(self, function: Callable[[Any], Any], unit: Coefficient) -> None:
        root = apply("power", _SQUARED, number(0.5))
        self._distance = root if unit.is_always(1) else apply("divide", root, number(unit))
        result = Traced.of(function(Traced(stack([self._distance, _OTHERS]))))
        self._expression = indexed(result.expression, 0)
        #: Whether the distance's last bit can decide a comparison.
        self.has_thresholds = _SQUARED in exact_parts(self._expression)

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        """Replay the trace in NumPy. It raises if the function mixes the distances."""

        @cache
        def value(part: Expression) -> Any:
            if part is self._distance or part.name == "number":
                return distances if part is self._distance else part.data.value
            return (_ON_ARRAYS.get(part.name) or getattr(np, part.name))(*map(value, part.operands))

        return value(self._expression)

    def suits_a_table(self) -> bool:
        """Whether it is slow to compute, and can have no feature so narrow that a table's samples would miss it.

        Such a feature needs two thresholds, a high power, or a fast-falling function of something but the distance.
        """
        parts, cuts = set(), set()

        def is_plain(part: Expression) -> bool:
            if part is self._distance or part.name == "number" or part in parts:
                return True
            parts.add(part)
            others = [operand for operand in part.operands if operand.constant is None]
            if part.name in ("less", "same", "minimum", "maximum") and len(others) == 1:
                (level,) = (operand.constant for operand in part.operands if operand is not others[0])
                if others[0].name in COMPARISONS:  # a negation
                    return is_plain(others[0])
                cuts.add(level)
                return others[0] is self._distance and (level == 0 or part.name != "same")
            if part.name in _SLOW:
                return others[0].factored[1] is self._distance.factored[1]
            is_low_power = part.name == "power" and abs(part.operands[1].constant or np.inf) <= 4
            return (is_low_power or part.name in _ARITHMETIC) and all(map(is_plain, others))

        return is_plain(self._expression) and len(cuts - {0}) <= 1 and any(part.name in _SLOW for part in parts)

    def lowered(self, squared: Leaf, is_compact: bool) -> Node:
        """Return the graph, given the leaf for the squared distance."""
        expression = self._expression
        if is_compact:
            expression = functions.where(apply("less", self._distance, number(1)), expression, functions.ZERO)
        return _OnDistance(squared, exact_parts(expression)).node(expression, False).at_least(precision.DOUBLE)


class _OnDistance(Lowering):
    def __init__(self, squared: Leaf, exact: frozenset[Expression]) -> None:
        super().__init__(squared.vectors, range(0), exact)
        self._squared = squared

    def _node(self, expression: Expression, literally: bool) -> Node:
        return self._squared if expression is _SQUARED else super()._node(expression, literally)
