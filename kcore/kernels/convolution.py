"""Haussler's R-convolution: a kernel on objects from kernels on their parts."""

from functools import cache
from numbers import Integral
from typing import Any

from kcore._inputs.decompositions import Decompositions, as_sample, decomposed
from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Node
from kcore._plan.plan import Plan
from kcore.kernels import _sides
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import Parameter, same_value
from kcore.kernels._parametrized import NumberedParts, as_parts
from kcore.kernels._part_sums import mean_within, sum_over_parts
from kcore.kernels._properties import NON_NEGATIVE_VALUES, Guarantees, Interval, psd_if_all


class _Decompose(Parameter):
    def check(self, subject: str, value: Any) -> None:
        match value:
            case str("sum" | "mean"):
                return
            case ("substrings", Integral() as length) if int(length) >= 1 and not isinstance(length, bool):
                return
        if not callable(value):
            raise ValueError(f"{subject} must be a function, 'sum', 'mean' or ('substrings', length), not {value!r}")

    def __set__(self, kernel: Any, value: Any) -> None:
        previous = kernel.__dict__.get(self.name, value)
        super().__set__(kernel, value)
        if not same_value(previous, value):  # what was learned is about other parts
            kernel._discard_fit()


class _Kernels(Parameter):
    def __set__(self, kernel: Any, value: Any) -> None:
        parts = value if isinstance(value, list | tuple) else [value]
        if not parts:
            raise ValueError("Convolution needs at least one kernel")
        kernel.__dict__[self.name] = as_parts("each of Convolution's kernels", parts)


class Convolution(Kernel, NumberedParts):
    """k(x, y) = the sum of prod_p k_p(x_p, y_p) over all decompositions (x_1, ..., x_P) of x and (y_1, ...) of y.

    It is PSD if every k_p is. An object without decompositions scores 0 against everything.

    Parameters
    ----------
    decompose : callable, "sum", "mean" or ("substrings", length)
        ``decompose(obj)`` yields up to a million tuples, with one part for each kernel. The ready decompositions have
        one part. With "sum" and "mean", each row is a set or bag of vectors (or other items), and the result is the
        sum or mean of the kernel over all pairs of items. With ("substrings", length), each row is a string or a
        sequence of tokens, and the parts are its substrings of that length.
    kernels : kernel or list of kernels
        One for each part. In `get_params` they are ``k1``, ``k2`` and so on.

    Examples
    --------
    >>> from kcore import Linear, Spectrum
    >>> Convolution("mean", Linear())([[[1, 0], [3, 0]], [[1, 1]]])
    array([[4., 2.],
           [2., 2.]])
    >>> def cuts(word):
    ...     return [(word[:i], word[i:]) for i in range(1, len(word))]
    >>> Convolution(cuts, [Spectrum(1), Spectrum(1)])(["ab"], ["aab", "ba"])
    array([[3., 0.]])
    """

    decompose = _Decompose()
    kernels = _Kernels()

    _caveat = "a convolution is guaranteed only if all its kernels are positive semi-definite"

    def _check_together(self) -> None:
        if not callable(self.decompose) and len(self.kernels) != 1:
            raise ValueError(f"{self.decompose!r} gives one part, so it takes one kernel, not {len(self.kernels)}")

    def _parts_width(self, n_features: int | None) -> None:
        return None

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return psd_if_all(kernel._guarantees(None) for kernel in self.kernels)

    def _range(self, n_features: int | None) -> Interval:
        return NON_NEGATIVE_VALUES if all(kernel._range(None).low >= 0 for kernel in self.kernels) else Interval()

    def _fit(self, pair: Pair) -> None:
        for position, kernel in enumerate(self.kernels):
            kernel._fit(self._pair_of_parts(pair, position))

    def _lower(self, pair: Pair) -> Node:
        x, y = self._decomposed(pair)
        if not (len(x.tuples) and len(y.tuples)):
            return ops.constant(0)
        total = sum_over_parts(x, y, self._factors(pair))
        return mean_within(total, self.kernels[0]._range(None)) if self.decompose == "mean" else total

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        x, y = self._decomposed(pair)
        if not (len(x.tuples) and len(y.tuples)):
            return [ops.constant(0) for _ in range(self.n_dims)]
        factors = self._factors(pair)
        gradient: list[Node] = []
        for position, kernel in enumerate(self.kernels):
            parts = self._pair_of_parts(pair, position)
            for node in kernel._gradient(parts):
                derivative = _sides.side_plan([node], parts)
                gradient.append(sum_over_parts(x, y, [*factors[:position], derivative, *factors[position + 1 :]]))
        return gradient

    def _decomposed(self, pair: Pair) -> tuple[Decompositions, Decompositions]:
        samples = list(dict.fromkeys(pair.samples()))
        # Kept with the diagonals, so that normalising does not decompose the objects again.
        key = (id(self), "decomposed")
        sides = [pair.left(), pair.right()] if not (pair.is_paired and pair.x is pair.y) else [pair, pair]
        both = cache(lambda: decomposed(samples, self.decompose, len(self.kernels)))
        return sides[0].once(key, lambda: both()[0]), sides[1].once(key, lambda: both()[-1])

    def _pair_of_parts(self, pair: Pair, position: int) -> Pair:
        """The distinct parts at one position of the tuples, as the arguments of that position's kernel."""

        def make() -> Pair:
            x, y = self._decomposed(pair)
            left = as_sample(f"the parts list of {pair.x.name}", x.parts[position])
            right = left if x is y else as_sample(f"the parts list of {pair.y.name}", y.parts[position])
            parts = Pair(left, right, is_one_sample=False)
            parts.samples()  # so that float32 parts are read as float64, like the result
            return parts

        return pair.once((id(self), "parts", position), make)

    def _factors(self, pair: Pair) -> list[Plan]:
        """For each kernel, the plan of its matrix over the distinct parts."""
        plans = []
        for position, kernel in enumerate(self.kernels):
            try:
                plans.append(kernel._plan(self._pair_of_parts(pair, position)))
            except (TypeError, ValueError):
                self._blame_a_row(pair, position)
                raise
        return plans

    def _blame_a_row(self, pair: Pair, position: int) -> None:
        """Raise the error of the first row whose own parts are refused, since a place among all parts says little."""
        for sample, side in zip(pair.samples(), self._decomposed(pair), strict=True):
            for row in range(len(sample)):
                if parts := side.parts_of_row(row, position):
                    own = as_sample(f"the parts list of {sample.name}'s row {row}", parts)
                    self.kernels[position]._plan(Pair(own, own, is_one_sample=False))
