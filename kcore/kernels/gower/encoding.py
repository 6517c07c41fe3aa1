"""One column of X and of Y as arrays, from which any pair's expected distance is a short sum.

A gap or a OneOf is a mixture of *atoms*: the column's marginal, or single candidates. It lies at UNKNOWN, where
min(|x - y|, 1) is 1 against other cells and 0 against another mixture. With P a cell's shares of the atoms (0 unless
it is a mixture), the expected distance is that plus H(x).P(y) + P(x).H(y), where H is the distance to each atom less
1, or half that distance for a mixture.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcore._inputs.typed import TypedColumn
from kcore._machine import require_memory
from kcore.kernels.gower.marginal import Marginal
from kcore.kernels.gower.scales import SCALES, UNKNOWN, Positions


@dataclass
class Side:
    centers: np.ndarray
    half_widths: np.ndarray
    gaps: np.ndarray
    shares: np.ndarray  # P
    offsets: np.ndarray  # H


@dataclass
class Encoded:
    """`sides` has X's arrays, and then Y's unless Y is X."""

    sides: list[Side]
    has_candidates: bool
    #: For an asymmetric column, how often the fitted table had presence.
    presence: float | None


def encode(fitted: dict[str, Any], columns: list[TypedColumn], skips_gaps: bool) -> Encoded:
    scale, marginal = SCALES[fitted["type"]](fitted), Marginal(fitted)
    located = [scale.locate(column) for column in columns]
    candidates = np.unique(np.concatenate([[], *(points for side in located for _, points in side.choices)]))
    fills_gaps = not skips_gaps and any(side.gaps.any() for side in located)
    if len(candidates):
        require_memory(
            64 * len(candidates) * (len(candidates) + sum(len(side.centers) for side in located)),
            f"The {len(candidates):,} different candidates in {columns[0].subject}",
            "Use Between for runs of values, or None for cells with many candidates.",
        )
    sides = [_side(side, marginal, candidates, fills_gaps) for side in located]
    presence = float(marginal.share(np.ones(1))[0]) if fitted["type"] == "asymmetric" else None
    return Encoded(sides, len(candidates) > 0, presence)


def _side(positions: Positions, marginal: Marginal, candidates: np.ndarray, fills_gaps: bool) -> Side:
    """The atoms are the candidates and then, if it fills gaps, the marginal."""
    centers, half_widths, gaps = positions.centers, positions.half_widths, positions.gaps
    shares = np.zeros((len(centers), len(candidates) + fills_gaps))
    if not shares.shape[1]:
        return Side(centers, half_widths, gaps, shares, shares)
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
        among = np.vstack([among, [*among[:, -1], marginal.spread()]])
    mixtures = np.flatnonzero(centers == UNKNOWN)  # a skipped gap has no shares, and so gets no offsets
    offsets[mixtures] = shares[mixtures] @ among / 2
    return Side(centers, half_widths, gaps, shares, offsets)


def _to_points(centers: np.ndarray, half_widths: np.ndarray, points: np.ndarray) -> np.ndarray:
    """E min(|U - point|, 1) for U uniform on center +- half_width."""
    distances = np.abs(centers - points).clip(max=1)
    return distances + (half_widths - distances).clip(min=0) ** 2 / np.where(half_widths, 2 * half_widths, 1)
