"""Numbers that float64 can't hold are never changed silently."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore.sklearn import KernelRidge

LONG = [2**60, 2**60 + 1, 2**60 + 4]
ROWS = [[0, n] for n in LONG]
FORMS = {
    "list": ROWS,
    "list with floats": [[0.5, n] for n in LONG],
    "int64": np.array(ROWS),
    "uint64": np.array(ROWS, np.uint64),
    "Fortran order": np.asfortranarray(ROWS),
    "NumPy's integers as objects": np.array([[0, np.int64(n)] for n in LONG], object),
    "decimals": [[0, Decimal(n)] for n in LONG],
    "sparse": sparse.csr_array(ROWS),
    "dict": {"a": [0, 0, 0], "b": LONG},
    "pandas": pd.DataFrame({"a": 0.5, "b": pd.array(LONG, "Int64")}),
    "polars": pl.DataFrame({"a": 0.5, "b": pl.Series(LONG, dtype=pl.Int128)}),
    "arrow": pa.table({"a": [0, 0, 0], "b": LONG}),
}


@pytest.mark.parametrize("form", FORMS)
def test_rounding_is_reported_with_its_place(form):
    with pytest.warns(RuntimeWarning, match=f"X has {2**60 + 1} at row 1, column 1.*rounds to {2**60},") as caught:
        kc.Linear()(FORMS[form])
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("form", FORMS)
def test_gower_keeps_every_digit(form):
    assert_allclose(kc.Gower()(FORMS[form])[0], [1, 7 / 8, 1 / 2])
    assert_allclose(kc.Gower().on([1])(FORMS[form])[0], [1, 3 / 4, 0])


def test_gower_keeps_more_digits_than_long_double_has():
    assert_allclose(kc.Gower()({"id": [2**100 + n for n in (0, 1, 4)]})[0], [1, 3 / 4, 0])
    assert_array_equal(kc.Gower(types={"id": "nominal"})({"id": list(map(Decimal, LONG))}), np.eye(3))


def test_only_the_columns_that_are_read_count():
    rows = FORMS["list with floats"]
    assert_array_equal(kc.Custom(lambda x, y: x @ y.T).on(0)(rows), np.full((3, 3), 0.25))
    with pytest.warns(RuntimeWarning, match="rounds"):
        kc.Linear().on(1)(rows)


@pytest.mark.parametrize("n", [2**53, 2**53 + 1, 2**53 + 2, 2**62 + 512, 2**62 + 1024, 2**63 - 1, 17 * 10**17])
@pytest.mark.parametrize("sign", [1, -1])
def test_it_warns_only_if_a_value_changes(n, sign):
    with warnings.catch_warnings(record=True, action="always") as caught:
        kc.Linear()([[0], [-(2**63)]], np.array([[sign * n]]))
    assert len(caught) == (int(float(n)) != n)


@pytest.mark.parametrize("cell", [10**400, -(10**400), Decimal("1e400")], ids=["int", "negative", "decimal"])
def test_a_number_beyond_float64_is_refused_with_its_place(cell):
    for X in ([[1], [cell]], {"a": [1, cell]}):
        with pytest.raises(ValueError, match=r"row 1, column 0.* too large for float64"):
            kc.Linear()(X)


def test_estimators_do_the_same():
    for form in ("list with floats", "decimals", "NumPy's integers as objects", "int64"):
        with pytest.warns(RuntimeWarning, match="row 1, column 1, which float64 rounds"):
            KernelRidge(kc.Polynomial(1, gamma=1e-36)).fit(FORMS[form], [1, 2, 3])
    with pytest.raises(ValueError, match="too large for float64"):
        KernelRidge().fit([[10**400]], [1])
