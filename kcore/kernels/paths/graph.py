"""Directed graphs as lists of edges. Every order follows that of the edges, so that results are reproducible."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from kcore._prepare.libraries import is_instance

Edge: TypeAlias = tuple[Hashable, Hashable]


def reached(edges: Iterable[Edge], start: Hashable) -> set[Hashable]:
    successors = defaultdict(list)
    for u, v in edges:
        successors[u].append(v)
    seen, stack = {start}, [start]
    while stack:
        new = [v for v in successors[stack.pop()] if v not in seen]
        seen.update(new)
        stack += new
    return seen


def on_walks(edges: list[Edge], start: Hashable, finish: Hashable) -> list[Edge]:
    """The edges that some walk from start to finish uses."""
    useful = reached(edges, start) & reached(((v, u) for u, v in edges), finish)
    return [(u, v) for u, v in edges if u in useful and v in useful]


def topological_order(edges: Iterable[Edge], start: Hashable) -> list[Hashable] | None:
    """Return the vertices in topological order, or None if there is a cycle."""
    sorter: TopologicalSorter[Hashable] = TopologicalSorter({start: ()})
    for u, v in edges:
        sorter.add(v, u)
    try:
        return list(sorter.static_order())
    except CycleError:
        return None


def elimination_order(edges: list[Edge], start: Hashable) -> list[Hashable]:
    """An order in which eliminating each vertex adds few edges: Markowitz's, if there are cycles."""
    out_degree, in_degree = Counter(u for u, _ in edges), Counter(v for _, v in edges)
    return topological_order(edges, start) or sorted(out_degree | in_degree, key=lambda v: out_degree[v] * in_degree[v])


def is_networkx(value: Any) -> bool:
    return is_instance(value, "networkx", "Graph")


def read_networkx(graph: Any) -> tuple[dict[Edge, Any], dict[Hashable, Any]]:
    """Return the kernels or labels of the edges and vertices, from their attribute "kernel" or else "label"."""
    if not graph.is_directed() or graph.is_multigraph():
        raise TypeError(
            f"Paths needs a DiGraph, not a {type(graph).__name__}. Give edges a direction, and add up the kernels of "
            "parallel ones."
        )
    edges = {(u, v): data.get("kernel", data.get("label")) for u, v, data in graph.edges(data=True)}
    for edge, value in edges.items():
        if value is None:
            raise ValueError(f"the graph's edge {edge!r} needs an attribute 'kernel' or 'label'")
    ends = {vertex for edge in edges for vertex in edge}
    vertices = {v: data.get("kernel", data.get("label")) for v, data in graph.nodes(data=True) if v in ends}
    return edges, {v: value for v, value in vertices.items() if value is not None}
