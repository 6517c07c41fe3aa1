"""Recipes for what a graph reads from one side. `Side.get` follows a recipe, once for each side."""

from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

_PLAIN = frozenset({bool, int, float, str, bytes, type(None), range})
_serials = count()


class Dependent:
    """Something whose values may depend on a variable, and must then be computed again when that changes."""

    __slots__ = ()
    is_variable: bool


def is_variable(value: object) -> bool:
    return isinstance(value, Dependent) and value.is_variable


class Encoding(Dependent):
    """``function(*arguments)``, in which an argument that is an Encoding stands for its value on the same side.

    Equal recipes are one object, so that the parts of a kernel share their work. Plain values, tuples and arrays are
    compared by value, and anything else by identity.
    """

    __slots__ = ("__weakref__", "arguments", "function", "is_variable", "serial")
    _alive: ClassVar[WeakValueDictionary[Hashable, "Encoding"]] = WeakValueDictionary()
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    #: Its place in the order of creation, in which it comes after every encoding that it is made from.
    serial: int

    def __new__(cls, function: Callable[..., Any], *arguments: Any) -> "Encoding":
        key = function, *(_array_key(each) if _is_numbers(each) else _key(each) for each in arguments)
        encoding = cls._alive.get(key)
        if encoding is None:
            encoding = super().__new__(cls)
            encoding.function, encoding.serial = function, next(_serials)
            encoding.is_variable = function is variable or any(map(is_variable, arguments))
            encoding.arguments = tuple(each.copy() if _is_numbers(each) else each for each in arguments)
            encoding = cls._alive.setdefault(key, encoding)
        return encoding


def _is_numbers(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf"


def _array_key(array: np.ndarray) -> Hashable:
    return array.dtype, array.shape, array.tobytes()


def _key(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_key, value)
    return (type(value), value) if type(value) in _PLAIN else id(value)


def known_to_side(name: str) -> Any:
    """A placeholder function, for encodings whose value the side supplies itself."""
    raise LookupError(f"this side has no {name}")


def variable(name: str) -> None:
    """A placeholder function, for values that `Side.given` supplies. Until it does, they are None."""


#: The values of the learned parameters. Theta holds their logarithms.
THETA = Encoding(variable, "theta")
#: The argument as it was given, and the side that holds it.
SAMPLE, SIDE = Encoding(known_to_side, "sample"), Encoding(known_to_side, "side")


def of_lead(encoding: Encoding) -> Encoding:
    """The encoding's value on the leading side: X in a call, or the rows of a Reference.

    The leading side sets the order of a table's columns.
    """
    assert not encoding.is_variable
    return Encoding(known_to_side, encoding)
