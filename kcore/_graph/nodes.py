"""The kinds of node. Each stands for one number for every pair of a row of X and a row of Y, and never changes."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from kcore._core.codes import Op
from kcore._core.native import few_rows, survey
from kcore._graph import precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.terms import DOT, Term

if TYPE_CHECKING:
    from kcore._graph.vectors import Vectors

Index = slice | np.ndarray
ALL = slice(None)
#: Python computes at most this many rows and columns at a time.
WINDOW = 960


class Node:
    kind: ClassVar[str] = "alias"
    inputs: tuple["Node", ...] = ()
    #: The encodings that it reads from X and from Y, if any.
    reads: tuple[Any, ...] = ()
    precision = precision.SINGLE
    #: For a node that is NaN at some pairs by definition: the warning to give. No wider type would help.
    undefined = ""
    #: Whether it can be infinite or NaN at pairs where its value is unused, as in the branch that a choice doesn't
    #: take.
    is_singular = False

    def but(self, **changes: Any) -> Self:
        node = object.__new__(type(self))
        node.__dict__ = self.__dict__ | changes
        return node

    def at_least(self, level: int) -> Self:
        """The same values, in a graph that runs in this precision or a wider one."""
        return self.but(precision=max(self.precision, level))


class Leaf(Node):
    """A term summed or multiplied over the features."""

    kind = "leaf"
    #: The largest factor by which the kernel magnifies a relative error in this value. If it is unknown (inf), a
    #: distance comes from plain differences.
    sensitivity = math.inf
    #: Whether an edge of a support depends on this value, so that dense rows need plain differences in any case.
    is_exact = False
    keeps_small_values = False
    #: Whether it must avoid the loops for a few rows, which add the features in another order.
    is_always_packed = False
    #: Whether it is the inner product of the rows' own coordinates, which can be taken about another origin.
    has_origin = False
    #: Whether its loops treat huge numbers and NaN among the points as NumPy does. Otherwise those need long double.
    takes_nan: Any = False
    #: For a term that the core interprets: its steps.
    bytecode: Any = None

    def __init__(
        self, term: Term, vectors: "Vectors", weights: Coefficient | None, numbers: np.ndarray | None, parameter: float
    ) -> None:
        self.term, self.vectors, self.weights, self.numbers, self.parameter = term, vectors, weights, numbers, parameter
        self.reads = vectors.x, vectors.y
        self.key: tuple[Any, ...] = term, *self.reads, None if numbers is None else numbers.tobytes(), parameter
        self.precision = precision.SINGLE if numbers is None else precision.for_constants(numbers)

    def keep_small_values(self) -> "Leaf":
        """This leaf in a type wide enough that nothing underflows, for kernels where a tiny difference matters."""
        smallest = 1 if self.numbers is None else survey(self.numbers)[1]
        return self.but(keeps_small_values=True).at_least(precision.for_magnitude(1 / smallest))

    def serving(self, other: "Leaf") -> "Leaf":
        """A leaf that meets the needs of both this one and `other`, which has the same key."""
        needs = "sensitivity", "is_exact", "keeps_small_values", "is_always_packed", "has_origin", "precision"
        return self.but(**{name: max(getattr(self, name), getattr(other, name)) for name in needs})

    def precision_on(self, x: Any, y: Any) -> int:
        """The narrowest type that keeps the promised accuracy on these Points."""
        # The core's `choose_thin` sends a few very wide rows to a loop that compensates for rounding. Other terms
        # can't count on that, since a search for neighbours packs their rows.
        n_rows = min(x.values.shape[0], y.values.shape[0])
        is_compensated = self.term is DOT and n_rows <= few_rows and not self.is_always_packed
        is_long = x.n_features > self.term.float32_features and not is_compensated
        return max(
            self.precision,
            *(precision.DOUBLE if self.takes_nan and each.values.dtype == float else each.precision for each in (x, y)),
            precision.DOUBLE if is_long else precision.SINGLE,
            precision.for_magnitude(1 / min(x.smallest, y.smallest)) if self.keeps_small_values else precision.SINGLE,
        )


class Operation(Node):
    """An element-wise function of up to two nodes. `ops` builds these."""

    kind = "operation"
    #: For a piecewise polynomial f: returns the rows of the table for s f'(s).
    slopes: Callable[[], np.ndarray]
    #: For one of NumPy's functions: which it is.
    ufunc: np.ufunc
    #: For a quotient: whether its divisor may vanish where the kernel is smooth, as in sin(r) / r.
    may_cancel = False

    def __init__(
        self, op: Op, inputs: tuple[Node, ...], a: Any = 0.0, b: Any = 0.0, constants: Coefficient | None = None
    ) -> None:
        self.op, self.inputs, self.a, self.b, self.constants = (
            op,
            inputs,
            Coefficient.of(a),
            Coefficient.of(b),
            constants,
        )
        self.precision = max(
            precision.for_constant(self.a.value),
            precision.for_constant(self.b.value),
            precision.SINGLE if constants is None else precision.for_constants(constants.value),
        )


class Evaluator(NamedTuple):
    """The functions that compute a Block's values, once it is bound to data."""

    #: Takes slices or index arrays of rows and of columns, and returns that rectangle of values.
    rectangle: Callable[[Index, Index], np.ndarray]
    #: Takes two index arrays of equal length, and returns one value per pair. Without it, small rectangles are used.
    paired: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    window: int = WINDOW


class Block(Node):
    """Values that only Python can compute. ``bind(pair, x, y)`` makes their Evaluator from the values that it `reads`.

    If the whole matrix is already stored, in float32 or float64, `bind` may return that instead. If the values depend
    on theta, `changes` lists pairs: a slot and the derivative in that slot, or a node and the derivative in that node.
    A Block has a derivative in the points only if it is a function of other nodes, and reads nothing itself.
    """

    kind = "block"
    precision = precision.DOUBLE

    def __init__(
        self, bind: Callable[..., Any], reads: tuple[Any, ...] = (), changes: Iterable[tuple[Any, Node]] = ()
    ) -> None:
        self.bind, self.reads, self.changes = bind, reads, tuple(changes)


class CustomGradient(Node):
    """A node with parameters hidden in its encodings. The `definition` shows them, and is run only for derivatives."""

    def __init__(self, value: Node, definition: Node) -> None:
        self.inputs, self.definition = (value,), definition


class Split(CustomGradient):
    """A distance between long integers, from their parts. Its `definition` is the leaf, which a search can use."""


class Rescalable(Node):
    """A node with a second form, f(x) k(x, y) f(y) for some f > 0, that stays in range when it is normalised."""

    def __init__(self, value: Node, rescaled: Node) -> None:
        self.inputs, self.rescaled = (value,), rescaled


class Ordered(Node):
    """A node that falls along each row as `keys` rises. The keys tell apart values that rounding has made equal."""

    def __init__(self, value: Node, keys: Node) -> None:
        self.inputs, self.keys = (value,), keys


class DecreasingInDistance(Node):
    """A node that falls to 0 as a `distance` grows. Where it has reached 0, that distance still ranks the pairs.

    If it `is_monotone`, it is a function of the distance alone that never rises, and is never negative.
    """

    def __init__(self, value: Node, distance: Node, is_monotone: bool) -> None:
        self.inputs, self.distance, self.is_monotone = (value,), distance, is_monotone


class Decision(Node):
    """A check or a formula that depends on both sides' values, and so is settled once they are prepared.

    `decide` gets the pair, the values that it `reads`, and its default if it has one. It returns the node to run, or
    None for the default.
    """

    #: With fewer pairs than this it keeps its default, so that a small call needn't prepare its sides.
    least_pairs = 0

    def __init__(self, decide: Callable[..., Node | None], default: Node | None, reads: tuple[Any, ...] = ()) -> None:
        self.decide, self.inputs, self.reads = decide, () if default is None else (default,), reads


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
