"""Moving the origin of inner products, so that centring has nothing to cancel.

If the points are far from the origin, centring x.y after the product loses digits. Where a kernel is a sum with inner
products among its terms, the centred matrix is the same about any origin, so the points can be moved first.
"""

import numpy as np
from scipy import sparse

from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.graph import Graph
from kcore._graph.linear import inner_products, moved
from kcore._graph.nodes import Leaf
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._run.plan import Plan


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
    if not values.shape[0]:
        return sparse.csr_array(shape)
    columns = _in_first_rows(values) if points.is_sparse else np.arange(points.n_features)
    if not len(columns):
        return sparse.csr_array(shape)
    if points.is_sparse:
        low, high = (end.toarray().ravel() for end in (values[:, columns].min(axis=0), values[:, columns].max(axis=0)))
    else:
        low, high = values.min(axis=0), values.max(axis=0)
    low, high = (end.astype(np.result_type(end, np.float64)) / 2 for end in (low, high))
    is_far = np.minimum(abs(low), abs(high)) > high - low
    return sparse.csr_array(((low + high)[is_far], columns[is_far], [0, is_far.sum()]), shape)


def _in_first_rows(values: sparse.csr_array) -> np.ndarray:
    """A column with any 0 doesn't move, so only one that each of the first rows stores can."""
    n_rows = min(values.shape[0], 64)
    columns, counts = np.unique(values.indices[: values.indptr[n_rows]], return_counts=True)
    return columns[counts == n_rows]


def less(points: Points, origin: sparse.csr_array) -> Points:
    if points.is_sparse:
        return Points((points.values - origin[np.zeros(points.values.shape[0], int)]).sorted_indices())
    return Points(points.values - origin.toarray().astype(np.result_type(origin.dtype, np.float64)))
