"""The logarithms of a kernel's weighted sums over the points of a k-d tree."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, exp, lgamma, log, nextafter, sqrt
from libc.stdint cimport int32_t

from kcore._core.cpu cimport loops_for
from kcore._core.memory cimport FLOAT64, INT32, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport FEW_FEATURES, MAX_SUMMED, PACKET, SERIES_ORDER, Loops, Nodes, Norm, Shape, Summation

import math

import numpy as np

cnp.import_array()

cdef enum:
    MIN_EXPANDED = 128  # points in a node

cdef double MAX_SERIES_RADIUS = 1.5  # in bandwidths, summed over the axes; the series of a wider box would seldom serve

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
    cdef cnp.ndarray series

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

    def logarithms(self, queries, double rtol, double log_atol, bint with_series, allowed_threads):
        """For the rows from which another tree was built. Each sum is within rtol times itself, plus atol.

        Series take about as long to compute as a few hundred queries that visit all points. In three dimensions the
        boxes that they serve would hold fewer points than they have terms.
        """
        cdef Summing job = Summing()
        cdef Py_ssize_t n_queries = len(queries.points), d = self.sums.n_features
        cdef double per_query = min(self.sums.tree.n_points, 4096) * (1 + d / 8.0)
        cdef int n_threads = threads_for(n_queries * per_query, allowed_threads)
        assert queries.points.shape[1] == d
        job.sums, job.loops, job.out = self.sums, loops_for(FLOAT64), np.empty(n_queries)
        job.sums.rtol, job.sums.log_rtol, job.sums.log_atol = rtol, log(rtol / 2), log_atol
        if with_series and self.sums.shape == Shape.NORMAL and self.sums.norm == Norm.EUCLIDEAN and d <= 2:
            if self.series is None:
                self.series = series_of(&job.sums, allowed_threads)
            job.series, job.sums.reach = self.series, reach_of(rtol / 2)
            job.sums.series, job.sums.n_expanded = <double*>job.series.data, job.series.shape[0]
            job.sums.n_terms = job.series.shape[1]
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
    cdef cnp.ndarray queries, order, packets, series, out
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


cdef double reach_of(double rtol) noexcept:
    """Up to about here, the relative error of exp(t) from its first terms is below rtol."""
    cdef double t = 4
    while SERIES_ORDER * log(t) + t - lgamma(SERIES_ORDER + 1) > log(rtol):
        t *= 0.98
    return t


cdef cnp.ndarray series_of(const Summation* sums, allowed_threads):
    cdef Expanding job = Expanding()
    job.sums = sums[0]
    while job.last_level < sums.leaf_level and sums.tree.n_points >> job.last_level >= 2 * MIN_EXPANDED:
        job.last_level += 1
    job.out = np.zeros((2 << job.last_level, math.comb(SERIES_ORDER + sums.n_features - 1, sums.n_features)))
    job.run(len(job.out), threads_for(100.0 * sums.tree.n_points, allowed_threads))
    return job.out


@cython.final
cdef class Expanding(Job):
    """A task computes one node's series, as `by_series` reads it. Every other level has them."""

    cdef Summation sums
    cdef cnp.ndarray out
    cdef int last_level

    cdef void task(self, Py_ssize_t node, int thread) noexcept nogil:
        cdef const Summation* sums = &self.sums
        cdef Py_ssize_t d = sums.n_features, point, index, k
        cdef const double* box = sums.tree.boxes + 2 * node * d
        cdef double radius = 0
        cdef int level = 0
        while node >> (level + 1):
            level += 1
        if node == 0 or (self.last_level - level) % 2:
            return
        for k in range(d):
            radius += (box[d + k] - box[k]) / 2
        if radius > MAX_SERIES_RADIUS * sums.bandwidth:
            return
        index = node - (<Py_ssize_t>1 << level)
        for point in range(index * sums.tree.n_points >> level, (index + 1) * sums.tree.n_points >> level):
            self.add_point(box, point, sums.weights[point] - sums.node_weights[node], row_of(self.out, node))
            if point % 16384 == 0 and self.must_stop(thread):
                return

    cdef void add_point(self, const double* box, Py_ssize_t point, double exponent, double* terms) noexcept nogil:
        cdef double powers[2][SERIES_ORDER]  # over their factorials, from the highest down
        cdef Py_ssize_t d = self.sums.n_features
        cdef int order = SERIES_ORDER, axis, i
        cdef double offset, weight
        for axis in range(d):
            offset = self.sums.tree.points[point * d + axis] - (box[axis] / 2 + box[d + axis] / 2)
            offset /= self.sums.bandwidth
            exponent, powers[axis][order - 1] = exponent - offset * offset / 2, 1
            for i in range(1, order):
                powers[axis][order - 1 - i] = powers[axis][order - i] * (offset / i)
        weight = exp(exponent)
        if d == 1:
            add_multiple(terms, weight, powers[0], order)
        else:
            for i in range(order):
                terms = add_multiple(terms, weight * powers[0][i], powers[1] + order - 1 - i, i + 1)


cdef inline double* add_multiple(double* terms, double factor, const double* values, int count) noexcept nogil:
    cdef int k
    for k in range(count):
        terms[k] += factor * values[k]
    return terms + count
