"""Interpolation of scattered data, as in `scipy.interpolate`."""

import math
from types import GenericAlias
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import FEW_VALUES, Among, BoundKernel, Reference, Search, borrowing, bound_against, spot_values_of
from kcore._chunks import row_slices
from kcore._core.polynomials import monomials, spread_of, standardized
from kcore._lazy import lazy
from kcore._migrations import Versioned
from kcore._solvers.gram import diagonal_noise, fitted_copy
from kcore._solvers.interpolation.copies import merged
from kcore._solvers.interpolation.local import LocalFits
from kcore._solvers.interpolation.solve import solve, warn_of_residual
from kcore._solvers.interpolation.sums import MANY_PAIRS, kernel_sums, shells_of
from kcore._solvers.interpolation.system import System, powers_of
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.kernels.bases import RadialBasis
from kcore.kernels.radial import Power
from kcore.scipy._arrays import as_array, check_finite, real_array


class _Basis(NamedTuple):
    kernel: Kernel
    #: The least degree of a polynomial with which every system has one solution.
    min_degree: int
    #: If scaling the distances only multiplies the function, the power of that factor; and otherwise 0.
    order: int


_BASES = {
    name: _Basis(RadialBasis(name), min_degree, order)
    for name, min_degree, order in [
        *[("linear", 0, 1), ("thin_plate_spline", 1, 2), ("cubic", 1, 3), ("quintic", 2, 5), ("multiquadric", 0, 0)],
        *[("inverse_multiquadric", -1, 0), ("inverse_quadratic", -1, 0), ("gaussian", -1, 0)],
    ]
}
_EUCLIDEAN = Power()


class RBFInterpolator(Versioned):
    """Interpolate scattered data by radial basis functions, as `scipy.interpolate.RBFInterpolator` does.

    The interpolant is a sum of kernels, one at each point, plus a polynomial. Large problems in up to three dimensions
    are solved iteratively, in linear memory. Every fit checks its residual, and warns if that is above 1e-6 of the
    values' variation about the polynomial.

    Parameters
    ----------
    y : array of shape (n_points, n_dims)
        The points' coordinates. They are copied.
    d : array of shape (n_points, ...)
        The values at the points, which may be complex.
    neighbors : int, optional
        Fit each query to just this many of its nearest points. The default is one fit to all points.
    smoothing : float, or array of shape (n_points,)
        With 0 the interpolant passes through the values. As this grows, it tends to the polynomial of least squares.
    kernel : str or Kernel
        One of "linear", "thin_plate_spline", "cubic", "quintic", "multiquadric", "inverse_multiquadric",
        "inverse_quadratic" and "gaussian"; or a kcore kernel on the coordinates.
    epsilon : float, optional
        The factor on the distances. The last four names need it, and a kcore kernel has its own scale instead.
    degree : int, optional
        The polynomial's degree, or -1 for none. The default is 2 for "quintic", 1 for "thin_plate_spline" and "cubic",
        and otherwise 0.

    Raises
    ------
    numpy.linalg.LinAlgError
        If one point has two values and no smoothing, or the points leave the polynomial undetermined; or if iteration
        fails and the dense matrix doesn't fit in memory.

    Examples
    --------
    >>> surface = RBFInterpolator([[0, 0], [1, 0], [0, 1], [1, 1]], [0, 1, 1, 4])
    >>> surface([[0.5, 0.5], [1, 1]]).round(12)
    array([1.5, 4. ])
    """

    __class_getitem__: Any = classmethod(GenericAlias)
    kernel: Any
    neighbors: Any
    _CACHES = "_system", "_reference", "_search"

    def __init__(
        self,
        y: Any,
        d: Any,
        neighbors: Any = None,
        smoothing: Any = 0.0,
        kernel: str | Kernel = "thin_plate_spline",
        epsilon: float | None = None,
        degree: int | None = None,
    ) -> None:
        self._read_data(y, d, smoothing)
        self._read_kernel(kernel, epsilon, degree)
        self.neighbors = None if neighbors is None else int(min(neighbors, len(self.y)))
        if self.neighbors is not None and self.neighbors < 1:
            raise ValueError(f"`neighbors` must be at least 1, not {neighbors!r}.")
        self._find_sites()
        self._check_polynomial()
        self._coefficients: Any = None
        if self.d.size and (self.neighbors is None or self.neighbors >= len(self._sites)):
            self._solve()
        self._spot_values = None
        if isinstance(self.kernel, Kernel):
            self._spot_values = spot_values_of(borrowing(self.kernel, "y", self._sites))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in self._CACHES}

    def __call__(self, x: Any) -> np.ndarray:
        """Evaluate the interpolant at the rows of x, in an array of shape (len(x), ...). A row with a NaN gets NaN."""
        x = real_array("`x`", x).astype(np.float64, order="C", copy=False)
        if x.ndim != 2:
            raise ValueError("`x` must be a 2-dimensional array.")
        if x.shape[1] != self.y.shape[1]:
            raise ValueError(f"Expected the second axis of `x` to have length {self.y.shape[1]}.")
        if (values := self._at_few(x)) is None:
            values = np.full((len(x), self.d.shape[1]), np.nan)
            rows: Any = slice(None) if (is_finite := np.isfinite(x)).all() else is_finite.all(axis=1)
            if len(known := x[rows]) and self.d.size:
                values[rows] = (self._locally if self._coefficients is None else self._globally)(known)
        values *= self._units
        return values.view(self.d_dtype).reshape(len(x), *self.d_shape)

    # The fit.

    def _read_data(self, y: Any, d: Any, smoothing: Any) -> None:
        self.y, d = check_finite("y", np.array(real_array("`y`", y), np.float64, order="C")), as_array("`d`", d)
        if self.y.ndim != 2:
            raise ValueError("`y` must be a 2-dimensional array.")
        if not self.y.size:
            raise ValueError(f"`y` must have at least one point and one coordinate, not shape {self.y.shape}.")
        if d.shape[:1] != (n_points := len(self.y),):
            raise ValueError(f"Expected the first axis of `d` to have length {n_points}.")
        self.d_shape, self.d_dtype = d.shape[1:], np.complex128 if d.dtype.kind == "c" else np.float64
        # A complex column is two real ones side by side.
        self.d = np.array(check_finite("d", d), self.d_dtype, order="C").reshape(n_points, -1).view(np.float64)
        if not isinstance(smoothing, float | int):
            smoothing = real_array("`smoothing`", smoothing)
        if getattr(smoothing, "shape", ()) not in ((), (n_points,)):
            raise ValueError(f"Expected `smoothing` to be a scalar or have shape ({n_points},).")
        self.smoothing = np.full(n_points, smoothing, np.float64)
        if np.count_nonzero(self.smoothing) and not 0 <= self.smoothing.min() <= self.smoothing.max() < math.inf:
            raise ValueError("`smoothing` must be finite, and not negative.")

    def _read_kernel(self, kernel: Any, epsilon: float | None, degree: int | None) -> None:
        if isinstance(kernel, Kernel):
            if epsilon is not None:
                raise ValueError(f"`epsilon` has no effect on {kernel!r}, which holds its own scale.")
            self.kernel, min_degree = fitted_copy(kernel, self.y), -1
        elif isinstance(kernel, str) and kernel.lower() in _BASES:
            self.kernel = kernel.lower()
            _, min_degree, order = _BASES[self.kernel]
            if epsilon is None and not order:
                raise ValueError(f"`epsilon` must be specified if `kernel` is {kernel!r}.")
        else:
            raise ValueError(f"`kernel` must be one of {list(_BASES)}, or a kcore kernel, not {kernel!r}.")
        self.epsilon = 1.0 if epsilon is None else float(epsilon)
        if not 0 < abs(self.epsilon) < math.inf:
            raise ValueError(f"`epsilon` must be finite and not 0, not {epsilon!r}.")
        self._degree = max(min_degree, 0) if degree is None else int(degree)
        if self._degree < -1:
            raise ValueError("`degree` must be at least -1.")
        if -1 < self._degree < min_degree:
            warn(
                f"`degree` should not be below {min_degree} except -1 when `kernel` is {kernel!r}. The equations may "
                "then have no solution, and smoothing may act oddly."
            )

    def _find_sites(self) -> None:
        """The distinct points, their values and their smoothing, in units in which nothing overflows."""
        self._middle, radii = spread_of(self.y)
        self._radii, length, smoothing = radii + (radii == 0), 1 / abs(self.epsilon), self.smoothing
        order = _BASES[self.kernel].order if isinstance(self.kernel, str) else 0
        # Scaling also adds a multiple of r^2 to the thin plate, which only a linear polynomial cancels.
        if order and (order != 2 or self._degree >= 1):
            length = 2 * math.hypot(*radii.tolist()) or 1.0
            if np.count_nonzero(smoothing):
                mantissa, exponent = math.frexp(length * abs(self.epsilon))
                with np.errstate(over="ignore"):
                    smoothing = np.ldexp(smoothing / mantissa**order, -exponent * order).clip(max=1e99)
        self._lengths = np.array([length] * len(radii))
        self._units = np.maximum(np.maximum.reduce(self.d, initial=1e-300), -np.minimum.reduce(self.d))
        self._points, self._values, self._smoothing = self.y, self.d / self._units, smoothing
        self._sites = self._for_kernel(self.y)
        if isinstance(self.kernel, Kernel) and diagonal_noise(BoundKernel.of(self.kernel, self.y)).all():
            return  # which tells equal points apart
        keeps_noisy = self.neighbors is not None and self.neighbors < len(self.y)  # they count as neighbours
        if (found := merged(self._sites, self._values, smoothing, keeps_noisy)) is not None:
            rows, self._values, self._smoothing = found
            self._points, self._sites = self.y[rows], self._sites[rows]

    def _check_polynomial(self) -> None:
        n_sites, n_dims = self._sites.shape
        if (n_terms := math.comb(n_dims + self._degree, n_dims)) > min(n_sites, self.neighbors or n_sites):
            count = f"`y` has {n_sites} distinct" if n_terms > n_sites else f"`neighbors` is {self.neighbors}"
            raise ValueError(
                f"At least {n_terms} data points are required when `degree` is {self._degree} and the number of "
                f"dimensions is {n_dims}, but {count}."
            )
        self._system.check_rank(max(map(abs, (self._middle / self._radii).tolist())))

    def _solve(self) -> None:
        system = self._system
        fit = solve(system, self._search_among_sites)
        self._coefficients, self._trend, self._product_tol = fit.coefficients, fit.trend, fit.product_tol
        self._errors = max(2 * fit.residual, 1e-9) / math.sqrt(len(self._sites)) * system.sizes
        if fit.rows is not None:
            self._sites, self._coefficients = self._sites[fit.rows], fit.coefficients[fit.rows]
        del self._system, self._values, self._smoothing, self._points

    def _search_among_sites(self) -> Search:
        """By the kernel's own distance if it has one, which knows of any anisotropy."""
        bound = self._system.bound
        return bound.nearby() if bound.guarantees.cpd else BoundKernel.of(_EUCLIDEAN, self._sites).search()

    @property
    def powers(self) -> np.ndarray:
        """A row for each monomial of the polynomial, with its exponent of each coordinate."""
        return powers_of(self.y.shape[1], self._degree)

    @property
    def _kernel(self) -> Kernel:
        return _BASES[self.kernel].kernel if isinstance(self.kernel, str) else self.kernel

    def _for_kernel(self, points: np.ndarray) -> np.ndarray:
        return standardized(points, self._middle, self._lengths) if isinstance(self.kernel, str) else points

    def _for_polynomial(self, points: np.ndarray) -> np.ndarray:
        return standardized(points, self._middle, self._radii)

    @lazy
    def _system(self) -> System:
        polynomial = self._for_polynomial(self._points), self.powers
        return System(self._kernel, self._sites, *polynomial, self._values, self._smoothing)

    # Queries.

    @lazy
    def _reference(self) -> Reference:
        return borrowing(self._kernel, "y", self._sites, self._spot_values)

    @lazy
    def _search(self) -> Reference:
        return borrowing(_EUCLIDEAN, "y", self._sites)

    def _trend_at(self, x: np.ndarray) -> np.ndarray:
        return monomials(self._for_polynomial(x), self.powers).dot(self._trend)

    def _at_few(self, x: np.ndarray) -> np.ndarray | None:
        """The values of a global fit, if the kernel's are few and finite, and it has no function to check."""
        if self._coefficients is None or self._spot_values is not None or len(x) * len(self._sites) > FEW_VALUES:
            return None
        matrix = BoundKernel.quick(self._kernel, self._for_kernel(x), self._sites)
        return None if matrix is None else matrix.dot(self._coefficients) + self._trend_at(x)

    def _against_sites(self, queries: np.ndarray) -> BoundKernel:
        if isinstance(self.kernel, str):  # whose graph is then compiled once for all interpolants
            return BoundKernel.of(self._kernel, queries, self._sites)
        return bound_against(self._reference, queries).in_float64()

    def _globally(self, x: np.ndarray) -> np.ndarray:
        values, queries = self._trend_at(x), self._for_kernel(x)
        is_large = len(x) * len(self._sites) >= MANY_PAIRS
        for rows in shells_of(x, self._middle, self._radii.max()) if is_large else [slice(None)]:
            bound = self._against_sites(queries[rows])
            values[rows] += kernel_sums(bound, self._coefficients, self._errors, self._product_tol)
        return values

    def _nearest(self, queries: np.ndarray) -> np.ndarray:
        if len(queries) * self.neighbors < FEW_VALUES:
            return self._search.nearest(queries, neighbors=self.neighbors).indices
        return bound_against(self._search, queries).search().nearest(self.neighbors, Among())

    def _locally(self, x: np.ndarray) -> np.ndarray:
        values, residual, n_undetermined = np.empty((len(x), self.d.shape[1])), 0.0, 0
        for rows in row_slices(len(x), self.neighbors, 1 << 23):
            queries = self._for_kernel(x[rows])
            between = bound_against(self._reference, queries).in_float64()
            fits = LocalFits(self._system, between, self._for_polynomial(x[rows]), self._nearest(queries))
            values[rows], residual = fits.values, max(residual, fits.residual)
            n_undetermined += len(fits.undetermined)
        warn_of_residual(residual)
        if n_undetermined:
            warn(
                f"The neighbours of {n_undetermined:,} of the {len(x):,} queries lie on a line or a plane, so a few "
                "distant points set the slope across it. Raise `neighbors`, or leave it out for a far better fit."
            )
        return values
