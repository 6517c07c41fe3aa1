# The sink that multiplies the matrix by vectors, a tile at a time, summing in float64.
#
# The tasks follow from the shape alone, and no two that run together add to the same number. So the order of every
# sum is fixed, whatever the number of threads.

cdef Py_ssize_t ENOUGH_TASKS = 64


cdef class ProductSink(Sink):
    cdef const Loops* summing  # the loops for float64
    cdef Products products
    cdef double* widened  # a tile for each thread, if the program runs in another type
    cdef Py_ssize_t span  # the columns of one task

    def __init__(self, Program program, cnp.ndarray factors):
        self.start_tiles(program, 1 + 0.1 * len(factors) / (program.cost_per_pair + 1))
        self.summing = loops_for(FLOAT64)
        self.products = Products(factors.data, NULL, len(factors), program.n_columns, program.n_rows)
        if program.dtype != FLOAT64:
            self.widened = <double*>program.allocate(self.n_threads * program.tile_size * program.tile_size * 8)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef const void* values = self.tiled.output(thread, 0)
        cdef Tile local = Tile(0, tile.n_rows, 0, tile.n_columns, tile.stride)
        cdef Products own = self.products
        cdef Matrix wide
        if self.widened != NULL:
            wide = Matrix(self.widened + thread * self.tiled.tile_size * self.tiled.tile_size, tile.stride, 1, False)
            self.tiled.loops.write_tile(values, &local, &wide)
            values = wide.values
        if not self.tiled.symmetric:  # each chunk of the columns has its own sums
            own.results = <double*>own.results + tile.column // self.span * own.count * own.result_length
        self.summing.multiply_tile(values, tile, &own, self.has_mirror(tile))


cdef class Stripes(ProductSink):
    """A task is a stripe of rows. Where those are few, it is a chunk of one."""

    cdef Py_ssize_t n_chunks

    cdef object multiply(self):
        cdef Py_ssize_t size = self.tiled.tile_size
        self.span = size * pieces(pieces(self.tiled.n_columns, size), pieces(ENOUGH_TASKS, self.n_stripes()))
        self.n_chunks = pieces(self.tiled.n_columns, self.span)
        cdef cnp.ndarray sums = np.zeros((self.n_chunks, self.products.count, self.tiled.n_rows))
        self.products.results = sums.data
        self.run(self.n_stripes() * self.n_chunks, self.n_threads)
        with np.errstate(all="ignore"):
            return sums[0] if self.n_chunks == 1 else sums.sum(axis=0)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = index // self.n_chunks * self.tiled.tile_size, left = index % self.n_chunks * self.span
        return Area(top, top + 1, left, left + self.span)


cdef class Rounds(ProductSink):
    """For a symmetric matrix, whose block (i, j) adds to the parts i and j of the result.

    Round r takes the blocks with i + j = r modulo their number, among which each part comes up once.
    """

    cdef Py_ssize_t n_parts, round

    cdef object multiply(self):
        cdef cnp.ndarray sums = np.zeros((self.products.count, self.tiled.n_rows))
        self.products.results = sums.data
        self.span = self.tiled.tile_size * max(2, pieces(self.n_stripes(), 2 * ENOUGH_TASKS))
        self.n_parts = pieces(self.tiled.n_rows, self.span)
        while self.round < self.n_parts:
            self.run(self.n_parts, self.n_threads)
            self.round += 1
        return sums

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t left = (self.round + self.n_parts - index) % self.n_parts * self.span
        return Area(index * self.span, (index + 1) * self.span, left, left + self.span)


def multiply(Program program, cnp.ndarray factors):
    """The matrix times each row of `factors`, a C-contiguous array of float64, as the rows of another."""
    return Rounds(program, factors).multiply() if program.symmetric else Stripes(program, factors).multiply()
