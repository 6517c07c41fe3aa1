"""Kernels on graphs and on time series."""

import time
import warnings

import networkx as nx
import numpy as np
import pytest

import kcore as kc
from bench.harness.memory import peak_memory
from bench.harness.targets import NO_TARGET, at_least, at_most
from kcore.sklearn import SVC


def random_molecules(n, size=30):
    """Each is a branching chain with three more edges, and has five kinds of atom. They come as (edges, labels)."""
    rng, later = np.random.default_rng(0), np.arange(1, size)
    for _ in range(n):
        chain = np.column_stack([later, rng.integers((later - 3).clip(min=0), later)])
        edges = np.vstack([chain, rng.choice(size, (3, 2), replace=False)])
        yield edges.tolist(), rng.choice(list("CNOSF"), size, p=[0.6, 0.15, 0.15, 0.05, 0.05]).tolist()


def as_networkx(edges, labels):
    graph = nx.Graph()
    graph.add_nodes_from((vertex, {"label": label}) for vertex, label in enumerate(labels))
    graph.add_edges_from(edges)
    return graph


def as_matrix(edges, labels):
    adjacency, (i, j) = np.zeros((len(labels), len(labels)), np.int8), np.transpose(edges)
    adjacency[i, j] = adjacency[j, i] = 1
    return adjacency, labels


each_form = pytest.mark.parametrize("form", [as_networkx, as_matrix], ids=["networkx", "matrices"])
FORMS = {as_networkx: "networkx", as_matrix: "adjacency matrices"}


def imported(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Their deprecations are not errors of ours.
        return pytest.importorskip(name)


def for_grakel(graphs):
    return [[nx.to_dict_of_lists(graph), dict(graph.nodes(data="label"))] for graph in graphs]


@each_form
def test_weisfeiler_lehman(bench, form):
    grakel, molecules = imported("grakel"), list(random_molecules(4000))
    X, theirs = [form(*each) for each in molecules], for_grakel(as_networkx(*each) for each in molecules)
    peer = {"GraKeL": lambda: grakel.WeisfeilerLehman(n_iter=5).fit_transform(theirs).astype(float)}
    case = f"`WeisfeilerLehman(5)`, 4,000 graphs of 30 vertices, from {FORMS[form]}"
    bench.speedup(case, lambda: kc.WeisfeilerLehman(5)(X), peer, at_least(5, aim=20))


def test_new_directed_graphs(bench):
    grakel = imported("grakel")
    graphs = [as_networkx(*each) for each in random_molecules(300)]
    graphs = [graph.to_directed().edge_subgraph(graph.edges).copy() for graph in graphs]
    graphs[-1].nodes[0]["label"] = "new"
    theirs = grakel.WeisfeilerLehman(n_iter=3, normalize=True).fit(for_grakel(graphs[:200]))
    ours = kc.WeisfeilerLehman(3).normalized().against(graphs[:200])
    error = np.abs(ours(graphs[200:]) - theirs.transform(for_grakel(graphs[200:]))).max()
    bench.figure("`WeisfeilerLehman`, new directed graphs: largest difference from GraKeL", error, at_most(1e-12))


def classify(X, y, n_training):
    """Fit and predict. It returns the seconds of each, and the accuracy."""
    start = time.perf_counter()
    model = SVC(kernel=kc.WeisfeilerLehman(5).normalized()).fit(X[:n_training], y[:n_training])
    fitted = time.perf_counter()
    accuracy = model.score(X[n_training:], y[n_training:])
    return fitted - start, time.perf_counter() - fitted, accuracy


@each_form
def test_svm_on_many_graphs(bench, form):
    """The class is whether two or more bonds join N and O. A twentieth of the classes are flipped."""
    molecules = list(random_molecules(102_000))
    y = np.array([sum({labels[i], labels[j]} == {"N", "O"} for i, j in edges) > 1 for edges, labels in molecules])
    y ^= np.random.default_rng(1).random(len(y)) < 0.05
    X, case = [form(*each) for each in molecules], f"`SVC` on 100,000 graphs, from {FORMS[form]}"
    del molecules
    fit, predict, accuracy = classify(X, y, 100_000)
    bench.figure(f"{case}: the fit", fit, unit="s")
    bench.figure(f"{case}: the first 2,000 predictions", predict, unit="s")
    bench.figure(f"{case}: accuracy, of at most 0.95", accuracy)
    peak = peak_memory(classify, X, y, 100_000).peak
    bench.figure(f"{case}: peak memory beside the graphs", peak / 1e9, at_most(2), unit="GB")


def random_walks(n, length, n_channels=1):
    return np.random.default_rng(0).normal(size=(n, length, n_channels)).cumsum(axis=1)


def numba_alignment(gamma):
    """The plain recursion for one channel. It has no scaling, so it overflows at 400 points."""
    numba = pytest.importorskip("numba")
    from bench.peers.with_numba import symmetric

    @numba.njit(fastmath=True, error_model="numpy")
    def one_pair(x, y):
        row, local = np.zeros(len(y)), np.empty(len(y))
        for i in range(len(x)):
            for j in range(len(y)):  # a loop of its own, which LLVM is free to vectorise
                e = np.exp(-gamma * (x[i] - y[j]) ** 2)
                local[j] = e / (2 - e)
            left, corner = 0.0, 1.0 * (i == 0)
            for j in range(len(y)):
                left, corner = local[j] * (left + row[j] + corner), row[j]
                row[j] = left
        return row[-1]

    gram = symmetric(one_pair)

    def run(X):
        K = gram(X[:, :, 0].copy())
        return K / np.outer(norms := np.sqrt(K.diagonal()), norms)

    run(random_walks(2, 3))
    return run


def tslearn_alignment(gamma, X):
    """On one thread, which is its default, and on all."""
    cdist_gak, sigma = imported("tslearn.metrics").cdist_gak, (2 * gamma) ** -0.5
    cdist_gak(X[:2], sigma=sigma)  # which compiles it
    return {
        "tslearn": lambda: cdist_gak(X, sigma=sigma),
        "tslearn, n_jobs=-1": lambda: cdist_gak(X, sigma=sigma, n_jobs=-1),
    }


@pytest.mark.parametrize(
    ("shape", "label", "target"),
    [
        ((300, 100), "300 series of 100 points", at_least(15, aim=40)),
        ((12, 2000, 3), "12 series of 2,000 points in 3 channels", NO_TARGET),
        ((500, 12), "500 series of 12 points", NO_TARGET),
    ],
    ids=["usual", "long", "short"],
)
def test_global_alignment_against_tslearn(bench, shape, label, target):
    X = random_walks(*shape)
    gamma = kc.GlobalAlignment().fit(X).gamma_
    peers = tslearn_alignment(gamma, X)
    # On long series, tslearn works in logarithms, which keep fewer digits.
    options = {"tolerance": 1e-9} if X.shape[1] > 400 else {}
    bench.speedup(f"`GlobalAlignment`, {label}", lambda: kc.GlobalAlignment(gamma)(X), peers, target, **options)


def test_global_alignment_against_numba(bench):
    X = random_walks(300, 100)
    gamma = kc.GlobalAlignment().fit(X).gamma_
    peer, case = numba_alignment(gamma), "`GlobalAlignment`, 300 series of 100 points"
    bench.speedup(case, lambda: kc.GlobalAlignment(gamma)(X), {"Numba": lambda: peer(X)}, at_least(3, aim=8))
