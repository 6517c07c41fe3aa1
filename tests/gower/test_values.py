"""Gower's values, against published examples, R's daisy, numerical integration and exact fractions."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import kcore as kc
from tests.support.cases import gower as cases
from tests.support.plans import passes_of_the_core
from tests.support.shared import load_data, load_reference

NA = kc.NOT_APPLICABLE
PAPER = [[1, 2, 3, 1], [1, 3, 3, None], [1, 3, 3, 5]]
PAPER_RANGES = dict.fromkeys(range(4), (1, 5))
PBC_TYPES = dict.fromkeys(["trt", "sex", "ascites", "hepato", "spiders"], "nominal")


def close(result, expected):
    assert_allclose(result, expected, rtol=0, atol=1e-12)


def least_eigenvalue(K):
    return np.linalg.eigvalsh(K)[0]


def test_gowers_counterexample_and_its_cure():
    assert np.linalg.det(kc.Gower(ranges=PAPER_RANGES, missing="skip")(PAPER)) == pytest.approx(-121 / 2304)
    close(16 * kc.Gower(ranges=PAPER_RANGES)(PAPER), [[16, 13, 11], [13, 14, 14], [11, 14, 16]])
    assert kc.Gower(missing="skip").definiteness() == "unknown"
    assert kc.Gower().definiteness() == "psd"


def test_daisy():
    listed = load_reference("cluster_gower")
    assert len(listed) == 16
    for case in listed:
        params, expected = case["params"], np.array(case["K"], float)
        X, Y = (
            table and table | {c: pd.Categorical(table[c], order, True) for c, order in dict(params["levels"]).items()}
            for table in (case["X"], case["Y"])
        )
        k = kc.Gower(params["types"], weights=params["weights"], missing="skip").fit(X)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert_allclose(k(X, Y), expected, rtol=0, atol=1e-12, err_msg=case["name"])
        assert len(caught) == np.isnan(expected).any()
        if not any(None in column for column in case["X"].values()) and Y is None:
            close(k.set_params(missing="expect")(X), expected)


def test_closed_forms_against_numerical_integration():
    spans = [(0, 0.5), (0.25, 0.75), (0.3, 0.4), (0.6, 1), (0.35, 0.35), (0, 1)]
    train = np.array([0, 0.1, 0.32, 0.32, 0.7, 1])
    draws = [low + (high - low) * (np.arange(400) + 0.5) / 400 for low, high in spans] + [train]
    expected = [[1 - np.abs(u[:, None] - v).mean() for v in draws] for u in draws]
    K = kc.Gower().fit({"a": train})({"a": [*(kc.Between(*span) for span in spans), None]})
    assert_allclose(K, expected, rtol=0, atol=3e-6)  # the midpoint rule's error
    close(K[0, 1], 1 - 13 / 48)


def test_narrow_intervals_lose_no_digits():
    train = {"a": [0, 0.7, 0.7 + 1e-13, 0.7 - 1e-7, 1]}
    X = {"a": [None, 0.7, kc.Below(1e-200), *(kc.About(0.7, 10.0**-power) for power in range(1, 17))]}
    close(kc.Gower().fit(train)(X), cases.reference(train, {"a": "numeric"}, {"a": (0, 1)})(X, X))


numbers = st.floats(-5, 15)
spans = st.one_of(
    st.lists(numbers, min_size=2, max_size=2).map(lambda ends: kc.Between(*sorted(ends))),
    st.builds(kc.Below, numbers),
    st.builds(kc.Above, numbers),
    st.builds(kc.About, numbers, st.floats(0, 5)),
)


def any_cell(exact, *more):
    choices = st.lists(exact, min_size=1, max_size=3).map(lambda values: kc.OneOf(*values))
    return st.one_of(exact, st.sampled_from([None, NA]), choices, *more)


rows = st.tuples(
    any_cell(st.integers(10, 90)),
    any_cell(st.sampled_from([0, 2.5, 7.1, 12]) | numbers, spans),
    any_cell(st.sampled_from(["arm", "leg", "hip", "ear", "eye"])),
    st.sampled_from([0, 1, None, NA]),
)


@given(st.lists(rows, min_size=2, max_size=12), st.lists(st.sampled_from([0, 1e-3, 1, 7]), min_size=3, max_size=3))
def test_any_table_gives_the_exact_psd_matrix(rows, weights):
    X = dict(zip(cases.TYPES, map(list, zip(*rows, strict=True)), strict=True))
    weights = dict(zip(["age", "dose", "site"], weights, strict=True))
    k = kc.Gower(cases.TYPES, weights=weights).fit(cases.TRAIN)
    K = k(X, dict(X))
    assert_array_equal(K, K.T)
    assert least_eigenvalue(K) > -1e-13
    close(K, cases.reference(cases.TRAIN, cases.TYPES, cases.RANGES, weights)(X, X))


@pytest.mark.parametrize("missing", ["expect", "skip"])
def test_equal_complete_rows_score_exactly_one_beside_any_others(missing):
    rng = np.random.default_rng(0)
    complete, others = cases.draw(cases.COMPLETE, rng, 30), cases.draw(cases.IMPRECISE, rng, 30)
    X = {name: complete[name] + others[name] for name in complete}
    k = kc.Gower(cases.TYPES, weights=cases.WEIGHTS, missing=missing).fit(cases.TRAIN)
    assert_array_equal(np.diag(k(X, dict(X)))[:30], 1)


def test_rows_with_nothing_in_common_score_exactly_zero():
    for width in range(1, 12):
        assert kc.Gower().sparse([[0] * width, [1] * width], threshold=0).nnz == 2


def test_more_columns_than_the_core_sums_at_once():
    rng, names = np.random.default_rng(0), range(110)
    train, X = {name: [0, 3, 10] for name in names}, cases.draw(dict.fromkeys(names, (1, kc.Below(4), None)), rng, 4)
    for missing in ("expect", "skip"):
        expected = cases.reference(train, dict.fromkeys(names, "numeric"), dict.fromkeys(names, (0, 10)), None, missing)
        close(kc.Gower(missing=missing).fit(train)(X), expected(X, X))


def test_pairs_that_share_nothing_get_one_warning_and_one_pass():
    X, k = [[1, None], [None, 2], [3, 4], [None, None]], kc.Gower(missing="skip")
    with passes_of_the_core() as passes, pytest.warns(RuntimeWarning, match="share no column") as caught:
        K = (2 * k)(X)
    assert len(caught) == passes.call_count == 1
    n = np.nan
    assert_array_equal(K, [[2, n, 0, n], [n, 2, 0, n], [0, 0, 2, n], [n, n, n, 2]])
    assert_array_equal(k.diag(X), 1)
    with pytest.warns(RuntimeWarning, match="share no column"):
        k.fit(X).paired(X[:1], X[1:2])
    with pytest.warns(RuntimeWarning, match="overflow"):
        k.exp(1e4)([[1, None], [1, 2]])


@pytest.mark.parametrize(("missing", "kind"), list(product(["expect", "skip"], ["asymmetric", "nominal"])))
def test_gradient_in_the_weights(missing, kind):
    X = cases.draw(cases.IMPRECISE, np.random.default_rng(1), 12)
    k = kc.Gower(cases.TYPES | {"smokes": kind}, weights=cases.WEIGHTS | {"dose": 0}, missing=missing).fit(cases.TRAIN)
    _, gradient = k(X, eval_gradient=True)
    assert gradient.shape == (12, 12, 3)
    for index, step in enumerate(1e-5 * np.eye(3)):
        up, down = (k.clone_with_theta(k.theta + sign * step)(X, dict(X)) for sign in (1, -1))
        assert_allclose(gradient[..., index], (up - down) / 2e-5, atol=1e-9)


def test_pbc():
    table = load_data("pbc")
    X, y = table.drop(columns=["id", "time", "status"]), (table.status == 2).to_numpy()
    assert least_eigenvalue(kc.Gower(PBC_TYPES, missing="skip")(X)) == pytest.approx(-5.37, abs=0.005)
    assert least_eigenvalue(kc.Gower(PBC_TYPES)(X)) > -1e-11
    right = 0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        k = kc.Gower(PBC_TYPES).fit(X.iloc[train])
        model = SVC(kernel="precomputed").fit(k(X.iloc[train]), y[train])
        right += np.sum(model.predict(k(X.iloc[test], X.iloc[train])) == y[test])
    assert 321 <= right <= 329


@pytest.mark.parametrize("name", ["survey", "housevotes84", "flower"])
def test_real_tables_are_psd_and_complete_rows_follow_gowers_formula(name):
    X = load_data(name)
    K, complete = kc.Gower()(X), X.notna().all(axis=1).to_numpy()
    assert least_eigenvalue(K) > -1e-11
    scores = []
    for _, column in X.items():
        v = column[complete].to_numpy()
        scores.append(v[:, None] == v if v.dtype == object else 1 - abs(v[:, None] - v) / (column.max() - column.min()))
    close(K[np.ix_(complete, complete)], np.mean(scores, axis=0))


def test_a_member_who_never_voted_scores_the_mean_agreement():
    votes = load_data("housevotes84").drop(columns="Class")
    shares = [column.value_counts(normalize=True) for _, column in votes.items()]
    close(kc.Gower().diag(votes)[248], np.mean([(share**2).sum() for share in shares]))
