"""The derivatives of predictions in the new rows."""

from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._prepare.sample import Sample


def in_rows(bound: BoundKernel, weights: Any) -> np.ndarray:
    """The gradient in X of the weighted sum of the kernel's values. The members of a tuple lie side by side."""
    found = bound.contract(weights, ["X"], checks_weights=False)["X"]
    return side_by_side(found)


def side_by_side(parts: Any) -> np.ndarray:
    return np.hstack(list(map(side_by_side, parts))) if isinstance(parts, tuple) else parts


def of_prior_variances(bound: BoundKernel, has_noise: bool = False) -> np.ndarray | float:
    if bound.kernel.is_stationary():
        return 0.0
    own, each_with_itself = bound.gram(), sparse.eye_array(bound.shape[0], format="csr")
    return in_rows(own, each_with_itself) if has_noise else 2 * in_rows(own.without_noise(), each_with_itself)


def like_rows(sample: Sample, gradient: np.ndarray) -> Any:
    """The inverse of `side_by_side`."""
    if sample.parts is None:
        return gradient
    ends = np.cumsum([_width_of(part) for part in sample.parts])
    return tuple(map(like_rows, sample.parts, np.split(gradient, ends[:-1], axis=1)))


def _width_of(sample: Sample) -> int:
    return (sample.width or 0) if sample.parts is None else sum(map(_width_of, sample.parts))
