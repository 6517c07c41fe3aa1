"""Solving the equations by conjugate gradients, on the vectors that cancel the polynomials, in linear memory."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from kcore._blas import serial_blas
from kcore._bound import MIN_TOL, CheckedOperator, RealOperator, Search
from kcore._prepare.support import sample_indices
from kcore._solvers.gaussian_process.ordering import maxmin_order
from kcore._solvers.interpolation.dense import solve_dense
from kcore._solvers.interpolation.lagrange import Lagrange
from kcore._solvers.interpolation.landmarks import Landmarks
from kcore._solvers.interpolation.system import ROUNDING, TOL, CannotIterate, Fit, System, lengths
from kcore._solvers.iterative import ConjugateGradients
from kcore._solvers.linalg import Map

_USUAL_PRODUCTS, _PATIENCE, _MAX_ITERATIONS = 20, 200, 400
#: If landmarks leave a condition number up to the first figure they go first, and up to the second they go second.
_GOOD_CONDITION, _FAIR_CONDITION = 30, 1000
#: A product's error was at most this times its tolerance, the kernel's peak, the root of the number of sites, and the
#: vector's length.
_ERROR_FACTOR = 0.1
#: A fit that stalls is of use up to this residual. If rounding is the cause, a dense solve would do little better.
_USABLE, _USABLE_AT_FLOOR = 1e-4, 0.01
_HOPELESS = 0.02  # of the values: the part that lies in differences below the products' least error
_CORRECTION = 3e-4  # the factor by which a pass with rough products lowers the residual
_SUBSET = 4000
_MAX_PRODUCT_COST = 2e10  # nanoseconds, for 100,000 sites


class _Projected(RealOperator):
    """K + S, followed by the removal of the polynomials."""

    def __init__(self, system: System, tol: float) -> None:
        super().__init__(np.dtype(np.float64), system.bound.shape)
        self.system, self.kernel = system, CheckedOperator(system.bound, tol, _USUAL_PRODUCTS)
        self._latest = np.empty(0), np.empty(0)
        cost = min(self.kernel.quick_cost(), system.bound.cost * system.bound.density)
        if cost > _MAX_PRODUCT_COST * (1 + self.shape[0] / 1e5):
            raise CannotIterate("each iteration would have to visit most pairs of points")

    def _multiply(self, factor: np.ndarray, transposed: bool) -> np.ndarray:
        return self.system.span.removed_from(self._by_kernel(factor) + self.system.smoothing[:, None] * factor)

    def _by_kernel(self, factor: np.ndarray) -> np.ndarray:
        """The solver's last product is with its solution, which the check needs too."""
        if not np.array_equal(factor, self._latest[0]):
            self._latest = factor.copy(), self.kernel @ factor
        return self._latest[1]

    def fit_with(self, solution: np.ndarray, peak: float) -> tuple[Fit, float]:
        """For targets of unit length. The residual allows for the error that exact rows show.

        The second result is that error, or that of rounding if it is larger.
        """
        product, sizes = self._by_kernel(solution), self.system.sizes
        error = float(self.kernel.measured(solution, product).errors.max())
        fit = self.system.fit_with(solution * sizes, product * sizes, peak)
        fit = fit._replace(residual=math.hypot(fit.residual, error), product_tol=self.kernel.tol)
        return fit, max(error, ROUNDING * peak * lengths(solution).max())


@serial_blas()
def solve_iteratively(system: System, search: Search) -> Fit:
    """Raises CannotIterate, unless the fit converges, or nearly so."""
    order = maxmin_order(search)
    order = np.append(system.anchors, order[~np.isin(order, system.anchors)])
    iteration = _Iteration(system, search, order)
    ways: list[Callable[[], Fit]] = [iteration.by_lagrange, iteration.on_subset]
    if (noise := np.median(system.noise)) > 0:
        landmarks = Landmarks(system, order)
        if (condition := 1 + landmarks.left_out / noise) <= _FAIR_CONDITION:
            ways.insert(0 if condition <= _GOOD_CONDITION else 1, partial(iteration.by_landmarks, landmarks))
    failures = []
    for way in ways:
        try:
            return way()
        except CannotIterate as failure:
            failures.append(str(failure))  # the exception would keep a preconditioner's memory
    raise CannotIterate(failures[0])


class _Iteration:
    def __init__(self, system: System, search: Search, order: np.ndarray) -> None:
        self.system, self.search, self.order = system, search, order
        self.targets, (n_sites, n_dims) = system.detrended / system.sizes, system.coordinates.shape
        sample = np.append(sample_indices(n_sites, 256, seed=0), system.anchors)
        sizes, is_near = np.abs(system.noiseless.take(sample, sample).dense()), ~system.is_far[sample]
        #: The kernel's largest value, and that among most sites. The products' errors follow the second.
        self.peak, self.usual_peak = float(sizes.max()), float(sizes[np.ix_(is_near, is_near)].max(initial=0)) or 1.0
        # On few sites, the digits that a dense solve would give are cheap.
        self.aim = 1e-9 if n_sites * n_dims**2 <= 100_000 else TOL / 2

    def by_lagrange(self) -> Fit:
        lagrange = Lagrange(self.system, self.search, self.order, MIN_TOL * self.usual_peak)
        place = len(self.order) // 1000
        return self._run(lagrange, np.partition(lagrange.variances, place)[place])

    def by_landmarks(self, landmarks: Landmarks) -> Fit:
        if (preconditioner := landmarks.preconditioner()) is None:
            raise CannotIterate("the smoothing is too small beside the kernel's values")
        return self._run(preconditioner, np.median(self.system.noise) / math.sqrt(len(self.order)))

    def on_subset(self) -> Fit:
        """Under a very smooth kernel, the interpolant of smooth values at the coarse sites may fit all the others."""
        system, rows = self.system, self.order[: min(_SUBSET, len(self.order) // 2)]
        try:
            coarse = solve_dense(system.among(rows))
        except np.linalg.LinAlgError as error:
            raise CannotIterate(str(error)) from None
        coefficients = np.zeros(self.targets.shape)
        coefficients[rows] = coarse.coefficients
        product = system.bound.take(slice(None), rows).matmul(coarse.coefficients, is_by_pairs=True)
        if not (fit := system.fit_with(coefficients, product, self.peak)).residual <= _USABLE:
            raise CannotIterate("the coarse points don't predict the others")
        return fit._replace(rows=rows)

    def _run(self, preconditioner: Map, max_error: float) -> Fit:
        """An error near `max_error` in the kernel's values could make the matrix indefinite."""
        # The preconditioner's own solution is about as long as the true one.
        amplification = self.usual_peak * max(lengths(preconditioner(self.targets)).max(), 1e-300)
        if MIN_TOL * amplification > _HOPELESS:
            raise CannotIterate("the values differ too much between points that the kernel can hardly tell apart")
        tol = self.aim / 2 / (_ERROR_FACTOR * amplification * math.sqrt(len(self.order)))
        max_tol = min(max_error / 10 / self.usual_peak, 1e-5)
        matrix = rough = _Projected(self.system, tol := min(tol, max_tol))
        # In three dimensions each digit makes products dearer by half. So rough ones solve for corrections.
        if self.system.coordinates.shape[1] == 3 and (rough_tol := min(tol / _CORRECTION, max_tol)) > 30 * tol:
            rough = _Projected(self.system, rough_tol)
        solution, rest, iterations, before = np.zeros(self.targets.shape), self.targets, 0, 1.0
        while True:
            aim = self.aim if rough is matrix else max(self.aim, _CORRECTION * before)
            solver = ConjugateGradients(rough, np.zeros(len(rest)), preconditioner, rest, aim, _MAX_ITERATIONS)
            solver.run(False, _PATIENCE)
            solution, iterations = solution + solver.best.solution, iterations + solver.iterations
            fit, error = matrix.fit_with(solution, self.peak)
            is_at_floor = error > fit.residual / 3
            if fit.residual <= (TOL if rough is matrix or is_at_floor else 2 * self.aim):
                break
            if rough is not matrix and not is_at_floor:
                rough = rough if fit.residual < before / 10 else matrix
            elif matrix.kernel.tol > MIN_TOL and (is_at_floor or solver.saw_negative_curvature):
                tol = matrix.kernel.tol * min(0.03, TOL / 10 / max(error, 1e-300))
                matrix = rough = _Projected(self.system, tol)
            else:
                break
            rest, before = self.targets - matrix @ solution, fit.residual
        if not fit.residual <= (_USABLE_AT_FLOOR if is_at_floor else _USABLE):
            raise CannotIterate(f"the relative residual was still {fit.residual:.1g} after {iterations} iterations")
        return fit._replace(is_at_floor=is_at_floor)
