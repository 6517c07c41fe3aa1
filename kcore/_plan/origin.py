"""Moving the origin of inner products, so that centring has nothing to cancel.

Centring x.y after the product loses the digits that the origin's distance takes up. Where a kernel is a sum with
inner products among its terms, the centred matrix is the same about any origin, so the points can move first.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from kcore._core.codes import Op, Term
from kcore._plan.nodes import Leaf, Node, Operation
from kcore._plan.plan import Plan, running_order
from kcore._plan.points import Points


def _is_linear(node: Node) -> bool:
    return isinstance(node, Operation) and node.op in (Op.CONSTANT, Op.AFFINE, Op.ADD)


def terms_of(node: Node) -> tuple[dict[Node, float], float]:
    """The node as a sum: each term with its weight, and a constant."""
    weights: dict[Node, float] = defaultdict(float, {node: 1.0})
    constant = 0.0
    for each in reversed(running_order([node])):
        if isinstance(each, Operation) and _is_linear(each) and each in weights:
            weight = weights.pop(each)
            constant += weight * {Op.CONSTANT: each.a, Op.AFFINE: each.b, Op.ADD: 0}[each.op]
            for source, factor in zip(each.inputs, (each.a, each.b), strict=False):
                weights[source] += weight * factor
    return weights, constant


def inner_products(node: Node) -> dict[Leaf, float]:
    """Those of the node's terms, with their weights."""
    return {term: weight for term, weight in terms_of(node)[0].items() if isinstance(term, Leaf) and term.has_origin}


def about_middle(plan: Plan) -> Plan:
    """The plan with its inner products taken about the middle of X's rows."""
    outputs = [moved(node, {leaf: middle(leaf.x) for leaf in inner_products(node)}) for node in plan.outputs]
    return plan if outputs == plan.outputs else Plan(outputs, plan.shape, plan.dtype, plan.symmetric)


def lost_by_moving(plan: Plan) -> np.ndarray:
    """For each row of X, what `about_middle` takes from its values, apart from what it takes from whole columns."""
    lost = np.zeros(plan.shape[0])
    for leaf, weight in inner_products(plan.outputs[0]).items():
        if (origin := middle(leaf.x)).nnz:
            lost += weight * (less(leaf.x, origin)[:, origin.indices] @ origin.data)
    return lost


def middle(points: Points) -> sparse.csr_array:
    """One row: the midrange of each column that is further from 0 than it is wide, so that subtracting is exact."""
    values, shape = points.values, (1, points.n_features)
    if not values.shape[0]:
        return sparse.csr_array(shape)
    columns = values.indices[: values.indptr[1]] if points.is_sparse else np.arange(points.n_features)
    if points.is_sparse:  # a column with any 0 stays, so only the first row's can move
        low, high = (end.toarray().ravel() for end in (values[:, columns].min(axis=0), values[:, columns].max(axis=0)))
    else:
        low, high = values.min(axis=0), values.max(axis=0)
    low, high = (end.astype(np.result_type(end, np.float64)) / 2 for end in (low, high))
    is_far = np.minimum(abs(low), abs(high)) > high - low
    return sparse.csr_array(((low + high)[is_far], columns[is_far], [0, is_far.sum()]), shape)


def moved(node: Node, origins: Mapping[Leaf, sparse.csr_array]) -> Node:
    """The node with these of its terms taken about these origins. Other uses of the same leaves stay as they are."""
    new: dict[Node, Node] = {}
    for leaf, origin in origins.items():
        if origin.nnz:
            x = Points(less(leaf.x, origin))
            new[leaf] = Leaf(Term.DOT, x, x if leaf.y is leaf.x else Points(less(leaf.y, origin)))
    for each in running_order([node]) if new else ():
        if _is_linear(each) and any(source in new for source in each.inputs):
            new[each] = copy.copy(each)
            new[each].inputs = tuple(new.get(source, source) for source in each.inputs)
    return new.get(node, node)


def less(points: Points, origin: sparse.csr_array) -> Any:
    if points.is_sparse:
        return (points.values - origin[np.zeros(points.values.shape[0], int)]).sorted_indices()
    return points.values - origin.toarray().astype(np.result_type(origin.dtype, np.float64))
