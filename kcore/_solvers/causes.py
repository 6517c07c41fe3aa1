"""Why a system was not solved, and what would help."""

import numpy as np

from kcore._run import pairs
from kcore._solvers.gram import NOT_FINITE, Gram
from kcore._solvers.iterative import ConjugateGradients

_ROUNDING = 1e-13  # a relative residual below this is as good as float64 allows


def cause_of_failure(
    gram: Gram, ridges: np.ndarray, targets: np.ndarray, residual: float, method: str, run: ConjugateGradients | None
) -> str:
    """A clause that follows "since", and a sentence of advice. `run` is None if the matrix was factored."""
    if residual < _ROUNDING:
        return "float64 allows no less. Raise tol."
    if run is not None and run.saw_overflow:
        return NOT_FINITE
    matrix = gram.matrix("operator") if run is None else run.matrix
    if not ridges.all() and (rows := _conflict(matrix, ridges, targets)):
        return (
            f"rows {rows[0]} and {rows[1]} of X are duplicates to this kernel, which makes the matrix singular, and "
            "their targets differ. Merge such rows, or raise the ridge."
        )
    if run is not None and run.saw_negative_curvature and not gram.is_psd:
        return 'conjugate gradients found the matrix not positive definite. Raise the ridge, or use method="dense".'

    peak = float(np.abs(pairs.diagonal(gram.plan)).max())
    noise = gram.n_rows * np.finfo(float).eps * peak
    if run is not None and run.iterations >= run.most and not 0 < ridges.min() < noise:
        count = "1 iteration was" if run.iterations == 1 else f"{run.iterations} iterations were"
        otherwise = "" if ridges.all() else ", or else the matrix is singular"
        rank = "" if method == "sparse" else ", the rank"
        return f"{count} too few{otherwise}. Raise the ridge{rank} or max_iterations."
    if gram.is_psd and ridges.all():
        return (
            f"the kernel's values reach {peak:.2g}, and beside their rounding errors a ridge of {ridges.min():.2g} "
            "leaves the matrix nearly singular. Raise the ridge or tol; or, if the values are large, centre and scale "
            "the data."
        )
    return "the matrix is singular or nearly so. Raise the ridge."


def _conflict(matrix: np.ndarray, ridges: np.ndarray, targets: np.ndarray) -> list[int]:
    """Two equal rows of the system whose targets differ, if there are any. Equal rows give equal random products."""
    vectors = np.random.default_rng(0).standard_normal((len(ridges), 4))
    products = matrix @ vectors + ridges[:, None] * vectors
    order = np.argsort(products[:, 0], kind="stable")
    products = products[order]
    are_equal = np.abs(np.diff(products, axis=0)).max(axis=1) <= 1e-12 * np.abs(products[1:]).max(axis=1)
    conflicts = are_equal & np.diff(targets[order], axis=0).any(axis=1)
    return sorted(order[np.argmax(conflicts) :][:2].tolist()) if conflicts.any() else []
