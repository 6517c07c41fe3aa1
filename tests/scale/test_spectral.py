"""Spectral clustering, against a whole decomposition of the Laplacian and against scikit-learn."""

import tracemalloc
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import kcore as kc
from kcore._solvers.gram import Gram
from kcore._solvers.spectral import embedding, graphs, laplacian
from kcore.sklearn import SpectralClustering
from tests.scale.inputs import normal, rbf, wendland
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.support.spies import spy

BLOBS, CLASSES = make_blobs(300, 5, centers=4, cluster_std=2.0, random_state=0)
WAYS = "_by_whole", "_by_inverse", "_by_preconditioner"


def clustered(X, n_clusters, **options):
    return SpectralClustering(n_clusters, random_state=0, **options).fit_predict(X)


def assert_same_clusters(found, expected):
    assert adjusted_rand_score(found, expected) == 1


@contextmanager
def solved(way):
    """Assert which solver gives the vectors. None stands for Lanczos' method alone."""
    with ExitStack() as stack:
        spies = {name: stack.enter_context(spy(laplacian.Laplacian, name)) for name in WAYS}
        yield
    assert [name for name in WAYS if spies[name].called] == ([way] if way else [])


def assert_embeds(graph, A, n, way):
    """The points span the generalised eigenvectors of the n smallest eigenvalues."""
    with solved(way):
        rows, points, _ = embedding.embed(graph, graph.components(), n, 1e-5)
    A = A - np.diag(A.diagonal())
    roots = np.sqrt(A.sum(axis=1))
    assert_allclose(graph.degrees, roots**2, rtol=1e-6)
    values, vectors = linalg.eigh(np.eye(len(A)) - A / roots / roots[:, None], subset_by_index=(0, n))
    assert values[n] > 1.02 * values[n - 1] + 1e-7 and len(rows) > 0.9 * len(A)
    assert linalg.subspace_angles(vectors[rows, :n], roots[rows, None] * points).max() < 2e-3


def ring(n_rows):
    return np.column_stack([f(np.arange(n_rows) * 2 * np.pi / n_rows) for f in (np.cos, np.sin)])


def cliques(*sizes):
    return linalg.block_diag(*(np.ones((size, size)) for size in sizes)), np.arange(len(sizes)).repeat(sizes)


@each_estimator([SpectralClustering(3, n_init=2, gamma=0.5), SpectralClustering(3, n_init=2, affinity=kc.Matern())])
def test_conventions(estimator):
    assert_follows_conventions(estimator)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "laplacian", "nearest_neighbors", "precomputed", "sparse", "distances"])
def test_the_clusters_are_scikit_learns(affinity, assign_labels):
    X, affinity = {
        "precomputed": (rbf(BLOBS, BLOBS, 0.05), "precomputed"),
        "sparse": (sparse.csr_matrix(wendland(BLOBS, BLOBS, 14)), "precomputed"),
        "distances": (cdist(BLOBS, BLOBS), "precomputed_nearest_neighbors"),
    }.get(affinity, (BLOBS, affinity))
    options = {"affinity": affinity, "assign_labels": assign_labels, "gamma": 0.05, "n_neighbors": 80}
    ours, theirs = (
        each(4, random_state=0, **options).fit(X) for each in (SpectralClustering, cluster.SpectralClustering)
    )
    assert_same_clusters(ours.labels_, theirs.labels_)
    assert type(ours.affinity_matrix_) is type(theirs.affinity_matrix_)
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-12


@pytest.mark.parametrize(("n_rows", "way"), [(60, "_by_whole"), (1000, None), (1001, None)])
def test_the_embedding_of_a_kernel(n_rows, way):
    X = make_blobs(n_rows, 5, centers=4, cluster_std=2.0, random_state=0)[0]
    graph = graphs.graph_of(Gram(kc.RBF(0.05) + kc.White(3), X), 4, False)
    assert type(graph) is (graphs.StoredGraph if n_rows <= 1000 else graphs.KernelGraph)
    assert_embeds(graph, rbf(X, X, 0.05), 4, way)


@pytest.mark.parametrize("form", ["kernel", "stored"])
def test_affinities_far_below_a_rows_own(form):
    """They are about 1e-20, and would all be lost if the diagonal were taken out of the products."""
    X = np.hstack([normal(1100, 2) * [2, 1], 15 * np.eye(1100)])
    A = rbf(X, X, 0.1)
    graph = graphs.StoredGraph(A) if form == "stored" else graphs.KernelGraph(Gram(kc.RBF(0.1), X))
    assert_embeds(graph, A, 3, None)


@pytest.mark.parametrize("form", ["kernel", "stored", "sparse"])
def test_many_cheap_cuts(form):
    X = normal(1200, 10)
    A, k = rbf(X, X, 3), kc.RBF(3)
    if form == "sparse":
        A = (matrix := k.sparse(X, neighbors=30)).toarray()
    graph = {"kernel": lambda: graphs.KernelGraph(Gram(k, X)), "stored": lambda: graphs.StoredGraph(A)}.get(
        form, lambda: graphs.SparseGraph(matrix)
    )()
    assert_embeds(graph, A, 4, "_by_preconditioner")


@pytest.mark.parametrize(("radius", "way"), [(0.02, "_by_inverse"), (1.9, None)])
def test_repeated_eigenvalues(radius, way):
    X = ring(1100)
    assert_embeds(graphs.graph_of(Gram(kc.Wendland(radius), X), 5, False), wendland(X, X, radius), 5, way)


def test_an_eigenvalue_of_0_that_is_repeated_more_often_than_a_block_has_vectors():
    classes = np.arange(1200) % 30
    X = 0.3 * normal(1200, 5) + 100 * normal(30, 5, seed=1)[classes]
    assert_same_clusters(clustered(X, 30), classes)


def test_approximate_products_and_rows_that_they_would_swamp(large):
    X = np.vstack([make_moons(2000, noise=0.08, random_state=0)[0], [[3.2, 0.5], [-2.5, 0], [-2.5, 0.9]]])
    graph = graphs.graph_of(gram := Gram(kc.RBF(20), X), 2, False)
    assert gram.has_quick_products and graph._faint.tolist() == [2000, 2001, 2002]
    A = rbf(X, X, 20) * (1 - np.eye(2003))
    assert_allclose(graph.degrees[:2000], A.sum(axis=1)[:2000], rtol=1e-6)
    assert_allclose(graph.degrees[2000:], A.sum(axis=1)[2000:], rtol=0.05)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
def test_each_component_is_a_cluster(form, assign_labels):
    A, classes = cliques(200, 3, 40, 40, 40, 2)
    assert_same_clusters(clustered(form(A), 6, affinity="precomputed", assign_labels=assign_labels), classes)


def test_fewer_components_than_clusters():
    A, classes = cliques(300, 300, 500, 40)
    A[299, 300] = A[300, 299] = 1
    assert_same_clusters(clustered(sparse.csr_array(A), 4, affinity="precomputed"), classes)


def test_more_components_than_clusters():
    sizes = 12, 200, 15, 150
    classes = np.arange(4).repeat(sizes)
    X = 0.3 * normal(len(classes), 3) + np.array([-20, 0, 120, 100])[classes, None]
    with pytest.warns(UserWarning, match="4 components, so the 2 largest"):
        assert_same_clusters(clustered(X, 2, affinity="nearest_neighbors"), classes // 2)
    with pytest.warns(UserWarning, match="4 components"):
        assert_same_clusters(clustered(sparse.csr_array(cliques(*sizes)[0]), 2, affinity="precomputed"), classes == 3)


@pytest.mark.parametrize("n_rows", [400, 1500])
@pytest.mark.parametrize("affinity", [kc.RBF(40), kc.Wendland(0.4)], ids=repr)
def test_outliers_join_their_nearest_cluster(affinity, n_rows):
    X, y = make_moons(n_rows, noise=0.06, random_state=0)
    X, y = np.vstack([X, [[-1e6, 0], [-2.5, 0], [4, 0.5], [500, 0]]]), np.append(y, [0, 0, 1, 1])
    with pytest.warns(UserWarning, match=f"the first being row {n_rows}, have no affinity"):
        assert_same_clusters(clustered(X, 2, affinity=affinity), y)


@pytest.mark.parametrize("box", [10, 100])
@pytest.mark.parametrize("form", ["kernel", "dense", "sparse"])
def test_of_many_free_cuts_those_of_the_largest_pieces_are_taken(form, box):
    """Under so narrow a kernel, pairs of rows at the blobs' edges are all but cut off too."""
    X, y = make_blobs(1200, 20, centers=4, cluster_std=2, center_box=(-box, box), random_state=0)
    if form == "kernel":
        assert_same_clusters(clustered(X, 4), y)
    else:
        A = rbf(X, X, 1)
        assert_same_clusters(clustered(A if form == "dense" else sparse.csr_array(A), 4, affinity="precomputed"), y)


@pytest.mark.parametrize("n_blobs", [3, 2])
def test_far_pairs_get_only_the_clusters_that_are_left(n_blobs):
    classes = np.arange(n_blobs + 3).repeat([400, 300, 350][:n_blobs] + [2] * 3)
    found = clustered(0.5 * normal(len(classes), 5) + 100.0 * classes[:, None], 3, gamma=0.3)
    assert_same_clusters(found[:-6], classes[:-6])
    assert len(set(found)) == 3 and (found[-6::2] == found[-5::2]).all()


def test_a_regular_grid():
    with solved("_by_preconditioner"):
        found = clustered(np.arange(4000.0)[:, None], 4, gamma=0.1)
    waves = np.cos(np.pi * np.outer(np.linspace(0, 1, 4000), [1, 2, 3]))  # the eigenvectors of a line
    expected = cluster.k_means(waves, 4, n_init=10, random_state=0)[1]
    assert_allclose(np.flatnonzero(np.diff(found)), np.flatnonzero(np.diff(expected)), atol=20)


def test_sorted_and_repeated_rows_far_from_the_origin():
    X, y = make_moons(600, noise=0.05, random_state=0)
    rows = np.argsort(X[:, 0]).repeat(2)
    for options in ({"gamma": 40}, {"affinity": "nearest_neighbors", "n_neighbors": 20}):
        assert_same_clusters(clustered(X[rows] + 1.7e9, 2, **options), y[rows])


def test_strings():
    texts = ["".join(np.random.default_rng(i).choice(list("abcd" if i % 2 else "defg"), 30)) for i in range(1100)]
    assert_same_clusters(clustered(texts, 2, affinity=kc.Spectrum(2).normalized()), np.arange(1100) % 2)


@pytest.mark.parametrize("n_clusters", [1, 2])
def test_two_rows(n_clusters):
    assert len(set(clustered([[0.0], [1.0]], n_clusters))) == n_clusters


def test_no_dense_matrix_is_stored():
    X, y = make_blobs(4000, 8, centers=3, random_state=0)
    tracemalloc.start()
    try:
        found = clustered(X, 3, gamma=0.02)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.1 * 8 * 4000**2
    assert_same_clusters(found, y)


def test_a_precomputed_matrix_is_not_changed():
    A = rbf(BLOBS, BLOBS, 0.05)
    for given in (A.copy(), sparse.csr_array(A)):
        clustered(given, 4, affinity="precomputed")
        assert_array_equal(given.toarray() if sparse.issparse(given) else given, A)


def test_mistakes():
    for message, (X, options) in {
        "300 of 300 rows have no affinity.*scale the data": (1000 * BLOBS, {}),
        "affinities go down to": (BLOBS, {"affinity": kc.Linear()}),
        "needs a square matrix": (BLOBS, {"affinity": "precomputed"}),
        "n_clusters is 4, but X has only 3 rows": (BLOBS[:3], {}),
        "n_neighbors is 10": (BLOBS[:9], {"affinity": "nearest_neighbors"}),
        "affinity must be": (BLOBS, {"affinity": "gaussian"}),
        "gamma=2 has no effect": (BLOBS, {"affinity": kc.RBF(), "gamma": 2}),
        "assign_labels": (BLOBS, {"assign_labels": "best"}),
    }.items():
        with pytest.raises(ValueError, match=message):
            clustered(X, 4, **options)


@pytest.mark.parametrize("form", [np.array, np.transpose, sparse.csr_array])
@pytest.mark.parametrize("scale", [1e-7, 1e-30])
def test_the_diagonal_does_not_hide_an_asymmetry(scale, form):
    X, classes = make_blobs(40, 3, centers=[[0, 0, 0], [3, 3, 3]], cluster_std=0.5, random_state=0)
    one_way = np.eye(40) + scale * np.triu(np.exp(-0.2 * cdist(X, X, "sqeuclidean")), 1)
    with pytest.warns(UserWarning, match="not symmetric"):
        assert adjusted_rand_score(classes, clustered(form(one_way), 2, affinity="precomputed")) == 1


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array])
def test_affinities_that_are_long_integers(form):
    classes = np.arange(6) % 2
    affinities = np.where(np.equal.outer(classes, classes), 2**60 + 1, 1)
    assert adjusted_rand_score(classes, clustered(form(affinities), 2, affinity="precomputed")) == 1
