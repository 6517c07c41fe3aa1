"""Moving the origin of inner products, so that centring has nothing to cancel.

If the points are far from the origin, centring x.y after the product loses digits. Where a kernel is a sum with inner
products among its terms, the centred matrix is the same about any origin, so the points can be moved first.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.graph import Graph
from kcore._graph.linear import inner_products, moved
from kcore._graph.nodes import Leaf
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._run.plan import Plan

_FEW_ROWS = 32


def about_middle(plan: Plan) -> Plan:
    """The plan with its inner products taken about the middle of the leading side's rows."""

    leaves = plan.graph.derived(_inner_products)
    far = tuple(leaf.vectors.x for leaf in leaves if plan.pair.x.get(middle_of(leaf.vectors)).nnz)
    return plan.related(plan.graph.derived(_moved, far), {}, plan.dtype) if far else plan


def _inner_products(graph: Graph) -> list[Leaf]:
    return [leaf for node in graph.outputs for leaf in inner_products(node)]


def _moved(graph: Graph, far: tuple[Encoding, ...]) -> Graph:
    def move(vectors: Vectors) -> Vectors | None:
        return vectors.through(less, middle_of(vectors)) if vectors.x in far else None

    return Graph([moved(node, move) for node in graph.outputs])


def lost_by_moving(plan: Plan) -> np.ndarray:
    """For each row of X, what `about_middle` subtracts from its values, apart from what is constant in each column."""
    lost = np.zeros(plan.shape[0])
    for leaf, weight in inner_products(plan.outputs[0]).items():
        if (origin := plan.pair.x.get(middle_of(leaf.vectors))).nnz:
            lost += weight * (less(plan.pair.x.get(leaf.vectors.x), origin).values[:, origin.indices] @ origin.data)
    return lost


def middle_of(vectors: Vectors) -> Encoding:
    return of_lead(Encoding(middle, vectors.x))


def middle(points: Points) -> sparse.csr_array:
    """The new origin: the midrange of each column further from 0 than it is wide. Subtracting that is exact."""
    values, shape = points.stored, (1, points.n_features)
    columns = _candidates(values) if values.shape[0] else ()
    if not len(columns):
        return _origin(points.n_features)
    values = values if len(columns) == points.n_features and not points.is_sparse else values[:, columns]
    low, high = values.min(axis=0), values.max(axis=0)
    is_far, middles = _are_far(*(end.toarray().ravel() if points.is_sparse else end for end in (low, high)))
    return sparse.csr_array((middles[is_far], columns[is_far], [0, is_far.sum()]), shape)


def _are_far(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = (end.astype(np.result_type(end, np.float64)) / 2 for end in (low, high))
    return np.minimum(abs(low), abs(high)) > high - low, low + high


def _candidates(values: Any) -> Any:
    """The columns that a few rows don't rule out. One with any 0 doesn't move."""
    if isinstance(values, np.ndarray):
        few = values[:: 1 + len(values) // _FEW_ROWS]
        return _are_far(few.min(axis=0), few.max(axis=0))[0].nonzero()[0]
    n_rows = min(values.shape[0], _FEW_ROWS)
    columns, counts = np.unique(values.indices[: values.indptr[n_rows]], return_counts=True)
    return columns[counts == n_rows]


@lru_cache(8)
def _origin(width: int) -> sparse.csr_array:
    return sparse.csr_array((1, width))


def less(points: Points, origin: sparse.csr_array) -> Points:
    if points.is_sparse:
        return Points((points.values - origin[np.zeros(points.values.shape[0], int)]).sorted_indices())
    return Points(points.values - origin.toarray().astype(np.result_type(origin.dtype, np.float64)))
