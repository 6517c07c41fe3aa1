"""The numbers in a graph, and how they depend on theta."""

import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from kcore._graph.encodings import THETA, Encoding

Numbers = Any  # a float, or an array with one for each feature
#: A position in theta, or one for each feature. -1 stands for a number that is not learned.
ThetaIndices = Any
Exponents = tuple[tuple[ThetaIndices, float], ...]
#: What a graph assumes of theta: each recipe must have this value.
Guards = dict[Encoding, Hashable]

#: A graph serves another theta only if its coefficients stay between this and its reciprocal.
SMALLEST = 1e-50


class Coefficient:
    """A number, or one per feature, that is proportional to a product of powers of learned parameters.

    `value` is the number at the theta of the compilation, and `recipe` computes it at any other. Its sign never
    changes. Code that needs to know more than the sign asks through `holds` or `pinned`, which leave a guard.
    `exponents` lists the parameters as (theta indices, power), for derivatives.
    """

    __slots__ = ("exponents", "guards", "recipe", "value")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class's operators

    def __init__(
        self, value: Numbers, exponents: Exponents = (), recipe: Encoding | None = None, guards: Guards | None = None
    ) -> None:
        self.value: Numbers = value if isinstance(value, np.ndarray) and value.ndim else float(value)
        self.exponents, self.guards = exponents, guards
        self.recipe: Encoding | Numbers = recipe or self.value

    @staticmethod
    def of(value: "Coefficient | Numbers") -> "Coefficient":
        return value if isinstance(value, Coefficient) else Coefficient(value)

    @staticmethod
    def learned(value: Numbers, indices: ThetaIndices, guards: Guards | None) -> "Coefficient":
        """Without `guards`, it has derivatives but keeps its value."""
        if guards is None:
            return Coefficient(value, ((indices, 1),))
        value = Coefficient(value).value
        select = _at_indices if np.min(indices) >= 0 else _where_learned
        return Coefficient(value, ((indices, 1),), Encoding(select, THETA, indices, value), guards)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.value, float)

    @property
    def is_variable(self) -> bool:
        return self.recipe is not self.value

    @property
    def lower_bound(self) -> float:
        """The least that a positive coefficient can be, at any theta that the graph serves."""
        return SMALLEST if self.is_variable else float(np.min(self.value))

    def is_always(self, number: float) -> bool:
        """Whether it equals the number for any theta, so that a special case can't lose a derivative."""
        return type(self.recipe) is float and self.recipe == number and not self.exponents

    def holds(self, condition: Callable[[Numbers], Hashable]) -> Any:
        """`condition(value)`. The graph then serves only a theta that gives the same answer."""
        answer = condition(self.value)
        if self.guards is not None:
            self.guards[Encoding(condition, self.recipe)] = answer
        return answer

    def pinned(self) -> "Coefficient":
        """A coefficient whose `value` may be used in any way. The graph then serves only a theta that keeps it."""
        self.holds(_as_bytes)
        return Coefficient(self.value, self.exponents)

    def map(self, function: Callable[..., Numbers], *arguments: Any, exponents: Exponents = ()) -> "Coefficient":
        """`function(value, *arguments)`, in which an argument may be a Coefficient too."""
        operands = self, *arguments
        value = function(*[each.value if type(each) is Coefficient else each for each in operands])
        for variable in operands:
            if type(variable) is Coefficient and variable.is_variable:
                recipe = Encoding(function, *[each.recipe if type(each) is Coefficient else each for each in operands])
                return Coefficient(value, exponents, recipe, variable.guards)
        return Coefficient(value, exponents)

    @property
    def detached(self) -> "Coefficient":
        """The same numbers, through which no derivative passes."""
        return Coefficient(self.value, (), self.recipe if self.is_variable else None, self.guards)

    def _raised(self, power: float) -> Exponents:
        return tuple((indices, power * own) for indices, own in self.exponents)

    def __mul__(self, other: "Coefficient | Numbers") -> "Coefficient":
        other = Coefficient.of(other)
        if self.is_always(1) or other.is_always(1):
            return other if self.is_always(1) else self
        return self.map(operator.mul, other, exponents=self.exponents + other.exponents)

    __rmul__ = __mul__

    def __neg__(self) -> "Coefficient":
        return self.map(operator.neg, exponents=self.exponents)

    def __abs__(self) -> "Coefficient":
        return self.map(abs, exponents=self.exponents)

    def __truediv__(self, number: float) -> "Coefficient":
        return self.map(operator.truediv, number, exponents=self.exponents)

    def __rtruediv__(self, number: float) -> "Coefficient":
        return Coefficient(number).map(operator.truediv, self, exponents=self._raised(-1))

    def __pow__(self, power: float) -> "Coefficient":
        return self.map(operator.pow, power, exponents=self._raised(power))

    def __getitem__(self, features: int | np.ndarray) -> "Coefficient":
        """The coefficient for one feature, or for an array of features."""
        own = [(at if isinstance(at, int) else at[features], power) for at, power in self.exponents]
        if not isinstance(features, np.ndarray):
            own = [(int(at), power) for at, power in own if at >= 0]
        if self.is_scalar:
            return self.map(float, exponents=tuple(own))
        return self.map(operator.getitem, features, exponents=tuple(own))


def _at_indices(learned: np.ndarray | None, indices: ThetaIndices, value: Numbers) -> Numbers:
    if learned is None:
        return value
    return learned.item(indices) if type(indices) is int else learned[indices]


def _where_learned(learned: np.ndarray | None, indices: np.ndarray, value: np.ndarray) -> np.ndarray:
    return value if learned is None else np.where(indices < 0, value, learned[indices])


def _as_bytes(value: Numbers) -> bytes:
    return np.asarray(value).tobytes()
