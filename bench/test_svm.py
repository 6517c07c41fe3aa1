"""Support vector machines. Both sides have the default `tol` and `cache_size`."""

import time
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, svm
from sklearn.preprocessing import scale

import kcore as kc
import kcore.sklearn
from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from bench.test_interrupts import seconds_to_answer
from tests.support.shared import load_data


def letter(as_class):
    data = load_data("letter")
    X, y = scale(data.drop(columns="lettr").to_numpy(float)), data["lettr"].to_numpy(str)
    return np.ascontiguousarray(X[:16_000]), as_class(y[:16_000])


def california(as_target):
    data = load_data("california_housing").drop(columns="ocean_proximity").dropna()
    values = data.pop("median_house_value").to_numpy() / 100_000
    return np.ascontiguousarray(scale(data.to_numpy())), as_target(values)


def spam():
    data = load_data("spam")
    return np.ascontiguousarray(scale(data.iloc[:, :-1].to_numpy(float))), data.iloc[:, -1].to_numpy(str)


#: name -> (the estimator, its arguments, a function that gives X and y)
PROBLEMS = {
    "letter, A-M against N-Z": ("SVC", {"C": 10, "gamma": 0.2}, lambda: letter(lambda y: y < "N")),
    "california_housing": ("SVC", {"C": 10, "gamma": 0.3}, lambda: california(lambda y: y > np.median(y))),
    "letter, 26 classes": ("SVC", {"C": 10, "gamma": 0.2}, lambda: letter(lambda y: y)),
    "`SVR` on california_housing": ("SVR", {"C": 10, "gamma": 0.3}, lambda: california(lambda y: y)),
    "iris": ("SVC", {}, lambda: datasets.load_iris(return_X_y=True)),
    "digits": ("SVC", {}, lambda: datasets.load_digits(return_X_y=True)),
    "spam": ("SVC", {"C": 10, "gamma": 0.02}, spam),
    "6,000 simulated rows of 400 features": (
        "SVC",
        {},
        lambda: datasets.make_classification(6000, 400, n_informative=40, random_state=0),
    ),
    "`OneClassSVM` on letter": ("OneClassSVM", {"nu": 0.1}, lambda: letter(lambda y: None)),
}
NAMES = list(PROBLEMS)
FIT_TARGETS = [at_least(5, aim=12)] * 2 + [at_least(3, aim=8)] * 2 + [at_least(0.8, aim=1.5)] * 2 + [NO_TARGET] * 3


@cache
def data_of(problem):
    return PROBLEMS[problem][2]()


def fit(module, problem):
    estimator, arguments, _ = PROBLEMS[problem]
    return getattr(module, estimator)(**arguments).fit(*data_of(problem))


@cache
def libsvm_model(problem):
    return fit(svm, problem)


def check_against_libsvm(model, problem):
    """At the default tol, each solver stops somewhere near the optimum."""
    X, theirs = data_of(problem)[0][:1000], libsvm_model(problem)
    if len(getattr(model, "classes_", ())) > 2:
        assert np.mean(model.predict(X) == theirs.predict(X)) >= 0.998
    else:
        found, expected = (getattr(each, "decision_function", each.predict)(X) for each in (model, theirs))
        assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize(("problem", "target"), list(zip(NAMES, FIT_TARGETS, strict=True)), ids=NAMES)
def test_fit(bench, problem, target):
    peers, calls = {"scikit-learn": lambda: fit(svm, problem)}, 50 if problem == "iris" else 1
    data_of(problem)
    model = bench.speedup(
        f"Fit: {problem}", lambda: fit(kcore.sklearn, problem), peers, target, calls=calls, compare=False
    )
    check_against_libsvm(model, problem)


@pytest.mark.parametrize("problem", NAMES[:2])
def test_fit_against_intelex(bench, problem):
    intelex = pytest.importorskip("sklearnex.svm")
    peers, target = {"scikit-learn-intelex": lambda: fit(intelex, problem)}, at_least(1.5, aim=3)
    data_of(problem)
    bench.speedup(f"Fit: {problem}", lambda: fit(kcore.sklearn, problem), peers, target, compare=False)
    check_against_libsvm(fit(intelex, problem), problem)


@pytest.mark.parametrize("problem", NAMES[:4])
def test_predict(bench, problem):
    ours, theirs, X = fit(kcore.sklearn, problem), libsvm_model(problem), data_of(problem)[0][:4000]
    peers, case = {"scikit-learn": lambda: theirs.predict(X)}, f"Predict 4,000 rows: {problem}"
    bench.speedup(case, lambda: ours.predict(X), peers, at_least(15, aim=30), compare=False)
    check_against_libsvm(ours, problem)


def seconds_and_score(model, training, test):
    start = time.perf_counter()
    model.fit(*training)
    return time.perf_counter() - start, model.score(*test)


def report(bench, case, model, training, test, target=NO_TARGET):
    seconds, accuracy = seconds_and_score(model, training, test)
    peak = peak_memory(seconds_and_score, kcore.sklearn.SVC(**model.get_params(deep=False)), training, test).peak
    bench.figure(f"{case}: fit", seconds, unit="s")
    bench.figure("The same: test accuracy", round(100 * accuracy, 2), target, unit="%")
    bench.figure("The same: peak memory", peak / 1e6, at_most(1000), unit="MB")


def test_adult(bench):
    data = load_data("adult").drop(columns="fnlwgt")
    parts = (data[data["split"] == name].drop(columns="split") for name in ("train", "test"))
    training, test = ((part.drop(columns="income"), part["income"]) for part in parts)
    model = kcore.sklearn.SVC(kernel=kc.Gower() ** 3)
    report(bench, "adult (32,561 rows), `Gower() ** 3`", model, training, test, at_least(86.07))


def many_rows():
    X, y = datasets.make_classification(220_000, 20, n_informative=10, flip_y=0.05, random_state=0)
    return (X[:200_000], y[:200_000]), (X[200_000:], y[200_000:])


def test_many_rows(bench):
    report(bench, "200,000 simulated rows of 20 features", kcore.sklearn.SVC(), *many_rows())


def test_ctrl_c(bench):
    (X, y), _ = many_rows()
    endless = kcore.sklearn.SVC(kernel="linear", C=np.inf)
    calls = [
        lambda: kcore.sklearn.SVC().fit(X, y),
        lambda: endless.fit(X[:900], y[:900]),
        lambda: endless.fit(X[:3000], np.arange(3000) % 5),
    ]
    bench.figure("Ctrl-C: the longest wait in a fit", max(map(seconds_to_answer, calls)), at_most(0.3), unit="s")
