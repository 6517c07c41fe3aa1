"""How a large fit chooses its route. The threshold of "large" is lowered, so that dense formulas can check it."""

import pickle
import sys

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import kcore as kc
from kcore._solvers.gaussian_process import correction, fitting, loss
from kcore._solvers.gaussian_process.approximate import ApproximatePosterior
from kcore.sklearn import GaussianProcessRegressor
from tests.kriging import formulas
from tests.kriging.formulas import draw, sites
from tests.kriging.test_neighbors import rule_of

N_ROWS = 900
SMOOTH = 1 * kc.RBF(0.5) + kc.White(1e-3)


@pytest.fixture(autouse=True)
def large(monkeypatch):
    monkeypatch.setattr(fitting, "SMALL", 200)


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(fitting, "has_room_for_matrix", lambda n_rows: False)


def problem(kernel, width):
    """Rows in sorted order, with a draw from the kernel, and new rows."""
    X = sites(N_ROWS, width)
    X = X[np.argsort(X[:, 0])]
    return X, draw(kernel(X)), sites(150, width, seed=1)


def kriged(kernel, X, y, new):
    """The means, and the variances of the field without its noise."""
    prior = kernel(new, new.copy())
    mean, joint = formulas.universal_kriging(kernel(X), kernel(new, X), prior, X[:, :0], new[:, :0], y)
    return mean, np.diagonal(joint)


def loss_of(model, X, y, new):
    """The mean square of the difference from exact kriging, and the mean variance, over the exact mean variance."""
    (mean, std), (best, variances) = model.predict(new, return_std=True), kriged(model.kernel_, X, y, new)
    noise = model.kernel_.diag(new) - model.kernel_(new, new.copy()).diagonal()
    return np.mean((mean - best) ** 2) / variances.mean(), np.mean(std**2 - noise) / variances.mean()


@pytest.mark.parametrize(
    ("kernel", "width", "method", "ranks"),
    [
        (kc.Matern(nu=0.5, length_scale=0.1) + kc.White(0.01), 2, "neighbors", [0]),
        (kc.Linear() + kc.White(0.1), 40, "neighbors", [40]),
        (kc.Periodic(0.1) + kc.Linear() + kc.White(0.1), 1, "neighbors", range(10, 40)),
        (kc.ANOVA(1) + kc.White(0.01), 8, "neighbors", range(30, 76)),
        (kc.RBF(5) + kc.White(1), 2, "neighbors", range(20, 76)),
        (SMOOTH, 10, "exact", [0]),
        (kc.Matern(length_scale=3) + kc.White(0.01), 30, "exact", [0]),
    ],
    ids=["map", "linear", "seasons", "additive", "noisy", "smooth", "many columns"],
)
@pytest.mark.parametrize("unit", [1, 1e-60])
def test_auto_approximates_only_where_that_loses_next_to_nothing(kernel, width, method, ranks, unit):
    X, y, new = problem(kernel, width)
    model = GaussianProcessRegressor(unit**2 * kernel, alpha=0, optimizer=None).fit(X, unit * y)
    assert model.method_ == method and model.rank_ in ranks
    difference, variance = loss_of(model, X, unit * y, new)
    assert difference < 0.01 and variance == pytest.approx(1, abs=0.02)


def test_the_loss_is_measured_on_the_real_errors_too():
    """The kernel expects a rough field, of which neighbours miss nothing. But this one is smooth."""
    X, kernel = sites(N_ROWS, 3), kc.Matern(nu=0.5, length_scale=3)
    rough, smooth = (
        GaussianProcessRegressor(kernel, optimizer=None).fit(X, y) for y in (draw(kernel(X)), X @ [1, 2, 3])
    )
    assert (rough.method_, rough.rank_) == ("neighbors", 0) != (smooth.method_, smooth.rank_)


def test_neighbours_go_by_the_term_that_the_low_rank_leaves(monkeypatch):
    kernel = 3 * kc.Linear().on(range(2, 8)) + kc.Matern(nu=0.5, length_scale=0.1).on([0, 1]) + kc.White(0.01)
    X, y, new = problem(kernel, 8)
    model = pickle.loads(pickle.dumps(GaussianProcessRegressor(kernel, optimizer=None, method="neighbors").fit(X, y)))
    monkeypatch.setattr(loss, "_MAX_TERMS", 0)
    by_all = GaussianProcessRegressor(kernel, optimizer=None, method="neighbors").fit(X, y)
    assert (rule_of(model).term, rule_of(by_all).term) == ((1,), ())
    assert loss_of(model, X, y, new)[0] < loss_of(by_all, X, y, new)[0] / 2
    assert model.log_marginal_likelihood(model.kernel_.theta) == pytest.approx(model.log_marginal_likelihood_value_)


@pytest.mark.usefixtures("no_room")
def test_without_room_the_means_are_still_exact_and_the_variances_follow():
    kernel = 1 * kc.RBF(0.5) + kc.White(1e-4)
    X, y, new = problem(kernel, 7)
    plain, model = (
        GaussianProcessRegressor(kernel, optimizer=None, method=method, neighbors=10, rank=20).fit(X, y)
        for method in ("neighbors", "auto")
    )
    model = pickle.loads(pickle.dumps(model))
    assert model.method_ == "neighbors" and ApproximatePosterior(*model._posterior).correction is not None
    assert min(loss_of(plain, X, y, new)) > 1
    difference, variance = loss_of(model, X, y, new)
    assert difference < 0.02 and 0.9 < variance < 0.6 * loss_of(plain, X, y, new)[1]
    rows = np.vstack([new[:20], new[:1] + 100])
    std, joint = model.predict(rows, return_std=True)[1], model.predict(rows, return_cov=True)[1]
    assert_allclose(np.diagonal(joint), std**2, atol=1e-10)
    assert linalg.eigvalsh(joint)[0] > 0.99e-4 and std[-1] > 0.9


@pytest.mark.usefixtures("no_room")
@pytest.mark.parametrize("n_iterations", [4, 15, 60])
@pytest.mark.parametrize("noise", [1e-4, 1e-8])
def test_a_correction_that_is_cut_short_does_no_harm(noise, n_iterations, monkeypatch):
    """The columns are skewed, so that a few outlying rows have nearly all of the error."""
    monkeypatch.setattr(fitting, "_MAX_ITERATIONS", n_iterations)
    monkeypatch.setattr(correction, "_ROWS_PER_HELD_OUT", 8)
    X, kernel = np.random.default_rng(0).lognormal(size=(1300, 6)), kc.RBF(1 / 24) + kc.White(noise)
    y, errors = draw(kernel(X)), []
    for method in ("neighbors", "auto"):
        model = GaussianProcessRegressor(kernel, optimizer=None, method=method, neighbors=10, rank=30)
        mean, std = model.fit(X[:N_ROWS], y[:N_ROWS]).predict(X[N_ROWS:], return_std=True)
        errors.append(np.abs(mean - y[N_ROWS:]))
    assert np.median(errors[1]) < 1.05 * np.median(errors[0]) and np.mean(errors[1] < 1.96 * std) > 0.9


@pytest.mark.usefixtures("no_room")
def test_ranks_stop_where_they_no_longer_help(monkeypatch):
    monkeypatch.setattr(loss, "_FIRST_RANK", 8)
    measured, measure = [], loss.HeldOut.measure
    monkeypatch.setattr(loss.HeldOut, "measure", lambda *given: measured.append(measure(*given)) or measured[-1])
    kernel = kc.Matern(nu=0.5, length_scale=0.1) + kc.White(0.3)
    model = GaussianProcessRegressor(kernel, optimizer=None, neighbors=3).fit(*problem(kernel, 2)[:2])
    assert model.rank_ == 0 and [len(each.landmarks) for each in measured] == [0, 8]
    assert measured[0].loss > loss.NEGLIGIBLE


def test_rows_that_are_held_out_reach_no_prediction():
    X, y, _ = problem(SMOOTH, 3)
    model = GaussianProcessRegressor(SMOOTH, optimizer=None, method="neighbors", rank=30).fit(X, y)
    model, inference = model._fitted_model()
    rows = np.arange(50)
    found = inference.without(rows).held_out(model.covariance(SMOOTH.theta), np.eye(N_ROWS, 60), rows)
    assert not found.means[:, :50].any() and found.means[:, 50:].all()


def test_a_singular_matrix_is_an_error_at_any_size():
    X = sites(N_ROWS, 3)
    with pytest.raises(np.linalg.LinAlgError, match="Raise alpha"):
        GaussianProcessRegressor(kc.RBF(1), alpha=0, optimizer=None).fit(X, np.sin(X.sum(axis=1)))


def test_the_approximation_stands_in_where_rounding_defeats_the_exact_route():
    X, new, kernel = sites(N_ROWS, 3), sites(50, 3, seed=1), 1e5 * kc.RBF(1)
    with pytest.raises(np.linalg.LinAlgError):
        GaussianProcessRegressor(kernel, optimizer=None, method="exact").fit(X, np.sin(X.sum(axis=1)))
    model = GaussianProcessRegressor(kernel, optimizer=None, neighbors=10).fit(X, np.sin(X.sum(axis=1)))
    assert model.method_ == "neighbors"
    assert_allclose(model.predict(new), np.sin(new.sum(axis=1)), atol=1e-3)


def by_scipy(loss, start, bounds):
    found = optimize.minimize(loss, start, jac=True, bounds=bounds)
    return found.x, found.fun


def exact_peak(kernel, X, y):
    likelihood = gaussian_process.GaussianProcessRegressor(kernel, optimizer=None).fit(X, y).log_marginal_likelihood
    best = optimize.minimize(lambda theta: [-each for each in likelihood(theta, True)], kernel.theta, jac=True, tol=0.1)
    return likelihood, best


@pytest.mark.parametrize("optimizer", ["fmin_l_bfgs_b", by_scipy])
@pytest.mark.parametrize("has_room", [True, False])
def test_learning_on_a_smooth_field_of_many_columns(has_room, optimizer, monkeypatch):
    monkeypatch.setattr(fitting, "has_room_for_matrix", lambda n_rows: has_room)
    monkeypatch.setattr(fitting, "_ROWS_PER_BLOCK", 400)
    true = 1 * kernels.RBF(1.5) + kernels.WhiteKernel(0.01)
    X, y, _ = (each[:600] for each in problem(true, 12))
    model = GaussianProcessRegressor(1 * kernels.RBF() + kernels.WhiteKernel(0.1), neighbors=10)
    model.set_params(optimizer=optimizer).fit(X, y)
    likelihood, best = exact_peak(true, X, y)
    assert model.method_ == ("exact" if has_room else "neighbors")
    assert likelihood(model.kernel_.theta) > -best.fun - (1 if has_room else 3)
    if has_room:
        assert model.log_marginal_likelihood_value_ == pytest.approx(likelihood(model.kernel_.theta))
        assert_allclose(model.L_ @ model.L_.T, model.kernel_(X), atol=1e-9)


@pytest.mark.usefixtures("no_room")
@pytest.mark.parametrize(("noise", "sizes"), [(0.3, [[200] * 4]), (0.003, [[200] * 4, [500]])])
def test_a_noise_that_small_blocks_cannot_tell_gets_a_large_one(noise, sizes, monkeypatch):
    monkeypatch.setattr(fitting, "_ROWS_PER_BLOCK", 200)
    monkeypatch.setattr(fitting, "_ROWS_FOR_NOISE", 500)
    monkeypatch.setattr(loss, "LARGE", 0)
    monkeypatch.setattr(loss, "TOLERABLE", 0)
    seen, learn = [], fitting.Maximizer.on_blocks
    monkeypatch.setattr(fitting.Maximizer, "on_blocks", lambda *given: seen.append(given[-1]) or learn(*given))
    kernel = 1 * kc.RBF(0.15) + kc.White(noise)
    GaussianProcessRegressor(kernel, neighbors=10, rank=0).fit(*problem(kernel, 20)[:2])
    assert [list(map(len, blocks)) for blocks in seen] == sizes


def test_learning_with_replicates_ends_at_the_exact_peak():
    true = 1 * kernels.RBF(1.5) + kernels.WhiteKernel(0.05)
    X = sites(300, 12)[np.arange(500) % 300]
    y = draw(true(X))
    model = GaussianProcessRegressor(1 * kernels.RBF() + kernels.WhiteKernel(), neighbors=10).fit(X, y)
    likelihood, best = exact_peak(true, X, y)
    assert model.L_.shape == (300, 300)
    assert -best.fun - 1 < likelihood(model.kernel_.theta) == pytest.approx(model.log_marginal_likelihood_value_)


def test_joblib_stores_the_factor_once(tmp_path):
    model = GaussianProcessRegressor(SMOOTH, optimizer=None, method="exact").fit(*problem(SMOOTH, 2)[:2])
    joblib.dump(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.1 * joblib.load(tmp_path / "model").L_.nbytes


def test_a_linear_kernel_of_theirs_has_honest_intervals():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N_ROWS + 1000, 50))
    y = X @ rng.standard_normal(50) + 3 + 0.5 * rng.standard_normal(len(X))
    model = GaussianProcessRegressor(kernels.DotProduct() + kernels.WhiteKernel()).fit(X[:N_ROWS], y[:N_ROWS])
    mean, std = model.predict(X[N_ROWS:], return_std=True)
    assert (model.method_, model.rank_) == ("neighbors", 51)
    assert model.kernel_.k2.noise_level == pytest.approx(0.25, rel=0.15)
    assert 0.92 < np.mean(np.abs(mean - y[N_ROWS:]) < 1.96 * std) < 0.98


@pytest.mark.parametrize(
    ("options", "way_out"),
    [({"method": "exact"}, 'method="neighbors"'), ({"rank": 10**5}, "lower rank"), ({"neighbors": 10**5}, "fewer")],
)
def test_a_fit_that_cannot_fit_is_refused_before_it_starts(options, way_out, monkeypatch):
    monkeypatch.delattr(fitting, "fit")
    with pytest.raises(MemoryError, match=way_out):
        GaussianProcessRegressor(SMOOTH, **options).fit(sites(10**6, 1), np.zeros(10**6))


@pytest.mark.parametrize("method", ["exact", "neighbors"])
def test_progress(method, capsys, monkeypatch):
    X, y, _ = (each[::5] for each in problem(SMOOTH, 2))
    GaussianProcessRegressor(SMOOTH, method=method).fit(X, y)
    assert capsys.readouterr() == ("", "")
    model = GaussianProcessRegressor(SMOOTH, method=method, progress=True).fit(X, y)
    assert int(capsys.readouterr().err.split("\r")[-1].split()[0]) > 3
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="tqdm"):
        model.fit(X, y)


@pytest.mark.parametrize("rank", [-1, 2.5, "auto", True])
def test_a_bad_rank(rank):
    with pytest.raises((TypeError, ValueError), match="rank"):
        GaussianProcessRegressor(rank=rank).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4, 5, 9])
def test_the_smallest_inputs(n_rows, rank):
    X, y, _ = (each[:: N_ROWS // n_rows][:n_rows] for each in problem(SMOOTH, 2))
    model = GaussianProcessRegressor(SMOOTH, optimizer=None, method="neighbors", neighbors=1, rank=rank).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert (np.abs(mean - y) < 3 * std).all() and std.max() < 0.05
