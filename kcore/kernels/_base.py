"""What all kernels share."""

from enum import StrEnum
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from kcore._inputs.pair import Pair
from kcore._plan import precision
from kcore._plan.nodes import Node
from kcore._plan.plan import Plan
from kcore._plan.support import Support
from kcore._sinks import csr, dense, pairs
from kcore.kernels._parameters import NON_NEGATIVE, Range, check_number
from kcore.kernels._parametrized import Parametrized

_WIDTHS = Range(1, float("inf"), "at least 1")


class Definiteness(StrEnum):
    """What is guaranteed of a kernel's Gram matrices."""

    PSD = "psd"  #: positive semi-definite
    CPD = "cpd"  #: conditionally so: c'Kc >= 0 whenever c sums to 0
    ND = "nd"  #: negative definite: -K is CPD
    UNKNOWN = "unknown"


class Kernel(Parametrized):
    """The base of all kernels, for ``isinstance``. To define a kernel of your own, use `Custom`."""

    _stationary: ClassVar[bool] = False

    def __call__(self, X: Any, Y: Any = None, *, out: np.ndarray | None = None) -> np.ndarray:
        """The matrix of k(x, y) for each row x of X and y of Y.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
            One point a row. Without Y, the Gram matrix of X.
        out : ndarray, optional
            Where to write the result. It must have the result's shape and dtype.

        Returns
        -------
        ndarray
            float32 if both inputs are, and otherwise float64.
        """
        if out is not None:
            dense.check_apart(out, X=X, Y=Y)
        return dense.dense(self._plan(Pair.of(X, Y)), out)

    def diag(self, X: Any) -> np.ndarray:
        """k(x, x) for each row x of X: the diagonal of ``k(X)``."""
        return pairs.diagonal(self._plan(Pair.of(X, None)))[0]

    def paired(self, X: Any, Y: Any) -> np.ndarray:
        """k(x_i, y_i) for each i: the diagonal of ``k(X, Y)``."""
        plan = self._plan(Pair.of(X, Y))
        if plan.shape[0] != plan.shape[1]:
            raise ValueError(f"paired needs as many rows in X as in Y, not {plan.shape[0]} and {plan.shape[1]}")
        return pairs.diagonal(plan)[0]

    def sparse(self, X: Any, Y: Any = None, *, threshold: float | None = None) -> csr_array:
        """The non-zero entries of ``k(X, Y)``, at a cost that follows their number where the kernel allows.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
        threshold : float, optional
            Keep only the entries with ``abs(k) > threshold``, which can make the matrix indefinite. A kernel
            without exact zeros needs one; 0 will do.

        Returns
        -------
        scipy.sparse.csr_array
            With sorted indices, no duplicates and no stored zeros.
        """
        return csr.csr(*self._sparse_plan(Pair.of(X, Y), threshold))

    def estimate_nnz(self, X: Any, Y: Any = None, *, threshold: float | None = None) -> int:
        """The number of entries that `sparse` would store, from up to 1,000 rows of X. With no more, it is exact."""
        return csr.estimate_nnz(*self._sparse_plan(Pair.of(X, Y), threshold))

    def fit(self, X: Any) -> Self:
        """Learn from X what the kernel needs, such as ranges. Most kernels need nothing. Returns the kernel."""
        return self

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        """What is guaranteed on points with this many features. None asks about every width."""
        return self._definiteness(_checked_width(n_features))

    def is_stationary(self) -> bool:
        """Whether k(x, y) depends only on x - y."""
        return self._stationary

    def is_radial(self) -> bool:
        """Whether k(x, y) depends only on the Euclidean distance."""
        return False

    def is_compact(self, n_features: int | None = None) -> bool:
        """Whether k(x, y) is exactly 0 beyond some distance. None asks about every width."""
        return self._is_compact(_checked_width(n_features))

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.PSD

    def _is_compact(self, n_features: int | None) -> bool:
        return False

    def _lower(self, pair: Pair) -> Node:
        """The node whose values are this kernel's on the pair."""
        raise TypeError("Kernel is only a base class; use Custom to define a kernel")

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        """The pairs outside which |k| <= threshold, or None if that could be anywhere."""
        return None

    def _sparse_plan(self, pair: Pair, threshold: float | None) -> tuple[Plan, Support | None, float]:
        if threshold is not None:
            check_number("threshold", threshold, NON_NEGATIVE)
        plan = self._plan(pair)
        with np.errstate(over="ignore"):
            # As NumPy would compare it with the dense result.
            cut = float(plan.dtype.type(threshold or 0))
        support = self._support(pair, cut)
        if support is None and threshold is None:
            raise ValueError(
                f"{self!r} has no exact zeros, so its matrix is not sparse. Pass threshold= to drop small values, "
                "or multiply by a compact kernel such as Wendland, which keeps the matrix positive semi-definite."
            )
        return plan, support, cut

    def _plan(self, pair: Pair) -> Plan:
        node = self._lower(pair)
        dtype = precision.DTYPES[precision.SINGLE if pair.is_single else precision.DOUBLE]
        return Plan([node], (len(pair.x), len(pair.y)), dtype, pair.x is pair.y)


def _checked_width(n_features: int | None) -> int | None:
    if n_features is not None:
        check_number("n_features", n_features, _WIDTHS)
    return n_features
