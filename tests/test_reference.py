"""What a Reference owns, what it prepares only once, and what it refuses."""

import gc
import pickle
import weakref
from collections import Counter, UserDict, deque
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.mixture import GaussianMixture

import kcore as kc
from kcore._core import dispatch
from kcore._prepare import numbers, typed
from kcore._run import search
from kcore.sklearn import GramTransformer, KernelPCA, KernelRidge
from tests.support.csr import route
from tests.support.spies import spy

X, Y = np.split(np.random.default_rng(0).random((330, 3)), [30])
TABLE = pd.DataFrame({"age": [20, 30, 60, None], "city": ["Oslo", "Lima", "Oslo", "Pune"]})


def gaussian(A, B, gamma=1):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


@pytest.mark.parametrize(
    "hold",
    [
        lambda Z: Z,
        lambda Z: pd.DataFrame(Z, copy=False),
        lambda Z: pl.DataFrame({str(j): Z[:, j] for j in range(3)}),
        lambda Z: {str(j): Z[:, j] for j in range(3)},
        list,
    ],
    ids=["array", "pandas", "polars", "dict", "rows"],
)
def test_it_owns_its_rows_and_its_kernel(hold):
    rows, gamma = np.asfortranarray(Y), np.ones(3)
    k = 1 * kc.RBF(gamma)
    reference = k.against(hold(rows))
    rows[:], gamma[:] = 0, 9
    k.set_params(k1__value=5)
    for each in (reference, pickle.loads(pickle.dumps(reference))):
        assert_allclose(each(X), gaussian(X, Y), atol=1e-12)
        assert_allclose(each(sparse.csr_array(X)), gaussian(X, Y), atol=1e-12)


def test_it_owns_tokens_graphs_and_models():
    tokens, graph, model = [["a", "b"]], nx.path_graph(2), GaussianMixture(random_state=0).fit([[-1], [1]])
    references = (
        kc.Spectrum(1).against(tokens),
        kc.RandomWalk(0.5).against([graph]),
        kc.Marginalized(model).against([[2]]),
    )
    tokens[0].append("a")
    graph.add_edge(1, 2)
    model.fit([[-10], [10]])
    # Two edges have 4 / (1 - damping) common walks, and the model's variance was 1.
    for reference, query, value in zip(references, ([["a"]], [nx.path_graph(2)], [[3]]), (1, 8, 6), strict=True):
        assert_allclose(pickle.loads(pickle.dumps(reference))(query), value, rtol=1e-5)


def test_it_fits_its_own_kernel_unless_that_is_fitted():
    k, query = kc.Gower(), {"age": [40], "city": ["Oslo"]}
    assert_allclose(k.against(TABLE[:3])(query), [[0.75, 0.375, 0.75]])
    with pytest.raises(ValueError, match="nothing to summarise"):
        k.summary()
    k.fit({"age": [0, 100], "city": ["Oslo", "Lima"]})
    assert_allclose(k.against(TABLE[:3])(query), [[0.9, 0.45, 0.9]])


def test_a_fitted_part_keeps_its_fit_beside_one_that_needs_it():
    k = kc.Gower().fit({"age": [0, 100]}).on(["age"]) + kc.Gower().on(["age"])
    assert_allclose(k.against(TABLE[:3])({"age": [40]}), [[0.8 + 0.5, 0.9 + 0.75, 0.8 + 0.5]])


def test_a_fitted_part_is_not_asked_to_learn_from_y():
    k = kc.Gower().fit({"age": [0, 100]}).on(["age"]) + kc.Gower().on(["city"])
    assert_allclose(k.against(TABLE[:2].assign(age=np.nan))({"age": [0], "city": ["Oslo"]}), [[1.5, 0.5]])


@pytest.mark.parametrize(
    "hold", [pd.Series, lambda cells: pd.DataFrame({"t": cells}), deque, lambda cells: UserDict(t=cells)]
)
def test_it_owns_the_cells_of_any_container(hold):
    cells = [["a"], ["b", "b"]]
    reference = kc.Spectrum(1).against(hold(cells))
    cells[0].append("a")
    assert_array_equal(pickle.loads(pickle.dumps(reference))([["a"]]), [[1, 0]])


def test_rows_that_are_objects_keep_their_types():
    class Series:
        def __array__(self):
            raise AssertionError("it was converted")

    rows, seen = [Series(), Counter("aab")], []
    kc.Custom(lambda A, B: seen.extend(B) or np.ones((1, 2)), objects=True).against(rows)([None])
    assert seen[-2:] == rows
    assert type(seen[-1]) is Counter


def test_gower_with_cells_that_only_the_query_has():
    k = kc.Gower().fit(TABLE[:3])
    reference = k.against(TABLE)
    # The fitted ages lie at 0, 1/4 and 1, and two thirds of the cities are Oslo. Pune was never fitted.
    for age, city, expected in [
        (20, "Pune", [1 / 2, 3 / 8, 0, 19 / 24]),
        (20, "Rome", [1 / 2, 3 / 8, 0, 7 / 24]),
        (None, "Oslo", [19 / 24, 1 / 3, 17 / 24, 5 / 18]),
        (20, None, [5 / 6, 13 / 24, 1 / 3, 7 / 24]),
        (kc.Between(20, 30), "Lima", [7 / 16, 15 / 16, 1 / 16, 5 / 16]),
        (kc.OneOf(20, 60), "Lima", [1 / 4, 3 / 4, 1 / 4, 1 / 4]),
    ]:
        assert_allclose(reference([{"city": city, "age": age}]), [expected], atol=1e-15)


def test_letters_that_the_reference_never_held():
    words = ["abab", "bb"]
    assert_array_equal(kc.Spectrum(2).against(words)(["xaby", "zz", "bbb"]), [[2, 0], [0, 0], [0, 2]])
    assert_allclose(kc.Spectrum(2).normalized().against(words)(["xaby"]), [[2 / 15**0.5, 0]])
    assert_allclose(kc.Subsequence(2, decay=1).against(words)(["xaxb"]), [[3, 0]])


@pytest.mark.parametrize("length", [1, 3, 70])
def test_spectrum_against_counting(length):
    """The longest substrings don't fit in 64 bits, and so are numbered in stages."""
    rng = np.random.default_rng(length)
    text = "".join(rng.choice(list("abc"), 400))
    rows = [text[start : start + 150] for start in range(0, 250, 50)]
    queries = [text[20:200], text[:90] + "z" + text[91:180], "".join(rng.choice(list("abcz"), 100)), ""]

    def pieces(word):
        return [word[i : i + length] for i in range(len(word) - length + 1)]

    expected = [[sum(map(pieces(row).count, pieces(query))) for row in rows] for query in queries]
    assert_array_equal(kc.Spectrum(length).against(rows)(queries), expected)


def test_columns_are_matched_by_name_in_the_order_of_y():
    reference = kc.RBF([1, 2, 3]).against(pd.DataFrame(Y, columns=list("abc")))
    scales = np.sqrt([1, 2, 3])
    assert_allclose(reference(pd.DataFrame(X[:, ::-1], columns=list("cba"))), gaussian(X * scales, Y * scales))


@pytest.mark.parametrize(
    ("k", "rows", "query"),
    [
        (kc.RBF(), Y, X[:, :2]),
        (kc.RBF(), Y, X[0]),
        (kc.RBF(), Y, X * np.nan),
        (kc.RBF(), pd.DataFrame(Y, columns=list("abc")), pd.DataFrame(X, columns=list("abd"))),
        (kc.RBF().on([0]), Y, X[:, :2]),
        (kc.Chi2(), Y, -X),
        (kc.Custom(np.inner), Y, X[:, :2]),
        (kc.Gower().fit(TABLE), TABLE, TABLE[["age"]]),
        (kc.Spectrum(), ["abc"], [["a"]]),
    ],
)
def test_the_errors_are_those_of_a_call(k, rows, query):
    with pytest.raises((TypeError, ValueError)) as of_call:
        k(query, rows)
    reference = k.against(rows)
    for method in (reference, reference.operator, lambda X: reference.sparse(X, threshold=0)):
        with pytest.raises(of_call.type) as of_reference:
            method(query)
        assert str(of_reference.value) == str(of_call.value)


def test_bad_rows_are_refused_at_once():
    with pytest.raises(ValueError, match="Y has NaN"):
        kc.RBF().against([[np.nan]])
    with pytest.raises(ValueError, match="Y has -1"):
        kc.Chi2().against([[-1]])


def test_a_query_reads_only_its_own_rows():
    table, points = kc.Gower().against(TABLE), (kc.Wendland(0.1) * kc.Linear().normalized()).against(Y)
    with route("search"):
        points.sparse(X)
        with spy(typed, "read_column") as columns, spy(numbers, "read_points") as arrays:
            table(TABLE[:1])
            with mock.patch.object(search, "Tree", side_effect=search.Tree) as trees:
                points.sparse(X)
    assert [call.args[0] for call in columns.call_args_list] == ["X", "X"]
    assert [call.args[0].name for call in arrays.call_args_list] == ["X"]
    assert [len(call.args[0]) for call in trees.call_args_list] == [len(X)]


def test_kept_panels_follow_the_instruction_set_and_the_centre(expanding_early):
    rows = 1000 + np.random.default_rng(0).normal(size=(400, 20))
    reference, before = kc.RBF(0.05).against(rows[100:]), dispatch.current()
    try:
        for name in [*dispatch.available(), before]:
            dispatch.select(name)
            for some in (slice(50), slice(1), slice(50, 100)):
                assert_allclose(reference(rows[some]), gaussian(rows[some], rows[100:], 0.05), atol=1e-12)
    finally:
        dispatch.select(before)
    assert expanding_early


@pytest.mark.parametrize(
    "k", [kc.RBF(1), kc.Gower(), kc.Wendland(0.3).normalized(), kc.Custom(gaussian)], ids=lambda k: type(k).__name__
)
def test_many_threads_at_once(k):
    queries = [X[i : i + 3].astype(np.float32 if i % 2 else np.float64) for i in range(24)]
    expected, reference = [k.fit(Y)(query, Y) for query in queries], k.against(Y)

    def ask(query):
        return reference(query), reference.sparse(query, threshold=0).toarray(), reference.operator(query) @ np.eye(300)

    with route("search"), ThreadPoolExecutor(8) as pool:
        for found, K in zip(pool.map(ask, queries), expected, strict=True):
            assert_allclose(found, [K] * 3, atol=1e-12)


@pytest.mark.parametrize("k", [kc.RBF(), kc.Gower(), kc.Linear().centered_at(1).normalized()], ids=repr)
def test_no_cache_or_cycle_holds_on_to_data(k):
    gc.disable()
    try:
        rows, query = Y.copy(), X.copy()
        k.fit(Y)(query, rows), k.sparse(query, rows, threshold=0)
        reference = k.against(rows)
        reference(query)
        held = [weakref.ref(each) for each in (rows, query, reference._side.sample.data)]
        del rows, query, reference
        assert [each() is None for each in held] == [True] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("estimator", [KernelRidge, KernelPCA, GramTransformer])
def test_estimators_prepare_their_training_rows_once(estimator):
    model = estimator(kc.Gower()).fit(TABLE, np.arange(4.0))
    ask, size = getattr(model, "predict", None) or model.transform, len(pickle.dumps(model))
    first = ask(TABLE[:2])
    with spy(typed, "read_column") as columns:
        assert_array_equal(ask(TABLE[:2]), first)
    assert [call.args[0] for call in columns.call_args_list] == ["X", "X"]
    assert len(pickle.dumps(model)) == size


def test_estimators_follow_a_new_fit_and_a_changed_kernel():
    model = GramTransformer(kc.RBF(1)).fit(Y)
    assert_allclose(model.transform(X), gaussian(X, Y))
    assert_allclose(model.fit(X).transform(X), gaussian(X, X))
    model.kernel_.set_params(gamma=(gamma := np.full(3, 2)))
    assert_allclose(model.transform(X), gaussian(X, X, 2))
    gamma[:] = 3
    assert_allclose(model.transform(X), gaussian(X, X, 3))


def test_the_training_rows_settle_what_a_custom_function_gets():
    model = GramTransformer(kc.Custom(np.inner, declared="psd")).fit(pd.DataFrame(Y, columns=list("abc")))
    assert_allclose(model.transform([{"c": 3, "b": 2, "a": 1}]), [Y @ [1, 2, 3]])


def test_an_estimator_takes_its_reference_with_it():
    model = GramTransformer(kc.RBF(1)).fit(Y)
    model.kernel_ = kc.Custom(lambda A, B, owner=model: gaussian(A, B))
    model.transform(X)
    rows = weakref.ref(model.X_fit_)
    del model
    gc.collect()
    assert rows() is None
