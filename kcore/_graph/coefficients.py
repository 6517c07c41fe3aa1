"""The numbers in a graph, and how they depend on theta."""

from typing import Any

import numpy as np

#: A position in theta, or one for each feature. -1 stands for a number that is not learned.
Slots = Any


class Coefficient:
    """A float, or one per feature, that is proportional to a product of powers of learned parameters.

    `rates` lists those parameters as (slots, power). It is empty unless the graph is compiled for a gradient.
    """

    __slots__ = ("exponents", "value")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class's operators

    def __init__(self, value: Any, rates: tuple[tuple[Slots, float], ...] = ()) -> None:
        self.value: Any = value if isinstance(value, np.ndarray) and value.ndim else float(value)
        self.exponents = rates

    @staticmethod
    def of(value: Any) -> "Coefficient":
        return value if isinstance(value, Coefficient) else Coefficient(value)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.value, float)

    def is_always(self, number: float) -> bool:
        """Whether it equals the number for any theta, so that a special case can't lose a derivative."""
        return self.is_scalar and self.value == number and not self.exponents

    def rounded(self, value: Any) -> "Coefficient":
        """An Coefficient with another value, and the same dependence on theta."""
        return Coefficient(value, self.exponents)

    def __mul__(self, other: Any) -> "Coefficient":
        other = Coefficient.of(other)
        return Coefficient(self.value * other.value, self.exponents + other.exponents)

    __rmul__ = __mul__

    def __neg__(self) -> "Coefficient":
        return self.rounded(-self.value)

    def __truediv__(self, number: float) -> "Coefficient":
        return self.rounded(self.value / number)

    def __rtruediv__(self, number: float) -> "Coefficient":
        return Coefficient(number / self.value, tuple((slots, -power) for slots, power in self.exponents))

    def __pow__(self, exponent: float) -> "Coefficient":
        return Coefficient(self.value**exponent, tuple((slots, exponent * power) for slots, power in self.exponents))

    def __getitem__(self, features: Any) -> "Coefficient":
        """The Coefficient for one feature, or for an array of features."""
        own = ((slots if isinstance(slots, int) else slots[features], power) for slots, power in self.exponents)
        if isinstance(features, np.ndarray):
            rates = tuple(own)
        else:
            rates = tuple((int(slot), power) for slot, power in own if slot >= 0)
        return Coefficient(self.value if self.is_scalar else self.value[features], rates)
