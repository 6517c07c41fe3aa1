"""Encoded columns as leaves. The similarity is 1 - D / Q, with D the weighted distance and Q the weight that counts.

Every sum here has the same bits when x and y change places, and D is exactly 0 for equal rows of exact cells.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from kcore._core.codes import Term
from kcore._plan import ops
from kcore._plan.nodes import Leaf, Node
from kcore._plan.points import Points
from kcore.kernels import _sides
from kcore.kernels.gower.encoding import Encoded, Side

Weighted = Sequence[tuple[Encoded, float]]
#: From a side of a column, its weight and the column itself to some features.
Features = Callable[[Side, float, Encoded], Sequence[np.ndarray]]

X, Y = 0, -1
_PAIRS_AT_ONCE = 1 << 22


def _points(columns: Weighted, side: int, features: Features) -> Points:
    parts = [part for column, weight in columns for part in features(column.sides[side], weight, column)]
    # Stacking rows and transposing once is quicker than writing each column with a stride.
    return Points(np.vstack([part.T for part in parts], dtype=np.float64).T)


def _leaf(term: Term, columns: Weighted, features: Features, weights: np.ndarray | None = None) -> Leaf:
    x = _points(columns, X, features)
    return Leaf(term, x, x if len(columns[0][0].sides) == 1 else _points(columns, Y, features), weights)


def _dot(columns: Weighted, left: Features, right: Features) -> Leaf:
    return Leaf(Term.DOT, _points(columns, X, left), _points(columns, Y, right))


def _weights(columns: Weighted) -> np.ndarray:
    return np.array([weight for _, weight in columns])


def distance(columns: Weighted, skips_gaps: bool) -> Node:
    """D"""
    weights = _weights(columns)
    if skips_gaps and any(side.gaps.any() for column, _ in columns for side in column.sides):
        nodes: list[Node] = [
            _leaf(Term.MASKED, columns, lambda side, *_: [side.centers, ~side.gaps], weights.repeat(2))
        ]
    else:
        caps = np.ones(len(weights))
        nodes = [_leaf(Term.CAPPED, columns, lambda side, *_: [side.centers], np.array([weights, caps]))]

    if wide := [each for each in columns if any(side.half_widths.any() for side in each[0].sides)]:
        weights = _weights(wide).repeat(2)
        nodes.append(_leaf(Term.OVERLAP, wide, lambda side, *_: [side.centers, side.half_widths], weights))

    mixed = [each for each in columns if each[0].sides[X].shares.shape[1]]
    if gapped := [each for each in mixed if not each[0].has_candidates]:
        # With shares of 0 or 1, one of a column's two products is 0 or they are equal, so their order is immaterial.
        nodes.append(
            _dot(
                gapped,
                lambda side, weight, _: [weight * side.offsets, side.shares],
                lambda side, weight, _: [side.shares, weight * side.offsets],
            )
        )
    total = reduce(ops.add, nodes)
    if chosen := [each for each in mixed if each[0].has_candidates]:
        total = ops.add(total, ops.add(_dot(chosen, _offsets, _shares), _dot(chosen, _shares, _offsets)))
    return total


def _offsets(side: Side, weight: float, column: Encoded) -> list[np.ndarray]:
    return [weight * side.offsets]


def _shares(side: Side, weight: float, column: Encoded) -> list[np.ndarray]:
    return [side.shares]


def expected_weight(columns: Weighted) -> Node | float:
    """Q where gaps count. An asymmetric column adds b + b' - b b', the chance that either row has presence."""
    always = float(sum(weight for column, weight in columns if column.presence is None))
    asymmetric = [each for each in columns if each[0].presence is not None]
    if not asymmetric:
        return always

    def presence(side: Side, column: Encoded) -> np.ndarray:
        return np.where(side.gaps, column.presence or 0, side.centers != 0)

    rows, others = (
        np.sum([weight * presence(column.sides[side], column) for column, weight in asymmetric], axis=0) + always / 2
        for side in (X, Y)
    )
    both = _leaf(Term.DOT, asymmetric, lambda side, weight, column: [weight**0.5 * presence(side, column)])
    return ops.add(_sides.row_plus_column(rows, others), both, 1, -1)


def shared_weight(columns: Weighted) -> Leaf:
    """Q where gaps are skipped. No term is negative, so it is exactly 0 where nothing can be compared."""

    def left(side: Side, weight: float, column: Encoded) -> list[np.ndarray]:
        if column.presence is None:
            return [weight * ~side.gaps]
        return [weight * (~side.gaps & (side.centers != 0)), weight * (side.centers == 0)]

    def right(side: Side, weight: float, column: Encoded) -> list[np.ndarray]:
        return [~side.gaps] if column.presence is None else [~side.gaps, ~side.gaps & (side.centers != 0)]

    return _dot(columns, left, right)


def with_own_weight(shared: Leaf) -> Node:
    """Q for a table against itself, where a row that has nothing to compare is still like itself."""
    is_blank = ~np.logical_and(shared.x.values, shared.y.values).any(axis=1)
    if not is_blank.any():
        return shared
    x, y = (Points(np.where(is_blank, np.arange(len(is_blank)), other)[:, None]) for other in (-1.0, -2.0))
    return ops.add(shared, Leaf(Term.EQUAL, x, y, np.ones(1)))


def shares_nothing(shared: Leaf, is_paired: bool) -> bool:
    """Whether Q is 0 for some pair, from the different patterns of gaps."""
    x, y = shared.x.values > 0, shared.y.values > 0
    if is_paired:
        return len(x) == len(y) and not (x & y).any(axis=1).all()
    if not len(x) or not len(y) or (x.all(axis=0) & y.all(axis=0)).any():
        return False
    # Two rows that have more features between them than there are must share one.
    x_counts, y_counts, width = x.sum(axis=1), y.sum(axis=1), x.shape[1]
    x, y = x[x_counts + y_counts.min() <= width], y[y_counts + x_counts.min() <= width]
    left, right = (np.unique(rows, axis=0).astype(np.float32) for rows in (x, y))
    step = max(1, _PAIRS_AT_ONCE // max(1, len(right)))
    return any(not (left[start : start + step] @ right.T).all() for start in range(0, len(left), step))
