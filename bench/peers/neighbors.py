"""Compact kernels as canonical CSR, from SciPy's and scikit-learn's neighbour searches."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.neighbors import radius_neighbors_graph


def triangular(X, radius):
    def by_query_pairs():
        return _symmetric(_upper_triangle(X, radius))

    def by_sparse_distance_matrix():
        tree = _tree(X)
        # The record array is the fastest output type, and lists zero distances too.
        pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        rows, columns = pairs["i"].astype(np.int32), pairs["j"].astype(np.int32)
        return _canonical(sparse.csr_array((1 - pairs["v"] / radius, (rows, columns)), shape=(len(X),) * 2))

    def by_radius_neighbors_graph():
        K = radius_neighbors_graph(X, radius, mode="distance", include_self=True, n_jobs=-1)
        K.data *= -1 / radius
        K.data += 1
        return _canonical(K)

    return {
        "query_pairs": by_query_pairs,
        "sparse_distance_matrix": by_sparse_distance_matrix,
        "radius_neighbors_graph": by_radius_neighbors_graph,
    }


def truncated(X, radius):
    def by_query_pairs():
        first, *others = (_upper_triangle(column[:, None], radius) for column in X.T)
        upper = sum(others, first)
        upper.data /= X.shape[1]
        return _symmetric(upper)

    return {"query_pairs on each feature": by_query_pairs}


def _tree(X):
    return KDTree(X, leafsize=16, balanced_tree=False)  # Midpoint splits build faster and search as fast.


def _upper_triangle(X, radius):
    rows, columns = _tree(X).query_pairs(radius, output_type="ndarray").T
    squared = np.zeros(len(rows))
    for feature in np.ascontiguousarray(X.T):
        difference = feature[rows]
        difference -= feature[columns]
        squared += np.square(difference, out=difference)
    values = 1 - np.sqrt(squared, out=squared) / radius
    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=(len(X),) * 2)


def _symmetric(upper):
    # Sums of canonical matrices are canonical, so only half of the entries are ever sorted.
    return (upper + sparse.eye_array(upper.shape[0], format="csr")) + upper.T


def _canonical(K):
    K.eliminate_zeros()
    K.sum_duplicates()
    return K
