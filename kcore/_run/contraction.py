"""The sink that adds up each output over all pairs, and so gives the gradient of a loss."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kcore._core.native import Program, add_up
from kcore._graph.nodes import Node
from kcore._graph.sweep import ByFeature, summed, sweep
from kcore._run import driver
from kcore._run.driver import Part, Sink
from kcore._run.plan import Plan

_CELLS = 1 << 20


class _Contraction(Sink):
    def __init__(self, leaves: list[int], size: int) -> None:
        self.leaves, self.totals = leaves, np.zeros(size)

    def compute(self, part: Part, program: Program) -> bool:
        self.latest = add_up(program, self.leaves)
        return bool(np.isfinite(self.latest).all())

    def keep(self, part: Part) -> None:
        self.totals += self.latest

    def mirror(self, part: Part) -> bool:
        self.keep(part)
        return True


@np.errstate(invalid="ignore", over="ignore")
def totals(plan: Plan, splits: Sequence[ByFeature | None] | None = None) -> np.ndarray:
    """The sum of each output. One with a split has a sum for each feature instead."""
    splits = [None] * len(plan.outputs) if splits is None else splits
    leaves = [-1 if split is None else plan.graph.position(split.leaf) for split in splits]
    sink = _Contraction(leaves, sum(1 if split is None else len(split.slots) for split in splits))
    driver.run(plan, sink)
    return sink.totals


def weighted_gradient(plan: Plan, weights: Node, n_slots: int) -> np.ndarray:
    """The sum of the weights times the output's derivative, for each slot. They must be symmetric if the plan is."""
    changes = list(sweep(plan.outputs[0], weights, may_split=True))
    whole = summed(change for change in changes if isinstance(change[0], int))
    split = [(target, node) for target, node in changes if isinstance(target, ByFeature)]
    # The weights and the leaves come last, so that they are in the graph though their own sums are of no use.
    outputs = [*whole.values(), *(node for _, node in split), *(target.leaf for target, _ in split), weights]
    found = totals(
        plan.of(outputs).but(symmetric=plan.symmetric), [*(None for _ in whole), *(target for target, _ in split)]
    )
    slots = np.concatenate([np.fromiter(whole, int), *(target.slots for target, _ in split)])
    return np.bincount(slots + 1, found, n_slots + 1)[1:].astype(np.float64)


def over_entries(plan: Plan, weights: sparse.csr_array) -> np.ndarray:
    """For each output: the sum of its products with a sparse matrix, from that one's entries alone."""
    found, step = np.zeros(len(plan.outputs)), max(1, _CELLS // len(plan.outputs))
    for start in range(0, weights.nnz, step):
        entries = np.arange(start, min(start + step, weights.nnz))
        rows = np.searchsorted(weights.indptr, entries, side="right") - 1
        values = np.empty((len(plan.outputs), len(entries)))
        driver.run_pairs(plan, rows, weights.indices[entries].astype(np.intp), values)
        found += np.einsum("kp,p->k", values, weights.data[entries])
    return found
