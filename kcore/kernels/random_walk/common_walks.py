"""Sums over the common walks of two graphs, without the matrix of their product graph.

A vector on the product graph is a matrix M, with a row for each vertex of one graph and a column for each of the other.
A step along common edges takes it to V * sum_label A_label' M B_label, where V marks equal vertex labels. Small graphs
are joined into one, so that each step serves many pairs, and each pair stops by itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kcore._machine import require_memory
from kcore._prepare.graphs import EdgeList

_TOLERANCE = 1e-15
_MAX_STEPS = 20_000
# The maximum number of vertices in a group of small graphs. A list of pairs uses only the diagonal, so it has fewer.
_GROUP, _PAIRED_GROUP = 256, 96


@dataclass(frozen=True)
class DampedGraph:
    #: The graph, with its weights multiplied by the square root of the damping.
    graph: EdgeList
    #: For each vertex, the total absolute weight of the walks from it. The product of two of these bounds the weight of
    #: the common walks from a pair of vertices.
    reach: np.ndarray
    is_undirected: bool


def require_room(x: list[EdgeList], y: list[EdgeList]) -> None:
    """Check that there is memory for a step, which holds up to eight vectors on the product of two groups."""
    n, m = (max((graph.size for graph in side), default=0) for side in (x, y))
    rows, columns = (max(size, min(_GROUP, size * len(side))) for size, side in ((n, x), (m, y)))
    require_memory(8 * 8 * rows * columns, f"Comparing graphs of {n:,} and {m:,} vertices", "Use smaller graphs.")


def common_walks(x: np.ndarray, y: np.ndarray, symmetric: bool) -> np.ndarray:
    """The kernel's matrix for two arrays of DampedGraph."""
    down = [(rows, _Union(x[rows])) for rows in _groups([x], _GROUP)]
    across = down if symmetric else [(columns, _Union(y[columns])) for columns in _groups([y], _GROUP)]
    values = np.empty((len(x), len(y)))
    for index, (rows, left) in enumerate(down):
        n_groups = index + 1 if symmetric else len(across)
        for columns, right in across[:n_groups]:
            values[np.ix_(rows, columns)] = sums = _Product(left, right).sums()
            if symmetric:
                values[np.ix_(columns, rows)] = sums.T
    return values


def paired_walks(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    values = np.empty(len(x))
    for rows in _groups([x, y], _PAIRED_GROUP):
        values[rows] = _Product(_Union(x[rows]), _Union(y[rows])).sums().diagonal()
    return values


def _groups(sides: list[np.ndarray], limit: int) -> Iterator[list[int]]:
    """Yield groups of positions with few vertices in total. Undirected graphs, which are faster, go together."""
    for wanted in (True, False):
        group: list[int] = []
        total = 0
        for position, graphs in enumerate(zip(*sides, strict=True)):
            if all(each.is_undirected for each in graphs) == wanted:
                size = max(each.graph.size for each in graphs)
                if group and total + size > limit:
                    yield group
                    group, total = [], 0
                group.append(position)
                total += size
        if group:
            yield group


class _Union:
    """The disjoint union of several graphs."""

    def __init__(self, members: np.ndarray) -> None:
        graphs = [each.graph for each in members]
        self.is_undirected = all(each.is_undirected for each in members)
        self.sizes = np.array([graph.size for graph in graphs])
        self.labels = np.concatenate([graph.vertex_labels for graph in graphs])
        self.reach = np.concatenate([each.reach for each in members])
        self.largest_reach = np.array([each.reach.max(initial=1) for each in members])
        starts, n = np.concatenate([[0], np.cumsum(self.sizes)]), len(self.labels)
        #: A row for each graph, with ones at its vertices.
        self.members = sparse.csr_array((np.ones(n), np.arange(n), starts), (len(graphs), n))

        offsets = np.repeat(starts[:-1], [len(graph.sources) for graph in graphs])
        edges = [(graph.sources, graph.targets, graph.weights, graph.edge_labels) for graph in graphs]
        sources, targets, weights, labels = map(np.concatenate, zip(*edges, strict=True))
        #: For each edge label, the transposed adjacency matrix.
        self.steps = {}
        for label in np.unique(labels):
            has = labels == label
            cells = (targets + offsets)[has], (sources + offsets)[has]
            self.steps[label] = sparse.csr_array((weights[has], cells), (n, n))


class _Product:
    """The product graphs of each member of one union with each of another."""

    def __init__(self, left: _Union, right: _Union) -> None:
        self.left, self.right = left, right
        self.matches = (left.labels[:, None] == right.labels).astype(np.float64)

    def sums(self) -> np.ndarray:
        is_undirected = self.left.is_undirected and self.right.is_undirected
        values = np.zeros((len(self.left.sizes), len(self.right.sizes)))
        increments = self._conjugate_gradients(values) if is_undirected else self._series(values)
        for count, increment in enumerate(increments):
            if count > _MAX_STEPS:
                raise ValueError(
                    f"RandomWalk's series has not converged in {_MAX_STEPS:,} steps, as the damping is so close to its "
                    "limit. Lower it by 1% or more."
                )
            values += increment
        return values

    def _series(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the sums over the walks of each length in turn, until the rest are negligible beside `values`."""
        ends, onward = self.matches, np.outer(self.left.reach, self.right.reach)
        is_active = np.ones(values.shape, bool)
        while True:
            is_active &= self._totals(abs(ends) * onward) > _TOLERANCE * np.maximum(1, values)
            if not is_active.any():
                return
            yield self._totals(ends) * is_active
            ends = self._step(ends)

    def _conjugate_gradients(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Solve (I - W) x = v by conjugate gradients, and yield the increase of v'x in each step.

        The remaining error is at most |r|^2 / (1 - rho(W)), where r is the residual.
        """
        condition = np.maximum.outer(self.left.largest_reach, self.right.largest_reach)
        residual, direction = self.matches.copy(), self.matches.copy()
        squares = self._totals(residual)
        while (is_active := squares * condition > _TOLERANCE * np.maximum(1, values)).any():
            image = direction - self._step(direction)
            alpha = np.divide(squares, self._totals(direction * image), out=np.zeros_like(squares), where=is_active)
            yield alpha * squares
            image *= self._broadcast(alpha)
            residual -= image
            before, squares = squares, self._totals(residual * residual)
            direction *= self._broadcast(np.divide(squares, before, out=np.zeros_like(squares), where=is_active))
            direction += residual

    def _step(self, ends: np.ndarray) -> np.ndarray:
        moved = np.zeros_like(ends)
        for label, steps in self.left.steps.items():
            if label in self.right.steps:
                moved += (self.right.steps[label] @ (steps @ ends).T).T
        moved *= self.matches
        return moved

    def _totals(self, cells: np.ndarray) -> np.ndarray:
        """The sum for each pair of graphs."""
        return (self.right.members @ (self.left.members @ cells).T).T

    def _broadcast(self, values: np.ndarray) -> np.ndarray:
        """Repeat the value for each pair of graphs over all their pairs of vertices."""
        return values.repeat(self.right.sizes, axis=1).repeat(self.left.sizes, axis=0)
