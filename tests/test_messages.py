"""Warnings point at the user's line, and errors at a remedy that applies."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

import kcore as kc
from kcore.pairwise import laplacian_kernel, rbf_kernel
from kcore.sklearn import SVC, GramTransformer, KernelPCA, KernelRidge

X, y = np.array([[1.0, 2], [3, 5], [4, 1]]), [1.0, 2, 4]
IDS = {"id": [f"p{n}" for n in range(30)]}

SHUFFLED = pa.Table.from_pandas(pd.DataFrame(X).iloc[[2, 0, 1]])

WARNINGS = {
    "like a saved index": lambda: kc.RBF()({"Unnamed: 0": y}),
    "Unnamed: 0": lambda: kc.Gower().fit({"Unnamed: 0": y}),
    "like an id": lambda: kc.Gower().fit(IDS),
    "hardly ever matches": lambda: (2 * kc.Gower().on("id"))(IDS),
    "leaves out": lambda: kc.Gower()({"a": [1, 2], "b": [None, None]}),
    "not known to be PSD": lambda: KernelRidge(kc.Tanh()).fit(X, y),
    "most estimators assume": lambda: make_pipeline(GramTransformer(kc.Tanh()), "passthrough").fit(X),
    "outside the support": lambda: KernelPCA(kc.Wendland(5), 1).fit(X).transform(X + 99),
}


@pytest.mark.parametrize("message", WARNINGS)
def test_warnings_name_the_callers_line(message):
    with pytest.warns(UserWarning, match=message) as caught:
        WARNINGS[message]()
    assert {(each.filename, each.lineno) for each in caught} == {(__file__, WARNINGS[message].__code__.co_firstlineno)}


def test_a_stored_index_that_is_not_used_gives_no_warning():
    assert kc.Linear().on([0, 1])(SHUFFLED)[0, 0] == 17
    assert kc.Gower(weights={"__index_level_0__": 0})(SHUFFLED)[0, 1] == pytest.approx(3 / 8)


def masked_products(A, B):
    return np.ma.masked_greater(np.inner(A, B), 20)


CHAIN = {"start": [1], "transitions": [[1]], "emissions": [[0.5, 0.5]]}

ERRORS = {
    "Custom's function returned masked": lambda: kc.Custom(masked_products)(X),
    "kernel function returned masked": lambda: SVC(kernel=masked_products).fit(X, [0, 1, 1]),
    "if that is a batch": lambda: kc.RBF()(np.ones((2, 3, 4))),
    r"numpy.stack\(X\)": lambda: kc.Tanimoto()(pd.Series(list(np.eye(3)))),
    "the column name 'a'": lambda: kc.Formula(lambda x, y: x["a"] * y["a"])({"a": y}),
    "use scipy.stats.multivariate_normal": lambda: kc.ProbabilityProduct()([stats.norm()]),
    "list of distinct symbols": lambda: kc.Marginalized(CHAIN, alphabet=[["a"], ["b"]]),
    "type generator. Pass an array": lambda: kc.RBF()(row for row in X),
    "Make a table of these records": lambda: kc.Gower()(({"a": 1}, {"a": 2})),
    r"pandas.DataFrame\(X\)": lambda: kc.RBF()(pd.DataFrame(X).to_records()),
    r"X.to_frame\(\)": lambda: kc.RBF()(pd.Series(y)),
    r"y has NaN.*such cells\.$": lambda: kc.solve(kc.RBF(), X, [1, np.nan, 2], 1),
    "y must be an array": lambda: kc.solve(kc.RBF(), X, None, 1),
    "X is masked at row 1, column 1": lambda: KernelRidge().fit(list(np.ma.masked_equal(X, 5)), y),
    "sample_weight has masked": lambda: KernelRidge().fit(X, y, np.ma.masked_equal(y, 2)),
    "same column names as the training data": lambda: KernelRidge().fit({"a": y}, y).predict({"b": y}),
    "max_iter must be at least 1": lambda: KernelRidge(max_iter=0).fit(X, y),
    "max_iter must be a number": lambda: kc.learn_parameters(kc.RBF(), X, y, max_iter="9"),
    "kernels must be a list": lambda: kc.learn_weights(kc.RBF(), X, y),
    "must be a kcore kernel": lambda: kc.contract_gradient("rbf", np.eye(3), X),
    r"W has inf at row 2, column 2": lambda: kc.contract_gradient(kc.RBF(1), np.diag([0, 0, np.inf]), X),
    "y is missing at row 1": lambda: kc.alignment(np.eye(3), [1, pd.NA, 2]),
    "y holds complex": lambda: kc.alignment(np.eye(3), [1j, 2, 3]),
    "40 distinct times": lambda: kc.alignment(np.eye(40), pd.Series(pd.date_range("2020", periods=40))),
    "gamma must be one number": lambda: rbf_kernel(X, gamma=np.ones(2)),
    "laplacian_kernel's gamma": lambda: laplacian_kernel(X, gamma=0),
    "beyond the range of float64": lambda: kc.median_gamma([[0], [1e-160]]),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_cause(message):
    with pytest.raises((TypeError, ValueError), match=message):
        ERRORS[message]()
