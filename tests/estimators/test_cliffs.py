"""One more row, column or class never makes an estimator's result much worse."""

import numpy as np
import pytest
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

import kcore as kc
from kcore._solvers import gram, primal
from kcore._solvers.svm import working_sets
from tests.estimators.routes import ESTIMATORS, WITH_ANY_KERNEL, Route, assert_same, each, has_std, points_of


def fixed_kernel(estimator):
    """Learning parameters on thousands of rows takes too long for a test."""
    if estimator not in WITH_ANY_KERNEL:
        return {}
    if has_std(Route(estimator, "default").make()):
        return {"kernel": 4 * kc.RBF(0.02) + kc.White(0.01), "optimizer": None}
    if estimator == "GaussianProcessClassifier":
        return {"kernel": 30 * kc.RBF(0.005), "optimizer": None}
    if estimator == "KernelRidgeCV":  # its exact fit takes seconds, and has one method for any number of rows
        return {"kernel": kc.RBF(0.1), "landmarks": 500}
    return {"kernel": kc.RBF(0.1)} | ({"n_components": 2} if estimator == "KernelPCA" else {})


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_rows", [500, working_sets.FEW_VARIABLES, gram.SMALL])  # past which some method changes
def test_one_more_row(n_rows, estimator):
    route = Route(estimator, "fixed", lambda: fixed_kernel(estimator))
    points, new = points_of(n_rows + 1, 8), points_of(300, 8, seed=1)
    points[:, 0] /= 4  # which makes the signal smooth
    new[:, 0] /= 4
    # A Gaussian process fits a field for each class, which takes seconds on thousands of rows.
    n_classes = 2 if (estimator, n_rows) == ("GaussianProcessClassifier", gram.SMALL) else 3
    y = route.targets(points, n_classes)
    fewer, more = route.fit(points[:-1], y[:-1]), route.fit(points, y)
    if is_regressor(more) or is_classifier(more):
        test = new, route.targets(new, n_classes, seed=1)
        assert 1 - more.score(*test) < 1.1 * (1 - fewer.score(*test))
    elif is_outlier_detector(more):
        assert (more.predict(new) == fewer.predict(new)).mean() > 0.97
    else:
        found, expected = route.answer(more, new) ** 2, route.answer(fewer, new) ** 2
        assert np.linalg.norm(found - expected) < 0.15 * np.linalg.norm(expected)


@pytest.mark.parametrize("n_columns", [11, primal._FEW_COLUMNS])
@each(lambda route: route.name in ("linear", "intercept", "centred"))
def test_one_more_column(route, n_columns):
    """A column of zeros changes no linear kernel, but it can change the method."""
    points, new = points_of(300, n_columns), points_of(40, n_columns, seed=1)
    y = route.targets(points)
    more = route.fit(np.pad(points, ((0, 0), (0, 1))), y)
    assert_same(route.answer(more, np.pad(new, ((0, 0), (0, 1)))), route.answer(route.fit(points, y), new))


@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize("n_classes", [2, 6])
@each(
    lambda route: is_classifier(route.make()),
    {
        "the rare class is given a great weight": ["balanced"],
        "without an intercept, each class has even odds at the origin": ["GaussianProcessClassifier-linear"],
        "scikit-learn's kernels keep its peak of the likelihood, and its probabilities": ["theirs"],
    },
)
def test_one_more_class_harms_no_other(route, n_classes, n_rare):
    points, new = points_of(200), points_of(500, seed=1)
    y, test = route.targets(points, n_classes), route.targets(new, n_classes, seed=1)
    fewer = route.fit(points, y)
    more = route.fit(np.vstack([points, 2.2 + points_of(n_rare) / 20]), np.append(y, [n_classes] * n_rare))

    def accuracy(model):
        X = route.form(new)
        return np.mean(
            (model.predict_proba(X).argmax(axis=1) if hasattr(model, "predict_proba") else model.predict(X)) == test
        )

    assert accuracy(more) > accuracy(fewer) - 0.04
    if hasattr(more, "predict_proba"):
        losses = [-np.log(model.predict_proba(route.form(new))[np.arange(500), test]).mean() for model in (fewer, more)]
        assert losses[1] < 1.1 * losses[0] + 0.02
