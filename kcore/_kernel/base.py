"""What all kernels share: the public methods, and the hooks that a kernel fills in."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, Literal, Self, overload

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

from kcore._graph.nodes import Node
from kcore._kernel.calls import Call, inputs_on
from kcore._kernel.compiler import Compiler
from kcore._kernel.counts import check_count
from kcore._kernel.distances import distances
from kcore._kernel.explain import explain
from kcore._kernel.inputs import Inputs
from kcore._kernel.learnable import Learnable
from kcore._kernel.neighbors import By, Neighbors, nearest, sparse_matrix
from kcore._kernel.parameters import Range, check_number, plain
from kcore._kernel.properties import Definiteness, Traits
from kcore._kernel.reference import Reference
from kcore._prepare.overlap import check_apart
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair, Side
from kcore._prepare.support import Support
from kcore._run import csr, dense, pairs
from kcore._run.blocks import by_rows
from kcore._warnings import warn

_WIDTHS = Range(1, math.inf, "at least 1")
EARTH_RADIUS = 6371.0088  # the mean one, in kilometres


#: The classes that operators and methods build, by name. They are kernels themselves, so they add themselves here.
COMBINATORS: dict[str, Any] = {}


class Kernel(Learnable):
    """The base of all kernels, for ``isinstance``. To define a kernel of your own, use `Formula`, `Radial` or `Custom`.

    Kernels combine with each other and with numbers by ``+``, ``-`` and ``*``, and with numbers by ``/`` and ``**``.
    """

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
        compiler = Compiler.of(self)
        if out is None and not (eval_gradient or progress) and (matrix := compiler.on_plain_input(X, Y)) is not None:
            return matrix
        call = Call(compiler, Pair.of(X, Y))
        if eval_gradient:
            return dense.dense_with_gradient(call.plan_with_gradient(), out, progress)
        return dense.dense(call.plan(), out, progress)

    def against(self, Y: Any) -> Reference:
        """Prepare Y once, for many calls ``k(X, Y)`` with new rows X. See `Reference`.

        Examples
        --------
        >>> import kcore as kc
        >>> reference = kc.Linear().against([[1], [2]])
        >>> reference([[10]])
        array([[10., 20.]])
        """
        return Reference(self, Y)

    def diag(self, X: Any) -> np.ndarray:
        """k(x, x) for each row x of X: the diagonal of ``k(X)``."""
        return pairs.diagonal(Call.of(self, X, is_paired=True).plan())[0]

    def paired(self, X: Any, Y: Any) -> np.ndarray:
        """k(x_i, y_i) for each i: the diagonal of ``k(X, Y)``."""
        plan = Call.of(self, X, Y, is_paired=True).plan()
        if plan.shape[0] != plan.shape[1]:
            raise ValueError(f"paired needs as many rows in X as in Y, not {plan.shape[0]} and {plan.shape[1]}")
        return pairs.diagonal(plan)[0]

    def distance(self, X: Any, Y: Any = None) -> np.ndarray:
        """The distances in feature space, sqrt(k(x, x) + k(y, y) - 2 k(x, y)). They need a PSD or CPD kernel."""

        call = Call.of(self, X, Y)
        plan = call.plan(distances)
        if not call.guarantees().cpd:
            warn(
                f"{self!r} is not known to be PSD or CPD, so its squared distances may be negative; those give 0. "
                "k.explain() says why."
            )
        matrix = dense.dense(plan)
        if Y is None:
            np.fill_diagonal(matrix, 0)
        return matrix

    def nearest(self, X: Any, Y: Any = None, *, neighbors: int = 5, by: By = "distance") -> Neighbors:
        """The nearest rows of Y for each row of X. The search is exact, and never stores the matrix.

        Parameters
        ----------
        X, Y : any input of the kernel
            Without Y, each row of X gets its nearest other rows of X.
        neighbors : int
            How many to find for each row.
        by : {"distance", "value"}
            Rank by the least `distance`, or by the largest k(x, y). The two agree if k(y, y) is the same for all
            rows. Ties go to the lower index. Where the kernel has fallen to 0, the distance between the rows decides.

        Returns
        -------
        Neighbors

        Examples
        --------
        >>> import kcore as kc
        >>> kc.RBF().nearest([[0], [1], [5]], neighbors=2).indices
        array([[1, 2],
               [0, 2],
               [1, 0]])
        """
        return nearest(Call.of(self, X, Y), neighbors, by)

    def sparse(
        self, X: Any, Y: Any = None, *, threshold: float | None = None, neighbors: int | None = None
    ) -> csr_array:
        """The non-zero entries of ``k(X, Y)``, at a cost that follows their number where the kernel allows.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
        threshold : float, optional
            Keep only the entries with ``abs(k) > threshold``, which can make the matrix indefinite. A kernel
            without exact zeros needs this or `neighbors`; 0 will do.
        neighbors : int, optional
            Keep only the pairs that `nearest` finds. Without Y, a pair is kept if either row is among the other's
            nearest, so the matrix is symmetric and its diagonal is empty. It need not be positive semi-definite, even
            with the diagonal added.

        Returns
        -------
        scipy.sparse.csr_array
            With sorted indices, no duplicates and no stored zeros.
        """
        return sparse_matrix(Call.of(self, X, Y), threshold, neighbors)

    def estimate_nnz(self, X: Any, Y: Any = None, *, threshold: float | None = None) -> int:
        """The number of entries that `sparse` would store, from up to 1,000 rows of X. With no more, it is exact."""
        return csr.estimate_nnz(*Call.of(self, X, Y).for_sparse(threshold))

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
        return Call.of(self, X, Y).operator()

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
        return by_rows(Call.of(self, X, Y).plan(), rows, progress)

    def features(self, X: Any) -> Any:
        """The explicit feature map, whose dot products are the kernel. Linear, Polynomial and AllSubsets have one."""
        raise TypeError(f"only Linear, Polynomial and AllSubsets have an explicit feature map, not {self!r}")

    def fit(self, X: Any) -> Self:
        """Learn from X what the kernel needs, such as ranges. Most kernels need nothing. Returns the kernel."""
        self._fit(inputs_on(Side(Sample("X", X))))
        return self

    # What is known of the kernel.

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        """What is guaranteed on points with this many features. None asks about every width."""
        return self._traits(_checked_width(n_features)).guarantees.strongest

    def is_stationary(self) -> bool:
        """Whether k(x, y) depends only on x - y."""
        return self._traits(None).is_stationary

    def is_radial(self) -> bool:
        """Whether k(x, y) depends only on the Euclidean distance."""
        return self._traits(None).is_radial

    def is_compact(self, n_features: int | None = None) -> bool:
        """Whether k(x, y) is exactly 0 beyond some distance. None asks about every width."""
        return self._traits(_checked_width(n_features)).is_compact

    def explain(self, n_features: int | None = None) -> str:
        """A few lines on what the kernel is, and on which part lost the guarantee if it isn't PSD."""
        return explain(self, _checked_width(n_features))

    # Building other kernels.

    __array_ufunc__ = None  # so that a NumPy scalar on the left hands over to __rmul__

    def __add__(self, other: Any) -> "Kernel":
        return COMBINATORS["Sum"]._of(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        starts_sum = isinstance(other, int) and other == 0
        return self._copy() if starts_sum else COMBINATORS["Sum"]._of(other, self)

    def __mul__(self, other: Any) -> "Kernel":
        return COMBINATORS["Product"]._of(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return COMBINATORS["Product"]._of(other, self)

    def __neg__(self) -> "Kernel":
        return -1 * self

    def __sub__(self, other: Any) -> "Kernel":
        return self + -1 * plain(other)

    def __rsub__(self, other: Any) -> "Kernel":
        return other + -self

    def __truediv__(self, other: float) -> "Kernel":
        return 1 / plain(other) * self if isinstance(other, Real) else NotImplemented

    def __pow__(self, exponent: float) -> "Kernel":
        return COMBINATORS["Raised"](self, exponent)

    def on(self, columns: Any) -> "Kernel":
        """This kernel on some columns: a list of positions or names, or a slice.

        Integers are positions in X, and the columns of a table Y are found by name. A bare name or position gives
        that one column's cells, which may be strings or other objects.
        """
        return COMBINATORS["On"](self, columns)

    def on_sphere(self, *, radius: float = EARTH_RADIUS) -> "Kernel":
        """This kernel on two columns: latitude and longitude, in degrees.

        The kernel sees each row as a point in space, with three coordinates in the unit of the radius, which by
        default is the Earth's in kilometres. Distances are therefore chords, and a kernel that is PSD in three
        dimensions stays so.

        Examples
        --------
        >>> import kcore as kc
        >>> kc.Linear().on_sphere().distance([[0, 179.5]], [[0, -179.5]]).round(1)
        array([[111.2]])
        """
        return COMBINATORS["OnSphere"](self, radius=radius)

    def exp(self, scale: float = 1) -> "Kernel":
        """exp(scale k). It is PSD if scale k is PSD or CPD."""
        return COMBINATORS["Exp"](self, scale=scale)

    def log1p(self) -> "Kernel":
        """log(1 + k). It is negative definite if k is negative definite and has no negative values."""
        return COMBINATORS["Log1p"](self)

    def polynomial(self, coefficients: Sequence[float]) -> "Kernel":
        """The sum of coefficients[n] k^n. It is PSD if k is and no coefficient is negative."""
        return COMBINATORS["PolynomialOf"](self, coefficients)

    def series(self, coefficient: Callable[[int], float], radius: float) -> "Kernel":
        """The sum of coefficient(n) k^n over n = 0, 1, ..., for abs(k) < radius, which is checked."""
        return COMBINATORS["Series"](self, coefficient, radius)

    def normalized(self) -> "Kernel":
        """k(x, y) / sqrt(k(x, x) k(y, y)), or 0 where that is 0 / 0. The kernel must be PSD."""
        return COMBINATORS["Normalized"](self)

    def centered_at(self, origin: Any) -> "Kernel":
        """k(x, y) - k(x, o) - k(o, y) + k(o, o) for one point o. It makes a CPD kernel PSD, with the same distances."""
        return COMBINATORS["CenteredAt"](self, origin)

    # What a kernel's author fills in. Only `_build` is needed.

    def _build(self, inputs: Inputs) -> Node:
        """The node with this kernel's values. Derivatives follow from it."""
        raise TypeError("Kernel is only a base class; use Custom to define a kernel")

    def _traits(self, n_features: int | None) -> Traits:
        return Traits()

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        """The pairs outside which |k| <= threshold, or None if that could be anywhere."""
        return None

    def _squared_distance(self, inputs: Inputs) -> Node | None:
        """k(x, x) + k(y, y) - 2 k(x, y), for a kernel that has a form of it that doesn't cancel far from the origin."""
        return None

    def _fit(self, inputs: Inputs) -> None:
        """Set `_fitted` from X."""


def _checked_width(n_features: int | None) -> int | None:
    if n_features is not None:
        check_number("n_features", n_features, _WIDTHS)
    return plain(n_features)
