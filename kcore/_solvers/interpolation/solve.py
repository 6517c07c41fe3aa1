"""Chooses how to solve the equations, and says so if they weren't solved."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgWarning

from kcore._bound import Search
from kcore._machine import require_memory, usable_memory
from kcore._solvers.interpolation.dense import rather, solve_dense
from kcore._solvers.interpolation.iterative import solve_iteratively
from kcore._solvers.interpolation.system import TOL, CannotIterate, Fit, System
from kcore._warnings import warn

MAX_DENSE_SITES = 3000
#: Up to this many sites, a dense solve takes seconds, and is worth a try for another digit or two.
_QUICK_DENSE_SITES = 12_000
_MAX_DIMS = 3


def solve(system: System, search: Callable[[], Search]) -> Fit:
    warn_of_residual((fit := _best_fit(system, search)).residual)
    return fit


def _best_fit(system: System, search: Callable[[], Search]) -> Fit:
    (n_sites, n_dims), n_columns = system.coordinates.shape, system.values.shape[1]
    n_bytes = 8 * (n_sites + len(system.powers)) ** 2
    has_room = 1.3 * n_bytes < usable_memory()
    # One factorisation serves all columns, but each column takes its own iterations.
    if n_dims > _MAX_DIMS or (has_room and n_sites <= MAX_DENSE_SITES * max(1, n_columns**0.5 / 3)):
        what = f"Interpolating {n_sites:,} points in {n_dims} dimensions"
        require_memory(n_bytes, what, "Pass `neighbors` for local fits, or use kcore.sklearn.KernelRidge.")
        return solve_dense(system)
    try:
        fit = solve_iteratively(system, search())
    except CannotIterate as failure:
        if not has_room:
            raise np.linalg.LinAlgError(
                f"Iteration can't fit these {n_sites:,} points: {failure}. Their dense matrix of {n_bytes / 1e9:,.1f} "
                "GB doesn't fit in memory. Raise `smoothing`, pass `neighbors` for local fits, or use a rougher "
                "kernel, such as 'linear'."
            ) from None
    else:
        if fit.residual <= TOL or not has_room or (fit.is_at_floor and n_sites > _QUICK_DENSE_SITES):
            return fit
        return rather(solve_dense(system), None if system.is_far.any() else fit)
    return solve_dense(system)


def warn_of_residual(residual: float) -> None:
    if not residual <= TOL:
        warn(
            f"The interpolant misses its equations by a relative {residual:.1g}, since they are ill-conditioned: some "
            "points are too close together, beside the extent of all, for so smooth a kernel. Raise `smoothing` or "
            "`epsilon`, drop any stray points, or use a rougher kernel, such as 'linear'.",
            LinAlgWarning,
        )
