"""How a derivative in an encoding's value becomes one in what it was made from, and at last in the argument itself."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from kcore._graph.encodings import SAMPLE, SIDE, Encoding

F = TypeVar("F", bound=Callable[..., Any])

_rules: dict[Callable[..., Any], Callable[..., Any]] = {}
_fixed: set[Callable[..., Any]] = set()


class NoDerivative(TypeError):
    """Some part of a graph has no derivative in the points."""


def pulled_back_by(rule: Callable[..., Any]) -> Callable[[F], F]:
    """For an encoding's function. ``rule(adjoint, *arguments)`` gives the derivative in its first argument.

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
    """For an encoding's function whose value doesn't depend on the points."""
    _fixed.add(function)
    return function


def is_fixed(encoding: Any) -> bool:
    return type(encoding) is Encoding and encoding.function in _fixed


def pullback_of(function: Callable[..., Any] | None) -> Callable[..., Any]:
    if function not in _rules:
        raise NoDerivative
    return _rules[function]


def in_sample(get: Callable[[Any], Any], adjoints: Iterable[tuple[Any, Any]]) -> Iterator[Any]:
    """The parts of the derivative in a side's sample, from those in some of its encodings."""
    for encoding, adjoint in adjoints:
        if encoding is SAMPLE:
            yield adjoint
            continue
        pulled = pullback_of(getattr(encoding, "function", None))(adjoint, *map(get, encoding.arguments))
        source = encoding.arguments[0]
        yield from in_sample(get, pulled if source is SIDE else [(source, pulled)])
