"""Kernels that don't look at the data, and so take rows of any kind."""

import numpy as np

from kcore._core.codes import Term
from kcore._inputs.pair import Pair
from kcore._plan import ops
from kcore._plan.nodes import Leaf, Node
from kcore._plan.points import Points
from kcore._plan.support import Support
from kcore.kernels._base import Kernel
from kcore.kernels._parameters import FINITE, NON_NEGATIVE, Number
from kcore.kernels._properties import Guarantees, Interval


class Constant(Kernel):
    """k(x, y) = value.

    Parameters
    ----------
    value : float
        A negative one is only conditionally positive definite.

    Examples
    --------
    >>> Constant(2)([[0], [5]])
    array([[2., 2.],
           [2., 2.]])
    """

    value = Number(FINITE, default=1, is_learned=True)

    _stationary = True
    _takes_vectors = True
    _ignores_data = True
    _caveat = "the constant is negative"

    def is_radial(self) -> bool:
        return True

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return Guarantees.of_constant(self.value)

    def _range(self, n_features: int | None) -> Interval:
        return Interval(float(self.value), float(self.value))

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        return [self._node(pair)]

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        return Support() if abs(self.value) <= threshold * (1 - 1e-4) else None

    def _lower(self, pair: Pair) -> Node:
        return ops.constant(self.value)


class White(Kernel):
    """Independent noise on each row of one sample: `noise` on the diagonal of ``k(X)``.

    It is 0 whenever Y is given, even if Y is X, and between two rows that happen to be equal.

    Parameters
    ----------
    noise : float
        The variance.

    Examples
    --------
    >>> White(0.1)([[0], [0]])
    array([[0.1, 0. ],
           [0. , 0.1]])
    """

    noise = Number(NON_NEGATIVE, default=1, is_learned=True)

    _stationary = True
    _takes_vectors = True
    _ignores_data = True

    def is_radial(self) -> bool:
        return True

    def _range(self, n_features: int | None) -> Interval:
        return Interval(0, float(self.noise))

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        return [self._node(pair)]

    def _is_compact(self, n_features: int | None) -> bool:
        return True

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        return Support(has_diagonal=pair.is_one_sample)

    def _lower(self, pair: Pair) -> Node:
        if not pair.is_one_sample:
            return ops.constant(0)
        # Comparing row numbers, rather than testing for the diagonal, stays right on any part of the matrix.
        n_rows = len(pair.x)
        numbers = Points(np.arange(n_rows, dtype=np.float32 if n_rows <= 2**24 else np.float64)[:, None])
        return Leaf(Term.EQUAL, numbers, numbers, np.array([float(self.noise)]))
