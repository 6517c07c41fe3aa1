"""Gower on mixed tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import kcore as kc
from bench.harness.targets import at_least, at_most
from tests.support.shared import load_data

N_ROWS = 3000


def mixed_table():
    rng = np.random.default_rng(0)
    numeric = {f"x{j}": rng.normal(size=N_ROWS) for j in range(10)}
    nominal = {f"c{j}": pd.Series(rng.choice(list("abcde"), N_ROWS), dtype=object) for j in range(6)}
    return pd.DataFrame(numeric | nominal)


def test_complete(bench):
    gower, X = pytest.importorskip("gower"), mixed_table()
    # The package's values are not a safe reference, so it is only timed.
    peers = {"gower": lambda: gower.gower_matrix(X)}
    case = "Gower, 3,000 rows, 10 numeric and 6 nominal columns"
    bench.speedup(case, lambda: kc.Gower()(X), peers, at_least(200, aim=600), compare=False)


def test_missing(bench):
    X = mixed_table()
    gapped = X.mask(np.random.default_rng(1).random(X.shape) < 0.2)

    def check(K):
        assert kc.check_psd(K[:300, :300])

    case = "Gower with 20% of cells missing: time over the complete table"
    baselines = {"complete": lambda: kc.Gower()(X)}
    bench.time_over(case, lambda: kc.Gower()(gapped), baselines, at_most(2, aim=1.3), check=check)


def test_pbc(bench):
    table = load_data("pbc")
    X, y = table.drop(columns=["id", "time", "status"]), (table.status == 2).to_numpy()
    k, right = kc.Gower(dict.fromkeys(["trt", "sex", "ascites", "hepato", "spiders"], "nominal")), 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        K = k.fit(X.iloc[train])(X, X.iloc[train])
        right += np.sum(SVC(kernel="precomputed").fit(K[train], y[train]).predict(K[test]) == y[test])
    bench.figure("Gower and SVC on pbc: right of 418", int(right), at_least(321))
    bench.figure("Gower on pbc: least eigenvalue", np.linalg.eigvalsh(k.fit(X)(X))[0], at_least(-1e-11))
