"""networkx graphs and adjacency matrices, as lists of edges with numbered labels."""

from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._prepare import numbers
from kcore._prepare.cells import is_missing
from kcore._prepare.libraries import is_instance
from kcore._prepare.sample import Sample
from kcore._prepare.sequences import as_sequence, refuse_if_missing, symbol_codes, translation
from kcore._warnings import warn

UNLABELLED = -1


class EdgeList(NamedTuple):
    """An undirected edge is listed in both directions. Equal labels have equal numbers."""

    where: str
    vertex_labels: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    edge_labels: np.ndarray

    @property
    def size(self) -> int:
        return len(self.vertex_labels)

    def is_undirected(self) -> bool:
        edges = self.weights, self.edge_labels, self.targets, self.sources
        reverses = self.weights, self.edge_labels, self.sources, self.targets
        forward, backward = np.lexsort(edges), np.lexsort(reverses)
        return all((a[forward] == b[backward]).all() for a, b in zip(edges, reverses, strict=True))


class Graphs:
    """The graphs of one side, given the names of networkx attributes. None ignores that kind of label."""

    def __init__(self, sample: Sample, vertex_label: str | None, edge_label: str | None, weight: str | None) -> None:
        self._attributes = {"vertex": vertex_label, "edge": edge_label}
        self._weight = weight
        self._alphabet: dict[Hashable, int] = {}
        #: For errors: where the first graph with, and the first without, each kind of label was found.
        self._first: dict[tuple[str, bool], str] = {}
        #: For vertices and for edges: the names of the networkx attributes that hold single values.
        self._found: dict[str, set[Hashable]] = {"vertex": set(), "edge": set()}
        if is_instance(sample.data, "networkx", "Graph"):
            raise TypeError(f"{sample.name} must be a list of graphs, not one graph; pass [{sample.name}]")
        self.rows = [self._graph(f"{sample.name}'s row {row}", cell) for row, cell in enumerate(sample.objects())]
        self._warn_of_unread_attributes(sample.name)

    def _warn_of_unread_attributes(self, owner: str) -> None:
        """Warn if the graphs count as unlabelled or unweighted, but may hold labels or weights under another name."""
        for kind, attribute in self._attributes.items():
            unread = self._found[kind] - ({"weight", self._weight} if kind == "edge" else set())
            if unread and attribute is not None and (kind, True) not in self._first:
                names = sorted(unread, key=str)
                warn(
                    f"{owner}'s graphs have no {kind} attribute {attribute!r}, so they count as unlabelled, although "
                    f"they have {names}. Name the one that holds the labels, as in {kind}_label={names[0]!r}, or pass "
                    f"{kind}_label=None to ignore them without this warning."
                )
        if self._weight not in (None, "weight", *self._found["edge"]) and self._found["edge"]:
            warn(
                f"{owner}'s graphs have no edge attribute {self._weight!r}, so all weights are 1, although they have "
                f"{sorted(self._found['edge'], key=str)}. Name the one that holds the weights, or pass weight=None."
            )

    def relabelling(self, other: "Graphs") -> Callable[[EdgeList], EdgeList]:
        """A function that renumbers the labels of one of these graphs to match the other side's numbering."""
        _require_all_or_none(other._first | self._first)
        codes = np.append(translation(self._alphabet, other._alphabet), UNLABELLED)
        return lambda graph: graph._replace(
            vertex_labels=codes[graph.vertex_labels], edge_labels=codes[graph.edge_labels]
        )

    def _graph(self, where: str, cell: Any) -> EdgeList:
        if is_instance(cell, "networkx", "Graph"):
            return self._from_networkx(where, cell)
        refuse_if_missing(where, cell)
        has_labels = isinstance(cell, tuple | list) and len(cell) in (2, 3) and _is_matrix(cell[0])
        return self._from_adjacency(where, *(cell if has_labels else [cell]))

    def _from_networkx(self, where: str, graph: Any) -> EdgeList:
        position = {vertex: index for index, vertex in enumerate(graph.nodes)}
        edges = list(graph.edges(data=True))
        if not graph.is_directed():
            edges += [(v, u, data) for u, v, data in edges if u != v]
        weights = [1 if self._weight is None else data.get(self._weight, 1) for _, _, data in edges]
        for (u, v, _), weight in zip(edges, weights, strict=True):
            if not (numbers.is_number(weight) and np.isfinite(float(weight))):
                raise ValueError(
                    f"{where} has the weight {weight!r} on the edge {(u, v)!r}; it must be a finite number"
                )
        vertex_labels = self._attribute(where, "vertex", list(graph.nodes(data=True)))
        edge_labels = self._attribute(where, "edge", [((u, v), data) for u, v, data in edges])
        sources = np.array([position[u] for u, _, _ in edges], int)
        targets = np.array([position[v] for _, v, _ in edges], int)
        vertex_codes = self._numbered(where, "vertex", vertex_labels, len(position))
        edge_codes = self._numbered(where, "edge", edge_labels, len(edges))
        return EdgeList(where, vertex_codes, sources, targets, np.array(weights, np.float64), edge_codes)

    def _attribute(self, where: str, kind: str, items: list[tuple[Any, Mapping[str, Any]]]) -> list[Any] | None:
        """The label of each vertex or edge, or None if none has one. A name other than the default must be present."""
        name = self._attributes[kind]
        self._found[kind].update(key for _, data in items for key, value in data.items() if _is_single(value))
        if name is None or (name == "label" and not any(name in data for _, data in items)):
            return None
        for item, data in items:
            if is_missing(data.get(name)):
                raise ValueError(
                    f"{where} has no {name!r} on the {kind} {item!r}; label them all, or pass {kind}_label=None"
                )
        return [data[name] for _, data in items]

    def _from_adjacency(
        self, where: str, adjacency: Any, vertex_labels: Any = None, edge_labels: Any = None
    ) -> EdgeList:
        matrix = adjacency if sparse.issparse(adjacency) else numbers.as_array(where, adjacency)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"{where} must be a networkx graph, a square adjacency matrix or a tuple (adjacency, vertex labels), "
                f"not a {type(adjacency).__name__} of shape {matrix.shape}"
            )
        size = matrix.shape[0]
        values = numbers.array_points(f"the adjacency matrix in {where}", matrix).values if size else np.zeros((0, 0))
        sources, targets = values.nonzero()
        weights = np.ones(len(sources))
        if self._weight is not None and len(sources):
            weights[:] = values[sources, targets]
        if vertex_labels is not None:
            vertex_labels = as_sequence(f"the list of labels in {where}", vertex_labels)
            if len(vertex_labels) != size:
                raise ValueError(f"{where} has {size} vertices but {len(vertex_labels)} vertex labels")
        if edge_labels is not None:
            grid = sparse.csr_array(edge_labels) if sparse.issparse(edge_labels) else np.asarray(edge_labels, object)
            if grid.shape != matrix.shape:
                raise ValueError(f"{where} needs a matrix of edge labels of shape {matrix.shape}, not {grid.shape}")
            edge_labels = grid[sources, targets].tolist() if len(sources) else []
        vertex_codes = self._numbered(where, "vertex", vertex_labels, size)
        edge_codes = self._numbered(where, "edge", edge_labels, len(sources))
        return EdgeList(where, vertex_codes, sources, targets, weights, edge_codes)

    def _numbered(self, where: str, kind: str, labels: Any, count: int) -> np.ndarray:
        if count == 0 or self._attributes[kind] is None:
            return np.full(count, UNLABELLED)
        self._first.setdefault((kind, labels is not None), where)
        _require_all_or_none(self._first)
        if labels is None:
            return np.full(count, UNLABELLED)
        return np.array(symbol_codes(where, f"{kind} label", labels, self._alphabet))


def _require_all_or_none(first: dict[tuple[str, bool], str]) -> None:
    """Refuse a mix of labelled and unlabelled graphs, which would silently have nothing in common."""
    for kind in ("vertex", "edge"):
        if (kind, True) in first and (kind, False) in first:
            raise ValueError(
                f"{first[kind, True]} has {kind} labels but {first[kind, False]} has none; "
                f"label every graph, or pass {kind}_label=None"
            )


def _is_single(value: Any) -> bool:
    """Whether the value could be a label. Positions and other vectors are not."""
    return isinstance(value, str | int | float | bytes | np.generic | Enum)


def _is_matrix(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and np.iterable(value[0]) and not isinstance(value[0], str)
    return len(getattr(value, "shape", ())) == 2
