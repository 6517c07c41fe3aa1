"""A mean that is linear in some columns, estimated by generalised least squares."""

import itertools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from kcore._kernel.parts import parts_of
from kcore._kernel.units import PartInputs
from kcore._machine import require_memory
from kcore._prepare.columns import on_labels
from kcore._prepare.sample import Sample
from kcore._solvers.gaussian_process.drift import Drift, drifts_of
from kcore._solvers.primal import centered
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.sphere import OnSphere

_MIN_SPREAD = 1e-7  # of the scaled columns along an axis, relative to the largest; less may be float32's rounding

#: The columns of the latitude and longitude of an `on_sphere`, and the middle of its longitudes or None.
Sphere = tuple[int, int, float | None]


class Basis(NamedTuple):
    """The trend's columns: ones, and any of X along axes that make them orthogonal with variance 1."""

    kind: str | None
    center: np.ndarray
    #: A column of X that is constant, or follows from the others, adds none.
    axes: np.ndarray
    spheres: tuple[Sphere, ...]
    #: The names of X's columns, if it was a table. Without them, a table is read in the training rows' order.
    labels: list[Hashable] | None
    #: If it is linear in only some columns, the fields of each one's `Drift`.
    drifts: tuple[tuple[Any, ...], ...]

    @classmethod
    def of(cls, trend: Any, kernel: Kernel, sample: Sample, as_given: Sample | None = None) -> "Basis":
        """`as_given` is X with its names and types, if the sample has lost those."""
        drifts: tuple[tuple[Any, ...], ...] = ()
        if not isinstance(trend, str | None):
            drifts = tuple(map(tuple, named := drifts_of(trend, as_given or sample)))
            trend = "linear" if any(each.width for each in named) else "constant"
        if trend != "linear":
            return cls(trend, np.empty(0), np.empty((0, 0)), (), None, ())
        numbers = _numbers_in(sample, drifts)
        spheres = _spheres_of(kernel, sample, numbers)
        deviations, center = centered(_as_places(numbers, spheres))
        peaks = np.abs(deviations).max(axis=0)
        scales = np.divide(1, peaks, out=np.zeros(len(peaks)), where=peaks > 4 * np.finfo(float).eps * np.abs(center))
        _, spreads, directions = np.linalg.svd(np.linalg.qr(deviations * scales, mode="r"), full_matrices=False)
        kept = spreads > _MIN_SPREAD * spreads.max(initial=0)
        axes = scales[:, None] * directions[kept].T * (np.sqrt(len(deviations)) / spreads[kept])
        return cls("linear", center, axes, spheres, sample.labels, drifts)

    def at(self, sample: Sample, training_labels: list[Hashable] | None = None) -> np.ndarray:
        ones = np.ones((len(sample), 0 if self.kind is None else 1))
        if self.kind != "linear":
            return ones
        numbers = _numbers_in(self._ordered(sample, training_labels), self.drifts)
        return np.hstack([ones, (_as_places(numbers, self.spheres) - self.center) @ self.axes])

    def _ordered(self, sample: Sample, training_labels: list[Hashable] | None) -> Sample:
        labels = self.labels or training_labels
        return sample.ordered_as(labels, "the training data") if labels and not self.drifts else sample

    def pulled_back(self, in_basis: np.ndarray, sample: Sample, training_labels: list[Hashable] | None) -> Any:
        """A gradient in the basis at these rows, as one in their columns. A column of categories gets 0."""
        if self.kind != "linear":
            return 0.0
        ordered, in_numbers = self._ordered(sample, training_labels), in_basis[:, 1:] @ self.axes.T
        for latitude, longitude, middle in reversed(self.spheres):
            if middle is None:
                degrees = _numbers_in(ordered, self.drifts)[:, [latitude, longitude]].T
                (cos_lat, cos_lon), (sin_lat, sin_lon) = special.cosdg(degrees), special.sindg(degrees)
                (z, x, y), in_numbers = np.radians(in_numbers[:, [latitude, longitude, -1]].T), in_numbers[:, :-1]
                in_numbers[:, latitude] = z * cos_lat - sin_lat * (x * cos_lon + y * sin_lon)
                in_numbers[:, longitude] = cos_lat * (y * cos_lon - x * sin_lon)
        if not self.drifts:
            return in_numbers if ordered is sample else on_labels(in_numbers, ordered.labels or (), sample.labels or ())
        found, first = np.zeros((len(sample), sample.width or 0)), 0
        for drift in itertools.starmap(Drift, self.drifts):
            if drift.unit and (place := drift.place_in(sample)) is not None:
                found[:, place] = in_numbers[:, first]
            first += drift.width
        return found

    def in_columns(self, coefficients: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The intercept and the slopes in the columns of X, for a trend plus a shift."""
        slopes = self.axes @ coefficients[1:]
        return np.vstack([coefficients[:1] + shift - self.center @ slopes, slopes])


def _numbers_in(sample: Sample, drifts: tuple[tuple[Any, ...], ...]) -> np.ndarray:
    if drifts:
        return np.hstack([Drift(*each).at(sample) for each in drifts], dtype=np.float64)
    try:
        points = sample.points()
    except (TypeError, ValueError) as error:
        raise ValueError(
            'trend="linear" needs all the columns of X to be numbers, with none missing. For a trend in some, or in '
            "categories, give a list of those columns as the trend."
        ) from error
    require_memory(32 * math.prod(points.values.shape), "A linear trend in all the columns", 'Use trend="constant".')
    return points.dense().astype(np.float64, copy=False)


def _spheres_of(kernel: Kernel, sample: Sample, numbers: np.ndarray) -> tuple[Sphere, ...]:
    """Longitudes have a middle if they lie within half of the globe."""
    spheres = {}
    if parts := [part for part in parts_of(kernel) if isinstance(part, OnSphere)]:
        inputs = PartInputs(kernel, sample)
        for degrees in (inputs.sample(part).points().dense() for part in parts if inputs.has(part)):
            latitude, longitude = (np.flatnonzero((numbers == own[:, None]).all(axis=0)) for own in degrees.T)
            if len(latitude) and len(longitude):
                east = _unwrapped(degrees, degrees[np.abs(degrees[:, 0]).argmin(), 1])
                middle = float(east.min() + east.max()) / 2 if np.ptp(east) < 180 else None
                spheres[longitude[-1]] = int(latitude[0]), int(longitude[-1]), middle
    return tuple(spheres.values())


def _unwrapped(degrees: np.ndarray, middle: float) -> np.ndarray:
    """One longitude for each place: the one nearest to the middle."""
    latitudes, longitudes = degrees.T
    return np.where(np.abs(latitudes) == 90, middle, longitudes - 360 * np.floor((longitudes - middle) / 360 + 0.5))


def _as_places(numbers: np.ndarray, spheres: tuple[Sphere, ...]) -> np.ndarray:
    """No plane in degrees goes round the globe, so there the columns are z and x in space, with y after the others."""
    for latitude, longitude, middle in spheres:
        numbers, degrees = numbers.copy(), numbers[:, [latitude, longitude]]
        if middle is not None:
            numbers[:, longitude] = _unwrapped(degrees, middle)
        else:
            (cos_lat, cos_lon), (sin_lat, sin_lon) = special.cosdg(degrees.T), special.sindg(degrees.T)
            numbers[:, latitude], numbers[:, longitude] = sin_lat, cos_lat * cos_lon
            numbers = np.column_stack([numbers, cos_lat * sin_lon])
    return numbers


class Observations(NamedTuple):
    #: The targets minus the basis times `coefficients`, followed by the basis.
    columns: np.ndarray
    #: A row for each column of the basis, and a column for each target.
    coefficients: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, basis: np.ndarray, coefficients: np.ndarray | None = None) -> "Observations":
        """By default the ordinary least-squares fit is taken out, so that later sums of squares don't cancel."""
        if coefficients is None:
            coefficients = basis.T @ targets / len(basis)
        return cls(np.ascontiguousarray(np.hstack([targets - basis @ coefficients, basis])), coefficients)

    @property
    def n_targets(self) -> int:
        return self.coefficients.shape[1]

    @property
    def basis(self) -> np.ndarray:
        return self.columns[:, self.n_targets :]

    def about(self, trend: "Estimate") -> "Observations":
        return Observations(
            np.ascontiguousarray(np.hstack([trend.residuals(self.columns), self.basis])), trend.coefficients
        )


class Estimate(NamedTuple):
    coefficients: np.ndarray
    #: The covariance of one target's coefficients.
    covariance: np.ndarray
    #: The coefficients minus those in `Observations`.
    change: np.ndarray

    @classmethod
    def of(cls, observations: Observations, products: np.ndarray) -> "Estimate":
        """`products` is the basis times K^-1 times all the columns."""
        if not len(products):
            return cls(observations.coefficients, products[:, :0], observations.coefficients)
        with_targets, with_basis = np.hsplit(products, [observations.n_targets])
        covariance = linalg.pinvh(with_basis, check_finite=False)
        change = covariance @ with_targets
        return cls(observations.coefficients + change, covariance, change)

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """Given a linear map of the observations' columns, return the same map of the targets minus this trend."""
        n_terms, n_targets = self.change.shape
        return columns[:, :n_targets] - columns[:, n_targets:] @ self.change if n_terms else columns
