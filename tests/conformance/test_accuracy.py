"""Promise 1: values are within 1e-12 (float64) or 1e-5 (float32) of exact, wherever the data lies."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support.accuracy import DTYPES, exact, with_noise
from tests.support.case import take
from tests.support.cases import ALL, ON_ARRAYS
from tests.support.problem import Problem, problem
from tests.support.representatives import cases_on, on_each_set
from tests.support.samples import EXTREME_KINDS, KINDS
from tests.support.terms import can_expand

pytestmark = pytest.mark.usefixtures("instruction_set")

# One row and one column, then either side of the register and cache tiles.
SHAPES = [(1, 1), (1, 97), (97, 1), (2, 193), (193, 3), (7, 47), (8, 48), (9, 49), (95, 17), (96, 96)]


@on_each_set(ALL)
def test_ordinary_data(case):
    problem(case, 9, 4).check()


@on_each_set(ON_ARRAYS)
def test_hard_data(case, expanding_early):
    for kind, dtype in product(KINDS, DTYPES):
        is_extreme = kind in EXTREME_KINDS
        problem(case, 6, 3, kind=kind, dtype=dtype).check(label=kind, is_extreme=is_extreme)
        assert not expanding_early, kind
        problem(case, 104, 14, kind=kind, dtype=dtype).check(label=kind, is_extreme=is_extreme)
        # On other kinds, too many pairs would have to be recomputed, or the values need long double.
        if can_expand(case) and kind in ("normal", "far_from_origin", "near_duplicates") and dtype == np.float64:
            assert expanding_early, kind
        expanding_early.clear()


@on_each_set(ON_ARRAYS)
def test_widths(case):
    for dtype in DTYPES:
        for d in (1, 2, 7, 8, 17, 32, 33, 65, 257, 800):
            problem(case, 9, d, kind="near_duplicates", dtype=dtype, checked=3).check(is_extreme=d == 800)


@on_each_set(ON_ARRAYS)
def test_long_sums_of_equal_terms(case):
    """Equal terms round the same way, so their errors add up instead of averaging out."""
    for dtype in DTYPES:
        constant_rows(case, dtype).check()


@cache
def constant_rows(case, dtype, d=4099):
    Z = np.repeat(np.array([[0.1], [0.7], [0.9], [1.01]], dtype), d, axis=1)
    found = Problem(case, case.domain(Z), 2, d, dtype, checked=2)
    # Values that all overflow show no rounding error, and `test_widths` has a product that does.
    is_blind = d > 513 and all((abs(each.value) > np.finfo(float).max).all() for each in (found.cross, found.gram))
    return constant_rows(case, dtype, 513) if is_blind else found


@on_each_set(ALL)
def test_every_entry_of_ragged_shapes(case):
    """Rows are drawn from a small pool, whose exact matrix then gives every entry of a large one."""
    rng = np.random.default_rng(0)
    k = case.kernel(5)
    for dtype in DTYPES if case in ON_ARRAYS else [np.float64]:
        Z, expected = pool(case, dtype)
        for n, m in SHAPES:
            rows, columns = rng.integers(23, size=n), rng.integers(23, size=m)
            expected.block(rows, columns).check(k(take(Z, rows), take(Z, columns)), f"{n} x {m}")
        for n in (1, 8, 49, 97, 193):
            rows = rng.integers(23, size=n)
            X = take(Z, rows)
            with_noise(case, X, expected.block(rows, rows)).check(k(X), f"k(X) of {n} rows")


@cache
def pool(case, dtype):
    Z = case.data(23, 5, dtype=dtype)
    return Z, exact(case, Z, dtype)


@st.composite
def finite_arrays(draw):
    dtype = draw(st.sampled_from(DTYPES))
    bits = np.finfo(dtype).bits
    cells = st.floats(-4, 4, width=bits) | st.floats(allow_nan=False, allow_infinity=False, width=bits)
    return draw(arrays(dtype, st.tuples(st.integers(2, 5), st.integers(1, 5)), elements=cells))


@settings(max_examples=40)
@given(finite_arrays())
def test_any_finite_input(instruction_set, cells):
    # Drawing an example costs more than evaluating it, so each one serves all the cases.
    for case in cases_on(instruction_set, ON_ARRAYS):
        Z = case.domain(cells)
        exact(case, Z, Z.dtype.type).check_call(case.kernel(Z.shape[1]), Z, Z.copy(), is_extreme=True, label=case.name)
