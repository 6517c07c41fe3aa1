"""The global alignment kernel between time series."""

import math
from collections.abc import Hashable
from functools import partial

import numpy as np

from kcore._core.cpu import max_lanes
from kcore._core.time_series import SelfAligned
from kcore._graph.encodings import Encoding, of_lead
from kcore._graph.nodes import Block, Evaluator, Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Integer, Number, Range
from kcore._kernel.properties import PSD, UNIT, Traits
from kcore._lazy import lazy
from kcore._machine import require_memory
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair
from kcore._prepare.time_series import TimeSeries, is_wide_table, read_time_series, with_times_of
from kcore._threads import get_num_threads
from kcore.kernels.base import Kernel
from kcore.kernels.pair_lists import MAX_STEPS, PairLists

# Within this range, a squared distance overflows or underflows only where the local kernel is 0 or 1 in any case.
_GAMMAS = Range(1e-280, 1e280, "from 1e-280 to 1e280")
_SAMPLED_POINTS = 128


class GlobalAlignment(Kernel):
    """The global alignment kernel, which compares time series by summing over all the ways to align them.

    An alignment pairs the times of two series in order, from their first to their last, and may repeat a time of
    either. It counts as the product of `e / (2 - e)` over its pairs of points, where `e = exp(-gamma |x - y|^2)`. The
    sum is normalised so that `k(x, x) = 1` (Cuturi, 2011).

    Each row is a series of any length: a list of numbers, or an array or table with a row for each time and a column
    for each channel. One pair of rows takes `len(x) * len(y)` steps, or at most `2 * band` for each time.

    Parameters
    ----------
    gamma : float, optional
        The rate of decay with the distance between points. By default, `fit` sets it to `1 / (2 d^2 n)`, where d is
        the median distance between points that differ, and n is the median length. Estimators call `fit` themselves.
    band : int, optional
        The width of a triangular window: at the times i and j, e is multiplied by `max(0, 1 - |i - j| / band)`. Two
        series whose lengths differ by `band` or more then score 0. By default there is no window.

    Examples
    --------
    >>> GlobalAlignment(0.1)([[0, 1, 2, 1, 0]], [[0, 0, 1, 2, 1, 0], [2, 1, 0, 1, 2]]).round(3)
    array([[0.837, 0.237]])
    """

    gamma = Number(_GAMMAS, default=None, is_learned=True, shapes_fit=True).in_length(-2)
    band = Integer(1, 10**12, default=None)
    _TRAITS = Traits(PSD, UNIT)

    @property
    def gamma_(self) -> float:
        """The gamma in use: the one that was given, or else the one that `fit` chose."""
        if self.gamma is None and self._fitted is None:
            raise AttributeError("GlobalAlignment chooses its gamma_ in fit; call k.fit(X_train) first")
        return float(self._fitted["gamma"] if self.gamma is None else self.gamma)

    def _needs_fit(self) -> bool:
        return self.gamma is None

    def _fit(self, inputs: Inputs) -> None:
        if not self._needs_fit() or inputs.keeps_fit_of(self):
            return super()._fit(inputs)
        sample, series = map(inputs.pair.x.get, (inputs.x, _reads(inputs)[0]))
        if not len(series.points):
            raise ValueError("GlobalAlignment needs at least one row to fit on")
        self._fitted = {"gamma": _default_gamma(series), "labels": sample.labels if is_wide_table(sample) else None}

    @property
    def _column_order(self) -> tuple[Hashable, ...] | None:
        labels = self._fitted["labels"] if type(self._fitted) is dict else self._fitted
        return tuple(labels) if labels else None

    def _scale_points(self, sample: Sample) -> np.ndarray:
        return _scale_points(sample.remembered(read_time_series))

    def _build(self, inputs: Inputs) -> Node:
        reads, indices = _reads(inputs), inputs.theta_indices(self)
        if self.gamma is not None or self._fitted is not None:
            gamma = inputs.coefficient(self, "gamma", self.gamma_).recipe
        elif inputs.is_square:
            gamma = Encoding(_default_gamma, reads[0])
        else:
            raise ValueError(
                "GlobalAlignment needs its gamma to compare X with another Y. Pass one, or call k.fit(X_train) first, "
                "or use GramTransformer."
            )
        sides = tuple(Encoding(_Aligner, each, gamma, self.band and int(self.band)) for each in reads)
        slopes = [(index, Block(partial(_bind, True), sides)) for index in indices]
        return Block(partial(_bind, False), sides, slopes)


def _reads(inputs: Inputs) -> list[Encoding]:
    inputs.count_read(is_single=False)
    samples = [Encoding(with_times_of, sample, of_lead(sample)) for sample in (inputs.x, inputs.y)]
    own = [Encoding(Sample.remembered, sample, read_time_series) for sample in samples]
    return [Encoding(TimeSeries.matched_to, each, of_lead(each)) for each in own]


class _Aligner:
    """One side's series. They are aligned with themselves when the first value is needed."""

    def __init__(self, series: TimeSeries, gamma: float, band: int | None) -> None:
        self.series, self.gamma, self.band, self.sizes = series, gamma, band, series.sizes
        longest, n_channels = int(self.sizes.max(initial=0)), series.points.shape[1]
        if longest * min(longest, 2 * (band or longest)) * n_channels > MAX_STEPS:
            raise ValueError(
                f"{series.name}'s row {self.sizes.argmax()} has {longest:,} points, which would take GlobalAlignment "
                f"more than its limit of {MAX_STEPS:.0e} steps per pair. Set a narrow band, or use fewer points."
            )
        # Each thread keeps a vector for each channel of a series' points, and three more.
        n_bytes = min(get_num_threads(), len(self.sizes)) * longest * (n_channels + 3) * 8 * max_lanes
        require_memory(n_bytes, f"Aligning series of {longest:,} points", "Use fewer points, or fewer threads.")

    @lazy
    def aligned(self) -> SelfAligned:
        return SelfAligned(self.series.points, self.series.starts, self.gamma, self.band, get_num_threads)


def _bind(is_slope: bool, pair: Pair, x: _Aligner, y: _Aligner) -> Evaluator:
    def compute(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        left, right = (np.ascontiguousarray(side, np.int64) for side in (left, right))
        return x.aligned.against(y.aligned, left, right, is_slope, get_num_threads)

    return PairLists(compute, x.sizes, y.sizes, x is y).evaluator()


def _scale_points(series: TimeSeries) -> np.ndarray:
    """Some points about their middle, in units in which the default gamma is 1 over their typical squared distance.

    They are taken evenly from the sorted points, so the order of the rows doesn't matter. No one point may be more
    than half of those, or a series that is mostly 0 would hide its other points.
    """
    channels = np.argsort(list(map(str, series.channels))) if series.channels else slice(None)
    points = series.points[:, channels]
    points = points[np.lexsort(points.T)]
    firsts = np.flatnonzero(np.append(True, (points[1:] != points[:-1]).any(axis=1)))
    counts = np.diff(firsts, append=len(points))
    ends = np.minimum(counts, max(1, len(points) - counts.max())).cumsum()
    n_sampled = min(ends[-1], _SAMPLED_POINTS)
    points = points[firsts[ends.searchsorted((np.arange(n_sampled) + 0.5) * ends[-1] / n_sampled)]]
    with np.errstate(over="ignore"):
        return (points - points[len(points) // 2]) * math.sqrt(2 * np.median(series.sizes))


def _default_gamma(series: TimeSeries) -> float:
    """Cuturi's rule, on the pairs of points that differ."""
    if not len(series.points):
        return 1.0
    points = _scale_points(series)
    first, second = np.triu_indices(len(points), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.hypot.reduce(points[first] - points[second], axis=1, initial=0)
        gamma = float(np.median(distances[distances != 0]) ** -2) if distances.any() else 1.0
    if not _GAMMAS.low <= gamma <= _GAMMAS.high:
        raise ValueError(f"{series.name}'s points would need a gamma that is not {_GAMMAS.description}. Rescale them.")
    return gamma
