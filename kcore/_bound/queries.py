"""New rows of plain numbers against a kept Y. All but the reading of the rows is done once for each form of them.

Anything unusual, such as a NaN or an overflow, is left to a `BoundKernel`, which can widen the type or raise an error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kcore._bound.kernel import BoundKernel
from kcore._bound.neighbors import By, Neighbors, in_order
from kcore._core.sinks import write_dense
from kcore._graph import precision
from kcore._graph.nodes import Leaf
from kcore._graph.pending import Accelerated, Settled
from kcore._kernel.compiler import Compiler, Request
from kcore._kernel.inputs import is_own_numbers
from kcore._kernel.ownership import holds_functions
from kcore._kernel.parts import parts_of
from kcore._prepare.numbers import plain_points
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._run import driver, nearest
from kcore._run.plan import Plan

#: With more values than this, binding takes a small part of the time.
FEW_VALUES = 1 << 16


class _Form(NamedTuple):
    """Plans on a stand-in for X, which serve fewer than `max_pairs`."""

    plans: list[Plan]
    max_pairs: float


class Queries:
    def __init__(self, compiler: Compiler, side: Side) -> None:
        self._compiler, self._side, self._forms = compiler, side, dict[tuple[Any, ...], _Form | None]()
        reads_numbers = all(part._reads in ("vectors", "nothing") for part in parts_of(compiler.kernel))
        self._is_plain = reads_numbers and not holds_functions(compiler.kernel)  # which each query must check
        self._n_columns, self._width = len(side.sample), side.sample.width if self._is_plain else None

    def values(self, X: Any, in_float64: bool = False, about_middle: bool = False) -> np.ndarray | None:
        """The matrix, if it is small. The options are the views of a `BoundKernel`."""
        if (plans := self._plans(X, FEW_VALUES, None, in_float64, about_middle)) is None:
            return None
        (plan,) = plans
        values = np.empty(plan.shape, plan.dtype)
        return values if write_dense(plan.program(), [values]) else None

    def nearest(self, X: Any, count: Any, by: By) -> Neighbors | None:
        is_valid = type(count) is int and 0 < count <= self._n_columns and by in ("distance", "value")
        if not is_valid or (plans := self._plans(X, FEW_VALUES * self._n_columns / count, by)) is None:
            return None
        if (indices := nearest.usual_columns(plans[0], count)) is None:
            return None
        found = np.empty((2, indices.size), plans[1].dtype)
        if not driver.run_pairs(plans[1], np.arange(len(indices)).repeat(count), indices.ravel(), found):
            return None
        return in_order(indices, found[0].reshape(indices.shape), found[1].reshape(indices.shape), by)

    def _plans(
        self, X: Any, max_pairs: float, by: By | None, in_float64: bool = False, about_middle: bool = False
    ) -> list[Plan] | None:
        shape: Any = getattr(X, "shape", ())
        if not self._is_plain or len(shape) != 2 or shape[1] != self._width:
            return None
        n_pairs = shape[0] * self._n_columns
        if not 0 < n_pairs <= max_pairs or (points := plain_points(X, in_float64)) is None:
            return None
        key = points.stored.dtype.char, points.is_sparse, by, in_float64, about_middle
        form = self._forms[key] if key in self._forms else self._forms.setdefault(key, self._form(*key))
        if form is None or n_pairs >= form.max_pairs:
            return None
        # A search checks for underflow only afterwards.
        if by and points.smallest < 1 / precision.LIMITS[min(form.plans[0].precision, precision.DOUBLE)]:
            return None
        return [plan.on_rows(points) for plan in form.plans]

    def _form(self, dtype: str, is_sparse: bool, by: By | None, in_float64: bool, about_middle: bool) -> _Form | None:
        shape = 1, self._width
        stand_in = Sample("X", sparse.csr_array(shape, dtype=dtype) if is_sparse else np.zeros(shape, dtype))
        pair = Pair(Side(stand_in, self._side), self._side)
        bound = BoundKernel(self._compiler, pair, Request(stays_single=not in_float64))
        try:
            if by and not bound.guarantees.cpd:  # its distances need a further look
                return None
            search = bound.search(by) if by else None
            source = bound if search is None else search.source
            plans = [(bound.about_middle() if about_middle else bound)._plan] if search is None else search.plans()
        except (TypeError, ValueError):  # the stand-in is outside the kernel's domain
            return None
        pending = self._compiler.compiled(source._pair, source._request).graph.pending
        limits = (
            node.min_pairs if isinstance(node, Accelerated) else 0 for node in pending if type(node) is not Settled
        )
        is_plain = all(
            isinstance(node, Leaf) and is_own_numbers(node.reads[0])
            for plan in plans
            for node in plan.graph.sources.values()
        )
        is_usual = not by or plans[0].precision == plans[0].precision_for_small_values() < precision.EXTENDED
        return _Form(plans, min(limits, default=math.inf)) if is_plain and is_usual else None
