"""RandomWalk: forms of graph, large graphs and divergence."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kcore as kc
from tests.support.cases.random_walk import graphs, reference


def test_networkx_and_sparse_forms():
    X, as_networkx = graphs(np.random.default_rng(0), 9), []
    for index, (weights, vertex_labels, edge_labels) in enumerate(X):
        graph = nx.from_numpy_array(weights, create_using=nx.Graph if index % 3 else nx.DiGraph)
        nx.set_node_attributes(graph, dict(enumerate(vertex_labels)), "label")
        nx.set_edge_attributes(graph, {edge: edge_labels[edge] for edge in graph.edges}, "label")
        as_networkx.append(graph)
    as_sparse = [(sparse.csr_array(weights), *labels) for weights, *labels in X]
    assert_allclose(kc.RandomWalk(0.02)(as_networkx, as_sparse), reference(X, X), rtol=1e-12)


@pytest.mark.parametrize(("kind", "degree"), [(nx.Graph, 2), (nx.DiGraph, 1)])
def test_large_regular_graphs(kind, degree):
    G, H = nx.cycle_graph(600, kind), nx.cycle_graph(450, kind)
    assert_allclose(kc.RandomWalk(0.1)([G], [H]), 600 * 450 / (1 - 0.1 * degree**2), rtol=1e-12)


def test_near_the_limit():
    A = nx.to_numpy_array(nx.karate_club_graph(), weight=None)
    values, vectors = np.linalg.eigh(A)
    damping, shares = 0.99 / values[-1] ** 2, vectors.sum(axis=0) ** 2
    assert_allclose(
        kc.RandomWalk(damping)([A]), shares @ (1 / (1 - damping * np.outer(values, values))) @ shares, 1e-12
    )


def test_divergence_gives_a_damping_that_works():
    X = [nx.path_graph(2), nx.complete_graph(5), nx.star_graph(50)]
    with pytest.raises(ValueError, match="X's row 1") as error:
        kc.RandomWalk()(X)
    damping = float(str(error.value).split("damping=")[-1].split()[0])
    assert 0.01 < damping < 1 / 50
    assert (kc.RandomWalk(damping)(X) > 0).all()


@pytest.mark.parametrize("bad", [None, np.ones((2, 3)), [[np.nan]], (np.eye(2), "C"), (np.eye(2), "CO")])
def test_bad_rows_are_named(bad):
    with pytest.raises((ValueError, TypeError), match="X's row 1"):
        kc.RandomWalk()([np.eye(2), bad])
