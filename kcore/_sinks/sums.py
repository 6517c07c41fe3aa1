"""Sums over a matrix that is never stored."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kcore._core.contraction import contract_outputs
from kcore._core.program import Program
from kcore._plan.plan import Plan
from kcore._sinks import dense, pairs

_WINDOW_CELLS = 1 << 20


def contract(plan: Plan) -> np.ndarray:
    """For each output but the first: the sum over all entries of its product with the first."""
    totals = np.zeros(len(plan.outputs) - 1)

    def attempt(program: Program) -> bool:
        with np.errstate(invalid="ignore", over="ignore"):
            totals[:] = contract_outputs(program, plan.symmetric)
        return bool(np.isfinite(totals).all())

    if plan.blocks:
        for rows, columns in plan.windows():
            totals += _copies(plan, rows, columns) * contract(plan.window(rows, columns))
    elif 0 not in plan.shape:
        plan.run(attempt)
    return totals


def contract_entries(plan: Plan, weights: sparse.csr_array) -> np.ndarray:
    """For each output: the sum of its products with a sparse matrix, from that one's entries alone."""
    totals, step = np.zeros(len(plan.outputs)), max(1, _WINDOW_CELLS // len(plan.outputs))
    for start in range(0, weights.nnz, step):
        entries = np.arange(start, min(start + step, weights.nnz))
        rows = np.searchsorted(weights.indptr, entries, side="right") - 1
        values = np.empty((len(plan.outputs), len(entries)))
        pairs.fill(plan, rows, weights.indices[entries].astype(np.intp), values)
        totals += np.einsum("kp,p->k", values, weights.data[entries])
    return totals


def _copies(plan: Plan, rows: slice, columns: slice) -> int:
    return 2 if plan.symmetric and rows is not columns else 1


def window_values(plan: Plan) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """The values of all outputs, a window at a time. A symmetric plan gives its lower half."""
    for rows, columns in plan.windows(max(48, math.isqrt(_WINDOW_CELLS // len(plan.outputs)))):
        window = plan.window(rows, columns)
        values = np.empty((len(plan.outputs), *window.shape))
        dense.fill(window, list(values))
        yield rows, columns, values


def row_means(plan: Plan) -> np.ndarray:
    """For each output."""
    sums = np.zeros((len(plan.outputs), plan.shape[0]))
    for rows, columns, values in window_values(plan):
        sums[:, rows] += values.sum(axis=2)
        if _copies(plan, rows, columns) == 2:
            sums[:, columns] += values.sum(axis=1)
    return sums / plan.shape[1]


def inner_products(plan: Plan) -> np.ndarray:
    """The Frobenius inner product of every output with every other."""
    products = np.zeros((len(plan.outputs),) * 2)
    for rows, columns, values in window_values(plan):
        flat = values.reshape(len(values), -1)
        products += _copies(plan, rows, columns) * (flat @ flat.T)
    return products
