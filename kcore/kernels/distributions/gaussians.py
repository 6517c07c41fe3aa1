"""The probability product between Gaussians and their mixtures, in logarithms."""

import math
from collections.abc import Hashable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kcore._graph.encodings import Encoding
from kcore._graph.nodes import Block, Evaluator, Index
from kcore._kernel.inputs import Inputs
from kcore._prepare.models import Mixture, read_model
from kcore._prepare.sample import Sample
from kcore._prepare.side import Pair

_CELLS = 1 << 19
_LOG_OF_NOTHING = -1e6  # finite, since sinks would mistake an infinity for an overflow


class _Mixtures(NamedTuple):
    """One side's mixtures. For error messages, `widths` and `names` map each one found to the first row with it."""

    mixtures: list[Mixture]
    widths: dict[int, str]
    names: dict[tuple[Hashable, ...], str]
    is_diagonal: bool


class _Components(NamedTuple):
    """The Gaussians of all of one argument's rows, end to end."""

    starts: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    #: The logarithm of the factors that depend on this Gaussian alone.
    log_factors: np.ndarray


def log_product(inputs: Inputs, rho: float, is_rescaled: bool = False) -> Block:
    """Return log k(x, y). If `is_rescaled`, each row is scaled so that its value against itself is near 1."""
    reads = inputs.encoded(_read, rho)
    return Block(partial(_bind, reads, rho, is_rescaled), reads)


def _bind(
    reads: tuple[Encoding, ...], rho: float, is_rescaled: bool, pair: Pair, x: _Mixtures, y: _Mixtures
) -> Evaluator:
    _require_same_features(y.widths | x.widths, y.names | x.names)
    d, is_diagonal = next(iter(x.widths | y.widths), 1), x.is_diagonal and y.is_diagonal
    left, right = pair.read(Encoding(_components, each, d, is_diagonal, rho, is_rescaled) for each in reads)

    def paired(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        total = np.full(len(rows), _LOG_OF_NOTHING)
        n_left, n_right = left.counts[rows], right.counts[columns]
        for a, b in product(range(n_left.max()), range(n_right.max())):
            at = np.flatnonzero((a < n_left) & (b < n_right))
            terms = _log_overlaps(left, left.starts[rows[at]] + a, right, right.starts[columns[at]] + b, rho)
            total[at] = np.logaddexp(total[at], terms)
        return total

    def rectangle(rows: Index, columns: Index) -> np.ndarray:
        down, across = np.arange(len(left.counts))[rows], np.arange(len(right.counts))[columns]
        return paired(down.repeat(len(across)), np.tile(across, len(down))).reshape(len(down), len(across))

    return Evaluator(rectangle, paired, window=max(1, math.isqrt(_CELLS // (d if is_diagonal else d * d))))


def _read(sample: Sample, rho: float) -> _Mixtures:
    mixtures = []
    for row, cell in enumerate(sample.objects()):
        subject = f"{sample.name}'s row {row}"
        try:
            mixture = read_model(subject, cell)
        except TypeError as error:
            raise TypeError(f"{error}. ProbabilityProduct compares Gaussians only with other Gaussians.") from None
        if not isinstance(mixture, Mixture):
            raise TypeError(f"{subject} is a hidden Markov model; ProbabilityProduct takes Gaussians and mixtures")
        if rho != 1 and len(mixture.weights) > 1:
            raise ValueError(f"{subject} is a mixture, and those have a closed form only for rho=1, not {rho}")
        mixtures.append(mixture)
    rows = [(f"{sample.name}'s row {row}", mixture) for row, mixture in enumerate(mixtures)][::-1]
    widths = {mixture.means.shape[1]: place for place, mixture in rows}
    names = {tuple(mixture.labels): place for place, mixture in rows if mixture.labels}
    _require_same_features(widths, names)
    return _Mixtures(mixtures, widths, names, all(mixture.covariances.ndim == 2 for mixture in mixtures))


def _require_same_features(*kinds: dict[Any, str]) -> None:
    for found in kinds:
        if len(found) > 1:
            listed = " and ".join(f"{place} has {features}" for features, place in found.items())
            raise ValueError(f"all the Gaussians must have the same features, in one order, but {listed}")


def _components(rows: _Mixtures, d: int, is_diagonal: bool, rho: float, is_rescaled: bool) -> _Components:
    mixtures = rows.mixtures
    counts = np.array([len(mixture.weights) for mixture in mixtures], np.intp)
    weights = np.concatenate([np.empty(0), *(mixture.weights for mixture in mixtures)])
    means = np.concatenate([np.empty((0, d)), *(mixture.means for mixture in mixtures)])
    covariances = [np.empty((0, d)), *(mixture.covariances for mixture in mixtures)]
    if not is_diagonal:
        covariances = [each if each.ndim == 3 else each[:, :, None] * np.eye(d) for each in covariances]
    stacked = np.concatenate(covariances)
    constant = d / 2 * ((1 - 2 * rho) * math.log(2 * math.pi) - math.log(2 * rho))
    with np.errstate(divide="ignore"):
        log_factors = np.log(weights) + (1 - rho) * _whiten(stacked, means * 0)[0] + constant / 2
    side = _Components(np.cumsum(counts) - counts, counts, means, stacked, log_factors)
    return _rescaled(side) if is_rescaled else side


def _rescaled(side: _Components) -> _Components:
    """Scale each row so that its largest component has an overlap of 1 with itself."""
    own = side.log_factors - _whiten(side.covariances, side.means * 0)[0] / 2
    return side._replace(log_factors=side.log_factors - np.maximum.reduceat(own, side.starts).repeat(side.counts))


def _log_overlaps(left: _Components, i: np.ndarray, right: _Components, j: np.ndarray, rho: float) -> np.ndarray:
    # With the mean of the covariances rather than their sum, the determinants of equal Gaussians cancel exactly.
    with np.errstate(over="ignore", invalid="ignore"):
        log_root, z = _whiten(left.covariances[i] / 2 + right.covariances[j] / 2, left.means[i] - right.means[j])
        squared = np.fmin(np.square(z).sum(axis=1), np.inf)  # a NaN comes from an overflow
        return left.log_factors[i] + right.log_factors[j] - log_root - rho / 4 * squared


def _whiten(covariances: np.ndarray, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log |L| and L^-1 times the difference, for each covariance L L'."""
    if covariances.ndim == 2:
        return np.log(covariances).sum(axis=1) / 2, differences / np.sqrt(covariances)
    roots, z = np.linalg.cholesky(covariances), np.empty_like(differences)
    for k in range(differences.shape[1]):  # NumPy has no stacked triangular solve, and SciPy's loops in Python
        z[:, k] = (differences[:, k] - np.vecdot(roots[:, k, :k], z[:, :k])) / roots[:, k, k]
    return np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1), z
