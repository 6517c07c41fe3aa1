"""The path kernel."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from kcore._graph import ops, precision
from kcore._graph.encodings import Encoding
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._graph.pending import Check
from kcore._kernel import sides
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Number
from kcore._kernel.properties import NON_NEGATIVE_VALUES, Interval, Traits, psd_if_all, shared_by
from kcore._prepare.side import Pair
from kcore._prepare.support import Support, union
from kcore.kernels.base import Kernel
from kcore.kernels.paths import graph
from kcore.kernels.paths.graph import Edge
from kcore.kernels.paths.parameters import Carried, Edges, Labels, Vertex, part_names
from kcore.kernels.paths.walks import spectral_radii, walks_from

_CONVERGES = 1 - 1e-12  # any closer to 1, and rounding would decide
_FLOAT32_EDGES = 16  # with more, float32's rounding errors would add up


class Paths(Kernel):
    """A kernel that combines other kernels along the walks of a directed graph.

    Each edge (u, v) carries a kernel `k_uv`. A walk's value is the product of `damping * k_uv(x, y)` over its edges,
    and `k(x, y)` is the sum of these values over all walks from `start` to `finish`.

    The cost depends on the number of edges, not on the number of walks. If the graph has cycles, the sum is an infinite
    series, whose convergence is checked at each call.

    Parameters
    ----------
    edges : dict or networkx.DiGraph
        Maps each edge `(u, v)` to a kernel or a label. In a `DiGraph`, edges and vertices carry these in an attribute
        named "kernel" or "label".
    start : hashable
        The vertex where every walk starts.
    finish : hashable
        The vertex where every walk ends.
    damping : float
        A factor that is applied at each step of a walk.
    vertices : dict, optional
        Maps a vertex to a kernel or a label. That kernel is a further factor each time a walk visits the vertex.
    labels : dict, optional
        Maps a label to its kernel. All edges and vertices with that label share the kernel's parameters.

    Notes
    -----
    `get_params` names the kernels `edge_u_v`, `vertex_v` and `label_name`. If such a name would not be unique, or would
    not consist of plain words, the kernel is numbered by its position instead: `edge0`, `vertex0`, `label0`.

    Examples
    --------
    >>> k = Paths({("s", "a"): Linear(), ("a", "f"): Linear(), ("s", "f"): Constant(1)}, "s", "f")
    >>> k([[2]], [[3]])
    array([[37.]])
    >>> k.set_params(edge_s_f__value=4)([[2]], [[3]])
    array([[40.]])
    """

    edges = Edges()
    start = Vertex()
    finish = Vertex()
    damping = Number(POSITIVE, default=1, is_learned=True)
    vertices = Carried(None)
    labels = Labels(None)
    _reads = "nothing"

    def __init__(
        self, edges: Any, start: Any, finish: Any, *, damping: float = 1, vertices: Any = None, labels: Any = None
    ) -> None:
        if graph.is_networkx(edges):
            edges, carried = graph.read_networkx(edges)
            vertices = (carried or None) if vertices is None else vertices
        super().__init__(edges, start, finish, damping=damping, vertices=vertices, labels=labels)

    def _check_together(self) -> None:
        known = {vertex for edge in self.edges for vertex in edge}
        named = [("start", self.start), ("finish", self.finish), *(("vertex", v) for v in self.vertices or ())]
        for role, vertex in named:
            if vertex not in known:
                raise ValueError(f"Paths' {role} {vertex!r} is unknown: it is on none of the edges")
        for role, carried in (("edge", self.edges), ("vertex", self.vertices or {})):
            for key, value in carried.items():
                if not isinstance(value, Kernel) and value not in (self.labels or ()):
                    raise ValueError(
                        f"Paths' {role} {key!r} has {value!r}, which is neither a kernel nor one of the labels "
                        f"{list(self.labels or ())}"
                    )
        if self.finish not in graph.reached(self.edges, self.start):
            raise ValueError(f"Paths' finish {self.finish!r} is unreachable from its start {self.start!r}")

    # The parts.

    def _places(self) -> Iterator[tuple[str, str, Hashable]]:
        """Each part's name, the parameter that holds it, and its key there."""
        for parameter, prefix in (("edges", "edge"), ("vertices", "vertex"), ("labels", "label")):
            held = getattr(self, parameter) or {}
            names = part_names(prefix, [key if parameter == "edges" else (key,) for key in held])
            for name, (key, value) in zip(names, held.items(), strict=True):
                if isinstance(value, Kernel):
                    yield name, parameter, key

    def _parts(self) -> dict[str, Kernel]:
        return {name: getattr(self, parameter)[key] for name, parameter, key in self._places()}

    def _set_parts(self, parts: dict[str, Kernel]) -> None:
        changes: dict[str, dict[Hashable, Kernel]] = defaultdict(dict)
        for name, parameter, key in self._places():
            changes[parameter][key] = parts[name]
        self.__dict__.update({parameter: getattr(self, parameter) | new for parameter, new in changes.items()})

    def _fit(self, inputs: Inputs) -> None:
        for kernel in self._used():
            kernel._fit(inputs)

    def _kernels_of(self, *values: Any) -> list[Kernel]:
        return [value if isinstance(value, Kernel) else self.labels[value] for value in values]

    def _at(self, vertex: Hashable) -> list[Kernel]:
        return self._kernels_of(self.vertices[vertex]) if vertex in (self.vertices or ()) else []

    def _steps(self) -> dict[Edge, list[Kernel]]:
        """The factors of each edge that is on a walk: its own kernel, and that of the vertex it enters."""
        edges = graph.on_walks(list(self.edges), self.start, self.finish)
        return {edge: self._kernels_of(self.edges[edge]) + self._at(edge[1]) for edge in edges}

    def _used(self) -> list[Kernel]:
        groups = [self._at(self.start), *self._steps().values()]
        return list({id(kernel): kernel for kernels in groups for kernel in kernels}.values())

    # Traits and support.

    def _traits(self, n_features: int | None) -> Traits:
        traits = {id(kernel): kernel._traits(n_features) for kernel in self._used()}
        return shared_by(
            list(traits.values()),
            psd_if_all(each.guarantees for each in traits.values()),
            self._bounds_from(traits),
            is_compact=self._cut(lambda kernel: traits[id(kernel)].is_compact) is not None,
            caveat="a sum over paths is guaranteed only if all the kernels on them are positive semi-definite",
        )

    def _bounds_from(self, traits: dict[int, Traits]) -> Interval:
        steps = self._steps()
        order = graph.topological_order(steps, self.start)
        if order is None:
            is_signed = any(traits[id(kernel)].values.low < 0 for kernel in self._used())
            return Interval() if is_signed else NON_NEGATIVE_VALUES

        def times(bounds: Interval, kernels: list[Kernel]) -> Interval:
            return reduce(Interval.times, (traits[id(kernel)].values for kernel in kernels), bounds)

        rank, damping = {v: i for i, v in enumerate(order)}, Interval(float(self.damping), float(self.damping))
        totals = defaultdict(lambda: Interval(0, 0), {self.start: times(Interval(1, 1), self._at(self.start))})
        for u, v in sorted(steps, key=lambda edge: rank[edge[0]]):
            totals[v] = totals[v].plus(times(totals[u].times(damping), steps[u, v]))
        return totals[self.finish]

    def _cut(self, qualifies: Callable[[Kernel], bool]) -> list[Kernel] | None:
        """Return qualifying kernels such that every walk passes one of them, or None if some walk passes none."""
        if at_start := list(filter(qualifies, self._at(self.start))):
            return at_start
        barriers = {edge: list(filter(qualifies, kernels)) for edge, kernels in self._steps().items()}
        before = graph.reached((edge for edge in barriers if not barriers[edge]), self.start)
        if self.finish in before:
            return None
        return [kernels[0] for (u, v), kernels in barriers.items() if u in before and v not in before]

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        supports = {id(kernel): inputs.support(kernel, 0) for kernel in self._used()}
        cut = self._cut(lambda kernel: supports[id(kernel)] is not None)
        return None if cut is None else union(filter(None, (supports[id(kernel)] for kernel in cut))).loosened()

    # Compiling.

    def _weights(self, inputs: Inputs) -> dict[Edge, Node]:
        damping = inputs.coefficient(self, "damping")
        return {edge: ops.affine(_product(kernels, inputs), damping) for edge, kernels in self._steps().items()}

    def _build(self, inputs: Inputs) -> Node:
        weights = self._weights(inputs)
        node = ops.multiply(walks_from(self.start, weights).totals[self.finish], _product(self._at(self.start), inputs))
        if graph.topological_order(weights, self.start) is not None:
            return node.at_least(precision.DOUBLE) if len(weights) > _FLOAT32_EDGES else node
        node = node.at_least(precision.DOUBLE)
        inputs.pin(self)
        if not (self._traits(None).guarantees.psd or self._traits(inputs.width).guarantees.psd):
            return Check(node, partial(self._check_largest_values, weights))
        # By Cauchy-Schwarz, no pair diverges unless some row does with itself.
        loops = sides.gram_graphs(inputs, lambda own: walks_from(self.start, self._weights(own)).loops)
        on_edges = sides.diagonals(sides.gram_graphs(inputs, lambda own: list(self._weights(own).values())))
        return Check(node, partial(self._check_rows, list(weights), on_edges), sides.diagonals(loops))

    def _check_rows(
        self, edges: list[Edge], on_edges: tuple[Encoding, ...], pair: Pair, x: np.ndarray, y: np.ndarray, node: Node
    ) -> None:
        converges = (np.hstack([x, y]) < _CONVERGES).all(axis=0)
        if not converges.all():
            self._require_convergence(edges, np.where(converges, 0, np.hstack(pair.read(on_edges))), pair, is_psd=True)

    def _check_largest_values(self, weights: dict[Edge, Node], pair: Pair, node: Node) -> None:
        graphs = (sides.plan_on(pair, Graph([weight])).graph for weight in weights.values())
        peaks = np.array([[sides.extent(pair, each).peak] for each in graphs])
        self._require_convergence(list(weights), peaks, pair, is_psd=False)

    def _require_convergence(self, edges: list[Edge], values: np.ndarray, pair: Pair, is_psd: bool) -> None:
        if not np.isfinite(values).all():
            raise ValueError("the series over Paths' cycles diverges: an edge's kernel overflows. Scale the data.")
        radii = spectral_radii(edges, values)
        worst, n_rows = int(radii.argmax()), pair.shape[0]
        if not is_psd and radii[worst] < _CONVERGES:
            return
        row = (
            f"{pair.x.sample.name}'s row {worst}" if worst < n_rows else f"{pair.y.sample.name}'s row {worst - n_rows}"
        )
        verdict = f"diverges at {row}" if is_psd else "may diverge, judged by each edge's largest value"
        limit = self.damping / radii[worst]
        unit = 10.0 ** (math.floor(math.log10(0.9 * limit)) - 1)
        raise ValueError(
            f"the series over Paths' cycles {verdict}. On this data it needs a damping below {limit:.6g}, not "
            f"{self.damping}; damping={math.floor(0.9 * limit / unit) * unit:.2g} works."
        )


def _product(kernels: list[Kernel], inputs: Inputs) -> Node:
    return reduce(ops.multiply, map(inputs.node, kernels), ops.constant(1))
