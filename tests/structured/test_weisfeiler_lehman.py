"""WeisfeilerLehman: forms of graph, collisions of hashes, new labels, and the routes of the product."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore._core import subtrees
from kcore._run.products import AllTiles
from kcore.kernels import counts, weisfeiler_lehman
from kcore.sklearn import SVR, KernelRidge
from tests.support.cases.weisfeiler_lehman import reference
from tests.support.forked import run_forked
from tests.support.spies import spy


def random_graphs(sizes, letters="CNO", degree=2, is_directed=False, seed=0):
    rng, graphs = np.random.default_rng(seed), []
    for size in sizes:
        edges = rng.random((size, size)) < degree / max(size, 1)
        graphs.append((edges if is_directed else np.tril(edges) | np.tril(edges).T, rng.choice(list(letters), size)))
    return graphs


def as_networkx(graph, kind):
    """With names for vertices, which come in another order."""
    converted = kind()
    converted.add_nodes_from((f"v{i}", {"label": label}) for i, label in reversed(list(enumerate(graph[1]))))
    converted.add_edges_from((f"v{i}", f"v{j}") for i, j in np.argwhere(graph[0]))
    return converted


def test_a_worked_example():
    """Seven pairs share a label. Then two share "1 beside 4", one "3 beside 2, 4, 5", and one "5 beside 2, 3, 4"."""
    first = nx.Graph([(0, 1), (0, 2), (0, 3), (1, 3), (2, 3), (2, 4), (2, 5)])
    second = nx.Graph([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 4), (3, 5)])
    for graph, labels in (first, [5, 2, 4, 3, 1, 1]), (second, [2, 5, 4, 3, 1, 2]):
        nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    assert kc.WeisfeilerLehman(1)([first], [second]) == 11


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("iterations", [0, 1, 4])
def test_every_form_of_graph(kind, iterations):
    X, k = random_graphs([0, 1, 2, 5, 9, 32, 33], is_directed=kind is nx.DiGraph), kc.WeisfeilerLehman(iterations)
    expected, as_sparse = (
        reference(X, X, iterations),
        [(sparse.coo_array(-2.5 * A), "".join(labels)) for A, labels in X],
    )
    assert_array_equal(k([as_networkx(graph, kind) for graph in X], as_sparse), expected)
    assert_array_equal(k([(A.tolist(), list(labels)) for A, labels in X[1:]], X), expected[1:])


def test_unlabelled_graphs_start_from_one_label():
    X, k = random_graphs([3, 6, 8]), kc.WeisfeilerLehman(2)
    alike = [(A, "x" * len(A)) for A, _ in X]
    assert_array_equal(k([A for A, _ in X], [nx.from_numpy_array(A) for A, _ in X]), reference(alike, alike))
    assert_array_equal(k.set_params(vertex_label=None)(X), reference(alike, alike))


def test_a_rooted_tree_compares_the_subtrees_below_its_vertices():
    """A full tree of depth 2 has 4 leaves and 2 parents of leaves. One of depth 1 has 2 and 1."""
    deep, shallow = ([nx.balanced_tree(2, depth, nx.DiGraph)] for depth in (2, 1))
    assert kc.WeisfeilerLehman(2)(deep, shallow) == 7 * 3 + (4 * 2 + 3 * 1) + (4 * 2 + 2 * 1)


def test_parallel_edges_count_and_stored_zeros_do_not():
    k, edge = kc.WeisfeilerLehman(1), [[0, 1], [1, 0]]
    assert k([nx.MultiGraph([(0, 1), (0, 1)])], [nx.cycle_graph(3), edge]).tolist() == [[6 + 6, 4]]
    assert k([sparse.csr_array(([0.0, 0.0], [1, 0], [0, 1, 2]))], [edge, np.zeros((2, 2))]).tolist() == [[4, 8]]


@pytest.mark.parametrize("degree", [3, 24, 25])
def test_colliding_hashes_merge_no_labels(degree):
    """Under this multiplier, every hash is the same. The degrees lie on both sides of a change in the way to sort."""
    X = random_graphs([30, 40], "ab", degree)
    X += [(A[::-1, ::-1], labels[::-1]) for A, labels in X]
    usual = subtrees.swap_multiplier(0)
    try:
        found = kc.WeisfeilerLehman(2)(X), kc.WeisfeilerLehman(2)(X[1:], X[:1])
    finally:
        subtrees.swap_multiplier(usual)
    assert_array_equal(found[0], expected := reference(X, X))
    assert_array_equal(found[1], expected[1:, :1])


def test_labels_that_the_kept_rows_never_held():
    Y, X = random_graphs([6] * 8, "CO"), random_graphs([7] * 6, "CSOP", seed=1)
    k, y, K = kc.WeisfeilerLehman(2), np.arange(8.0), reference(X, Y)
    kept = k.against(Y)
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(np.vstack(list(pool.map(kept, [X[:2], X[2:4], X[4:]]))), K)
    norms = np.sqrt(np.outer(reference(X, X).diagonal(), reference(Y, Y).diagonal()))
    assert_allclose(k.normalized().against(Y)(X), K / norms, rtol=1e-14)
    model = pickle.loads(pickle.dumps(KernelRidge(k).fit(Y, y)))
    assert_allclose(model.predict(X), K @ np.linalg.solve(reference(Y, Y) + np.eye(8), y), rtol=1e-10)


def test_a_fit_relabels_its_graphs_once_and_owns_them():
    X, new = [as_networkx(graph, nx.Graph) for graph in random_graphs([6] * 8)], random_graphs([7] * 3)
    with spy(weisfeiler_lehman._Neighborhoods, "_counted") as relabellings:
        model = SVR(kernel=kc.WeisfeilerLehman().normalized()).fit(X, np.arange(8))
    assert relabellings.call_count == 1
    expected = SVR(kernel=kc.WeisfeilerLehman().normalized()).fit(X, np.arange(8)).predict(new)
    for graph in X:
        graph.nodes["v0"]["label"] = "edited"
        graph.remove_node("v1")
    assert_array_equal(model.predict(new), expected)


@pytest.fixture(scope="module")
def many():
    X = random_graphs([9] * 2000)
    return X, kc.WeisfeilerLehman()(X, X.copy())


def test_columns_that_no_rows_share_are_merged(many):
    X, K = many
    assert_array_equal(K[:5, :5], reference(X[:5], X[:5], 3))
    with spy(counts.sparse, "hstack") as merges:
        assert_array_equal(kc.WeisfeilerLehman()(X), K)
    assert merges.called


def test_the_normalised_kernel_multiplies_through_its_counts(many):
    (X, K), V = many, np.random.default_rng(0).normal(size=(2000, 2))
    expected = (K / np.sqrt(np.outer(K.diagonal(), K.diagonal())))[:1500]
    operator = (2 * (3 * kc.WeisfeilerLehman()).normalized() + 1).operator(X[:1500], X)
    with spy(AllTiles, "multiply") as tiles:
        assert_allclose(operator @ V, (2 * expected + 1) @ V, rtol=0, atol=1e-11)
        assert_allclose(operator.T @ V[:1500], (2 * expected + 1).T @ V[:1500], rtol=0, atol=1e-11)
    assert not tiles.called


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (nx.path_graph(3), None, "list of graphs, not one graph"),
        ([np.eye(2), None], None, "X's row 1 is missing"),
        ([np.eye(2), np.full((2, 2), np.nan)], None, "X's row 1 has NaN"),
        ([(np.eye(2), ["C", None])], None, "X's row 0 has a missing vertex label"),
        ([(np.eye(2), ["C", ["O"]])], None, "X's row 0 has .* must be hashable"),
        ([as_networkx((np.eye(1), [memoryview(bytearray(1))]), nx.Graph)], None, "X's row 0 has .* must be hashable"),
        ([as_networkx((np.eye(2), ["C", None]), nx.Graph)], None, "X's row 0 has no 'label' on the vertex 'v1'"),
        ([np.eye(2), as_networkx((np.eye(2), "CO"), nx.Graph)], None, "row 1 has vertex labels but X's row 0 has none"),
        ([np.eye(2)], [(np.eye(2), "CO")], "Y's row 0 has vertex labels but X's row 0 has none"),
    ],
    ids=range(9),
)
def test_a_bad_graph_is_named(X, Y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kc.WeisfeilerLehman()(X, Y)


def test_labels_under_another_name():
    graph = nx.path_graph(2)
    nx.set_node_attributes(graph, {0: "C", 1: "O"}, "element")
    with pytest.warns(UserWarning, match="vertex_label='element'"):
        assert kc.WeisfeilerLehman(1)([graph]) == 8
    assert kc.WeisfeilerLehman(1, vertex_label="element")([graph]) == 4


def test_too_many_labels_are_refused(monkeypatch):
    with pytest.raises(MemoryError, match=r"Relabelling 3,000,000 vertices 1,000 times.*fewer iterations"):
        monkeypatch.setattr("kcore._machine.usable_memory", lambda: 10**10)
        kc.WeisfeilerLehman(1000)([sparse.csr_array((3_000_000, 3_000_000))])
    monkeypatch.setattr(weisfeiler_lehman, "MAX_LABELS", 8)
    assert kc.WeisfeilerLehman(3)([np.eye(2)]) == 16
    with pytest.raises(ValueError, match="more than 8 labels"):
        kc.WeisfeilerLehman(4)([np.eye(2)])


def test_ctrl_c_stops_one_large_graph():
    run_forked("""
        from scipy import sparse
        import kcore as kc
        from tests.support.process import interrupt

        interrupt(lambda: kc.WeisfeilerLehman(100)([sparse.eye_array(100_000, k=1)]), least_left=1)
    """)
