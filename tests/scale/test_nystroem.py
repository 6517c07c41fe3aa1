import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_approximation

import kcore as kc
from kcore.sklearn import Nystroem
from tests.scale.inputs import letter_counts, normal, rbf, words
from tests.support import their_tests
from tests.support.conventions import assert_follows_conventions, each_estimator

X = np.abs(normal(1200, 6))


@each_estimator([Nystroem(), Nystroem(kc.Matern(), n_components=5)])
def test_conventions(estimator):
    assert_follows_conventions(estimator)


@pytest.mark.parametrize("n_rows", [3, 1000, 1001])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"gamma": 2},
        {"kernel_params": {"gamma": 2}},
        {"kernel": "poly", "degree": 2, "coef0": 3},
        {"kernel": "chi2"},
    ],
    ids=str,
)
def test_the_features_are_scikit_learns(options, n_rows):
    classes = Nystroem, kernel_approximation.Nystroem
    ours, theirs = (each(n_components=20, random_state=1, **options).fit(X) for each in classes)
    assert_array_equal(ours.component_indices_, theirs.component_indices_)
    assert_array_equal(ours.components_, theirs.components_)
    assert_allclose(ours.transform(X[:n_rows]), theirs.transform(X[:n_rows]), atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("gamma", [1, 1e-3], ids=["well conditioned", "nearly singular"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_float32_keeps_its_type_and_its_accuracy(form, gamma):
    rows = X.astype(np.float32)
    model = Nystroem(gamma=gamma, random_state=0).fit(form(rows))
    found, own = model.transform(form(rows)), model.component_indices_
    assert found.dtype == np.float32
    assert_allclose(found @ found[own].T, rbf(rows, rows[own], gamma), atol=1e-5)


def test_repeated_landmarks_and_more_than_there_are_rows():
    rows = X[:10].repeat(3, axis=0)
    found = Nystroem(gamma=0.5).fit_transform(rows)
    assert found.shape == (30, 30)
    assert_allclose(found @ found.T, rbf(rows, rows, 0.5), atol=1e-12)


def test_strings():
    texts = words(200)
    found = Nystroem(kc.Spectrum(1), n_components=30, random_state=0).fit_transform(texts)
    assert_allclose(found @ found.T, letter_counts(texts) @ letter_counts(texts).T, atol=1e-9)


def test_a_precomputed_kernel():
    found = Nystroem("precomputed", n_components=9, random_state=0).fit(rbf(X[:50], X[:50], 1))
    expected = kernel_approximation.Nystroem(gamma=1, n_components=9, random_state=0).fit(X[:50]).transform(X[50:60])
    assert_allclose(found.transform(rbf(X[50:60], X[:50], 1)), expected, atol=1e-12)


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the list is of scikit-learn 1.9's tests")
def test_scikit_learns_own_tests():
    """docs/landmarks.md and docs/clustering.md explain each difference."""
    outcomes = their_tests.run(their_tests.NYSTROEM_AND_SPECTRAL)
    assert sum(each.calls_kcore for each in outcomes) > 20
    assert {re.sub(r"\[.*", "", each.test) for each in outcomes if not each.passed} == {
        "test_nystroem_approximation",  # it uses kernels that aren't PSD
        "test_nystroem_callable",  # it counts the function's calls
        "test_affinities",  # it expects a warning when each component is one cluster
    }
