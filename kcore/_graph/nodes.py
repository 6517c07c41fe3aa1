"""The kinds of node. Each stands for one number for every pair of a row of X and a row of Y, and never changes."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from kcore._graph.codes import Op
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import is_variable
from kcore._graph.precision import DOUBLE, SINGLE, for_magnitude, magnitudes
from kcore._graph.terms import Term

if TYPE_CHECKING:
    from kcore._graph.bytecode import Bytecode
    from kcore._graph.vectors import Vectors

Index = slice | np.ndarray
ALL = slice(None)
#: Python computes at most this many rows and columns at a time.
WINDOW = 960


class _Edges:
    inputs: tuple["Node", ...] = ()
    #: The encodings that it reads from X and from Y, if any.
    reads: tuple[Any, ...] = ()


@dataclass(eq=False, repr=False, kw_only=True)
class Node(_Edges):
    kind: ClassVar[str]
    precision: int = SINGLE
    #: For a node that is NaN at some pairs by definition: the warning to give. No wider type would help.
    undefined: str = ""
    #: Whether it can be infinite or NaN at pairs where its value is unused, as in the branch that `where` doesn't take.
    is_singular: bool = False

    def with_inputs(self, inputs: tuple["Node", ...]) -> Self:
        node = replace(self)
        node.inputs = inputs
        return node

    def at_least(self, level: int) -> Self:
        """The same values, in a graph that runs in this precision or a wider one."""
        return replace(self, precision=max(self.precision, level))

    def singular(self, is_singular: bool = True) -> Self:
        return replace(self, is_singular=is_singular)

    def coefficients(self) -> list[Coefficient]:
        return []

    @property
    def reads_variables(self) -> bool:
        """Whether what it takes from the sides changes with theta, or with another variable."""
        return any(map(is_variable, self.reads))


@dataclass(eq=False, repr=False)
class Leaf(Node):
    """A term summed or multiplied over the features."""

    kind = "leaf"
    term: Term
    vectors: "Vectors"
    #: The weights as they were given, for derivatives; and as the core reads them, with any second weights after them.
    weights: Coefficient | None = None
    per_feature: Coefficient | None = None
    parameter: float = 0.0
    _: KW_ONLY
    #: The largest factor by which the kernel magnifies a relative error in this value. If it is unknown (inf), a
    #: distance comes from plain differences.
    sensitivity: float = math.inf
    #: Whether an edge of a support depends on this value, so that dense rows need plain differences in any case.
    is_exact: bool = False
    keeps_small_values: bool = False
    #: Whether it must avoid the loops for a few rows, which add the features in another order.
    is_always_packed: bool = False
    #: Whether it is the inner product of the rows' own coordinates, which can be taken about another origin.
    has_origin: bool = False
    #: Whether its loops treat huge numbers and NaN among the points as NumPy does. Otherwise those need long double.
    takes_nan: bool = False
    #: For a term that the core interprets: its steps.
    bytecode: "Bytecode | None" = None

    def __post_init__(self) -> None:
        self.reads, weights = (self.vectors.x, self.vectors.y), self.per_feature
        self.numbers: Any = weights and weights.value
        identity = weights and (weights.recipe if weights.is_variable else weights.value.tobytes())
        self.key: Hashable = self.term, *self.reads, identity, self.parameter

    def coefficients(self) -> list[Coefficient]:
        return [self.per_feature] if self.per_feature else []

    def keep_small_values(self) -> Self:
        """This leaf in a type wide enough that nothing underflows, for kernels where a tiny difference matters."""
        level = SINGLE if self.numbers is None else for_magnitude(1 / magnitudes(self.numbers)[1])
        return replace(self, keeps_small_values=True, precision=max(self.precision, level))

    def serving(self, other: "Leaf") -> Self:
        """A leaf that meets the needs of both this one and `other`, which has the same key."""
        needs = "sensitivity", "is_exact", "keeps_small_values", "is_always_packed", "has_origin", "precision"
        if all(getattr(self, name) >= getattr(other, name) for name in needs):
            return self
        return replace(self, **{name: max(getattr(self, name), getattr(other, name)) for name in needs})


@dataclass(eq=False, repr=False)
class Operation(Node):
    """An element-wise function of up to two nodes. `ops` builds these."""

    kind = "operation"
    op: Op
    a: Coefficient
    b: Coefficient
    constants: Coefficient | None = None
    inputs: tuple[Node, ...] = ()
    _: KW_ONLY
    #: For a piecewise polynomial f: returns the rows of the table for s f'(s).
    slopes: Callable[[], np.ndarray] | None = None
    #: For one of NumPy's functions: which it is.
    ufunc: np.ufunc | None = None
    #: For a quotient: whether its divisor may vanish where the kernel is smooth, as in sin(r) / r.
    may_cancel: bool = False

    def coefficients(self) -> list[Coefficient]:
        return [self.a, self.b, self.constants] if self.constants else [self.a, self.b]


class Evaluator(NamedTuple):
    """The functions that compute a Block's values, once it is bound to data."""

    #: Takes slices or index arrays of rows and of columns, and returns that rectangle of values.
    rectangle: Callable[[Index, Index], np.ndarray]
    #: Takes two index arrays of equal length, and returns one value per pair. Without it, small rectangles are used.
    paired: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    window: int = WINDOW


@dataclass(eq=False, repr=False)
class Block(Node):
    """Values that only Python can compute. ``bind(pair, x, y, *arguments)`` makes their Evaluator from what it `reads`.

    If the whole matrix is already stored, in float32 or float64, `bind` may return that instead. If the values depend
    on theta, `derivatives` lists pairs: an index in theta or a node, and the derivative in that. A Block has a
    derivative in the points only if it is a function of other nodes, and reads nothing itself.
    """

    kind = "block"
    bind: Callable[..., Evaluator | np.ndarray]
    reads: tuple[Any, ...] = ()
    derivatives: Sequence[tuple[int | Node, Node]] = ()
    _: KW_ONLY
    arguments: tuple[Any, ...] = ()
    precision: int = DOUBLE

    @property
    def reads_variables(self) -> bool:
        return any(map(is_variable, (*self.reads, *self.arguments)))


@dataclass(eq=False, repr=False)
class Alias(Node):
    """Has the values of another node, and says something about them. The core never sees it."""

    kind = "alias"
    value: Node | None

    def __post_init__(self) -> None:
        self.inputs = () if self.value is None else (self.value,)

    def with_inputs(self, inputs: tuple[Node, ...]) -> Self:
        return replace(self, value=inputs[0])


@dataclass(eq=False, repr=False)
class CustomGradient(Alias):
    """A node with parameters hidden in its encodings. The `definition` shows them, and is run only for derivatives."""

    definition: Node


class Split(CustomGradient):
    """A distance between long integers, from their parts. Its `definition` is the leaf, which a search can use."""


@dataclass(eq=False, repr=False)
class Rescalable(Alias):
    """A node with a second form, f(x) k(x, y) f(y) for some f > 0, that stays in range when it is normalised."""

    rescaled: Node


@dataclass(eq=False, repr=False)
class Ordered(Alias):
    """A node that falls along each row as `keys` rises. The keys tell apart values that rounding has made equal."""

    keys: Node


@dataclass(eq=False, repr=False)
class DecreasingInDistance(Alias):
    """A node that falls to 0 as a `distance` grows. Where it has reached 0, that distance still ranks the pairs."""

    distance: Node
    #: Whether it is a function of the distance alone that never rises, and is never negative.
    is_monotone: bool


def running_order(outputs: Sequence[Node]) -> list[Node]:
    """Each node after its inputs. Not recursive, since a long sum is a deep graph."""
    ordered: dict[Node, None] = {}
    stack = list(reversed(outputs))
    while stack:
        for source in stack[-1].inputs:
            if source not in ordered:
                stack.append(source)
                break
        else:
            ordered[stack.pop()] = None
    return list(ordered)
