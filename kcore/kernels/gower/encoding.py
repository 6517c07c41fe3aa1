"""Encode one column of X and Y as arrays, from which any pair's expected distance is a short sum.

A gap or a OneOf is a mixture of *atoms*, each of which is the column's marginal distribution or a single candidate. A
mixture lies at the position UNKNOWN, where min(|x - y|, 1) is 1 against other cells and 0 against another mixture. The
expected distance is that value plus H(x).P(y) + P(x).H(y). P holds a cell's shares of the atoms, which are 0 unless it
is a mixture. H holds its offsets: the distance to each atom minus 1 or, for a mixture, half that distance.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from kcore._machine import require_memory
from kcore.kernels.gower.locating import Table
from kcore.kernels.gower.marginal import Marginal
from kcore.kernels.gower.scales import UNKNOWN, Positions


@dataclass
class Encoded:
    """One column. `sides` has X's positions, and then Y's unless Y is X."""

    sides: list[Positions]
    marginal: Marginal
    weight: float
    #: The atoms are these candidates, followed by the marginal distribution if `fills_gaps`.
    candidates: np.ndarray
    fills_gaps: bool
    #: For an asymmetric column, how often the fitted table had presence.
    presence: float | None
    _mixtures: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def shares_and_offsets(self, side: Positions) -> tuple[np.ndarray, np.ndarray]:
        """Return P and H, which the module's docstring defines."""
        if id(side) not in self._mixtures:
            self._mixtures[id(side)] = _mixture(side, self.marginal, self.candidates, self.fills_gaps)
        return self._mixtures[id(side)]


def encode(x: Table, y: Table, label: Hashable, skips_gaps: bool) -> Encoded:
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
    presence = float(marginal.share(np.ones(1))[0]) if scale.fitted["type"] == "asymmetric" else None
    return Encoded(
        sides, marginal, weight, candidates, not skips_gaps and any(side.has_gaps for side in sides), presence
    )


def _mixture(
    positions: Positions, marginal: Marginal, candidates: np.ndarray, fills_gaps: bool
) -> tuple[np.ndarray, np.ndarray]:
    centers, half_widths, gaps = positions.centers, positions.half_widths, positions.gaps
    shares = np.zeros((len(centers), len(candidates) + fills_gaps))
    for rows, points in positions.choices:
        frequencies = marginal.share(points)
        odds = frequencies if frequencies.any() else np.ones(len(points))
        shares[np.ix_(rows, np.searchsorted(candidates, points))] = odds / odds.sum()

    def to_atoms(centers: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
        distances = _to_points(centers[:, None], half_widths[:, None], candidates)
        return np.column_stack([distances, marginal.distance(centers, half_widths)]) if fills_gaps else distances

    offsets = to_atoms(centers, half_widths) - 1
    if fills_gaps:
        shares[:, -1] = gaps
    among = to_atoms(candidates, np.zeros(len(candidates))) if len(candidates) else np.empty((0, 1))
    if fills_gaps:
        among = np.vstack([among, [*among[:, -1], marginal.spread]])
    mixtures = np.flatnonzero(centers == UNKNOWN)  # a skipped gap has no shares, and so gets no offsets
    offsets[mixtures] = shares[mixtures] @ among / 2
    return shares, offsets


def _to_points(centers: np.ndarray, half_widths: np.ndarray, points: np.ndarray) -> np.ndarray:
    """E min(|U - point|, 1) for U uniform on center +- half_width."""
    distances = np.abs(centers - points).clip(max=1)
    return distances + (half_widths - distances).clip(min=0) ** 2 / np.where(half_widths, 2 * half_widths, 1)
