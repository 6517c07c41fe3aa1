"""The sink that evaluates the kernel among each row's neighbours, and conditions the row on them."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from kcore._core.cpu cimport loops_for, prefetch
from kcore._core.engine cimport PAIR_BATCH, Program
from kcore._core.memory cimport FLOAT64, INT64, checked, rooms_for, row_of
from kcore._core.scheduler cimport Job, pieces, threads_for
from kcore._core.table cimport MAX_LANES, PIECE_STRIDE, SPARE_ROWS, Loops, Matrix, Systems, Tile

import numpy as np

cnp.import_array()

cdef double MAX_CONDITION = 1e9


@cython.final
cdef class Conditioning(Job):
    """Conditions each row on its neighbours. The first output is the kernel, and the others are its derivatives.

    `neighbors` has a list for each row, which may end in -1s. `with_own[output, row, place]` has the values between a
    row and its neighbours. An output beyond those of the variances is 0 elsewhere. `own` has the rows' Marginals, and
    `others` and `data` have one row for each possible neighbour. With `powers`, their terms are coordinates, and
    the trend has those monomials. _run/conditionals.py describes the results.
    """

    cdef readonly cnp.ndarray weights, means, variances, information, redundant
    cdef cnp.ndarray neighbors, with_own, given, own_diagonal, diagonal, data, own_terms, terms, own_features, features
    cdef cnp.ndarray powers
    cdef cnp.ndarray numbers, indices, copies  # a row of scratch for each thread
    cdef Program program
    cdef const Loops* loops
    cdef Py_ssize_t n_rows, longest, n_outputs, n_computed, n_products, n_terms, rank, lanes, rows_per_task
    cdef bint keeps_weights, overflowed

    def __init__(self, neighbors, with_own, own, others, data, bint keeps_weights, powers):
        self.neighbors, self.with_own = checked(neighbors, INT64), checked(with_own, FLOAT64)
        self.own_diagonal, self.own_terms, self.own_features = [checked(each, FLOAT64) for each in own]
        self.diagonal, self.terms, self.features = [checked(each, FLOAT64) for each in others]
        self.data, self.keeps_weights, self.loops = checked(data, FLOAT64), keeps_weights, loops_for(FLOAT64)
        self.powers = None if powers is None else checked(powers, INT64)
        self.n_terms = self.terms.shape[1] if powers is None else len(powers)
        self.n_outputs, self.n_rows, self.longest = with_own.shape
        self.n_computed, self.rank = self.diagonal.shape[1], self.features.shape[1]
        self.lanes, self.n_products = self.loops.lanes, self.n_outputs * (self.n_outputs - 1) // 2
        self.rows_per_task = MAX_LANES * (1 + 8000 // (self.n_outputs * (self.longest + 4) ** 2))
        self.weights = np.zeros((self.n_rows, self.n_outputs, self.longest if keeps_weights else 0))
        self.means = np.zeros((self.n_rows, self.n_outputs, data.shape[1]))
        self.variances = np.empty((self.n_rows, self.n_outputs))
        self.information = np.zeros((pieces(self.n_rows, self.rows_per_task), self.n_products))
        self.redundant = np.full(self.n_rows, -1, INT64)

    def run_program(self, Program program) -> bool:
        """The program must be in float64, and bound to all possible neighbours. Returns whether it stayed finite."""
        cdef double per_pair = program.cost_per_pair + 2 * program.cost_per_point
        cdef int n_threads = program.threads(self.nanoseconds(per_pair))
        program.start_pairs(n_threads)
        self.program = program
        self.start(n_threads)
        return not self.overflowed

    def run_values(self, values, allowed_threads) -> None:
        """`values[output, row]` is the triangle below the diagonal of the neighbours' matrix, row after row."""
        self.given = checked(values, FLOAT64)
        self.start(threads_for(self.nanoseconds(1), allowed_threads))

    cdef double nanoseconds(self, double per_pair) noexcept:
        return self.n_rows * (self.longest + 1.0) ** 2 * (per_pair / 2 + (self.longest + self.rank) / 50.0)

    cdef int start(self, int n_threads) except -1:
        cdef Py_ssize_t height = self.longest + 1, n_copies = height + SPARE_ROWS if self.rank else 0
        cdef Py_ssize_t n_vectors = self.n_outputs * (height * self.longest // 2 + 2 * height)
        n_vectors += (3 + 2 * self.n_terms) * height
        self.numbers = rooms_for(n_threads, 8 * (n_vectors + self.n_products) * self.lanes)
        self.indices = rooms_for(n_threads, 8 * (2 * PAIR_BATCH + height * self.lanes))
        self.copies = rooms_for(n_threads, 8 * n_copies * (PIECE_STRIDE + n_copies))
        self.copies[:] = 0
        return self.run(pieces(self.n_rows, self.rows_per_task), n_threads)

    cdef const int64_t* neighbors_of(self, Py_ssize_t row) noexcept nogil:
        return <int64_t*>self.neighbors.data + row * self.longest

    cdef Systems systems_of(self, int thread) noexcept nogil:
        cdef Systems systems
        systems.size, systems.n_outputs, systems.stride = 0, self.n_outputs, (self.longest + 1) * self.lanes
        systems.triangle_stride = systems.stride * self.longest // 2
        systems.triangles = row_of(self.numbers, thread)
        systems.diagonals = systems.triangles + self.n_outputs * systems.triangle_stride
        systems.weights = systems.diagonals + self.n_outputs * systems.stride
        systems.inverses = systems.weights + self.n_outputs * systems.stride
        systems.terms, systems.n_terms = systems.inverses + systems.stride, self.n_terms
        systems.information = systems.terms + (2 * systems.n_terms + 2) * systems.stride
        systems.is_checked = self.powers is not None
        systems.is_bordered = systems.is_checked and self.n_terms > 0
        return systems

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Systems systems = self.systems_of(thread)
        cdef Py_ssize_t end = min((index + 1) * self.rows_per_task, self.n_rows), first, lane
        cdef Py_ssize_t rows[MAX_LANES]
        for first from index * self.rows_per_task <= first < end by self.lanes:
            systems.size = 0
            for lane in range(self.lanes):
                rows[lane] = min(first + lane, end - 1)
                while systems.size < self.longest and self.neighbors_of(rows[lane])[systems.size] >= 0:
                    systems.size += 1
            for lane in range(self.lanes):
                self.gather(&systems, rows[lane], lane)
            if self.program is not None:
                self.evaluate(&systems, rows, thread)
            for lane in range(min(self.lanes, end - first) if self.rank else 0):
                self.subtract_low_rank(&systems, rows[lane], lane, thread)
            if self.must_stop(thread):
                return
            self.loops.condition(&systems)
            for lane in range(min(self.lanes, end - first)):
                self.scatter(&systems, rows[lane], lane, row_of(self.information, index))

    cdef void gather(self, Systems* systems, Py_ssize_t row, Py_ssize_t lane) noexcept nogil:
        """Fill in the entries that the program doesn't compute. An absent neighbour gets no variance, so no weight."""
        cdef Py_ssize_t size = systems.size, n_pairs = size * (size - 1) // 2, lanes = self.lanes, output, term, k
        cdef double* triangle
        cdef double* column
        cdef double* diagonal
        cdef const int64_t* others = self.neighbors_of(row)
        for output in range(self.n_outputs):
            triangle = systems.triangles + output * systems.triangle_stride + lane
            diagonal = systems.diagonals + output * systems.stride + lane
            for k in range(size):
                triangle[(n_pairs + k) * lanes] = (<double*>cnp.PyArray_GETPTR3(self.with_own, output, row, 0))[k]
            if output >= self.n_computed:
                for k in range(size + 1):
                    diagonal[k * lanes] = 0
                for k in range(n_pairs):
                    triangle[k * lanes] = 0
                continue
            for k in range(size):
                diagonal[k * lanes] = row_of(self.diagonal, others[k])[output] if others[k] >= 0 else 0
            diagonal[size * lanes] = row_of(self.own_diagonal, row)[output]
            if self.program is None:
                for k in range(n_pairs):
                    triangle[k * lanes] = (<double*>cnp.PyArray_GETPTR3(self.given, output, row, 0))[k]
        if systems.is_bordered:
            self.gather_monomials(systems, row, lane)
            return
        for term in range(systems.n_terms):
            column = systems.terms + term * systems.stride + lane
            for k in range(size):
                column[k * lanes] = row_of(self.terms, max(others[k], 0))[term]
            column[size * lanes] = row_of(self.own_terms, row)[term]

    cdef void gather_monomials(self, Systems* systems, Py_ssize_t row, Py_ssize_t lane) noexcept nogil:
        """About the first neighbour, since monomials about a distant origin are nearly equal on nearby points."""
        cdef const int64_t* others = self.neighbors_of(row)
        cdef const double* origin = row_of(self.terms, max(others[0], 0))
        cdef const double* point
        cdef Py_ssize_t size = systems.size, lanes = self.lanes, term, axis, k
        cdef double* column
        for term in range(systems.n_terms):
            column = systems.terms + term * systems.stride + lane
            for k in range(size + 1):
                column[k * lanes] = k == size or others[k] >= 0
            for axis in range(self.powers.shape[1]):
                for _ in range((<int64_t*>row_of(self.powers, term))[axis]):
                    for k in range(size + 1):
                        point = row_of(self.own_terms, row) if k == size else row_of(self.terms, max(others[k], 0))
                        column[k * lanes] *= point[axis] - origin[axis]

    cdef void evaluate(self, Systems* systems, const Py_ssize_t* rows, int thread) noexcept nogil:
        cdef int64_t* down = <int64_t*>row_of(self.indices, thread)
        cdef int64_t* across = down + PAIR_BATCH
        cdef int64_t* members = across + PAIR_BATCH
        cdef Py_ssize_t lanes = self.lanes, count = 0, done = 0, i, j, lane, output
        cdef Matrix out = Matrix(systems.triangles, systems.triangle_stride, 1, False)
        cdef Tile tile
        for i in range(systems.size):
            for lane in range(lanes):
                members[i * lanes + lane] = max(self.neighbors_of(rows[lane])[i], 0)
                prefetch(row_of(self.data, members[i * lanes + lane]))
        for i in range(1, systems.size):
            for j in range(i):
                for lane in range(lanes):
                    down[count + lane], across[count + lane] = members[i * lanes + lane], members[j * lanes + lane]
                count += lanes
                if count < PAIR_BATCH and j < systems.size - 2:
                    continue
                self.program.run_pairs(thread, down, across, count, -1, NULL)
                for output in range(self.n_computed):
                    tile = Tile(output, 1, done, count, count)
                    if not self.loops.write_tile(self.program.output(thread, output), &tile, &out):
                        self.overflowed = True
                done, count = done + count, 0

    cdef void subtract_low_rank(self, Systems* systems, Py_ssize_t row, Py_ssize_t lane, int thread) noexcept nogil:
        cdef const double** members = <const double**>row_of(self.indices, thread)
        cdef Py_ssize_t size = systems.size, width = size + 1 + SPARE_ROWS, lanes = self.lanes, i, j
        cdef const int64_t* others = self.neighbors_of(row)
        cdef double* scratch = row_of(self.copies, thread)
        cdef double* products = scratch + (self.longest + 1 + SPARE_ROWS) * PIECE_STRIDE
        cdef double* entries = systems.triangles + lane
        for i in range(size):
            members[i] = row_of(self.features, max(others[i], 0))
        members[size] = row_of(self.own_features, row)
        self.loops.inner_products(members, size + 1, self.rank, scratch, products)
        for i in range(size + 1):
            systems.diagonals[i * lanes + lane] -= products[i * width + i]
            for j in range(i):
                entries[j * lanes] -= products[i * width + j]
            entries += i * lanes

    cdef void scatter(self, const Systems* systems, Py_ssize_t row, Py_ssize_t lane, double* totals) noexcept nogil:
        cdef Py_ssize_t lanes = self.lanes, n_columns = self.data.shape[1], size = 0, output, column, k
        cdef const int64_t* others = self.neighbors_of(row)
        cdef const double* weights
        cdef double* means = <double*>self.means.data + row * self.n_outputs * n_columns
        cdef double* variances = row_of(self.variances, row)
        while size < systems.size and others[size] >= 0:
            size += 1
        if systems.is_checked and not systems.inverses[systems.size * lanes + lane] < MAX_CONDITION:
            (<int64_t*>self.redundant.data)[row] = others[0]
        for k in range(size - 1, -1, -1):
            if systems.inverses[k * lanes + lane] == 0:
                (<int64_t*>self.redundant.data)[row] = others[k]
        for output in range(self.n_outputs):
            weights = systems.weights + output * systems.stride + lane
            variances[output] = weights[systems.size * lanes]
            for k in range(size):
                if self.keeps_weights:
                    row_of(self.weights, row)[output * self.longest + k] = weights[k * lanes]
                for column in range(n_columns):
                    means[output * n_columns + column] += weights[k * lanes] * row_of(self.data, others[k])[column]
        for k in range(self.n_products):
            totals[k] += systems.information[k * lanes + lane] / variances[0]
