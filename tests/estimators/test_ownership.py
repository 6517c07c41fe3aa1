"""After `fit`, nothing that the caller does changes a result. What can't be copied is checked."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.mixture import GaussianMixture

import kcore as kc
from tests.estimators.routes import WITH_ANY_KERNEL, Route, each, has_std, points_of

POINTS, NEW = points_of(60), points_of(10, seed=1)
each_estimator = pytest.mark.parametrize("estimator", WITH_ANY_KERNEL)


def overwrite(value):
    if isinstance(value, np.ndarray):
        value[...] = 3
    elif sparse.issparse(value):
        value.data[:] = 3
    elif isinstance(value, pd.DataFrame):
        value.iloc[:, :2] = 3.0
    elif isinstance(value, list):
        for row in value:
            if isinstance(row, list):
                row[:] = ["edited"]
            else:
                overwrite(list(row) if isinstance(row, tuple) else row)
        value[:] = ["edited"]
    elif isinstance(value, dict):
        for item in value.values():
            overwrite(item)
    elif isinstance(value, kc.Kernel):
        for parameter in value.get_params().values():
            if isinstance(parameter, np.ndarray):
                parameter *= 1000
        value.theta += 3


def with_kernel(estimator, kernel, form=np.array):
    is_process = has_std(Route(estimator, "default").make())
    arguments = {"kernel": kernel} | ({"alpha": 0.01, "optimizer": None} if is_process else {})
    return Route(estimator, "own", lambda: arguments, form)


def fitted_twice(route):
    """A model that has not predicted yet, and one that has, with its answer."""
    y = route.targets(POINTS)
    fresh, used = route.fit(POINTS, y), route.fit(POINTS, y)
    return (fresh, used), route.answer(used, NEW)


@each()
def test_the_callers_data_and_kernel(route):
    X, y, model = route.form(POINTS.copy()), route.targets(POINTS), route.make()
    expected = route.answer(route.fit(POINTS, y), NEW)
    model.fit(X, y)
    for value in (X, y, *model.get_params(deep=False).values()):
        overwrite(value)
    assert_array_equal(route.answer(model, NEW), expected)
    assert_array_equal(route.answer(pickle.loads(pickle.dumps(model)), NEW), expected)


@each_estimator
def test_the_callers_model(estimator):
    mixture = GaussianMixture(3, random_state=0).fit(POINTS)
    kernel = kc.Marginalized(mixture)
    route = with_kernel(estimator, kernel**2 if estimator == "SpectralClustering" else kernel)  # none may be negative
    models, expected = fitted_twice(route)
    mixture.means_ += 1
    mixture.fit(5 + 3 * POINTS)
    for model in models:
        assert_array_equal(route.answer(model, NEW), expected)


FUNCTIONS = {
    "Formula": lambda scale: kc.Formula(lambda x, y: np.exp(-np.sum((x - y) ** 2) / scale[0]), declared="psd"),
    "Radial": lambda scale: kc.Radial(lambda r: np.exp(-r / scale[0]), declared="psd"),
    "Custom": lambda scale: kc.Custom(lambda A, B: np.exp(-cdist(A, B) / scale[0]), declared="psd"),
    "narrow": lambda scale: kc.Custom(lambda A, B: np.exp(-((8 * cdist(A, B) / scale[0]) ** 2)), declared="psd"),
    "Series": lambda scale: kc.RBF().series(lambda n: (0.4 / scale[0]) ** n, radius=2),
}


def assert_same_or_refused(route, model, expected):
    try:
        found = route.answer(model, NEW)
    except ValueError as error:
        assert "changed" in str(error)
    else:
        assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore:(?s).*not known to be")
@pytest.mark.parametrize("function", FUNCTIONS)
@each_estimator
def test_a_functions_variables(estimator, function):
    scale = [1.0]
    route = with_kernel(estimator, FUNCTIONS[function](scale))
    models, expected = fitted_twice(route)
    scale[0] = 1.5
    for model in models:
        assert_same_or_refused(route, model, expected)


class Box:
    def __init__(self, point):
        self.point = point


@each_estimator
def test_rows_of_the_callers_own_class(estimator):
    def kernel(A, B):
        return np.exp(-cdist([a.point for a in A], [b.point for b in B]))

    def boxed(points):
        rows = list(map(Box, points))
        boxes.extend(rows)
        return rows

    boxes = []
    route = with_kernel(estimator, kc.Custom(kernel, declared="psd"), boxed)
    models, expected = fitted_twice(route)
    for box in boxes[20:40] + boxes[80:100]:
        box.point = box.point + 1
    for model in models:
        assert_same_or_refused(route, model, expected)
