"""A sparse factor of the inverse of a Gram matrix."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from kcore._bound import BoundKernel, Search
from kcore._core.combinations import write_factor_rows
from kcore._kernel.parameters import check_count
from kcore._machine import require_memory
from kcore._migrations import Versioned
from kcore._solvers.arguments import read_ridge, read_targets
from kcore._solvers.gaussian_process.covariance import Covariance, Undefined
from kcore._solvers.gaussian_process.ordering import Neighborhoods
from kcore._solvers.gram import check_kernel
from kcore._solvers.linalg import divide
from kcore._threads import get_num_threads
from kcore.kernels.base import Kernel

#: The memory that each neighbour takes while a factor is built.
BYTES_PER_ENTRY = 24


@dataclass(frozen=True, eq=False)
class Factor(Versioned):
    """The result of `factor`: the inverse of `K = k(X) + ridge I` is approximately ``matrix @ matrix.T``.

    Attributes
    ----------
    matrix : scipy.sparse.csc_array of shape (len(X), len(X))
        The sparse factor. Its rows and columns are in the order of X. Column i has entries for row i and for that row's
        neighbours.
    order : ndarray of shape (len(X),)
        A permutation of the rows in which each row's neighbours come before it, so ``matrix[order][:, order]`` is upper
        triangular.
    logdet : float
        The log-determinant of the approximation to K.
    """

    matrix: sparse.csc_array = field(repr=False)
    order: np.ndarray = field(repr=False)
    logdet: float

    def solve(self, y: Any) -> np.ndarray:
        """Approximate `K^-1 y`, for y of shape (len(X),) or (len(X), n_targets).

        To solve to a given tolerance, use `kcore.solve`.
        """
        return self.matrix @ (self.matrix.T @ read_targets(y, len(self.order)))

    def sample(self, n: int, *, seed: Any = 0) -> np.ndarray:
        """Draw n samples from the normal distribution with mean 0 and the approximation to K as its covariance.

        The result has shape (len(X), n). `seed` is an integer, a `numpy.random.Generator` or None.
        """
        shape = len(self.order), check_count("n", n)
        require_memory(24 * shape[0] * shape[1], f"Drawing {n:,} samples of {shape[0]:,} rows", "Draw fewer at a time.")
        return unwhitened(self.matrix.T, self.order, np.random.default_rng(seed).standard_normal(shape[::-1]).T)


def unwhitened(root: sparse.csr_array, order: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The columns whose standardised residuals are the noise, which is in the order. It overwrites that."""
    draws = np.empty(noise.shape)
    draws[order] = spsolve_triangular(root[order][:, order], noise, lower=True, overwrite_A=True, overwrite_b=True)
    return draws


def factor(kernel: Kernel, X: Any, *, ridge: Any = 0, neighbors: int = 30) -> Factor:
    """Compute a sparse matrix U such that `U U'` approximates the inverse of `k(X) + ridge I`.

    This is Vecchia's approximation, whose memory is linear in the number of rows. The rows are put in order from coarse
    to fine, and each is conditioned on the nearest of the rows before it, by the kernel's own distance. With len(X) - 1
    neighbours it is exact.

    Parameters
    ----------
    kernel : Kernel
        It must be positive semi-definite. Any `White` part is included in the matrix.
    X : any input of the kernel
        The rows whose Gram matrix is k(X).
    ridge : float, or array of shape (len(X),)
        The non-negative amount to add to the diagonal. Repeated rows need a ridge, or a `White` part.
    neighbors : int
        The number of earlier rows that each row is conditioned on.

    Returns
    -------
    Factor
        The matrix U, the order and the log-determinant, with methods to solve and to sample.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the matrix is found not to be positive definite. The message names the row.

    Examples
    --------
    >>> import kcore as kc
    >>> found = kc.factor(kc.Linear(), [[1], [2]], ridge=1)
    >>> found.solve([6, 12]), round(float(np.exp(found.logdet)), 12)
    (array([1., 2.]), 6.0)
    """
    check_kernel(kernel)
    neighbors, bound = check_count("neighbors", neighbors), BoundKernel.of(kernel, X).in_float64()
    if (n_rows := bound.paired().shape[0]) == 0:
        raise ValueError("X has no rows")
    covariance = Covariance(bound, read_ridge(ridge, n_rows))
    try:
        return factor_of(covariance, neighbors, covariance.search)
    except Undefined as failure:
        raise failure.error("ridge") from None


def factor_of(covariance: Covariance, count: int, search: Search) -> Factor:
    n_rows = len(covariance.variances())
    count = min(count, n_rows - 1)
    require_memory(
        BYTES_PER_ENTRY * n_rows * count,
        f"A factor of {n_rows:,} rows with {count:,} neighbours",
        "Use fewer neighbours.",
    )
    neighborhoods = Neighborhoods.of(search, count)
    root, logdet = inverse_root(covariance, neighborhoods, np.empty((n_rows, 0)))
    root.eliminate_zeros()
    return Factor(root.T, neighborhoods.order, logdet)


def inverse_root(
    covariance: Covariance, neighborhoods: Neighborhoods, features: np.ndarray
) -> tuple[sparse.csr_array, float]:
    """The transpose of U, and the log-determinant, for what these features leave of the covariance.

    That transpose gives the standardised residuals.
    """
    (_, head, bands), own = neighborhoods, features[neighborhoods.head]
    n_rows, width = len(features), len(head)
    kind = np.int32 if n_rows * width < 2**31 else np.int64
    values, indices = np.zeros((n_rows, width)), np.zeros((n_rows, width), kind)
    matrix = covariance.square(head)[0]
    if own.size:
        matrix -= np.einsum("ir,jr->ij", own, own)
    root = divide(np.eye(width), covariance.cholesky(matrix, head))
    values[head], indices[head] = root[:, np.argsort(head)], np.sort(head)
    logdet = -2 * np.log(root.diagonal()).sum()
    for band in bands:
        for rows, neighbors, found in covariance.conditionals(band, features[:, :0], True, features):
            write_factor_rows(rows, neighbors, found.weights[:, 0], found.variances, indices, values, get_num_threads)
            logdet += np.log(found.variances).sum()
    starts = np.arange(0, values.size + 1, width, dtype=kind)
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), (n_rows, n_rows)), float(logdet)
