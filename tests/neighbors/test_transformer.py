import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import kcore as kc
from kcore.sklearn import NeighborsTransformer
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.support.csr import by
from tests.support.platforms import or_out_of_range

X, LABELS = make_blobs(150, 3, cluster_std=3, random_state=0)
NEW = X[:30] + 0.5


@each_estimator([NeighborsTransformer(kc.RBF()), NeighborsTransformer(kc.Linear(), radius=2)])
def test_scikit_learn_conventions(estimator):
    assert_follows_conventions(estimator)


def test_it_gives_scikit_learns_graph():
    ours, theirs = NeighborsTransformer(kc.Linear(), neighbors=4), KNeighborsTransformer(n_neighbors=4)
    for graph, expected in [
        (ours.fit_transform(X), theirs.fit_transform(X)),
        (ours.transform(NEW), theirs.transform(NEW)),
    ]:
        assert_array_equal(graph.indptr, expected.indptr)
        assert_array_equal(graph.indices, expected.indices)
        assert_allclose(graph.data, expected.data, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("radius", [0, 1, 1.25, 1e200])
@pytest.mark.parametrize(
    ("k", "of_square"),
    [
        (kc.Linear(), lambda t: t),
        (kc.RBF(0.25), lambda t: 2 - 2 * np.exp(-t / 4)),
        (kc.RBF(0.25) + kc.White(0.125), lambda t: 2.25 - 2 * np.exp(-t / 4)),
        (kc.Linear() / 4 + kc.Power(2) / 8, lambda t: t / 2),
    ],
)
def test_a_radius_keeps_zeros_and_its_boundary(k, of_square, radius, form):
    Z = np.random.default_rng(0).integers(6, size=(90, 2)) + 1000.0
    graph = NeighborsTransformer(k, radius=radius).fit_transform(form(Z))
    distances = np.sqrt(of_square(cdist(Z, Z, "sqeuclidean")))
    for row, own in enumerate(distances):
        expected, entries = np.argsort(own, kind="stable")[: (own <= radius).sum()], slice(*graph.indptr[row : row + 2])
        assert_array_equal(graph.indices[entries], expected)
        assert_allclose(graph.data[entries], own[expected], rtol=1e-6 if form is np.float32 else 1e-12)


@pytest.mark.parametrize("k", [kc.Linear(), kc.Linear([1, 2, 0.1]), kc.RBF(0.5)], ids=repr)
def test_a_radius_is_searched_by_a_tree(k):
    graph = by("TreeSearch", NeighborsTransformer(k, radius=1).fit_transform, X)
    assert graph.nnz == (k.distance(X) <= 1).sum() > len(X)


def test_dbscan():
    Z = np.vstack([X, X[:20]])  # copies count as neighbours only if their zeros are stored
    ours = make_pipeline(NeighborsTransformer(kc.Linear(), radius=2), DBSCAN(2, min_samples=3, metric="precomputed"))
    expected = DBSCAN(2, min_samples=3).fit_predict(Z)
    assert expected.max() > 2
    assert_array_equal(ours.fit_predict(Z), expected)


def test_classifier():
    ours = make_pipeline(NeighborsTransformer(kc.RBF(), neighbors=7), KNeighborsClassifier(7, metric="precomputed"))
    expected = KNeighborsClassifier(7).fit(X, LABELS).predict_proba(NEW)
    assert_array_equal(ours.fit(X, LABELS).predict_proba(NEW), expected)


def test_a_search_over_a_table_with_gaps():
    table = pd.DataFrame({"noise": X[::-1, 0], "kind": np.array(["u", "v", "w"])[LABELS]})
    table.loc[::9, "noise"] = None
    pipeline = make_pipeline(NeighborsTransformer(kc.Gower()), KNeighborsClassifier(metric="precomputed"))
    grid = {"neighborstransformer__kernel__weights": [{"kind": 0}, {"kind": 1}]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(table, LABELS)
    assert (search.best_index_, search.best_score_) == (1, 1)


def test_isomap():
    ours = make_pipeline(NeighborsTransformer(kc.Linear(), neighbors=20), Isomap(n_neighbors=20, metric="precomputed"))
    theirs = Isomap(n_neighbors=20)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-9)
    assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-9)


def test_tsne():
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    embedding = make_pipeline(NeighborsTransformer(kc.RBF(0.01), neighbors=31), tsne).fit_transform(X)
    assert trustworthiness(X, embedding) > 0.9


def test_refusals():
    with pytest.raises(ValueError, match="neighbors or radius, not both"):
        NeighborsTransformer(kc.RBF(), neighbors=3, radius=1).fit(X)
    with pytest.raises(ValueError, match="radius must be"):
        NeighborsTransformer(kc.RBF(), radius=-1).fit(X)
    with pytest.raises(ValueError, match="neighbors is 151, but the training data has 150 rows"):
        NeighborsTransformer(kc.RBF(), neighbors=151).fit_transform(X)
    with pytest.raises(MemoryError, match="within radius 1"):
        NeighborsTransformer(kc.Linear(), radius=1).fit_transform(np.zeros((1_000_000, 1)))


def test_only_the_distances_need_be_in_range():
    with or_out_of_range():
        graph = NeighborsTransformer(kc.Linear(), radius=2e160).fit([[0], [1e160], [3e160]]).transform([[0]])
        assert_allclose(graph.data, [0, 1e160])
    graph = NeighborsTransformer(kc.Linear(), neighbors=1).fit_transform(np.float32([[1e20], [3e20]]))
    assert_allclose(graph.data, [0, 2e20, 0, 2e20], rtol=1e-6)
