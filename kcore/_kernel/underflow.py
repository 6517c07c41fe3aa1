"""The warning for a neighbour graph whose kernel is so narrow that its values underflow."""

import numpy as np

from kcore._graph.ranking import depth_of
from kcore._kernel import sides
from kcore._kernel.calls import Call
from kcore._prepare.support import sample_indices
from kcore._run import pairs
from kcore._run.plan import Plan
from kcore._warnings import warn

#: Up to this fraction of the pairs may belong to outliers, which are no fault of the kernel's scale.
_OUTLIERS = 0.05
#: exp(-r^2) needs this many length scales to underflow float32. A zero any nearer comes from another factor.
_LEAST_DEPTH = 9
_SAMPLED_PAIRS = 1000


def warn_of_underflow(call: Call, plan: Plan, columns: np.ndarray, resolution: float, effect: str) -> None:
    """Warn if the kernel has faded away at many of the pairs (i, columns[i, j]).

    The plan gives the values and the squared distances. A value is lost at or below `resolution` times that square.
    """
    if not columns.size or (depth := depth_of(plan.outputs[0])) is None:
        return
    chosen = sample_indices(columns.size, _SAMPLED_PAIRS, seed=0)
    rows, sampled = chosen // columns.shape[1], columns.flat[chosen]
    values, squares = pairs.at_pairs(plan, rows, sampled, warns=False)
    is_lost = abs(values) <= (resolution * squares if resolution else 0)
    if not is_lost.any():
        return
    depths = pairs.at_pairs(plan.of([sides.settled_on(plan.pair, depth)]), rows, sampled, warns=False)[0]
    is_lost &= (depths > _LEAST_DEPTH) & _may_be_nonzero(call, plan, rows, sampled)
    if is_lost.mean() > _OUTLIERS and len(np.unique(rows[is_lost])) >= min(2, len(columns)):
        warn(
            f"{call.compiler.kernel!r} underflows at {is_lost.mean():.0%} of the pairs of neighbours, so {effect}. "
            "Its scale doesn't suit the distances between these rows. Widen the kernel, or scale the data."
        )


def _may_be_nonzero(call: Call, plan: Plan, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """False at the pairs outside a compact kernel's support, whose zeros are exact."""
    support = call.apart().support(plan)
    if support is None:
        return np.ones(len(rows), bool)
    # The test of a box needs dense rows.
    tests = [region.indicator() for region in support.regions if not (region.is_box and region.vectors.is_sparse)]
    return pairs.at_pairs(plan.of(tests), rows, columns).max(axis=0) > 0 if tests else np.zeros(len(rows), bool)
