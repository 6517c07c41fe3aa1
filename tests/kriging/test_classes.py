"""Classification by Laplace's method."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import gaussian_process
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels
from sklearn.metrics import log_loss

import kcore as kc
from kcore._solvers.gaussian_process import fitting, latent_learning, outcomes
from kcore.sklearn import GaussianProcessClassifier
from tests.kriging import formulas
from tests.kriging.formulas import sites
from tests.kriging.routes import ROUTES, fixed
from tests.support import their_tests

Theirs = gaussian_process.GaussianProcessClassifier


def labels_at(X, seed=0, scale=3, shift=0):
    odds = shift + scale * np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1])
    return np.random.default_rng(seed).random(len(X)) < special.expit(odds)


def three_classes(X):
    return np.array(["ash", "elm", "oak"])[labels_at(X).astype(int) + labels_at(X[:, ::-1], seed=1)]


@pytest.mark.parametrize(
    "kernel",
    [
        4 * kernels.RBF(0.3),
        1e4 * kernels.Matern([0.5, 2]),
        2 * kernels.DotProduct() ** 2 + kernels.WhiteKernel(0.5),
        kernels.PairwiseKernel(metric="laplacian"),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [2, 40, 200])
@pytest.mark.parametrize("has_repeats", [False, True])
def test_values_are_scikit_learns(kernel, n_rows, has_repeats):
    X, new = sites(n_rows).round(1 if has_repeats else 9), sites(30, seed=1)
    y = np.append([True, False], labels_at(X)[2:])
    ours, theirs = (cls(kernel, optimizer=None).fit(X, y) for cls in (GaussianProcessClassifier, Theirs))
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-6)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    found, expected = (each.log_marginal_likelihood(kernel.theta + 0.1, True) for each in (ours, theirs))
    assert_allclose(np.hstack(found), np.hstack(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("multi_class", ["one_vs_rest", "one_vs_one"])
def test_learning_several_classes(multi_class):
    X, new, kernel = sites(120), sites(200, seed=1), 1 * kernels.RBF(0.3)
    ours, theirs = (
        cls(kernel, multi_class=multi_class).fit(X, three_classes(X)) for cls in (GaussianProcessClassifier, Theirs)
    )
    assert ours.log_marginal_likelihood() > theirs.log_marginal_likelihood() - 1e-4
    kernel = 3 * kernels.RBF(0.3)
    ours, theirs = (each.set_params(kernel=kernel, optimizer=None).fit(X, three_classes(X)) for each in (ours, theirs))
    assert_array_equal(ours.predict(new), theirs.predict(new))
    for theta in (np.array([0.5, -1]), np.linspace(-1, 1, 6)):
        value, gradient = ours.log_marginal_likelihood(theta, eval_gradient=True)
        assert value == pytest.approx(theirs.log_marginal_likelihood(theta))
        assert_allclose(gradient, formulas.slopes(theirs.log_marginal_likelihood, theta), atol=1e-4)
    if multi_class == "one_vs_rest":
        assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-6)
    else:
        with pytest.raises(ValueError, match="one_vs_rest"):
            ours.predict_proba(new)


@pytest.mark.parametrize("route", ROUTES)
def test_with_all_rows_as_neighbours_each_route_is_laplaces_method(route):
    X, new, kernel = sites(60), sites(10, seed=1), 3 * kc.Matern(length_scale=0.3) + kc.White(0.2)
    y = labels_at(X)

    def laplace(theta):
        K = kernel.clone_with_theta(theta)(X)
        softplus = lambda f: np.logaddexp(0, f)  # noqa: E731
        return formulas.laplace(K, X[:, :0], y, special.expit, softplus, lambda f: 1 / (2 + 2 * np.cosh(f)))

    model = fixed(kernel, X, y, route, GaussianProcessClassifier, neighbors=60)
    mode, curvatures, value = laplace(kernel.theta)
    found, gradient = model.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    assert found == pytest.approx(value)
    assert_allclose(gradient, formulas.slopes(lambda theta: laplace(theta)[2], kernel.theta), atol=1e-6)
    cross = kernel(new, X)
    variances = 3.2 - np.diagonal(cross @ np.linalg.solve(kernel(X) + np.diag(1 / curvatures), cross.T))
    assert_allclose(model.latent_mean_and_variance(new), [cross @ (y - special.expit(mode)), variances], atol=2e-3)


@pytest.mark.parametrize("kernel", [None, 1 * kc.Matern(length_scale=[1, 1])], ids=["default", "Matérn"])
@pytest.mark.parametrize("n_rows", [latent_learning.FEW_SITES, latent_learning.FEW_SITES + 1])
def test_units_and_order_change_nothing(kernel, n_rows):
    X, new = sites(n_rows), sites(100, seed=1)
    y, order = labels_at(X), np.argsort(X[:, 0])
    plain = GaussianProcessClassifier(kernel).fit(X, y)
    raw = GaussianProcessClassifier(kernel).fit(1e7 * X[order] + 1.7e9, y[order])
    assert_allclose(raw.predict_proba(1e7 * new + 1.7e9), plain.predict_proba(new), atol=0.005)


@pytest.mark.parametrize(("scale", "shift"), [(3, 0), (1000, 0), (2, -3)], ids=["noisy", "separable", "rare"])
def test_learning_in_stages_reaches_the_exact_maximum(scale, shift, monkeypatch):
    X = sites(300)
    y, kernel = labels_at(X, scale=scale, shift=shift), 1 * kc.Matern(nu=2.5)
    monkeypatch.setattr(latent_learning, "tempered", lambda *arguments: None)
    exact = GaussianProcessClassifier(kernel).fit(X, y)
    monkeypatch.setattr(latent_learning, "FEW_SITES", 100)
    monkeypatch.setattr(latent_learning.Maximizer, "maximum", None)
    staged = GaussianProcessClassifier(kernel).fit(X, y)
    assert staged.log_marginal_likelihood() == pytest.approx(exact.log_marginal_likelihood(), abs=0.01)


@pytest.mark.parametrize("n_rows", [latent_learning.FEW_SITES, latent_learning.FEW_SITES + 1])
def test_classes_that_do_not_overlap_get_bold_probabilities(n_rows):
    X, new = sites(n_rows), sites(1000, seed=1)
    y, expected = labels_at(X, scale=1000), labels_at(new, scale=1000)
    models = (GaussianProcessClassifier(kernel).fit(X, y) for kernel in (1 * kc.Matern(), 1 * kernels.Matern()))
    lowered, at_peak = (log_loss(expected, each.predict_proba(new)) for each in models)
    assert lowered < 0.8 * at_peak


def test_scikit_learns_kernel_keeps_its_peak_but_no_worse_one():
    X, kernel = 4 * sites(150), 1 * kernels.RBF()
    ours, theirs = (cls(kernel).fit(X, X[:, 0] ** 2 > 2 * X[:, 1]) for cls in (GaussianProcessClassifier, Theirs))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    in_metres = GaussianProcessClassifier(kernel).fit(1000 * X, X[:, 0] ** 2 > 2 * X[:, 1])
    assert in_metres.predict_proba(1000 * X).max(axis=1).mean() > theirs.predict_proba(X).max(axis=1).mean()


def test_their_own_tests():
    outcomes = their_tests.run(their_tests.GAUSSIAN_CLASSIFIER)
    assert all(each.passed for each in outcomes) and sum(each.calls_kcore for each in outcomes) >= 45


def test_a_large_fit_loses_next_to_nothing(monkeypatch):
    X, new, kernel = sites(1600), sites(2000, seed=1), 1 * kc.Matern()
    X = X[np.argsort(X[:, 0])]
    exact = GaussianProcessClassifier(kernel).fit(X, labels_at(X))
    monkeypatch.setattr(fitting, "SMALL", 200)
    monkeypatch.setattr(latent_learning, "_SITES", 1000)
    monkeypatch.setattr(latent_learning, "_EVENTS", 100)
    model = pickle.loads(pickle.dumps(GaussianProcessClassifier(kernel).fit(X, labels_at(X))))
    assert (exact.method_, model.method_) == ("exact", "neighbors")
    losses = [log_loss(labels_at(new, seed=1), each.predict_proba(new)) for each in (model, exact)]
    assert losses[0] < 1.005 * losses[1]


def test_an_optimiser_of_ones_own_gets_the_approximate_likelihood():
    X, kernel, seen = sites(600), 1 * kc.Matern(), []

    def optimizer(loss, start, bounds):
        seen.extend((loss(theta)[0], theta) for theta in (start, start + np.array([1.5, -1])))
        return min(seen, key=lambda each: each[0])[::-1]

    model = GaussianProcessClassifier(kernel, optimizer=optimizer, method="neighbors").fit(X, labels_at(X))
    assert model.method_ == "neighbors"
    assert_allclose(model.kernel_.theta, [1.5, -1])
    exact = fixed(model.kernel_, X, labels_at(X), "exact", GaussianProcessClassifier)
    assert -seen[1][0] == pytest.approx(exact.log_marginal_likelihood(), abs=1)


def test_many_rows_at_few_sites_cost_what_the_sites_do():
    places = np.linspace(0, 1, 20)[:, None]
    X = places.repeat(2000, axis=0)
    y = np.random.default_rng(0).random(len(X)) < 0.1 + 0.8 * X[:, 0] ** 2
    model = GaussianProcessClassifier().fit(X, y)
    assert model.method_ == "exact" and len(model._site_rows) == 20
    assert_allclose(model.predict_proba(places)[:, 1], 0.1 + 0.8 * places[:, 0] ** 2, atol=0.02)


def test_tables_and_strings():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.uniform(0, 1e5, 150), "town": rng.choice(["north", "south"], 150)})
    y = np.where(table["town"] == "north", "near", np.where(table["income"] > 5e4, "rich", "poor"))
    assert GaussianProcessClassifier(1 * kc.Gower() ** 2).fit(table[:100], y[:100]).score(table[100:], y[100:]) > 0.9
    words = ["".join(rng.choice(list("acgt"), 12)) + ("tata" if row % 2 else "gcgc") for row in range(120)]
    model = GaussianProcessClassifier(1 * kc.Spectrum(3)).fit(words[:80], np.arange(80) % 2)
    assert model.score(words[80:], np.arange(40) % 2) > 0.9


def test_each_process_checks_the_names_of_a_table():
    table = pd.DataFrame(X := sites(40), columns=["east", "north"])
    model = GaussianProcessClassifier(optimizer=None).fit(table, three_classes(X))
    assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[["north", "east"]])


def test_probabilities_are_the_integrals_and_never_certain():
    means, variances = (each.ravel() for each in np.meshgrid(np.linspace(-40, 40, 161), [0, 0.5, 9]))
    nodes, weights = special.roots_hermitenorm(200)
    expected = special.expit(means[:, None] + np.sqrt(variances)[:, None] * nodes) @ weights / weights.sum()
    found = outcomes.probabilities(means, variances)
    assert_allclose(found[:, 1], expected, atol=5e-4)
    assert found.min() > 0 and (np.diff(found[:81, 1]) > 0).all()
    assert outcomes.probabilities(np.array([-1e-300, 0, 1e-300]), np.ones(3)).argmax(axis=1).tolist() == [0, 0, 1]


def test_refusals():
    with pytest.raises(ValueError, match="2 or more distinct classes"):
        GaussianProcessClassifier().fit(sites(5), ["a"] * 5)
    with pytest.raises(ValueError, match="missing labels"):
        GaussianProcessClassifier().fit(sites(3), ["a", None, "b"])
    with pytest.raises(MemoryError, match="4,000 classes"), pytest.warns(UserWarning, match="unique classes"):
        GaussianProcessClassifier().fit(sites(4000), np.arange(4000.0))
    with pytest.raises(NotFittedError):
        GaussianProcessClassifier().predict_proba(sites(3))
