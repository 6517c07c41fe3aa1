"""Rows that are the same site to a kernel, whatever its parameters."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from kcore._bound import BoundKernel
from kcore._kernel.parts import parts_of
from kcore._kernel.units import PartInputs
from kcore._prepare.numbers import column_cells
from kcore._prepare.sample import Sample
from kcore._solvers.repeats import Repeats
from kcore.kernels.base import Kernel
from kcore.kernels.combinators.sphere import OnSphere
from kcore.kernels.constant import White


def same_sites(kernel: Kernel, sample: Sample, basis: np.ndarray) -> Repeats:
    """They are equal in all that the kernel's parts read, and in the trend's basis."""
    inputs = PartInputs(kernel, sample)
    samples = {id(each := inputs.sample(part)): each for part in inputs.readers if not isinstance(part, OnSphere)}
    codes, own = [_codes_of(each) for each in samples.values()], np.arange(len(sample))
    if not codes or any(np.array_equal(each, own) for each in codes):
        return Repeats(own)
    return Repeats(_first_equal(np.column_stack([*codes, basis.round(9)])))


def has_white(kernel: Kernel) -> bool:
    return any(isinstance(part, White) and part.noise for part in parts_of(kernel))


def own_noise(kernel: Kernel, sample: Sample) -> np.ndarray:
    """For each row, whether the kernel adds noise to it. A kernel of scikit-learn's may do so without a White."""
    bound = BoundKernel.of(kernel, sample, is_paired=True).in_float64()
    noisy, noiseless = (each.diagonal(warns=False) for each in (bound, bound.without_noise()))
    return ~np.isclose(noisy, noiseless, rtol=1e-12, atol=0)


def replicated_sites(
    kernel: Kernel, sample: Sample, basis: np.ndarray, noise_variances: np.ndarray
) -> np.ndarray | None:
    """For each row the number of its site, in the order of their first rows. None if no rows can be collapsed."""
    repeats, own = same_sites(kernel, sample, basis), np.arange(len(sample))
    if not repeats.is_copy.any():
        return None
    # A row without noise has no weight in a mean, so it stays a site of its own.
    noisy = np.flatnonzero((noise_variances > 0) | own_noise(kernel, sample))
    first = own.copy()
    first[noisy] = noisy[_first_equal(repeats.first[noisy, None])] if len(noisy) else noisy
    return None if np.array_equal(first, own) else np.cumsum(first == own)[first] - 1


def _codes_of(sample: Sample) -> np.ndarray:
    """A row of numbers for each row, which are equal if the rows are."""
    if sample.table is not None and not sample.is_objects:
        return np.column_stack([_numbered(column_cells(sample.name, each).tolist()) for each in sample.table.values()])
    if isinstance(sample.data, np.ndarray) and sample.data.dtype.kind in "biuf":
        return _first_equal(sample.data.reshape(len(sample), -1))
    if sparse.issparse(sample.data):
        rows = sample.points().values.tolil()
        return _numbered(zip(rows.rows, rows.data, strict=True))
    return _numbered(sample.data)


def _first_equal(rows: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(rows + 0)  # which turns -0.0 into 0.0
    # Sorting whole rows is slow, and most data has a column without repeats.
    if any(np.diff(np.sort(column)).all() for column in rows.T[:2] if np.isfinite(column).all()):
        return np.arange(len(rows))
    _, first, inverse = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    return first[inverse]


def _numbered(cells: Iterable[Any]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(_key(cell), len(numbers)) for cell in cells])


def _key(cell: Any) -> Hashable:
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    if isinstance(cell, list | tuple):
        return tuple(map(_key, cell))
    if isinstance(cell, float) and cell != cell:
        return None
    return frozenset(cell) if isinstance(cell, set) else cell if isinstance(cell, Hashable) else (id, id(cell))
