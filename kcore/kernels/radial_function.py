"""A kernel from a user's function of the distance."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from kcore._graph import ops
from kcore._graph.amounts import Amount
from kcore._graph.nodes import Fading, Node
from kcore._graph.piecewise import Table, slopes_at, tabulate
from kcore._graph.vectors import Vectors
from kcore._kernel import sides
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import POSITIVE, Callback, Choice, Flag, PerFeature
from kcore._kernel.properties import Definiteness, Guarantees, Traits
from kcore._kernel.tabulated import tabulated
from kcore._kernel.vector import VectorKernel, is_uniform, region_on
from kcore._prepare.support import Support
from kcore.kernels.compact import reciprocals

#: The arguments of one call of the user's function, and the values that it returned.
_Sample = tuple[np.ndarray, np.ndarray]


class Radial(VectorKernel):
    """A kernel from your own function of the distance, `k(x, y) = function(|(x - y) / length_scale|)`.

    Write the function with NumPy or SciPy. It may oscillate, and have cusps, kinks or jumps. For a large matrix it is
    approximated by a table of piecewise polynomials, so it runs as fast as a built-in kernel. If no table is accurate
    enough, the function itself is called.

    Parameters
    ----------
    function : callable
        Takes a 1-D array of distances, which may include 0, and returns an array with one value per distance.
    length_scale : float or array
        The unit in which distances are measured: one number, or one per feature.
    compact : bool
        If True, the kernel is 0 at scaled distances of 1 or more, whatever the function returns there, and `sparse`
        stores only the closer pairs.
    declared : {"unknown", "psd", "cpd", "nd"}
        The definiteness that you know the kernel to have. It is not verified; use `check_psd` to test a matrix.

    Examples
    --------
    >>> Radial(lambda r: 1 / (1 + r**2), length_scale=5)([[0, 0]], [[3, 4], [0, 15]]).round(12)
    array([[0.5, 0.1]])
    """

    function = Callback()
    length_scale = PerFeature(POSITIVE, default=1, is_learned=True).in_length()
    compact = Flag(default=False)
    declared = Choice(*map(str, Definiteness), default="unknown")

    def _traits(self, n_features: int | None) -> Traits:
        return Traits(
            Guarantees.of(Definiteness(self.declared)),
            is_stationary=True,
            is_radial=is_uniform(self.length_scale),
            is_compact=bool(self.compact),
            caveat="a Radial kernel has only the guarantee that it declares",
        )

    def _takes_sparse(self) -> bool:
        return True

    def _support(self, inputs: Inputs, threshold: float) -> Support | None:
        if not self.compact:
            return None
        vectors = inputs.vectors()
        slopes = reciprocals(Amount(self._per_feature("length_scale", vectors))).value
        return Support((region_on(inputs, vectors, slopes),), is_tight=threshold == 0)

    def _formula(self, vectors: Vectors, length_scale: Amount) -> Node:
        profile, slopes = _Profile(self.function, bool(self.compact)), reciprocals(length_scale)
        squared, scale = vectors.squared_distance(slopes, sensitivity=math.inf)
        squared = squared.but(is_exact=profile.is_compact)
        factor = reciprocals(length_scale * length_scale) if squared.weights is None else scale
        distance = ops.sqrt(ops.affine(squared.keep_small_values(), factor))
        needs_slope = length_scale.rates or vectors.are_moving
        slope = ops.over(sides.in_python(profile.slopes, distance), distance) if needs_slope else None
        value = tabulated(squared, factor, profile.table, sides.in_python(profile.checked, distance, slope))
        return Fading(value, distance, is_steady=False)


@dataclass(frozen=True)
class _Profile:
    """The user's function, wrapped in checks of what it returns."""

    function: Callable[[np.ndarray], Any]
    is_compact: bool

    def __call__(self, distances: np.ndarray) -> np.ndarray:
        if not self.is_compact:
            return self._call(distances.clip(max=sys.float_info.max))
        values, is_inside = np.zeros(len(distances)), distances < 1
        if is_inside.any():
            values[is_inside] = self._call(distances[is_inside])
        return values

    @np.errstate(all="ignore")
    def _call(self, distances: np.ndarray) -> np.ndarray:
        try:
            result = self.function(distances.copy())  # a copy, since the function may change its argument
        except Exception as error:
            error.add_note(
                f"Radial called its function with {_described(distances)}. It must work on a whole array at once: "
                "use NumPy's functions, and np.where instead of if."
            )
            raise
        values = np.asarray(result)
        if values.shape != distances.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"Radial's function must return one real number for each distance, but for {_described(distances)}, "
                f"it returned {values.dtype} of shape {values.shape}"
            )
        return np.where(result.mask, np.nan, values) if np.ma.is_masked(result) else values.astype(np.float64)

    def checked(self, distances: np.ndarray) -> np.ndarray:
        values = self(distances.ravel()).reshape(distances.shape)
        if np.isnan(values).any():
            distance = float(distances[np.isnan(values)].min())
            remedy = "np.where(r == 0, its limit, ...)" if distance == 0 else "np.where, or set compact=True"
            raise ValueError(f"Radial's function returned NaN at distance {distance!r}. Give it a value with {remedy}.")
        return values

    def slopes(self, distances: np.ndarray) -> np.ndarray:
        """Return r f'(r) at each distance r."""
        self.checked(distances)  # a gradient contraction never computes the values, so check them here
        return slopes_at(self, distances.ravel()).reshape(distances.shape)

    def of_squares(self, squares: np.ndarray) -> np.ndarray:
        return self(np.sqrt(squares))

    def table(self, farthest: Callable[[], float]) -> Table | None:
        bound = 1 if self.is_compact else max(1, 1.001 * farthest())
        if not bound < 1e200:
            return None
        try:
            return self._table_to(2 * math.ceil(math.log2(bound) / 2))
        except Exception:
            # The function may fail only beyond the data's range. If it fails within it, the direct call will raise.
            return None

    def _table_to(self, top: int) -> Table | None:
        """Return a table for squared distances up to 2**top, from the cache if that is still valid.

        A function can change without notice, as a closure can, and a new function can reuse an old one's id. So a
        cached table is used only if the function still returns every value that the table was built from.
        """
        kept = _kept(id(self.function), self.is_compact, top)
        for table, samples in kept:
            if all(np.array_equal(self.of_squares(t), values, equal_nan=True) for t, values in samples):
                return table
        samples = []

        def recorded(t: np.ndarray) -> np.ndarray:
            samples.append((t, values := self.of_squares(t)))
            return values

        table = tabulate(recorded, top)
        # Using no table is always correct, so one sample is enough to remember a failure.
        kept[:] = [(table, samples[:1] if table is None else samples)]
        return table


@lru_cache(16)
def _kept(function_id: int, is_compact: bool, top: int) -> list[tuple[Table | None, list[_Sample]]]:
    """Return the cache slot for the last table that was built with these arguments."""
    return []


def _described(distances: np.ndarray) -> str:
    if len(distances) == 1:
        return f"an array of one distance, {float(distances[0])!r}"
    return f"an array of {len(distances):,} distances, from {distances.min():.6g} to {distances.max():.6g}"
