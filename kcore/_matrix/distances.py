"""From distances to kernels and coordinates: classical scaling."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from kcore._kernel.parameters import check_count
from kcore._matrix.centering import center_rows, center_square, column_means
from kcore._matrix.checks import MatrixCheck, check
from kcore._matrix.eigen import eigenpairs
from kcore._matrix.reading import MatrixArgument, read, read_rows, symmetrized
from kcore._matrix.tolerances import entry_error, noise_floor
from kcore._migrations import Versioned
from kcore._prepare.numbers import InputName


def is_euclidean(D: Any, *, tol: float | None = None) -> MatrixCheck:
    """Check whether D holds the Euclidean distances between some set of points.

    That is the case exactly if `-J (D * D) J / 2` is positive semi-definite, where `J = I - 11'/n`.

    Parameters
    ----------
    D : dense matrix of shape (n, n)
        Distances, not squared: symmetric, non-negative and zero on the diagonal.
    tol : float, optional
        How far below zero an eigenvalue may lie. The default is that of `check_psd` for the matrix `D * D / 2`.

    Returns
    -------
    MatrixCheck
        The result of `check_cpd(-(D * D) / 2)`, which is true or false in a condition.

    Examples
    --------
    A hub at distance 1 from three leaves that are 2 apart is metric, but not Euclidean:

    >>> import kcore as kc
    >>> kc.is_euclidean([[0, 1, 1, 1], [1, 0, 2, 2], [1, 2, 0, 2], [1, 2, 2, 0]])
    <MatrixCheck False: min_eigenvalue = -0.25, tolerance = 4.5e-12>
    """
    return check(_read_square(D, "D"), tol, zero_sum=True)


def from_distances(D: Any, *, origin: int | None = None, train: Any = None) -> np.ndarray:
    """Convert distances to a kernel matrix that has those distances in feature space.

    The kernel is `k(x, y) = (d(x, o)^2 + d(y, o)^2 - d(x, y)^2) / 2` for an origin o. It is positive semi-definite
    exactly if D is Euclidean.

    Parameters
    ----------
    D : dense matrix of shape (n, n), or (m, n) with `train`
        Distances, not squared, among n points. With `train`, the distances from m new points to the training points.
    origin : int, optional
        The position of the training point that serves as o. The default is the centroid, which gives
        `-J (D * D) J / 2` with `J = I - 11'/n`.
    train : dense matrix of shape (n, n), optional
        The distances among the training points.

    Returns
    -------
    ndarray
        The kernel matrix, with the shape of `D`.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.from_distances([[0, 4], [4, 0]])  # the points -2 and 2
    array([[ 4., -4.],
           [-4.,  4.]])
    """
    if train is None:
        known = new = _read_square(D, "D")
    else:
        known = _read_square(train, "train")
        new = _half_squares(read_rows(D, "D", width=len(known.values), columns=known.columns))

    if origin is not None:
        n = len(known.values)
        check_count("origin", origin, minimum=-n)
        if origin >= n:
            raise ValueError(f"origin must be the position of one of the {n} points, got {origin}.")
        K = new.values - np.add.outer(new.values[:, origin], known.values[origin])
    elif train is None:
        K = center_square(known.values)
    else:
        K = center_rows(new.values, column_means(known.values))
    return K.astype(np.result_type(new.dtype, known.dtype), copy=False)


@dataclass(frozen=True, eq=False)
class Embedding(Versioned):
    """The coordinates that `embed` finds for a distance matrix D.

    Attributes
    ----------
    points : ndarray of shape (n, n_components)
        The coordinates, centred, with the axes in order of decreasing variance.
    eigenvalues : ndarray of shape (n,)
        All eigenvalues of `-J (D * D) J / 2`, in descending order. The negative ones measure how far D is from being
        Euclidean.
    """

    points: np.ndarray
    eigenvalues: np.ndarray
    _projection: np.ndarray = field(repr=False)
    _means: np.ndarray = field(repr=False)
    _columns: tuple | None = field(repr=False)

    def place(self, D: Any) -> np.ndarray:
        """Find coordinates for new points from their distances to the embedded points.

        Each row d of D gives `x = -L^(-1/2) U' (d * d - s) / 2`, where U and L are as in `embed` and s is the mean row
        of the squared training distances. A point outside the span of the embedding is projected onto it.

        Parameters
        ----------
        D : dense matrix of shape (m, n)
            Distances, not squared, from the new points to the embedded ones.

        Returns
        -------
        ndarray
            The coordinates, with one row per new point and one column per axis.
        """
        new = _half_squares(read_rows(D, "D", width=len(self.points), columns=self._columns))
        placed = center_rows(new.values, self._means) @ self._projection
        return placed.astype(np.result_type(new.dtype, self.points.dtype), copy=False)


def embed(D: Any, *, n_components: int | None = None) -> Embedding:
    """Find coordinates for points from their distances, by classical multidimensional scaling.

    With `J = I - 11'/n` and the eigendecomposition `-J (D * D) J / 2 = U L U'`, the coordinates are `U L^(1/2)` over
    the positive eigenvalues. They reproduce D if it is Euclidean, and otherwise approximate it.

    Parameters
    ----------
    D : dense matrix of shape (n, n)
        Distances, not squared: symmetric, non-negative and zero on the diagonal.
    n_components : int, optional
        The number of axes. The default is one for each eigenvalue that is positive by more than rounding error.
        Any further axes are filled with zeros.

    Returns
    -------
    Embedding
        The `points` and `eigenvalues`, and a method `place` for new points.

    Examples
    --------
    >>> import kcore as kc
    >>> line = kc.embed([[0, 1, 5], [1, 0, 4], [5, 4, 0]])
    >>> line.points
    array([[-2.],
           [-1.],
           [ 3.]])
    >>> line.place([[6, 5, 1]])
    array([[4.]])
    """
    if n_components is not None:
        check_count("n_components", n_components)
    matrix = _read_square(D, "D")
    values, vectors = eigenpairs(center_square(matrix.values))
    values, vectors = values[::-1], vectors[:, ::-1]

    rank = int(np.count_nonzero(values > noise_floor(matrix.values, matrix.dtype)))
    width = rank if n_components is None else int(n_components)
    rank = min(rank, width)
    axes, lengths = vectors[:, :rank], np.sqrt(values[:rank])
    if rank:
        # LAPACK's signs are arbitrary: make each axis's largest coordinate positive.
        axes = axes * np.sign(axes[abs(axes).argmax(axis=0), np.arange(rank)])
    padding = (0, 0), (0, width - rank)
    return Embedding(
        points=np.pad(axes * lengths, padding).astype(matrix.dtype),
        eigenvalues=values.astype(matrix.dtype),
        _projection=np.pad(axes / lengths, padding),
        _means=column_means(matrix.values),
        _columns=matrix.columns,
    )


def _read_square(D: Any, name: str) -> MatrixArgument:
    """-(D * D) / 2 for the distances within one sample."""
    # Symmetry and the diagonal are judged on the squares: a root magnifies rounding near zero.
    matrix = symmetrized(_half_squares(read(D, name)))
    A = matrix.values
    off = A.diagonal() < entry_error(matrix.dtype) * A.min(initial=0)
    if off.any():
        i = off.argmax()
        raise ValueError(
            f"{name} must be zero on its diagonal, but {name}[{i}, {i}] is {np.sqrt(-2 * A[i, i]):g}. "
            "It should hold distances, not similarities."
        )
    np.fill_diagonal(A, 0)
    return matrix


def _half_squares(matrix: MatrixArgument) -> MatrixArgument:
    """-(D * D) / 2 for the distances D."""
    D, name = matrix.values, matrix.name
    if sparse.issparse(D):
        raise TypeError(
            f"{name} is sparse, and an absent distance usually means far, not zero. "
            f"Pass all distances, or {name}.toarray() if the absent ones are zero."
        )
    if D.min(initial=0) < 0:
        row, column = divmod(int((D < 0).argmax()), D.shape[1])
        where = InputName(name, matrix.columns).at(row, column)
        raise ValueError(f"{name} has a negative distance at {where}. Clip it to 0 if it is rounding error.")
    largest = D.max(initial=0)
    if largest > 1e145 or 0 < largest < 1e-145:
        raise ValueError(f"The largest distance in {name}, {largest:g}, can't be squared safely. Rescale it.")
    return replace(matrix, values=D * D / -2)
