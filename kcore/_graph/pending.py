"""Nodes that wait for the data. Each is resolved once, when the sides are prepared, and serves every theta.

`function` gets the values that the node `reads` from X and from Y. It is a plain function, a method of the kernel, or
a partial of either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kcore._graph.nodes import Alias, Node

if TYPE_CHECKING:
    from kcore._prepare.side import Pair


@dataclass(eq=False, repr=False)
class Pending(Alias):
    function: Callable[..., Any]
    reads: tuple[Any, ...] = ()

    def resolve(self, pair: "Pair") -> Node | None:
        """The node to run on these sides, or None for `value`."""
        raise NotImplementedError


class Check(Pending):
    """``function(pair, x, y, value)`` raises an error if the data is outside the kernel's domain."""

    def resolve(self, pair: "Pair") -> None:
        self.function(pair, *pair.read(self.reads), self.value)


@dataclass(eq=False, repr=False, kw_only=True)
class Branch(Pending):
    """Two formulas for the same values. The `alternative` runs if ``function(x, y)`` is true."""

    alternative: Node

    def resolve(self, pair: "Pair") -> Node | None:
        return self.alternative if self.function(*pair.read(self.reads)) else None


class Widening(Pending):
    """``function(x, y, value)`` gives the precision that this data needs, or None if it needs no more than usual."""

    def resolve(self, pair: "Pair") -> Node | None:
        level = self.function(*pair.read(self.reads), self.value)
        return None if level is None else self.inputs[0].at_least(level)


class Deferred(Pending):
    """A formula that ``function(pair, x, y)`` builds from the data. It gets `value` too, if there is one."""

    def resolve(self, pair: "Pair") -> Node:
        return self.function(pair, *pair.read(self.reads), *self.inputs)


class Settled(Deferred):
    """A deferred formula that comes out the same for any rows of one form."""


@dataclass(eq=False, repr=False, kw_only=True)
class Accelerated(Pending):
    """From `min_pairs` on, ``function(pair, x, y)`` may return a quicker form, such as a look-up in a table."""

    min_pairs: int

    def resolve(self, pair: "Pair") -> Node | None:
        return self.function(pair, *pair.read(self.reads)) if pair.n_pairs >= self.min_pairs else None
