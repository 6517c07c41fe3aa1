"""What kernels on rows of numbers share."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from kcore._graph import ops
from kcore._graph.encodings import THETA, Encoding, of_lead
from kcore._graph.graph import Graph
from kcore._graph.nodes import WINDOW, Block, DecreasingInDistance, Evaluator, Index, Node, Ordered
from kcore._graph.pullbacks import pulled_back_by, unchanged
from kcore._graph.ranking import depth_of, ranking
from kcore._graph.splitting import with_split_columns
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.inputs import Inputs, inputs_on
from kcore._kernel.learnable import Reads
from kcore._prepare.long_integers import rounded_points, rounding_errors
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import Region, Support
from kcore._system import HAS_LONG_DOUBLE
from kcore.kernels.base import Kernel

_DENSIFIED_CELLS = 1 << 20
_HARMLESS_CHANGE = 3e-13  # it leaves most of the promised accuracy to the kernel's own rounding


class VectorKernel(Kernel):
    """A subclass gives `_formula`, which builds the kernel from leaves on the points."""

    _reads: ClassVar[Reads] = "vectors"
    #: ``_formula(vectors, **learned)`` gets a Coefficient for each parameter that can be learned.
    _formula: Callable[..., Node]
    #: Whether the formula needs only the terms that the core computes on CSR input.
    _takes_sparse = False

    def _check_domain(self, points: Points, source: InputName) -> None:
        """Raise if the formula is not defined on these points."""

    def _falloff(self, vectors: Vectors) -> Any:
        """Per-feature scales s for a kernel that decreases with distance, or None for any other kernel.

        |k(x, y)| must be at most the kernel's value at an offset along the first axis with the same |s (x - y)|,
        and that value must decrease as the offset grows.
        """
        return None

    def _build(self, inputs: Inputs) -> Node:
        vectors = self._checked(inputs)
        inputs.compilation.width = max(inputs.compilation.width, vectors.n_features)
        formula = self._formula_for(inputs, vectors)
        if vectors.is_sparse and not self._takes_sparse:
            return _on_sparse_rows(formula(replace(vectors, is_sparse=False)), vectors, inputs.theta_indices(self))
        errors = inputs.rounding_errors() or ()
        if any(errors) and vectors.x is inputs.vectors().x and not vectors.are_moving:
            return with_split_columns(formula(vectors), vectors, np.flatnonzero(errors).tolist())
        return formula(vectors)

    def _formula_for(self, inputs: Inputs, vectors: Vectors) -> Callable[[Vectors], Node]:
        learned = {
            name: inputs.coefficient(self, name, self._per_feature(name, vectors))
            for name, parameter in self._parameters.items()
            if parameter.is_learned
        }
        return partial(self._formula, **learned)

    def _checked(self, inputs: Inputs) -> Vectors:
        vectors = inputs.vectors()
        if (errors := inputs.rounding_errors()) is not None:
            inputs.pin(self)
            vectors = vectors.through(_rounded) if self._tolerates(errors) else vectors  # exact differences take longer
        if type(self)._check_domain is VectorKernel._check_domain:
            return vectors
        sources = (vectors.x, inputs.x), (vectors.y, inputs.y)
        x, y = (Encoding(_in_domain, points, sample, of_lead(sample), self) for points, sample in sources)
        return replace(vectors, x=x, y=y)

    def _tolerates(self, errors: tuple[float, ...]) -> bool:
        """Whether such errors in x - y leave a stationary kernel accurate, at differences of every magnitude."""
        steps, origin = np.append(0, np.geomspace(1, 2.0**52, 200).round()), np.zeros((1, len(errors)))
        before, after = (self(origin, np.outer(steps + moved, errors)) for moved in (0, 1))
        return bool((abs(after - before) <= _HARMLESS_CHANGE * abs(before).clip(min=1)).all())

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        scales = self._falloff(vectors := inputs.vectors()) if threshold > 0 else None
        if scales is None:
            return None
        scales = scales / np.ravel(scales)[0] / self._distance_to(threshold, vectors.n_features)
        if not (np.all(scales > 0) and np.isfinite(scales).all()):
            return None
        region = region_on(inputs, vectors, scales if np.ndim(scales) else float(scales))
        return Support((region,), is_tight=self.is_radial())

    def _distance_to(self, threshold: float, n_features: int) -> float:
        """How far along the first axis the kernel has fallen below the threshold, found on ever finer grids."""
        low, high = (1e-300, 1e300) if HAS_LONG_DOUBLE else (1e-75, 1e75)  # so that their powers stay in range
        for _ in range(5):
            distances = np.geomspace(low, high, 48)
            points = sparse.csr_array((distances, np.zeros(48, int), np.arange(49)), (48, n_features))
            # The margin of 1e-4 exceeds the rounding error of any value.
            above = np.count_nonzero(self(sparse.csr_array((1, n_features)), points) > threshold * (1 - 1e-4))
            if above in (0, 48):
                return low if above == 0 else math.inf
            low, high = distances[above - 1 : above + 1]
        return float(high)

    def _per_feature(self, name: str, vectors: Vectors) -> Any:
        """A parameter as a float, or as an array with one value per feature. None stands for 1 / d."""
        value = getattr(self, name)
        if value is None:
            return 1 / vectors.n_features
        if isinstance(value, float | int) or np.ndim(value) == 0:
            return float(value)
        if len(value) != vectors.n_features:
            raise ValueError(
                f"{type(self).__name__}'s {name} has {len(value)} values but X has {vectors.n_features} features; "
                "give one number, or one per feature"
            )
        return np.array(value, dtype=np.float64)

    def _refuse_cells(
        self, points: Points, source: InputName, is_bad: Callable[[np.ndarray], np.ndarray], need: str
    ) -> None:
        if is_bad(points.values.data if points.is_sparse else points.values).any():
            row, column, value = points.first_where(is_bad)
            where = source.at(row, column)
            raise ValueError(f"{source.name} has {value} at {where}, but {type(self).__name__} needs {need}")


@pulled_back_by(unchanged)
def _in_domain(points: Points, sample: Sample, lead: Sample, kernel: VectorKernel) -> Points:
    kernel._check_domain(points, InputName(sample.name, lead.labels or sample.labels))
    return points


@pulled_back_by(unchanged)
def _rounded(points: Points) -> Points:
    return rounded_points(points)


def is_uniform(value: Any) -> bool:
    """Whether a per-feature parameter treats all features alike."""
    return value is None or isinstance(value, float | int) or bool(np.ptp(np.asarray(value)) == 0)


def region_on(inputs: Inputs, vectors: Vectors, inverse_length_scales: Any, **options: Any) -> Region:
    region = Region(vectors, inputs.pair.read((vectors.x, vectors.y)), inverse_length_scales, **options)
    is_extended = not vectors.is_sparse and any(points.values.dtype.char == "g" for points in region.points)
    return _in_float64(region) if is_extended else region


def _in_float64(region: Region) -> Region:
    """Searches run in float64, so round the points, and widen the region by as much as that can move a pair."""
    rounded = {points: rounded_points(points) for points in region.points}
    x, y = map(rounded.__getitem__, region.points)
    errors, scales = sum(map(rounding_errors, region.points)), region.inverse_length_scales
    widened = scales / (1 + float(np.linalg.norm(errors * scales)))
    return Region(Vectors(x, y, x.n_features), (x, y), widened, region.is_box)


def read_vectors(kernel: Kernel, X: Any) -> tuple[Side, Vectors]:
    """Read X as numbers, for a feature map."""
    side = Side(Sample("X", X))
    return side, inputs_on(side).seen_by(kernel).vectors()


def _on_sparse_rows(node: Node, vectors: Vectors, indices: range) -> Node:
    """Run a dense formula on sparse rows. A Block hides its formula, so the keys for ranking are attached to it."""
    block = _densified(Graph([node]), vectors, indices)
    if depth := depth_of(node):
        block = DecreasingInDistance(block, _densified(Graph([depth]), vectors, range(0)), is_monotone=False)
    return Ordered(block, _densified(Graph([ranking(ops.affine(node, -1))]), vectors, range(0)))


def _densified(graph: Graph, vectors: Vectors, indices: range) -> Node:
    """Evaluate a formula that needs dense rows on sparse input, by making a few rows dense at a time."""
    block = partial(Block, _on_dense_rows, (vectors.x, vectors.y))
    derivatives = [(index, block(arguments=(graph, vectors, indices, index))) for index in indices]
    return block(derivatives, arguments=(graph, vectors, range(0), None))


def _on_dense_rows(
    pair: Pair, x: Points, y: Points, graph: Graph, vectors: Vectors, indices: range, index: int | None
) -> Evaluator:
    """The graph's values, or its derivative in entry `index` of theta, which is among its `indices`."""

    def side_of(points: Points, rows: Index) -> Side:
        rows_alone = Points(points.take(rows).dense())
        side = Side(Sample("some rows", rows_alone.values))
        side.values.update(dict.fromkeys((vectors.x, vectors.y), rows_alone))
        return side

    def values(compute: Callable[[Any], np.ndarray], rows: Index, columns: Index) -> np.ndarray:
        own = Pair(side_of(x, rows), side_of(y, columns)).given({THETA: pair.x.get(THETA)})
        plan = sides.plan_on(own, graph, indices)
        return compute(plan if index is None else plan.of([plan.outputs[1 + index - indices.start]]))[0]

    window = min(WINDOW, max(1, _DENSIFIED_CELLS // vectors.n_features))
    return Evaluator(partial(values, sides.matrices), partial(values, sides.diagonal), window)
