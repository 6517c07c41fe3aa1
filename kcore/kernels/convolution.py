"""Haussler's R-convolution: a kernel on objects from kernels on their parts."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import BoundKernel
from kcore._graph.encodings import SIDE, Encoding, of_lead
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._kernel.compiler import Compiler
from kcore._kernel.inputs import Inputs, inputs_on
from kcore._kernel.parameters import Parameter, same_value
from kcore._kernel.parametrized import NumberedParts, as_parts
from kcore._kernel.properties import NON_NEGATIVE_VALUES, Interval, Traits, psd_if_all
from kcore._prepare.decompositions import Decompositions, as_sample, decomposed, require_same_columns
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore.kernels.base import Kernel
from kcore.kernels.part_sums import mean_within, sum_over_parts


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
        if not same_value(previous, value):  # the fit was made on the old decomposition's parts
            kernel._discard_fit()


class _Kernels(Parameter):
    def __set__(self, kernel: Any, value: Any) -> None:
        parts = value if isinstance(value, list | tuple) else [value]
        if not parts:
            raise ValueError("Convolution needs at least one kernel")
        kernel.__dict__[self.name] = as_parts("each of Convolution's kernels", parts)


class Convolution(Kernel, NumberedParts):
    """Haussler's convolution kernel, which compares objects by applying kernels to their parts.

    `k(x, y)` is the sum of `prod_p k_p(x_p, y_p)` over all decompositions `(x_1, ..., x_P)` of x and `(y_1, ..., y_P)`
    of y. It is PSD if every `k_p` is. An object with no decomposition scores 0 against every object.

    Parameters
    ----------
    decompose : callable, "sum", "mean" or ("substrings", length)
        A function `decompose(obj)` that yields up to a million tuples, each with one part per kernel, or one of the
        built-in decompositions, which take a single kernel. With `"sum"` and `"mean"`, each row is a set or bag of
        vectors (or other items), and the result is the sum or mean of the kernel over all pairs of items. With
        `("substrings", length)`, each row is a string or a sequence of tokens, and the parts are its substrings of that
        length.
    kernels : Kernel or list of Kernel
        One kernel per part. `get_params` names them `k1`, `k2` and so on.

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

    def _check_together(self) -> None:
        if not callable(self.decompose) and len(self.kernels) != 1:
            raise ValueError(f"{self.decompose!r} gives one part, so it takes one kernel, not {len(self.kernels)}")

    def _parts_width(self, n_features: int | None) -> None:
        return None

    def _traits(self, n_features: int | None) -> Traits:
        parts = [kernel._traits(None) for kernel in self.kernels]
        return Traits(
            psd_if_all(part.guarantees for part in parts),
            NON_NEGATIVE_VALUES if all(part.values.low >= 0 for part in parts) else Interval(),
            caveat="a convolution is guaranteed only if all its kernels are positive semi-definite",
        )

    def _fit(self, inputs: Inputs) -> None:
        found, _ = inputs.encoded(decomposed, self.decompose, len(self.kernels))
        for position, kernel in enumerate(self.kernels):
            kernel._fit(
                inputs_on(inputs.pair.x.get(_parts_side(inputs.x, found, position)), inputs.compilation.keeps_fits)
            )

    def _build(self, inputs: Inputs) -> Node:
        reads = inputs.encoded(decomposed, self.decompose, len(self.kernels))
        learned = tuple(each and each.recipe for each in map(inputs.learned, self.kernels))
        factors = [
            _Factor(Compiler.of(kernel), position, *map(_parts_side, (inputs.x, inputs.y), reads, [position] * 2))
            for position, kernel in enumerate(self.kernels)
        ]
        derivatives = [
            (in_theta, Block(partial(_bind, factors, (position, index)), reads, arguments=learned))
            for position, kernel in enumerate(self.kernels)
            for index, in_theta in enumerate(inputs.theta_indices(kernel))
        ]
        total = Block(partial(_bind, factors, None), reads, derivatives, arguments=learned)
        return mean_within(total, inputs, self.kernels[0]) if self.decompose == "mean" else total


class _Factor(NamedTuple):
    """One position in the tuples: its kernel, and the encodings of the sides that hold its distinct parts."""

    compiler: Compiler
    position: int
    x: Encoding
    y: Encoding


def _bind(
    factors: list[_Factor],
    varied: tuple[int, int] | None,
    pair: Pair,
    x: Decompositions,
    y: Decompositions,
    *learned: Any,
) -> Evaluator:
    """Return the evaluator of the kernel, or of its derivative if `varied` is (position, index in its theta).

    `learned` has each factor's values of its learned parameters, or None.
    """
    require_same_columns(*pair.lead_first((x.frame, y.frame)))
    if not (len(x.tuples) and len(y.tuples)):
        return Evaluator(lambda rows, columns: np.zeros((x.weights[rows].shape[0], y.weights[columns].shape[0])))
    matrices = []
    for compiler, position, *parts in factors:
        bound = BoundKernel(compiler, Pair(*pair.read(parts))).in_float64()
        if learned[position] is not None and not np.array_equal(learned[position], compiler.learned):
            bound = bound.at(np.log(learned[position]))
        try:
            matrices.append(bound.with_gradient(varied[1]) if varied and varied[0] == position else bound.checked())
        except (TypeError, ValueError):
            for side, found in ((pair.x, x), (pair.y, y)):
                _raise_for_first_bad_row(compiler, side.sample.name, found, position)
            raise
    return sum_over_parts(x, y, matrices)


def _raise_for_first_bad_row(compiler: Compiler, name: str, found: Decompositions, position: int) -> None:
    """Raise the error for the first row whose parts are invalid, since an index among all rows' parts is no help."""
    for row in range(found.weights.shape[0]):
        if parts := found.parts_of_row(row, position):
            own = Side(as_sample(f"the parts list of {name}'s row {row}", parts))
            BoundKernel(compiler, Pair(own, own)).checked()


def _parts_side(sample: Encoding, found: Encoding, position: int) -> Encoding:
    own = Encoding(_as_side, SIDE, sample, found, position)
    return Encoding(_led_by, own, of_lead(own))


def _as_side(whole: Side, sample: Sample, found: Decompositions, position: int) -> Side:
    return Side(as_sample(f"the parts list of {sample.name}", found.parts[position]), is_kept=whole.is_kept)


def _led_by(side: Side, lead: Side) -> Side:
    return side if side is lead or not len(lead.sample) else Side(side.sample, lead)
