"""Promise 4 for further forms of table: records, Arrow's batches, wide frames and integer labels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore.pairwise import rbf_kernel
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge
from tests.scale.inputs import normal, rbf
from tests.support.cases import each
from tests.support.plans import by_shortcut
from tests.support.problem import problem
from tests.support.representatives import READERS

FORMS = {"records": lambda columns: pd.DataFrame(columns).to_dict("records"), "batch": pa.record_batch}


@each([case for case in READERS if case.portable])
def test_columns_are_matched_by_name(case):
    k, p = case.kernel(4), problem(case, 9, 4)
    X, Y = (dict(zip("abcd", data.T, strict=True)) for data in p.inputs())
    for form in FORMS.values():
        p.cross.check(k(form(X), form(dict(reversed(Y.items())))))


MIXED = {"age": [25, 40, None, 61], "site": ["arm", None, "leg", "arm"], "dose": [0.5, 1, 2, 4]}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("estimator", [KernelRidge, KernelPCA, GramTransformer])
def test_estimators(estimator, form):
    k, new = kc.Gower().on(["age", "site"]) * kc.RBF().on(["dose"]), dict(reversed(MIXED.items()))
    ours, theirs = (estimator(k).fit(table, [1, 2, 3, 4]) for table in (form(MIXED), pd.DataFrame(MIXED)))
    method = "predict" if estimator is KernelRidge else "transform"
    assert_allclose(getattr(ours, method)(form(new)), getattr(theirs, method)(pd.DataFrame(new)))
    assert (ours.n_features_in_, list(ours.feature_names_in_)) == (3, list(MIXED))


def test_a_key_that_a_record_lacks_is_a_gap():
    records = [{key: cell for key, cell in row.items() if cell is not None} for row in pl.DataFrame(MIXED).to_dicts()]
    assert_array_equal(kc.Gower()(records), kc.Gower()(MIXED))
    low = kc.nystrom(kc.Gower(), records[1:3], 1)
    assert_allclose(low.transform(records[1:3]), low.features)


@pytest.mark.parametrize("fit", [KernelPCA(kc.Gower()).fit, lambda X: kc.nystrom(kc.Gower(), X, 2)])
def test_a_fit_keeps_copies_of_rows_that_are_lists(fit):
    rows, new = [[1.0, 5.0], [2.0, 3.0], [4.0, 9.0]], [[3.0, 4.0]]
    expected, fitted = fit(np.array(rows)).transform(new), fit(rows)
    for row in rows:
        row[0] = 0.0
    assert_allclose(fitted.transform(new), expected)


def test_kernels_on_objects_get_records_whole():
    records, seen = [{"a": 1}, {"a": 2, "b": 3}], []
    k = kc.Custom(lambda X, Y: seen.extend(X) or np.ones((len(X), len(Y))), declared="psd")
    KernelRidge(k.centered_at(records[0])).fit(records, [1, 2])
    assert all(row in records for row in seen) and seen
    assert kc.Convolution(lambda row: [([cell],) for cell in row.values()], kc.Linear())(records)[1, 1] == 25
    assert kc.Spectrum(1)([{"text": "aab"}]) == 5


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_numbers_is_read_at_once(library, monkeypatch):
    monkeypatch.setattr("kcore._prepare.numbers._column_floats", None)
    X = normal(5, 12).round()
    columns = {f"c{i}": column.astype((float, np.float32, int)[i % 3]) for i, column in enumerate(X.T)}
    frame, expected = library(columns), rbf(X, X, 1 / 12)
    assert_allclose(rbf_kernel(frame), expected)
    assert_allclose(kc.RBF()(frame, library(dict(reversed(columns.items())))), expected)
    assert_allclose(kc.RBF(1).on(slice(1, None))(frame), rbf(X[:, 1:], X[:, 1:], 1))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_small_frames_take_the_shortcut_unless_there_is_something_to_say(library):
    k, a = kc.RBF(1), np.array([0.5, 2])
    for column in (a, a.astype(np.float32), np.array([1, 3]), np.array([True, False])):
        frame, array = library({"a": column, "b": column}), np.column_stack([column, column])
        assert_array_equal(by_shortcut(k, frame, frame[:1]), k(array, array[:1]), strict=True)
    assert k(library({"a": a, "b": a.astype(np.float32)})).dtype == np.float64
    with pytest.warns(RuntimeWarning, match="float64 rounds"):
        kc.Linear()(library({"a": a, "id": np.array([1, 2**60 + 1])}))
    with pytest.warns(UserWarning, match="saved index"):
        k(library({"a": a, "Unnamed: 0": a}))
    with pytest.raises(ValueError, match=r"row 1, column 1 \('b'\)"):
        k(library({"a": a, "b": [1.0, None]}))
    with pytest.raises(TypeError, match="column 'day' is Date"):
        k(library({"a": a, "day": np.array([1, 2], "M8[ms]")}))


def test_a_batch_with_repeated_names_goes_by_position():
    assert kc.Linear()(pa.record_batch([[1.0], [2.0]], ["a", "a"])) == 5


def test_integer_labels_that_are_not_the_positions():
    X = normal(3, 4)
    frame, k = pd.DataFrame(X, columns=[1, 2, 3, 4]), kc.RBF(1).on([1, 2]).normalized()
    for call in (k, k.fit):
        with pytest.warns(UserWarning, match="takes 1 as a position.*labelled 2") as caught:
            call(frame)
        assert len(caught) == 1
    assert_allclose(k(frame), rbf(X[:, 1:3], X[:, 1:3], 1))
    assert_array_equal(kc.RBF(1).on([1, 2])(pd.DataFrame(X)), kc.RBF(1).on(slice(1, 3))(frame))
    with pytest.raises(ValueError, match="integers are positions"):
        kc.RBF().on([4])(frame)


@pytest.mark.parametrize("kind", ["coo", "csr", "csc"])
@pytest.mark.parametrize(("cell", "total"), [(True, 1), (np.int8(100), 200)])
def test_repeated_entries_of_a_sparse_matrix(kind, cell, total):
    data = np.array([cell, cell])
    parts = (data, ([0, 0], [0, 0])) if kind == "coo" else (data, [0, 0], [0, 2, 2])
    X = getattr(sparse, f"{kind}_array")(parts, shape=(2, 2))
    for k in (kc.Linear(), kc.Linear().on([0])):
        assert k(X)[0, 0] == GramTransformer(k).fit_transform(X)[0, 0] == total**2
    assert kc.contract_gradient(kc.Constant(1), X, np.eye(2)) == total
    assert X.nnz == 2
