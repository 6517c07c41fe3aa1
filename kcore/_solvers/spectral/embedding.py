"""A point for each row of a graph, from the first eigenvectors of its normalised Laplacian."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kcore._blas import serial_blas
from kcore._chunks import row_slices
from kcore._solvers.spectral.graphs import Graph
from kcore._solvers.spectral.laplacian import FREE, Laplacian

_MAX_LEAK = 1e-4  # of a free piece's weight, to the faint rows around it
#: Beside the median, the length below which a row of the vectors may be mostly error.
_FAINT = 1e-3
_MAX_LENGTH = 1e4  # of a point, beside the median; k-means would lose the others' digits beside a longer one


class Embedding(NamedTuple):
    #: The rows that the eigenvectors place, and their points: the vectors' entries over the roots of the degrees.
    rows: np.ndarray
    points: np.ndarray
    #: A number for each row. The rows that share one belong together, unless they are placed.
    components: np.ndarray


@serial_blas()
def embed(graph: Graph, components: np.ndarray, n: int, tol: float) -> Embedding:
    """By n eigenvectors. `tol` is for their residuals, beside the largest of their eigenvalues.

    Each component gives an eigenvalue of 0, with a known vector. If there are more than n, the largest are taken. The
    same goes for pieces whose cuts are free, among which a solver would pick at random.
    """
    found, is_free = _beside(graph, components, _largest(graph, components, n), n, tol)
    if is_free and len((pieces := _free_pieces(graph, n))[1]) > 1:
        return _beside(graph, *pieces, n, tol)[0]
    return found


def _largest(graph: Graph, pieces: np.ndarray, count: int) -> np.ndarray:
    """The numbers of those with the most linked rows."""
    sizes = np.bincount(pieces[graph.is_linked])
    return np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]


def _members(graph: Graph, pieces: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The linked rows in the chosen pieces, and for each the place of its piece among those."""
    places = np.full(pieces.max() + 1, -1)
    places[chosen] = np.arange(len(chosen))
    rows = np.flatnonzero(graph.is_linked & (places[pieces] >= 0))
    return rows, places[pieces[rows]]


def _beside(graph: Graph, pieces: np.ndarray, chosen: np.ndarray, n: int, tol: float) -> tuple[Embedding, bool]:
    """The embedding with a vector for each chosen piece, and whether it has others whose cuts are all free."""
    (rows, columns), is_linked = _members(graph, pieces, chosen), graph.is_linked
    if len(chosen) == n:
        return Embedding(rows, np.eye(n)[columns], pieces), False
    roots = np.sqrt(np.where(is_linked, graph.degrees, np.median(graph.degrees[is_linked])))
    entries = roots[rows] / np.sqrt(np.bincount(columns, graph.degrees[rows]))[columns]
    known = sparse.csr_array((entries, (rows, columns)), (len(roots), len(chosen)))
    laplacian = Laplacian(graph, is_linked / roots, known, tol)
    vectors = np.hstack([known.toarray(), found := laplacian.smallest(n - len(chosen))])
    lengths = np.linalg.norm(vectors, axis=1)
    rows = np.flatnonzero(lengths > _FAINT * np.median(lengths[is_linked]))
    points, lengths = vectors[rows] / roots[rows, None], lengths[rows] / roots[rows]
    points /= np.maximum(np.median(lengths), lengths / _MAX_LENGTH)[:, None]
    return Embedding(rows, points, pieces), bool(laplacian.eigenvalues(found).max() < 10 * FREE)


def _free_pieces(graph: Graph, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's piece, and those of at most `count` of the largest pieces whose cuts are free.

    The pieces are the components among near rows. A product with all affinities shows which of them belong together.
    """
    near = graph.sparsified().tocoo()
    is_tie = near.data > FREE * np.maximum(graph.degrees[near.row], graph.degrees[near.col])
    ties = sparse.csr_array((near.data[is_tie], (near.row[is_tie], near.col[is_tie])), near.shape)
    pieces = connected_components(ties, connection="strong")[1]
    rows, columns = _members(graph, pieces, tried := _largest(graph, pieces, 2 * count + 8))
    members = sparse.csr_array((np.ones(len(rows)), (columns, rows)), (len(tried), len(pieces)))
    weights = np.hstack([members @ graph.multiply(members[some].T.toarray()) for some in row_slices(*members.shape)])
    volumes = members @ graph.degrees
    n_groups, groups = connected_components(weights > 10 * FREE * np.maximum.outer(volumes, volumes), directed=False)
    pieces = pieces + n_groups
    pieces[rows] = groups[columns]
    inside = np.bincount(groups, (weights * (groups == groups[:, None])).sum(axis=1))
    is_free = np.append(inside > (1 - _MAX_LEAK) * np.bincount(groups, volumes), np.zeros(pieces.max(), bool))
    largest = _largest(graph, pieces, len(pieces))
    return pieces, largest[is_free[largest]][:count]
