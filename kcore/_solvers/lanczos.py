"""The largest eigenpairs of a symmetric operator, each repeated one as often as it occurs."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator

from kcore._matrix.eigen import seeded_eigsh
from kcore._progress import progress_bar
from kcore._solvers.gram import refuse_overflow
from kcore._solvers.linalg import applied
from kcore._solvers.preconditioners import Map

_FEW_VECTORS = 4  # for more, BLAS's copy of the matrix pays


class RitzPairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    n_products: int = 0
    #: Whether it is known that no larger eigenvalue was passed over.
    is_complete: bool = True


def multiplier(matrix: Any) -> Map:
    """Of a symmetric array it reads half, with the BLAS that ARPACK uses. NumPy's has threads that would compete."""
    if type(matrix) is not np.ndarray:
        return partial(applied, matrix)

    def multiply(vectors: np.ndarray) -> np.ndarray:
        if vectors.ndim == 1:
            return blas.dsymv(1.0, matrix.T, vectors)
        if vectors.shape[1] > _FEW_VECTORS:
            return blas.dsymm(1.0, matrix.T, vectors)
        return np.array(list(map(multiply, vectors.T))).reshape(vectors.shape[::-1]).T

    return multiply


def largest_pairs(multiply: Map, n_rows: int, n: int, tol: float, max_restarts: int, progress: bool) -> RitzPairs:
    """One run of Lanczos' method sees a single direction of each eigenspace, except by the luck of rounding.

    So further runs, from new starts, look for the largest eigenvalue orthogonal to the first n - 1 vectors.
    As long as that exceeds the nth eigenvalue, it replaces the nth pair.
    """
    n_products, rng = 0, np.random.default_rng(0)
    n_vectors = max(2 * n + 1, 20)  # of the Krylov basis, as SciPy has it

    def scaled(vector: np.ndarray) -> np.ndarray:
        nonlocal n_products
        n_products += 1
        advance(1)
        return multiply(vector) / scale

    start = rng.standard_normal(n_rows)
    scale = np.abs(multiply(start)).max()  # ARPACK's tolerance is partly absolute, so it gets a matrix of modest size
    refuse_overflow(np.isfinite(scale))
    if scale == 0:  # ARPACK fails on a zero matrix
        return RitzPairs(np.zeros(n), np.eye(n_rows, n), 1)
    with progress_bar(progress, None, "products") as advance:
        values, vectors = _arpack(scaled, start, n, n_vectors, tol / 2, max_restarts)
        is_complete = len(values) == n == 1
        while len(values) == n and not is_complete:
            order = np.argsort(-values, kind="stable")
            values, vectors, peak = values[order], vectors[:, order], np.abs(values).max()
            # The shift lifts the nth eigenvalue clear of 0, where the first n - 1 now are.
            shift, basis = 2 * abs(values[-1]) + 1e-5 * peak, np.asfortranarray(vectors[:, :-1])
            start = _orthogonalized(rng.standard_normal(n_rows), basis)
            top, vector = _arpack(_deflated(scaled, basis, shift), start, 1, min(n_vectors, 64), tol / 6, max_restarts)
            if not len(top):
                break
            is_complete = bool(top[0] - shift <= values[-1] + tol * shift / 2 + 1e-14 * peak)
            if not is_complete:
                values[-1], vectors[:, -1] = top[0] - shift, vector[:, 0]
    return RitzPairs(scale * values, vectors, n_products, is_complete)


def _orthogonalized(vector: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return vector - basis @ (basis.T @ vector)


def _deflated(apply: Map, basis: np.ndarray, shift: float) -> Map:
    def deflated(vector: np.ndarray) -> np.ndarray:
        vector = _orthogonalized(vector, basis)
        return _orthogonalized(apply(vector) + shift * vector, basis)

    return deflated


def _arpack(
    apply: Map, start: np.ndarray, n: int, n_vectors: int, tol: float, max_restarts: int
) -> tuple[np.ndarray, np.ndarray]:
    """The n largest pairs that one run of ARPACK finds, or those of them that converged."""
    n_rows = len(start)
    operator, n_vectors = LinearOperator((n_rows, n_rows), apply, dtype=float), min(n_vectors, n_rows)
    try:
        return seeded_eigsh(operator, n, which="LA", v0=start, ncv=n_vectors, tol=tol, maxiter=max_restarts)
    except ArpackNoConvergence as some:
        return some.eigenvalues, some.eigenvectors.reshape(n_rows, -1)
    except ArpackError:  # with few distinct eigenvalues it can run out of shifts; more vectors give it some
        if n_vectors == n_rows:
            raise
        return _arpack(apply, start, n, 2 * n_vectors, tol, max_restarts)
