"""What all kernels share: the public methods, and the hooks that a kernel fills in."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from types import ModuleType
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from kcore._inputs.overlap import check_apart
from kcore._inputs.pair import Pair
from kcore._plan import ops, precision
from kcore._plan.nodes import Node
from kcore._plan.plan import Plan
from kcore._plan.support import Support
from kcore._sinks import csr, dense, pairs, strips
from kcore._sinks.operator import KernelOperator
from kcore._warnings import warn
from kcore.kernels import _sides
from kcore.kernels._counts import check_count
from kcore.kernels._explain import explain
from kcore.kernels._learnable import Learnable
from kcore.kernels._parameters import NON_NEGATIVE, Range, check_number, plain
from kcore.kernels._properties import Definiteness, Guarantees, Interval

_WIDTHS = Range(1, math.inf, "at least 1")


def _combinators() -> ModuleType:
    """Imported late, because combinators are kernels themselves."""
    from kcore.kernels import combinators

    return combinators


class Kernel(Learnable):
    """The base of all kernels, for ``isinstance``. To define a kernel of your own, use `Custom`.

    Kernels combine with each other and with numbers by ``+``, ``-`` and ``*``, and with numbers by ``/`` and ``**``.
    """

    _stationary: ClassVar[bool] = False
    #: Bounds on the values, where they don't depend on parameters.
    _values: ClassVar[Interval] = Interval()
    #: For `explain`: why this kind of kernel may not be positive semi-definite.
    _caveat: ClassVar[str] = ""

    # Evaluating.

    @overload
    def __call__(
        self,
        X: Any,
        Y: Any = None,
        *,
        out: np.ndarray | None = None,
        eval_gradient: Literal[False] = False,
        progress: bool = False,
    ) -> np.ndarray: ...

    @overload
    def __call__(
        self, X: Any, Y: Any = None, *, eval_gradient: Literal[True], progress: bool = False
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def __call__(
        self,
        X: Any,
        Y: Any = None,
        *,
        out: np.ndarray | None = None,
        eval_gradient: bool = False,
        progress: bool = False,
    ) -> Any:
        """The matrix of k(x, y) for each row x of X and y of Y.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
            One point a row. Without Y, the Gram matrix of X.
        out : ndarray, optional
            Where to write the result. It must have the result's shape and dtype. A `numpy.memmap` is written
            a part at a time, and doesn't stay in memory.
        eval_gradient : bool
            Also return the derivatives in `theta`, with shape (len(X), len(Y), n_dims).
        progress : bool
            Show a progress bar. It needs tqdm.

        Returns
        -------
        ndarray
            float32 if both inputs are, and otherwise float64.
        """
        if out is not None:
            check_apart(
                out, {"X": X, "Y": Y} | {f"the kernel's {key}": each for key, each in self.get_params().items()}
            )
        elif not (eval_gradient or progress) and (matrix := self._shortcut(X, Y)) is not None:
            return matrix
        if eval_gradient:
            plan = self._plan(Pair.of(X, Y), lambda pair: [self._node(pair), *self._gradient(pair)])
            return dense.dense_with_gradient(plan, out, progress)
        return dense.dense(self._plan(Pair.of(X, Y)), out, progress)

    def diag(self, X: Any) -> np.ndarray:
        """k(x, x) for each row x of X: the diagonal of ``k(X)``."""
        return pairs.diagonal(self._plan(Pair.of(X, None, is_paired=True)))[0]

    def paired(self, X: Any, Y: Any) -> np.ndarray:
        """k(x_i, y_i) for each i: the diagonal of ``k(X, Y)``."""
        plan = self._plan(Pair.of(X, Y, is_paired=True))
        if plan.shape[0] != plan.shape[1]:
            raise ValueError(f"paired needs as many rows in X as in Y, not {plan.shape[0]} and {plan.shape[1]}")
        return pairs.diagonal(plan)[0]

    def distance(self, X: Any, Y: Any = None) -> np.ndarray:
        """The distances in feature space, sqrt(k(x, x) + k(y, y) - 2 k(x, y)). They need a PSD or CPD kernel."""

        def lower(pair: Pair) -> list[Node]:
            value = self._node(pair)
            own = _sides.row_plus_column(*_sides.diagonals(pair, lambda side: [self._node(side)])[0])
            return [ops.sqrt(ops.add(own, value, 1, -2))]

        pair = Pair.of(X, Y)
        plan = self._plan(pair, lower)
        if not self._guarantees(pair.x.width).cpd:
            warn(
                f"{self!r} is not known to be PSD or CPD, so its squared distances may be negative; those give 0. "
                "k.explain() says why."
            )
        distances = dense.dense(plan)
        if pair.is_one_sample:
            np.fill_diagonal(distances, 0)
        return distances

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

    def operator(self, X: Any, Y: Any = None) -> LinearOperator:
        """v -> k(X, Y) v, without storing the matrix: each product computes it anew, in memory linear in the rows.

        Sums are in float64, in an order that doesn't depend on the number of threads. A compact kernel visits only
        its support. The operator may refer to X and Y, so don't change them while it is in use.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator

        Examples
        --------
        >>> import kcore as kc
        >>> kc.Linear().operator([[1], [2]]) @ [1, 1]
        array([3., 6.])
        """
        return KernelOperator(*self._plan_and_support(Pair.of(X, Y)))

    def blocks(
        self, X: Any, Y: Any = None, *, rows: int | None = None, progress: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """``k(X, Y)`` from top to bottom, as pairs of a slice of X's rows and a new array with those rows.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
        rows : int, optional
            The rows of each block. By default, as many as take 64 MB.
        progress : bool
            Show a progress bar. It needs tqdm.

        Examples
        --------
        >>> import kcore as kc
        >>> list(kc.Linear().blocks([[1], [2]], rows=1))
        [(slice(0, 1, None), array([[1., 2.]])), (slice(1, 2, None), array([[2., 4.]]))]
        """
        if rows is not None:
            rows = check_count("rows", rows)
        return strips.strips(self._plan(Pair.of(X, Y)), rows, progress)

    def features(self, X: Any) -> Any:
        """The explicit feature map, whose dot products are the kernel. Linear, Polynomial and AllSubsets have one."""
        raise TypeError(f"only Linear, Polynomial and AllSubsets have an explicit feature map, not {self!r}")

    def fit(self, X: Any) -> Self:
        """Learn from X what the kernel needs, such as ranges. Most kernels need nothing. Returns the kernel."""
        self._fit(Pair.of(X, None))
        return self

    # What is known of the kernel.

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        """What is guaranteed on points with this many features. None asks about every width."""
        return self._guarantees(_checked_width(n_features)).strongest

    def is_stationary(self) -> bool:
        """Whether k(x, y) depends only on x - y."""
        return self._stationary

    def is_radial(self) -> bool:
        """Whether k(x, y) depends only on the Euclidean distance."""
        return False

    def is_compact(self, n_features: int | None = None) -> bool:
        """Whether k(x, y) is exactly 0 beyond some distance. None asks about every width."""
        return self._is_compact(_checked_width(n_features))

    def explain(self, n_features: int | None = None) -> str:
        """A few lines on what the kernel is, and on which part lost the guarantee if it isn't PSD."""
        return explain(self, _checked_width(n_features))

    # Building other kernels.

    __array_ufunc__ = None  # so that a NumPy scalar on the left hands over to __rmul__

    def __add__(self, other: Any) -> "Kernel":
        return _combinators().Sum._of(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        starts_sum = isinstance(other, int) and other == 0
        return self._copy() if starts_sum else _combinators().Sum._of(other, self)

    def __mul__(self, other: Any) -> "Kernel":
        return _combinators().Product._of(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return _combinators().Product._of(other, self)

    def __neg__(self) -> "Kernel":
        return -1 * self

    def __sub__(self, other: Any) -> "Kernel":
        return self + -1 * plain(other)

    def __rsub__(self, other: Any) -> "Kernel":
        return other + -self

    def __truediv__(self, other: float) -> "Kernel":
        return 1 / plain(other) * self if isinstance(other, Real) else NotImplemented

    def __pow__(self, exponent: float) -> "Kernel":
        return _combinators().Raised(self, exponent)

    def on(self, columns: Any) -> "Kernel":
        """This kernel on some columns: a list of positions or names, or a slice.

        Integers are positions in X, and the columns of a table Y are found by name. A bare name or position gives
        that one column's cells, which may be strings or other objects.
        """
        return _combinators().On(self, columns)

    def exp(self, scale: float = 1) -> "Kernel":
        """exp(scale k). It is PSD if scale k is PSD or CPD."""
        return _combinators().Exp(self, scale=scale)

    def log1p(self) -> "Kernel":
        """log(1 + k). It is negative definite if k is negative definite and has no negative values."""
        return _combinators().Log1p(self)

    def polynomial(self, coefficients: Sequence[float]) -> "Kernel":
        """The sum of coefficients[n] k^n. It is PSD if k is and no coefficient is negative."""
        return _combinators().PolynomialOf(self, coefficients)

    def series(self, coefficient: Callable[[int], float], radius: float) -> "Kernel":
        """The sum of coefficient(n) k^n over n = 0, 1, ..., for abs(k) < radius, which is checked."""
        return _combinators().Series(self, coefficient, radius)

    def normalized(self) -> "Kernel":
        """k(x, y) / sqrt(k(x, x) k(y, y)), or 0 where that is 0 / 0. The kernel must be PSD."""
        return _combinators().Normalized(self)

    def centered_at(self, origin: Any) -> "Kernel":
        """k(x, y) - k(x, o) - k(o, y) + k(o, o) for one point o. It makes a CPD kernel PSD, with the same distances."""
        return _combinators().CenteredAt(self, origin)

    # Hooks.

    def _lower(self, pair: Pair) -> Node:
        """The node whose values are this kernel's on the pair."""
        raise TypeError("Kernel is only a base class; use Custom to define a kernel")

    def _shortcut(self, X: Any, Y: Any) -> np.ndarray | None:
        """``k(X, Y)`` without lowering anew, where that can be done."""
        return None

    def _rescaled(self, pair: Pair) -> Node:
        """For normalising: f(x) k(x, y) f(y), with any f > 0 that keeps it in range. f is 1 if there is a theta."""
        return self._node(pair)

    def _derivatives(self, pair: Pair, name: str) -> list[Node]:
        """The derivative in the logarithm of each number of one of this kernel's own learned parameters."""
        raise NotImplementedError

    def _parts_gradient(self, pair: Pair) -> list[Node]:
        """The derivatives in the parts' theta, for a kernel made of others."""
        return []

    def _support(self, pair: Pair, threshold: float) -> Support | None:
        """The pairs outside which |k| <= threshold, or None if that could be anywhere."""
        return None

    def _fit(self, pair: Pair) -> None:
        """Set `_fitted` from pair.x."""

    def _definiteness(self, n_features: int | None) -> Definiteness:
        return Definiteness.PSD

    def _guarantees(self, n_features: int | None) -> Guarantees:
        return Guarantees.of(self._definiteness(n_features))

    def _range(self, n_features: int | None) -> Interval:
        return self._values

    def _is_compact(self, n_features: int | None) -> bool:
        return False

    def _parts_width(self, n_features: int | None) -> int | None:
        """The most features that the parts see."""
        return n_features

    # From the hooks to plans.

    def _node(self, pair: Pair) -> Node:
        """`_lower`, once a call. The memo holds the kernel too, so that its id stays its own."""
        return pair.once(id(self), lambda: (self._lower(pair), self))[0]

    def _gradient(self, pair: Pair) -> list[Node]:
        """One node for each entry of theta, made once a call."""
        return pair.once((id(self), "gradient"), lambda: (self._lower_gradient(pair), self))[0]

    def _lower_gradient(self, pair: Pair) -> list[Node]:
        own = []
        for name, free in self._own_theta():
            derivatives = self._derivatives(pair, name)
            own += [derivatives[index] for index in free]
        return own + self._parts_gradient(pair)

    def _plan(self, pair: Pair, lower: Callable[[Pair], list[Node]] | None = None) -> Plan:
        outputs = [self._node(pair)] if lower is None else lower(pair)
        if pair.start_over_if_mixed():
            return self._plan(pair, lower)
        dtype = precision.DTYPES[precision.SINGLE if pair.is_single() else precision.DOUBLE]
        return Plan(outputs, pair.shape, dtype, pair.x is pair.y)

    def _plan_and_support(self, pair: Pair) -> tuple[Plan, Support | None]:
        return self._plan(pair), self._support(pair, 0.0)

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


def _checked_width(n_features: int | None) -> int | None:
    if n_features is not None:
        check_number("n_features", n_features, _WIDTHS)
    return plain(n_features)
