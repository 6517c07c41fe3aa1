"""Learning a kernel's parameters on data in its own units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore.sklearn import GaussianProcessRegressor as GP

K = 1 * kc.Matern() + kc.White()
each_method = pytest.mark.parametrize("method", ["exact", "neighbors"])


def sites(n_rows, n_columns=2, seed=0):
    return np.random.default_rng(seed).random((n_rows, n_columns))


def field(X):
    return np.sin(6 * X[:, 0]) * np.cos(4 * X[:, -1])


def noise(n_rows, size=0.05):
    return size * np.random.default_rng(9).standard_normal(n_rows)


X, NEW = sites(150), sites(400, seed=1)
Y = field(X) + noise(150)


def error(model, new, truth=None):
    return np.sqrt(np.mean((model.predict(new) - (field(NEW) if truth is None else truth)) ** 2))


@each_method
@pytest.mark.parametrize(("unit", "origin"), [(2e4, 0), (3e7, 1.7e9), (1e-6, 0)], ids=["metres", "seconds", "tiny"])
def test_the_length_scale_leaves_its_start(method, unit, origin):
    assert error(GP(K, normalize_y=True, method=method).fit(X * unit + origin, Y), NEW * unit + origin) < 0.05


def test_the_length_scale_on_the_globe():
    to_degrees = lambda points: points * [120, 340] - [60, 170]  # noqa: E731
    assert error(GP(1 * kc.Matern().on_sphere() + kc.White()).fit(to_degrees(X), Y), to_degrees(NEW)) < 0.1


def cauchy(x, y, width):
    return 1 / (1 + np.sum((x - y) ** 2) / width**2)


@pytest.mark.parametrize(
    "kernel",
    [
        kc.RBF(),
        kc.RBF(1),
        kc.Power(2).exp(),
        kc.RBF([1, 1], beta=1.9),
        kc.RationalQuadratic(),
        kc.PoweredExponential(1, beta=1.9),
        kc.Wendland(),
        kc.ANOVA(1, degree=2),
        kc.Matern().on([0]) * kc.RBF(1).on([1]),
        kc.Matern() + 1 * kc.Linear(),
        kc.Radial(lambda r: np.exp(-(r**2)), declared="psd"),
        kc.Formula(cauchy, parameters={"width": 1.0}, declared="psd"),
    ],
    ids=lambda kernel: repr(kernel)[:24],
)
def test_every_kind_of_scale(kernel):
    model = GP(1 * kernel + kc.White()).fit(X * 1e7, Y * 1e5)
    assert error(model, NEW * 1e7, field(NEW) * 1e5) < 0.06e5


def test_a_gamma_of_none_stays_where_it_suits_the_data():
    assert GP(1 * kc.RBF() + kc.White()).fit(3 * X, Y).kernel_.k1.k2.gamma is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # scikit-learn's own derivative of the root of 0
def test_a_start_without_a_gradient():
    assert error(GP(1 * kernels.RBF() ** 0.5 + kernels.WhiteKernel()).fit(X * 1e4, Y), NEW * 1e4) < 0.05


@pytest.mark.parametrize("unit", [0.1, 0.3, 10, 30])
def test_a_gamma_of_none_in_nearby_units(unit):
    assert error(GP(1 * kc.RBF() + kc.White()).fit(unit * X, Y), unit * NEW) < 0.05


def test_known_noise_in_small_units():
    plain, small = (GP(1 * kc.Matern(), alpha=(0.05 * unit) ** 2).fit(X, unit * Y) for unit in (1, 1e-5))
    assert_allclose(1e5 * small.predict(NEW), plain.predict(NEW), atol=1e-3)


@pytest.mark.parametrize("kernel", [None, 1 * kc.RBF(1)], ids=repr)
def test_a_plateau_is_no_peak(kernel):
    for seed in range(5):
        points = sites(100, seed=seed)
        assert error(GP(kernel).fit(points * 1e5, 10 * (field(points) + noise(100))), NEW * 1e5, 10 * field(NEW)) < 4.5


def test_columns_in_different_units():
    units = [1e6, 1e-3]
    assert error(GP(1 * kc.Matern(length_scale=[1, 1]) + kc.White()).fit(X * units, Y), NEW * units) < 0.05


def test_a_period_that_was_given_is_kept():
    t, year = 3e8 * sites(120, 1), 31_557_600
    kernel = 1 * kc.Periodic(year) * kc.Matern() + kc.White()
    model = GP(kernel).fit(t, np.sin(2 * np.pi * t[:, 0] / year) * (1 + t[:, 0] / 3e8) + noise(120))
    assert model.kernel_.k1.k2.period == pytest.approx(year, rel=0.01)
    assert model.kernel_.k2.noise == pytest.approx(0.05**2, rel=0.5)


def test_the_default_kernel_and_one_of_scikit_learns():
    model = GP().fit(X[:60] * 1e9, field(X[:60]) * 1e-7)
    assert error(model, NEW * 1e9, field(NEW) * 1e-7) < 0.01e-7
    assert (
        (model.kernel_.bounds[:, 0] < model.kernel_.theta) & (model.kernel_.theta < model.kernel_.bounds[:, 1])
    ).all()

    theirs = 1 * kernels.Matern() + kernels.WhiteKernel()
    model = GP(theirs).fit(X * 2e4, Y)
    assert error(model, NEW * 2e4) < 0.05
    assert_allclose(model.kernel_.bounds, theirs.bounds)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_bounds_that_were_set_stay():
    model = GP(1 * kc.Matern().with_bounds(length_scale=(0.5, 20)) + kc.White()).fit(X * 2e4, Y)
    assert 0.5 <= model.kernel_.k1.k2.length_scale <= 20 * (1 + 1e-12)


@pytest.mark.parametrize("kernel", [kc.RBF(), kc.Matern(length_scale=[1, 1, 1]), 5 * kc.Wendland()], ids=repr)
@pytest.mark.parametrize("unit", [1000, 1e9, 1e-7])
def test_learn_parameters(kernel, unit):
    points = sites(100, 3)
    expected = kc.alignment(kc.learn_parameters(kernel, points, field(points))(points), field(points))
    tuned = kc.learn_parameters(kernel, unit * points, field(points))
    assert kc.alignment(tuned(unit * points), field(points)) == pytest.approx(expected, abs=1e-3) != 0
    assert expected > 0.2
    assert_allclose(tuned.diag(points), kernel.diag(points))


@each_method
@pytest.mark.parametrize("mean", [20, 1e4, 1.7e9])
def test_a_signal_around_a_mean(method, mean):
    x, new = np.random.default_rng(0).standard_normal((80, 1)), np.linspace(-1, 1, 200)[:, None]
    model = GP(K, method=method).fit(x, mean + np.sin(10 * x[:, 0]) + noise(80, 0.1))
    assert error(model, new, mean + np.sin(10 * new[:, 0])) < 0.12


@pytest.mark.parametrize("cls", [GP, gaussian_process.GaussianProcessRegressor], ids=["kcore", "scikit-learn"])
def test_default_bounds_keep_a_good_start(cls):
    model = cls(1 * kc.RBF(kc.median_gamma(2e6 * X)) + kc.White(0.01)).fit(2e6 * X, Y)
    assert error(model, 2e6 * NEW) < 0.03


@each_method
@pytest.mark.parametrize("unit", [1e8, 1e-8])
def test_the_units_of_y(method, unit):
    plain, scaled = (GP(K, method=method).fit(X, each * Y).predict(NEW, return_std=True) for each in (1, unit))
    assert_allclose(np.divide(scaled, unit), plain, atol=2e-3)


@each_method
@pytest.mark.parametrize("start", [[1, 1e-10, 1], [1e-10, 1e10, 1], [1e10, 1, 1e-10]], ids=str)
def test_a_refit_from_a_degenerate_kernel(method, start):
    assert error(GP(K.clone_with_theta(np.log(start)), method=method).fit(X, Y), NEW) < 0.05


@each_method
@pytest.mark.parametrize(("mean", "unit"), [(0, 1e4), (1e4, 1)])
@pytest.mark.parametrize("form", ["array", "table with an id"])
def test_a_site_that_is_listed_twice(method, mean, unit, form):
    kernel, y = 1 * kc.Matern(nu=2.5).on([0, 1]), mean + unit * field(X)

    def fitted(rows):
        given = X[rows] if form == "array" else pd.DataFrame(X[rows]).add_prefix("x").assign(id=range(len(rows)))
        return GP(kernel, method=method).fit(given, y[rows])

    once, twice = fitted([*range(25)]), fitted([*range(25), 3])
    assert twice.log_marginal_likelihood_value_ == pytest.approx(once.log_marginal_likelihood_value_)
    assert_allclose(twice.kernel_.theta, once.kernel_.theta)


def test_different_values_at_one_site():
    with pytest.warns(UserWarning, match="Rows 0 and 2 of X are the same site with different values"):
        model = GP(kc.Spectrum(1)).fit(["ab", "b", "ab"], [1, 5, 2])
    assert_allclose(model.predict(["ab", "b"]), [1.5, 5])


def test_rows_that_only_the_start_cannot_tell_apart_stay():
    assert len(GP(1 * kc.Periodic(1), optimizer=None).fit([[0], [1], [0.5]], [1, 1, 2]).X_train_) == 3


@pytest.mark.parametrize("written", [lambda east: east, lambda east: (east + 180) % 360 - 180], ids=["0-360", "±180"])
def test_a_trend_across_the_date_line(written):
    north, east = 10 * X[:, 0], 175 + 10 * X[:, 1]
    kernel = 1 * kc.Matern().on_sphere().on(["lat", "lon"]) + kc.White()
    model = GP(kernel, trend="linear").fit({"lon": written(east), "lat": north}, 0.5 * (east - 175) + noise(150))
    assert_allclose(model.predict({"lat": [5, 5, 5], "lon": [183, -177, 543]}), 4, atol=0.05)
    assert_allclose(model.trend_coef_[1:], [0.5, 0], atol=0.01)


def test_a_trend_round_the_globe():
    places = X * [180, 360] - [90, 180]
    y = np.prod(np.cos(np.radians(places)), axis=1)
    model = GP(1 * kc.Matern().on_sphere() + kc.White(), trend="linear").fit(places, y + noise(150))
    found = model.predict([[0, 179.999], [0, -179.999], [90, 0], [90, 120]])
    assert_allclose(found, [-1, -1, 0, 0], atol=0.05)
    assert_allclose(found[::2], found[1::2], atol=1e-4)
