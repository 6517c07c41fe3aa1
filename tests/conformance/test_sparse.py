"""Promise 2 for `sparse`: it agrees with the exact matrix, for every kernel and by every route."""

import numpy as np

from tests.support.accuracy import DTYPES, exact, with_noise
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.csr import ROUTES, assert_keeps, route


@each(ALL)
def test_thresholds(case):
    k = case.kernel(3)
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z = case.data(20, 3, dtype=dtype)
        expected = exact(case, Z, dtype)
        rows, columns = np.random.default_rng(0).integers(20, size=(2, 70))
        X, Y = take(Z, rows), take(Z, columns[:55])
        problems = [
            ((X,), with_noise(case, X, expected.block(rows, rows))),
            ((X, Y), expected.block(rows, columns[:55])),
        ]
        for threshold in (0, float(np.quantile(abs(expected.value), 0.8))):
            for name in ROUTES:
                for arguments, block in problems:
                    with route(name):
                        K = k.sparse(*arguments, threshold=threshold)
                    assert_keeps(K, block.value.astype(dtype), dtype(threshold), 1.1 * block.allowed)
            assert k.estimate_nnz(X, Y, threshold=threshold) == K.nnz


@each(ALL)
def test_no_rows(case):
    k, Z = case.kernel(3), case.data(4, 3)
    assert k.sparse(take(Z, []), Z, threshold=0).shape == (0, 4)
    assert k.sparse(Z, take(Z, []), threshold=0).shape == (4, 0)
    assert k.estimate_nnz(Z, take(Z, []), threshold=0) == 0


@each(ALL)
def test_compact_kernels_need_no_threshold(case):
    k, Z = case.kernel(3), case.data(9, 3)
    try:
        K = k.sparse(Z)
    except ValueError as error:
        assert not k.is_compact(3)
        assert "no exact zeros" in str(error)
        assert "threshold" in str(error)
    else:
        assert_keeps(K, k(Z))
