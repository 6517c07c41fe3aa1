"""The chain rule for encodings: it carries a derivative in an encoding's value back to the kernel's argument."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from kcore._graph.encodings import SAMPLE, SIDE, Encoding

F = TypeVar("F", bound=Callable[..., Any])

_rules: dict[Callable[..., Any], Callable[..., Any]] = {}
_fixed: set[Callable[..., Any]] = set()


class NoDerivative(TypeError):
    """Some part of a graph has no derivative in the points."""


def pulled_back_by(rule: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate an encoding's function. `rule(adjoint, *arguments)` gives the derivative in its first argument.

    If that argument is the side, the rule gives pairs of an encoding on that side and the derivative in it.
    """

    def register(function: F) -> F:
        _rules[function] = rule
        return function

    return register


def unchanged(adjoint: Any, *arguments: Any) -> Any:
    """The rule for a function that only checks, converts or shifts its argument."""
    return adjoint


def fixed(function: F) -> F:
    """Decorate an encoding's function whose value, like all that is made from it, counts as constant in the points."""
    _fixed.add(function)
    return function


def is_fixed(encoding: Any) -> bool:
    return type(encoding) is Encoding and (encoding.function in _fixed or is_fixed(encoding.arguments[0]))


def pullback_of(function: Callable[..., Any]) -> Callable[..., Any]:
    if function not in _rules:
        raise NoDerivative
    return _rules[function]


def in_sample(get: Callable[[Any], Any], adjoints: Iterable[tuple[Any, Any]]) -> list[Any]:
    """The derivative in a side's sample, as parts to add up, given the derivatives in some of its encodings.

    The newest encoding goes first, so that each has received all its parts before it is pulled back, once.
    """
    pending: dict[Encoding, list[Any]] = defaultdict(list)

    def gather(found: Iterable[tuple[Any, Any]]) -> None:
        for encoding, adjoint in found:
            if type(encoding) is not Encoding:
                raise NoDerivative
            parts = pending[encoding]
            parts.append(parts.pop() + adjoint if parts and isinstance(adjoint, np.ndarray) else adjoint)

    gather(adjoints)
    while (encoding := max(pending, key=attrgetter("serial"), default=SAMPLE)) is not SAMPLE:
        for adjoint in pending.pop(encoding):
            pulled = pullback_of(encoding.function)(adjoint, *map(get, encoding.arguments))
            gather(pulled if encoding.arguments[0] is SIDE else [(encoding.arguments[0], pulled)])
    return pending[SAMPLE]
