"""When a distance may come from |x|^2 + |y|^2 - 2 x.y, which is twice as fast and can cancel.

With unit roundoff u and sums that are `depth` additions deep, the expansion's error is at most
(depth + 10) u (|x| + |y|)^2 <= 2 (depth + 10) u (|x|^2 + |y|^2), the norms being taken about the centre.
The core recomputes from differences every distance that is too small for that to be within tolerance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kcore._core import dispatch
from kcore._graph import precision
from kcore._graph.graph import Graph
from kcore._graph.nodes import Leaf
from kcore._graph.terms import DOT, SCALED, SMALLER, SQUARED
from kcore._prepare.points import Points
from kcore._prepare.side import Side

_FRACTION_OF_TOLERANCE = 0.8  # the rest is for the function of the distance
_MIN_FEATURES, _MIN_ROWS, _MIN_WORK = 12, 32, 3_000_000
_RECOMPUTE_ALL = 4.0  # recomputes every distance, since none exceeds 2 (|x|^2 + |y|^2)
_DEPTH_OF_NORMS = 16  # beside sparse rows
_WIDE = 48  # beyond this width, the time to try the expansion on a sample grows as fast as that of the pairs


class Expansion(NamedTuple):
    center: np.ndarray | None  # sparse rows are not centred
    min_safe_fraction: float  # distances below this fraction of |x|^2 + |y|^2 are recomputed
    weights: bytes | None  # the leaf's, which are in the packed norms


def _min_safe_fraction(depth: float, sensitivity: float, dtype: np.dtype) -> float:
    tolerance = _FRACTION_OF_TOLERANCE * precision.TOLERANCES[precision.OF_TYPE_CHARACTER[dtype.char]]
    return float((depth + 10) * np.finfo(dtype).eps * sensitivity / tolerance)


def is_large(n_rows: int, n_columns: int, n_features: int = _WIDE) -> bool:
    """Whether the pairs take so long that a look at the rows beforehand costs little."""
    is_square_enough = n_rows >= _MIN_ROWS and n_columns >= _MIN_ROWS
    return is_square_enough and n_rows * n_columns * min(n_features, _WIDE) >= _MIN_WORK


class Expansions:
    """Chooses each leaf's expansion when the core first asks for it, and remembers the choice."""

    def __init__(self, graph: Graph, operands: list[Any], side: Side) -> None:
        self._graph, self._operands, self._side = graph, operands, side
        self._chosen: dict[tuple[Leaf, str], Expansion | None] = {}

    def __call__(self, leaf: Leaf, dtype: np.dtype) -> Expansion | None:
        if leaf.bytecode is not None:
            return None
        if (leaf, dtype.char) not in self._chosen:
            x, y = self._operands[self._graph.position(leaf)]
            weights = self._side.value_of(leaf.per_feature) if leaf.per_feature else None
            self._chosen[leaf, dtype.char] = choose_expansion(leaf, weights, x, y, dtype)
        return self._chosen[leaf, dtype.char]


def choose_expansion(
    leaf: Leaf, weights: np.ndarray | None, left: Points, right: Points, dtype: np.dtype
) -> Expansion | None:
    x, y, d = left.stored, right.stored, left.n_features
    stamp = None if weights is None else weights.tobytes()
    if left.is_sparse or right.is_sparse:
        if leaf.term in (DOT, SMALLER):
            return None
        depth = max(_DEPTH_OF_NORMS, min(left.fullest_row(), right.fullest_row()))
        return Expansion(None, min(_min_safe_fraction(depth, leaf.sensitivity, dtype), _RECOMPUTE_ALL), stamp)
    if d < _MIN_FEATURES or not is_large(len(x), len(y), d):
        return None
    if leaf.term not in (SQUARED, SCALED) or leaf.is_exact or leaf.sensitivity == math.inf or dtype.char == "g":
        return None
    block = dispatch.loops[dtype.char].feature_block
    min_safe_fraction = _min_safe_fraction(min(d, block) + d / block, leaf.sensitivity, dtype)
    # Irrational steps spread the trial pairs over the matrix, whatever order the rows are in.
    steps = np.arange(1, 1 + min(16 + len(x) * len(y) // 4000, 128))
    chosen = (steps * 0.7548776662 % 1 * len(x)).astype(np.intp), (steps * 0.5698402910 % 1 * len(y)).astype(np.intp)
    trial = np.concatenate([x[chosen[0]], y[chosen[1]]], dtype=np.float64)
    center = trial.mean(axis=0)
    if right.kept is not None:  # its panels are centred, and serve every X
        center = right.remembered("center", 0, lambda: y[:: 1 + len(y) // 256].mean(axis=0, dtype=np.float64))
    trial -= center
    if weights is not None:
        trial *= weights
    pairs = trial.reshape(2, len(steps), d)
    norms = np.einsum("sij,sij->i", pairs, pairs)
    floor = np.finfo(dtype).tiny / np.finfo(dtype).eps  # below which the rounding of a norm isn't relative
    recomputed = norms - 2 * np.einsum("ij,ij->i", *pairs) <= min_safe_fraction * norms + floor
    # For narrow data the expansion saves least, so fewer recomputed pairs are acceptable.
    return Expansion(center, min_safe_fraction, stamp) if recomputed.mean() <= min(d / 500, 0.15) else None
