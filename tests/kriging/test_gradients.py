"""The derivatives of predictions, against their differences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore.sklearn import _gaussian_process
from tests.kriging import formulas
from tests.kriging.formulas import draw, sites
from tests.kriging.routes import ROUTES, fixed
from tests.kriging.test_counts import counts_at

FIELD = 2 * kc.Matern(nu=2.5, length_scale=[0.3, 0.5])
KERNELS = {
    "stationary": FIELD + kc.White(0.05),
    "uneven": FIELD + kc.Linear() + (kc.Linear() + kc.Constant(0.1)) * kc.White(0.05),
    "theirs": 2 * kernels.RBF(0.2) + kernels.WhiteKernel(0.05),
}


def assert_gradients(model, new, form=np.array, step=1e-6, atol=1e-6, **options):
    changes = [
        np.subtract(*(model.predict(form(new + sign * step * axis), return_std=True, **options) for sign in (1, -1)))
        for axis in np.eye(new.shape[1])
    ]
    expected = np.stack(changes, axis=2) / (2 * step)
    found = np.array(model.predict_gradient(form(new), **options))[:, :, : new.shape[1]]
    assert np.abs(expected).max(axis=(1, 2)).min() > 100 * atol
    assert_allclose(found, expected, atol=atol, rtol=1e-4)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("trend", [None, "constant", "linear", [1]], ids=str)
@pytest.mark.parametrize("kernel", KERNELS)
def test_against_differences(route, trend, kernel):
    X, new = sites(300), 1.4 * sites(12, seed=1) - 0.2
    y = np.column_stack([100 * draw(KERNELS[kernel](X)), X[:, 0] ** 2])
    model = fixed(KERNELS[kernel], X, y, route, trend=trend, normalize_y=True)
    for include_noise in (True, False):
        assert_gradients(model, new, atol=1e-5, include_noise=include_noise)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("include_noise", [True, False])
def test_counts(route, include_noise):
    model = fixed(KERNELS["uneven"], sites(200), counts_at(sites(200)), route, likelihood="poisson")
    assert_gradients(model, sites(8, seed=1), include_noise=include_noise)


def test_a_corrected_fit():
    X, kernel = sites(900, 7), 1 * kc.RBF(0.5) + kc.White(1e-4)
    assert_gradients(fixed(kernel, X, draw(kernel(X)), "corrected"), sites(6, 7, seed=1))


def test_a_table_keeps_its_own_order_and_text_gets_zeros(monkeypatch):
    def table(numbers):
        return pd.DataFrame(numbers, columns=["height", "y", "x"]).assign(soil=["clay", "sand"] * (len(numbers) // 2))

    X = sites(80, 3)
    rows = table(X)[["x", "soil", "y", "height"]]
    model = fixed(FIELD.on(["x", "y"]), rows, np.sin(5 * X).sum(axis=1), "exact", trend=["soil", "height"], alpha=0.01)
    monkeypatch.setattr(_gaussian_process, "_PAIRS_AT_ONCE", 240)
    assert_gradients(model, sites(10, 3, seed=1), table)
    assert not np.array(model.predict_gradient(table(X)))[:, :, 3].any()


def test_a_linear_trend_in_a_table_of_another_order():
    X = sites(50)
    model = fixed(FIELD, pd.DataFrame(X, columns=["a", "b"]), X[:, 0] ** 2, "exact", trend="linear", alpha=0.01)
    assert_gradients(model, sites(5, seed=1), lambda numbers: pd.DataFrame(numbers, columns=["b", "a"]))


@pytest.mark.parametrize("span", [40, 360])
def test_on_the_sphere(span):
    X, new = ((each - 0.5) * [120, span] for each in (sites(60), sites(6, seed=1)))
    kernel = kc.Matern(length_scale=2000).on_sphere() + kc.White(0.1)
    assert_gradients(fixed(kernel, X, X[:, 0] / 20 + np.sin(X[:, 1] / 30), "exact", trend="linear"), new, atol=1e-7)


def test_a_tuple_gets_a_tuple():
    X, new = sites(40, 3), sites(5, 3, seed=1)
    apart = fixed(kc.DirectSum(kc.RBF(2), kc.RBF(3)), (X[:, :2], X[:, 2:]), X.sum(axis=1), "exact", alpha=0.1)
    joined = fixed(kc.RBF(2).on([0, 1]) + kc.RBF(3).on([2]), X, X.sum(axis=1), "exact", alpha=0.1)
    for found, expected in zip(
        apart.predict_gradient((new[:, :2], new[:, 2:])), joined.predict_gradient(new), strict=True
    ):
        assert [part.shape for part in found] == [(5, 2), (5, 1)]
        assert_allclose(np.hstack(found), expected)


def test_at_the_data_and_without_a_derivative():
    X = sites(10)
    assert np.isfinite(fixed(FIELD, X, X[:, 0], "exact", alpha=0).predict_gradient(X)).all()
    with pytest.raises(TypeError, match="no derivative"):
        fixed(kc.Spectrum(1), ["ab", "bc"], [1, 2], "exact").predict_gradient(["ac"])


@pytest.mark.parametrize("route", ROUTES)
def test_the_field_has_no_noise(route):
    X, new, kernel = sites(50), sites(4, seed=1), KERNELS["uneven"]
    model = fixed(kernel, X, draw(kernel(X)), route, neighbors=50)
    field = FIELD + kc.Linear()
    expected = formulas.universal_kriging(kernel(X), field(new, X), field(new), X[:, :0], new[:, :0], X[:, 0])[1]
    assert_allclose(model.predict(new, return_cov=True, include_noise=False)[1], expected, atol=1e-8)
    assert_allclose(model.predict(new, return_std=True, include_noise=False)[1] ** 2, expected.diagonal(), atol=1e-8)
    assert (model.predict(new, return_std=True)[1] ** 2 > expected.diagonal() + 0.005).all()
