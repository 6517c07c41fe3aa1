"""The kinds of node. Each stands for one number for every pair of a row of X and a row of Y."""

import copy
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from kcore._core.codes import Op, Term
from kcore._core.program import survey
from kcore._plan import precision
from kcore._plan.expansion import Expansion, choose_expansion
from kcore._plan.points import Index, Points

_PRODUCTS = frozenset({Term.HINGE_PRODUCT, Term.COSINE_PRODUCT, Term.SUBSETS, Term.ELEMENTARY})
#: The terms that the core computes on CSR input.
SPARSE_TERMS = frozenset({Term.DOT, Term.SQUARED, Term.SCALED, Term.ABSOLUTE})


class Node:
    kind: ClassVar[str]
    inputs: tuple["Node", ...] = ()
    precision = precision.SINGLE
    #: For a node that is NaN at some pairs by definition: the warning to give. No wider type would help.
    undefined = ""


class Leaf(Node):
    """A term summed or multiplied over the features."""

    kind = "leaf"
    #: The most that a relative error in this value is multiplied by, on its way to the kernel's error.
    sensitivity = 0.0
    #: Whether an edge of a support depends on this value, so that only plain differences will do.
    is_exact = False
    keeps_small_values = False
    #: Whether it is the inner product of the rows' own coordinates, which can be taken about another origin.
    has_origin = False
    _whole: "Leaf | None" = None

    def __init__(
        self, term: Term, x: Points, y: Points, weights: np.ndarray | None = None, parameter: float = 0.0
    ) -> None:
        self.term, self.x, self.y, self.weights, self.parameter = term, x, y, weights, parameter
        self._expansions: dict[str, Expansion | None] = {}
        # Beyond these widths, float32's rounding errors could add up to its tolerance.
        too_wide = x.n_features > (32 if term in _PRODUCTS else 4096)
        self.precision = max(
            precision.OF_TYPE_CHARACTER[x.values.dtype.char],
            precision.OF_TYPE_CHARACTER[y.values.dtype.char],
            precision.for_magnitude(max(x.largest, y.largest)),
            precision.DOUBLE if too_wide or x.is_sparse or term is Term.POWERED else precision.SINGLE,
            *(() if weights is None else map(precision.for_constant, _magnitudes(weights))),
        )

    def keep_small_values(self) -> "Leaf":
        """For kernels to which a tiny difference is not nearly zero: nothing may underflow."""
        self.keeps_small_values = True
        smallest = min(self.x.smallest, self.y.smallest, 1 if self.weights is None else survey(self.weights)[1])
        self.precision = max(self.precision, precision.for_magnitude(1 / smallest))
        return self

    def expansion(self, dtype: np.dtype) -> Expansion | None:
        """How to get this distance from dot products, where that pays. Parts follow their whole."""
        whole = self._whole or self
        if dtype.char not in whole._expansions:
            whole._expansions[dtype.char] = choose_expansion(whole, dtype)
        return whole._expansions[dtype.char]

    def part(self, x: Points, y: Points) -> "Leaf":
        part = copy.copy(self)
        part.x, part.y, part._whole = x, y, self._whole or self
        return part


def _magnitudes(values: np.ndarray) -> tuple[float, float]:
    largest, smallest = survey(values)
    return largest, min(smallest, largest)


class Operation(Node):
    """An element-wise function of up to two nodes. `kcore._plan.ops` builds these."""

    kind = "operation"

    def __init__(
        self,
        op: Op,
        inputs: tuple[Node, ...],
        a: float = 0.0,
        b: float = 0.0,
        constants: np.ndarray | None = None,
    ) -> None:
        self.op, self.inputs, self.a, self.b, self.constants = op, inputs, float(a), float(b), constants
        self.precision = max(
            map(precision.for_constant, (a, b, *(() if constants is None else _magnitudes(constants))))
        )


class Block(Node):
    """Values that only Python can compute. Sinks ask for them a window at a time, between calls of the core.

    `function(rows, columns)` takes slices or index arrays, and returns that rectangle of values.
    `paired(rows, columns)` takes two index arrays of one length, and returns one value a pair.
    """

    WINDOW = 960

    kind = "block"
    precision = precision.DOUBLE

    def __init__(
        self,
        function: Callable[[Index, Index], np.ndarray],
        paired: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
        window: int = WINDOW,
    ) -> None:
        self.function, self.paired, self.window = function, paired or self._diagonals, window

    def _diagonals(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        step = min(self.window, 32)
        return np.concatenate(
            [np.diagonal(self.function(rows[i : i + step], columns[i : i + step])) for i in range(0, len(rows), step)]
        )


class Values(Node):
    """A Block's values on one window."""

    kind = "values"
    precision = precision.DOUBLE

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.require(values, np.float64, "A")
