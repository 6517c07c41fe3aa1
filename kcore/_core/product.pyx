"""The sink that multiplies the matrix by vectors, a tile at a time, summing in float64.

The tasks follow from the shape alone, and no two that run together add to the same number. So the order of every
sum is fixed, whatever the number of threads.
"""

cimport numpy as cnp

from kcore._core.program cimport Program, loops_for, pieces
from kcore._core.scheduler cimport Job
from kcore._core.table cimport Loops, Matrix, Products, Tile

import numpy as np

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64)
cdef Py_ssize_t ENOUGH_TASKS = 64


cdef class ProductSink(Job):
    cdef Program program
    cdef const Loops* summing  # the loops for float64
    cdef Products products
    cdef cnp.ndarray widened  # a tile of float64 for each thread, if the program runs in another type
    cdef Py_ssize_t span  # the columns of one task
    cdef int n_threads

    def __init__(self, Program program, cnp.ndarray factors, double share):
        self.program, self.summing = program, loops_for(FLOAT64)
        self.n_threads = program.start_tiles(share * (1 + 0.1 * len(factors) / (program.cost_per_pair + 1)))
        self.products = Products(factors.data, NULL, len(factors), program.n_columns, program.n_rows)
        if program.dtype != FLOAT64:
            self.widened = np.empty((self.n_threads, program.tile_size * program.tile_size))

    cdef void add_tile(
        self, int thread, Py_ssize_t row, Py_ssize_t column, const Products* products, bint mirrors
    ) noexcept nogil:
        cdef Tile tile = self.program.tile_at(row, column), local
        cdef const void* values = self.program.output(thread, 0)
        cdef Matrix wide
        self.program.run_tile(thread, &tile)
        if self.widened is not None:
            wide = Matrix(self.widened.data + thread * self.widened.strides[0], tile.stride, 1, False)
            local = Tile(0, tile.n_rows, 0, tile.n_columns, tile.stride)
            self.program.loops.write_tile(values, &local, &wide)
            values = wide.values
        self.summing.multiply_tile(values, &tile, products, mirrors)


cdef class Stripes(ProductSink):
    """A task is a stripe of rows. Where those are few, it is a chunk of one, and each chunk has its own sums."""

    cdef Py_ssize_t n_chunks

    cdef object compute(self):
        cdef Py_ssize_t size = self.program.tile_size, n_stripes = pieces(self.program.n_rows, size)
        self.span = size * pieces(pieces(self.program.n_columns, size), pieces(ENOUGH_TASKS, n_stripes))
        self.n_chunks = pieces(self.program.n_columns, self.span)
        cdef cnp.ndarray sums = np.zeros((self.n_chunks, self.products.count, self.program.n_rows))
        self.products.results = sums.data
        self.run(n_stripes * self.n_chunks, self.n_threads)
        with np.errstate(all="ignore"):
            return sums[0] if self.n_chunks == 1 else sums.sum(axis=0)

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t chunk = index % self.n_chunks, row = index // self.n_chunks * self.program.tile_size
        cdef Py_ssize_t column = chunk * self.span, end = min(column + self.span, self.program.n_columns)
        cdef Products own = self.products
        own.results = <double*>own.results + chunk * own.count * own.result_length
        while column < end and not self.must_stop(thread):
            self.add_tile(thread, row, column, &own, False)
            column += self.program.tile_size


cdef class Rounds(ProductSink):
    """For a symmetric matrix, whose block (i, j) adds to the parts i and j of the result.

    Round r takes the blocks with i + j = r modulo their number, among which each part comes up once.
    """

    cdef Py_ssize_t n_parts, round

    cdef object compute(self):
        cdef Py_ssize_t size = self.program.tile_size, index
        cdef cnp.ndarray sums = np.zeros((self.products.count, self.program.n_rows))
        self.products.results = sums.data
        self.span = size * max(2, pieces(pieces(self.program.n_rows, size), 2 * ENOUGH_TASKS))
        self.n_parts = pieces(self.program.n_rows, self.span)
        for index in range(self.n_parts):
            self.round = index
            self.run(self.n_parts, self.n_threads)
        return sums

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.program.tile_size, row = index * self.span, column
        cdef Py_ssize_t first_column = (self.round + self.n_parts - index) % self.n_parts * self.span
        while row < min((index + 1) * self.span, self.program.n_rows):
            column = first_column
            while column < min(first_column + self.span, row + 1) and not self.must_stop(thread):
                self.add_tile(thread, row, column, &self.products, row != column)
                column += size
            row += size


def multiply(Program program, cnp.ndarray factors, bint symmetric):
    """The matrix times each row of `factors`, a C-contiguous array of float64, as the rows of another."""
    if symmetric:
        return Rounds(program, factors, 0.5).compute()
    return Stripes(program, factors, 1).compute()
