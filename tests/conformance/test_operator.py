"""`operator` and `blocks` agree with the exact matrix, for every kernel."""

import numpy as np

from tests.support.accuracy import DTYPES, exact, with_noise
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS, each
from tests.support.csr import route


def problems(case):
    """Arguments with their exact matrices. They span several tiles, and end in part of one."""
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z = case.data(20, 3, dtype=dtype)
        expected = exact(case, Z, dtype)
        rows, columns = np.random.default_rng(0).integers(20, size=(2, 101))
        X, Y = take(Z, rows), take(Z, columns[:55])
        yield (X,), with_noise(case, X, expected.block(rows, rows))
        yield (X, X), expected.block(rows, rows)
        yield (X, Y), expected.block(rows, columns[:55])


@each(ALL)
def test_products(case):
    k, rng = case.kernel(3), np.random.default_rng(1)
    for arguments, expected in problems(case):
        for name in ("search", "scan"):
            with route(name):
                A = k.operator(*arguments)
                assert (A.shape, A.dtype) == (expected.value.shape, expected.dtype)
                for B, value, allowed in [
                    (A, expected.value, expected.allowed),
                    (A.T, expected.value.T, expected.allowed.T),
                ]:
                    V = rng.standard_normal((B.shape[1], 2))
                    assert np.all(abs(B @ V - value.astype(float) @ V) <= allowed.astype(float) @ abs(V))


@each(ALL)
def test_blocks(case):
    k = case.kernel(3)
    for arguments, expected in problems(case):
        slices, blocks = zip(*k.blocks(*arguments, rows=40), strict=True)
        assert slices == (slice(0, 40), slice(40, 80), slice(80, 101))
        expected.check(np.vstack(blocks))


@each(ALL)
def test_no_rows(case):
    k, Z = case.kernel(3), case.data(4, 3)
    A = k.operator(take(Z, []), Z)
    assert (A @ np.ones(4)).shape == (0,)
    assert np.array_equal(A.T @ np.ones(0), np.zeros(4))
    assert list(k.blocks(take(Z, []), Z)) == []
    assert [block.shape for _, block in k.blocks(Z, take(Z, []))] == [(4, 0)]
