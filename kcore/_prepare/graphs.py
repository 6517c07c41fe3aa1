"""networkx graphs and adjacency matrices, as lists of edges with numbered labels."""

import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from itertools import chain, count, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._lazy import lazy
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
    """The graphs of one side, given the names of networkx attributes. None ignores that kind of label.

    Graph g has the vertices from `starts[g]` to `starts[g + 1]`. Vertex v has the edges from `edge_starts[v]` to
    `edge_starts[v + 1]`, whose `targets` are counted from its graph's first vertex.
    """

    def __init__(self, sample: Sample, vertex_label: str | None, edge_label: str | None, weight: str | None) -> None:
        if is_instance(sample.data, "networkx", "Graph"):
            raise TypeError(f"{sample.name} must be a list of graphs, not one graph; pass [{sample.name}]")
        reader = _Reader(vertex_label, edge_label, weight)
        for row, cell in enumerate(sample.objects()):
            reader.add(f"{sample.name}'s row {row}", cell)
        reader.warn_of_unread_attributes(sample.name)
        self._name, self._first, self.alphabet = sample.name, reader.first, reader.alphabet
        self.starts = np.cumsum([0, *reader.sizes], dtype=np.int64)
        self.edge_starts = np.append(0, np.cumsum(reader.degrees, dtype=np.int64))
        self.targets = np.asarray(reader.targets)
        self.vertex_labels = reader.codes_of("vertex", len(reader.degrees))
        self.edge_labels = reader.codes_of("edge", len(self.targets))
        self.weights = np.broadcast_to(1.0, len(self.targets)) if weight is None else np.asarray(reader.weights)
        self.n_items = len(self.vertex_labels) + len(self.targets)

    @lazy
    def rows(self) -> list[EdgeList]:
        found = []
        for row, (first, end) in enumerate(pairwise(self.starts.tolist())):
            bounds = self.edge_starts[first : end + 1]
            sources, own = np.arange(end - first).repeat(np.diff(bounds)), slice(bounds[0], bounds[-1])
            edges = sources, self.targets[own].astype(np.intp), self.weights[own], self.edge_labels[own]
            found.append(EdgeList(f"{self._name}'s row {row}", self.vertex_labels[first:end], *edges))
        return found

    def codes_in(self, other: "Graphs") -> np.ndarray:
        """From the numbers of these graphs' labels to the other side's. `UNLABELLED` stays as it is."""
        _require_all_or_none(other._first | self._first)
        return np.append(translation(self.alphabet, other.alphabet), np.int32(UNLABELLED))

    def relabelling(self, other: "Graphs") -> Callable[[EdgeList], EdgeList]:
        """A function that renumbers the labels of one of these graphs to match the other side's numbering."""
        codes = self.codes_in(other)
        return lambda graph: graph._replace(
            vertex_labels=codes[graph.vertex_labels], edge_labels=codes[graph.edge_labels]
        )


class _Reader:
    """Appends graph after graph. Reading is most of a quick kernel's time, so no Python loop goes over the vertices."""

    def __init__(self, vertex_label: str | None, edge_label: str | None, weight: str | None) -> None:
        self._attributes, self._weight = {"vertex": vertex_label, "edge": edge_label}, weight
        self.sizes: list[int] = []
        self.degrees, self.targets, self.weights = array("i"), array("i"), array("d")
        self._codes = {"vertex": array("i"), "edge": array("i")}
        self.alphabet: dict[Hashable, int] = {}
        #: For errors: where the first graph with, and the first without, each kind of label was found.
        self.first: dict[tuple[str, bool], str] = {}
        #: For vertices and for edges: the names of the networkx attributes that hold single values.
        self._found: dict[str, set[Hashable]] = {"vertex": set(), "edge": set()}

    def add(self, where: str, cell: Any) -> None:
        if is_instance(cell, "networkx", "Graph"):
            return self._add_networkx(where, cell)
        if isinstance(cell, tuple | list) and len(cell) in (2, 3) and _is_matrix(cell[0]):
            return self._add_adjacency(where, *cell)
        refuse_if_missing(where, cell)
        self._add_adjacency(where, cell)

    def codes_of(self, kind: str, n_items: int) -> np.ndarray:
        codes = self._codes[kind]
        return np.asarray(codes) if codes else np.broadcast_to(np.int32(UNLABELLED), n_items)

    def warn_of_unread_attributes(self, owner: str) -> None:
        """Warn if the graphs count as unlabelled or unweighted, but may hold labels or weights under another name."""
        for kind, attribute in self._attributes.items():
            unread = self._found[kind] - ({"weight", self._weight} if kind == "edge" else set())
            if unread and attribute is not None and (kind, True) not in self.first:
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

    def _add_networkx(self, where: str, graph: Any) -> None:
        position = dict(zip(graph, count()))
        neighbors = list(map(dict(graph.adjacency()).__getitem__, position))
        if graph.is_multigraph():  # each parallel edge counts
            targets = [[v for v, parallel in own.items() for _ in parallel] for own in neighbors]
        else:
            targets = neighbors
        self.sizes.append(len(position))
        self.degrees.fromlist(list(map(len, targets)))
        self.targets.fromlist(list(map(position.__getitem__, chain.from_iterable(targets))))
        if self._attributes["vertex"] is not None:
            self._add_attribute(where, "vertex", position, list(map(itemgetter(1), graph.nodes(data=True))))
        if self._attributes["edge"] is not None or self._weight is not None:
            edges = [(u, v) for u, own in zip(position, targets, strict=True) for v in own]
            attributes = [data for own in neighbors for data in own.values()]
            if graph.is_multigraph():
                attributes = [data for parallel in attributes for data in parallel.values()]
            self._add_edge_attributes(where, edges, attributes)

    def _add_edge_attributes(self, where: str, edges: list[Any], attributes: list[Mapping[str, Any]]) -> None:
        if self._weight is not None:
            self._note_names("edge", attributes)
            for edge, data in zip(edges, attributes, strict=True):
                if not (numbers.is_number(weight := data.get(self._weight, 1)) and math.isfinite(weight)):
                    raise ValueError(
                        f"{where} has the weight {weight!r} on the edge {edge!r}; it must be a finite number"
                    )
                self.weights.append(float(weight))
        if self._attributes["edge"] is not None:
            self._add_attribute(where, "edge", edges, attributes)

    def _add_attribute(self, where: str, kind: str, items: Iterable[Any], attributes: list[Mapping[str, Any]]) -> None:
        """Add the label of each vertex or edge. A name other than the default must be present."""
        name: Any = self._attributes[kind]
        if name == "label" and not any(name in data for data in filter(None, attributes)):
            self._note_names(kind, attributes)
            return self._add_labels(where, kind, None, len(attributes))
        try:
            self._add_labels(where, kind, list(map(itemgetter(name), attributes)), len(attributes))
        except (KeyError, ValueError):
            for item, data in zip(items, attributes, strict=True):
                if is_missing(data.get(name)):
                    raise ValueError(
                        f"{where} has no {name!r} on the {kind} {item!r}; label them all, or pass {kind}_label=None"
                    ) from None
            raise

    def _note_names(self, kind: str, attributes: list[Mapping[str, Any]]) -> None:
        self._found[kind].update(
            key for data in filter(None, attributes) for key, value in data.items() if _is_single(value)
        )

    def _add_adjacency(self, where: str, adjacency: Any, vertex_labels: Any = None, edge_labels: Any = None) -> None:
        matrix = adjacency if sparse.issparse(adjacency) else numbers.as_array(where, adjacency)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"{where} must be a networkx graph, a square adjacency matrix or a tuple (adjacency, vertex labels), "
                f"not a {type(adjacency).__name__} of shape {matrix.shape}"
            )
        size = matrix.shape[0]
        sources, targets, weights = _entries(where, matrix)
        self.sizes.append(size)
        self.degrees.frombytes(np.bincount(sources, minlength=size).astype(np.intc).tobytes())
        self.targets.frombytes(targets.astype(np.intc).tobytes())
        if self._weight is not None:
            self.weights.frombytes(weights.astype(np.float64).tobytes())
        if vertex_labels is not None:
            vertex_labels = as_sequence(f"the list of labels in {where}", vertex_labels)
            if len(vertex_labels) != size:
                raise ValueError(f"{where} has {size} vertices but {len(vertex_labels)} vertex labels")
        self._add_labels(where, "vertex", vertex_labels, size)
        if edge_labels is not None and self._attributes["edge"] is not None:
            grid = sparse.csr_array(edge_labels) if sparse.issparse(edge_labels) else np.asarray(edge_labels, object)
            if grid.shape != matrix.shape:
                raise ValueError(f"{where} needs a matrix of edge labels of shape {matrix.shape}, not {grid.shape}")
            edge_labels = grid[sources, targets].tolist() if len(sources) else []
        self._add_labels(where, "edge", edge_labels, len(sources))

    def _add_labels(self, where: str, kind: str, labels: Any, n_items: int) -> None:
        if n_items == 0 or self._attributes[kind] is None:
            return
        if labels is not None:
            self._codes[kind].fromlist(symbol_codes(where, f"{kind} label", labels, self.alphabet))
        if (kind, labels is not None) not in self.first:
            self.first[kind, labels is not None] = where
            _require_all_or_none(self.first)


def _entries(where: str, matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of an adjacency matrix's cells that aren't 0, row by row."""
    size, source = matrix.shape[0], numbers.InputName(f"the adjacency matrix in {where}")
    values = numbers.finite_points(source, matrix, None).stored if size else np.zeros((0, 0))
    if isinstance(values, np.ndarray):
        (cells,) = (values.ravel() != 0).nonzero()
        return *np.divmod(cells, size), values.take(cells)
    (cells,) = values.data[: values.indptr[-1]].nonzero()
    return values.indptr.searchsorted(cells, "right") - 1, values.indices[cells], values.data[cells]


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
