"""What all kernels share: the public methods, and the hooks that a kernel fills in."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, Literal, Self, overload

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator

import kcore  # for the combinators, which are subclasses of Kernel
from kcore._bound import BoundKernel, By, Neighbors, Reference, quick_matrix
from kcore._kernel.compiler import Compiler
from kcore._kernel.definition import Definition
from kcore._kernel.explain import explain
from kcore._kernel.parameters import Range, check_count, check_number, plain
from kcore._kernel.parts import fit_on
from kcore._kernel.properties import Definiteness
from kcore._prepare.overlap import check_no_overlap
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair

_WIDTHS = Range(1, math.inf, "at least 1")
EARTH_RADIUS = 6371.0088  # the mean radius, in kilometres


class Kernel(Definition):
    """The base class of all kernels, for use with `isinstance`.

    To define a kernel of your own, use `Formula`, `Radial` or `Custom`. Kernels combine with each other and with
    numbers by `+`, `-` and `*`. A kernel can also be divided by a number with `/`, and raised to a power with `**`.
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
        """Compute the kernel matrix: k(x, y) for each row x of X and each row y of Y.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
            One point per row. Without Y, the result is the Gram matrix of X.
        out : ndarray, optional
            Where to write the result. It must have the result's shape and dtype. A `numpy.memmap` is written
            a part at a time, and doesn't stay in memory.
        eval_gradient : bool
            Also return the derivatives with respect to `theta`, with shape (len(X), len(Y), n_dims).
        progress : bool
            Show a progress bar. It needs tqdm.

        Returns
        -------
        ndarray
            The matrix, of shape (len(X), len(Y)). It is float32 if both inputs are, and otherwise float64.
            With `eval_gradient`, the result is a tuple of the matrix and its derivatives.
        """
        compiler = Compiler.of(self)
        if out is not None:
            check_no_overlap(out, {"X": X, "Y": Y} | compiler.mutable_parameters(self))
        if not (eval_gradient or progress) and (matrix := quick_matrix(compiler, X, Y, out)) is not None:
            return matrix
        bound = BoundKernel(compiler, Pair.of(X, Y))
        return bound.dense_with_gradient(out, progress) if eval_gradient else bound.dense(out, progress)

    def against(self, Y: Any) -> Reference:
        """Prepare Y once, to speed up many calls `k(X, Y)` with new rows X.

        Parameters
        ----------
        Y : any input of the kernel
            The rows that new rows will be compared with. They are copied.

        Returns
        -------
        Reference
            Call it with X to get `k(X, Y)`.

        Examples
        --------
        >>> import kcore as kc
        >>> reference = kc.Linear().against([[1], [2]])
        >>> reference([[10]])
        array([[10., 20.]])
        """
        return Reference(self, Y)

    def diag(self, X: Any) -> np.ndarray:
        """Compute k(x, x) for each row x of X. This is the diagonal of `k(X)`, without the rest of the matrix."""
        return BoundKernel.of(self, X, is_paired=True).diagonal()

    def paired(self, X: Any, Y: Any) -> np.ndarray:
        """Compute `k(X[i], Y[i])` for each i: the diagonal of `k(X, Y)`. X and Y must have equally many rows."""
        bound = BoundKernel.of(self, X, Y, is_paired=True)
        if bound.shape[0] != bound.shape[1]:
            raise ValueError(f"paired needs as many rows in X as in Y, not {bound.shape[0]} and {bound.shape[1]}")
        return bound.diagonal()

    def distance(self, X: Any, Y: Any = None) -> np.ndarray:
        """Compute the matrix of distances in feature space, sqrt(k(x, x) + k(y, y) - 2 k(x, y)).

        The kernel should be positive semi-definite (PSD) or conditionally positive definite (CPD). Any other kernel
        gives a warning, and a distance of 0 wherever the square is negative.
        """
        matrix = BoundKernel.of(self, X, Y).as_metric().dense()
        if Y is None:
            np.fill_diagonal(matrix, 0)
        return matrix

    def nearest(self, X: Any, Y: Any = None, *, neighbors: int = 5, by: By = "distance") -> Neighbors:
        """Find the nearest rows of Y for each row of X. The search is exact, and never stores the matrix.

        Parameters
        ----------
        X, Y : any input of the kernel
            Without Y, the search is among the other rows of X.
        neighbors : int
            How many neighbours to find for each row.
        by : {"distance", "value"}
            Rank by the smallest `distance`, or by the largest k(x, y). The two agree if k(y, y) is the same for all
            rows. Ties go to the lower index. Neighbours so far away that the kernel is 0 are ranked by the distance
            between the rows themselves.

        Returns
        -------
        Neighbors
            The neighbours' `indices`, kernel `values` and `distances`, with the best neighbour first.

        Examples
        --------
        >>> import kcore as kc
        >>> kc.RBF().nearest([[0], [1], [5]], neighbors=2).indices
        array([[1, 2],
               [0, 2],
               [1, 0]])
        """
        return BoundKernel.of(self, X, Y).nearest(neighbors, by)

    def sparse(
        self, X: Any, Y: Any = None, *, threshold: float | None = None, neighbors: int | None = None
    ) -> csr_array:
        """Compute the non-zero entries of `k(X, Y)` as a sparse matrix.

        Where the kernel allows it, as compact kernels do, the time grows with the number of those entries rather than
        with the number of pairs.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
            One point per row. Without Y, the result is the Gram matrix of X.
        threshold : float, optional
            Keep only the entries with `abs(k) > threshold`, which can make the matrix indefinite. A kernel that isn't
            exactly 0 beyond some radius needs either this or `neighbors`. A threshold of 0 is allowed.
        neighbors : int, optional
            Keep only the pairs that `nearest` finds. Without Y, a pair is kept if either row is among the other's
            nearest, so the matrix is symmetric and its diagonal is empty. It need not be positive semi-definite, even
            with the diagonal added.

        Returns
        -------
        scipy.sparse.csr_array
            The matrix, with sorted indices, no duplicates and no stored zeros.
        """
        return BoundKernel.of(self, X, Y).sparse(threshold, neighbors)

    def estimate_nnz(self, X: Any, Y: Any = None, *, threshold: float | None = None) -> int:
        """Estimate how many entries `sparse` would store for the same arguments.

        The estimate comes from a sample of 1,000 rows of X, so it is exact if X has no more rows than that.
        """
        return BoundKernel.of(self, X, Y).estimate_nnz(threshold)

    def operator(self, X: Any, Y: Any = None, *, tol: float = 0) -> LinearOperator:
        """Return `k(X, Y)` as a linear operator, which multiplies vectors without storing the matrix.

        Each product evaluates the kernel again, in memory proportional to the number of rows. Sums are in float64, in
        an order that doesn't depend on the number of threads. A compact kernel is evaluated only on its support.
        A sum over the features, such as `Truncated` or `Gower`, takes nearly linear time. The operator may refer to X
        and Y without copying them, so don't change them while it is in use.

        Parameters
        ----------
        X, Y : any input of the kernel
            The rows and the columns. Without Y, the matrix is k(X).
        tol : float
            The error to allow. Each entry of a product with v is within `tol * max|k| * sum|v|`, and the relative error
            in the 2-norm is usually below `tol`. A function of one Euclidean distance in up to three dimensions then
            takes nearly linear time. The default, 0, gives the exact product.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            An operator of shape (len(X), len(Y)).

        Examples
        --------
        >>> import kcore as kc
        >>> kc.Linear().operator([[1], [2]]) @ [1, 1]
        array([3., 6.])
        """
        return BoundKernel.of(self, X, Y).operator(tol)

    def blocks(
        self, X: Any, Y: Any = None, *, rows: int | None = None, progress: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Iterate over `k(X, Y)` in blocks of rows, from top to bottom.

        Parameters
        ----------
        X, Y : arrays, lists, data frames or sparse matrices
            One point per row. Without Y, the blocks are those of the Gram matrix of X.
        rows : int, optional
            The number of rows per block. The default is as many as fit in 64 MB.
        progress : bool
            Show a progress bar. It needs tqdm.

        Returns
        -------
        iterator
            For each block, a tuple of a slice of X's rows and a new array with those rows of the matrix.

        Examples
        --------
        >>> import kcore as kc
        >>> list(kc.Linear().blocks([[1], [2]], rows=1))
        [(slice(0, 1, None), array([[1., 2.]])), (slice(1, 2, None), array([[2., 4.]]))]
        """
        if rows is not None:
            rows = check_count("rows", rows)
        return BoundKernel.of(self, X, Y).blocks(rows, progress)

    def features(self, X: Any) -> Any:
        """Map X to explicit features whose dot products equal the kernel.

        Only `Linear`, `Polynomial` and `AllSubsets` have such a map. Other kernels raise a TypeError.
        """
        raise TypeError(f"only Linear, Polynomial and AllSubsets have an explicit feature map, not {self!r}")

    def fit(self, X: Any) -> Self:
        """Learn from X what the kernel needs, such as ranges, and return the kernel. Most kernels need no fit.

        If X is a table, the kernel also remembers the order of its columns, and reads later tables in that order.
        """
        return fit_on(self, Sample("X", X))

    # What is known of the kernel.

    def definiteness(self, n_features: int | None = None) -> Definiteness:
        """Return the definiteness that is guaranteed for this kernel's Gram matrices.

        Parameters
        ----------
        n_features : int, optional
            The number of features of the data. By default, the answer holds for any number.

        Returns
        -------
        Definiteness
            The strongest guarantee, which equals "psd", "cpd", "nd" or "unknown".
        """
        return self._traits(_checked_width(n_features)).guarantees.strongest

    def is_stationary(self) -> bool:
        """Whether k(x, y) depends only on x - y."""
        return self._traits(None).is_stationary

    def is_radial(self) -> bool:
        """Whether k(x, y) depends only on the Euclidean distance."""
        return self._traits(None).is_radial

    def is_compact(self, n_features: int | None = None) -> bool:
        """Whether k(x, y) is exactly 0 beyond some distance.

        Parameters
        ----------
        n_features : int, optional
            The number of features of the data. By default, the answer holds for any number.
        """
        return self._traits(_checked_width(n_features)).is_compact

    def explain(self, n_features: int | None = None) -> str:
        """Describe the kernel's properties in a few lines. If it isn't known to be PSD, say which part is the cause.

        Parameters
        ----------
        n_features : int, optional
            The number of features of the data. By default, the description holds for any number.
        """
        return explain(self, _checked_width(n_features))

    # Building other kernels.

    __array_ufunc__ = None  # so that a NumPy scalar on the left hands over to __rmul__

    def __add__(self, other: Any) -> "Kernel":
        return kcore.Sum._of(self, other)

    def __radd__(self, other: Any) -> "Kernel":
        starts_sum = isinstance(other, int) and other == 0
        return self._copy() if starts_sum else kcore.Sum._of(other, self)

    def __mul__(self, other: Any) -> "Kernel":
        return kcore.Product._of(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return kcore.Product._of(other, self)

    def __neg__(self) -> "Kernel":
        return -1 * self

    def __sub__(self, other: Any) -> "Kernel":
        return self + -1 * plain(other)

    def __rsub__(self, other: Any) -> "Kernel":
        return other + -self

    def __truediv__(self, other: float) -> "Kernel":
        return 1 / plain(other) * self if isinstance(other, Real) else NotImplemented

    def __pow__(self, exponent: float) -> "Kernel":
        return kcore.Raised(self, exponent)

    def on(self, columns: Any) -> "Kernel":
        """Return a kernel that applies this one to some of the columns.

        Parameters
        ----------
        columns : list, slice, str or int
            A list of names or positions, or a slice of positions. Integers are positions in X; if X and Y are both
            tables, the same columns of Y are found by name. A single name or position, without a list, passes that
            column's values as they are, such as strings or other objects.
        """
        return kcore.On(self, columns)

    def on_sphere(self, *, radius: float = EARTH_RADIUS) -> "Kernel":
        """Return a kernel that applies this one to two columns: latitude and longitude, in degrees.

        Each row is converted to a point in three dimensions. Distances are therefore straight lines through the sphere
        (chords), and a kernel that is PSD in three dimensions stays PSD.

        Parameters
        ----------
        radius : float
            The sphere's radius, which sets the unit of distance. The default is the Earth's, in kilometres.

        Examples
        --------
        >>> import kcore as kc
        >>> kc.Linear().on_sphere().distance([[0, 179.5]], [[0, -179.5]]).round(1)
        array([[111.2]])
        """
        return kcore.OnSphere(self, radius=radius)

    def exp(self, scale: float = 1) -> "Kernel":
        """Return the kernel `exp(scale * k)`. It is PSD if `scale * k` is PSD or CPD."""
        return kcore.Exp(self, scale=scale)

    def log1p(self) -> "Kernel":
        """Return the kernel `log(1 + k)`. It is negative definite if k is negative definite and never negative."""
        return kcore.Log1p(self)

    def polynomial(self, coefficients: Sequence[float]) -> "Kernel":
        """Return the kernel that sums `coefficients[n] * k**n` over n.

        It is PSD if k is PSD and no coefficient is negative.

        Parameters
        ----------
        coefficients : sequence of float
            The coefficients, starting with the constant term.
        """
        return kcore.PolynomialOf(self, coefficients)

    def series(self, coefficient: Callable[[int], float], radius: float) -> "Kernel":
        """Return the kernel that sums the power series `coefficient(n) * k**n` over n = 0, 1, 2 and so on.

        Parameters
        ----------
        coefficient : callable
            A function that takes n and returns the coefficient of `k**n`.
        radius : float
            The radius of convergence. Each call checks that `abs(k) < radius`.
        """
        return kcore.Series(self, coefficient, radius)

    def normalized(self) -> "Kernel":
        """Return the kernel k(x, y) / sqrt(k(x, x) k(y, y)), which is 0 where that is 0 / 0. k must be PSD."""
        return kcore.Normalized(self)

    def centered_at(self, origin: Any) -> "Kernel":
        """Return the kernel k(x, y) - k(x, o) - k(o, y) + k(o, o), where o is the origin.

        This turns a CPD kernel into a PSD kernel with the same distances.

        Parameters
        ----------
        origin : one point
            A row of numbers, a table of one row, or an object of the kind that the kernel takes.
        """
        return kcore.CenteredAt(self, origin)


def _checked_width(n_features: int | None) -> int | None:
    if n_features is not None:
        check_number("n_features", n_features, _WIDTHS)
    return plain(n_features)
