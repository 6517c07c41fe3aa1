"""A plan: a graph, bound to what it reads from two prepared sides."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from kcore._core.native import Program
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import Decision, Evaluator, Index, Leaf, Node
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._run.expansion import Expansions


class Plan:
    """Each step's operand is a leaf's two Points, a block's Evaluator or matrix of values, or None."""

    def __init__(self, graph: Graph, pair: Pair, dtype: np.dtype = precision.DTYPES[precision.DOUBLE]) -> None:
        """The graph's decisions must be settled."""
        self.graph, self.pair, self.dtype, self.symmetric = graph, pair, dtype, pair.x is pair.y
        self.precision = max(graph.precision, precision.OF_TYPE_CHARACTER[dtype.char])
        self.operands: list[Any] = [None] * len(graph.steps)
        #: The most rows and columns that Python may be asked for at a time; 0 if the core computes it all.
        self.window = 0
        self.is_sparse = self.is_mirrored = False
        for index, node in graph.sources.items():
            values = self.operands[index] = pair.read(node.reads)
            if node.kind == "leaf":
                self.precision = max(self.precision, node.precision_on(*values))
                self.is_sparse |= values[0].is_sparse
            else:
                evaluator = self.operands[index] = node.bind(pair, *values)
                if isinstance(evaluator, Evaluator):
                    self.window = min(self.window or evaluator.window, evaluator.window)
        self.shape = pair.shape
        self.expansion = Expansions(graph, self.operands)  # shared with its parts, so that they agree with the whole

    @property
    def outputs(self) -> list[Node]:
        return self.graph.outputs

    def leaves(self) -> list[tuple[Leaf, Points, Points]]:
        return [(node, *self.operands[index]) for index, node in self.graph.sources.items() if node.kind == "leaf"]

    def precision_for_small_values(self) -> int:
        """The narrowest type in which nothing that the leaves compute can underflow."""
        needs = (leaf.keep_small_values().precision_on(x, y) for leaf, x, y in self.leaves())
        return max([self.precision, *needs])

    def program(self, level: int | None = None) -> Program:
        """The core's program, bound to this plan's operands. The plan must have no window."""
        template = self.graph.program(self.precision if level is None else level, self.is_mirrored)
        return template.bind(self.operands, *self.shape, self.symmetric, self.expansion)

    def of(self, outputs: Sequence[Node]) -> "Plan":
        """A plan for other nodes, on all rows of the same sides, in float64."""
        return Plan(Graph(outputs), self.pair)

    def but(self, **changes: Any) -> "Plan":
        plan = object.__new__(Plan)
        plan.__dict__ = self.__dict__ | changes
        return plan

    def in_float64(self) -> "Plan":
        return self.but(dtype=precision.DTYPES[precision.DOUBLE], precision=max(self.precision, precision.DOUBLE))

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

        return self._taken(rows, columns, of_block)

    def computed(self, rows: Index, columns: Index) -> "Plan":
        """Like `take`, for at most one window, but the blocks' values are computed in Python right away."""
        return self._taken(rows, columns, lambda block: _as_values(block.rectangle(rows, columns))).but(window=0)

    def computed_at(self, rows: np.ndarray, columns: np.ndarray) -> "Plan":
        """A plan without a window whose entry (p, p) is this one's (rows[p], columns[p]). The others mean nothing."""
        shape = len(rows), len(rows)
        plan = self._taken(rows, columns, lambda block: np.broadcast_to(_at_pairs(block, rows, columns), shape))
        return plan.but(window=0)

    def transposed(self) -> "Plan":
        """The plan with X and Y swapped."""

        def of_block(block: Any) -> Any:
            if isinstance(block, np.ndarray):
                return block.T
            return Evaluator(lambda i, j: block.rectangle(j, i).T, lambda i, j: _at_pairs(block, j, i), block.window)

        return self._mapped(lambda x, y: (y, x), of_block, shape=self.shape[::-1], is_mirrored=not self.is_mirrored)

    def _taken(self, rows: Index, columns: Index, of_block: Callable[[Any], Any]) -> "Plan":
        take_rows = cache(lambda points: points.take(rows))
        take_columns = take_rows if rows is columns else cache(lambda points: points.take(columns))
        return self._mapped(
            lambda x, y: (take_rows(x), take_columns(y)),
            lambda block: block[rows][:, columns] if isinstance(block, np.ndarray) else of_block(block),
            shape=(count_of(rows, self.shape[0]), count_of(columns, self.shape[1])),
            symmetric=self.symmetric and rows is columns,
        )

    def _mapped(self, of_leaf: Callable[..., Any], of_block: Callable[[Any], Any], **changes: Any) -> "Plan":
        operands = self.operands.copy()
        for index, node in self.graph.sources.items():
            operands[index] = of_leaf(*operands[index]) if node.kind == "leaf" else of_block(operands[index])
        return self.but(operands=operands, **changes)


def settled(graph: Graph, pair: Pair) -> Graph:
    """The graph with each of its decisions made on these sides. It is the same graph if all keep their defaults."""

    def decided(node: Node) -> Node | None:
        if not isinstance(node, Decision) or (node.least_pairs and pair.n_pairs < node.least_pairs):
            return None
        if chosen := node.decide(pair, *pair.read(node.reads), *node.inputs):
            return chosen if node.precision <= chosen.precision else chosen.at_least(node.precision)
        return None

    return graph.rewritten(decided) if graph.has_decisions else graph


def count_of(index: Index, total: int) -> int:
    return len(range(total)[index]) if isinstance(index, slice) else len(index)


def _as_values(values: np.ndarray) -> np.ndarray:
    return np.require(values, np.float64, "A")


def _at_pairs(block: Evaluator, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if block.paired is not None:
        return _as_values(block.paired(rows, columns))
    step = min(block.window, 32)
    squares = (block.rectangle(rows[i : i + step], columns[i : i + step]) for i in range(0, len(rows), step))
    return _as_values(np.concatenate(list(map(np.diagonal, squares))))
