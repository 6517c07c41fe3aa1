"""The geometric random-walk kernel between labelled graphs."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Attribute, Number
from kcore._kernel.properties import PSD, Traits
from kcore._prepare.graphs import EdgeList, Graphs
from kcore._prepare.side import Pair
from kcore.kernels.base import Kernel
from kcore.kernels.random_walk.common_walks import DampedGraph, common_walks, paired_walks, require_room

_DENSE_VERTICES = 400
# A reach beyond this means that rounding could decide whether the series converges.
_LARGEST_REACH = 1e14
# This many steps decide whether a graph's series converges, unless the damping is within about 3% of its limit.
_REACH_STEPS = 2000


class RandomWalk(Kernel):
    """The geometric random-walk kernel, which compares labelled graphs by counting their common walks.

    `k(G, H) = sum_n damping^n c_n`, where `c_n` counts the pairs of walks of n edges, one in G and one in H, that have
    the same labels. The sum starts at n = 0, which counts pairs of vertices. In a weighted graph, a walk counts as the
    product of its edges' weights.

    Each row is a networkx graph, an adjacency matrix (dense or sparse), or a tuple `(adjacency, vertex_labels)` or
    `(adjacency, vertex_labels, edge_labels)`, where `edge_labels` is a matrix too. Graphs may be directed.

    Parameters
    ----------
    damping : float
        The factor for each step of a walk. It must be below `1 / rho^2` for every graph, where rho is the spectral
        radius of the graph's absolute weights. If it is not, the error message suggests a damping that works.
    vertex_label : str or None
        The networkx attribute that holds the vertex labels. None ignores vertex labels, also those given in tuples.
    edge_label : str or None
        The networkx attribute that holds the edge labels. None ignores edge labels, also those given in tuples.
    weight : str or None
        The networkx attribute that holds the edge weights. None ignores weights, also those in adjacency matrices.

    Examples
    --------
    >>> triangle, edge = 1 - np.eye(3), 1 - np.eye(2)
    >>> RandomWalk(0.1)([triangle], [edge])
    array([[7.5]])
    >>> RandomWalk(0.1)([(triangle, "CCO")], [(edge, "NO")])
    array([[1.]])
    """

    damping = Number(POSITIVE, default=0.1)
    vertex_label = Attribute("label")
    edge_label = Attribute("label")
    weight = Attribute("weight")
    _TRAITS = Traits(PSD)

    def _build(self, inputs: Inputs) -> Node:
        reads = inputs.encoded(Graphs, self.vertex_label, self.edge_label, self.weight)
        return Block(partial(self._bind, [Encoding(_all_damped, each, float(self.damping)) for each in reads]), reads)

    def _bind(self, encodings: list[Encoding], pair: Pair, left: Graphs, right: Graphs) -> Evaluator:
        relabelled = left.relabelling(right)
        require_room(left.rows, right.rows)
        x, y = pair.read(encodings)
        refused = [graph for graph, damped in zip(left.rows + right.rows, [*x, *y], strict=True) if damped is None]
        if refused:
            # The suggestion is 10% below the limit, so it still works after rounding to two digits.
            works = min(0.9 / max(map(_radius_bound, refused)) ** 2, 0.9 * self.damping)
            raise ValueError(
                f"RandomWalk's series may diverge on {refused[0].where} with damping={self.damping}: it must be below "
                f"1 / rho^2, where rho is a graph's spectral radius. damping={works:.2g} works for all these graphs."
            )
        if left is not right:
            x = np.fromiter((replace(each, graph=relabelled(each.graph)) for each in x), object, len(x))
        return Evaluator(
            lambda rows, columns: common_walks(x[rows], y[columns], left is right and rows is columns),
            lambda rows, columns: paired_walks(x[rows], y[columns]),
        )


def _all_damped(graphs: Graphs, damping: float) -> np.ndarray:
    return np.fromiter((_damped(graph, damping) for graph in graphs.rows), object, len(graphs.rows))


def _damped(graph: EdgeList, damping: float) -> DampedGraph | None:
    """The graph with the root of the damping in its weights, or None if its series may diverge.

    For B >= 0, the solution of (I - B) u = 1 is positive just when B's spectral radius is below 1.
    """
    with np.errstate(over="ignore"):
        damped = graph._replace(weights=graph.weights * math.sqrt(damping))
    steps, ones = _absolute_adjacency(damped), np.ones(graph.size)
    try:
        if sparse.issparse(steps):
            reach = _sparse_reach(steps)
        else:
            reach = np.linalg.solve(np.eye(graph.size) - steps, ones)
    except (RuntimeError, np.linalg.LinAlgError):  # singular
        return None
    if not ((reach > 0) & (reach < _LARGEST_REACH)).all():
        return None
    return DampedGraph(damped, reach, graph.is_undirected())


def _sparse_reach(steps: sparse.csc_array) -> np.ndarray:
    """Solve (I - B) u = 1 for B = `steps`, or bound u closely.

    The power series is tried first, since fill-in can make a large graph's LU factorisation take minutes.
    """
    ones = np.ones(steps.shape[0])
    reach, term = ones.copy(), ones
    for _ in range(_REACH_STEPS):
        term = steps @ term
        if (rest := term.max()) < 1e-3:  # (I - B) reach = 1 - term
            return reach / (1 - rest)
        reach += term
        if not rest < _LARGEST_REACH:
            return reach
    return splu(sparse.eye_array(len(ones), format="csc") - steps).solve(ones)


def _absolute_adjacency(graph: EdgeList) -> Any:
    size, weights = graph.size, abs(graph.weights)
    if size > _DENSE_VERTICES:
        return sparse.csc_array((weights, (graph.sources, graph.targets)), (size, size))
    return np.bincount(graph.sources * size + graph.targets, weights, size * size).reshape(size, size)


def _radius_bound(graph: EdgeList) -> float:
    """Return an upper bound on the spectral radius.

    For any positive v, the largest (B v)_i / v_i is such a bound, and power iterations on v tighten it.
    """
    steps, vector = _absolute_adjacency(graph), np.ones(graph.size)
    scale = steps.max()
    for _ in range(12):
        vector += steps @ vector / scale
        vector /= vector.max()
    return float((steps @ vector / vector).max())
