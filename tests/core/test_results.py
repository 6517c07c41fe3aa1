"""A freed result's pages serve the next one, and nothing else about a result changes."""

import numpy as np
import pytest

import kcore as kc
from kcore._core.memory import forget_spare, has_spare

X = np.arange(2100.0)[:, None]  # 35 MB of results


def test_the_pages_of_a_freed_result_are_used_again():
    forget_spare()
    address = kc.Linear()(X).ctypes.data
    assert has_spare()
    in_the_way = np.empty((2100, 2100))  # it would take that address, had it been given up
    assert kc.Linear()(X).ctypes.data == address != in_the_way.ctypes.data


def test_a_result_or_a_view_that_is_alive_is_never_overwritten():
    view = kc.Linear()(X)[5:]
    for scale in (2, 3, 4):
        assert np.array_equal(kc.Linear()(scale * X), scale**2 * X * X.T)
    assert np.array_equal(view, X[5:] * X.T)


@pytest.mark.parametrize("n_rows", [1, 2099, 2500])
def test_a_result_owns_its_memory_and_can_be_resized(n_rows):
    K = kc.Linear()(X)
    assert K.flags.owndata
    K.resize((n_rows, 2100), refcheck=False)
    assert np.array_equal(K[:2100], X[:n_rows] * X.T)
    del K
    assert np.array_equal(kc.Linear()(X), X * X.T)
