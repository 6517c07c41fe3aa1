"""Pickles of the state that estimators on linear kernels, bounds for each feature and `Custom` keep.

`python -m tests.frozen.estimator_state NAME` writes NAME.state.pickle with the installed kcore. It never replaces one.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import kcore as kc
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
    return found


if __name__ == "__main__":
    entries = {}
    for name, (make, ask) in stored_objects().items():
        try:
            value = make()
        except (TypeError, ValueError):  # an earlier kcore lacks it
            continue
        entries[name] = pickle.dumps(value, 5), ask(value).tolist()
    with (FOLDER / f"{sys.argv[1]}.state.pickle").open("xb") as file:
        pickle.dump(entries, file, 5)
