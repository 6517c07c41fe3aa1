"""Moving the points in feature space: onto the unit sphere, or to a new origin."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from kcore._inputs.numbers import is_number
from kcore._inputs.pair import Pair
from kcore._inputs.sample import Sample
from kcore._plan import ops, precision
from kcore._plan.nodes import Node
from kcore._plan.origin import inner_products, moved
from kcore._sinks import dense
from kcore.kernels import _sides
from kcore.kernels._parameters import Parameter
from kcore.kernels._properties import PSD, UNKNOWN, Guarantees, Interval, psd_if_all
from kcore.kernels.combinators.wrapper import Wrapper

# Each centring lowers the kernel inside it up to four times, so nested ones take exponential time.
MAX_CENTERINGS = 6


class Normalized(Wrapper):
    """k(x, y) / sqrt(k(x, x) k(y, y)), as ``kernel.normalized()`` builds it."""

    _caveat = "only a PSD kernel can be normalised"

    def _expression(self) -> tuple[str, int]:
        return self._method("normalized")

    def _check_together(self) -> None:
        self._require_psd(1)  # if not on one feature, then on none

    def _require_psd(self, n_features: int | None) -> None:
        if not self.kernel._guarantees(n_features).psd:
            raise ValueError(
                f"only a PSD kernel can be normalised, and this is not:\n{self.kernel.explain(n_features)}"
            )

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return psd_if_all([self.kernel._guarantees(n_features)])

    def _range(self, n_features: int | None) -> Interval:
        return Interval(0 if self.kernel._range(n_features).low >= 0 else -1, 1)

    def _keeps_zeros(self) -> bool:
        return True

    def _inverse_norms(self, side: Pair) -> np.ndarray:
        node = self.kernel._rescaled(side)
        (squares,) = _sides.diagonal(side, [node])
        in_range = (squares > 1e-290) & (squares < np.inf)
        if not in_range.all():  # a ratio can be ordinary though its norms are not; their logarithms always are
            log = ops.clip(ops.log(node), -1e6, np.inf)
            log.precision = precision.EXTENDED
            (logs,) = _sides.diagonal(side, [log])
            if (logs[~in_range] > -1e6).any():
                # Powers of two bring the squares in range without rounding.
                scales = np.ldexp(np.longdouble(1), -np.where(abs(logs) < 1e5, logs / np.log(4), 0).astype(int))
                (scaled,) = _sides.diagonal(side, [ops.multiply(node, _sides.row_times_column(scales, scales))])
                squares = scaled / scales / scales
        # Rounded up, so that a row against itself reaches 1 and is clipped to exactly that.
        return np.divide(1 + 2.0**-51, np.sqrt(squares.clip(min=0)), out=np.zeros_like(squares), where=squares > 0)

    def _both_inverse_norms(self, pair: Pair) -> list[np.ndarray]:
        return [
            side.once((id(self), "norms"), lambda side=side: self._inverse_norms(side))  # type: ignore[misc]
            for side in (pair.left(), pair.right())
        ]

    def _lower(self, pair: Pair) -> Node:
        node = self.kernel._rescaled(pair)
        if not self.kernel._guarantees(None).psd:
            self._require_psd(pair.x.width)
        return ops.clip(ops.multiply(node, _sides.row_times_column(*self._both_inverse_norms(pair))), -1, 1)

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        u, v = self._both_inverse_norms(pair)
        scale, gradient = _sides.row_times_column(u, v), []
        for node, (left, right) in zip(
            self.kernel._gradient(pair), _sides.diagonals(pair, self.kernel._gradient), strict=True
        ):
            growth = ops.multiply(self._node(pair), _sides.row_plus_column(left * u * u, right * v * v))
            gradient.append(ops.add(ops.multiply(node, scale), growth, 1, -0.5))
        return gradient


class CenteredAt(Wrapper):
    """``kernel.centered_at(origin)``. The origin is a row of numbers, a table of one row, or an object."""

    origin = Parameter()

    _caveat = "centring makes a kernel PSD only if it was PSD or CPD"

    def _expression(self) -> tuple[str, int]:
        return self._method("centered_at", self.origin)

    def _check_together(self) -> None:
        if _nested_centerings(self) > MAX_CENTERINGS:
            raise ValueError(
                f"centered_at can nest {MAX_CENTERINGS} deep at most. To move the origin, centre the original kernel."
            )

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return PSD if self.kernel._guarantees(n_features).cpd else UNKNOWN

    def is_stationary(self) -> bool:
        return False

    def is_radial(self) -> bool:
        return False

    def _centered(self, pair: Pair, lower: _sides.Lowering) -> list[Node]:
        nodes = lower(pair)
        if not nodes:
            return []
        origin = Sample("origin", _one_row(self.origin, pair.x))
        sides = {sample: pair.between(sample, origin) for sample in dict.fromkeys([pair.x, pair.y, origin])}
        lowered = {sample: lower(side) for sample, side in sides.items()}
        if len(origin) != 1:
            raise ValueError(f"the origin must be one point, not {len(origin)}")
        nodes, *against = _about_origin([nodes, *lowered.values()], lowered[origin])

        values = {}
        for (sample, side), side_nodes in zip(sides.items(), against, strict=True):
            values[sample] = np.empty((len(nodes), len(sample)))
            dense.fill(_sides.side_plan(side_nodes, side), list(values[sample][:, :, None]))
        half = values[origin] / 2
        return list(map(ops.add, nodes, map(_sides.row_plus_column, half - values[pair.x], half - values[pair.y])))

    def _lower(self, pair: Pair) -> Node:
        return self._centered(pair, lambda side: [self.kernel._node(side)])[0]

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        return self._centered(pair, self.kernel._gradient)


def _about_origin(lowerings: list[list[Node]], of_origin: list[Node]) -> list[list[Node]]:
    """Take inner products about the origin, where they have nothing to cancel; but sparse rows would fill up."""
    leaves = [[list(inner_products(node)) for node in nodes] for nodes in lowerings]
    if any(leaf.x.is_sparse for leaf in chain.from_iterable(chain.from_iterable(leaves))):
        return lowerings
    origins = [[sparse.csr_array(leaf.x.values) for leaf in inner_products(node)] for node in of_origin]
    return [
        [moved(node, dict(zip(own, rows, strict=True))) for node, own, rows in zip(nodes, each, origins, strict=True)]
        for nodes, each in zip(lowerings, leaves, strict=True)
    ]


def _nested_centerings(kernel: Any) -> int:
    return isinstance(kernel, CenteredAt) + max(map(_nested_centerings, kernel._parts().values()), default=0)


def _one_row(origin: Any, like: Sample) -> Any:
    """One point as data of one row. A single number stands for all features."""
    if like.parts is not None and isinstance(origin, tuple) and len(origin) == len(like.parts):
        return tuple(map(_one_row, origin, like.parts))
    if is_number(origin):
        return np.full((1, like.width or 1), origin)
    if like.is_records and isinstance(origin, Mapping):
        return [origin]
    if like.table is not None and hasattr(origin, "keys") and not hasattr(origin, "columns"):  # a dict or Series
        return {label: cell if isinstance(cell, list) else [cell] for label, cell in origin.items()}
    is_table = hasattr(origin, "columns")
    is_grid = like.width is not None and not like.is_column and not isinstance(origin, str) and np.ndim(origin) == 2
    return origin if is_table or is_grid else [origin]
