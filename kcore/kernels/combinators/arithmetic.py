"""Sums and products, on one input or on one each."""

import math
import re
from functools import reduce
from itertools import accumulate
from numbers import Real
from typing import Any, ClassVar

from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Node
from kcore._plan.support import Support, union
from kcore._sinks.sizing import intersection
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import source
from kcore.kernels._parametrized import CALL, PRODUCT, SUM, NumberedParts, as_parts
from kcore.kernels._properties import Guarantees, Interval, psd_if_all
from kcore.kernels.constant import Constant


class _Several(Kernel, NumberedParts):
    """Parts k1, k2, ..., kept flat."""

    kernels: tuple[Kernel, ...]

    _takes_vectors = True

    def __init__(self, *kernels: Kernel, **numbered: Kernel) -> None:
        # The keywords are those of get_params, for tools that rebuild an object from it.
        names = [f"k{number}" for number in range(len(kernels) + 1, len(kernels) + len(numbered) + 1)]
        if len(kernels) + len(numbered) < 2 or numbered.keys() != set(names):
            raise TypeError(f"{type(self).__name__} takes two kernels or more, in order or as k1, k2, ...")
        subject = f"a part of a {type(self).__name__}"
        self.kernels = as_parts(subject, (*kernels, *map(numbered.get, names)))

    @classmethod
    def _of(cls, *operands: Any) -> Any:
        """What an operator gives: numbers become constants, and operands of the same class are spliced in."""
        kernels: list[Kernel] = []
        for operand in operands:
            if isinstance(operand, Real):
                operand = Constant(operand)
            if not isinstance(operand, Kernel):
                return NotImplemented
            kernels += operand.kernels if type(operand) is cls and operand._name is None else [operand]
        return cls(*kernels)

    def __getattr__(self, name: str) -> Any:
        if re.fullmatch("k[1-9][0-9]*", name) and int(name[1:]) <= len(self.kernels):
            return self.kernels[int(name[1:]) - 1]
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name[:1] == "k" and name[1:].isdigit():
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def _inputs(self, pair: Pair) -> list[tuple[Kernel, Pair]]:
        return [(kernel, pair) for kernel in self.kernels]

    def _nodes(self, pair: Pair) -> list[Node]:
        return [kernel._node(part) for kernel, part in self._inputs(pair)]

    def _fit(self, pair: Pair) -> None:
        for kernel, part in self._inputs(pair):
            kernel._fit(part)

    def is_stationary(self) -> bool:
        return all(kernel.is_stationary() for kernel in self.kernels)

    def is_radial(self) -> bool:
        return all(kernel.is_radial() for kernel in self.kernels)


def _folded(combine: Any, nodes: list[Node]) -> Node:
    node = reduce(combine, nodes)
    if len(nodes) > 32:  # float32's rounding errors would add up
        node.precision = max(node.precision, precision.DOUBLE)
    return node


class Sum(_Several):
    """k1 + k2 + ..."""

    _caveat = "a sum keeps a guarantee only if all its terms have it"

    def _expression(self) -> tuple[str, int]:
        return " + ".join(kernel._source(PRODUCT) for kernel in self.kernels), SUM

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return reduce(Guarantees.__add__, (kernel._guarantees(n_features) for kernel in self.kernels))

    def _range(self, n_features: int | None) -> Interval:
        return reduce(Interval.plus, (kernel._range(n_features) for kernel in self.kernels))

    def _is_compact(self, n_features: int | None) -> bool:
        return all(kernel._is_compact(n_features) for kernel in self.kernels)

    def _lower(self, pair: Pair) -> Node:
        return _folded(ops.add, self._nodes(pair))

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        return [node for kernel, part in self._inputs(pair) for node in kernel._gradient(part)]

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        supports = []
        for kernel, part in self._inputs(pair):
            supports.append(kernel._support(part, threshold / len(self.kernels)))
            if supports[-1] is None:
                return None
        whole = union(filter(None, supports))
        return whole.loosened() if threshold else whole


class Product(_Several):
    """k1 * k2 * ..."""

    _caveat = "a product is guaranteed only if all its factors are positive semi-definite"

    def _expression(self) -> tuple[str, int]:
        factors = [kernel._source(PRODUCT + 1) for kernel in self.kernels]
        first, second = self.kernels[:2]
        if isinstance(first, Constant) and not (first._name or first._bounds or isinstance(second, Constant)):
            factors[0] = source(first.value)
        return " * ".join(factors), PRODUCT

    def _guarantees(self, n_features: int | None) -> Guarantees:
        sign, varying = 1, []
        for kernel in self.kernels:
            low, high = kernel._range(n_features)
            if low == high and math.isfinite(low):
                sign *= (low > 0) - (low < 0)
            else:
                varying.append(kernel._guarantees(n_features))
        if not varying:
            return Guarantees.of_constant(sign)
        return (varying[0] if len(varying) == 1 else psd_if_all(varying)).scaled(sign)

    def _range(self, n_features: int | None) -> Interval:
        return reduce(Interval.times, (kernel._range(n_features) for kernel in self.kernels))

    def _is_compact(self, n_features: int | None) -> bool:
        return any(kernel._is_compact(n_features) for kernel in self.kernels)

    def _lower(self, pair: Pair) -> Node:
        return _folded(ops.multiply, self._nodes(pair))

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        others = ops.products_of_others(self._nodes(pair))
        return [
            ops.multiply(factor, node)
            for (kernel, part), factor in zip(self._inputs(pair), others, strict=True)
            for node in kernel._gradient(part)
        ]

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        """Where the factors' supports meet, each at the threshold that the others' peaks leave it."""
        inputs, supports = self._inputs(pair), []
        ranges = [kernel._range(part.x.width if threshold else None) for kernel, part in inputs]
        before = accumulate(ranges[:-1], Interval.times, initial=Interval(1, 1))
        after = list(accumulate(ranges[:0:-1], Interval.times, initial=Interval(1, 1)))
        for (kernel, part), others in zip(inputs, map(Interval.times, before, reversed(after)), strict=True):
            peak = others.peak if threshold else 0
            if (support := kernel._support(part, threshold / peak if peak else 0)) is not None:
                supports.append(support)
        if len(supports) > 1:
            return intersection(supports, pair.shape)
        if not supports:
            return None
        is_scaled_only = sum(low != high for low, high in ranges) == 1
        return supports[0] if is_scaled_only or not threshold else supports[0].loosened()


class _OnTuples(_Several):
    """Each kernel gets its own member of a tuple."""

    _compact_if_all_are: ClassVar[bool]

    def _expression(self) -> tuple[str, int]:
        return f"{type(self).__name__}({', '.join(map(repr, self.kernels))})", CALL

    def _inputs(self, pair: Pair) -> list[tuple[Kernel, Pair]]:
        return [(kernel, pair.part(index, len(self.kernels))) for index, kernel in enumerate(self.kernels)]

    def _nodes(self, pair: Pair) -> list[Node]:
        nodes = super()._nodes(pair)
        for sample in (pair.x, pair.y):
            lengths = [len(part) for part in sample.split(len(self.kernels))]
            if len(set(lengths)) > 1:
                raise ValueError(f"the members of {sample.name} must have the same number of rows, not {lengths}")
        pair.part(0, len(self.kernels)).is_single()  # under constants alone, nothing has been read yet
        return nodes

    def _range(self, n_features: int | None) -> Interval:
        return super()._range(None)

    def is_radial(self) -> bool:
        return False

    def _is_compact(self, n_features: int | None) -> bool:
        return self._compact_if_all_are and all(kernel._is_compact(None) for kernel in self.kernels)


class DirectSum(_OnTuples, Sum):
    """k((x, z), (x2, z2)) = k1(x, x2) + k2(z, z2), for two kernels or more.

    Each argument is a tuple with one input for each kernel. They may be of different kinds.

    Examples
    --------
    >>> DirectSum(Linear(), Linear())(([[1], [2]], [[10], [0]]))
    array([[101.,   2.],
           [  2.,   4.]])
    """

    _compact_if_all_are = False


class TensorProduct(_OnTuples, Product):
    """k((x, z), (x2, z2)) = k1(x, x2) k2(z, z2), for two kernels or more.

    Each argument is a tuple with one input for each kernel. They may be of different kinds.

    Examples
    --------
    >>> TensorProduct(Linear(), Linear())(([[1], [2]], [[10], [1]]))
    array([[100.,  20.],
           [ 20.,   4.]])
    """

    _compact_if_all_are = True
