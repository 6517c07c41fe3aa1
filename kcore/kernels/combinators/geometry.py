"""Kernels that move the points in feature space, onto the unit sphere or to a new origin."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph import ops, precision
from kcore._graph.encodings import SIDE, THETA, Encoding, of_lead
from kcore._graph.graph import Graph
from kcore._graph.linear import moved
from kcore._graph.nodes import Leaf, Node, Ordered, Rescalable
from kcore._graph.pending import Deferred
from kcore._graph.pullbacks import fixed, pulled_back_by, unchanged
from kcore._graph.ranking import ranking
from kcore._graph.terms import DOT, PLUS, SQUARED
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.distances import squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Parameter
from kcore._kernel.properties import PSD, UNKNOWN, Interval, Traits, psd_if_all
from kcore._prepare.libraries import is_frame, is_instance
from kcore._prepare.numbers import is_number
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import sample_indices
from kcore._system import HAS_LONG_DOUBLE, lacks_long_double
from kcore.kernels.combinators.wrapper import Wrapper
from kcore.kernels.dot_product import unit_rows

# Each centring evaluates its inner kernel against its origin too, so the work multiplies with each level of nesting.
MAX_CENTERINGS = 6


class Normalized(Wrapper):
    """A kernel normalised as `k(x, y) / sqrt(k(x, x) k(y, y))`. Build it with `kernel.normalized()`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k. It must be positive semi-definite.
    """

    _METHOD = "normalized"

    def _check_together(self) -> None:
        self._require_psd(1)  # a kernel that isn't PSD on one feature isn't PSD on more

    def _traits(self, n_features: int | None) -> Traits:
        inner = self.kernel._traits(n_features)
        ends = Interval(0 if inner.values.low >= 0 else -1, 1)
        return self._like(inner, psd_if_all([inner.guarantees]), ends, "only a PSD kernel can be normalised")

    def _require_psd(self, n_features: int | None) -> None:
        if not self.kernel._traits(n_features).guarantees.psd:
            raise ValueError(
                f"only a PSD kernel can be normalised, and this is not:\n{self.kernel.explain(n_features)}"
            )

    def _keeps_zeros(self) -> bool:
        return True

    def _rescaled(self, inputs: Inputs) -> list[Node]:
        node = inputs.node(self.kernel)
        return [node.rescaled if isinstance(node, Rescalable) else node]

    def _build(self, inputs: Inputs) -> Node:
        (inner,), indices = self._rescaled(inputs), inputs.theta_indices(self)
        traits = self.kernel._traits(None)
        if not traits.guarantees.psd:
            self._require_psd(inputs.width)
        graphs = sides.gram_graphs(inputs, self._rescaled)
        tables = [Encoding(_inverse_norms, SIDE, graph, indices) for graph in graphs]
        node = ops.multiply_within(inner, sides.numbers_with_derivatives(tables, indices).leaf(DOT), -1, 1)
        if inputs.compilation.with_points:
            # Differentiate the norms through their logarithms, whose derivatives can't overflow as the norms' own can.
            x, y = (Encoding(_change_of_log, SIDE, graph, indices) for graph in graphs)
            node = ops.multiply(node, ops.affine(Vectors(x, y).leaf(PLUS), 1, 1))
        if traits.is_stationary:  # all norms are the same
            return Ordered(node, ops.affine(inputs.node(self.kernel), -1))
        return Ordered(node, Deferred(None, partial(_keys, node, inner, tables)))


def _keys(normalized: Node, inner: Node, inverse_norms: list[Encoding], pair: Pair) -> Node:
    """Return keys that rank each row's pairs as the normalised kernel does. The best pair has the smallest key."""
    if isinstance(inner, Leaf) and inner.has_origin and _are_nearly_parallel(pair.y.get(inner.vectors.y)):
        chords = inner.vectors.through(_wide_unit_rows).distance(SQUARED)
        if all(each.all() for each in pair.read(inverse_norms)):
            return chords
        # A row of zeros is at right angles to every row.
        have_length = sides.numbers([Encoding(np.sign, each) for each in inverse_norms]).leaf(DOT)
        return ops.add(ops.keep(have_length, chords), ops.affine(have_length, -2, 2))
    norms = pair.y.get(inverse_norms[1])[0]
    ranked = inner if norms.min() == norms.max() > 0 else normalized
    return sides.resolved_on(pair, ranking(ops.affine(sides.resolved_on(pair, ranked), -1)))


def _are_nearly_parallel(points: Points) -> bool:
    """Return whether most rows are at a small angle to another row.

    Chords then keep digits that cosines lose. Otherwise cosines are better, since they tie exactly at right angles.
    """
    units = _wide_unit_rows(points.take(sample_indices(points.stored.shape[0], 64, seed=0))).values
    return bool(((units @ units.T > 0.99).sum(axis=1) > 1).mean() > 0.5)


def _wide_unit_rows(points: Points) -> Points:
    return unit_rows(points.widened())


def _pull_change_of_log(adjoint: np.ndarray, side: Side, graph: Graph, indices: range) -> Iterable[tuple[Any, Any]]:
    """log(1 / sqrt(k)) changes by -1/2 times the change of k over k."""
    over_k = sides.numbers([Encoding(_inverse_norms, SIDE, graph, indices)] * 2).leaf(DOT)
    return sides.on_diagonal(side, Graph([ops.multiply(graph.outputs[0], over_k)]), adjoint[:, 0] / -2)


@pulled_back_by(_pull_change_of_log)
def _change_of_log(side: Side, graph: Graph, indices: range) -> Points:
    """Return zeros that stand for the change in each row's log inverse norm. Only their derivative matters."""
    return Points(np.zeros((len(side.sample), 1)))


@fixed
def _inverse_norms(side: Side, graph: Graph, indices: range) -> np.ndarray:
    """Return 1 / sqrt(k(x, x)) for each row, followed by its derivative for each entry of theta in `indices`."""
    plan = sides.plan_on(Pair.along(side), graph, indices)
    (squares, *changes), node = sides.diagonal(plan), plan.outputs[0]
    in_range = (squares > 1e-290) & (squares < np.inf)
    if not in_range.all():  # the ratio can be in range though the norms are not; their logarithms always are
        (logs,) = sides.diagonal(plan.of([ops.clip(ops.log(node), -1e6, np.inf).at_least(precision.EXTENDED)]))
        if (logs[~in_range] > -1e6).any():
            # Powers of two bring the squares in range without rounding.
            scales = np.ldexp(np.longdouble(1), -np.where(abs(logs) < 1e5, logs / np.log(4), 0).astype(int))
            both = sides.numbers([scales, scales]).leaf(DOT)
            scaled = plan.of([ops.multiply(each, both) for each in plan.outputs])
            squares, *changes = sides.diagonal(scaled) / scales / scales
        if not HAS_LONG_DOUBLE and np.isinf(squares).any():
            raise lacks_long_double("The norms that the kernel is normalised by overflow float64")
    # Rounded up, so that a row against itself reaches 1 and is clipped to exactly that.
    u = np.divide(1 + 2.0**-51, np.sqrt(squares.clip(min=0)), out=np.zeros_like(squares), where=squares > 0)
    return np.array([u, *(change * u * u * (u / -2) for change in changes)])


class CenteredAt(Wrapper):
    """A kernel whose feature space is centred at one point o. Build it with `kernel.centered_at(origin)`.

    Its value is `k(x, y) - k(x, o) - k(o, y) + k(o, o)`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    origin : array, table or object
        The point o: a row of numbers, a table of one row, or an object of the kind that the kernel compares. A single
        number is used for every feature.
    """

    origin = Parameter()
    _METHOD = "centered_at"

    def _check_together(self) -> None:
        if _nested_centerings(self) > MAX_CENTERINGS:
            raise ValueError(
                f"centered_at can nest {MAX_CENTERINGS} deep at most. To move the origin, centre the original kernel."
            )

    def _traits(self, n_features: int | None) -> Traits:
        guarantees = PSD if self.kernel._traits(n_features).guarantees.cpd else UNKNOWN
        return Traits(guarantees, caveat="centring makes a kernel PSD only if it was PSD or CPD")

    def _build(self, inputs: Inputs) -> Node:
        # The origin is wrapped in a tuple, so that Encoding passes it on unchanged.
        origin = of_lead(Encoding(_origin_side, SIDE, inputs.x, (inputs.x, inputs.y), (self.origin,)))

        def about_origin(points: Vectors) -> Vectors | None:
            """Subtract the origin, so that inner products don't cancel. Sparse rows are skipped, to stay sparse."""
            return None if points.is_sparse else points.through(_less, Encoding(_at, origin, (points.x,)))

        node, indices = moved(inputs.node(self.kernel), about_origin), inputs.theta_indices(self)
        graphs = sides.gram_graphs(inputs, lambda own: [moved(own.without_noise().node(self.kernel), about_origin)])
        tables = [Encoding(_offsets, SIDE, origin, graph, indices) for graph in graphs]
        return ops.add(node, sides.numbers_with_derivatives(tables, indices).leaf(PLUS))

    def _squared_distance(self, inputs: Inputs) -> Node:
        return squared_distance(self.kernel, inputs)


def _origin_side(lead: Side, like: Sample, encodings: tuple[Encoding, ...], origin: tuple[Any]) -> Side:
    """Return a side that holds the origin, in place of the inner kernel's arguments `encodings`."""
    sample = Sample("origin", _one_row(*origin, like))
    if like.parts is not None:
        sample.split(len(like.parts))
    return Side(sample, lead, at=encodings)


def _at(origin: Side, encodings: tuple[Encoding]) -> Points:
    points = origin.get(encodings[0])
    _require_one_row(origin)
    return points


def _require_one_row(origin: Side) -> None:
    if len(origin.sample) != 1:
        raise ValueError(f"the origin must be one point, not {len(origin.sample)}")


@pulled_back_by(unchanged)
def _less(points: Points, origin: Points) -> Points:
    return Points(points.values - origin.values.astype(np.result_type(origin.values, np.float64)))


def _at_theta_of(side: Side, origin: Side) -> Side:
    return origin.given({THETA: side.get(THETA)})


def _pull_offsets(adjoint: np.ndarray, side: Side, origin: Side, graph: Graph, indices: range) -> Iterable[Any]:
    return sides.against_one_row(side, _at_theta_of(side, origin), graph, -adjoint[0])


@pulled_back_by(_pull_offsets)
def _offsets(side: Side, origin: Side, graph: Graph, indices: range) -> np.ndarray:
    """Return k(o, o) / 2 - k(x, o) for each row, followed by its derivative for each entry of theta in `indices`."""
    origin = _at_theta_of(side, origin)
    against, at_origin = (sides.plan_on(Pair(first, origin), graph, indices) for first in (side, origin))
    _require_one_row(origin)
    return (sides.matrices(at_origin) / 2 - sides.matrices(against))[:, :, 0]


def _nested_centerings(kernel: Any) -> int:
    return isinstance(kernel, CenteredAt) + max(map(_nested_centerings, kernel._parts().values()), default=0)


def _one_row(origin: Any, like: Sample) -> Any:
    """Return the origin as data of one row, in the form of `like`. A single number stands for all features."""
    if like.parts is not None and isinstance(origin, tuple) and len(origin) == len(like.parts):
        return tuple(map(_one_row, origin, like.parts))
    if is_number(origin):
        return np.full((1, like.width or 1), origin)
    if like.is_records and isinstance(origin, Mapping):
        return [origin]
    if like.table is not None and (isinstance(origin, Mapping) or is_instance(origin, "pandas", "Series")):
        return {label: cell if isinstance(cell, list) else [cell] for label, cell in origin.items()}
    if sparse.issparse(origin):
        origin = origin.toarray()
    is_grid = like.width is not None and not like.is_column and not isinstance(origin, str) and np.ndim(origin) == 2
    return origin if is_frame(origin) or is_grid else [origin]
