"""`nearest` agrees with the exact matrix, for every kernel."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.accuracy import DTYPES, exact, with_noise
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each


def check(found, by, block, own_x, own_y, skips_own):
    """Up to the promised error, the values are right and in order, and no row that was left out is better."""
    rows = np.arange(len(found.indices))[:, None]
    block[rows, found.indices].check(found.values)
    squares = (own_x.value[:, None] + own_y.value - 2 * block.value).clip(min=0)
    error = own_x.allowed[:, None] + own_y.allowed + 2 * block.allowed
    assert (abs(found.distances.astype(float) ** 2 - squares[rows, found.indices]) <= error[rows, found.indices]).all()
    keys, error = (squares, error) if by == "distance" else (-block.value, block.allowed)
    assert (np.diff(found.distances if by == "distance" else -found.values) >= 0).all()
    is_left = np.ones(keys.shape, bool)
    is_left[rows, found.indices] = False
    assert (is_left.sum(axis=1) == keys.shape[1] - found.indices.shape[1]).all(), "a row was found twice"
    if skips_own:
        assert is_left.diagonal().all()
        np.fill_diagonal(is_left, False)
    worst_kept = (keys - error)[rows, found.indices].max(axis=1)
    assert (worst_kept <= np.where(is_left, keys + error, np.inf).min(axis=1)).all()


@each(ALL)
@pytest.mark.parametrize("by", ["distance", "value"])
def test_against_the_matrix(case, by):
    k = case.kernel(3)
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z = case.data(20, 3, dtype=dtype)
        expected = exact(case, Z, dtype)
        own = with_noise(case, Z, expected)[np.diag_indices(20)]
        rows, columns = np.random.default_rng(0).integers(20, size=(2, 70))
        X, Y = take(Z, rows), take(Z, columns[:55])
        with warnings.catch_warnings():
            if k.definiteness(3) not in ("psd", "cpd"):
                warnings.filterwarnings("ignore", ".*squared distances are negative", UserWarning)
            alone, across = k.nearest(X, neighbors=9, by=by), k.nearest(X, Y, neighbors=9, by=by)
            referred = k.against(Y).nearest(X, neighbors=9, by=by)
        check(alone, by, expected.block(rows, rows), own[rows], own[rows], skips_own=True)
        for found in (across, referred):
            check(found, by, expected.block(rows, columns[:55]), own[rows], own[columns[:55]], skips_own=False)


@each(ALL)
def test_sparse_has_the_values_at_those_pairs(case):
    k, X = case.kernel(3), case.data(15, 3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*squared distances are negative", UserWarning)
        indices = k.nearest(X, neighbors=3).indices
    is_kept = np.zeros((15, 15), bool)
    is_kept[np.arange(15)[:, None], indices] = True
    is_kept |= is_kept.T
    K = k.sparse(X, neighbors=3)
    assert K.has_sorted_indices and K.data.all() and not (K != K.T).nnz
    assert_array_equal(K.toarray()[~is_kept], 0)
    exact(case, X)[is_kept].check(K.toarray()[is_kept])


@each(ALL)
def test_no_rows(case):
    k, Z = case.kernel(3), case.data(4, 3)
    found = k.nearest(take(Z, []), Z, neighbors=2)
    assert found.indices.shape == found.values.shape == found.distances.shape == (0, 2)
    assert k.sparse(take(Z, []), Z, neighbors=2).shape == (0, 4)
    with pytest.raises(ValueError, match="neighbors is 1, but Y has 0 rows"):
        k.nearest(Z, take(Z, []), neighbors=1)
