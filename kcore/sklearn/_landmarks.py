"""The base of the estimators that can fit on landmarks, from rows in memory or in a Dask array."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import LinearFeatures
from kcore._kernel.parameters import check_count, check_flag
from kcore._prepare.sample import Sample
from kcore._solvers.arguments import read_targets
from kcore._solvers.gram import SMALL, Gram
from kcore._solvers.landmarks.basis import Basis, refuse_unless_psd
from kcore._solvers.landmarks.candidates import sample_for, score_beside
from kcore._solvers.landmarks.sums import Chunk, Rows, RowsInMemory
from kcore._threads import get_num_threads
from kcore._warnings import warn
from kcore.kernels.base import Kernel
from kcore.sklearn._arguments import read_weights
from kcore.sklearn._drop_in import DropIn

_LONG_SECONDS = 60


class Training(NamedTuple):
    """What `fit` was given. Of a Dask array, it holds a sample, and `on_dask` has all rows."""

    kernel: Kernel
    given: Sample
    #: The numbers of the rows whose weight isn't 0, and what the kernel reads of those.
    rows: np.ndarray
    present: Sample
    targets: np.ndarray
    weights: np.ndarray
    is_flat: bool
    on_dask: Rows | None


class Landmarked(NamedTuple):
    rows: Rows
    basis: Basis
    candidates: Chunk
    gram: Gram
    #: The landmarks' positions among the rows that have a weight.
    indices: np.ndarray


class WithLandmarks(DropIn):
    landmarks: int | None
    progress: bool

    def _read_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        """Start a fit. Without y, the targets have no columns."""
        self._start_fit()
        check_flag("progress", self.progress)
        on_dask = None
        if self.landmarks is not None:
            check_count("landmarks", self.landmarks)
            if _is_lazy(X):
                on_dask, (X, y, sample_weight) = self._from_dask(X, y, sample_weight)
        try:
            given = self._read_rows(X)
        except (TypeError, ValueError) as error:
            if on_dask is not None:
                error.add_note("Rows are counted in a sample of the Dask array.")
            raise
        targets = np.empty((len(given), 0)) if y is None else read_targets(y, len(given))
        rows = np.flatnonzero(weights := read_weights(sample_weight, len(given)))
        kernel, present = self._kernel_on(given, rows)
        columns = targets[rows, None] if targets.ndim == 1 else targets[rows]
        return Training(kernel, given, rows, present, columns, weights[rows], targets.ndim == 1, on_dask)

    def _from_dask(self, X: Any, y: Any, weights: Any) -> tuple[Rows | None, tuple[Any, Any, Any]]:
        """The rows, unless the sample for the landmarks is all of them, and that sample."""
        from kcore.dask._rows import RowsOnDask, check_sizes

        assert self.landmarks is not None
        check_sizes("X", X)
        if self._form == "precomputed":
            raise TypeError("A precomputed kernel must be in memory. Pass the rows as a Dask array, with their kernel.")
        y = y if y is None or _is_lazy(y) else read_targets(y, len(X))
        weights = weights if weights is None or _is_lazy(weights) else read_weights(weights, len(X))
        rows = RowsOnDask(X, y, weights, _read_chunk, self.landmarks, self.progress)
        if not rows.n_rows:
            raise ValueError("X has no rows" if weights is None else "sample_weight must not be 0 for every row")
        data, targets, weights = rows.take(sample_for(rows.n_rows, min(self.landmarks, rows.n_rows)))
        y = None if y is None else targets[:, 0] if y.ndim == 1 else targets
        return (rows if rows.n_rows > len(targets) else None), (data, y, weights)

    def _landmarked(self, training: Training, is_centered: bool) -> Landmarked | None:
        """The landmarks, or None if the exact fit is wanted or costs no more."""
        if self.landmarks is None:
            return None
        rows: Rows = RowsInMemory(training.present, training.targets, training.weights, self.progress)
        if training.on_dask is None:
            features = self._features_of(whole := Gram(training.kernel, training.present))
            if self.landmarks >= rows.n_rows or (features and features.shape[1] <= self.landmarks):
                refuse_unless_psd(whole)
                return None
            candidates = rows.take(positions := sample_for(rows.n_rows, self.landmarks))
        else:
            candidates, rows = rows.take(np.arange(rows.n_rows)), training.on_dask
            positions = sample_for(rows.n_rows, self.landmarks)
        gram = Gram(training.kernel, candidates.data, will_be_centered=is_centered)
        score = score_beside(gram, self.landmarks) if len(positions) < rows.n_rows else None
        if score is not None and len(others := rows.standing_out(score, self.landmarks)):
            candidates = rows.take(positions := np.union1d(positions, others))
            gram = Gram(training.kernel, candidates.data, will_be_centered=is_centered)
        basis = Basis.among(gram, self.landmarks, is_centered)
        self._is_about_middle = is_centered
        return Landmarked(rows, basis, candidates, gram, positions[basis.indices])

    def _features_of(self, gram: Gram) -> LinearFeatures | None:
        """Those on which an exact fit would solve a linear kernel."""
        raise NotImplementedError

    def _warn_if_long(self, gram: Gram, cost: Callable[[], float]) -> None:
        if gram.n_rows > SMALL and (seconds := cost() / 1e9 / get_num_threads()) > _LONG_SECONDS:
            count, unit = (seconds / 60, "minute") if seconds < 7200 else (seconds / 3600, "hour")
            warn(
                f"The exact fit of {gram.n_rows:,} rows may take roughly {count:,.0f} {unit}{'s' * (count >= 1.5)}. "
                "With landmarks=2000, for example, it is approximate, and its time is linear in the rows."
            )

    def _apply(self, X: Any, weights: np.ndarray, fallback: str) -> np.ndarray:
        if self.landmarks is None or not _is_lazy(X):
            return super()._apply(X, weights, fallback)
        from kcore.dask._rows import by_chunks

        return by_chunks(partial(self._apply, weights=weights, fallback=fallback), X)


def with_zeros(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """For a precomputed kernel, whose new rows come with a value for every training row."""
    whole = np.zeros((n_rows, values.shape[1]))
    whole[rows] = values
    return whole


def _is_lazy(data: Any) -> bool:
    """Whether it is a Dask collection. This doesn't import Dask."""
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def _read_chunk(y: Any, weights: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    targets = np.empty((n_rows, 0)) if y is None else read_targets(y, n_rows).reshape(n_rows, -1)
    return targets, read_weights(weights, n_rows) if weights is None or np.any(weights) else np.zeros(n_rows)
