"""What kernels made of one other kernel share."""

from typing import Any

from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.support import Support
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import source
from kcore.kernels._parametrized import CALL, Part


class Wrapper(Kernel):
    kernel = Part()

    _takes_vectors = True

    def _parts(self) -> dict[str, Kernel]:
        return {"kernel": self.kernel}

    def _method(self, name: str, *arguments: Any) -> tuple[str, int]:
        """The expression of a wrapper that a method builds."""
        return f"{self.kernel._source(CALL)}.{name}({', '.join(map(source, arguments))})", CALL

    def _fit(self, pair: Pair) -> None:
        self.kernel._fit(pair)

    def _keeps_zeros(self) -> bool:
        return False

    def _is_compact(self, n_features: int | None) -> bool:
        return self._keeps_zeros() and self.kernel._is_compact(n_features)

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        support = self.kernel._support(pair, 0) if self._keeps_zeros() else None
        return support.loosened() if support and threshold else support

    def is_stationary(self) -> bool:
        return self.kernel.is_stationary()

    def is_radial(self) -> bool:
        return self.kernel.is_radial()


class Function(Wrapper):
    """f(k), element by element."""

    def _slope(self, pair: Pair) -> Node:
        """f'(k)"""
        raise NotImplementedError

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        inner = self.kernel._gradient(pair)
        slope = self._slope(pair)
        return [ops.multiply(slope, node) for node in inner]
