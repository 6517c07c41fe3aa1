"""The order of a table's columns, long integers, the labels of graphs, and old versions of polars."""

import pickle
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kcore as kc
from kcore.pairwise import laplacian_kernel, pairwise_distances_argmin, pairwise_kernels, rbf_kernel
from kcore.sklearn import SVR, GaussianProcessRegressor, KernelRidge
from tests.support.cases import ON_ARRAYS, each
from tests.support.csr import route
from tests.support.neighbors import dtypes_of_searches, earlier_nearest
from tests.support.plans import by_shortcut, leaves_of
from tests.support.platforms import needs_long_double

A, B = np.random.default_rng(0).random((2, 6, 2))
MIXTURE = {"weights": [0.5, 0.5], "means": [[0, 1], [2, 0]], "covariances": [np.eye(2), np.diag([1, 3])]}
BY_POSITION = {
    "per feature": kc.RBF([1, 5]),
    "A": kc.Linear([[1, 1], [1, 5]]),
    "positions": kc.RBF().on([0]) + kc.Linear().on(slice(1, None)),
    "sphere": kc.RBF(1).on_sphere(radius=60),
    "Formula": kc.Formula(lambda x, y: x[0] * y[0]),
    "Custom": kc.Custom(lambda X, Y: np.outer(X[:, 0], Y[:, 0]), declared="psd"),
    "Radial": kc.Radial(lambda r: np.exp(-r), length_scale=[1, 5], declared="psd"),
    "expression": (2 * kc.Wendland([0.4, 3]) * kc.Linear([1, 5]) + kc.White()).normalized(),
    "centred": kc.RBF([1, 5]).centered_at([0, 1]),
    "Marginalized": kc.Marginalized(MIXTURE),
    "joint": kc.Marginalized(MIXTURE, joint=kc.TensorProduct(kc.RBF([1, 5]), kc.Linear())),
    "Fisher": kc.Fisher(MIXTURE, information="identity"),
}
FORMS = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def close(result, expected):
    assert_allclose(result, expected, rtol=1e-12, atol=1e-12)


def table(rows, order, form=pd.DataFrame):
    return form({name: rows[:, "abc".index(name)] for name in order})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unfitted", BY_POSITION.values(), ids=BY_POSITION)
def test_a_fit_sets_the_order_of_the_columns(unfitted, form):
    X, Y = table(A, "ba", form), table(B, "ab", form)
    k = unfitted.clone_with_theta(unfitted.theta).fit(Y)
    for K in (k(X, Y), k(X, B), k(Y, X).T, k(B, X).T, k(X, table(B, "ba", form)), k.against(X)(Y).T, k.against(B)(X)):
        close(K, unfitted(A, B))
    close(k(X), unfitted(A))
    close(k.diag(X), unfitted.diag(A))
    close((k + 1)(X, Y), unfitted(A, B) + 1)
    close(k.operator(X, Y) @ B, unfitted(A, B) @ B)
    close(k.sparse(X, Y, threshold=0.1).toarray(), unfitted.sparse(A, B, threshold=0.1).toarray())
    close(k.nearest(X, Y).distances, unfitted.nearest(A, B).distances)


@each([case for case in ON_ARRAYS if case.portable])
def test_every_kernel_reads_a_table_in_its_fitted_order(case):
    X = case.data(6, 3)
    expected, k = case.kernel(3).fit(X)(X, X.copy()), case.kernel(3).fit(table(X, "abc"))
    assert_allclose(pickle.loads(pickle.dumps(k))(table(X, "cab"), X), expected, atol=1e-12 * abs(expected).max())


@route("search")
def test_the_fitted_order_in_gradients_features_and_searches():
    X, Y, W = table(A, "ba"), table(B, "ab"), A @ B.T
    for k in (kc.RBF([1, 5]), kc.RBF(1).on_sphere(radius=60)):
        expected = kc.contract_gradient(k, W, A, B, wrt="X")[:, ::-1]
        close(kc.contract_gradient(k.fit(Y), W, X, Y, wrt="X"), expected)
    close(kc.Linear([1, 4]).fit(Y).features(X), A * [1, 2])
    close(kc.Polynomial(1, gamma=1).fit(Y).nearest(X, B, neighbors=1).distances[:, 0], cdist(A, B).min(axis=1))
    k = kc.Triangular([0.2, 2]).fit(Y)
    close(k.sparse(X.to_dict("records"), B).toarray(), (1 - cdist(A / [0.2, 2], B / [0.2, 2])).clip(min=0))


def test_a_function_of_tables_gets_them_in_the_fitted_order():
    def posterior(frame):
        return np.column_stack([frame.iloc[:, 0], 1 - frame.iloc[:, 0]])

    close(kc.Marginalized(posterior).fit(table(B, "ab"))(table(A, "ba")), kc.Marginalized(posterior)(table(A, "ab")))


def test_other_names_are_refused_only_where_positions_matter():
    Y, other = table(B, "ab"), pd.DataFrame(A, columns=["b", "z"])
    with pytest.raises(ValueError, match=r"fitted on, but it lacks \['a'\] and adds \['z'\]"):
        kc.RBF([1, 5]).fit(Y)(other)
    close(kc.RBF(1).fit(Y)(other), kc.RBF(1)(A))


def test_a_new_fit_replaces_the_order():
    k = kc.RBF([1, 5]).fit(table(B, "ab"))
    close(k.fit(table(B, "ba"))(table(A, "ab")), kc.RBF([5, 1])(A))
    assert k.fit(B) == kc.RBF([1, 5])


def test_an_order_is_no_fit_of_the_other_parts():
    k = kc.RBF([1, 5]).fit(table(B, "ab")) * kc.Gower()
    expected = kc.RBF([1, 5])(A, B) * kc.Gower().fit(B)(A, B)
    close(k.against(table(B, "ba"))(table(A, "ab")), expected)
    for order in ("ab", "ba"):
        low = kc.nystrom(k, table(B, order), len(B))  # at full rank, it is exact against its own rows
        assert_allclose(low.transform(table(A, order)) @ low.features.T, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("estimator", [KernelRidge, SVR, GaussianProcessRegressor])
def test_an_estimators_kernel_keeps_the_order(estimator):
    k = estimator(kernel=kc.RBF([1, 5]).with_bounds(gamma="fixed")).fit(table(B, "ab"), A[:, 0]).kernel_
    close(k(table(A, "ba"), B), kc.RBF([1, 5])(A, B))


def test_small_frames_in_the_fitted_order_take_the_shortcut():
    k = kc.RBF([1, 5]).fit(table(B, "ab"))
    for X in (A, table(A, "ab"), table(A, "ab", pl.DataFrame)):
        close(by_shortcut(k, X), kc.RBF([1, 5])(A))


NOW = 1_700_000_000_000_000_001
STEPS = np.array([0, 100, 37, 1, 250, 163])
EXPECTED = np.exp(-1e-4 * (STEPS[:, None] - STEPS) ** 2)
LONG = {
    "int64": lambda n: (NOW + n)[:, None],
    "negative": lambda n: (-(2**63) + n)[:, None],
    "uint64": lambda n: (2**64 - 1 - n.astype(np.uint64))[:, None],
    "list": lambda n: [[NOW + int(each)] for each in n],
    "list with floats": lambda n: [[0.5, NOW + int(each)] for each in n],
    "beyond 64 bits": lambda n: [[10**40 + int(each)] for each in n],
    "across 2**53": lambda n: (2**53 - 50 + n)[:, None],
    "decimals": lambda n: [[Decimal(NOW + int(each))] for each in n],
    "dict": lambda n: {"t": [NOW + int(each) for each in n], "x": [0.5] * len(n)},
    "pandas": lambda n: pd.DataFrame({"x": 0.5, "t": NOW + n}),
    "polars": lambda n: pl.DataFrame({"t": NOW + n, "x": 0.5}),
    "arrow": lambda n: pa.table({"t": NOW + n}),
}


@pytest.mark.parametrize("form", LONG.values(), ids=LONG)
def test_long_integers_under_a_stationary_kernel(form):
    X, Y, k = form(STEPS), form(STEPS[:4]), kc.RBF(1e-4)
    for K in (k(X), rbf_kernel(X, gamma=1e-4), k.on(slice(None))(X), ((k + k) / 2 * kc.Constant(1)).normalized()(X)):
        close(K, EXPECTED)
    for K in (k(X, Y), k.against(Y)(X), k.against(X)(Y).T, k.operator(X, Y) @ np.eye(4), pairwise_kernels(X, Y, k)):
        close(K, EXPECTED[:, :4])
    close(k(form(STEPS[:1]), X), EXPECTED[:1])
    close(k.sparse(X, threshold=0.3).toarray(), EXPECTED * (EXPECTED > 0.3))
    close(k.distance(X), np.sqrt(2 - 2 * EXPECTED))
    assert k.nearest(X, neighbors=1).indices.ravel().tolist() == [3, 2, 3, 0, 5, 1]
    assert_array_equal(kc.White()(X), np.eye(6))


@each([case for case in ON_ARRAYS if case.kernel(2).is_stationary() and "sphere" not in case.name])
def test_every_stationary_kernel_ignores_a_long_origin(case):
    k, steps = case.kernel(2), np.array([[0, 0], [1, 0], [1, 2], [3, 1]])
    X = steps + np.array([NOW, -NOW])
    close(k(X, X[1:]), k(steps, steps[1:]))


def test_long_integers_in_periods_gradients_and_centres():
    X, gaps = (NOW + STEPS)[:, None], STEPS[:, None] - STEPS
    close(kc.Periodic(70.5)(X), np.exp(-2 * np.sin(np.pi * gaps / 70.5) ** 2))
    close(kc.RBF(1e-4)(X, eval_gradient=True)[1][:, :, 0], -1e-4 * gaps**2 * EXPECTED)
    close(kc.contract_gradient(kc.RBF(1e-4), np.ones((6, 6)), X, wrt="X")[:, 0], (-4e-4 * gaps * EXPECTED).sum(axis=1))
    close(kc.Power().centered_at(NOW)(X), 2 * np.minimum.outer(STEPS, STEPS))


def test_long_integers_against_numbers_that_float64_holds():
    exact, near, k = [[2**60]], [[2**60 + 100], [2**60 + 101]], kc.RBF(1e-4)
    for other in (exact, np.array(exact, float)):
        close(k(near, other), np.exp([[-1], [-1.0201]]))
    close(k(exact, near), np.exp([[-1, -1.0201]]))
    close(k(near, np.zeros((1, 1), np.float32)), [[0], [0]])
    assert k(near, np.empty((0, 1), int)).shape == (2, 0)


def test_pairwise_functions_keep_long_integers():
    times = (NOW + STEPS)[:, None]
    close(laplacian_kernel(times.astype("M8[ns]"), gamma=0.01), np.exp(-0.01 * abs(STEPS[:, None] - STEPS)))
    close(rbf_kernel(pd.DataFrame(times.astype("M8[ns]")), gamma=1e-4), EXPECTED)
    close(rbf_kernel(pd.DataFrame({"t": times[:, 0], "x": 0.5}), {"u": times[:, 0], "v": [0.5] * 6}, 1e-4), EXPECTED)


@needs_long_double
@pytest.mark.parametrize("starts", [(0, NOW), (NOW, NOW + 10**17), (-(2**63), 2**63 - 300)], ids=str)
@route("search")
def test_long_integers_in_distant_clusters(starts):
    X, gaps = np.concatenate([start + STEPS for start in starts])[:, None], abs(STEPS[:, None] - STEPS)
    for rows in (X, X.tolist(), sparse.csr_array(X)):
        close(kc.RBF(1e-4)(rows), np.kron(np.eye(2), EXPECTED))
    close(kc.RBF(1e-4)(X[6:], sparse.csr_array(X))[:, 6:], EXPECTED)
    close(kc.Periodic(70.5)(X)[6:, 6:], np.exp(-2 * np.sin(np.pi * gaps / 70.5) ** 2))
    assert kc.RBF(1e-4).nearest(X, neighbors=1).indices[6:, 0].tolist() == [9, 8, 9, 6, 11, 7]
    expected = np.kron(np.eye(2), (1 - gaps / 70).clip(min=0))
    for k in (kc.Triangular(70), kc.Truncated(70), kc.TruncatedProduct(70), kc.Truncated(70) / 2 + kc.Askey(70) / 2):
        close(k.sparse(X).toarray(), expected)
        close(k.operator(X, X.copy()) @ np.eye(12), expected)
    close(kc.Truncated(70).sparse(np.hstack([X, X])).toarray(), expected)


@needs_long_double
@pytest.mark.parametrize(("length_scale", "width"), [(1e15, 1), (1e13, 1), (1e11, 2)])
def test_a_column_is_split_only_where_the_kernel_needs_it(length_scale, width):
    rng = np.random.default_rng(0)
    times = NOW + rng.integers(0, 3 * 10**16, (20, 1)) + rng.integers(0, length_scale, (20, 5))
    X, k = times.reshape(-1, 1), kc.Matern(length_scale=length_scale, nu=0.5)
    assert [(x.values.dtype, x.n_features) for _, x in leaves_of(k, X)] == [(np.float64, width)]
    close(k(X), np.exp(-abs(X - X.T) / length_scale))
    close(kc.Triangular(length_scale).sparse(X).toarray(), (1 - abs(X - X.T) / length_scale).clip(min=0))


@needs_long_double
@each([case for case in ON_ARRAYS if case.kernel(2).is_stationary() and "sphere" not in case.name])
def test_every_stationary_kernel_and_its_gradients_on_a_split_column(case):
    k, steps = case.kernel(2), np.array([[0, 0], [1, 0], [1, 2], [3, 1]])
    X = np.vstack([steps + np.array([0, NOW]), [[0, NOW + 10**17 + 5]]])
    close(k(X, X[1:])[:4, :3], k(steps, steps[1:]))
    W = np.arange(16.0).reshape(4, 4)
    for wrt in ("theta", "X"):
        close(
            kc.contract_gradient(k, np.pad(W, (0, 1)), X, wrt=wrt)[:4], kc.contract_gradient(k, W, steps, wrt=wrt)[:4]
        )


@needs_long_double
@pytest.mark.parametrize("burst", [1, 6, 40, 500])
def test_the_nearest_of_long_integers(burst, monkeypatch):
    rng = np.random.default_rng(0)
    times = NOW + rng.integers(0, 10**18, (2000 // burst, 1)) + rng.integers(0, 90, (2000 // burst, burst))
    X, gaps, scanned = times.reshape(-1, 1), abs(times.reshape(-1, 1) - times.ravel()), dtypes_of_searches(monkeypatch)
    assert_array_equal(pairwise_distances_argmin(X, X[::2]), gaps[:, ::2].argmin(axis=1))
    found = earlier_nearest(kc.Matern(nu=0.5), X, 3)
    earlier = np.where(np.tri(len(X), k=-1, dtype=bool), gaps, 2**62)[3:]
    close(np.take_along_axis(earlier, found, 1), np.sort(np.partition(earlier, 2, axis=1)[:, :3], axis=1))
    np.fill_diagonal(gaps, 2**62)
    expected = np.empty((len(X), 3), int)
    for rank in range(3):  # far quicker than a stable sort
        expected[:, rank] = gaps.argmin(axis=1)
        gaps[np.arange(len(X)), expected[:, rank]] = 2**62
    assert_array_equal(kc.Matern(length_scale=3600e9).nearest(X, neighbors=3).indices, expected)
    assert burst > 6 or set(scanned) == {np.dtype(float)}


def test_a_warning_remains_where_no_type_holds_the_differences():
    with pytest.warns(RuntimeWarning, match="row 1, column 0, which float64 rounds"):
        kc.RBF(1)([[0], [10**40 + 1], [10**40 + 2]])


@pytest.mark.parametrize("form", ["int64", "list", "pandas", "polars", "dict"])
def test_estimators_keep_long_integers(form):
    y = np.sin(STEPS / 50)
    for model in (
        KernelRidge(kc.RBF(1e-4)),
        SVR(kernel=kc.RBF(1e-4)),
        GaussianProcessRegressor(kc.RBF(1e-4), optimizer=None),
    ):
        expected = model.fit(STEPS[:, None], y).predict(STEPS[:, None] + 7)
        assert_allclose(model.fit(LONG[form](STEPS), y).predict(LONG[form](STEPS + 7)), expected, atol=1e-9)


def molecule(vertices="label", edges="label"):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, dict(enumerate("CCO")), vertices)
    nx.set_edge_attributes(graph, {(0, 1): 1, (1, 2): 2}, edges)
    return graph


def test_labels_under_another_name():
    with pytest.warns(UserWarning, match="no vertex attribute 'label'.*vertex_label='element'") as caught:
        kc.RandomWalk()([molecule(vertices="element")] * 3)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="no edge attribute 'label'.*edge_label='bond'"):
        kc.RandomWalk()([molecule(edges="bond")])
    with pytest.warns(UserWarning, match="no edge attribute 'wieght'"):
        kc.RandomWalk(weight="wieght")([molecule(edges="weight")])
    renamed = [molecule("element", "bond")]
    close(kc.RandomWalk(vertex_label="element", edge_label="bond")(renamed), kc.RandomWalk()([molecule()]))
    close(kc.RandomWalk(vertex_label=None, edge_label=None)(renamed), kc.RandomWalk()([nx.path_graph(3)]))


@pytest.mark.parametrize("graph", [nx.karate_club_graph(), nx.davis_southern_women_graph()])
def test_the_warning_about_labels_says_how_to_silence_it(graph):
    with pytest.warns(UserWarning, match="pass vertex_label=None to ignore them without this warning"):
        expected = kc.RandomWalk(1e-4)([graph])
    close(kc.RandomWalk(1e-4, vertex_label=None)([graph]), expected)


def test_weights_positions_and_further_attributes_are_no_labels():
    graph = molecule(edges="weight")
    nx.set_node_attributes(graph, 12, "mass")
    kc.RandomWalk(0.01)([graph])
    kc.RandomWalk(0.01, weight=None)([graph])
    kc.RandomWalk(0.01)([nx.random_geometric_graph(5, 0.5, seed=0)])


def test_polars_without_a_default_for_get_column(monkeypatch):
    get_column = pl.DataFrame.get_column
    monkeypatch.setattr(pl.DataFrame, "get_column", lambda frame, name: get_column(frame, name))
    close(by_shortcut(kc.Linear(), table(A, "ab", pl.DataFrame)), A @ A.T)


@pytest.mark.parametrize("form", ["int64", "list with floats", "pandas"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski"])
def test_distances_keep_long_integers(metric, form):
    X, Y, expected = LONG[form](STEPS), LONG[form](STEPS[:3] + 20), cdist(STEPS[:, None], STEPS[:3, None] + 20, metric)
    close(kc.pairwise.pairwise_distances(X, Y, metric), expected)
    close(np.vstack(list(kc.pairwise.pairwise_distances_chunked(X, Y, metric=metric, working_memory=0))), expected)
    close(kc.pairwise.pairwise_distances_argmin_min(X, Y, metric=metric), [expected.argmin(1), expected.min(1)])
