"""Why a system was not solved, and what would help."""

import numpy as np

from kcore._solvers.gram import NOT_FINITE, Gram
from kcore._solvers.iterative import ConjugateGradients

_ROUNDING = 1e-13  # a relative residual below this is as good as float64 allows


def cause_of_failure(
    gram: Gram,
    ridges: np.ndarray,
    conflict: tuple[int, int] | None,
    residual: float,
    method: str,
    run: ConjugateGradients | None,
) -> str:
    """Explain the failure, as a clause to follow "since" and a sentence of advice.

    `conflict` holds two equal rows whose different targets prevent a solution, if there are any. `run` is None if the
    matrix was factored.
    """
    if residual < _ROUNDING:
        return "float64 allows no less. Raise tol."
    if run is not None and run.saw_overflow:
        return NOT_FINITE
    if conflict is not None:
        return (
            f"rows {conflict[0]} and {conflict[1]} of X are duplicates to this kernel, which makes the matrix "
            "singular, and their targets differ. Such rows are fitted to the mean of their targets. Merge them, or "
            "raise the ridge."
        )
    if run is not None and run.saw_negative_curvature and not gram.is_psd:
        return 'conjugate gradients found the matrix not positive definite. Raise the ridge, or use method="dense".'

    peak = float(np.abs(gram.bound.diagonal()).max())
    noise = gram.n_rows * np.finfo(float).eps * peak
    if run is not None and run.iterations >= run.max_iterations and not 0 < ridges.min() < noise:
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
