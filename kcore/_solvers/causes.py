"""Why a system was not solved, and what would help."""

import numpy as np

from kcore._sinks import pairs
from kcore._solvers.gram import Gram
from kcore._solvers.iterative import ConjugateGradients

_ENOUGH_TO_JUDGE = 50  # iterations; the residual often rises during the first ones


def cause_of_failure(gram: Gram, ridges: np.ndarray, tol: float, method: str, run: ConjugateGradients | None) -> str:
    """A clause that follows "since", and a sentence of advice. `run` is None if the matrix was factored."""
    if run is not None and run.saw_overflow:
        return "some kernel values are not finite. Scale the data, or lower the kernel's degree or scale."
    if not ridges.all() and (rows := _equal_rows(gram.matrix("operator") if run is None else run.matrix, ridges)):
        return (
            f"rows {rows[0]} and {rows[1]} of X are duplicates to this kernel, which makes the matrix singular. "
            "Merge such rows, or raise the ridge."
        )
    if run is not None and run.saw_negative_curvature and not gram.is_psd:
        return (
            'the matrix is not positive definite, as conjugate gradients need. Raise the ridge, or use method="dense".'
        )
    if run is not None and run.iterations >= run.most and _was_still_falling(run.history):
        rank = "" if method == "sparse" else ", the rank"
        return f"{run.iterations} iterations were too few. Raise the ridge{rank} or max_iterations."
    peak = float(np.abs(pairs.diagonal(gram.plan)).max())
    if gram.is_psd and 0 < ridges.min() * tol < gram.n_rows * np.finfo(float).eps * peak:
        return (
            f"the kernel's values reach {peak:.2g}, and beside their rounding errors a ridge of {ridges.min():.2g} "
            "leaves the matrix nearly singular. Centre and scale the data, or raise the ridge or tol."
        )
    stalled = "" if run is None else f", and the last of {run.iterations} iterations gained nothing"
    return f"the matrix is singular or nearly so{stalled}. Raise the ridge."


def _was_still_falling(history: list[float]) -> bool:
    half = len(history) // 2
    return len(history) < _ENOUGH_TO_JUDGE or min(history[half:]) < 0.99 * min(history[:half])


def _equal_rows(matrix: np.ndarray, ridges: np.ndarray) -> list[int]:
    """Two equal rows of the system, if it has any. They give the same products with random vectors."""
    vectors = np.random.default_rng(0).standard_normal((len(ridges), 4))
    products = matrix @ vectors + ridges[:, None] * vectors
    order = np.argsort(products[:, 0], kind="stable")
    products = products[order]
    are_equal = np.abs(np.diff(products, axis=0)).max(axis=1) <= 1e-12 * np.abs(products[1:]).max(axis=1)
    return sorted(order[np.argmax(are_equal) :][:2].tolist()) if are_equal.any() else []
