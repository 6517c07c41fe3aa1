"""Encode one column of X and Y as arrays, from which any pair's expected distance is a short sum.

A missing cell or a OneOf is a mixture of *atoms*, each of which is the column's marginal distribution or a single
candidate. A mixture lies at the position UNKNOWN, where min(|x - y|, 1) is 1 against other cells and 0 against another
mixture. The expected distance is that value plus H(x).P(y) + P(x).H(y). P holds a mixture's probabilities of the atoms,
and 0 for other cells. H holds the offsets: the distance to each atom minus 1 or, for a mixture, half the distance.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from kcore._machine import require_memory
from kcore.kernels.gower.locating import LocatedTable
from kcore.kernels.gower.marginal import Marginal
from kcore.kernels.gower.scales import UNKNOWN, Positions


@dataclass
class Encoded:
    """One column. `sides` has X's positions, and then Y's unless Y is X."""

    sides: list[Positions]
    marginal: Marginal
    weight: float
    #: The atoms are these candidates, followed by the marginal distribution if `fills_missing`.
    candidates: np.ndarray
    fills_missing: bool
    #: For an asymmetric column, how often the fitted table had presence.
    presence: float | None
    _mixtures: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def probabilities_and_offsets(self, side: Positions) -> tuple[np.ndarray, np.ndarray]:
        """Return P and H, which the module's docstring defines."""
        if id(side) not in self._mixtures:
            self._mixtures[id(side)] = self._mixture(side)
        return self._mixtures[id(side)]

    def _mixture(self, side: Positions) -> tuple[np.ndarray, np.ndarray]:
        candidates = self.candidates
        probabilities = np.zeros((len(side.centers), len(candidates) + self.fills_missing))
        for rows, points in side.choices:
            frequencies = self.marginal.probability(points)
            odds = frequencies if frequencies.any() else np.ones(len(points))
            probabilities[np.ix_(rows, np.searchsorted(candidates, points))] = odds / odds.sum()
        offsets = self._to_atoms(side.centers, side.half_widths) - 1
        among = self._to_atoms(candidates, np.zeros(len(candidates))) if len(candidates) else np.empty((0, 1))
        if self.fills_missing:
            probabilities[:, -1] = side.missing
            among = np.vstack([among, [*among[:, -1], self.marginal.spread]])
        mixtures = np.flatnonzero(side.centers == UNKNOWN)  # a skipped cell has no atoms, and so gets no offsets
        offsets[mixtures] = probabilities[mixtures] @ among / 2
        return probabilities, offsets

    def _to_atoms(self, centers: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
        """E min(|U - atom|, 1) for each U that is uniform on center +- half_width, with a column for each atom."""
        distances, radii = np.abs(centers[:, None] - self.candidates).clip(max=1), half_widths[:, None]
        distances = distances + (radii - distances).clip(min=0) ** 2 / np.where(radii, 2 * radii, 1)
        if self.fills_missing:
            return np.column_stack([distances, self.marginal.distance(centers, half_widths)])
        return distances


def encode(x: LocatedTable, y: LocatedTable, label: Hashable, skips_missing: bool) -> Encoded:
    (scale, marginal, weight), left, right = y.columns[label], x.located[label], y.located[label]
    if x is y:
        sides = [right.positions]
    elif left.scale.unseen and right.scale.unseen:  # both sides must give new categories the same positions
        sides = [right.scale.fork().locate(left.cells), right.positions]
    else:
        sides = [left.positions, right.positions]
    choices = [points for side in sides for _, points in side.choices]
    candidates = np.unique(np.concatenate(choices)) if choices else np.empty(0)
    if choices:
        require_memory(
            64 * len(candidates) * (len(candidates) + sum(len(side.centers) for side in sides)),
            f"The {len(candidates):,} different candidates in {left.cells.subject}",
            "Use Between for runs of values, or None for cells with many candidates.",
        )
    presence = float(marginal.probability(np.ones(1))[0]) if scale.fitted["type"] == "asymmetric" else None
    fills_missing = not skips_missing and any(side.has_missing for side in sides)
    return Encoded(sides, marginal, weight, candidates, fills_missing, presence)
