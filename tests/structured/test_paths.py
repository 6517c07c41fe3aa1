"""Path kernels: values, gradients, parameters and refusals."""

import itertools
import math
import re

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import kcore as kc
from tests.support.cases.paths import walk_sum
from tests.support.plans import steps_of

X, Y = np.random.default_rng(0).normal(size=(2, 6, 3))
ONE = kc.Constant(1)


def gaussian(gamma):
    return np.exp(-gamma * cdist(X, Y, "sqeuclidean"))


def random_graph(seed, pairs):
    rng = np.random.default_rng(seed)
    edges = [edge for edge in pairs if rng.random() < 0.5 or edge == (0, 5)]
    return {edges[i]: rng.uniform(0.05, 0.5) for i in rng.permutation(len(edges))}


@pytest.mark.parametrize("seed", range(8))
def test_a_dag_sums_its_enumerated_paths(seed):
    gammas = random_graph(seed, itertools.combinations(range(7), 2))
    paths = nx.all_simple_edge_paths(nx.DiGraph(list(gammas)), 0, 5)
    expected = sum(math.prod(0.8 * gaussian(gammas[edge]) for edge in path) for path in paths)
    k = kc.Paths({edge: kc.RBF(gamma) for edge, gamma in gammas.items()}, 0, 5, damping=0.8)
    assert_allclose(k(X, Y), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("finish", [0, 5])
def test_cycles_sum_their_walks(seed, finish):
    gammas = random_graph(seed, itertools.permutations(range(7), 2))
    expected = walk_sum({edge: gaussian(gamma) for edge, gamma in gammas.items()}, 0, finish, 0.15, 150)
    k = kc.Paths({edge: kc.RBF(gamma) for edge, gamma in gammas.items()}, 0, finish, damping=0.15)
    assert_allclose(k(X, Y), expected, rtol=1e-12)


def test_a_chain_of_detours_is_all_subsets():
    edges = {}
    for i in range(3):
        edges |= {(i, i + 1): ONE, (i, f"via {i}"): kc.Linear().on([i]), (f"via {i}", i + 1): ONE}
    k = kc.Paths(edges, 0, 3)
    assert k([[1, 2, 3]], [[4, 5, 6]]) == 1045
    assert_allclose(k(X, Y), kc.AllSubsets()(X, Y), atol=1e-12)


def test_a_chain_is_polynomial():
    k = kc.Paths({(i, i + 1): "step" for i in range(4)}, 0, 4, labels={"step": kc.Linear() + 2})
    assert_allclose(k(X, Y), kc.Polynomial(4, gamma=1, coef0=2)(X, Y), rtol=1e-12)


def test_a_ladder_of_a_billion_paths_needs_one_leaf_and_few_registers():
    stages = [["s"], *([(i, 0), (i, 1)] for i in range(30)), ["f"]]
    k = kc.Paths({e: kc.RBF(0.01) for a, b in itertools.pairwise(stages) for e in itertools.product(a, b)}, "s", "f")
    assert_allclose(k(X, Y), 2**30 * gaussian(0.31), rtol=1e-12)
    assert_allclose(k(X.astype("f"), Y.astype("f")), 2**30 * gaussian(0.31), rtol=1e-5)
    steps = steps_of(k, X, Y)
    assert sum(node.kind == "leaf" for node, _ in steps) == 1
    last_read = {source: at for at, (_, inputs) in enumerate(steps) for source in inputs}
    assert max(sum(last_read.get(step, 0) > at for step in range(at + 1)) for at in range(len(steps))) <= 8


def test_a_long_chain_needs_no_recursion():
    k = kc.Paths({(i, i + 1): "step" for i in range(3000)}, 0, 3000, labels={"step": kc.RBF(1e-4)})
    assert_allclose(k(X, Y), gaussian(0.3), rtol=1e-11)


def test_vertices_count_at_each_visit():
    labels = {"near": kc.RBF(0.3), "far": kc.RBF(0.1)}
    k = kc.Paths(
        {("s", "f"): "near", ("f", "s"): ONE}, "s", "f", damping=0.5, vertices={"s": "far", "f": "near"}, labels=labels
    )
    out, back = 0.5 * gaussian(0.6), 0.5 * gaussian(0.1)
    assert_allclose(k(X, Y), gaussian(0.1) * out / (1 - out * back), rtol=1e-12)


def test_a_networkx_graph_is_read_once():
    graph = nx.DiGraph([("s", "a", {"kernel": kc.RBF()}), ("a", "f", {"label": "dot"})])
    graph.nodes["a"]["kernel"] = kc.Constant(3)
    k = kc.Paths(graph, "s", "f", labels={"dot": kc.Linear()})
    assert k == kc.Paths({("s", "f"): ONE}, "s", "f", labels={"dot": kc.Linear()}).set_params(edges=graph)
    graph.clear()
    assert_allclose(k(X, Y), 3 * gaussian(1 / 3) * (X @ Y.T), atol=1e-12)


def two_way(kernel, **options):
    return kc.Paths({("s", "f"): kernel, ("f", "s"): kernel}, "s", "f", **options)


@pytest.mark.parametrize("kernel", [kc.Linear(), -1 * kc.Linear()], ids=["psd", "indefinite"])
def test_divergence_gives_a_damping_that_works(kernel):
    with pytest.raises(ValueError, match=r"diverge.*below 0\.25,") as error:
        two_way(kernel)([[0.5], [2]])
    damping = float(re.search(r"damping=(\S+) works", str(error.value))[1])
    step = damping * kernel([[2]])
    assert_allclose(two_way(kernel, damping=damping)([[2]]), step / (1 - step**2), rtol=1e-12)


def test_divergence_names_its_row_and_includes_the_boundary():
    with pytest.raises(ValueError, match="Y's row 1"):
        two_way(kc.Linear())([[0.1]], [[0.2], [3]])
    with pytest.raises(ValueError, match="diverges"):
        two_way(kc.RBF()).diag(X)


def test_what_is_on_no_walk_is_ignored():
    dead = {("f", "a"): kc.Tanh(), ("a", "b"): kc.Constant(9), ("b", "a"): kc.Constant(9)}
    k = kc.Paths({("s", "f"): kc.RBF(0.2), **dead}, "s", "f")
    assert_allclose(k(X, Y), gaussian(0.2), rtol=1e-12)
    assert (k.definiteness(), k.is_radial()) == ("psd", True)
    assert "edge_f_a" in k.set_params(finish="a", damping=0.01).explain()


@pytest.mark.parametrize("back", [{}, {("f", "s"): "shared", ("b", "a"): 0.7 * kc.RBF()}], ids=["dag", "cycles"])
def test_gradient_matches_finite_differences(back):
    edges = {("s", "a"): kc.RBF().exp(0.3), ("a", "b"): "shared", ("b", "f"): kc.Constant(0.8), ("s", "b"): "shared"}
    edges |= {("a", "nowhere"): kc.Constant(2), **back}
    vertices = {"s": kc.Constant(1.1), "b": "shared"}
    k = kc.Paths(edges, "s", "f", damping=0.6, vertices=vertices, labels={"shared": 0.9 * kc.Canberra(0.8)})
    gradient = k(X, eval_gradient=True)[1]
    assert gradient.shape[2] == k.n_dims >= 6
    for i, step in enumerate(1e-6 * np.eye(k.n_dims)):
        slope = (k.clone_with_theta(k.theta + step)(X) - k.clone_with_theta(k.theta - step)(X)) / 2e-6
        assert_allclose(gradient[:, :, i], slope, atol=1e-8)


def test_any_vertex_names_give_usable_keys():
    chain = ["s", "a_b", "c", "a", "b_c", "x__y", (1, 2), "end_", 7, 8]
    given = {edge: kc.Constant(1) for edge in itertools.pairwise(chain)}
    k = kc.Paths(given, "s", 8)
    keys = [key for key in k.get_params() if key.endswith("__value")]
    assert keys[:3] == ["edge_s_a_b__value", "edge1__value", "edge_c_a__value"]
    assert (2 * k).set_params(**{f"k2__{key}": 2 for key in keys})([[0]]) == 2**10
    assert k.set_params(edge_7_8=kc.Constant(5))([[0]]) == 5
    assert all(kernel == ONE for kernel in given.values())


def test_compact_only_if_every_walk_meets_a_compact_kernel():
    edges = {("s", "a"): kc.RBF(), ("a", "f"): kc.Wendland(2), ("s", "f"): kc.Wendland(1.5)}
    k = kc.Paths(edges, "s", "f")
    assert k.is_compact()
    assert 0 < k.sparse(X, Y).nnz < 36
    assert_allclose(k.sparse(X, Y).toarray(), k(X, Y), atol=1e-12)
    assert not k.set_params(edge_s_f=kc.RBF()).is_compact()


def test_fit_reaches_the_edges():
    k = kc.Paths({(0, 1): kc.Linear().on(["b"])}, 0, 1).fit({"a": [1.0], "b": [2.0]})
    assert_array_equal(k([[5, 3]]), [[9]])


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ({("s", "f"): ONE, ("f", "f"): ONE}, {}, "self-loop at 'f'"),
        ({("f", "s"): ONE}, {}, "finish 'f' is unreachable"),
        ({("a", "f"): ONE}, {}, "start 's' is unknown"),
        ({("s", "f"): ONE}, {"vertices": {"g": ONE}}, "vertex 'g' is unknown"),
        ({("s", "f"): "rbf"}, {}, "'rbf', which is neither"),
        ({("s", "f"): "rbf"}, {"labels": {"rbf": 2}}, "must hold kernels"),
        ({"sf": ONE}, {}, "pairs"),
        ([("s", "f")], {}, "must be a dict"),
        (nx.Graph([("s", "f")]), {}, "DiGraph"),
        (nx.DiGraph([("s", "f")]), {}, r"\('s', 'f'\) needs an attribute"),
    ],
)
def test_bad_graphs_are_refused(edges, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        kc.Paths(edges, "s", "f", **options)


def test_too_many_cycles_are_refused():
    k = kc.Paths(dict.fromkeys(itertools.permutations(range(70), 2), "e"), 0, 1, labels={"e": ONE}, damping=1e-3)
    with pytest.raises(ValueError, match="limit"):
        k(X)
