"""The rows among which landmarks are chosen: a sample, and those that stand out from it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kcore._bound import BoundKernel
from kcore._chunks import VALUES_AT_ONCE
from kcore._machine import require_memory
from kcore._prepare.support import sample_indices
from kcore._solvers.gram import Gram, finite_diagonal
from kcore._solvers.low_rank import LONG, usual_size
from kcore.kernels.base import Kernel

#: A score for each row of some data, which is above 1 for those that stand out.
Score = Callable[[Any], np.ndarray]


def sample_for(n_rows: int, count: int) -> np.ndarray:
    """The sample for this many landmarks. It refuses a count whose matrices wouldn't fit."""
    require_memory(48 * count**2, f"A fit on {count:,} landmarks", "Use fewer landmarks.")
    return sample_indices(n_rows, max(3 * count, VALUES_AT_ONCE // count), seed=0)


def score_beside(sample: Gram, count: int) -> Score | None:
    """None if all of the sample's rows are equally long, as they are under a stationary kernel."""
    if (features := sample.narrow_features("auto")) and features.shape[1] <= count and not features.is_sparse:
        columns = features.dense()
        return partial(_novelties, sample.kernel, columns.min(axis=0), columns.max(axis=0))
    diagonal = finite_diagonal(sample.given.in_float64())
    if np.ptp(diagonal) <= 1e-9 * diagonal.max():
        return None
    return partial(_lengths, sample.kernel, LONG * usual_size(diagonal))


def _lengths(kernel: Kernel, unit: float, data: Any) -> np.ndarray:
    return finite_diagonal(BoundKernel.of(kernel, data, is_paired=True).in_float64()) / unit


def _novelties(kernel: Kernel, low: np.ndarray, high: np.ndarray, data: Any) -> np.ndarray:
    """Under a linear kernel: how far each row is beyond the sample's range in some column, such as a rare category."""
    features = BoundKernel.of(kernel, data).features()
    assert features is not None
    excesses = np.maximum(low - (columns := features.dense()), columns - high).clip(min=0)
    with np.errstate(all="ignore"):
        return np.where(excesses > 0, excesses / (high - low), 0).max(axis=1)


def standing_out(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of at most `count` of the highest scores above 1."""
    above = np.flatnonzero(scores > 1)
    return above[np.argsort(-scores[above], kind="stable")[:count]]
