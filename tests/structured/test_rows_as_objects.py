"""How rows are read doesn't depend on the lengths of those that happen to come together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kcore as kc
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge

A, B, C = [1.0, 2], [3.0, 4, 5], [2.0, 2]


def sums(X, Y):
    return np.outer([sum(x) for x in X], [sum(y) for y in Y])


TRAINING = {
    "tokens": (kc.Spectrum(1), [["a", "b"], ["b", "c"], ["c", "c"]], [["a", "c", "c"]]),
    "an array of tokens": (kc.Spectrum(1), np.array([[1, 2], [2, 3], [3, 3]]), np.array([[1, 3, 3]])),
    "subsequences": (kc.Subsequence(1).normalized(), [[1, 2], [2, 3], [3, 3]], [[1, 3, 3], [2]]),
    "bags": (kc.Convolution("sum", kc.Spectrum(1)), [["ab", "b"], ["b", "c"], ["c", "cc"]], [["a", "c", "c"]]),
    "series": (kc.Custom(sums, declared="psd", objects=True), [A, C, [0.0, 1]], [B]),
    "ragged series": (kc.Custom(sums, declared="psd"), [A, C, [0.0, 1]], [B, A]),
}


@pytest.mark.parametrize(("k", "X", "new"), TRAINING.values(), ids=TRAINING)
def test_a_length_is_not_a_number_of_features(k, X, new):
    K, rows, y = k(X), k(new, X), [1, 2, 4]
    assert_allclose(GramTransformer(k).fit(X).transform(new), rows)
    assert_allclose(KernelRidge(k).fit(X, y).predict(new), rows @ np.linalg.solve(K + np.eye(3), y))
    assert KernelPCA(k, 1).fit(X).transform(new).shape == (len(new), 1)


@pytest.mark.parametrize("objects", [False, True])
def test_ragged_rows_on_either_side(objects):
    seen = set()

    def function(X, Y):
        seen.update([type(X), type(Y)])
        return sums(X, Y)

    k = kc.Custom(function, declared="psd", objects=objects)
    assert_array_equal(k([A, B], [A]), [[9], [36]])
    assert_array_equal(k([A], [A, B]), [[9, 36]])
    assert_allclose(k.normalized()([A], [A, B]), 1)
    assert seen == {list}


def test_objects_arrive_untouched():
    seen = []
    k = kc.Custom(lambda X, Y: seen.append(X) or np.zeros((len(X), len(Y))), objects=True)
    k([A], [B])
    assert seen[0][0] is A
    k(pd.DataFrame({"a": [1], "b": ["u"]}))
    assert seen[1] == [{"a": 1, "b": "u"}]
    k(sparse.coo_array(np.eye(2)))
    assert [row.toarray().tolist() for row in seen[2]] == [[[1, 0]], [[0, 1]]]
    with pytest.raises(ValueError, match="objects=True"):
        kc.Custom(sums)([A], [B])
    with pytest.raises(TypeError, match="True or False"):
        kc.Custom(sums, objects="yes")


class SharedLetters(kernels.GenericKernelMixin, kernels.StationaryKernelMixin, kernels.Kernel):
    def __init__(self):
        pass

    def __call__(self, X, Y=None, eval_gradient=False):
        K = np.array([[float(len(set(x) & set(y))) for y in (X if Y is None else Y)] for x in X])
        return (K, np.empty((*K.shape, 0))) if eval_gradient else K

    def diag(self, X):
        return np.diag(self(X))


def test_white_and_constant_beside_a_scikit_learn_kernel_on_strings():
    X, y, new = ["ab", "bc", "cd", "abd"], [1, 2, 3, 2], ["ad", "c"]
    ours = SharedLetters() + kc.White(0.1) + 2 * kc.Constant(0.5)
    theirs = SharedLetters() + kernels.WhiteKernel(0.1) + kernels.ConstantKernel(1)
    models = [GaussianProcessRegressor(k, optimizer=None).fit(X, y) for k in (ours, theirs)]
    assert_allclose(*(model.predict(new, return_std=True) for model in models))
    assert ours(X, eval_gradient=True)[1].shape == (4, 4, 3)


@pytest.mark.parametrize("X", [["a", "bc"], [A, B], {"c": ["u", "v"]}, np.array([["a"], ["b"]]), [{1}, {2}]], ids=str)
def test_white_and_constant_alone_take_any_rows(X):
    assert_array_equal((kc.White(1) + kc.Constant(2))(X), [[3, 2], [2, 3]])


def test_the_error_says_who_dropped_the_names():
    frame, k = pd.DataFrame({"age": [1.0, 2, 3], "dose": [1.0, 2, 4]}), kc.RBF(1).on(["dose"])
    with pytest.raises(ValueError, match=r"got a table, it dropped the names.*k\.fit\(table\)"):
        GaussianProcessRegressor(k).fit(frame, frame.age)
    with pytest.raises(ValueError, match=r"an earlier step dropped its names.*set_output"):
        make_pipeline(StandardScaler(), KernelRidge(k)).fit(frame, frame.age)
    with pytest.raises(ValueError, match="pass a table"):
        k(frame.to_numpy())
    assert_allclose(
        GaussianProcessRegressor(k.fit(frame), optimizer=None).fit(frame, frame.age).predict(frame), frame.age
    )


def test_names_survive_a_new_fit_on_an_array():
    frame = pd.DataFrame({"age": [1.0, 2, 3], "dose": [1.0, 2, 4]})
    model = KernelRidge(kc.Linear().on(["dose"]).fit(frame)).fit(frame.to_numpy(), frame.dose)
    assert_allclose(model.predict([[0, 1]]), 21 / 22)


def test_white_on_integer_tokens_of_two_lengths():
    assert_array_equal(kc.White()(np.array([[1, 2, 3]]), np.array([[1, 2], [2, 3]])), [[0, 0]])


def test_records_in_a_gaussian_process():
    records = [{"a": 1, "b": "u"}, {"a": 2, "b": "v"}]
    model = GaussianProcessRegressor(kc.Gower().fit(records)).fit(records, [1, 2])
    assert_allclose(model.predict(records), [1, 2])


def test_a_fit_is_discarded_only_if_the_columns_change():
    k = kc.Gower().on(["a"]).fit({"a": [0, 4], "b": [0, 2]})
    left, right = {"a": [1], "b": [1]}, {"a": [2], "b": [2]}
    assert k.set_params(columns=["a"])(left, right) == 0.75
    with pytest.raises(ValueError, match="fit"):
        k.set_params(columns=["b"])(left, right)
