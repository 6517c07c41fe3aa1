# The sink that multiplies the matrix by vectors, a tile at a time, summing in float64.
#
# The tasks follow from the shape alone, and no two that run together add to the same number. So the order of every
# sum is fixed, whatever the number of threads.

cdef Py_ssize_t ENOUGH_TASKS = 64
cdef Py_ssize_t MANY_VECTORS = 7


cdef class ProductSink(TileSink):
    cdef const Loops* summing  # the loops for float64
    cdef Products products
    cdef Py_ssize_t n_panels, panel_width  # of the vectors and of the sums. With few vectors, each is its own panel.
    cdef double* widened  # a tile for each thread, if the program runs in another type
    cdef Py_ssize_t span  # the columns of one task

    def __init__(self, Program program, cnp.ndarray factor):
        cdef Py_ssize_t count = factor.shape[1], width
        self.start_tiles(program, 1 + 0.1 * count / (program.cost_per_pair + 1))
        self.summing = loops_for(FLOAT64)
        width = self.panel_width = self.summing.panel_width if count >= MANY_VECTORS else 1
        self.n_panels = pieces(count, width)
        cdef cnp.ndarray panels = self.zeros(1, program.n_columns)
        for first in range(0, count, width):
            panels[0, first // width, :, : count - first] = factor[:, first : first + width]
        program.arrays.append(panels)
        self.products = Products(panels.data, NULL, count, program.n_columns, program.n_rows)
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
            own.results = (
                <double*>own.results + tile.column // self.span * self.n_panels * self.panel_width * own.result_length
            )
        if self.panel_width > 1:
            self.summing.multiply_tile_by_panels(values, tile, &own, self.has_mirror(tile))
        else:
            self.summing.multiply_tile(values, tile, &own, self.has_mirror(tile))

    cdef cnp.ndarray zeros(self, Py_ssize_t n_copies, Py_ssize_t length):
        """Panels that start on a cache line."""
        cdef Py_ssize_t size = n_copies * self.n_panels * length * self.panel_width
        cdef cnp.ndarray room = np.zeros(size + CACHE_LINE // 8)
        cdef Py_ssize_t start = (aligned(room) - room.data) // 8
        return room[start : start + size].reshape(n_copies, self.n_panels, length, self.panel_width)

    cdef object unpacked(self, cnp.ndarray sums):
        with np.errstate(all="ignore"):
            panels = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        return panels.transpose(1, 0, 2).reshape(self.tiled.n_rows, -1)[:, : self.products.count]


cdef class Stripes(ProductSink):
    """A task is a stripe of rows, or a chunk of a stripe if there are few stripes."""

    cdef Py_ssize_t n_chunks

    cdef object multiply(self):
        cdef Py_ssize_t size = self.tiled.tile_size
        self.span = size * pieces(pieces(self.tiled.n_columns, size), pieces(ENOUGH_TASKS, self.n_stripes()))
        self.n_chunks = pieces(self.tiled.n_columns, self.span)
        cdef cnp.ndarray sums = self.zeros(self.n_chunks, self.tiled.n_rows)
        self.products.results = sums.data
        self.run(self.n_stripes() * self.n_chunks, self.n_threads)
        return self.unpacked(sums)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = index // self.n_chunks * self.tiled.tile_size, left = index % self.n_chunks * self.span
        return Area(top, top + 1, left, left + self.span)


cdef class Rounds(ProductSink):
    """For a symmetric matrix, whose block (i, j) adds to the parts i and j of the result.

    Round r takes the blocks with i + j = r modulo the number of parts, so no two of its blocks add to the same part.
    """

    cdef Py_ssize_t n_parts, round

    cdef object multiply(self):
        cdef cnp.ndarray sums = self.zeros(1, self.tiled.n_rows)
        self.products.results = sums.data
        self.span = self.tiled.tile_size * max(2, pieces(self.n_stripes(), 2 * ENOUGH_TASKS))
        self.n_parts = pieces(self.tiled.n_rows, self.span)
        while self.round < self.n_parts:
            self.run(self.n_parts, self.n_threads)
            self.round += 1
        return self.unpacked(sums)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t left = (self.round + self.n_parts - index) % self.n_parts * self.span
        return Area(index * self.span, (index + 1) * self.span, left, left + self.span)


def multiply(Program program, cnp.ndarray factor):
    """The kernel matrix times `factor`, a matrix of float64."""
    return Rounds(program, factor).multiply() if program.symmetric else Stripes(program, factor).multiply()
