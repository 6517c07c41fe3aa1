"""Rows that are the same site to a kernel without noise, whatever its parameters."""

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
    own = np.arange(len(sample))
    if any(isinstance(part, White) and part.noise for part in parts_of(kernel)):
        return Repeats(own)
    inputs = PartInputs(kernel, sample)
    samples = {id(each := inputs.sample(part)): each for part in inputs.readers if not isinstance(part, OnSphere)}
    codes = [_codes_of(each) for each in samples.values()]
    repeats = Repeats(_first_equal(np.column_stack([*codes, basis.round(9)])) if codes else own)
    if repeats.is_copy.any():  # a kernel of scikit-learn's may hide its noise
        bound = BoundKernel.of(kernel, sample, is_paired=True).in_float64()
        noisy, noiseless = (each.diagonal(warns=False) for each in (bound, bound.without_noise()))
        if not np.allclose(noisy, noiseless, rtol=1e-12, atol=0):
            return Repeats(own)
    return repeats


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
