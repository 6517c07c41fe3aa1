"""Class probabilities: a sigmoid for each pair of classes (Platt 1999), and their coupling (Wu, Lin and Weng 2004)."""

from itertools import combinations

import numpy as np
from scipy.special import expit

from kcore._chunks import row_slices
from kcore._solvers.svm import machines
from kcore._solvers.svm.dual import DualSolution, Settings
from kcore._solvers.svm.matrices import Matrix

_FOLDS = 5
_PROBES, _FEW_VALUES, _MAX_COPIES = 256, 30, 10  # for finding copies of rows
_NEWTON_STEPS, _HALVINGS = 100, 30
_MIN_SLOPE = 1e-3  # per standard deviation of the decisions; a sigmoid that sloped the other way would contradict them
_MIN_PROBABILITY = 1e-7  # of a class against one other, as in LIBSVM
_VALUES_AT_ONCE = 1 << 18


def fit_sigmoids(
    matrix: Matrix,
    members: list[np.ndarray],
    bounds: np.ndarray,
    weights: np.ndarray,
    solutions: list[DualSolution],
    settings: Settings,
    random: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the A and B with which its first class has the probability 1 / (1 + exp(A decision + B)).

    They are fitted to cross-validated decisions. A pair with an empty class gets zeros.
    """
    folds, pairs = _folds(_first_copies(matrix, len(bounds)), members, random), list(combinations(members, 2))
    present = [index for index, pair in enumerate(pairs) if all(map(len, pair))]

    def cross_validate(view: Matrix, index: int) -> np.ndarray:
        return _held_out_decisions(view, *pairs[index], bounds, folds, solutions[index], settings)

    decisions = machines.for_each_pair(cross_validate, present, matrix, members, settings)
    counts = np.array([list(map(len, pairs[index])) for index in present])
    weights = weights[np.concatenate([rows for index in present for rows in pairs[index]])]
    A, B = np.zeros((2, len(pairs)))
    A[present], B[present] = _platt(np.concatenate(decisions), counts, weights / weights.max())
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


def _folds(first_copies: np.ndarray, members: list[np.ndarray], random: np.random.RandomState) -> np.ndarray:
    """Each row's fold, stratified by class. It is -1 if its class would otherwise have no row to train on."""
    folds = np.empty(len(first_copies), int)
    for rows in members:
        originals = rows[first_copies[rows] == rows]
        folds[originals] = random.permutation(len(originals)) % _FOLDS
    folds = folds[first_copies]
    for rows in members:
        if len(rows) and not np.ptp(folds[rows]):
            folds[rows] = -1
    return folds


def _held_out_decisions(
    matrix: Matrix,
    first: np.ndarray,
    second: np.ndarray,
    bounds: np.ndarray,
    folds: np.ndarray,
    whole: DualSolution,
    settings: Settings,
) -> np.ndarray:
    rows, decisions = np.concatenate([first, second]), whole.values + whole.intercept
    for fold in range(_FOLDS):
        is_held = folds[rows] == fold
        if is_held.any():
            training = first[folds[first] != fold], second[folds[second] != fold]
            part = machines.two_classes(matrix, *training, bounds, settings)
            support = np.flatnonzero(part.coefficients)
            # With a small C, a fold's own intercept jumps with the classes' sizes by more than its decisions vary.
            intercept = whole.intercept + (whole.values[~is_held] - part.values).mean()
            decisions[is_held] = intercept
            if part.weights is not None:
                decisions[is_held] += matrix.features[rows[is_held]] @ part.weights
            elif len(support):
                decisions[is_held] += matrix.product(rows[is_held], rows[~is_held][support], part.coefficients[support])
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
        gradient = np.column_stack([mean(errors * scores), mean(errors)])
        hessian = np.column_stack([mean(variances * scores**power) for power in (2, 1, 1, 0)]).reshape(-1, 2, 2)
        step = np.linalg.solve(hessian + 1e-12 * np.eye(2), gradient[:, :, None])[:, :, 0]
        if (step * gradient).sum(axis=1).max() < 1e-12:
            break
        for _ in range(_HALVINGS):
            trial = loss(slopes - step[:, 0], offsets - step[:, 1])
            if not (is_worse := trial > current + 1e-14).any():
                break
            step[is_worse] /= 2
        slopes, offsets, current = slopes - step[:, 0], offsets - step[:, 1], trial

    slopes, offsets = np.maximum(slopes, _MIN_SLOPE) / deviations, np.where(slopes < _MIN_SLOPE, prior, offsets)
    return -slopes, slopes * centers - offsets


def coupled(decisions: np.ndarray, A: np.ndarray, B: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for each class, from a row of decisions for each pair. A class that had no rows gets 0."""
    first, second = (classes[A != 0] for classes in np.triu_indices(n_classes, 1))
    wins = expit(-(A * decisions.T + B)[:, A != 0]).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    present, probabilities = np.union1d(first, second), np.zeros((len(wins), n_classes))
    for rows in row_slices(len(wins), len(present) ** 2, _VALUES_AT_ONCE):
        probabilities[rows, present] = _couple(wins[rows], len(present))
    return probabilities


def _couple(wins: np.ndarray, n_classes: int) -> np.ndarray:
    """The p that sums to 1 and minimises p' Q p, the sum over pairs of (r_ji p_i - r_ij p_j)^2."""
    if n_classes == 2:
        return np.hstack([wins, 1 - wins])
    r = np.zeros((len(wins), n_classes, n_classes))
    (i, j), diagonal = np.triu_indices(n_classes, 1), np.arange(n_classes)
    r[:, i, j], r[:, j, i] = wins, 1 - wins
    Q = -r * r.transpose(0, 2, 1)
    Q[:, diagonal, diagonal] = np.einsum("nij,nij->nj", r, r)
    # Adding 1 to each entry changes p' Q p by a constant, and makes Q regular.
    p = np.linalg.solve(Q + 1, np.ones(n_classes)).clip(min=np.finfo(float).eps)
    return p / p.sum(axis=1, keepdims=True)
