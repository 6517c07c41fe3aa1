"""Sums and products of kernels, either on the same input or each on its own."""

import math
import re
from functools import partial, reduce
from itertools import accumulate
from numbers import Real
from typing import Any, ClassVar

from kcore._graph import ops, precision
from kcore._graph.nodes import Node
from kcore._kernel.distances import DistanceParts, own_squared_distance, squared_distance
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import source
from kcore._kernel.parametrized import CALL, PRODUCT, SUM, NumberedParts, as_parts
from kcore._kernel.properties import Guarantees, Interval, Traits, psd_if_all, shared_by
from kcore._prepare.sample import Sample
from kcore._prepare.support import Support, intersection, union
from kcore.kernels.base import Kernel
from kcore.kernels.constant import Constant


class _Several(Kernel, NumberedParts):
    """The base of kernels with a flat list of parts, named k1, k2 and so on."""

    kernels: tuple[Kernel, ...]
    _reads = "nothing"
    _passes_inputs_on = True

    def __init__(self, *kernels: Kernel, **numbered: Kernel) -> None:
        # The keywords are those of get_params, for tools that rebuild an object from it.
        names = [f"k{number}" for number in range(len(kernels) + 1, len(kernels) + len(numbered) + 1)]
        if len(kernels) + len(numbered) < 2 or numbered.keys() != set(names):
            raise TypeError(f"{type(self).__name__} takes two kernels or more, in order or as k1, k2, ...")
        subject = f"a part of a {type(self).__name__}"
        self.kernels = as_parts(subject, (*kernels, *map(numbered.get, names)))

    @classmethod
    def _of(cls, *operands: Any) -> Any:
        """Build an operator's result. Numbers become constants, and operands of the same class are flattened."""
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

    def _inputs(self, inputs: Inputs) -> list[tuple[Kernel, Inputs]]:
        return [(kernel, inputs) for kernel in self.kernels]

    def _nodes(self, inputs: Inputs) -> list[Node]:
        return [part.node(kernel) for kernel, part in self._inputs(inputs)]

    def _has_inner_product(self, inputs: Inputs) -> bool:
        return any(own_squared_distance(kernel, part) for kernel, part in self._inputs(inputs))

    def _fit(self, inputs: Inputs) -> None:
        for kernel, part in self._inputs(inputs):
            kernel._fit(part)


def _folded(combine: Any, nodes: list[Node]) -> Node:
    node = reduce(combine, nodes)
    return node.at_least(precision.DOUBLE) if len(nodes) > 32 else node  # float32's rounding errors would add up


class Sum(_Several):
    """The sum of two or more kernels on the same input. Build it with `k1 + k2 + ...`.

    Parameters
    ----------
    *kernels : Kernel
        The terms, in order.
    **numbered : Kernel
        The terms by name instead, as `k1`, `k2` and so on. `get_params` uses these names.
    """

    def _expression(self) -> tuple[str, int]:
        return " + ".join(kernel._source(PRODUCT) for kernel in self.kernels), SUM

    def _traits(self, n_features: int | None) -> Traits:
        parts = [kernel._traits(n_features) for kernel in self.kernels]
        return shared_by(
            parts,
            reduce(Guarantees.__add__, (part.guarantees for part in parts)),
            reduce(Interval.plus, (part.values for part in parts)),
            is_compact=all(part.is_compact for part in parts),
            caveat="a sum keeps a guarantee only if all its terms have it",
        )

    def _build(self, inputs: Inputs) -> Node:
        return _folded(ops.add, self._nodes(inputs))

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        if not self._has_inner_product(inputs):
            return None
        return _folded(ops.add, [squared_distance(kernel, part) for kernel, part in self._inputs(inputs)])

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        supports = []
        for kernel, part in self._inputs(inputs):
            supports.append(part.support(kernel, threshold / len(self.kernels)))
            if supports[-1] is None:
                return None
        whole = union(filter(None, supports))
        return whole.loosened() if threshold else whole


class Product(_Several):
    """The element-wise product of two or more kernels on the same input. Build it with `k1 * k2 * ...`.

    Parameters
    ----------
    *kernels : Kernel
        The factors, in order.
    **numbered : Kernel
        The factors by name instead, as `k1`, `k2` and so on. `get_params` uses these names.
    """

    def _expression(self) -> tuple[str, int]:
        factors = [kernel._source(PRODUCT + 1) for kernel in self.kernels]
        first, second = self.kernels[:2]
        if isinstance(first, Constant) and not (first._name or first._bounds or isinstance(second, Constant)):
            factors[0] = source(first.value)
        return " * ".join(factors), PRODUCT

    def _traits(self, n_features: int | None) -> Traits:
        parts, sign, varying = [kernel._traits(n_features) for kernel in self.kernels], 1, []
        for part in parts:
            low, high = part.values
            if low == high and math.isfinite(low):
                sign *= (low > 0) - (low < 0)
            else:
                varying.append(part.guarantees)
        guarantees = (varying[0] if len(varying) == 1 else psd_if_all(varying)).scaled(sign)
        return shared_by(
            parts,
            guarantees if varying else Guarantees.of_constant(sign),
            reduce(Interval.times, (part.values for part in parts)),
            is_compact=any(part.is_compact for part in parts),
            caveat="a product is guaranteed only if all its factors are positive semi-definite",
        )

    def _build(self, inputs: Inputs) -> Node:
        return _folded(ops.multiply, self._nodes(inputs))

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        if not self._has_inner_product(inputs):
            return None
        factors = [
            DistanceParts.of(kernel, part) for kernel, part in self._inputs(inputs) if not isinstance(kernel, Constant)
        ]
        constants = (ops.constant(kernel.value) for kernel in self.kernels if isinstance(kernel, Constant))
        return reduce(ops.multiply, constants, reduce(DistanceParts.times, factors).squared_distance)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        """Intersect the factors' supports. Each factor's threshold is divided by the others' largest product."""
        factors, supports = self._inputs(inputs), []
        ranges = [kernel._traits(part.width if threshold else None).values for kernel, part in factors]
        before = accumulate(ranges[:-1], Interval.times, initial=Interval(1, 1))
        after = list(accumulate(ranges[:0:-1], Interval.times, initial=Interval(1, 1)))
        for (kernel, part), others in zip(factors, map(Interval.times, before, reversed(after)), strict=True):
            peak = others.peak if threshold else 0
            if (support := part.support(kernel, threshold / peak if peak else 0)) is not None:
                supports.append(support)
        if len(supports) > 1:
            return intersection(supports, inputs.pair.shape)
        if not supports:
            return None
        is_scaled_only = sum(low != high for low, high in ranges) == 1
        return supports[0] if is_scaled_only or not threshold else supports[0].loosened()


class _OnTuples(_Several):
    """Each kernel gets its own member of a tuple."""

    _passes_inputs_on = False

    _compact_if_all_are: ClassVar[bool]

    def _expression(self) -> tuple[str, int]:
        return f"{type(self).__name__}({', '.join(map(repr, self.kernels))})", CALL

    def _inputs(self, inputs: Inputs) -> list[tuple[Kernel, Inputs]]:
        return [(kernel, inputs.part(index, len(self.kernels))) for index, kernel in enumerate(self.kernels)]

    def _nodes(self, inputs: Inputs) -> list[Node]:
        nodes = super()._nodes(inputs)
        inputs.ask(partial(_require_same_rows, len(self.kernels)))
        inputs.part(0, len(self.kernels)).check_rows()  # if all parts are constants, none read the rows
        return nodes

    def _traits(self, n_features: int | None) -> Traits:
        """Each member has its own width, so `n_features` is used only for the guarantees."""
        traits = super()._traits(None)
        guarantees = traits.guarantees if n_features is None else super()._traits(n_features).guarantees
        is_compact = self._compact_if_all_are and all(kernel.is_compact() for kernel in self.kernels)
        return traits._replace(guarantees=guarantees, is_radial=False, is_compact=is_compact)


def _require_same_rows(count: int, *samples: Sample) -> None:
    for sample in samples:
        lengths = [len(part) for part in sample.split(count)]
        if len(set(lengths)) > 1:
            raise ValueError(f"the members of {sample.name} must have the same number of rows, not {lengths}")


class DirectSum(_OnTuples, Sum):
    """The sum of two or more kernels, each on its own input: `k((x, z), (x2, z2)) = k1(x, x2) + k2(z, z2)`.

    X and Y are tuples with one input per kernel. The inputs may be of different kinds, such as vectors and strings.

    Parameters
    ----------
    *kernels : Kernel
        The kernels, in order.
    **numbered : Kernel
        The kernels by name instead, as `k1`, `k2` and so on. `get_params` uses these names.

    Examples
    --------
    >>> DirectSum(Linear(), Linear())(([[1], [2]], [[10], [0]]))
    array([[101.,   2.],
           [  2.,   4.]])
    """

    _compact_if_all_are = False


class TensorProduct(_OnTuples, Product):
    """The product of two or more kernels, each on its own input: `k((x, z), (x2, z2)) = k1(x, x2) k2(z, z2)`.

    X and Y are tuples with one input per kernel. The inputs may be of different kinds, such as vectors and strings.

    Parameters
    ----------
    *kernels : Kernel
        The kernels, in order.
    **numbered : Kernel
        The kernels by name instead, as `k1`, `k2` and so on. `get_params` uses these names.

    Examples
    --------
    >>> TensorProduct(Linear(), Linear())(([[1], [2]], [[10], [1]]))
    array([[100.,  20.],
           [ 20.,   4.]])
    """

    _compact_if_all_are = True
