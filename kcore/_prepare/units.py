"""Rows of length 1."""

from typing import Any

import numpy as np
from scipy import sparse


def unit_rows(values: Any) -> Any:
    """Divide each row by its norm; zero rows stay zero. Scaling by the largest entry first keeps squares in range."""
    if not sparse.issparse(values):
        peaks = np.abs(values).max(axis=1, keepdims=True)
        scaled = values / np.where(peaks > 0, peaks, 1)
        scaled /= np.sqrt(np.einsum("ij,ij->i", scaled, scaled, dtype=np.float64)).clip(min=1)[:, None]
        return scaled
    counts = np.diff(values.indptr)
    peaks = abs(values).max(axis=1).toarray()
    data = values.data / np.repeat(np.where(peaks > 0, peaks, 1), counts)
    squares = np.bincount(np.repeat(np.arange(len(counts)), counts), data * data, len(counts))
    data /= np.repeat(np.sqrt(squares).clip(min=1), counts)
    return sparse.csr_array((data, values.indices, values.indptr), values.shape)
