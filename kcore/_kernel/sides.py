"""What a kernel's encodings and pending nodes may ask of the engine, once the data is there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.codes import Source
from kcore._graph.encodings import SAMPLE, SIDE, Encoding
from kcore._graph.graph import Graph
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._graph.pullbacks import pulled_back_by
from kcore._graph.terms import DOT
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import Inputs
from kcore._kernel.properties import Interval
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._run import contraction, dense, pairs, sums
from kcore._run.plan import Plan
from kcore._run.plan import precision_on as precision_on
from kcore._system import HAS_LONG_DOUBLE

_SQUARED_NORMS = Graph([Vectors(SAMPLE, SAMPLE).leaf(DOT)])


def plan_on(pair: Pair, graph: Graph, indices: range = range(0)) -> Plan:
    """A float64 plan for the graph's outputs, followed by the derivatives in these entries of theta."""
    graph = graph.resolved(pair)
    return Plan(graph.with_gradient(indices) if indices else graph, pair)


def resolved_on(pair: Pair, node: Node) -> Node:
    """Resolve the pending nodes inside a node, such as one that a Deferred node has built."""
    return Graph([node]).resolved(pair).outputs[0]


def diagonal(plan: Plan) -> np.ndarray:
    """Each output's entries (i, i). An overflow is left to the caller."""
    return pairs.diagonal(plan, warns=False)


def matrices(plan: Plan) -> np.ndarray:
    """Each output's matrix. An overflow is left to the caller."""
    values = np.empty((len(plan.outputs), *plan.shape))
    dense.fill(plan, list(values))
    return values


def extent(pair: Pair, graph: Graph) -> Interval:
    """The least and greatest value of a resolved graph, with 0 counted in. It takes a whole pass, in bounded memory."""
    plan = Plan(graph, pair)
    if not pair.is_paired:
        return Interval(*sums.extent(plan))
    values = diagonal(plan) if plan.shape[0] == plan.shape[1] else np.zeros(1)
    return Interval(values.min(initial=0), values.max(initial=0))


def on_diagonal(side: Side, graph: Graph, weights: np.ndarray) -> Iterable[tuple[Any, np.ndarray]]:
    """The derivative of sum_i weights[i] k(x_i, x_i) with respect to each encoding that the graph reads."""
    plan, entries = plan_on(Pair.along(side), graph), sparse.diags_array(weights, format="csr")
    return contraction.points_over_entries(plan, entries, (Source.X_ROW, Source.Y_ROW)).items()


def against_one_row(side: Side, other: Side, graph: Graph, weights: np.ndarray) -> Iterable[tuple[Any, np.ndarray]]:
    """Like `on_diagonal`, for sum_i weights[i] k(x_i, o), where o is the other side's only row."""
    plan, entries = plan_on(Pair(side, other), graph), sparse.csr_array(weights[:, None])
    return contraction.points_over_entries(plan, entries, (Source.X_ROW,)).items()


@pulled_back_by(lambda adjoint, side, graph, indices: on_diagonal(side, graph, adjoint[0]))
def own_values(side: Side, graph: Graph, indices: range) -> np.ndarray:
    """Each output's k(x, x) for each row. With `indices`, the one output is followed by its derivatives in those."""
    return diagonal(plan_on(Pair.along(side), graph, indices))


def own_features(side: Side, graph: Graph) -> np.ndarray:
    """Each row's per-feature terms against itself, for an interpreted leaf that doesn't sum over the features."""
    rows = np.arange(len(side.sample))
    return pairs.features_at(plan_on(Pair.along(side), graph), rows, rows)


def squared_norms(points: Points, dtype: np.dtype) -> np.ndarray:
    """A column of |x|^2, which rounds as the core's dot products do."""
    side = Side(Sample("the rows", points.stored))
    side.values[SAMPLE] = points
    return pairs.diagonal(Plan(_SQUARED_NORMS, Pair.along(side), dtype)).T


def gram_graphs(inputs: Inputs, build: Callable[[Inputs], list[Node]]) -> tuple[Graph, Graph]:
    """The graph for X's rows with themselves, and that for Y's."""
    left, right = inputs.grams()
    graph = Graph(build(left))
    return graph, graph if left == right else Graph(build(right))


def diagonals(graphs: Iterable[Graph]) -> tuple[Encoding, ...]:
    """For each side's graph, the encoding of its diagonal: an array with one row per output."""
    return tuple(Encoding(own_values, SIDE, graph, range(0)) for graph in graphs)


def numbers(tables: Iterable[Any], index: int = 0) -> Vectors:
    """One number per row of each side, from two arrays or their encodings, for use in a PLUS or DOT leaf."""
    x, y = (Encoding(_column, each, index) if isinstance(each, Encoding) else _column(each, index) for each in tables)
    return Vectors(x, y)


def numbers_with_derivatives(tables: Sequence[Encoding], indices: range) -> Vectors:
    """Like `numbers`, for arrays whose later rows are the derivatives of the first row in these entries of theta."""
    return replace(
        numbers(tables), derivatives=tuple((index, numbers(tables, row)) for row, index in enumerate(indices, 1))
    )


def _in_table(adjoint: np.ndarray, table: np.ndarray, index: int) -> np.ndarray:
    whole = np.zeros(np.atleast_2d(table).shape)
    whole[index] = adjoint[:, 0]
    return whole


@pulled_back_by(_in_table)
def _column(table: np.ndarray, index: int) -> Points:
    return Points(np.atleast_2d(table)[index, :, None])


def elementwise(*functions: Callable[[Node], Node]) -> Callable[[np.ndarray], np.ndarray]:
    """Wrap the core's operations as a function of a float64 array, for cases where NumPy's are less accurate."""
    return partial(dense.elementwise, Graph([function(contraction.MATRIX) for function in functions]))


def in_python(function: Callable[[np.ndarray], np.ndarray], source: Node, slope: Node | None = None) -> Block:
    """A NumPy function of a node, element by element. `slope` is its derivative in that node."""
    return Block(_mapped, derivatives=[] if slope is None else [(source, slope)], arguments=(function, Graph([source])))


def _mapped(pair: Pair, function: Callable[[np.ndarray], np.ndarray], graph: Graph) -> Evaluator:
    plan = plan_on(pair, graph)
    if not HAS_LONG_DOUBLE and plan.precision == precision.EXTENDED:
        # The function may tell apart tiny numbers, or huge ones. A logarithm shows the core's guard if those are lost.
        plan = plan.of([*plan.outputs, ops.clip(ops.log(ops.absolute(plan.outputs[0])), -1e6, 1e6)])
    return Evaluator(
        lambda rows, columns: function(matrices(plan.take(rows, columns))[0]),
        lambda rows, columns: function(pairs.at_pairs(plan, rows, columns, warns=False)[0]),
    )
