"""Spectrum, and what it shares with Subsequence: the input, and the values of R's kernlab."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

import kcore as kc
from tests.support.cases.strings import spectrum
from tests.support.shared import load_data, load_reference

both = pytest.mark.parametrize("k", [kc.Spectrum(2), kc.Subsequence(2)], ids=repr)


def kernlab_error(case):
    params, X, Y = case["params"], case["X"], case["Y"] or case["X"]
    k = kc.Spectrum(params["length"])
    if params["kind"] == "stringdot_sequence":
        k = kc.Subsequence(params["length"], decay=params["lambda"])
    if params["kind"] == "stringdot_spectrum":  # kernlab appends a newline
        X, Y = ([row + "\n" for row in rows] for rows in (X, Y))
    K = (k.normalized() if params["normalized"] else k)(X, Y if case["Y"] else None)
    return abs(K - case["K"]).max() / np.max(case["K"])


def promoter_errors():
    data = load_data("promotergene")
    K, y = kc.Spectrum(6).on("sequence").normalized()(data), data["class"].to_numpy(str)
    return np.sum(cross_val_predict(SVC(C=10, kernel="precomputed"), K, y, cv=LeaveOneOut()) != y)


def test_kernlab():
    assert max(map(kernlab_error, load_reference("kernlab_string"))) < 1e-12


def test_promoters():
    assert promoter_errors() == 1


@pytest.mark.parametrize("length", [1, 5, 70])
def test_any_length(length):
    text = "".join(np.random.default_rng(0).choice(list("acg\0\ud800"), 200))
    X = [text[:150], "", text[20:], "t" + text[1:90]]
    assert_array_equal(kc.Spectrum(length)(X, X[::-1]), spectrum(length)(X, X[::-1]))


@both
def test_zero_norm(k):
    assert k.normalized()(["a", "abab"]).tolist() == [[0, 0], [0, 1]]


@both
def test_forms(k):
    X = ["abab", "", "bA b"]
    tokens = [[f"word {letter}" for letter in row] for row in X]
    forms = [np.array(X), pd.Series(X, [5, 1, 0]), pl.Series(X), pa.array(X), pd.DataFrame({"s": X})]
    for form in [*forms, tokens, pl.Series(tokens), [row.encode() for row in X]]:
        assert_allclose(k(form), k(X), rtol=0)


@both
@pytest.mark.parametrize("bad", [None, np.nan, pd.NA, 3, {"a"}, ["a", "b"], b"ab"])
def test_bad_rows_are_named(k, bad):
    with pytest.raises((ValueError, TypeError), match="Y's row 1"):
        k(["ab"], ["ab", bad])


def test_missing_token():
    with pytest.raises(ValueError, match="row 1 has a missing token at position 2"):
        kc.Spectrum()([[1], [1, 2, None]])
