"""The size of a sparse result, known before it is built."""

import math

import numpy as np

from kcore._machine import require_memory, usable_memory
from kcore._prepare.support import Support, sample_pairs
from kcore._run import dense
from kcore._run.plan import Plan

#: The largest count or index that is stored as int32.
INT32_LIMIT = 2**31 - 1
_SAMPLED_SIDE = 2000


def index_type(nnz: int, plan: Plan) -> np.dtype:
    return np.dtype(np.int32 if max(nnz, *plan.shape) <= INT32_LIMIT else np.int64)


def _bytes(nnz: int, plan: Plan) -> int:
    index_size = index_type(nnz, plan).itemsize
    return nnz * (plan.dtype.itemsize + index_size) + (plan.shape[0] + 1) * index_size


def _sampled_sizes(plan: Plan) -> np.ndarray:
    sample = plan.take(*sample_pairs(plan.shape, plan.window or _SAMPLED_SIDE))
    values = np.empty(sample.shape, sample.dtype)
    dense.fill(sample, [values])
    return np.abs(values, out=values)


def refuse_if_sample_is_too_dense(plan: Plan, support: Support | None, threshold: float) -> None:
    """Refuse a result that a sample shows to be far too large, since even counting it would take too long."""
    n_pairs = plan.shape[0] * plan.shape[1]
    if _bytes(n_pairs, plan) > usable_memory():
        sizes = _sampled_sizes(plan)
        hits = np.count_nonzero(sizes > threshold)
        # A sample can be off, by chance and through clusters. Close calls are left to the exact count.
        surely = max(hits - 5 * math.sqrt(hits), 0) / 1.5
        if _bytes(int(surely / sizes.size * n_pairs), plan) > usable_memory():
            refuse_if_too_many(int(hits / sizes.size * n_pairs), plan, support, threshold)


def refuse_if_too_many(nnz: int, plan: Plan, support: Support | None, threshold: float) -> None:
    if _bytes(nnz, plan) > usable_memory():
        fraction = 0.5 * usable_memory() / (16 * plan.shape[0] * plan.shape[1])
        require_memory(
            _bytes(nnz, plan),
            f"A sparse result with about {nnz:,} entries",
            f"{_advice(plan, support, threshold, fraction)} k.operator multiplies without storing the matrix.",
        )


def require_room_to_join(nnz: int, plan: Plan) -> None:
    """A result built from windows can't be counted beforehand. Joining the windows holds their entries three times."""
    require_memory(
        3 * _bytes(nnz, plan),
        f"Assembling a sparse result with at least {nnz:,} entries",
        "Raise the threshold. k.operator multiplies without storing the matrix.",
    )


def _advice(plan: Plan, support: Support | None, threshold: float, fraction: float) -> str:
    """Suggest a threshold or a radius that would keep only this fraction of the pairs."""
    duplicates = "too many rows are equal or nearly so; merge those first, with numpy.unique or by rounding."
    if threshold > 0 or support is None or not support.is_searchable:
        sizes = _sampled_sizes(plan)
        cut = np.quantile(sizes, 1 - fraction, method="higher")
        return f"A threshold of {cut:.6g} would fit." if cut < sizes.max() else f"No threshold would fit: {duplicates}"
    factor = np.quantile(support.scaled_distances(*sample_pairs(plan.shape, _SAMPLED_SIDE)), fraction, method="lower")
    if factor == 0:
        return f"No radius would fit: {duplicates}"
    scales = np.unique(np.concatenate([np.ravel(region.inverse_length_scales) for region in support.regions]))
    if len(scales) == 1:
        return f"A radius of {factor / scales[0]:.3g} would fit."
    return f"It would fit with every radius multiplied by {factor:.3g}."
