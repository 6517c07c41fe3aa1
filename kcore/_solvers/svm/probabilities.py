"""Class probabilities: a sigmoid for each pair of classes (Platt 1999), and their coupling (Wu, Lin and Weng 2004)."""

import numpy as np
from scipy.special import expit

from kcore._chunks import row_slices
from kcore._core.decisions import coupling_matrices
from kcore._solvers.svm import machines
from kcore._solvers.svm.dual import Settings
from kcore._solvers.svm.matrices import Matrix
from kcore._solvers.svm.pairs import ClassPairs, pairs_of
from kcore._solvers.svm.problems import Solutions

_FOLDS = 5
_PROBES, _FEW_VALUES, _MAX_COPIES = 256, 30, 10  # for finding copies of rows
_NEWTON_STEPS, _HALVINGS = 100, 30
_MIN_SLOPE = 1e-3  # per standard deviation of the decisions; a sigmoid that sloped the other way would contradict them
_MIN_PROBABILITY = 1e-7  # of a class against one other, as in LIBSVM
_VALUES_AT_ONCE = 1 << 18


def fit_sigmoids(
    matrix: Matrix,
    pairs: ClassPairs,
    bounds: np.ndarray,
    weights: np.ndarray,
    solutions: Solutions,
    settings: Settings,
    random: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the A and B with which its first class has the probability 1 / (1 + exp(A decision + B)).

    They are fitted to cross-validated decisions. A pair with an empty class gets zeros.
    """
    folds = _folds(_first_copies(matrix, len(bounds)), pairs, random)
    decisions = _held_out_decisions(matrix, pairs, bounds, folds, solutions, settings)
    is_present = pairs.counts.all(axis=1)
    is_used = is_present.repeat(np.diff(pairs.starts))
    weights = weights[pairs.rows[is_used]]
    A, B = np.zeros((2, len(is_present)))
    A[is_present], B[is_present] = _platt(decisions[is_used], pairs.counts[is_present], weights / weights.max())
    return A, B


def _first_copies(matrix: Matrix, n_rows: int) -> np.ndarray:
    """For each row, the row whose fold it shares. A copy in the training folds would make a held-out row look easy.

    That doesn't apply to a value that is very frequent, or one of few: new rows will have it too.
    """
    random, own = np.random.default_rng(0), np.arange(n_rows)
    columns = np.sort(random.choice(n_rows, min(n_rows, _PROBES), replace=False))
    keys = matrix.product(own, columns, random.standard_normal(len(columns)))
    order = np.argsort(keys, kind="stable")
    is_new = np.append(True, np.diff(keys[order]) > 1e-13 * np.abs(keys[order[1:]]))
    starts, groups = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    if len(starts) >= _FEW_VALUES:
        is_rare = np.bincount(groups)[groups] <= _MAX_COPIES
        own[order[is_rare]] = np.minimum.reduceat(order, starts)[groups[is_rare]]
    return own


def _folds(first_copies: np.ndarray, pairs: ClassPairs, random: np.random.RandomState) -> np.ndarray:
    """Each row's fold, stratified by class. It is -1 if its class would otherwise have no row to train on."""
    folds, members = np.empty(len(first_copies), int), np.split(pairs.by_class, pairs.sizes.cumsum()[:-1])
    for rows in members:
        originals = rows[first_copies[rows] == rows]
        folds[originals] = random.permutation(len(originals)) % _FOLDS
    folds = folds[first_copies]
    for rows in members:
        if len(rows) and not np.ptp(folds[rows]):
            folds[rows] = -1
    return folds


def _held_out_decisions(
    matrix: Matrix, pairs: ClassPairs, bounds: np.ndarray, folds: np.ndarray, whole: Solutions, settings: Settings
) -> np.ndarray:
    n_pairs, of_entries = len(pairs.counts), folds[pairs.rows]
    owners = np.arange(n_pairs).repeat(np.diff(pairs.starts))
    decisions = whole.values + whole.intercepts[owners]
    for fold in range(folds.max() + 1):
        part = machines.one_against_one(matrix, pairs, np.where(folds == fold, 0, bounds), settings)
        is_held = of_entries == fold
        # With a small C, a fold's own intercept jumps with the classes' sizes by more than its decisions vary.
        shifts = np.bincount(owners, (whole.values - part.values) * ~is_held, n_pairs)
        intercepts = whole.intercepts + shifts / np.maximum(np.bincount(owners, ~is_held, n_pairs), 1)
        np.copyto(decisions, part.values + intercepts[owners], where=is_held)
    return decisions


def _platt(decisions: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression for all pairs at once, by Newton's method. `counts` has the sizes of each pair's classes."""
    sizes = counts.sum(axis=1)
    starts = np.cumsum(sizes) - sizes

    def each_row(by_pair: np.ndarray) -> np.ndarray:
        return by_pair.repeat(sizes)

    def mean(by_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(weights * by_row, starts)

    def loss(slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        logits = each_row(slopes) * scores + each_row(offsets)
        return mean(np.logaddexp(0, logits) - targets * logits)

    weights = weights / each_row(np.add.reduceat(weights, starts))
    # Laplace's rule of succession keeps the slope finite where the classes are separated.
    targets = np.column_stack([1 - 1 / (counts[:, 0] + 2), 1 / (counts[:, 1] + 2)]).ravel().repeat(counts.ravel())
    scores = decisions - each_row(centers := mean(decisions))
    deviations = np.maximum(np.sqrt(mean(scores**2)), 1e-12 * np.abs(centers) + 1e-100)
    scores /= each_row(deviations)

    slopes, prior = np.zeros(len(sizes)), np.log(mean(targets) / mean(1 - targets))
    offsets, current = prior, loss(slopes, prior)
    for _ in range(_NEWTON_STEPS):
        fitted = expit(each_row(slopes) * scores + each_row(offsets))
        errors, variances = fitted - targets, fitted * (1 - fitted)
        gradient = np.array([mean(errors * scores), mean(errors)])
        a, b, c = mean(variances * scores**2) + 1e-12, mean(variances * scores), mean(variances) + 1e-12  # the Hessian
        step = np.array([c * gradient[0] - b * gradient[1], a * gradient[1] - b * gradient[0]]) / (a * c - b * b)
        if (step * gradient).sum(axis=0).max() < 1e-12:
            break
        for _ in range(_HALVINGS):
            trial = loss(slopes - step[0], offsets - step[1])
            if not np.count_nonzero(is_worse := trial > current + 1e-14):
                break
            step[:, is_worse] /= 2
        slopes, offsets, current = slopes - step[0], offsets - step[1], trial

    slopes, offsets = np.maximum(slopes, _MIN_SLOPE) / deviations, np.where(slopes < _MIN_SLOPE, prior, offsets)
    return -slopes, slopes * centers - offsets


def coupled(decisions: np.ndarray, A: np.ndarray, B: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for each class, from a column of decisions for each pair. A class that had no rows gets 0."""
    wins = np.minimum(np.maximum(expit(-(A * decisions + B)), _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    if np.count_nonzero(A) == len(A):
        return _couple(wins, n_classes)
    present, probabilities = np.unique(pairs_of(n_classes)[A != 0]), np.zeros((len(wins), n_classes))
    probabilities[:, present] = _couple(wins[:, A != 0], len(present))
    return probabilities


def _couple(wins: np.ndarray, n_classes: int) -> np.ndarray:
    """The p that sums to 1 and minimises p' Q p, the sum over pairs of (r_ji p_i - r_ij p_j)^2."""
    if n_classes == 2:
        return np.concatenate([wins, 1 - wins], axis=1)
    p = np.empty((len(wins), n_classes))
    for rows in row_slices(len(wins), n_classes**2, _VALUES_AT_ONCE):
        p[rows] = np.linalg.solve(coupling_matrices(np.ascontiguousarray(wins[rows]), n_classes), np.ones(n_classes))
    p = np.maximum(p, np.finfo(float).eps)
    return p / p.sum(axis=1, keepdims=True)
