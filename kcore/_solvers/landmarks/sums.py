"""One pass over the rows, which sums the products of their features."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from kcore._prepare.rows import take_rows
from kcore._prepare.sample import Sample
from kcore._progress import progress_bar
from kcore._solvers.gram import refuse_overflow
from kcore._solvers.landmarks.basis import Basis
from kcore._solvers.landmarks.candidates import Score, standing_out
from kcore._solvers.linalg import add_product, add_square, divide, mirrored

Advance = Callable[[int], object]
Sums = tuple[np.ndarray, ...]


class Chunk(NamedTuple):
    """Some rows, whose weights are positive."""

    data: Any
    targets: np.ndarray
    weights: np.ndarray


class Rows(Protocol):
    """The training rows, wherever they are."""

    @property
    def n_rows(self) -> int: ...

    def take(self, positions: np.ndarray) -> Chunk:
        """Those at these ascending positions."""

    def standing_out(self, score: Score, count: int) -> np.ndarray:
        """The positions of at most so many rows."""

    def summed(self, job: Callable[[Chunk, Advance], Sums]) -> Sums:
        """The total of a job's results over all chunks. The job tells how many rows it has done."""


class RowsInMemory(NamedTuple):
    sample: Sample
    targets: np.ndarray
    weights: np.ndarray
    progress: bool

    @property
    def n_rows(self) -> int:
        return len(self.sample)

    def take(self, positions: np.ndarray) -> Chunk:
        data = take_rows(self.sample, positions, shares_objects=True)
        return Chunk(data, self.targets[positions], self.weights[positions])

    def standing_out(self, score: Score, count: int) -> np.ndarray:
        return standing_out(score(self.sample), count)

    def summed(self, job: Callable[[Chunk, Advance], Sums]) -> Sums:
        with progress_bar(self.progress, self.n_rows, "rows") as advance:
            return job(Chunk(self.sample, self.targets, self.weights), advance)


class Moments(NamedTuple):
    """Weighted sums over the rows. Under a basis with an anchor they are about the means, which otherwise are 0."""

    #: Of the features with each other, and with the targets.
    square: np.ndarray
    cross: np.ndarray
    feature_means: np.ndarray
    target_means: np.ndarray
    total_weight: float

    @classmethod
    def of(cls, rows: Rows, basis: Basis, allowed_error: float, prepared: Callable[[Chunk], Chunk]) -> "Moments":
        """`allowed_error` is for `square`, per unit of weight. Each chunk is `prepared` first."""
        for n_whitened in (basis.n_to_whiten(allowed_error), len(basis.factor)):
            square, cross, totals = rows.summed(partial(_sums, basis, n_whitened, prepared))
            refuse_overflow(np.isfinite(square).all())
            # Rows that are unlike the landmarks can make the sums far larger than was expected.
            if (basis.error_gains() * square.diagonal())[n_whitened:].sum() <= 10 * allowed_error * totals[0]:
                break
        square, rest = mirrored(np.asfortranarray(square)), slice(n_whitened, None)
        for columns in (square[rest], square.T[rest], cross[rest]):
            divide(columns, basis.factor[rest, rest])
        weight, sums, cross = totals[0], cross[:, :1], cross[:, 1:]
        if basis.anchor is None:
            return cls(square, cross, np.zeros(len(square)), np.zeros(len(totals) - 1), weight)
        means, target_means = sums[:, 0] / weight, totals[1:] / weight
        return cls(add_product(square, sums, means[None], -1), cross - sums * target_means, means, target_means, weight)


def _sums(basis: Basis, n_whitened: int, prepared: Callable[[Chunk], Chunk], chunk: Chunk, advance: Advance) -> Sums:
    (data, targets, weights), factor = prepared(chunk), basis.factor
    square, cross = np.zeros(factor.shape, order="F"), np.zeros((len(factor), 1 + targets.shape[1]))
    first, rest = slice(n_whitened), slice(n_whitened, None)
    for rows, block in basis.blocks(data):
        divide(block[:, first].T, factor[first, first])
        add_product(block[:, rest], block[:, first], factor[rest, first].T, -1)
        if ((roots := np.sqrt(weights[rows, None])) != 1).any():
            block *= roots
        add_square(square, block)
        add_product(cross, block.T, np.hstack([roots, roots * targets[rows]]))
        advance(len(block))
    return square, cross, np.append(weights.sum(), np.einsum("i,ij->j", weights, targets))
