"""The sink that adds up each output over all pairs, and so gives the gradient of a loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._core.codes import Fold, Op, Source
from kcore._core.native import Program, add_up
from kcore._graph import ops
from kcore._graph.interpreted import Interpreted, without_constants
from kcore._graph.nodes import Leaf, Node, Operation
from kcore._graph.sweep import ByFeature, InPoints, summed, sweep
from kcore._run import driver, pairs
from kcore._run.driver import Sink, Submatrix
from kcore._run.plan import Plan

_CELLS = 1 << 20

#: For some encodings of one side: the derivative in each of their numbers.
Adjoints = dict[Any, np.ndarray]


class Gradient(NamedTuple):
    theta: np.ndarray
    points: Adjoints
    #: False if the weights may not all be finite.
    has_finite_weights: bool = True


class _Contraction(Sink):
    def __init__(self, leaves: list[int], size: int, by_row: list[np.ndarray]) -> None:
        self.leaves, self.totals, self.by_row = leaves, np.zeros(size), by_row

    def compute(self, part: Submatrix, program: Program) -> bool:
        self.latest = add_up(program, self.leaves)
        return all(np.isfinite(sums).all() for sums in self.latest)

    def keep(self, part: Submatrix) -> None:
        totals, by_row = self.latest
        self.totals += totals
        for own in (sums[part.rows] for sums in self.by_row):
            own += by_row[: own.size].reshape(own.shape)
            by_row = by_row[own.size :]

    def mirror(self, part: Submatrix) -> bool:
        self.keep(part)
        return True


@np.errstate(invalid="ignore", over="ignore")
def _added_up(plan: Plan, leaves: Sequence[Leaf | None]) -> _Contraction:
    """Sum each of the first outputs. One that has a leaf gets a sum per feature, weighted by that feature's share."""
    size = sum(1 if leaf is None else leaf.vectors.n_features for leaf in leaves if not isinstance(leaf, Interpreted))
    by_row = [np.zeros((plan.shape[0], leaf.n_features)) for leaf in leaves if isinstance(leaf, Interpreted)]
    sink = _Contraction([-1 if leaf is None else plan.graph.position(leaf) for leaf in leaves], size, by_row)
    driver.run(plan, sink)
    return sink


def totals(plan: Plan) -> np.ndarray:
    """The sum of each output."""
    return _added_up(plan, [None] * len(plan.outputs)).totals


@np.errstate(invalid="ignore", over="ignore")
def weighted_gradient(plan: Plan, weights: Node, n_slots: int, side: Source | None = None) -> Gradient:
    """The sum of the weights times the output's derivatives: in theta, and in the points of one side.

    Without a side, the weights must be symmetric if the plan is.
    """
    changes = list(sweep(plan.outputs[0], weights, may_split=True, moving=() if side is None else (side,)))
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
    whole_plan = plan.of([*(node for node, _ in summands), *needed]).but(symmetric=plan.symmetric and side is None)
    sink = _added_up(whole_plan.transposed() if side is Source.Y_ROW else whole_plan, [leaf for _, leaf in summands])
    slots = np.concatenate([np.fromiter(whole, int), *(target.slots for target, _ in split)])
    theta = np.bincount(slots + 1, sink.totals[:-1], n_slots + 1)[1:].astype(np.float64)
    points: Adjoints = {}
    for (target, _, scale), sums in zip(slopes, sink.by_row, strict=True):
        _channel(points, target, len(sums))[:] += scale * sums
    return Gradient(theta, points, bool(np.isfinite(sink.totals[-1])))


def _by_row(target: InPoints, adjoint: Node) -> tuple[InPoints, Node, Any]:
    """Prepare a slope for summing by row. Returns its target, its factor for each pair, and a constant factor."""
    leaf = target.slope
    if leaf.is_singular:
        return (
            target._replace(slope=leaf.with_share(ops.keep(leaf.next_input, leaf.share), Fold.BY_ROW, [adjoint])),
            adjoint,
            1,
        )
    scale, share = without_constants(leaf.share)
    if target.side is Source.Y_ROW and isinstance(share, Operation) and share.op is Op.ADD:
        # With the sides exchanged, this is the difference that the core has a loop for.
        scale, share = -scale, Operation(Op.ADD, share.inputs, -share.a, -share.b)
    return target._replace(slope=leaf.with_share(share, Fold.BY_ROW)), adjoint, scale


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
        slopes = plan.of([leaf.with_share(ops.keep(factor, ops.multiply(factor, leaf.share)), Fold.APART, [adjoint])])
        sums, step = _channel(points, target, plan.shape[target.side]), max(1, _CELLS // leaf.n_features)
        for some in (slice(start, start + step) for start in range(0, entries.nnz, step)):
            at = [indices[some].astype(np.intp) for indices in entries.coords]
            owners, own = np.unique(at[target.side], return_inverse=True)
            adding = sparse.csc_array((entries.data[some], own, np.arange(len(own) + 1)))
            sums[owners] += adding @ pairs.features_at(slopes, *at)
    return points


def over_entries(plan: Plan, weights: sparse.csr_array) -> np.ndarray:
    """For each output, its sum weighted by a sparse matrix. Only the matrix's stored entries are evaluated."""
    found, step = np.zeros(len(plan.outputs)), max(1, _CELLS // len(plan.outputs))
    for start in range(0, weights.nnz, step):
        entries = np.arange(start, min(start + step, weights.nnz))
        rows = np.searchsorted(weights.indptr, entries, side="right") - 1
        values = np.empty((len(plan.outputs), len(entries)))
        driver.run_pairs(plan, rows, weights.indices[entries].astype(np.intp), values)
        found += np.einsum("kp,p->k", values, weights.data[entries])
    return found
