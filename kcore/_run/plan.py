"""A plan: a graph, bound to what it reads from two prepared sides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kcore._chunks import slices
from kcore._core.engine import Program
from kcore._graph import precision
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import Encoding
from kcore._graph.graph import Graph
from kcore._graph.nodes import Evaluator, Index, Leaf, Node
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._run.expansion import Expansions, is_large
from kcore._threads import get_num_threads

FLOAT64 = precision.DTYPES[precision.DOUBLE]
_programs: WeakKeyDictionary[Graph, dict[tuple[int, bool], Program]] = WeakKeyDictionary()


class Plan:
    """Each step's operand is a leaf's two Points, a block's Evaluator or matrix of values, or None."""

    def __init__(self, graph: Graph, pair: Pair, dtype: np.dtype = FLOAT64) -> None:
        """The graph's pending nodes must be resolved."""
        self.graph, self.pair, self.dtype, self.symmetric = graph, pair, dtype, pair.x is pair.y
        self.precision = max(graph.precision, precision.OF_TYPE_CHARACTER[dtype.char])
        self.operands: list[Any] = [None] * len(graph.steps)
        #: The most rows and columns that Python may be asked for at a time; 0 if the core computes it all.
        self.window = 0
        self.is_sparse = self.is_mirrored = False
        #: Whether it has all the rows and columns of its sides.
        self.is_whole = True
        self._related: dict[tuple[Graph, np.dtype], Plan] = {}
        self._read(graph.sources)

    def _read(self, positions: Iterable[int]) -> None:
        for index in positions:
            node = self.graph.sources[index]
            values = self.operands[index] = self.pair.read(node.reads)
            if node.kind == "leaf":
                self.precision = max(self.precision, precision_on(node, *values))
                self.is_sparse |= values[0].is_sparse or values[1].is_sparse
                continue
            evaluator = self.operands[index] = node.bind(self.pair, *values, *map(self.pair.x.get, node.arguments))
            if isinstance(evaluator, Evaluator):
                self.window = min(self.window or evaluator.window, evaluator.window)
        self.shape = self.pair.shape
        self.allow_expansions()

    def allow_expansions(self) -> None:
        """Its parts share them, so that they agree with the whole."""
        may_expand = self.is_sparse or is_large(*self.shape)
        self.expansion = Expansions(self.graph, self.operands, self.pair.x) if may_expand else None

    def copy(self) -> "Plan":
        plan = object.__new__(Plan)
        plan.__dict__ = self.__dict__.copy()
        return plan

    @property
    def outputs(self) -> list[Node]:
        return self.graph.outputs

    def leaves(self) -> list[tuple[Leaf, Points, Points]]:
        return [(node, *self.operands[index]) for index, node in self.graph.sources.items() if node.kind == "leaf"]

    def precision_for_small_values(self) -> int:
        """The narrowest type in which nothing that the leaves compute can underflow."""
        return max([self.precision, *(precision_on(leaf.keep_small_values(), x, y) for leaf, x, y in self.leaves())])

    def program(self, level: int | None = None) -> Program:
        """The core's program, bound to this plan's operands and coefficients. The plan must have no window."""
        template = program_of(self.graph, self.precision if level is None else level, self.is_mirrored)
        side = self.pair.x
        variable = () if side.base is side else self.graph.recipes
        steps = self.graph.mirrored_steps if self.is_mirrored else self.graph.steps
        return template.bind(steps, self.operands, self.shape, self.symmetric, self.expansion, variable, side.value_of)

    def value_of(self, coefficient: Coefficient) -> Any:
        """At the plan's theta."""
        side = self.pair.x
        return coefficient.value if side.base is side else side.value_of(coefficient)

    def at(self, pair: Pair) -> "Plan":
        """The plan on the same rows, whose sides have other values for the variables."""
        plan = self.copy()
        plan.pair, plan.operands = pair, self.operands.copy()
        plan._read(self.graph.variable_sources)
        return plan

    def on_rows(self, points: Points) -> "Plan":
        """The plan with these in place of the points of X, in every leaf. Its `pair` doesn't know of them."""
        plan = self.copy()
        operands = plan.operands = self.operands.copy()
        for index, leaf in self.graph.sources.items():
            y = operands[index][1]
            operands[index], plan.precision = (points, y), max(plan.precision, precision_on(leaf, points, y))
        plan.shape = points.stored.shape[0], self.shape[1]
        plan.allow_expansions()
        return plan

    def of(self, outputs: Sequence[Node], dtype: np.dtype = FLOAT64) -> "Plan":
        """A plan for other nodes, on all rows of the same sides."""
        plan = Plan(Graph(outputs), self.pair, dtype)
        return plan.transposed() if self.is_mirrored else plan

    def summand(self, node: Node) -> "Plan":
        """A plan for a node on some of this one's leaves and blocks, with the same rows and columns."""
        plan = self.copy()
        plan.graph = Graph([node])
        plan.operands, plan._related = [None] * len(plan.graph.steps), {}
        for index, source in plan.graph.sources.items():
            plan.operands[index] = self.operands[self.graph.position(source)]
        return plan

    def related(self, graph: Graph, variables: Mapping[Encoding, Any], dtype: np.dtype = FLOAT64) -> "Plan":
        """Like `of`, for a graph that is run again and again, with new values for these variables or for theta."""
        pair = self.pair.given(variables) if variables else self.pair
        if known := self._related.get((graph, dtype)):
            return known.at(pair)
        plan = Plan(graph, pair, dtype)
        known = plan.copy()  # without the variables' values, which may be large
        known.pair, known.operands, known.expansion = pair.base, plan.operands.copy(), None
        for index in graph.variable_sources:
            known.operands[index] = None
        self._related[graph, dtype] = known
        return plan

    def in_float64(self) -> "Plan":
        plan = self.copy()
        plan.dtype, plan.precision = FLOAT64, max(self.precision, precision.DOUBLE)
        return plan

    def without_symmetry(self) -> "Plan":
        """The plan, with both halves of its matrix to be computed."""
        plan = self.copy()
        plan.symmetric = False
        return plan

    def kept(self) -> "Plan":
        """A plan for many runs, which packs its points only in the first."""
        keep = cache(Points.keeping)
        return self._mapped(lambda x, y: (keep(x), keep(y)), lambda operand: operand)

    def take(self, rows: Index, columns: Index) -> "Plan":
        """The plan for some rows and columns. Nothing is prepared again, and nothing is computed yet."""

        def of_block(whole: Evaluator) -> Evaluator:
            down, across = np.arange(self.shape[0])[rows], np.arange(self.shape[1])[columns]
            return Evaluator(
                lambda i, j: whole.rectangle(down[i], across[j]),
                lambda i, j: _at_pairs(whole, down[i], across[j]),
                whole.window,
            )

        return self._taken(rows, columns, of_block, self.window)

    def computed(self, rows: Index, columns: Index) -> "Plan":
        """Like `take`, for at most one window, but the blocks' values are computed in Python right away."""
        return self._taken(rows, columns, lambda block: _as_values(block.rectangle(rows, columns)), window=0)

    def computed_at(self, rows: np.ndarray, columns: np.ndarray) -> "Plan":
        """A plan without a window whose entry (p, p) is this one's (rows[p], columns[p]). The others mean nothing."""
        shape = len(rows), len(rows)
        return self._taken(rows, columns, lambda block: np.broadcast_to(_at_pairs(block, rows, columns), shape), 0)

    def transposed(self) -> "Plan":
        """The plan with X and Y swapped."""

        def of_block(block: Any) -> Any:
            if isinstance(block, np.ndarray):
                return block.T
            return Evaluator(lambda i, j: block.rectangle(j, i).T, lambda i, j: _at_pairs(block, j, i), block.window)

        plan = self._mapped(lambda x, y: (y, x), of_block)
        plan.shape, plan.is_mirrored = self.shape[::-1], not self.is_mirrored
        return plan

    def _taken(self, rows: Index, columns: Index, of_block: Callable[[Evaluator], Any], window: int) -> "Plan":
        take_rows = cache(lambda points: points.take(rows))
        take_columns = take_rows if rows is columns else cache(lambda points: points.take(columns))
        plan = self._mapped(
            lambda x, y: (take_rows(x), take_columns(y)),
            lambda block: block[rows][:, columns] if isinstance(block, np.ndarray) else of_block(block),
        )
        plan.shape = count_of(rows, self.shape[0]), count_of(columns, self.shape[1])
        plan.symmetric, plan.is_whole, plan.window = self.symmetric and rows is columns, False, window
        return plan

    def _mapped(self, of_leaf: Callable[[Points, Points], Any], of_block: Callable[[Any], Any]) -> "Plan":
        plan = self.copy()
        operands = plan.operands = self.operands.copy()
        for index, node in self.graph.sources.items():
            operands[index] = of_leaf(*operands[index]) if node.kind == "leaf" else of_block(operands[index])
        return plan


def program_of(graph: Graph, level: int, is_mirrored: bool = False) -> Program:
    """The graph's program in one precision, not yet bound to data. `is_mirrored` swaps X and Y in interpreted terms."""
    known = _programs.get(graph) or _programs.setdefault(graph, {})
    if (level, is_mirrored) not in known:
        steps, outputs = graph.mirrored_steps if is_mirrored else graph.steps, list(map(graph.position, graph.outputs))
        known[level, is_mirrored] = Program(steps, outputs, precision.DTYPES[level], get_num_threads)
    return known[level, is_mirrored]


def bind(graph: Graph, dtype: np.dtype, operands: list[Any], *arguments: Any) -> Program:
    """A program on operands that come from no pair of sides. The arguments are those of `Program.bind`."""
    return program_of(graph, precision.OF_TYPE_CHARACTER[dtype.char]).bind(graph.steps, operands, *arguments)


def precision_on(leaf: Leaf, x: Points, y: Points) -> int:
    """The narrowest type in which the core keeps the promised accuracy for this leaf, on these points."""
    is_long = x.n_features > leaf.term.float32_features
    level = max(leaf.precision, precision.DOUBLE if is_long else precision.SINGLE)
    for points in (x,) if x is y else (x, y):
        level = max(level, precision.DOUBLE if leaf.takes_nan and points.stored.dtype == float else points.precision)
    return max(level, precision.for_magnitude(1 / min(x.smallest, y.smallest))) if leaf.keeps_small_values else level


def count_of(index: Index, total: int) -> int:
    return len(range(total)[index]) if isinstance(index, slice) else len(index)


def _as_values(values: np.ndarray) -> np.ndarray:
    return np.require(values, np.float64, "A")


def _at_pairs(block: Evaluator, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if block.paired is not None:
        return _as_values(block.paired(rows, columns))
    squares = (block.rectangle(rows[some], columns[some]) for some in slices(len(rows), min(block.window, 32)))
    return _as_values(np.concatenate(list(map(np.diagonal, squares))))
