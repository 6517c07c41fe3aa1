"""Turn encoded columns into leaves of the graph.

The similarity is 1 - D / Q, where D is the weighted distance and Q is the total weight of the columns that count. Every
sum here is the same bit for bit when x and y are exchanged, and D is exactly 0 for equal rows of exact cells.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from kcore._chunks import row_slices
from kcore._graph import ops
from kcore._graph.nodes import Leaf, Node
from kcore._graph.terms import CAPPED, DOT, EQUAL, MASKED, OVERLAP, PLUS
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._lazy import Cache
from kcore._prepare.points import Points
from kcore.kernels.gower.encoding import Encoded
from kcore.kernels.gower.scales import Positions

#: Takes one side's positions in a column, and the column itself, and returns some features.
Features = Callable[[Positions, Encoded], Sequence[np.ndarray]]


class Sums(NamedTuple):
    """Builds D and Q over some columns. If Y is reused across queries, `kept` caches its points."""

    columns: list[Encoded]
    skips_missing: bool
    kept: Cache[Points] | None

    def distance(self) -> Node:
        """Return D, the weighted distance."""
        columns = self.columns
        if self.skips_missing and any(side.has_missing for column in columns for side in column.sides):
            nodes: list[Node] = [self._vectors(columns, _centers_and_masks).leaf(MASKED, _weights(columns).repeat(2))]
        else:
            nodes = [self._vectors(columns, _centers).leaf(CAPPED, _weights(columns), second_weights=1.0)]
        if wide := [column for column in columns if any(side.has_intervals for side in column.sides)]:
            nodes.append(self._vectors(wide, _intervals).leaf(OVERLAP, _weights(wide).repeat(2)))
        if filled := [column for column in columns if column.fills_missing and not len(column.candidates)]:
            # With probabilities of 0 or 1, one of a column's two products is 0 or they are equal, so any order will do.
            nodes.append(self._vectors(filled, _offsets_and_probabilities, _probabilities_and_offsets).leaf(DOT))
        total = reduce(ops.add, nodes)
        if chosen := [column for column in columns if len(column.candidates)]:
            one, other = (
                self._vectors(chosen, _offsets, _probabilities),
                self._vectors(chosen, _probabilities, _offsets),
            )
            total = ops.add(total, ops.add(one.leaf(DOT), other.leaf(DOT)))
        return total

    def weight(self) -> Node | float:
        """Return Q, the total weight.

        Unless missing cells are skipped, an asymmetric column adds b + b' - b b': the chance of presence in either row.
        """
        if self.skips_missing:  # no term is negative, so it is exactly 0 where nothing can be compared
            return self._vectors(self.columns, _comparable_from_left, _comparable_from_right).leaf(DOT)
        always = float(sum(column.weight for column in self.columns if column.presence is None))
        asymmetric = [column for column in self.columns if column.presence is not None]
        if not asymmetric:
            return always
        own = [sum(column.weight * _presence(column.sides[side], column) for column in asymmetric) for side in (0, -1)]
        either = sides.numbers([each + always / 2 for each in own]).leaf(PLUS)
        return ops.add(either, self._vectors(asymmetric, _rooted_presence).leaf(DOT), 1, -1)

    def _vectors(self, columns: list[Encoded], left: Features, right: Features | None = None) -> Vectors:
        features, kept = right or left, self.kept
        atoms = features in (_offsets, _probabilities, _probabilities_and_offsets)
        key = (
            features,
            *((id(each.sides[-1]), atoms and (each.fills_missing, each.candidates.tobytes())) for each in columns),
        )
        y = (None if kept is None else kept.get(key)) or _points(columns, -1, features)
        if kept is not None:
            y = kept.keep(key, y.keeping())
        x = y if right is None and len(columns[0].sides) == 1 else _points(columns, 0, left)
        return Vectors(x, y, x.n_features)


def _points(columns: list[Encoded], side: int, features: Features) -> Points:
    parts = [part for column in columns for part in features(column.sides[side], column)]
    # Stacking rows and transposing once is quicker than writing each column with a stride.
    return Points(np.vstack([part.T for part in parts], dtype=np.float64).T)


def _weights(columns: list[Encoded]) -> np.ndarray:
    return np.array([column.weight for column in columns])


def _centers(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [side.centers]


def _centers_and_masks(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [side.centers, ~side.missing]


def _intervals(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [side.centers, side.half_widths]


def _offsets(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [column.weight * column.probabilities_and_offsets(side)[1]]


def _probabilities(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [column.probabilities_and_offsets(side)[0]]


def _offsets_and_probabilities(side: Positions, column: Encoded) -> list[np.ndarray]:
    return _offsets(side, column) + _probabilities(side, column)


def _probabilities_and_offsets(side: Positions, column: Encoded) -> list[np.ndarray]:
    return _probabilities(side, column) + _offsets(side, column)


def _presence(side: Positions, column: Encoded) -> np.ndarray:
    return np.where(side.missing, column.presence or 0, side.centers != 0)


def _rooted_presence(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [column.weight**0.5 * _presence(side, column)]


def _comparable_from_left(side: Positions, column: Encoded) -> list[np.ndarray]:
    if column.presence is None:
        return [column.weight * ~side.missing]
    return [column.weight * (~side.missing & (side.centers != 0)), column.weight * (side.centers == 0)]


def _comparable_from_right(side: Positions, column: Encoded) -> list[np.ndarray]:
    return [~side.missing] if column.presence is None else [~side.missing, ~side.missing & (side.centers != 0)]


def with_own_weight(shared: Leaf) -> Node:
    """Return Q for a table against itself, so that a row with nothing to compare still matches itself."""
    is_blank = ~np.logical_and(shared.vectors.x.values, shared.vectors.y.values).any(axis=1)
    if not is_blank.any():
        return shared
    x, y = (Points(np.where(is_blank, np.arange(len(is_blank)), other)[:, None]) for other in (-1.0, -2.0))
    return ops.add(shared, Vectors(x, y).leaf(EQUAL, 1.0))


def shares_nothing(shared: Leaf, is_paired: bool) -> bool:
    """Return whether Q is 0 for some pair of rows, by comparing the distinct patterns of missing cells."""
    x, y = shared.vectors.x.values > 0, shared.vectors.y.values > 0
    if is_paired:
        return len(x) == len(y) and not (x & y).any(axis=1).all()
    if not len(x) or not len(y) or (x.all(axis=0) & y.all(axis=0)).any():
        return False
    # If two rows' counts of features add up to more than the width, they must share a feature.
    x_counts, y_counts, width = x.sum(axis=1), y.sum(axis=1), x.shape[1]
    x, y = x[x_counts + y_counts.min() <= width], y[y_counts + x_counts.min() <= width]
    left, right = (np.unique(rows, axis=0).astype(np.float32) for rows in (x, y))
    return any(not (left[rows] @ right.T).all() for rows in row_slices(len(left), len(right)))
