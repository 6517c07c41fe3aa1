"""The Weisfeiler-Lehman subtree kernel between graphs."""

import numpy as np
from scipy import sparse

from kcore._core.subtrees import Subtrees
from kcore._graph.nodes import Node
from kcore._kernel.inputs import Inputs
from kcore._kernel.parameters import Attribute, Integer
from kcore._kernel.properties import NON_NEGATIVE_VALUES, PSD, Traits
from kcore._machine import require_memory
from kcore._prepare.graphs import Graphs
from kcore.kernels.base import Kernel
from kcore.kernels.counts import Counting

#: The limit on a side's vertices times (iterations + 1), since the core numbers the labels in 32 bits.
MAX_LABELS = 2 * 10**9
_BYTES_PER_VERTEX, _BYTES_PER_EDGE = 50, 4  # in each iteration, if all neighbourhoods differ


class WeisfeilerLehman(Kernel):
    """The Weisfeiler-Lehman subtree kernel, which compares graphs by their counts of equal neighbourhoods.

    Each iteration gives each vertex a new label, which stands for its label together with those of its neighbours.
    `k(G, H)` is the number of pairs of vertices, one in G and one in H, that have the same label, summed over the
    original labels and those of each iteration (Shervashidze and others, 2011).

    Each row is a graph, in any form that `RandomWalk` takes. The labels and weights of edges are ignored. In a directed
    graph, a vertex's neighbours are those that its edges lead to. In graphs without labels, all vertices start alike.

    Parameters
    ----------
    iterations : int
        How many edges a neighbourhood reaches from its vertex, from 0 to 1,000. At 0, only the labels are counted.
    vertex_label : str or None
        The networkx attribute that holds the vertex labels. None ignores vertex labels, also those given in tuples.

    Examples
    --------
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> WeisfeilerLehman(1)([(path, "CCO"), (path, "CCC")])
    array([[ 8.,  8.],
           [ 8., 14.]])
    """

    iterations = Integer(0, 1000, default=3)
    vertex_label = Attribute("label")
    _TRAITS = Traits(PSD, NON_NEGATIVE_VALUES)

    def _build(self, inputs: Inputs) -> Node:
        return Counting((Graphs, self.vertex_label, None, None), _Neighborhoods, int(self.iterations)).product(inputs)


class _Neighborhoods:
    """Has a column for each label that one side's vertices get, in any iteration."""

    def __init__(self, graphs: Graphs, iterations: int) -> None:
        self.graphs, self.iterations = graphs, iterations
        self._require_room(graphs)
        n_labels = len(graphs.alphabet) + 1  # column 0 is for vertices without a label
        self.subtrees = Subtrees(n_labels, iterations, len(graphs.vertex_labels), len(graphs.targets))
        self.counts = self._counted(graphs, graphs.vertex_labels + 1, adds=True)

    def count(self, graphs: Graphs) -> sparse.csr_array:
        self._require_room(graphs)
        labels = graphs.codes_in(self.graphs)[graphs.vertex_labels] + 1
        return self._counted(graphs, np.where(labels > len(self.graphs.alphabet), -1, labels), adds=False)

    def _counted(self, graphs: Graphs, labels: np.ndarray, adds: bool) -> sparse.csr_array:
        """The label -1 has no column, and neither has any neighbourhood that holds it."""
        labels = self.subtrees.relabel(labels, graphs.starts, graphs.edge_starts, graphs.targets, adds)
        starts, is_known = ((self.iterations + 1) * graphs.starts).astype(np.int32), labels >= 0
        shape = len(starts) - 1, self.subtrees.n_labels
        counts = sparse.csr_array((is_known.astype(np.float64), labels.clip(min=0, out=labels), starts), shape)
        counts.eliminate_zeros()
        counts.sum_duplicates()
        return counts

    def _require_room(self, graphs: Graphs) -> None:
        n_vertices, n_rounds = len(graphs.vertex_labels), self.iterations + 1
        what = f"Relabelling {n_vertices:,} vertices {self.iterations:,} times"
        way_out = "Use fewer iterations, or pass fewer graphs at a time."
        require_memory(
            n_rounds * (_BYTES_PER_VERTEX * n_vertices + _BYTES_PER_EDGE * len(graphs.targets)), what, way_out
        )
        if n_rounds * n_vertices > MAX_LABELS:
            raise ValueError(f"{what} can make more than {MAX_LABELS:,} labels, which is the limit. {way_out}")
