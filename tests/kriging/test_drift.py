"""A trend in some of the columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import draw, sites
from tests.kriging.routes import ROUTES, fixed

FIELD = kc.Matern(length_scale=0.3)
KERNEL = FIELD.on(["x", "y"]) + kc.White(0.1)
TREND = ["height", "soil", "day"]


def survey(n_rows, seed=0):
    """A table, and its trend's design."""
    numbers, codes = sites(n_rows, 4, seed), (np.arange(n_rows) + 1) % 3
    seconds = 1_700_000_000 + (1e7 * numbers[:, 3]).astype(int)
    columns = {"x": numbers[:, 0], "y": numbers[:, 1], "height": 900 * numbers[:, 2], "note": "-"}
    table = pd.DataFrame(columns).assign(soil=np.array(["clay", "loam", "sand"])[codes], day=seconds.astype("M8[s]"))
    return table, np.column_stack([np.ones(n_rows), table["height"], codes == 1, codes == 2, seconds / 1e7 - 170])


def expected_of(table, H, y, new, new_H):
    K = KERNEL(table)
    mean, covariance = formulas.universal_kriging(K, KERNEL(new, table), KERNEL(new), H, new_H, y)
    return [mean, np.sqrt(covariance.diagonal())], formulas.generalized_least_squares(np.linalg.inv(K), H, y)


FORMS = {
    "pandas": lambda table: table,
    "categorical": lambda table: table.astype({"soil": "category"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "records": lambda table: table.to_dict("records"),
    "padded": lambda table: table.assign(soil=table["soil"] + np.where(table["x"] > 0.5, " ", "")),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_kriging_with_external_drift(route, form):
    (table, H), (new, new_H) = survey(55), survey(2, seed=1)
    y = H @ [5, 0.01, 2, -3, 1] + draw(KERNEL(table))
    model = pickle.loads(pickle.dumps(fixed(KERNEL, form(table), y, route, trend=TREND, neighbors=55)))
    expected, coefficients = expected_of(table, H, y, new, new_H)
    for rows in (form(new), new[["day", "soil", "height", "y", "x"]]):
        assert_allclose(model.predict(rows, return_std=True), expected, atol=1e-7)
    assert_allclose(model.trend_coef_[1:], coefficients[1:] / [1, 1, 1, 1e7], rtol=1e-6)


def test_rows_at_one_place_stay_apart_if_their_drift_differs():
    table = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1.0], "y": 0, "soil": list("aabbab")})
    y, H = np.arange(6.0) ** 2, np.column_stack([np.ones(6), table["soil"] == "b"])
    model = fixed(KERNEL, table, y, "rank 0", trend=["soil"])
    assert len(model._site_rows) == 4
    assert_allclose(model.predict(table), expected_of(table, H, y, table.copy(), H)[0][0])


def test_positions_and_scikit_learns_kernels():
    X = np.column_stack([sites(30), np.arange(30) % 3])
    y, kernel = np.sin(5 * X).sum(axis=1), kernels.Matern(0.5) + kernels.WhiteKernel(0.1)
    every = fixed(kernel, X, y, "exact", trend="linear").predict(X + 0.1)
    assert_allclose(fixed(kernel, X, y, "exact", trend=[-1, 0, 1]).predict(X + 0.1), every)
    table = pd.DataFrame(X, columns=list("abc")).astype({"c": int}).astype({"c": "category"})
    H = np.eye(3)[np.arange(30) % 3]
    expected = formulas.universal_kriging(kernel(X), kernel(X, X), kernel(X), H, H, y)[0]
    assert_allclose(fixed(kernel, table, y, "exact", trend=["c"]).predict(table), expected, atol=1e-8)


def test_one_category_is_a_constant():
    table, y = survey(20)[0], np.arange(20.0)
    found, expected = (fixed(KERNEL, table, y, "exact", trend=each).predict(table) for each in (["note"], "constant"))
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"soil": "peat"}, "'soil' has 'peat' at row 0.*none of the categories"),
        ({"soil": None}, "'soil' has no value at row 0"),
        ({"height": np.nan}, "'height' has no value at row 0"),
        ({"height": "high"}, "'height' has 'high' at row 0.*numbers"),
        ({"day": 3.0}, "'day' has 3.0 at row 0.*dates"),
    ],
)
def test_new_rows_that_the_trend_cannot_read(changes, message):
    model = fixed(KERNEL, table := survey(20)[0], np.arange(20.0), "exact", trend=TREND)
    with pytest.raises(ValueError, match=message):
        model.predict(table.assign(**changes))


@pytest.mark.parametrize(
    ("trend", "error", "message"),
    [
        ("height", ValueError, "list of columns"),
        (["depth"], ValueError, "no column 'depth'"),
        ([], TypeError, "trend must be"),
        (["mixed"], ValueError, "'n/a' at row 1"),
    ],
)
def test_trends_that_are_refused(trend, error, message):
    with pytest.raises(error, match=message):
        GaussianProcessRegressor(KERNEL, trend=trend).fit(survey(4)[0].assign(mixed=[1, "n/a", 2, 3]), np.arange(4))
