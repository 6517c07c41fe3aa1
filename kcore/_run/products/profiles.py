"""Reads a node as a function of one Euclidean distance, in at most three dimensions."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kcore._core.engine import Program
from kcore._core.sinks import write_dense
from kcore._graph import ops, terms
from kcore._graph.bytecode import Cell, Weight
from kcore._graph.codes import Fold, Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.graph import Graph
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Leaf, Node, Operation, running_order
from kcore._run.contraction import MATRIX as SQUARES
from kcore._run.plan import FLOAT64, Plan, bind

MAX_AXES = 3
_SQUARED = terms.SQUARED, terms.SCALED, terms.DIVIDED
#: Each feature's part of these depends on |x - y| alone.
_SUMS = terms.ABSOLUTE, terms.POWERED, terms.GAUSSIAN
_PRODUCTS = terms.HINGE_PRODUCT, terms.COSINE_PRODUCT
_COMPARISONS = Op.LESS, Op.SAME, Op.MINIMUM, Op.MAXIMUM
_ROOT = ops.ieee_root(SQUARES)
_MAX_ZEROS = 4096


class Distance(NamedTuple):
    """Each difference is multiplied by its axis's scale, or divided by it. `y is x` if the matrix is symmetric."""

    x: np.ndarray
    y: np.ndarray
    scales: np.ndarray
    divides: bool = False

    @property
    def weights(self) -> np.ndarray:
        return 1 / self.scales if self.divides else self.scales

    def on_axes(self, axes: Any) -> "Distance":
        x = self.x[:, axes]
        return Distance(x, x if self.y is self.x else self.y[:, axes], self.scales[axes], self.divides)

    def has_points_of(self, other: "Distance") -> bool:
        pairs = (self.x[:8], other.x[:8]), (self.x, other.x), (self.y, other.y)
        return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)

    def square_of(self, other: "Distance", is_exact: bool) -> Node | None:
        """The other squared distance as a multiple of this one, if it is one. A jump would see its last bit."""
        if not self.has_points_of(other):
            return None
        if self.divides == other.divides and np.array_equal(self.scales, other.scales):
            return SQUARES
        ratios = other.weights / self.weights
        return None if is_exact or np.ptp(ratios) > 1e-15 * ratios[0] else ops.affine(SQUARES, ratios[0] ** 2)


class Needles(NamedTuple):
    """Squared distances at which a function may have a feature too narrow for a grid, and those features' heights."""

    squares: np.ndarray
    heights: np.ndarray

    def tallest_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        ends = np.column_stack([self.squares.searchsorted(low * 0.999), self.squares.searchsorted(high * 1.001)])
        return np.maximum.reduceat(np.append(self.heights, 0), ends.ravel())[::2] * (ends[:, 0] < ends[:, 1])


class Profile:
    """A function of the squared distance, which `SQUARES` stands for in its node."""

    def __init__(self, distance: Distance, node: Node, value_of: Callable[[Coefficient], Any]) -> None:
        self.distance, self.node, self.value_of, self._graph = distance, node, value_of, Graph([node])

    def plus(self, other: "Profile") -> "Profile | None":
        """Their sum, if it is a function of this one's distance."""
        if (squares := self.distance.square_of(other.distance, _has_jumps(other.node))) is None:
            return None
        return Profile(self.distance, ops.add(self.node, _substituted(other.node, {SQUARES: squares})), self.value_of)

    def program(self, graph: Graph | None = None, squares: np.ndarray | None = None) -> Program:
        graph, row = graph or self._graph, np.zeros((1, 1)) if squares is None else squares.reshape(1, -1)
        return bind(graph, FLOAT64, [row] * len(graph.steps), row.shape, False, None, graph.recipes, self.value_of)

    def __call__(self, squares: np.ndarray) -> np.ndarray:
        return self._outputs(self._graph, squares)[0]

    def _outputs(self, graph: Graph, squares: np.ndarray) -> np.ndarray:
        values = np.empty((len(graph.outputs), 1, squares.size))
        write_dense(self.program(graph, squares), [*values])
        return values.reshape(-1, *squares.shape)

    @np.errstate(all="ignore")
    def needles(self, max_square: float, squares: np.ndarray) -> Needles:
        """A narrow feature is built around a zero of some step, such as r - 1. It may also lie at one of `squares`."""
        steps = [node for node, _ in self._graph.steps if isinstance(node, Operation)]
        differences = [ops.subtract(*node.inputs) for node in steps if node.op in _COMPARISONS]
        bases = [ops.apply(Op.AFFINE, node.inputs, node.a, node.b) for node in steps if node.op is Op.WHOLE_POWER]
        graph = Graph([*steps, *differences, *bases, SQUARES])
        grid = max_square * np.geomspace(1e-120, 1, 2048)
        signs = np.sign(self._outputs(graph, grid))
        rows, places = (each[:_MAX_ZEROS] for each in np.nonzero(signs[:, :-1] * signs[:, 1:] < 0))
        low, high = grid[places], grid[places + 1]
        for _ in range(52 if len(rows) else 0):
            middle = (low + high) / 2
            is_before = np.sign(self._outputs(graph, middle)[rows, np.arange(len(rows))]) == signs[rows, places]
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        found = np.unique(np.concatenate([low, high, np.nextafter(high, np.inf), squares]))
        if not len(found):
            return Needles(found, found)
        # The sixth difference, scaled to give the distance from the polynomial through the six neighbours.
        around = self(found[:, None] * (1 + 5e-4 * np.arange(-3, 4)))
        return Needles(found, np.abs(around @ np.array([1, -6, 15, -20, 15, -6, 1]) / 20))


def profiles_of(plan: Plan, node: Node, weight: float, max_count: float) -> list[Profile]:
    """Profiles that add up to the node times the weight: a single one, one for each feature of a leaf, or else none."""
    is_sum = isinstance(node, Interpreted) and node.fold is Fold.SUM
    found: list[tuple[Distance, Node]] = []
    if isinstance(node, Leaf) and (is_sum or node.term in _SUMS):
        if node.vectors.n_features <= max_count and (whole := _points_of(plan, node)):
            # Either every feature has a part, or none has.
            found = [
                (whole.on_axes([i]), part) for i in range(len(whole.scales)) if (part := _on_feature(plan, node, i))
            ]
    elif max_count >= 1 and (single := _of_one_distance(plan, node) or _of_gaussians(plan, node)):
        found = [single]
    return [Profile(distance, ops.affine(own, weight), plan.value_of) for distance, own in found]


def merged(profiles: list[Profile]) -> list[Profile]:
    """With the functions of each distance added up, so that they share a tree."""
    by_total: dict[float, list[Profile]] = defaultdict(list)
    for new in profiles:
        alike = by_total[new.distance.x.sum() if len(profiles) > 1 else 0]
        for index, known in enumerate(alike):
            if both := known.plus(new):
                alike[index] = both
                break
        else:
            alike.append(new)
    return [each for alike in by_total.values() for each in alike]


def _points_of(plan: Plan, leaf: Leaf) -> Distance | None:
    x, y = plan.operands[plan.graph.position(leaf)]
    if (x.is_sparse or y.is_sparse) and x.n_features > MAX_AXES:
        return None
    rows = x.widened().dense()
    return Distance(rows, rows if y is x else y.widened().dense(), np.ones(x.n_features))


def _distance_of(plan: Plan, leaf: Leaf) -> Distance | None:
    """What a leaf is the square of or, if it has one feature, may be a function of. It leaves out unweighted axes."""
    if leaf.vectors.n_features > (MAX_AXES if leaf.term is terms.SQUARED else 64 if leaf.term in _SQUARED else 1):
        return None
    distance = _points_of(plan, leaf)
    if distance is not None and leaf.term in _SQUARED and leaf.per_feature is not None:
        distance = distance._replace(scales=np.abs(plan.value_of(leaf.per_feature)), divides=leaf.term is terms.DIVIDED)
        distance = distance if distance.scales.all() else distance.on_axes(np.flatnonzero(distance.scales))
    is_usable = distance is not None and 0 < len(distance.scales) <= MAX_AXES
    return distance if distance and is_usable and np.abs(np.log10(distance.scales)).max() < 60 else None


def _has_jumps(node: Node) -> bool:
    return any(isinstance(each, Operation) and each.op in (Op.LESS, Op.SAME) for each in running_order([node]))


def _of_one_distance(plan: Plan, node: Node) -> tuple[Distance, Node] | None:
    graph, own, first = Graph([node]), dict[Any, Node](), None
    for leaf in graph.sources.values():
        if not isinstance(leaf, Leaf) or (distance := _distance_of(plan, leaf)) is None:
            return None
        first = first or distance
        squares = first.square_of(distance, _has_jumps(node))
        value = squares if leaf.term in _SQUARED else _on_feature(plan, leaf, 0)
        if squares is None or value is None:
            return None
        own[leaf.key] = value if value is squares else _substituted(value, {SQUARES: squares})
    return first and (first, graph.rewritten(lambda each: own[each.key] if isinstance(each, Leaf) else None).outputs[0])


def _substituted(node: Node, replacements: dict[Node, Node]) -> Node:
    return Graph([node]).rewritten(replacements.get).outputs[0]


def _on_feature(plan: Plan, leaf: Leaf, index: int) -> Node | None:
    """One feature's part of a leaf, if that is a function of |x - y|."""
    if isinstance(leaf, Interpreted):
        return _interpreted_on_feature(plan, leaf, index)
    if leaf.term not in (*_SUMS, *_PRODUCTS) or leaf.term.formula is None:
        return None
    weight = 1.0 if leaf.per_feature is None else plan.value_of(leaf.per_feature)[index]
    return leaf.term.formula(ops, _ROOT, ops.constant(0), ops.constant(weight), leaf.parameter)


def _interpreted_on_feature(plan: Plan, leaf: Interpreted, index: int) -> Node | None:
    """It must read the points only as x - y, and that only through its size or its square."""
    if leaf.inputs or leaf.vectors.n_features != leaf.n_features:
        return None
    replacements, odd = dict[Node, Node](), set[Node]()  # odd nodes change their sign with x - y
    for node in running_order([leaf.summand]):
        if isinstance(node, Weight):
            replacements[node] = ops.constant(np.broadcast_to(plan.value_of(node.coefficient), leaf.n_features)[index])
        elif isinstance(node, Cell):
            replacements[node] = _ROOT if node.source is Source.X_ROW else ops.constant(0)
        elif isinstance(node, Operation):
            cells = {source.source for source in node.inputs if isinstance(source, Cell)}
            n_odd, a, b = sum(source in odd for source in node.inputs), plan.value_of(node.a), plan.value_of(node.b)
            if cells and not (len(cells) == 2 and node.op is Op.ADD and a == -b):
                return None
            is_scaling = node.op in (Op.MULTIPLY, Op.DIVIDE) or (node.op is Op.AFFINE and not b)
            is_even_power = node.op is Op.WHOLE_POWER and not b and node.constants and node.constants.value[0] % 2 == 0
            if cells or (is_scaling and n_odd == 1):
                odd.add(node)
            elif n_odd and not (is_scaling or is_even_power or node.op is Op.ABS):
                return None
    is_even = isinstance(leaf.summand, Operation) and leaf.summand not in odd
    return _substituted(leaf.summand, replacements) if is_even else None


def _of_gaussians(plan: Plan, node: Node) -> tuple[Distance, Node] | None:
    """A product of Gaussians is a Gaussian in all their columns, whatever their length scales."""
    factors, columns, size = [node], list[Distance](), 1.0
    while factors:
        each = factors.pop()
        if not isinstance(each, Operation) or len(factors) > 16:
            return None
        a, (source, *_) = plan.value_of(each.a), each.inputs or (None,)
        if each.op in (Op.MULTIPLY, Op.CLIP_PRODUCT) or (each.op is Op.AFFINE and not plan.value_of(each.b)):
            factors, size = [*factors, *each.inputs], size * (a if each.op is Op.AFFINE else 1)
            continue
        is_gaussian = each.op in (Op.EXP, Op.DECAY) and a < 0 and isinstance(source, Leaf) and source.term in _SQUARED
        if not (is_gaussian and isinstance(source, Leaf)) or (distance := _distance_of(plan, source)) is None:
            return None
        distance = Distance(distance.x, distance.y, (-a) ** 0.5 * distance.weights)
        columns = reduce(_with_column, (distance.on_axes([axis]) for axis in range(len(distance.scales))), columns)
    if len(columns) > MAX_AXES or not all(1e-60 < each.scales[0] < 1e60 for each in columns):
        return None
    x, y, scales = (np.hstack(parts) for parts in list(zip(*columns, strict=True))[:3])
    is_symmetric = all(each.x is each.y for each in columns)
    return Distance(x, x if is_symmetric else y, scales), ops.affine(ops.decay(SQUARES, 1), size)


def _with_column(columns: list[Distance], new: Distance) -> list[Distance]:
    for index, known in enumerate(columns):
        if known.has_points_of(new):
            return [*columns[:index], known._replace(scales=np.hypot(known.scales, new.scales)), *columns[index + 1 :]]
    return [*columns, new]
