"""A kernel on latitudes and longitudes."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
from scipy import special

from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.pullbacks import pulled_back_by
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Number, source
from kcore._kernel.parametrized import CALL
from kcore._kernel.properties import Traits
from kcore._prepare.numbers import InputName
from kcore._prepare.points import Points
from kcore._prepare.sample import Sample
from kcore.kernels.base import EARTH_RADIUS, Kernel
from kcore.kernels.combinators.wrapper import InputWrapper

_LONGITUDE = re.compile("lon|lng")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class OnSphere(InputWrapper):
    """A kernel on latitudes and longitudes in degrees. Build it with `kernel.on_sphere(radius=radius)`.

    Parameters
    ----------
    kernel : Kernel
        The kernel to apply. It receives each location as a point in three dimensions, so its distances are chords.
    radius : float
        The radius of the sphere. The default is the Earth's, in kilometres.
    """

    radius = Number(POSITIVE, default=EARTH_RADIUS)
    _reads = "vectors"

    def _expression(self) -> tuple[str, int]:
        argument = "" if self.radius == EARTH_RADIUS else f"radius={source(self.radius)}"
        return f"{self.kernel._source(CALL)}.on_sphere({argument})", CALL

    def _parts_width(self, n_features: int | None) -> int:
        return 3

    def _traits(self, n_features: int | None) -> Traits:
        """The kernel is not stationary in degrees, since a degree of longitude is shorter near the poles."""
        return self.kernel._traits(3)._replace(is_stationary=False, is_radial=False)

    def _fit(self, inputs: Inputs) -> None:
        Kernel._fit(self, inputs)
        super()._fit(inputs)

    def _inner_inputs(self, inputs: Inputs) -> Inputs:
        inputs = inputs.seen_by(self)
        vectors = inputs.vectors()
        sources = (vectors.x, inputs.x), (vectors.y, inputs.y)
        return inputs.made(*(Encoding(_on_sphere, at, own, of_lead(own), float(self.radius)) for at, own in sources))


def _cosines_and_sines(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """These are exact at right angles, so each pole is one point, and the longitudes -180 and 180 coincide."""
    degrees = np.fmod(points.dense(), 360, dtype=np.float64).T
    return special.cosdg(degrees), special.sindg(degrees)


def _in_degrees(adjoint: np.ndarray, points: Points, sample: Sample, lead: Sample, radius: float) -> np.ndarray:
    ((cos_lat, cos_lon), (sin_lat, sin_lon)), (x, y, z) = _cosines_and_sines(points), adjoint.T
    northward, eastward = z * cos_lat - (x * cos_lon + y * sin_lon) * sin_lat, (y * cos_lon - x * sin_lon) * cos_lat
    return np.radians(radius) * np.column_stack([northward, eastward])


@pulled_back_by(_in_degrees)
def _on_sphere(points: Points, sample: Sample, lead: Sample, radius: float) -> Sample:
    _check_degrees(points, sample.name, lead.labels or sample.labels)
    (cos_lat, cos_lon), (sin_lat, sin_lon) = _cosines_and_sines(points)
    return Sample(sample.name, radius * np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]))


def _has_longitude_first(labels: Sequence[Hashable]) -> bool:
    """Go by the words that the names don't share or, since words may be run together, by counts of their letters."""
    left, right = ({word.lower() for word in _WORD.findall(str(label))} for label in labels)
    if (left - right) & {"lon", "lng", "long", "longitude"} and (right - left) & {"lat", "latitude"}:
        return True
    first, second = (str(label).lower() for label in labels)
    return len(_LONGITUDE.findall(first)) > len(_LONGITUDE.findall(second)) and first.count("lat") < second.count("lat")


def _check_degrees(points: Points, name: str, labels: Sequence[Hashable] | None) -> None:
    choose = 'Choose them with k.on_sphere().on(["latitude", "longitude"]).'
    if points.n_features != 2:
        raise ValueError(
            f"on_sphere needs two columns, latitude and longitude, but {name} has {points.n_features}. {choose}"
        )
    if labels and _has_longitude_first(labels):
        raise ValueError(f"on_sphere needs latitude first, but the columns {list(labels)} seem to be swapped. {choose}")
    latitudes = points.dense()[:, 0]
    if (is_beyond := np.abs(latitudes) > 90).any():
        row = int(np.argmax(is_beyond))
        raise ValueError(
            f"{name} has {latitudes[row]} at {InputName(name, labels).at(row, 0)}, but a latitude lies from -90 to 90 "
            "degrees. Are the columns swapped? on_sphere takes latitude first, and then longitude."
        )
