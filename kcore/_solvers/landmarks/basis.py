"""The choice of landmarks, and the features that they give to any row."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kcore._bound import BoundKernel, borrowing, bound_against
from kcore._chunks import VALUES_AT_ONCE, slices
from kcore._kernel.ownership import kept_rows
from kcore._matrix.eigen import eigenpairs
from kcore._prepare.support import sample_indices
from kcore._solvers.gram import Gram, finite_diagonal, finite_matrix, refuse_indefinite, refuse_overflow
from kcore._solvers.linalg import add_product, cholesky, divide
from kcore._solvers.low_rank import partial_cholesky
from kcore.kernels.base import Kernel

_EPS = np.finfo(float).eps
_MIN_BLOCK_ROWS = 4096
_CHECKED_ROWS = 200
_MAX_JITTER = 1e-4  # a function that computes in float32 needs less
_ROUNDED = 1e-3  # how far such a function's features may exceed a row's own k(x, x)


def refuse_unless_psd(gram: Gram) -> None:
    """A kernel of which that isn't sure is tried on a sample."""
    if not gram.is_surely_psd:
        rows = sample_indices(gram.n_rows, _CHECKED_ROWS, seed=1)
        refuse_indefinite(gram.kernel, eigenpairs(finite_matrix(gram.given.in_float64().take(rows, rows)))[0])


class Basis(NamedTuple):
    """A row's features are L^-1 k(landmarks, row), where L L' is the landmarks' own matrix.

    For a centred model the first landmark is the anchor: it is the origin of the feature space, and has no feature.
    So the coefficients sum to 0, as the exact ones do, and the origin of inner products may be moved.
    """

    kernel: Kernel
    landmarks: Any
    #: Their positions among the candidates.
    indices: np.ndarray
    factor: np.ndarray
    #: The anchor's kernel values with the other landmarks, less that with itself. None if there is no anchor.
    anchor: np.ndarray | None

    @classmethod
    def among(cls, candidates: Gram, count: int, is_centered: bool) -> "Basis":
        bound = candidates.given.in_float64().without_noise()
        refuse_unless_psd(candidates)
        indices = _chosen(bound.about_middle() if is_centered else bound, count, is_centered)
        landmarks = kept_rows(candidates.kernel, candidates.sample, indices)
        unknown = np.empty(0)
        basis = cls(candidates.kernel, landmarks, indices, unknown, unknown if is_centered else None)._factored()
        if not candidates.is_surely_psd:
            basis._check_lengths(candidates, sample_indices(candidates.n_rows, _CHECKED_ROWS, seed=2))
        return basis

    def _factored(self) -> "Basis":
        matrix = finite_matrix(self.against(self.landmarks))
        sizes, basis = np.abs(matrix.diagonal()), self
        if self.anchor is not None:
            basis, sizes = self._replace(anchor=matrix[0, 1:] - matrix[0, 0]), sizes[1:] + sizes[0]
        matrix = basis._about_anchor(matrix)[len(matrix) - len(sizes) :]
        # The jitter keeps the features finite where the kernel's rounding errors make its matrix singular.
        jitter = jitter_for(len(sizes))
        while jitter < _MAX_JITTER:
            factor = np.array(matrix.T, order="F")
            np.fill_diagonal(factor, matrix.diagonal() + jitter * np.where(sizes > 0, sizes, 1))
            if not len(factor) or not cholesky(factor):
                return basis._replace(factor=factor)
            jitter *= 100
        raise ValueError(_not_psd(self.kernel))

    def _check_lengths(self, candidates: Gram, rows: np.ndarray) -> None:
        """The landmarks' own matrix can be positive definite while other rows' features are longer than the rows."""
        values, own = finite_matrix(self.against(candidates.sample).take(rows)), candidates.given.in_float64()
        diagonal = finite_diagonal(own)
        squares = sizes = diagonal[rows]
        if self.anchor is not None:
            at_anchor = diagonal[anchor := self.indices[:1]]
            squares = sizes + at_anchor - 2 * finite_matrix(own.without_noise().take(rows, anchor))[:, 0]
            sizes = sizes + at_anchor
        features = self.whitened(self._about_anchor(values).T)
        if (np.square(features).sum(axis=0) > squares + _ROUNDED * sizes.max()).any():
            raise ValueError(_not_psd(self.kernel))

    def against(self, data: Any) -> BoundKernel:
        bound = bound_against(borrowing(self.kernel, "the landmarks", self.landmarks), data).in_float64()
        return bound if self.anchor is None else bound.about_middle()

    def _about_anchor(self, values: np.ndarray) -> np.ndarray:
        """A view of the rows' kernel values, changed in place to the inner products about the anchor."""
        if self.anchor is None:
            return values
        by_row = np.column_stack([values[:, 0], np.ones(len(values))])
        return add_product(values[:, 1:], by_row, np.array([np.ones(len(self.anchor)), self.anchor]), -1)

    def blocks(self, data: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """L times the features, with a row for each of the data's. A block overwrites the one before."""
        bound = self.against(data)
        (n_rows, count), height = bound.shape, max(_MIN_BLOCK_ROWS, VALUES_AT_ONCE // bound.shape[1])
        room = np.empty((min(height, n_rows), count))
        for rows in slices(n_rows, height):
            refuse_overflow(bound.take(rows).fill(block := room[: rows.stop - rows.start]))
            yield rows, self._about_anchor(block)

    def whitened(self, columns: np.ndarray) -> np.ndarray:
        """L^-1 times the columns, in place."""
        return divide(columns, self.factor)

    def slopes(self, weights: np.ndarray) -> np.ndarray:
        """What multiplies a block to give the features times these weights."""
        return divide(np.array(weights, order="F"), self.factor, transposed=True)

    def function(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features times the weights, as coefficients of the landmarks' kernel values and a constant."""
        slopes = self.slopes(weights)
        if self.anchor is None:
            return slopes, np.zeros(slopes.shape[1])
        return np.vstack([-slopes.sum(axis=0), slopes]), -self.anchor @ slopes

    def energies(self) -> np.ndarray:
        """Roughly the mean square of each feature."""
        return np.einsum("ij,ij->j", self.factor, self.factor) / max(len(self.factor), 1)

    def n_to_whiten(self, allowed_error: float) -> int:
        """How many of the first features to compute before summing squares, for this error in each row's term.

        Applying L^-1 to the sums alone takes half the time, but it magnifies their rounding errors. The first features
        hold most of the sums, so taking those out of the other columns is usually enough.
        """
        errors = self.energies() * np.einsum("i,ij,ij->j", self.error_gains(), self.factor, self.factor)
        return int(np.count_nonzero(~(np.cumsum(errors[::-1]) <= allowed_error)))

    @np.errstate(all="ignore")
    def error_gains(self) -> np.ndarray:
        """For each column of the blocks, the error that L^-1 makes of the rounding in its sum of squares, per unit."""
        probes = np.random.default_rng(0).standard_normal((len(self.factor), 8))
        return _EPS * np.square(self.slopes(probes)).mean(axis=1)


def _chosen(bound: BoundKernel, count: int, is_centered: bool) -> np.ndarray:
    rng = np.random.default_rng(0)
    if not is_centered:
        pivots = partial_cholesky(bound, count, rng, "mixed", progress=False).pivots
        return pivots if len(pivots) else np.zeros(1, np.intp)  # the kernel is 0
    # The shortest row cancels least. Among equals, the first may be at an end of sorted data.
    order = rng.permutation(bound.shape[0])
    anchor = order[[finite_diagonal(bound)[order].argmin()]]
    values = finite_matrix(bound.take(anchor))[0]
    return np.append(
        anchor, partial_cholesky(bound, count - 1, rng, "mixed", False, values - values[anchor] / 2).pivots
    )


def jitter_for(count: int) -> float:
    """The rounding error in the eigenvalues of so many landmarks' matrix, beside its entries."""
    return 4 * _EPS * math.sqrt(max(count, 1))


def _not_psd(kernel: Kernel) -> str:
    return f"{kernel!r} is not positive semi-definite on these rows, so landmarks can't approximate it. Use another."
