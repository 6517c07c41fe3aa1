"""The equations (K + S) c + P b = d and P' c = 0, for a diagonal S of smoothing and the monomials P."""

import itertools
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from kcore._bound import BoundKernel, allocate
from kcore._core.polynomials import monomials
from kcore._lazy import lazy
from kcore._solvers.gram import NOT_FINITE, diagonal_noise
from kcore.kernels.base import Kernel

#: A fit has converged once its residual is at most this fraction of what the polynomial alone leaves of the values.
TOL = 1e-6
ROUNDING = 2.0**-53
_FAR = 30  # times the distance from the middle within which most sites lie
SINGULAR = "Singular matrix. The kernel can't tell some points apart. Raise `smoothing`, or make the kernel narrower."


@lru_cache(32)
def powers_of(n_dims: int, degree: int) -> np.ndarray:
    """A row of exponents for each monomial, in rising degree."""
    products = (each for n in range(degree + 1) for each in itertools.combinations_with_replacement(range(n_dims), n))
    rows = [np.bincount(np.array(each, int), minlength=n_dims) for each in products]
    powers = np.array(rows, np.int64).reshape(len(rows), n_dims)
    powers.flags.writeable = False
    return powers


class Span:
    """An orthonormal basis Q of some independent columns, which are Q R."""

    def __init__(self, columns: np.ndarray) -> None:
        self.basis, self.triangle = columns, np.empty((0, 0))
        if columns.shape[1]:
            packed, reflectors, *_ = lapack.dgeqrf(columns)
            self.basis, self.triangle = lapack.dorgqr(packed, reflectors)[0], packed[: columns.shape[1]]

    def removed_from(self, vectors: np.ndarray) -> np.ndarray:
        parts = self.basis.dot(self.basis.T.dot(vectors))
        return np.subtract(vectors, parts, parts)

    def rank(self, offset: float) -> int:
        """Of columns whose entries are at most 1, and were rounded at this distance from 0. The first is all ones."""
        pivots, rounding = self.triangle.diagonal().tolist(), 2 * ROUNDING * max(1, offset)
        return sum(abs(each) > 30 * rounding * abs(pivots[0]) for each in pivots)

    def coefficients(self, vectors: np.ndarray) -> np.ndarray:
        """By least squares."""
        inner = self.basis.T.dot(vectors)
        return blas.dtrsm(1, self.triangle, inner) if inner.size else inner


class CannotIterate(Exception):
    """Its message gives the reason."""


class Fit(NamedTuple):
    coefficients: np.ndarray
    trend: np.ndarray
    #: The largest among the columns, relative as TOL is.
    residual: float
    #: The tolerance at which products with these coefficients were accurate enough, or 0 after a dense solve.
    product_tol: float = 0
    #: Whether rounding is what limits it, so that a dense solve would do little better.
    is_at_floor: bool = False
    #: If only some sites have coefficients, those.
    rows: np.ndarray | None = None


class System:
    """`sites` are the distinct points as the kernel reads them, and `coordinates` the same between -1 and 1.

    In each column of `values`, the largest size is about 1.
    """

    def __init__(
        self,
        kernel: Kernel,
        sites: np.ndarray,
        coordinates: np.ndarray,
        powers: np.ndarray,
        values: np.ndarray,
        smoothing: np.ndarray,
    ) -> None:
        self.kernel, self.sites, self.coordinates, self.powers = kernel, sites, coordinates, powers
        self.values, self.smoothing, self.monomials = values, smoothing, monomials(coordinates, powers)
        self.span = Span(self.monomials)
        self.detrended = self.span.removed_from(values)
        #: What residuals are measured against. The floor is for values that are a polynomial, but for rounding.
        self.sizes = np.maximum(lengths(self.detrended), 1e-8 * len(values) ** 0.5)

    @lazy
    def bound(self) -> BoundKernel:
        return BoundKernel.of(self.kernel, self.sites).in_float64()

    def among(self, rows: np.ndarray) -> "System":
        own = self.values[rows], self.smoothing[rows]
        return System(self.kernel, self.sites[rows], self.coordinates[rows], self.powers, *own)

    def matrix(self, rows: np.ndarray | None = None) -> np.ndarray:
        """K, or the part of it among these sites."""
        sites = self.sites if rows is None else self.sites[rows]
        if (matrix := BoundKernel.quick(self.kernel, sites, None)) is None:
            bound = self.bound if rows is None else self.bound.take(rows, rows)
            if not bound.fill(matrix := allocate((len(sites),) * 2, sites.dtype)):
                raise ValueError(NOT_FINITE)
        return matrix

    @lazy
    def noiseless(self) -> BoundKernel:
        return self.bound.without_noise()

    @lazy
    def diagonal(self) -> np.ndarray:
        return self.bound.paired().diagonal(warns=False) + self.smoothing

    @lazy
    def noise(self) -> np.ndarray:
        return self.smoothing + diagonal_noise(self.bound)

    @lazy
    def is_far(self) -> np.ndarray:
        """Which sites lie far out from most. Their rounding errors dwarf the others', and a projection spreads them."""
        distances = np.abs(self.coordinates)
        usual = np.quantile(distances, 0.75, axis=0)
        return (distances > _FAR * np.where(usual > 0, usual, 1)).any(axis=1)

    def check_rank(self, offset: float) -> None:
        """The coordinates were this far from 0, in their units, and so were rounded."""
        if (rank := self.span.rank(offset)) == len(self.powers):
            return
        if self.is_far.any() and len(near := self.coordinates[~self.is_far]) >= len(self.powers):
            radii = np.abs(near).max(axis=0).clip(min=1e-300)
            if Span(monomials(near / radii, self.powers)).rank(offset / radii.min()) == len(self.powers):
                return
        raise np.linalg.LinAlgError(
            f"Singular matrix. The matrix of monomials evaluated at the data point coordinates does not have full "
            f"column rank ({rank}/{len(self.powers)}): the points lie on a line, a plane or a curve that leaves a "
            f"polynomial of degree {self.powers[-1].sum()} undetermined. Drop a coordinate that the others "
            "determine, or use a lower degree, as kernel='linear' does."
        )

    @np.errstate(all="ignore")
    def fit_with(
        self, coefficients: np.ndarray, product: np.ndarray, peak: float, trend: np.ndarray | None = None
    ) -> Fit:
        """`product` is with K, whose largest entry is about the peak. By default the trend is that of least squares."""
        rest = self.values - product
        if np.count_nonzero(self.smoothing):
            rest -= self.smoothing[:, None] * coefficients
        trend = self.span.coefficients(rest) if trend is None else trend
        rest -= self.monomials.dot(trend)
        # Another evaluation rounds otherwise. At a far site, the trend can absorb this one's errors.
        errors = np.maximum(lengths(rest), ROUNDING * peak * lengths(coefficients))
        residual = float(np.maximum.reduce(errors / self.sizes))
        return Fit(np.ascontiguousarray(coefficients), trend, residual if residual == residual else np.inf)

    @lazy
    def anchors(self) -> np.ndarray:
        """As many sites as there are monomials, which determine a polynomial well."""
        return lapack.dgeqp3(self.monomials.T)[1][: len(self.powers)] - 1 if len(self.powers) else np.empty(0, int)


def lengths(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(columns.T, columns.T) if columns.shape[1] < 4 else np.einsum("ij,ij->j", columns, columns))


def with_anchors(neighbors: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Each row's nearest neighbour, the anchors, and its other neighbours. -1s at the end stand for repeats."""
    lists = np.hstack([neighbors[:, :1], np.broadcast_to(anchors, (len(neighbors), len(anchors))), neighbors[:, 1:]])
    is_repeat = np.isin(lists, anchors)
    is_repeat[:, 1 : 1 + len(anchors)] = False
    lists[is_repeat] = -1
    return np.take_along_axis(lists, np.argsort(lists < 0, axis=1, kind="stable"), axis=1)
