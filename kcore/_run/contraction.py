"""The sink that adds up each output over all pairs, and so gives the gradient of a loss."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._chunks import row_slices
from kcore._core.checks import survey
from kcore._core.engine import Program
from kcore._core.sinks import add_up
from kcore._graph import ops
from kcore._graph.codes import Fold, Op, Source
from kcore._graph.coefficients import Coefficient
from kcore._graph.encodings import Encoding, variable
from kcore._graph.graph import Graph
from kcore._graph.interpreted import without_constants
from kcore._graph.nodes import Block, Evaluator, Node, Operation
from kcore._graph.sweep import ByFeature, InPoints, summed, sweep
from kcore._prepare.side import Pair
from kcore._run import driver, pairs
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan

_CELLS = 1 << 20

#: For some encodings of one side: the derivative in each of their numbers.
Adjoints = dict[Any, np.ndarray]


def _given(pair: Pair, values: np.ndarray | Evaluator) -> np.ndarray | Evaluator:
    return values


WEIGHTS, TRANSPOSED_WEIGHTS = Encoding(variable, "weights"), Encoding(variable, "transposed weights")
#: The node whose values are those of the variable WEIGHTS, and the mean of that and its transpose.
MATRIX = Block(_given, arguments=(WEIGHTS,))
SYMMETRIZED = ops.add(MATRIX, Block(_given, arguments=(TRANSPOSED_WEIGHTS,)), 0.5, 0.5)


class Contracted(NamedTuple):
    theta: np.ndarray
    points: Adjoints
    #: False if the weights may not all be finite.
    has_finite_weights: bool = True


class _Contraction(Sink):
    def __init__(self, leaves: list[int], size: int, by_row: list[np.ndarray]) -> None:
        self.leaves, self.totals, self.by_row = leaves, np.zeros(size), by_row

    def compute(self, part: Submatrix, program: Program) -> bool:
        self.latest = add_up(program, self.leaves)
        return all(survey(sums)[0] < math.inf for sums in self.latest if sums.size)

    @np.errstate(invalid="ignore", over="ignore")
    def keep(self, part: Submatrix) -> None:
        totals, by_row = self.latest
        self.totals += totals
        for own in [sums[part.rows] for sums in self.by_row]:
            own += by_row[: own.size].reshape(own.shape)
            by_row = by_row[own.size :]

    def mirror(self, part: Submatrix) -> bool:
        self.keep(part)
        return True


def totals(plan: Plan) -> np.ndarray:
    """The sum of each output."""
    driver.run(plan, sink := _Contraction([-1] * len(plan.outputs), len(plan.outputs), []))
    return sink.totals


class _Sums(NamedTuple):
    """The sums that make up a gradient. They depend on no data, so they are derived once for each graph."""

    #: Its first outputs are summed: those for theta, those for the points, and then the weights.
    graph: Graph
    #: For each of those outputs, the position of a leaf whose features' summands it weights, or -1.
    leaves: list[int]
    #: For each total but the last, its index in theta plus 1.
    bins: np.ndarray
    #: For each sum by row, its target and its constant factors.
    in_points: list[tuple[InPoints, list[Coefficient]]]


def _sums_of(graph: Graph, weights: Node, side: Source | None, in_theta: bool) -> _Sums:
    changes = list(sweep(graph.outputs[0], weights, may_split=True, moving=() if side is None else (side,)))
    changes = [change for change in changes if in_theta or isinstance(change[0], InPoints)]
    whole = summed(change for change in changes if isinstance(change[0], int))
    split = [(target, node) for target, node in changes if isinstance(target, ByFeature)]
    slopes = [_by_row(target, node) for target, node in changes if isinstance(target, InPoints)]
    summands = [
        *((node, None) for node in whole.values()),
        *((node, target.leaf) for target, node in split),
        *((node, target.slope) for target, node, _ in slopes),
        (weights, None),
    ]
    # The sink reads the leaves' points, and their inputs.
    needed = [node for _, leaf in summands if leaf is not None for node in (leaf, *leaf.inputs)]
    sums = Graph([*(node for node, _ in summands), *needed])
    leaves = [-1 if leaf is None else sums.position(leaf) for _, leaf in summands]
    indices = np.concatenate([np.fromiter(whole, int), *(target.indices for target, _ in split)])
    return _Sums(sums, leaves, indices + 1, [(target, factors) for target, _, factors in slopes])


def weighted_gradient(
    plan: Plan, weights: Node, variables: Mapping[Encoding, Any], n_dims: int, side: Source | None = None
) -> Contracted:
    """The sum of the weights times the output's derivatives: in theta, and in the points of one side.

    The weights read the `variables`. Without a side, they must be symmetric if the plan is.
    """
    sums = plan.graph.derived(_sums_of, weights, side, n_dims > 0)
    own = plan.related(sums.graph, variables)
    own.symmetric = plan.symmetric and side is None
    own = own.transposed() if side is Source.Y_ROW else own
    by_row = [np.zeros((own.shape[0], target.slope.n_features)) for target, _ in sums.in_points]
    driver.run(own, sink := _Contraction(sums.leaves, len(sums.bins) + 1, by_row))
    theta = np.bincount(sums.bins, sink.totals[:-1], n_dims + 1)[1:].astype(np.float64)
    points: Adjoints = {}
    for (target, factors), found in zip(sums.in_points, by_row, strict=True):
        with np.errstate(invalid="ignore", over="ignore"):
            # The factors' product alone could be out of range.
            parts = [np.frexp(own.pair.x.value_of(factor)) for factor in factors]
            scaled = math.prod(mantissa for mantissa, _ in parts) * found
            _channel(points, target, len(found))[:] += np.ldexp(scaled, sum(exponent for _, exponent in parts))
    return Contracted(theta, points, math.isfinite(sink.totals[-1]))


def _by_row(target: InPoints, adjoint: Node) -> tuple[InPoints, Node, list[Coefficient]]:
    """Prepare a slope for summing by row. Returns its target, its factor for each pair, and constant factors."""
    leaf = target.slope
    if leaf.is_singular:
        guarded = leaf.with_summand(ops.keep(leaf.next_input, leaf.summand), Fold.BY_ROW, [adjoint])
        return target._replace(slope=guarded), adjoint, []
    factors, summand = without_constants(leaf.summand)
    if target.side is Source.Y_ROW and isinstance(summand, Operation) and summand.op is Op.ADD:
        # With the sides exchanged, this is the difference that the core has a loop for.
        factors, summand = [*factors, Coefficient(-1)], ops.apply(Op.ADD, summand.inputs, -summand.a, -summand.b)
    return target._replace(slope=leaf.with_summand(summand, Fold.BY_ROW)), adjoint, factors


def _channel(points: Adjoints, target: InPoints, n_rows: int) -> np.ndarray:
    leaf, start = target.slope, target.channel * target.slope.n_features
    if leaf.reads[target.side] not in points:
        points[leaf.reads[target.side]] = np.zeros((n_rows, leaf.vectors.n_features))
    return points[leaf.reads[target.side]][:, start : start + leaf.n_features]


def points_over_entries(plan: Plan, weights: sparse.csr_array, sides: Sequence[Source]) -> Adjoints:
    """`weighted_gradient` in the points, for sparse weights. `sides` may list both sides if they are the same data."""
    points: Adjoints = {}
    entries = weights.tocoo()
    entries.eliminate_zeros()
    for target, adjoint in sweep(plan.outputs[0], ops.constant(1), moving=sides):
        if not isinstance(target, InPoints):
            continue
        leaf, factor = target.slope, target.slope.next_input
        slopes = plan.of(
            [leaf.with_summand(ops.keep(factor, ops.multiply(factor, leaf.summand)), Fold.APART, [adjoint])]
        )
        sums = _channel(points, target, plan.shape[target.side])
        for some in row_slices(entries.nnz, leaf.n_features, _CELLS):
            at = [indices[some].astype(np.intp) for indices in entries.coords]
            owners, own = np.unique(at[target.side], return_inverse=True)
            adding = sparse.csc_array((entries.data[some], own, np.arange(len(own) + 1)))
            sums[owners] += adding @ pairs.features_at(slopes, *at)
    return points


def over_entries(plan: Plan, weights: sparse.csr_array) -> np.ndarray:
    """For each output, its sum weighted by a sparse matrix. Only the matrix's stored entries are evaluated."""
    found = np.zeros(len(plan.outputs))
    for some in row_slices(weights.nnz, len(plan.outputs), _CELLS):
        entries = np.arange(some.start, some.stop)
        rows = np.searchsorted(weights.indptr, entries, side="right") - 1
        values = np.empty((len(plan.outputs), len(entries)))
        driver.run_pairs(plan, rows, weights.indices[entries].astype(np.intp), values)
        found += np.einsum("kp,p->k", values, weights.data[entries])
    return found
