"""The distances that run on the engine. Each is written as a kernel, and gives a plan for any sink."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from kcore._core.codes import Fold, Op, Source
from kcore._graph import ops, precision
from kcore._graph.bytecode import cell
from kcore._graph.graph import Graph
from kcore._graph.interpreted import Interpreted
from kcore._graph.nodes import Leaf, Node, Operation
from kcore._graph.terms import ABSOLUTE, DOT, EQUAL, MASKED_SQUARE, RELATIVE, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel.calls import Call
from kcore._kernel.compiler import Compiler
from kcore._kernel.parameters import Flag, check_flag
from kcore._kernel.properties import Traits
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._prepare.units import unit_rows
from kcore._run import dense, driver, pairs
from kcore._run.plan import Plan
from kcore.kernels.base import Kernel
from kcore.kernels.vector import VectorKernel
from kcore.pairwise._arguments import read_pair, read_with_gaps
from kcore.pairwise._kernels import Cosine

_NOTHING_SHARED = "some pairs of rows have no feature in common"


class _OfDifferences(VectorKernel):
    def _traits(self, n_features: int | None) -> Traits:
        return Traits(is_stationary=True)


class _TakingSparse(VectorKernel):
    def _takes_sparse(self) -> bool:
        return True


class Euclidean(_TakingSparse, _OfDifferences):
    squared = Flag(default=False)

    def _formula(self, vectors: Vectors) -> Node:
        squares = vectors.distance(SQUARED, None, 1 if self.squared else 0.5).keep_small_values()
        return squares if self.squared else ops.sqrt(squares)


class Manhattan(_TakingSparse, _OfDifferences):
    def _formula(self, vectors: Vectors) -> Node:
        return vectors.distance(ABSOLUTE, None if vectors.is_sparse else 1.0)


class CosineDistance(Cosine):
    def _formula(self, vectors: Vectors) -> Node:
        return ops.affine(super()._formula(vectors), -1, 1)


class HalfSquaredChord(_TakingSparse):
    """The cosine distance, in a form that keeps its digits for small angles. A row of zeros is at 1/2 from others."""

    def _formula(self, vectors: Vectors) -> Node:
        return ops.clip(ops.affine(vectors.encoded(unit_rows).distance(SQUARED), 0.5), 0, 2)


class Haversine(VectorKernel):
    def _formula(self, vectors: Vectors) -> Node:
        if vectors.n_features != 2:
            raise ValueError(
                f"Haversine distance only valid in 2 dimensions, latitude and longitude; X has {vectors.n_features}"
            )
        north, east = (ops.power(ops.sine(vectors.column(i).leaf(ABSOLUTE, 0.5)), 2) for i in range(2))
        share = ops.add(north, ops.multiply(vectors.column(0).encoded(np.cos).leaf(DOT), east))
        return ops.affine(Operation(Op.ANGLE, (ops.sqrt(share), ops.sqrt(ops.affine(share, -1, 1)))), 2)


class Chebyshev(_OfDifferences):
    def _formula(self, vectors: Vectors) -> Node:
        gap = ops.absolute(ops.subtract(cell(Source.X_ROW, 0), cell(Source.Y_ROW, 0)))
        return Interpreted(vectors, vectors.n_features, gap, Fold.GREATEST)


class Canberra(VectorKernel):
    def _formula(self, vectors: Vectors) -> Node:
        return vectors.leaf(RELATIVE).keep_small_values()


class Hamming(_OfDifferences):
    def _formula(self, vectors: Vectors) -> Node:
        differing = ops.affine(vectors.leaf(EQUAL, 1.0), -1, vectors.n_features)
        return ops.divide(differing, ops.constant(vectors.n_features))


def plan_of(kernel: Kernel, X: Any, Y: Any, stays_single: bool = True) -> Plan:
    return Call(Compiler.of(kernel), read_pair(X, Y), stays_single).plan()


def euclidean(X: Any, Y: Any, *, Y_norm_squared: Any = None, squared: bool = False, X_norm_squared: Any = None) -> Plan:
    plan = plan_of(Euclidean(squared=squared), X, Y)
    for name, norms, n_rows in zip("XY", (X_norm_squared, Y_norm_squared), plan.shape, strict=True):
        if norms is not None and np.shape(norms) not in ((n_rows,), (n_rows, 1), (1, n_rows)):
            raise ValueError(
                f"Incompatible dimensions for {name}_norm_squared: it needs a number for each of the {n_rows} rows, "
                f"but its shape is {np.shape(norms)}"
            )
    return plan


def nan_euclidean(X: Any, Y: Any, *, squared: bool = False, missing_values: Any = np.nan, copy: bool = True) -> Plan:
    check_flag("squared", squared)
    check_flag("copy", copy)
    if not isinstance(missing_values, Real):
        raise TypeError(f"missing_values must be a number or NaN, not {missing_values!r}")
    is_nan = math.isnan(missing_values)
    x, y = read_with_gaps(X, Y) if is_nan else (side.sample.points().dense() for side in read_pair(X, Y)[:2])
    gaps = [np.isnan(each) if is_nan else each == missing_values for each in ([x] if x is y else [x, y])]
    filled = [np.where(is_gap, 0, each) if is_gap.any() else each for each, is_gap in zip((x, y), gaps, strict=False)]
    if x.shape[1] != y.shape[1] or not any(each.any() for each in gaps):
        return plan_of(Euclidean(squared=squared), filled[0], filled[-1])
    width, dtype = x.shape[1], np.result_type(x, y)
    masks = [Points((~each).astype(dtype)) for each in gaps]
    cells = [
        Points(np.stack([each, mask.values], axis=2).reshape(len(each), 2 * width))
        for each, mask in zip(filled, masks, strict=True)
    ]
    total = Vectors(cells[0], cells[-1], 2 * width).leaf(MASKED_SQUARE).keep_small_values()
    squares = ops.affine(ops.divide(total, Vectors(masks[0], masks[-1], width).leaf(DOT)), width)
    node = squares if squared else ops.sqrt(squares)
    return Plan(Graph([node.but(undefined=_NOTHING_SHARED)]), Pair.of(x, y), dtype)


def _in_float64(kernel: Kernel) -> Callable[[Any, Any], Plan]:
    return lambda X, Y: plan_of(kernel, X, Y, stays_single=False)


#: From scikit-learn's names to functions of X, Y and the metric's own parameters.
OWN: dict[str, Callable[..., Plan]] = {
    "euclidean": euclidean,
    "nan_euclidean": nan_euclidean,
    "manhattan": _in_float64(Manhattan()),
    "cosine": lambda X, Y: plan_of(CosineDistance(), X, Y),
    "haversine": _in_float64(Haversine()),
}
OWN |= {"l2": euclidean, "l1": OWN["manhattan"], "cityblock": OWN["manhattan"]}
#: SciPy's metrics that the engine computes when they have no parameters.
OF_SCIPY = {
    "sqeuclidean": _in_float64(Euclidean(squared=True)),
    "minkowski": _in_float64(Euclidean()),
    "chebyshev": _in_float64(Chebyshev()),
    "canberra": _in_float64(Canberra()),
    "hamming": _in_float64(Hamming()),
}


def matrix(plan: Plan) -> np.ndarray:
    """The distance matrix. Tiny inputs are common but tiny distances are rare, so only the latter use a wider type."""
    plain = Plan(plan.graph.rewritten(_without_small_values), plan.pair, plan.dtype)
    distances = dense.allocate(plan.shape, plan.dtype, "Use pairwise_distances_chunked.")
    if not dense.fill(plain, [distances]):
        driver.warn_of_overflow(plan, distances, expects_nan=True)
    if plain.precision < plan.precision:
        rows, columns = np.nonzero(distances < precision.FLOORS[plain.precision] ** 0.5)
        distances[rows, columns] = pairs.at_pairs(plan, rows, columns, warns=False)[0]
    return distances


def _without_small_values(node: Node) -> Node | None:
    is_square = isinstance(node, Leaf) and node.term in (SQUARED, MASKED_SQUARE)
    return node.but(keeps_small_values=False) if is_square else None
