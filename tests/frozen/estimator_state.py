"""Pickles of the state that only some fits have, or whose form or meaning has changed between releases.

`python -m tests.frozen.estimator_state NAME` writes NAME.state.pickle with the installed kcore. It never replaces one.
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import kcore as kc
import kcore.sklearn
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge

FOLDER = Path(__file__).parent
X = np.random.default_rng(0).normal(size=(12, 3)) + 20
TIMES = {"t": pd.Series(pd.date_range("2021-06-01", periods=3, freq="h", tz="Europe/Berlin"))}


def stored_objects():
    """name -> (a function that makes the object, what to ask of it)"""
    found = {
        "Gower-zoned": (lambda: kc.Gower().fit(TIMES), lambda k: k(TIMES)),
        "Gower-zoned-levels": (lambda: kc.Gower({"t": "ordinal"}).fit(TIMES), lambda k: k(TIMES)),
        "Custom-objects": (lambda: kc.Custom(np.inner, objects=True), lambda k: k(X)),
        "bounds-for-each": (lambda: kc.RBF([1, 2]).with_bounds(gamma=[(0.1, 1), (1, 9)]), lambda k: k.bounds),
    }
    for name, k in {"linear": kc.Linear(), "sum": kc.Linear() + kc.RBF(0.5)}.items():
        ridge, pca, gram = KernelRidge(k, fit_intercept=True), KernelPCA(k, 2), GramTransformer(k, center=True)
        found |= {
            f"KernelRidge-{name}": (lambda step=ridge: step.fit(X, X[:, 0]), lambda step: step.predict(X + 1)),
            f"KernelPCA-{name}": (lambda step=pca: step.fit(X), lambda step: step.transform(X + 1)),
            f"GramTransformer-{name}": (lambda step=gram: step.fit(X), lambda step: step.transform(X + 1)),
        }
    return found | of_format_2() | of_format_4() | of_format_6()


def of_format_2():
    ours, y, classes, far = kcore.sklearn, X[:, 0], np.arange(12) % 3, X * [1, 1e6, 1] + 1e9
    places, raw = np.column_stack([X[:, 0], 3 * X[:, 1] + 120]), (X - 20) * 1e5
    indexed = pa.Table.from_pandas(pd.DataFrame(X, index=X[:, 1] ** 2 % 1, columns=list("abc")))
    times = pd.DataFrame({"t": 1_700_000_000_000_000_000 + 333 * np.arange(12)})
    spelt = {"city": [" Oslo", "Oslo", "", "OSLO"], "day": ["2020-01-15", "2020-01-16", "2021-01-15", "2020-01-15"]}
    days, custom = np.arange("2020-01-01", "2020-01-13", dtype="M8[D]")[:, None], kc.Custom(np.inner, declared="psd")
    return {
        "SVC-probability-2": (lambda: ours.SVC(probability=True).fit(X, y > 20), lambda m: m.predict_proba(X + 1)),
        "SVC-probability-3": (lambda: ours.SVC(probability=True).fit(X, classes), lambda m: m.predict_log_proba(X)),
        "SVC-far": (lambda: ours.SVC(kernel="linear").fit(X + 1e3, classes), lambda m: m.decision_function(X + 1e3)),
        "SVR-raw": (lambda: ours.SVR(kernel="linear", max_iter=300_000).fit(raw, y**2 % 1), lambda m: m.coef_ * 1e5),
        "SVR-dates": (lambda: ours.SVR().fit(days, y), lambda model: model.predict(days + 1)),
        "KernelRidge-far": (lambda: KernelRidge(fit_intercept=True).fit(far, y), lambda model: model.predict(far)),
        "KernelRidge-function": (lambda: KernelRidge(kernel=np.dot).fit(X, y), lambda model: model.predict(X + 1)),
        "KernelRidge-index": (lambda: KernelRidge(kc.RBF()).fit(indexed, y), lambda model: model.predict(indexed)),
        "SVR-index": (lambda: ours.SVR(kernel=kc.RBF()).fit(indexed, y), lambda model: model.predict(indexed)),
        "SVR-named-index": (lambda: ours.SVR().fit(indexed, y), lambda model: model.predict(indexed)),
        "Reference-index": (lambda: kc.RBF().against(indexed), lambda reference: reference(indexed)),
        "Reference-function": (lambda: custom.against(X), lambda reference: reference(X + 1)),
        "Nystrom-function": (lambda: kc.nystrom(custom, X, 2), lambda low: low.transform(X + 1)),
        "GaussianProcessRegressor-nanoseconds": (
            lambda: ours.GaussianProcessRegressor(kc.Matern(length_scale=1e3), optimizer=None).fit(times, y),
            lambda model: model.predict(times.astype(float)),
        ),
        "Gower-spelt": (lambda: kc.Gower().fit(spelt), lambda k: k(spelt)),
        "GaussianProcessRegressor-sphere": (
            lambda: ours.GaussianProcessRegressor(kc.RBF(1e-5).on_sphere(), trend="linear").fit(places, y**2),
            lambda model: model.predict(places - [1, 359]),
        ),
        "GaussianProcessRegressor-index": (
            lambda: ours.GaussianProcessRegressor(kc.RBF(), trend="linear").fit(indexed, y**2),
            lambda model: np.array(model.predict(indexed)),
        ),
    }


def of_format_4():
    rows, repeated = np.random.default_rng(0).random((4100, 1)), np.repeat(X[:, :2], 3, axis=0)
    kernel, wave = kc.Linear() + kc.RBF(0.5) + kc.White(0.1), np.sin(9 * rows[:, 0])

    def fitted(X, y, kernel, **options):
        return lambda: kcore.sklearn.GaussianProcessRegressor(kernel, optimizer=None, **options).fit(X, y)

    def ask(model):
        means_and_stds = model.predict(model.X_train_[:9] + 0.1, return_std=True)
        return np.hstack([*means_and_stds, model.log_marginal_likelihood(model.kernel_.theta), model.rank_])

    low_rank = fitted(repeated, np.arange(36) % 5, kernel, method="neighbors", neighbors=3, rank=4, trend="constant")
    return {
        "GaussianProcessRegressor-replicates": (low_rank, ask),
        "GaussianProcessRegressor-corrected": (fitted(rows, wave, kc.RBF(20) + kc.White(1)), ask),
    }


def of_format_6():
    ours, kernel, counts = kcore.sklearn, 2 * kc.Matern(), np.arange(36) % 5
    table = pd.DataFrame({"x": X[:, 0], "soil": list("abc") * 4, "day": pd.date_range("2021-06-01", periods=12)})
    table, rows = pd.concat([table] * 3), np.tile(X, (3, 1))

    def ask(model):
        return np.hstack([*model.predict(table[:5], return_std=True), *model.leave_one_out()])

    def regressor(y, trend, **options):
        return lambda: ours.GaussianProcessRegressor(kernel.on(["x"]), trend=trend, **options).fit(table, y), ask

    def classifier(y, **options):
        model = partial(ours.GaussianProcessClassifier, kernel, optimizer=None, **options)
        return lambda: model().fit(rows, y), lambda model: model.predict_proba(X + 0.3)

    return {
        "GaussianProcessRegressor-counts": regressor(counts, ["soil", "day"], likelihood="poisson", optimizer=None),
        "GaussianProcessRegressor-merged": regressor(np.tile(X[:, 1], 3), ["soil"], optimizer=None),
        "GaussianProcessClassifier-3": classifier(counts % 3),
        "GaussianProcessClassifier-neighbors": classifier(counts > 1, method="neighbors", neighbors=3, rank=4),
    }


if __name__ == "__main__":
    entries = {}
    for name, (make, ask) in stored_objects().items():
        try:
            value = make()
        except (AttributeError, TypeError, ValueError):  # an earlier kcore lacks it
            continue
        entries[name] = pickle.dumps(value, 5), ask(value).tolist()
    with (FOLDER / f"{sys.argv[1]}.state.pickle").open("xb") as file:
        pickle.dump(entries, file, 5)
