"""The largest eigenvalues of k(X), and their vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from kcore._blas import one_pool, serial_blas
from kcore._bound import CheckedOperator
from kcore._kernel.parameters import FRACTION, check_count, check_number
from kcore._machine import require_memory, usable_memory
from kcore._matrix import eigen
from kcore._matrix.centering import center_square
from kcore._migrations import Versioned
from kcore._solvers import primal
from kcore._solvers.gram import Gram, refuse_overflow
from kcore._solvers.lanczos import RitzPairs, largest_pairs, multiplier
from kcore._solvers.preconditioners import Map
from kcore._warnings import warn
from kcore.kernels.base import Kernel

# A direct decomposition is quicker up to _FEW_ROWS rows, or when a fraction of _MANY_PAIRS or more is wanted.
# Below a fraction of _VERY_MANY_PAIRS, that is done only if memory is ample.
_FEW_ROWS, _MANY_PAIRS, _VERY_MANY_PAIRS = 200, 0.06, 0.2
_ROWS_TO_CENTER = 500  # up to which that is quick; it keeps a nearly constant kernel's rounding out of the products
_WORK_PER_ENTRY = 100  # of Lanczos' method, in operations that take as long as its products
_FOR_SMALL_VALUES = 1e-6  # the error that approximate products may leave in a pair, relative to its own eigenvalue
#: An eigenvalue under this fraction of the largest is rounding error.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Eigenpairs(Versioned):
    """The result of `eigenpairs`: the eigenvalues and eigenvectors, and a report on their convergence.

    Attributes
    ----------
    values : ndarray of shape (n,)
        The eigenvalues, largest first. A repeated eigenvalue is listed as often as it occurs.
    vectors : ndarray of shape (len(X), n)
        The eigenvectors as orthonormal columns, each with its largest entry positive.
    method : {"dense", "sparse", "operator"}
        How the matrix was held.
    iterations : int
        The number of matrix-vector products that Lanczos' method took, or 0 if the matrix was decomposed whole.
    residual : float
        The largest `|K v - value v|`, relative to the magnitude of the largest eigenvalue.
    converged : bool
        Whether all n were found, with a residual of at most `tol`, and no larger one was left out.
    """

    values: np.ndarray
    vectors: np.ndarray = field(repr=False)
    method: str
    iterations: int
    residual: float
    converged: bool


def eigenpairs(
    kernel: Kernel,
    X: Any,
    n: int,
    *,
    center: bool = False,
    method: str = "auto",
    tol: float = 1e-8,
    max_iterations: int = 1000,
    operator: LinearOperator | None = None,
    progress: bool = False,
) -> Eigenpairs:
    """Find the n largest eigenvalues of k(X) and their eigenvectors, whether or not the matrix fits in memory.

    The same call always returns the same vectors. It warns if they don't converge, if an eigenvalue is lost in the
    rounding errors of centring, or if the kernel is not known to be positive semi-definite.

    Parameters
    ----------
    kernel : Kernel
        The kernel k.
    X : any input of the kernel
        The rows whose Gram matrix is k(X).
    n : int
        The number of eigenpairs, at most len(X).
    center : bool
        Decompose ``center(k(X))`` instead, as kernel PCA does.
    method : {"auto", "dense", "sparse", "operator"}
        "dense" stores the whole matrix, "sparse" stores it as CSR, and "operator" does not store it.
    tol : float
        The relative residual to reach.
    max_iterations : int
        The maximum number of restarts of Lanczos' method. If they run out, only the pairs that converged are returned.
    operator : LinearOperator, optional
        An operator to use for the products with k(X), such as `kcore.dask.operator(k, X)` on a cluster.
    progress : bool
        Show progress bars. It needs tqdm.

    Returns
    -------
    Eigenpairs
        The eigenvalues and eigenvectors, and a report on their convergence.

    Examples
    --------
    >>> import kcore as kc
    >>> kc.eigenpairs(kc.Linear(), [[3], [4]], 1).vectors
    array([[0.6],
           [0.8]])
    """
    n, gram = check_count("n", n), Gram(kernel, X, will_be_centered=center)
    return eigenpairs_of_gram(gram, n, center, method, tol, max_iterations, operator, progress)[0]


def eigenpairs_of_gram(
    gram: Gram,
    n: int,
    center: bool,
    method: str,
    tol: float,
    max_iterations: int,
    operator: LinearOperator | None = None,
    progress: bool = False,
) -> tuple[Eigenpairs, np.ndarray]:
    """What `eigenpairs` returns, and the means of the matrix's rows if centring needed them."""
    check_number("tol", tol, FRACTION)
    tol, max_iterations, means = float(tol), check_count("max_iterations", max_iterations), np.zeros(0)
    if n > gram.n_rows:
        raise ValueError(f"X has {gram.n_rows} rows, so there are not {n} eigenpairs")
    features = gram.narrow_features(method) if center and operator is None else None
    is_primal = features is not None
    is_many = n >= (_MANY_PAIRS if 64 * gram.n_rows**2 < usable_memory() else _VERY_MANY_PAIRS) * gram.n_rows
    is_dense = is_primal or (method == "auto" and operator is None and is_many)
    gram.product_tol = lambda: tol / 100
    method = gram.choose("dense" if is_dense else method, operator)
    if n == gram.n_rows and method != "dense":
        raise ValueError(f'only method="dense" gives all {n} eigenpairs')
    if not (center and gram.guarantees.cpd):
        gram.warn_unless_psd("it may have negative eigenvalues, larger in size than those returned")

    is_whole = method == "dense" and (is_many or gram.n_rows <= _FEW_ROWS) and not is_primal
    n_vectors = 4 * gram.n_rows if is_whole else 3 * n
    require_memory(8 * gram.n_rows * n_vectors, f"Finding {n:,} eigenpairs of {gram.n_rows:,} rows", "Ask for fewer.")
    if features is not None:
        values, vectors, _, _, residual = primal.principal_components(features, n)
        return _reported(RitzPairs(values, vectors), n, method, residual, tol), means

    work = gram.n_rows**2 * (10 * gram.n_rows if is_whole else _WORK_PER_ENTRY)
    with one_pool(work, gram.bound.cost) if method == "dense" else serial_blas():
        matrix = gram.matrix(method, progress) if operator is None else operator
        multiply = multiplier(matrix)
        if center:
            means = multiply(np.full(gram.n_rows, 1 / gram.n_rows))
            refuse_overflow(np.isfinite(means).all())
            if is_whole or (method == "dense" and gram.n_rows <= _ROWS_TO_CENTER and _is_flat(matrix, means)):
                multiply = multiplier(matrix := center_square(matrix))
            else:
                multiply = _centered(multiply)
        if is_whole:
            whole = eigen.eigenpairs(matrix) if is_many else eigen.largest_eigenpairs(matrix, n)
            found, errors = RitzPairs(*whole), 0.0
        else:
            search = partial(largest_pairs, multiply, gram.n_rows, n, tol, max_iterations, progress)
            found, errors = _checked(search, matrix, tol) if isinstance(matrix, CheckedOperator) else (search(), 0)
        refuse_overflow(np.isfinite(found.values).all())
        order = np.argsort(-found.values, kind="stable")[:n]
        values, vectors = found.values[order], found.vectors[:, order]
        vectors *= primal.signs_of_peaks(vectors)
        residuals = multiply(vectors) - vectors * values

    size, noise = np.abs(found.values).max(initial=0) or 1.0, centering_noise(means)
    if size <= noise and gram.has_one_distinct_row():  # the centred matrix is 0, but for rounding
        values[:], residuals[:] = 0, 0
    residual = math.hypot(np.linalg.norm(residuals / size, axis=0).max(initial=0), 2 * errors / size)
    is_swamped = _warn_if_swamped(gram, values, noise, size)
    return _reported(found._replace(values=values, vectors=vectors), n, method, residual, tol, is_swamped), means


def _checked(search: Callable[[], RitzPairs], matrix: CheckedOperator, tol: float) -> tuple[RitzPairs, float]:
    """Search until exact rows show that the products' errors don't matter. Also returns the largest of those."""
    while True:
        found = search()
        if matrix.quick_cost() == math.inf or not len(found.values):
            return found, 0
        # One vector at a time, as the search had them: many at once might get the exact product.
        product = np.column_stack([matrix @ vector for vector in found.vectors.T])
        errors, sizes = matrix.measured(found.vectors, product).errors, np.abs(found.values)
        allowed = np.minimum(tol / 20 * sizes.max(), np.maximum(_FOR_SMALL_VALUES * sizes, 1e-15 * sizes.max()))
        if not (errors > allowed).any() or not matrix.tighten(errors, allowed):
            return found, float(errors.max())


def _is_flat(matrix: np.ndarray, means: np.ndarray) -> bool:
    """Whether centring cancels nearly all of the trace."""
    return not matrix.trace() - means.sum() > 0.1 * abs(means).sum()


def centering_noise(means: np.ndarray) -> float:
    """The most that an eigenvalue moves by the rounding errors that are left when centring cancels these means."""
    return float(np.abs(4 * np.finfo(float).eps * means).sum())


def _warn_if_swamped(gram: Gram, values: np.ndarray, noise: float, size: float) -> bool:
    swamped = np.flatnonzero(np.abs(values[: gram.n_rows - 1]) < 100 * noise)  # the last is 0 after any centring
    # A full spectrum is expected to end in rounding noise, so more of it is tolerated.
    tolerated = (NEGLIGIBLE if len(values) < gram.n_rows else 1e-8) * size
    if not len(swamped) or (noise <= tolerated and values.any()) or gram.has_one_distinct_row():
        return False
    warn(
        f"Centring leaves rounding errors of up to {noise:.2g} in the eigenvalues, which swamp those from number "
        f"{swamped[0] + 1} on: the kernel's values are nearly the same for all rows. Centre the data, "
        "use a narrower kernel, or ask for fewer components.",
        RuntimeWarning,
    )
    return True


def _reported(
    found: RitzPairs, n: int, method: str, residual: float, tol: float, is_explained: bool = False
) -> Eigenpairs:
    if len(found.values) < n:
        problem = f"it found {len(found.values)} of {n}. Raise max_iterations or tol."
    elif not found.is_complete:
        problem = "it could not rule out further copies of a repeated eigenvalue. Raise max_iterations or tol."
    elif not residual <= tol:
        problem = f"rounding errors keep the relative residual at {residual:.2g}, above {tol:.2g}. Raise tol."
    else:
        problem = ""
    if problem and not (is_explained and found.is_complete):
        warn(f"eigenpairs did not converge: {problem}", RuntimeWarning)
    return Eigenpairs(found.values, found.vectors, method, found.n_products, residual, not problem)


def _centered(multiply: Map) -> Map:
    def apply(vectors: np.ndarray) -> np.ndarray:
        product = multiply(vectors - np.add.reduce(vectors) / len(vectors))
        return product - np.add.reduce(product) / len(product)

    return apply
