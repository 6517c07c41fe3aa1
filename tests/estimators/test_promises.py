"""What every estimator promises, on each of its routes: order, units, weights and copies, and honest uncertainty."""

from functools import cache

import numpy as np
import pytest
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.utils.validation import has_fit_parameter

from tests.estimators.routes import ESTIMATORS, NOISE, ROUTES, assert_same, each, has_std, points_of, rates

POINTS, NEW = points_of(120), points_of(40, seed=1)
MANY_NEW = points_of(1000, seed=2)


@cache
def usual_model(route):
    return route.fit(POINTS, route.targets(POINTS))


@cache
def usual_answer(route):
    return route.answer(usual_model(route), NEW)


def is_sampled(route):
    """Whether random folds, landmarks, centres or a random order of the rows enter the result."""
    drawn = "Nystroem-table", "Nystroem-tokens", "SpectralClustering-default"
    return route.name in ("probability", "neighbors") or route.id in drawn


def test_every_estimator_has_routes():
    assert {route.estimator for route in ROUTES} == set(ESTIMATORS) >= {"SVC", "KernelPCA"}
    assert len({route.id for route in ROUTES}) == len(ROUTES)


# Order.


@each(
    ruled_out={
        "ties between neighbours go to the earlier row": ["NeighborsTransformer-tokens", "NeighborsTransformer-graphs"],
        "the true decision is 0 on all rows": ["OneClassSVM-linear", "OneClassSVM-tokens", "OneClassSVM-graphs"],
    }
)
def test_the_order_of_the_rows_changes_nothing(route):
    y = route.targets(POINTS)
    expected = usual_answer(route)
    for order in (np.argsort(y, kind="stable"), np.argsort(POINTS[:, 0])):
        found = route.answer(route.fit(POINTS[order], y[order]), NEW)
        assert_same(found, expected, 0.15 if is_sampled(route) else 0.01)


# Units.

HAS_AN_ORIGIN = {
    "without an intercept or centring, a linear kernel passes through the origin": [
        "GaussianProcessClassifier-linear",
        "GaussianProcessRegressor-linear",
        "GramTransformer-linear",
        "KernelRidge-default",
        "KernelRidge-linear",
        "KernelRidgeCV-default",
        "KernelRidgeCV-linear",
        "Nystroem-linear",
        "OneClassSVM-linear",
    ],
    "the tokens, labels and category are made from the numbers": ["tokens", "graphs", "table"],
}


@pytest.mark.parametrize("shift", [1.7e9, np.array([5e5, 5.4e6])], ids=["Unix times", "map coordinates"])
@each(ruled_out=HAS_AN_ORIGIN)
def test_a_shift_of_the_rows_changes_nothing(route, shift):
    y = route.targets(POINTS)
    assert_same(route.answer(route.fit(POINTS + shift, y), NEW + shift), usual_answer(route))


def learns_scales(route):
    model = route.make()
    is_by_variance = model.get_params().get("gamma") == "scale" and model.kernel == "rbf"
    is_optimized = hasattr(model, "optimizer") and route.name not in ("tokens", "graphs")
    return route.name in ("table", "series") or is_by_variance or is_optimized


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@each(learns_scales, {"the bounds of scikit-learn's kernels stay": ["theirs"]})
def test_learned_scales_follow_the_unit_of_the_rows(route, unit):
    y = route.targets(POINTS)
    assert_same(route.answer(route.fit(POINTS * unit, y), NEW * unit), usual_answer(route))


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@each(lambda route: is_regressor(route.make()), {"counts have no unit": ["counts"]})
def test_predictions_follow_the_unit_of_the_targets(route, unit):
    y, model = route.targets(POINTS), route.make()
    in_units_of_y = {name: value * unit for name, value in model.get_params().items() if name in ("C", "epsilon")}
    found = route.answer(route.fit(POINTS, y * unit, route.make(**in_units_of_y)), NEW)
    assert_same(found / unit, usual_answer(route))


# Weights and copies.


@pytest.mark.parametrize("shift", [0, 1.7e9])
@each(lambda route: has_fit_parameter(route.make(), "sample_weight"))
def test_a_row_of_weight_0_is_absent(route, shift):
    y, places = route.targets(POINTS), [0, 0, 0, 60, 120]
    shift *= not any({route.id, route.name} & set(names) for names in HAS_AN_ORIGIN.values())
    rows, weights = np.insert(POINTS + shift, places, -9999, axis=0), np.insert(np.ones(len(y)), places, 0)
    found = route.fit(rows, np.insert(y, places, y.max()), sample_weight=weights)
    assert_same(route.answer(found, NEW + shift), route.answer(route.fit(POINTS + shift, y), NEW + shift), 1e-9)


@each()
def test_copies_of_a_row_get_one_answer(route):
    y, rows = route.targets(POINTS), np.append(np.arange(120), [7] * 5 + [8, 9])
    model = route.fit(POINTS[rows], y[rows])
    found = route.answer(model, np.vstack([POINTS[[7, 7]], NEW]))
    assert np.isfinite(found).all() and np.ptp(found) > 0
    assert np.allclose(found[0], found[1], rtol=1e-6, atol=1e-6 * np.ptp(found))
    if hasattr(model, "score"):
        test = route.form(MANY_NEW), route.targets(MANY_NEW, seed=1)
        slack = 0.03 * (len(MANY_NEW) if route.estimator == "KernelDensity" else 1)  # whose score is a sum
        assert model.score(*test) > usual_model(route).score(*test) - slack


@pytest.mark.parametrize("copies", [1, 30])
@each(lambda route: is_outlier_detector(route.make()))
def test_at_most_a_fraction_nu_of_the_rows_are_outliers(route, copies):
    rows, model = POINTS[: 120 // copies].repeat(copies, axis=0), route.make()
    model.set_params(nu=model.nu / 10)
    assert (route.fit(rows, None, model).predict(route.form(rows)) < 0).mean() <= model.nu


# Honest uncertainty.


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@each(lambda route: is_classifier(route.make()) and hasattr(route.make(), "predict_proba"))
def test_probabilities_favour_the_predicted_class_and_are_calibrated(route, n_classes):
    points = points_of(400)
    points = points[np.argsort(points[:, 0])]
    model = route.fit(points, route.targets(points, n_classes))
    X, y = route.form(MANY_NEW), route.targets(MANY_NEW, n_classes, seed=1)
    probabilities = model.predict_proba(X)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == model.predict(X)).mean() > 0.9
    excess = probabilities.max(axis=1).mean() - (probabilities.argmax(axis=1) == y).mean()
    # Dividing the probabilities of each class against the rest by their sum, as scikit-learn does, evens them out.
    is_against_rest = n_classes > 2 and getattr(model, "multi_class", None) == "one_vs_rest"
    assert excess < 0.1 and (is_against_rest or excess > -0.1)


@pytest.mark.parametrize(("unit", "mean"), [(1, 0), (1, 20), (1e8, 0)])
@each(
    lambda route: has_std(route.make()),
    {
        "the default kernel has no term for noise": ["GaussianProcessRegressor-default"],
        "the kernel can't follow the signal, so its errors are not normal": ["linear", "tokens", "graphs"],
        "counts have no unit, and a test of their own": ["counts"],
    },
)
def test_95_percent_intervals_hold_about_95_percent(route, unit, mean):
    points = points_of(200)
    model = route.fit(points, unit * (mean + route.targets(points)))
    predicted, std = model.predict(route.form(MANY_NEW), return_std=True)
    errors = predicted - unit * (mean + route.targets(MANY_NEW, seed=1))
    assert 0.9 < (np.abs(errors) < 1.96 * std).mean() < 0.985
    assert errors.std() < 2 * NOISE * unit


@each(lambda route: route.name == "counts")
def test_95_percent_intervals_hold_about_95_percent_of_counts_and_rates(route):
    model, counts = usual_model(route), route.targets(MANY_NEW, seed=1)
    for truth, include_noise in (counts, True), (rates(MANY_NEW), False):
        predicted, std = model.predict(MANY_NEW, return_std=True, include_noise=include_noise)
        assert 0.9 < (np.abs(predicted - truth) < 1.96 * std).mean() < (0.985 if include_noise else 1)
