"""Tables with gaps, and strings, through scikit-learn, the learning functions and the solvers."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import kcore as kc
import kcore.dask
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge

rng = np.random.default_rng(0)
LABELS = rng.random(90) < 0.5
TABLE = pd.DataFrame(
    {
        "size": np.where(rng.random(90) < 0.2, np.nan, LABELS + 0.3 * rng.normal(size=90)),
        "noise": rng.normal(size=90),
        "colour": rng.choice(["red", "blue"], 90),
        "gene": ["".join(rng.choice(list("acgt"), 12)) + "tata" * int(label) for label in LABELS],
    }
)
MIXED = kc.Gower().on(["size", "noise", "colour"]) * kc.Spectrum(3).normalized().on("gene")


def test_a_pipeline_fits_the_kernel_in_each_fold():
    model = make_pipeline(GramTransformer(MIXED), SVC(kernel="precomputed"))
    assert cross_val_score(model, TABLE, LABELS).mean() > 0.9
    assert (
        cross_val_score(model.set_params(gramtransformer__kernel=kc.Spectrum(4)), list(TABLE.gene), LABELS).mean() > 0.9
    )


def test_new_rows_may_come_in_another_column_order():
    train, new = TABLE[:60], TABLE[60:]
    expected = MIXED._copy().fit(train)(new, train)
    assert_allclose(GramTransformer(MIXED).fit(train).transform(new.iloc[:, ::-1]), expected, atol=1e-12)
    coefficients = np.linalg.solve(MIXED(train) + np.eye(60), LABELS[:60])
    assert_allclose(KernelRidge(MIXED, 1).fit(train, LABELS[:60]).predict(new.iloc[:, ::-1]), expected @ coefficients)
    assert KernelPCA(MIXED, n_components=2).fit(train).transform(new).shape == (30, 2)


def test_a_fitted_kernel_stays_fitted_in_a_grid_search():
    X = TABLE[["size", "noise"]].to_numpy()
    search = GridSearchCV(SVC(kernel=kc.Gower().fit(X)), {"C": [1, 10]}, error_score="raise").fit(X, LABELS)
    assert search.best_score_ > 0.75


def test_a_gaussian_process_on_strings():
    k, genes = kc.Spectrum(4).normalized() + kc.White(0.1), list(TABLE.gene)
    model = GaussianProcessRegressor(k, optimizer=None).fit(genes[:60], LABELS[:60].astype(float))
    assert_allclose(model.predict(genes[60:]), k(genes[60:], genes[:60]) @ np.linalg.solve(k(genes[:60]), LABELS[:60]))


def test_gower_weights_are_learned():
    start = kc.Gower(weights={"size": 1, "noise": 1, "colour": 1})
    weights = kc.learn_parameters(start, TABLE.drop(columns="gene"), LABELS).weights
    assert weights["size"] > 5 * max(weights["noise"], weights["colour"])


def test_dask_needs_a_kernel_that_learns_to_be_fitted():
    X = TABLE[["size", "noise"]].to_numpy()
    with pytest.raises(ValueError, match="fit"):
        kcore.dask.gram(kc.Gower(), da.from_array(X, chunks=(30, 2))).compute()
    assert_allclose(kcore.dask.gram(kc.Gower().fit(X), da.from_array(X, chunks=(30, 2))).compute(), kc.Gower()(X))
