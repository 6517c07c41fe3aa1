"""The numbers in a graph, and how they depend on theta."""

from typing import Any

import numpy as np

#: A position in theta, or one for each feature. -1 stands for a number that is not learned.
Slots = Any


class Amount:
    """A float, or one per feature, that is proportional to a product of powers of learned parameters.

    `rates` lists those parameters as (slots, power). It is empty unless the graph is compiled for a gradient.
    """

    __slots__ = ("rates", "value")
    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class's operators

    def __init__(self, value: Any, rates: tuple[tuple[Slots, float], ...] = ()) -> None:
        self.value: Any = value if isinstance(value, np.ndarray) and value.ndim else float(value)
        self.rates = rates

    @staticmethod
    def of(value: Any) -> "Amount":
        return value if isinstance(value, Amount) else Amount(value)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.value, float)

    def is_always(self, number: float) -> bool:
        """Whether it equals the number for any theta, so that a special case can't lose a derivative."""
        return self.is_scalar and self.value == number and not self.rates

    def rounded(self, value: Any) -> "Amount":
        """An Amount with another value, and the same dependence on theta."""
        return Amount(value, self.rates)

    def __mul__(self, other: Any) -> "Amount":
        other = Amount.of(other)
        return Amount(self.value * other.value, self.rates + other.rates)

    __rmul__ = __mul__

    def __neg__(self) -> "Amount":
        return self.rounded(-self.value)

    def __truediv__(self, number: float) -> "Amount":
        return self.rounded(self.value / number)

    def __rtruediv__(self, number: float) -> "Amount":
        return Amount(number / self.value, tuple((slots, -power) for slots, power in self.rates))

    def __pow__(self, exponent: float) -> "Amount":
        return Amount(self.value**exponent, tuple((slots, exponent * power) for slots, power in self.rates))

    def __getitem__(self, features: Any) -> "Amount":
        """The Amount for one feature, or for an array of features."""
        own = ((slots if isinstance(slots, int) else slots[features], power) for slots, power in self.rates)
        if isinstance(features, np.ndarray):
            rates = tuple(own)
        else:
            rates = tuple((int(slot), power) for slot, power in own if slot >= 0)
        return Amount(self.value if self.is_scalar else self.value[features], rates)
