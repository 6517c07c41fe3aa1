"""The metrics under which a density is summed by a tree: each is a norm, in coordinates of its own."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

_NORMS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf, "infinity": np.inf}
_NAMES = {2: "euclidean", 1: "manhattan", np.inf: "chebyshev"}


class Geometry(NamedTuple):
    norm: str
    #: The norm is that of a difference times this matrix.
    root: np.ndarray | None = None

    @classmethod
    def of(cls, metric: str, parameters: dict[str, Any]) -> "Geometry | None":
        """For parameters that scikit-learn has checked. None if the metric is none of these."""
        if metric == "haversine":
            return cls(metric)
        if metric == "seuclidean":
            return cls("euclidean", np.diag(np.asarray(parameters["V"], np.float64) ** -0.5))
        if metric == "mahalanobis":
            inverse = np.linalg.inv(parameters["V"]) if parameters.get("VI") is None else np.asarray(parameters["VI"])
            root, failure = linalg.lapack.dpotrf(inverse / 2 + inverse.T / 2, lower=True)
            return None if failure else cls("euclidean", root)
        p = parameters.get("p", 2) if metric in ("minkowski", "p") else _NORMS.get(metric)
        if p not in _NAMES or (w := parameters.get("w")) is None or p == np.inf:
            return cls(_NAMES[p]) if p in _NAMES else None
        return cls(_NAMES[p], np.diag(np.asarray(w, np.float64) ** (1 / p)))

    def coordinates(self, rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
        if self.norm == "haversine":
            return _unit_vectors(*rows.T)
        return rows if self.root is None else np.einsum("ij,jk->ik", rows - origin, self.root)

    def moved(self, rows: np.ndarray, steps: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """The rows, each moved in a random direction by the Euclidean length of its step."""
        lengths = np.linalg.norm(steps, axis=1, keepdims=True)
        if self.norm == "haversine":
            latitudes, longitudes = rows.T
            north, east = _unit_vectors(latitudes + np.pi / 2, longitudes), _unit_vectors(0, longitudes + np.pi / 2)
            along = np.sinc(lengths / np.pi) * (steps[:, :1] * north + steps[:, 1:] * east)
            x, y, z = (np.cos(lengths) * _unit_vectors(latitudes, longitudes) + along).T
            turns = (np.arctan2(y, x) - longitudes + np.pi) % (2 * np.pi) - np.pi
            return np.column_stack([np.arctan2(z, np.hypot(x, y)), longitudes + turns])
        if self.norm != "euclidean":
            p = 1 if self.norm == "manhattan" else np.inf
            directions = rng.laplace(size=steps.shape) if p == 1 else rng.uniform(-1, 1, steps.shape)
            steps = directions * (lengths / np.linalg.norm(directions, p, axis=1, keepdims=True))
        return rows + (steps if self.root is None else np.linalg.solve(self.root.T, steps.T).T)

    def keeps(self, steps: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        """Which steps to keep. A circle on the sphere is shorter than one of that radius in the plane."""
        if self.norm != "haversine":
            return np.ones(len(steps), bool)
        return rng.uniform(size=len(steps)) < np.sinc(np.minimum(np.linalg.norm(steps, axis=1) / np.pi, 1))


def _unit_vectors(latitudes: Any, longitudes: np.ndarray) -> np.ndarray:
    radii, heights = np.cos(latitudes), np.broadcast_to(np.sin(latitudes), longitudes.shape)
    return np.column_stack([radii * np.cos(longitudes), radii * np.sin(longitudes), heights])
