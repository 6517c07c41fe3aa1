"""The logarithms of a kernel's weighted sums over the points of a k-d tree."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, log, nextafter, sqrt
from libc.stdint cimport int32_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, INT32, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport FEW_FEATURES, MAX_SUMMED, PACKET, Loops, Nodes, Norm, Shape, Summation

import numpy as np

cnp.import_array()

SHAPES = {
    "gaussian": Shape.NORMAL, "exponential": Shape.EXPONENTIAL, "tophat": Shape.TOPHAT,
    "epanechnikov": Shape.EPANECHNIKOV, "linear": Shape.LINEAR, "cosine": Shape.COSINE,
}
NORMS = {
    "euclidean": Norm.EUCLIDEAN, "haversine": Norm.GREAT_CIRCLE,
    "manhattan": Norm.MANHATTAN, "chebyshev": Norm.CHEBYSHEV,
}


@cython.final
cdef class TreeSums:
    """The weights are positive, and add up to 1. The bandwidth's square must be far from overflow and underflow."""

    cdef Summation sums
    cdef tuple arrays

    def __init__(self, tree, weights, shape, norm, double bandwidth):
        cdef cnp.ndarray points = tree.points, boxes = tree.boxes, own = weights.take(tree.order), of_nodes
        cdef Summation* sums = &self.sums
        cdef int leaf_level = max(0, tree.depth - (2 if points.shape[1] <= FEW_FEATURES else 3))
        cdef Py_ssize_t n_leaves = <Py_ssize_t>1 << leaf_level, node
        assert len(points) <= MAX_SUMMED * n_leaves
        of_nodes = np.ones(2 * n_leaves)
        of_nodes[n_leaves:] = np.add.reduceat(own, np.arange(n_leaves) * len(points) >> leaf_level)
        for node in range(n_leaves - 1, 0, -1):
            row_of(of_nodes, node)[0] = row_of(of_nodes, 2 * node)[0] + row_of(of_nodes, 2 * node + 1)[0]
        sums.shape, sums.norm, sums.bandwidth = SHAPES[shape], NORMS[norm], bandwidth
        if sums.shape < Shape.TOPHAT:
            own, of_nodes = np.log(own), np.log(of_nodes)
        self.arrays = points, boxes, own, of_nodes
        sums.tree = Nodes(<double*>points.data, NULL, <double*>boxes.data, NULL, len(points), tree.depth)
        sums.n_features, sums.leaf_level = points.shape[1], leaf_level
        sums.weights, sums.node_weights = <double*>checked(own, FLOAT64).data, <double*>of_nodes.data
        sums.edge = least_square_reaching(bandwidth) if sums.norm <= Norm.GREAT_CIRCLE else bandwidth

    def logarithms(self, queries, double rtol, double log_atol, allowed_threads):
        """For the rows from which another tree was built. Each sum is within rtol times itself, plus atol."""
        cdef Summing job = Summing()
        cdef Py_ssize_t n_queries = len(queries.points), d = self.sums.n_features
        cdef double per_query = min(self.sums.tree.n_points, 4096) * (1 + d / 8.0)
        cdef int n_threads = threads_for(n_queries * per_query, allowed_threads)
        assert queries.points.shape[1] == d
        job.sums, job.loops, job.out = self.sums, loops_for(FLOAT64), np.empty(n_queries)
        job.sums.rtol, job.sums.log_rtol, job.sums.log_atol = rtol, log(rtol / 2), log_atol
        job.queries, job.order = checked(queries.points, FLOAT64), checked(queries.order, INT32)
        job.packets = rooms_for(n_threads, 8 * PACKET * d)
        job.run(pieces(n_queries, PACKET), n_threads)
        return job.out


cdef double least_square_reaching(double distance) noexcept:
    """So that comparing squares says what comparing their rounded roots would."""
    cdef double square = nextafter(distance * distance, INFINITY)
    while sqrt(nextafter(square, 0)) >= distance:
        square = nextafter(square, 0)
    return square


@cython.final
cdef class Summing(Job):
    cdef Summation sums
    cdef cnp.ndarray queries, order, packets, out
    cdef const Loops* loops

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Summation sums = self.sums
        cdef Py_ssize_t first = index * PACKET, count = min(self.queries.shape[0] - first, <Py_ssize_t>PACKET), lane, k
        cdef const int32_t* rows = <int32_t*>self.order.data + first
        sums.packet = row_of(self.packets, thread)
        for lane in range(PACKET):
            for k in range(sums.n_features):
                sums.packet[k * PACKET + lane] = row_of(self.queries, first + min(lane, count - 1))[k]
        self.loops.sum_kernels(&sums, count)
        for lane in range(count):
            row_of(self.out, rows[lane])[0] = sums.peaks[lane] + log(sums.totals[lane])
