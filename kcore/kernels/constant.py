"""Kernels that don't look at the data. Their rows can be numbers, strings or any other objects."""

from kcore._graph import ops
from kcore._graph.nodes import Node
from kcore._graph.terms import EQUAL
from kcore._graph.vectors import Vectors
from kcore._kernel.inputs import ROW_NUMBERS, Inputs
from kcore._kernel.parameters import FINITE, NON_NEGATIVE, Number
from kcore._kernel.properties import PSD, Guarantees, Interval, Traits
from kcore._prepare.support import Support
from kcore.kernels.base import Kernel


class Constant(Kernel):
    """The constant kernel, `k(x, y) = value`.

    Parameters
    ----------
    value : float
        The value for every pair of rows. If it is negative, the kernel is only conditionally positive definite.

    Examples
    --------
    >>> Constant(2)([[0], [5]])
    array([[2., 2.],
           [2., 2.]])
    """

    value = Number(FINITE, default=1, is_learned=True)
    _reads = "nothing"

    def _traits(self, n_features: int | None) -> Traits:
        values, caveat = Interval(float(self.value), float(self.value)), "the constant is negative"
        return Traits(Guarantees.of_constant(self.value), values, is_stationary=True, is_radial=True, caveat=caveat)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        return Support() if abs(self.value) <= threshold * (1 - 1e-4) else None

    def _build(self, inputs: Inputs) -> Node:
        return ops.constant(inputs.coefficient(self, "value"))


class White(Kernel):
    """White noise: `k(X)` has `noise` on its diagonal and 0 elsewhere.

    The noise is independent for each row, so two different rows score 0 even if they are equal. The whole matrix is 0
    whenever Y is given, even if Y is X.

    Parameters
    ----------
    noise : float
        The variance of the noise.

    Examples
    --------
    >>> White(0.1)([[0], [0]])
    array([[0.1, 0. ],
           [0. , 0.1]])
    """

    noise = Number(NON_NEGATIVE, default=1, is_learned=True)
    _reads = "nothing"

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(PSD, Interval(0, float(self.noise)), is_stationary=True, is_radial=True, is_compact=True)

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        return Support(has_diagonal=inputs.is_one_sample)

    def _build(self, inputs: Inputs) -> Node:
        if not inputs.is_one_sample:
            return ops.constant(0)
        # Comparing row numbers, rather than testing for the diagonal, stays right on any part of the matrix.
        return Vectors(ROW_NUMBERS, ROW_NUMBERS).leaf(EQUAL, inputs.coefficient(self, "noise"))
