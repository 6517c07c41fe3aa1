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
from kcore._solvers import costs, primal
from kcore._solvers.gram import Gram, refuse_overflow
from kcore._solvers.lanczos import Limits, RitzPairs, largest_pairs, multiplier
from kcore._solvers.linalg import Map
from kcore._warnings import warn
from kcore.kernels.base import Kernel

_MOST_BY_LANCZOS = 0.2  # as a fraction of all pairs; with more, its basis would be as large as the matrix
_ROWS_TO_CENTER = 500  # up to which that is quick; it keeps a nearly constant kernel's rounding out of the products
_FOR_SMALL_VALUES = 1e-6  # the error that may be left in a pair, relative to its own eigenvalue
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
        The number of vectors that Lanczos' method multiplied by the matrix, or 0 if the matrix was decomposed whole.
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
    method = method_to_decompose(gram, n, "dense" if features else method, tol, operator)
    if n == gram.n_rows and method != "dense":
        raise ValueError(f'only method="dense" gives all {n} eigenpairs')
    if not (center and gram.guarantees.cpd):
        gram.warn_unless_psd("it may have negative eigenvalues, larger in size than those returned")

    is_whole = method == "dense" and not features and _is_whole_quicker(gram.n_rows, n)
    n_vectors = 4 * gram.n_rows if is_whole else 3 * n
    require_memory(8 * gram.n_rows * n_vectors, f"Finding {n:,} eigenpairs of {gram.n_rows:,} rows", "Ask for fewer.")
    if features is not None:
        values, vectors, _, _, residual = primal.principal_components(features, n)
        return _reported(RitzPairs(values, vectors, n), n, method, residual, tol), means

    with one_pool(10 * gram.n_rows**3, gram.bound.cost) if is_whole else serial_blas():
        matrix = gram.matrix(method, progress) if operator is None else operator
        multiply = multiplier(matrix)
        if center:
            means = multiply(np.full((gram.n_rows, 1), 1 / gram.n_rows))[:, 0]
            refuse_overflow(np.isfinite(means).all())
            if is_whole or (method == "dense" and gram.n_rows <= _ROWS_TO_CENTER and _is_flat(matrix, means)):
                multiply = multiplier(matrix := center_square(matrix))
            else:
                multiply = _centered(multiply)
        if is_whole:
            found, errors = RitzPairs(*_decomposed(matrix, n), n), 0.0
        else:
            limits = Limits(partial(_allowed_errors, tol / 2), max_iterations)
            search = partial(largest_pairs, multiply, gram.costs.product(method), gram.n_rows, n, limits, progress)
            found, errors = _checked(search, matrix, tol) if isinstance(matrix, CheckedOperator) else (search(), 0)
        refuse_overflow(np.isfinite(found.values).all())
        order = np.argsort(-found.values, kind="stable")[: found.n_converged]
        values, vectors = found.values[order], found.vectors[:, order]
        vectors *= primal.signs_of_peaks(vectors)
        residuals = multiply(vectors) - vectors * values

    size, noise = np.abs(found.values).max(initial=0) or 1.0, centering_noise(means)
    if size <= noise and gram.has_one_distinct_row():  # the centred matrix is 0, but for rounding
        values[:], residuals[:] = 0, 0
    residual = math.hypot(np.linalg.norm(residuals / size, axis=0).max(initial=0), 2 * errors / size)
    is_swamped = _warn_if_swamped(gram, values, noise, size)
    return _reported(found._replace(values=values, vectors=vectors), n, method, residual, tol, is_swamped), means


def method_to_decompose(gram: Gram, n: int, method: str, tol: float, operator: LinearOperator | None = None) -> str:
    gram.product_tol = lambda: tol / 100
    if method == "auto" and operator is None and n >= _MOST_BY_LANCZOS * gram.n_rows:
        return "dense"
    return gram.choose(method, operator, partial(gram.costs.eigenpairs, n_pairs=n))


def _is_whole_quicker(n_rows: int, n: int) -> bool:
    """Whether to decompose a stored matrix, rather than to iterate on it. That takes four times its memory."""
    is_quicker = costs.decomposition(n_rows, n) < costs.lanczos(costs.symmetric_product(n_rows), n_rows, n)
    return n >= _MOST_BY_LANCZOS * n_rows or (is_quicker and 64 * n_rows**2 < usable_memory())


def largest_of_stored(matrix: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The n largest eigenpairs of a symmetric array, largest first."""
    if not _is_whole_quicker(len(matrix), n):
        cost = costs.symmetric_product(len(matrix))
        limits = Limits(partial(_allowed_errors, 1e-10), 1000, costs.decomposition(len(matrix), n) / 2)
        if (found := largest_pairs(multiplier(matrix), cost, len(matrix), n, limits)).n_converged == n:
            return found.values, found.vectors
    values, vectors = _decomposed(matrix, n)
    return values[::-1][:n], vectors[:, ::-1][:, :n]


def _decomposed(matrix: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """At least the n largest eigenpairs of a stored matrix, ascending."""
    is_few = costs.decomposition(len(matrix), n) < costs.decomposition(len(matrix), len(matrix))
    return eigen.largest_eigenpairs(matrix, n) if is_few else eigen.eigenpairs(matrix)


def _allowed_errors(tol: float, values: np.ndarray) -> np.ndarray:
    sizes = np.abs(values)
    return np.minimum(tol * sizes.max(), np.maximum(_FOR_SMALL_VALUES * sizes, 1e-15 * sizes.max()))


def _checked(search: Callable[[], RitzPairs], matrix: CheckedOperator, tol: float) -> tuple[RitzPairs, float]:
    """Search until exact rows show that the products' errors don't matter. Also returns the largest of those."""
    while True:
        found = search()
        if matrix.quick_cost() == math.inf or found.n_converged < len(found.values):
            return found, 0
        # One vector at a time, since many at once might get the exact product.
        product = np.column_stack([matrix @ vector for vector in found.vectors.T])
        errors, allowed = matrix.measured(found.vectors, product).errors, _allowed_errors(tol / 20, found.values)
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
    elif not residual <= tol:
        problem = f"rounding errors keep the relative residual at {residual:.2g}, above {tol:.2g}. Raise tol."
    else:
        problem = ""
    if problem and not is_explained:
        warn(f"eigenpairs did not converge: {problem}", RuntimeWarning)
    return Eigenpairs(found.values, found.vectors, method, found.n_products, residual, not problem)


def _centered(multiply: Map) -> Map:
    def apply(vectors: np.ndarray) -> np.ndarray:
        product = multiply(vectors - np.add.reduce(vectors) / len(vectors))
        return product - np.add.reduce(product) / len(product)

    return apply
