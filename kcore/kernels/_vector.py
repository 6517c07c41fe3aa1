"""What kernels on rows of numbers share."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from kcore._core.codes import Term
from kcore._inputs.numbers import place
from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Block, Node
from kcore._plan.plan import Plan
from kcore._plan.points import Index, Points
from kcore._plan.support import Region, Support
from kcore._plan.vectors import Vectors
from kcore._sinks import dense, pairs
from kcore.kernels._base import Kernel
from kcore.kernels._shortcut import shortcut

_DENSIFIED_CELLS = 1 << 20


class VectorKernel(Kernel):
    """A subclass gives `_formula`, which builds the kernel from leaves on the points."""

    _takes_vectors = True

    def _formula(self, vectors: Vectors) -> Node:
        raise NotImplementedError

    def _formula_derivatives(self, vectors: Vectors, value: Node, name: str) -> list[Node]:
        """As `_derivatives`, given the kernel's value. For a scalar parameter, one node a feature will do too."""
        raise NotImplementedError

    def _takes_sparse(self) -> bool:
        """Whether the formula needs only the terms that the core computes on CSR input."""
        return False

    def _check_domain(self, name: str, points: Points, vectors: Vectors) -> None:
        """Raise if the formula is not defined on these points."""

    def _falloff(self, vectors: Vectors) -> Any:
        """Scales s such that |k| is at most its value along the first axis at the same |s (x - y)|, and falls.

        None for a kernel that doesn't fall with distance.
        """
        return None

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        vectors = pair.vectors()
        scales = self._falloff(vectors) if threshold > 0 else None
        if scales is None:
            return None
        slopes = scales / np.ravel(scales)[0] / self._distance_to(threshold, vectors.n_features)
        if not (np.all(slopes > 0) and np.isfinite(slopes).all()):
            return None
        return Support((Region(vectors, slopes if np.ndim(slopes) else float(slopes)),), is_tight=self.is_radial())

    def _distance_to(self, threshold: float, n_features: int) -> float:
        """How far along the first axis the kernel has fallen below the threshold, found on ever finer grids."""
        low, high = 1e-300, 1e300
        for _ in range(5):
            distances = np.geomspace(low, high, 48)
            points = sparse.csr_array((distances, np.zeros(48, int), np.arange(49)), (48, n_features))
            # The slack is more than the error of any value.
            above = np.count_nonzero(self(sparse.csr_array((1, n_features)), points) > threshold * (1 - 1e-4))
            if above in (0, 48):
                return low if above == 0 else math.inf
            low, high = distances[above - 1 : above + 1]
        return float(high)

    def _shortcut(self, X: Any, Y: Any) -> np.ndarray | None:
        takes_any_rows = type(self)._check_domain is VectorKernel._check_domain
        return shortcut(self, X, Y) if takes_any_rows else None

    def _lower(self, pair: Pair) -> Node:
        vectors = pair.vectors()
        pair.widths[id(self)] = vectors.n_features
        self._check_domain("X", vectors.x, vectors)
        if vectors.y is not vectors.x:
            self._check_domain("Y", vectors.y, vectors)
        if vectors.is_sparse and not self._takes_sparse():
            return _densified(self._formula, vectors)
        return self._formula(vectors.alike())

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        vectors, count = pair.vectors(), np.size(getattr(self, name))

        def derivatives(vectors: Vectors, value: Node) -> list[Node]:
            nodes = self._formula_derivatives(vectors, value, name)
            return nodes if len(nodes) == count else [reduce(ops.add, nodes)]

        def on_dense_rows(index: int, rows: Vectors) -> Node:
            return derivatives(rows, self._formula(rows))[index]

        if vectors.is_sparse and not self._takes_sparse():
            return [_densified(partial(on_dense_rows, index), vectors) for index in range(count)]
        return derivatives(vectors.alike(), self._node(pair))

    def _per_feature(self, name: str, vectors: Vectors) -> Any:
        """A parameter as a float, or as an array with one value a feature. None stands for 1 / d."""
        value = getattr(self, name)
        if value is None:
            return 1 / vectors.n_features
        if isinstance(value, float | int) or np.ndim(value) == 0:
            return float(value)
        if len(value) != vectors.n_features:
            raise ValueError(
                f"{type(self).__name__}'s {name} has {len(value)} values but X has {vectors.n_features} features; "
                "give one number, or one a feature"
            )
        return np.array(value, dtype=np.float64)

    def _refuse_cells(
        self,
        name: str,
        points: Points,
        vectors: Vectors,
        is_bad: Callable[[np.ndarray], np.ndarray],
        need: str,
    ) -> None:
        if is_bad(points.values.data if points.is_sparse else points.values).any():
            row, column, value = points.first_where(is_bad)
            where = place(row, column, vectors.labels)
            raise ValueError(f"{name} has {value} at {where}, but {type(self).__name__} needs {need}")


def is_uniform(value: Any) -> bool:
    """Whether a per-feature parameter treats all features alike."""
    return value is None or bool(np.ptp(np.asarray(value)) == 0)


def shared_by_features(derivative: Node, vectors: Vectors, scale: Any) -> list[Node]:
    """A radial kernel's derivative in one scale for all, split by each feature's share of the squared distance."""
    if isinstance(scale, float):
        return [derivative]
    total = ops.clip(vectors.distance(Term.SCALED, scale), 1e-300, math.inf)
    per_unit = ops.divide(derivative, total)
    return [ops.multiply(per_unit, column.distance(Term.SCALED, s)) for column, s in vectors.columns_with(scale)]


def _densified(formula: Callable[[Vectors], Node], vectors: Vectors) -> Node:
    """A formula that needs dense rows, on sparse input: a few rows at a time."""

    def rows_of(points: Points, rows: Index) -> Points:
        return Points(points.take(rows).dense())

    def plan(rows: Index, columns: Index) -> Plan:
        x, y = rows_of(vectors.x, rows), rows_of(vectors.y, columns)
        shape = len(x.values), len(y.values)
        return Plan([formula(Vectors(x, y))], shape, precision.DTYPES[precision.DOUBLE], symmetric=False)

    plan(slice(0), slice(0))  # parameters that don't fit the width are refused now, not at the first window
    return Block(
        lambda rows, columns: dense.dense(plan(rows, columns)),
        lambda rows, columns: pairs.diagonal(plan(rows, columns))[0],
        window=min(Block.WINDOW, max(1, _DENSIFIED_CELLS // vectors.n_features)),
    )
