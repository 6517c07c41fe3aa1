"""Near rows in near-linear time, for kernels that depend on several distances, such as space times time.

No tree can search by such a kernel. But one can search by a weighted Euclidean distance between all the coordinates
that the kernel reads. The kernel then ranks those candidates. The weights come from a sample's true neighbours.
"""

import sys
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kcore._bound.neighbors import Search, Term
from kcore._chunks import row_slices
from kcore._graph.graph import Graph
from kcore._graph.nodes import ALL
from kcore._graph.ranking import is_distance
from kcore._graph.terms import SCALED
from kcore._graph.vectors import Vectors
from kcore._lazy import lazy
from kcore._prepare.points import Points
from kcore._prepare.support import sample_indices
from kcore._run import dense, pairs
from kcore._run.nearest import shortlists
from kcore._run.plan import count_of
from kcore._run.scan import Among

if TYPE_CHECKING:
    from kcore._bound.kernel import BoundKernel

#: With no more columns than this, a scan is about as quick.
FEW_COLUMNS = 4096
_MAX_COORDINATES = 16  # with more, a tree is no quicker than a scan
_SAMPLED_ROWS, _MIN_COUNT = 48, 16
#: Another distance is searched too if it finds this fraction of the true neighbours that the others miss.
_MIN_GAIN = 0.08


class _Coordinates(NamedTuple):
    x: Points
    y: Points
    #: For each coordinate, the number of the kernel's term that reads it.
    terms: np.ndarray


class Nearby(Search):
    """A row's result depends on the columns, and never on the other rows."""

    def __init__(self, bound: "BoundKernel", term: Term, among_columns: "Nearby | None") -> None:
        super().__init__(bound, "distance", term)
        self.term, self._among_columns = term, among_columns
        self._known_scales: dict[tuple[int, int], list[np.ndarray]] = {}

    @lazy
    def _coordinates(self) -> _Coordinates | None:
        """None if the exact search is at least as quick, or if the rows aren't points."""
        steps, plan = Graph([self._keys]).steps, self._plan
        if (len(steps) == 1 and is_distance(steps[0][0])) or plan.window or plan.is_sparse:
            return None
        sides = list({leaf.reads: (x.values, y.values) for leaf, x, y in plan.of([self._keys]).leaves()}.values())
        widths = [y.shape[1] for _, y in sides]
        if not 0 < sum(widths) <= _MAX_COORDINATES or not all(np.isfinite(y).all() for _, y in sides):
            return None
        # About Y's first row, so that float64 holds the differences of long integers.
        x, y = (np.hstack([each[side] - each[1][0] for each in sides], dtype=np.float64) for side in (0, 1))
        columns = Points(y).keeping()
        rows = columns if plan.pair.x is plan.pair.y else Points(np.nan_to_num(x))
        return _Coordinates(rows, columns, np.repeat(np.arange(len(widths)), widths))

    def nearest(self, count: int, among: Among) -> np.ndarray:
        if count_of(among.columns, self.shape[1]) <= max(FEW_COLUMNS, 16 * count) or self._coordinates is None:
            return super().nearest(count, among)
        rows, columns = np.arange(self.shape[0])[among.rows], np.arange(self.shape[1])[among.columns]
        every = (self._among_columns or self)._scales(max(count, _MIN_COUNT), columns)
        if not every or len(every[0]) != len(self._coordinates.terms):
            return super().nearest(count, among)
        candidates = np.hstack([self._candidates(scales, count, among) for scales in every])
        found, keys = np.empty((len(rows), count), np.int64), self._plan.of([self._keys])
        for some in row_slices(*candidates.shape):
            lists = np.sort(candidates[some], axis=1)
            is_absent = (np.diff(lists, axis=1, prepend=-1) == 0) | (lists >= len(columns))
            others = columns[np.where(is_absent, 0, lists)].ravel()
            values = pairs.at_pairs(keys, rows[some].repeat(lists.shape[1]), others, warns=False).reshape(lists.shape)
            values = np.where(is_absent, np.inf, np.fmin(values, sys.float_info.max))
            found[some] = np.take_along_axis(lists, np.argsort(values, axis=1, kind="stable")[:, :count], 1)
        return found

    def around(self, rows: np.ndarray, count: int) -> np.ndarray:
        """The very many nearest columns of a few rows, in order. Shortlists of that length would be slow."""
        keys = self._keys_of(rows)
        nearest = np.sort(np.argpartition(keys, count - 1, axis=1)[:, :count], axis=1)
        return np.take_along_axis(nearest, np.argsort(np.take_along_axis(keys, nearest, 1), axis=1, kind="stable"), 1)

    def farthest(self, row: int) -> int:
        return int(self._keys_of(np.array([row])).argmax())

    def _keys_of(self, rows: np.ndarray) -> np.ndarray:
        keys = np.empty((len(rows), self.shape[1]))
        dense.fill(self._plan.of([self._keys]).take(rows, ALL), [keys])
        return keys

    def _candidates(self, scales: np.ndarray, count: int, among: Among) -> np.ndarray:
        assert self._coordinates is not None
        x, y, terms = self._coordinates
        return shortlists(self._plan, Vectors(x, y, len(terms)).leaf(SCALED, scales), 2 * count + 2, among)[1]

    def _scales(self, count: int, columns: np.ndarray) -> list[np.ndarray]:
        """The coordinates' scales in each distance that is to be searched."""
        if (key := (count, hash(columns.tobytes()))) not in self._known_scales:
            self._known_scales[key] = [] if self._coordinates is None else self._learned_scales(count, columns)
        return self._known_scales[key]

    def _learned_scales(self, count: int, columns: np.ndarray) -> list[np.ndarray]:
        assert self._coordinates is not None
        among = Among(columns[sample_indices(len(columns), _SAMPLED_ROWS, seed=0)], columns)
        true, (_, y, terms) = super().nearest(count + 1, among), self._coordinates
        spreads = np.ptp(y.values, axis=0)
        spreads[spreads == 0] = 1

        def mean_squares(others: np.ndarray) -> np.ndarray:
            gaps = (y.values[columns[others]] - y.values[among.rows][:, None]) / spreads
            return np.median(np.square(gaps).mean(axis=1), axis=0) + 1e-14

        def found_by(scales: np.ndarray) -> np.ndarray:
            return (true[:, :, None] == self._candidates(scales, count, among)[:, None]).any(axis=2)

        near, far = mean_squares(true), mean_squares(np.random.default_rng(0).integers(len(columns), size=true.shape))
        # A coordinate in which neighbours differ as much as any rows do tells nothing.
        joint = np.sqrt(np.maximum(1 / near - 1 / far, 1e-6 / near)) / spreads
        every, is_found = [joint], found_by(joint)
        # Under a sum, a row can be near by one term alone.
        for term in range(terms[-1] + 1):
            if 1 - is_found.mean() > _MIN_GAIN:
                is_new = found_by(alone := joint * np.where(terms == term, 1, 1e-6)) & ~is_found
                if is_new.mean() > _MIN_GAIN:
                    every, is_found = [*every, alone], is_found | is_new
        return every
