"""The multipole product: moments go up the sources' tree, across to the targets, and down their tree as series."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kcore._blas import serial_blas
from kcore._chunks import row_slices
from kcore._core.cpu import max_lanes
from kcore._core.multipole import add_near_sums, expand, translate
from kcore._run.products.demand import Cost
from kcore._run.products.multipole import costs
from kcore._run.products.multipole.accuracy import MIN_TOL, ToRounding, ToTolerance
from kcore._run.products.multipole.blocks import first_smooth_level
from kcore._run.products.multipole.chebyshev import degrees_of, shifts
from kcore._run.products.multipole.interactions import Level, Pairs, Prices, levels_of
from kcore._run.products.multipole.tree import Boxes, Tree, trees_on
from kcore._run.products.profiles import Profile
from kcore._threads import get_num_threads

_RUN = 2048  # the most points in one sum, and in one piece of a thread's work
_MAX_VECTORS, _VALUES_AT_ONCE = 16, 1 << 25
#: Larger tasks compute fewer values twice, but leave fewer to share among the threads.
_MAX_NEAR_TASKS, _MIN_NEAR_WORK = 64, 100_000


class _Series(NamedTuple):
    """One level's series. If it `inherits`, they take on those of the level above, which then needs no points there."""

    order: int
    inherits: bool


class Multipole:
    """With a `tol` of 0, it is as accurate as the kernel's own values."""

    def __init__(self, profile: Profile, tol: float, max_error: float, n_products: int) -> None:
        self.profile, self.tol, self.max_error = profile, tol, max_error
        (x, y, *_), per_pair = profile.distance, 0.6 + profile.program().cost_per_pair
        self.prices = Prices(tol or MIN_TOL, per_pair * (0.6 if x is y else 1), n_products)
        self.cost = costs.predicted(
            len(x), len(y), x.shape[1], *self.prices[:2], first_smooth_level(profile, self.prices.tol)
        )

    @serial_blas()
    def prepare(self, max_cost: float) -> None:
        """Build all that products need, unless it turns out that one would cost more than this."""
        distance, (tol, per_pair, _) = self.profile.distance, self.prices
        occupancy = costs.best_occupancy(distance.x.shape[1], tol, per_pair)
        self.x, self.y, self.axes = trees_on(distance.x, distance.y, distance.weights, occupancy)
        accuracy = ToTolerance(self.profile, tol, self.max_error) if self.tol else ToRounding(self.profile)
        self.levels: list[Level] = []
        self.cost = Cost(per_vector=5 * (len(distance.x) + len(distance.y)))
        for level in levels_of(self.x, self.y, distance.weights[self.axes], self.profile, accuracy, self.prices):
            self.levels.append(level)
            self.cost += Cost(0, per_pair * (work := int(level.near_work.sum())), level.far_cost + 0.12 * work)
            if self.cost.of(1) > max_cost:
                return
        self.series = _choose_series(self.levels, len(self.axes))
        self.down = _passes(self.x, [level.targets for level in self.levels], self.series)
        self.up = (
            self.down if self.y is self.x else _passes(self.y, [each.sources for each in self.levels], self.series)
        )
        self.cuts = [_cuts(level.targets, level.near_work) for level in self.levels]
        self.cost += Cost(per_vector=sum(each.cost for each in (*self.up, *self.down) if each) / 2)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        per_vector = self.x.n_points + self.y.n_points + sum(each.n_values for each in (*self.up, *self.down) if each)
        batches = row_slices(len(vectors), per_vector, min(_VALUES_AT_ONCE, _MAX_VECTORS * per_vector))
        products = [self.x.to_rows(self._sums(self.y.to_points(vectors[some]))) for some in batches]
        return products[0] if len(products) == 1 else np.vstack(products)

    def _sums(self, factors: np.ndarray) -> np.ndarray:
        sums, moments, below = _zeros((len(factors), self.x.n_points)), [], None
        for up in reversed(self.up):
            moments.append(below := None if up is None else up.moments(factors, below))
        above, distance, program = None, self.profile.distance, self.profile.program()
        for level, down, cuts in zip(self.levels, self.down, self.cuts, strict=True):
            sources = moments.pop()
            if down is not None:
                above = down.inherited(above, len(factors))
                if level.order:
                    translate(level.translations, level.far, sources, above, get_num_threads)
                down.add_values(above, sums)
            if len(cuts):
                sides = self.x.coordinates, self.y.coordinates, level.targets, level.sources
                metric, work = (distance.scales[self.axes], distance.divides), level.near_work.sum() * len(factors)
                add_near_sums(program, *metric, *sides, level.near, cuts, factors, sums, work)
        return sums


def _choose_series(levels: list[Level], n_axes: int) -> list[_Series]:
    """A level inherits as long as shifting series to its boxes is cheaper than another pass over its points."""
    chosen, above = [], 0
    for index, level in enumerate(levels):
        sides, needed = (level.targets, level.sources), max(each.order for each in levels[index:])
        shifting = sum(len(boxes.counts) for boxes in sides) * costs.of_shifts(costs.n_terms(n_axes, above))
        passing = sum(boxes.counts.sum() for boxes in sides) * costs.of_point(costs.n_terms(n_axes, needed))
        inherits = bool(above and shifting < passing)
        chosen.append(_Series(above := max(level.order, above if inherits else 0), inherits))
    return chosen


class _Pass:
    """Between one level's series and its points, its parents and its children."""

    def __init__(self, tree: Tree, boxes: Boxes, order: int, parents_order: int, heirs: Boxes | None) -> None:
        self.tree, self.boxes, n_boxes, n_axes = tree, boxes, len(boxes.counts), len(boxes.widths)
        self.degrees, self.order, self.parents_order = degrees_of(n_axes, order), order, parents_order
        self.to_children: Pairs | None = None
        if heirs is not None:
            self.to_children = (
                heirs.starts,
                np.arange(len(heirs.counts), dtype=np.int32),
                heirs.corners.astype(np.int32),
            )
        if parents_order:
            parents = np.arange(len(boxes.starts) - 1, dtype=np.int32).repeat(np.diff(boxes.starts))
            self.to_parents: Pairs = np.arange(n_boxes + 1), parents, boxes.corners.astype(np.int32)
        leaves = np.arange(n_boxes) if heirs is None else np.flatnonzero(np.diff(heirs.starts) == 0)
        n_runs = -(-boxes.counts[leaves] // _RUN)
        owners = leaves.repeat(n_runs)
        skipped = _RUN * (np.arange(len(owners)) - (n_runs.cumsum() - n_runs).repeat(n_runs))
        # The later runs of a large box have their moments in rows of their own, after those of the boxes.
        rows, self.later_owners = np.where(skipped, n_boxes - 1 + (skipped > 0).cumsum(), owners), owners[skipped > 0]
        counts = np.minimum(boxes.counts[owners] - skipped, _RUN)
        self.runs = np.column_stack([boxes.firsts[owners] + skipped, counts, owners, rows])
        self.width = -(-len(self.degrees) // max_lanes) * max_lanes
        self.n_values = n_boxes * self.width
        shifting = n_boxes * costs.of_shifts(costs.n_terms(n_axes, parents_order)) if parents_order else 0
        self.cost = shifting + counts.sum() * costs.of_point(len(self.degrees)) + 50_000

    def moments(self, factors: np.ndarray, below: np.ndarray | None) -> np.ndarray:
        n_boxes = len(self.boxes.counts)
        moments = _zeros((n_boxes + len(self.later_owners), len(factors), self.width))
        self._expand(True, factors, moments)
        if len(self.later_owners):
            owners, firsts = np.unique(self.later_owners, return_index=True)
            moments[owners] += np.add.reduceat(moments[n_boxes:], firsts)
        if self.to_children is not None:
            translate(shifts(len(self.boxes.widths), self.order)[0], self.to_children, below, moments, get_num_threads)
        return moments

    def inherited(self, above: np.ndarray | None, n_vectors: int) -> np.ndarray:
        series = _zeros((len(self.boxes.counts), n_vectors, self.width))
        if self.parents_order:
            downward = shifts(len(self.boxes.widths), self.parents_order)[1]
            translate(downward, self.to_parents, above, series, get_num_threads)
        return series

    def add_values(self, series: np.ndarray, sums: np.ndarray) -> None:
        self._expand(False, sums, series)

    def _expand(self, is_upward: bool, vectors: np.ndarray, series: np.ndarray) -> None:
        if len(self.runs):
            geometry = self.runs, self.boxes.centers, 2 / self.boxes.widths, self.degrees
            expand(is_upward, self.tree.coordinates, vectors, series, *geometry, get_num_threads)


def _passes(tree: Tree, levels: Sequence[Boxes], series: list[_Series]) -> list[_Pass | None]:
    passes: list[_Pass | None] = []
    for index, (order, inherits) in enumerate(series):
        heirs = levels[index + 1] if index + 1 < len(series) and series[index + 1].inherits else None
        parents_order = series[index - 1].order if inherits else 0
        passes.append(_Pass(tree, levels[index], order, parents_order, heirs) if order else None)
    return passes


def _cuts(targets: Boxes, work: np.ndarray) -> np.ndarray:
    """Runs of the points with equal work, as `add_near_sums` takes them."""
    (busy,) = work.nonzero()
    if not len(busy):
        return np.empty((0, 3), np.int64)
    totals = work[busy].cumsum()
    n_tasks = min(_MAX_NEAR_TASKS, math.ceil(totals[-1] / _MIN_NEAR_WORK))
    goals = np.arange(n_tasks) * (totals[-1] / n_tasks)
    boxes = busy[at := np.searchsorted(totals, goals, side="right")]
    within = 1 - (totals[at] - goals) / work[boxes]
    firsts = targets.firsts[boxes] + (within * targets.counts[boxes]).astype(np.int64)
    return np.column_stack([firsts, boxes, np.append(firsts[1:], targets.firsts[-1] + targets.counts[-1])])


def _zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Written now. Pages of `np.zeros` that are read before they are written would each take two faults."""
    return np.full(shape, 0.0)
