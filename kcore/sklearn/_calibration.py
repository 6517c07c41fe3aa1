"""Probabilities from scikit-learn's calibration, on folds that leave every class something to train on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold

_FOLDS = 5


def calibrated(
    model: Any, X: Any, labels: np.ndarray, weights: np.ndarray | None, members: list[np.ndarray]
) -> CalibratedClassifierCV:
    """Fit a calibrated copy of the model. `members` has each class's rows of positive weight."""
    if isinstance(model.kernel, str):
        X = list(X) if isinstance(X, tuple) else X
    elif isinstance(X, tuple) or (isinstance(X, Mapping) and not hasattr(X, "shape")):
        raise TypeError("probability=True splits X into folds, so X must be an array, a list or a data frame")
    with config_context(enable_metadata_routing=False):  # routing would require a request for the weights
        found = CalibratedClassifierCV(model, cv=_folds(labels, members), ensemble=False).fit(X, labels, weights)
    return found.set_params(cv=None)  # so that no pickle holds the folds


def _folds(labels: np.ndarray, members: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Stratified folds. A class's only row, and rows of weight 0, train in all and are scored in the first."""
    everything, splittable = np.arange(len(labels)), [rows for rows in members if len(rows) > 1]
    if not splittable:
        return [(everything, everything)]
    rows = np.sort(np.concatenate(splittable))
    splitter = StratifiedKFold(min(_FOLDS, *map(len, splittable)))
    held_out = [rows[test] for _, test in splitter.split(rows, labels[rows])]
    scored = [np.union1d(held_out[0], np.delete(everything, rows)), *held_out[1:]]
    return [(np.delete(everything, out), test) for out, test in zip(held_out, scored, strict=True)]
