"""Spectral clustering."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.cluster import k_means
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state

from kcore._bound import BoundKernel, Search, bound_against
from kcore._kernel.ownership import kept_rows
from kcore._kernel.parameters import NON_NEGATIVE, check_choice, check_count, check_number
from kcore._solvers.gram import Gram, finite_matrix
from kcore._solvers.spectral import graphs, labels
from kcore._solvers.spectral.embedding import embed
from kcore._warnings import warn
from kcore.kernels.dot_product import Linear
from kcore.pairwise import kernel_metrics
from kcore.pairwise._arguments import configured_csr, threads_for
from kcore.sklearn._arguments import symmetric
from kcore.sklearn._drop_in import DropIn

_GIVEN = "precomputed", "precomputed_nearest_neighbors"
_TOL = 1e-5


class SpectralClustering(ClusterMixin, DropIn):
    """Spectral clustering by the normalised cut, in memory that is linear in the rows.

    It embeds the rows by the first eigenvectors of the normalised Laplacian of their affinities, and clusters those
    points. This class is a drop-in replacement for `sklearn.cluster.SpectralClustering`.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    affinity : Kernel, str or callable
        With a kcore kernel, X is any input that the kernel takes, including tables and strings. Its values must not be
        negative. The other choices are a name from `pairwise.kernel_metrics`, a function of two rows,
        "nearest_neighbors", "precomputed" for a dense or sparse matrix of affinities, and
        "precomputed_nearest_neighbors" for one of distances.
    gamma, degree, coef0 : float
        The parameters of a named kernel.
    kernel_params : dict, optional
        Further keyword arguments, if `affinity` is a function.
    n_neighbors : int
        The number of neighbours of each row, counting itself, for "nearest_neighbors".
    n_components : int, optional
        The number of eigenvectors. The default is `n_clusters`. If it is less, at least one is taken beyond those
        of the graph's components.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}
        How to cluster the embedded points. The last two give a cluster for each eigenvector.
    n_init : int
        The number of runs of k-means.
    random_state : int, RandomState or None
        Seeds k-means or "discretize". The embedding is the same at every call.
    eigen_tol : float or "auto"
        The residual to reach, relative to the largest of the eigenvalues. "auto" and 0 stand for 1e-5.
    eigen_solver : {"arpack", "lobpcg", "amg"}, optional
        Has no effect, since the solver is chosen for the graph.
    n_jobs : int, optional
        The maximum number of threads for the affinities and the embedding. The default is `kcore.get_num_threads`.
    verbose : bool or int
        Report on the assignment of labels.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster.
    kernel_ : Kernel
        The fitted kernel. It is absent for a precomputed matrix and for nearest neighbours.

    Examples
    --------
    >>> import kcore as kc
    >>> found = SpectralClustering(2, affinity=kc.RBF(1), random_state=0).fit_predict([[0], [1], [9], [10]])
    >>> (found == found[0]).tolist()
    [True, True, False, False]
    """

    _NAMES = tuple(kernel_metrics())
    #: A copy of the rows if there is a `kernel_`, and otherwise the matrix.
    _ROWS = "_source"
    _FITTED = (*DropIn._FITTED, "labels_")
    _UNSET: ClassVar[dict[str, tuple[Any, ...]]] = DropIn._UNSET | {"gamma": (1,)}
    _source: Any

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_clusters, self.eigen_solver, self.n_components = n_clusters, eigen_solver, n_components
        self.random_state, self.n_init, self.gamma, self.affinity = random_state, n_init, gamma, affinity
        self.n_neighbors, self.eigen_tol, self.assign_labels = n_neighbors, eigen_tol, assign_labels
        self.degree, self.coef0, self.kernel_params = degree, coef0, kernel_params
        self.n_jobs, self.verbose = n_jobs, verbose

    @property
    def _kernel_argument(self) -> Any:
        if not isinstance(self.affinity, str):
            return self.affinity
        return {"nearest_neighbors": "linear", _GIVEN[1]: "precomputed"}.get(self.affinity, self.affinity)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def affinity_matrix_(self) -> Any:
        """The matrix of affinities. A kernel's is computed at each access, and is sparse if the kernel is compact."""
        self._check_fitted()
        if not hasattr(self, "kernel_"):
            return self._source
        bound = bound_against(self._reference(), self._source).in_float64()
        return bound.sparse() if bound.is_compact else finite_matrix(bound)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows. y is ignored. It warns of rows and components that it can only join to a cluster."""
        self._forget_fit()
        n_vectors, tol = self._read_arguments()
        with threads_for(self.n_jobs):
            graph, search, source = self._graph_of(X, n_vectors)
            components = graph.components()
            n_connected = len(np.unique(components[graph.is_linked]))
            n_vectors = max(n_vectors, min(self.n_clusters, n_connected + 1))  # fewer would only tell those apart
            self._check_graph(graph, n_connected, n_vectors)
            placed, points, components = embed(graph, components, n_vectors, tol)
            found = self._labels_of(points, len(components))
            self.labels_ = labels.for_all_rows(graph, components, placed, found, search)
        self._keep_rows(source)
        return self

    def _read_arguments(self) -> tuple[int, float]:
        """The number of eigenvectors, and their tolerance."""
        names = *self._NAMES, "nearest_neighbors", *_GIVEN
        if not (self.affinity in names if isinstance(self.affinity, str) else callable(self.affinity)):
            raise ValueError(
                f"affinity must be a kcore kernel such as RBF(), a function or one of {names}, not {self.affinity!r}"
            )
        for name in ("n_clusters", "n_init", "n_neighbors"):
            check_count(name, getattr(self, name))
        check_choice("assign_labels", self.assign_labels, ("kmeans", "discretize", "cluster_qr"))
        if self.eigen_solver is not None:
            check_choice("eigen_solver", self.eigen_solver, ("arpack", "lobpcg", "amg"))
        tol = 0 if self.eigen_tol == "auto" else self.eigen_tol
        check_number("eigen_tol", tol, NON_NEGATIVE)
        count = self.n_clusters if self.n_components is None else self.n_components
        return check_count("n_components", count), float(tol) or _TOL

    def _graph_of(self, X: Any, n_vectors: int) -> tuple[graphs.Graph, Search | None, Any]:
        """The graph, a search for near rows if X has any, and what `affinity_matrix_` needs."""
        if self.affinity in _GIVEN:
            self._start_fit()
            matrix = self._read_matrix(X, n_vectors)
            return graphs.SparseGraph(matrix) if sparse.issparse(matrix) else graphs.StoredGraph(matrix), None, matrix
        given = self._read_rows(X)
        self._check_size(len(given), n_vectors)
        if self.affinity == "nearest_neighbors":
            bound = BoundKernel.of(Linear(), given)
            matrix = graphs.connectivity(graphs.nearest_to_each(bound, self.n_neighbors))
            return graphs.SparseGraph(matrix), bound.search(), configured_csr(matrix)
        kernel, _ = self._kernel_on(given, rows := np.arange(len(given)))
        gram = Gram(kernel, source := kept_rows(kernel, given, rows))
        return graphs.graph_of(gram, n_vectors, self._form == "function"), gram.bound.search("value"), source

    def _read_matrix(self, X: Any, n_vectors: int) -> Any:
        matrix = self._read_numbers(X, True, is_precomputed=True, accept_sparse="csr", dtype=np.float64, order="C")
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"affinity={self.affinity!r} needs a square matrix, not one of shape {matrix.shape}")
        self._check_size(matrix.shape[0], n_vectors)
        if self.affinity == "precomputed":
            return symmetric(matrix, ignores_diagonal=True)
        search = NearestNeighbors(n_neighbors=self.n_neighbors, metric="precomputed").fit(matrix)
        return configured_csr(graphs.connectivity(search.kneighbors(matrix, return_distance=False)))

    def _check_size(self, n_rows: int, n_vectors: int) -> None:
        counts = {"n_clusters": self.n_clusters, "n_components": n_vectors}
        if n_rows < 2:
            raise ValueError("Spectral clustering needs at least 2 rows, but X has 1 sample")
        if str(self.affinity).endswith("nearest_neighbors"):
            counts["n_neighbors"] = self.n_neighbors
        for name, count in counts.items():
            if count > n_rows:
                raise ValueError(f"{name} is {count}, but X has only {n_rows} rows")

    def _check_graph(self, graph: graphs.Graph, n_connected: int, n_vectors: int) -> None:
        n_rows, n_alone = len(graph.degrees), np.count_nonzero(~graph.is_linked)
        advice = "Widen the kernel, or scale the data." if hasattr(self, "kernel_") else "Give the graph more edges."
        if n_alone == n_rows or (hasattr(self, "kernel_") and 2 * n_alone > n_rows):
            raise ValueError(f"{n_alone:,} of {n_rows:,} rows have no affinity with any other row. {advice}")
        if n_alone:
            first = graph.is_linked.argmin()
            warn(
                f"{n_alone:,} of {n_rows:,} rows, the first being row {first}, have no affinity with any other row. "
                f"{advice}"
            )
        if n_connected > n_vectors:
            warn(
                f"The graph is not fully connected: it has {n_connected:,} components, so the {n_vectors} largest are "
                f"the clusters, and each of the others joins one of them. {advice}"
            )

    def _labels_of(self, points: np.ndarray, n_rows: int) -> np.ndarray:
        random_state = check_random_state(self.random_state)
        random_state.uniform(size=n_rows)  # as scikit-learn's solver does, so that k-means starts as it does there
        if self.verbose:
            print(f"Computing label assignment using {self.assign_labels}")
        if self.assign_labels == "cluster_qr":
            return labels.by_pivoted_qr(points)
        if self.assign_labels == "discretize":
            return labels.by_discretizing(points, random_state)
        options = {"random_state": random_state, "n_init": self.n_init, "verbose": self.verbose}
        return k_means(points, min(self.n_clusters, len(points)), **options)[1]
