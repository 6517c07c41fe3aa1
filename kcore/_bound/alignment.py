"""The sums behind centred alignment. J is the centring matrix, and no Gram matrix is stored."""

from typing import NamedTuple

import numpy as np

from kcore._graph import ops
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import Encoding, variable
from kcore._graph.graph import Graph
from kcore._graph.nodes import Node
from kcore._graph.terms import DOT, PLUS
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._prepare.points import Points
from kcore._run import contraction, origin, sums
from kcore._run.plan import Plan

#: A centred matrix this small relative to the uncentred one is only rounding error.
FLAT = 1e-13
_TARGETS, _OFFSETS, _RATIO = (Encoding(variable, name) for name in ("targets", "offsets", "ratio"))


class _Graphs(NamedTuple):
    #: JKJ for each output, and then Z Z'.
    matrices: Graph
    #: The first JKJ times Z Z', and times itself.
    products: Graph
    #: Z Z' minus a ratio times the first JKJ. Both are centred already, so the derivatives needn't be.
    weights: Node


def _graphs(graph: Graph, n_targets: int) -> _Graphs:
    offsets = (sides.numbers([_OFFSETS, _OFFSETS], index).leaf(PLUS) for index in range(len(graph.outputs)))
    centered, ideal = list(map(ops.add, graph.outputs, offsets)), Vectors(_TARGETS, _TARGETS, n_targets).leaf(DOT)
    products = Graph([ops.multiply(centered[0], ideal), ops.multiply(centered[0], centered[0])])
    return _Graphs(Graph([*centered, ideal]), products, ops.add(ideal, centered[0], 1, Coefficient(-1, recipe=_RATIO)))


def _centered(plan: Plan, Z: np.ndarray) -> tuple[Plan, _Graphs, dict[Encoding, object], np.ndarray]:
    """The plan about its middle, the graphs and their variables, and the norms below which JKJ is only rounding."""
    plan = origin.about_middle(plan).in_float64()
    means = sums.row_means(plan)
    if not np.isfinite(means).all():
        raise ValueError("a kernel's values are not finite on X, so it has no alignment")
    variables = {_TARGETS: Points(Z), _OFFSETS: means.mean(axis=1, keepdims=True) / 2 - means}
    return plan, plan.graph.derived(_graphs, Z.shape[1]), variables, FLAT * len(Z) * np.abs(means).max(axis=1)


def alignment(plan: Plan, Z: np.ndarray, n_dims: int) -> tuple[float, np.ndarray]:
    """The alignment in two passes, and its derivatives in the `n_dims` entries of theta in a third."""
    plan, graphs, variables, (flat,) = _centered(plan, Z)
    overlap, square = contraction.totals(plan.related(graphs.products, variables))
    if np.sqrt(square) <= flat:
        return 0.0, np.zeros(n_dims)
    gradient, variables[_RATIO] = np.empty(0), float(-overlap / square)
    if n_dims:
        gradient = contraction.weighted_gradient(plan, graphs.weights, variables, n_dims).theta
    return float(overlap / np.sqrt(square)), gradient / np.sqrt(square)


def centered_products(plan: Plan, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    plan, graphs, variables, flat = _centered(plan, Z)
    return sums.products_of_outputs(plan.related(graphs.matrices, variables)), flat
