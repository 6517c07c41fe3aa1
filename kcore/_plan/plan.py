"""A plan: nodes in running order, with the shape and dtype of the result."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from kcore._core.program import Program
from kcore._plan import precision
from kcore._plan.nodes import Block, Leaf, Node, Values
from kcore._plan.points import Index, Points
from kcore._threads import get_num_threads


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


def _count(index: Index, total: int) -> int:
    return len(range(total)[index]) if isinstance(index, slice) else len(index)


class Plan:
    def __init__(self, outputs: Sequence[Node], shape: tuple[int, int], dtype: np.dtype, symmetric: bool) -> None:
        self.outputs, self.shape, self.dtype, self.symmetric = list(outputs), shape, dtype, symmetric
        self.nodes = running_order(outputs)
        self.blocks = [node for node in self.nodes if isinstance(node, Block)]
        self.undefined = next((node.undefined for node in self.nodes if node.undefined), "")
        self.precision = max(precision.OF_TYPE_CHARACTER[dtype.char], *[node.precision for node in self.nodes])

    def program(self, level: int | None = None) -> Program:
        dtype = precision.DTYPES[self.precision if level is None else level]
        return Program(self.nodes, self.outputs, *self.shape, dtype, get_num_threads)

    def run(self, sink: Callable[[Program], bool], least: int = precision.SINGLE) -> bool:
        """Run a sink that returns whether its values were finite, and return the same.

        An overflow on the way to a finite value goes away in a wider type, so those are tried in turn.
        """
        levels = range(max(self.precision, least), len(precision.DTYPES))
        return any(sink(self.program(level)) for level in levels[: 1 if self.undefined else None])

    def in_float64(self) -> "Plan":
        return Plan(self.outputs, self.shape, precision.DTYPES[precision.DOUBLE], self.symmetric)

    def window(self, rows: Index, columns: Index) -> "Plan":
        """The plan for part of the matrix, with every Block computed."""
        symmetric = self.symmetric and rows is columns
        take_rows = cache(lambda points: points.take(rows))
        take_columns = take_rows if rows is columns else cache(lambda points: points.take(columns))
        shape = _count(rows, self.shape[0]), _count(columns, self.shape[1])
        return self._rebuilt(
            lambda leaf: (take_rows(leaf.x), take_columns(leaf.y)),
            lambda node: node.function(rows, columns) if isinstance(node, Block) else node.values[rows][:, columns],
            shape,
            symmetric,
        )

    def diagonal_window(self, rows: np.ndarray, columns: np.ndarray) -> "Plan":
        """A plan whose entry (p, p) is this one's (rows[p], columns[p]). Its other entries mean nothing."""
        shape = len(rows), len(rows)
        take_rows, take_columns = cache(lambda x: x.take(rows)), cache(lambda y: y.take(columns))
        return self._rebuilt(
            lambda leaf: (take_rows(leaf.x), take_columns(leaf.y)),
            lambda node: np.broadcast_to(
                node.paired(rows, columns) if isinstance(node, Block) else node.values[rows, columns], shape
            ),
            shape,
            False,
        )

    def transposed(self) -> "Plan":
        """For a plan without Blocks. Every term is symmetric in x and y, so the sides just change places."""
        return self._rebuilt(
            lambda leaf: (leaf.y, leaf.x), lambda node: node.values.T, self.shape[::-1], self.symmetric
        )

    def windows(self, size: int = Block.WINDOW) -> Iterator[tuple[slice, slice]]:
        """Windows of this size, or less if a Block asks. They cover the matrix, or a symmetric one's lower half."""
        size = min([size, *(block.window for block in self.blocks)])
        down, across = ([slice(i, min(i + size, n)) for i in range(0, n, size)] for n in self.shape)
        for index, rows in enumerate(down):
            for columns in down[: index + 1] if self.symmetric else across:
                yield rows, columns

    def _rebuilt(
        self,
        sides: Callable[[Leaf], tuple[Points, Points]],
        values: Callable[..., np.ndarray],
        shape: tuple[int, int],
        symmetric: bool,
    ) -> "Plan":
        new: dict[Node, Node] = {}
        for node in self.nodes:
            if isinstance(node, Leaf):
                new[node] = node.part(*sides(node))
            elif isinstance(node, Block | Values):
                new[node] = Values(values(node))
            else:
                new[node] = copy.copy(node)
                new[node].inputs = tuple(new[source] for source in node.inputs)
        return Plan([new[node] for node in self.outputs], shape, self.dtype, symmetric)
