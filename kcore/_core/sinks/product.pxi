cdef Py_ssize_t ENOUGH_TASKS = 64
cdef Py_ssize_t MANY_VECTORS = 7


cdef class BlockSink(TileSink):
    """The tasks follow from the shape alone, and no two that run together write to the same place.

    So the order of every sum is fixed, whatever the number of threads.
    """

    cdef Py_ssize_t span  # the columns of one task
    cdef Py_ssize_t n_chunks, round

    cdef Py_ssize_t split_stripes(self) noexcept:
        """Make each task a stripe of rows, or a chunk of one if there are few stripes. Returns the number of tasks."""
        cdef Py_ssize_t size = self.tiled.tile_size
        self.span = size * pieces(pieces(self.tiled.n_columns, size), pieces(ENOUGH_TASKS, self.n_stripes()))
        self.n_chunks = pieces(self.tiled.n_columns, self.span)
        return self.n_stripes() * self.n_chunks

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t top = (self.n_stripes() - 1 - index // self.n_chunks) * self.height
        return Area(top, top + 1, index % self.n_chunks * self.span, (index % self.n_chunks + 1) * self.span)

    cdef int run_rounds(self, Py_ssize_t first_round) except -1:
        """For a symmetric matrix, whose block (i, j) writes to the parts i and j of the result.

        Round r takes the blocks with i + j = r modulo the number of parts, so no two of them write to the same part.
        """
        self.span = self.tiled.tile_size * max(2, pieces(self.n_stripes(), 2 * ENOUGH_TASKS))
        self.n_chunks, self.round = pieces(self.tiled.n_rows, self.span), first_round
        while self.round < self.n_chunks:
            self.run(self.n_chunks, self.n_threads)
            self.round += 1
        return 0

    cdef Area block(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        return Area(i * self.span, (i + 1) * self.span, j * self.span, (j + 1) * self.span)


cdef class ProductSink(BlockSink):
    """Multiplies the matrix by vectors, a tile at a time, summing in float64."""

    cdef const Loops* summing  # the loops for float64
    cdef Products products
    cdef Py_ssize_t n_panels, panel_width  # of the vectors and of the sums. With few vectors, each is its own panel.
    cdef double* widened  # a tile for each thread, if the program runs in another type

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

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        if self.tiled.symmetric:
            return self.block(index, (self.round + self.n_chunks - index) % self.n_chunks)
        return BlockSink.area(self, index)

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


def multiply(Program program, cnp.ndarray factor):
    """The kernel matrix times `factor`, a matrix of float64."""
    cdef ProductSink sink = ProductSink(program, factor)
    cdef Py_ssize_t n_tasks = sink.split_stripes()
    cdef cnp.ndarray sums = sink.zeros(1 if program.symmetric else sink.n_chunks, program.n_rows)
    sink.products.results = sums.data
    if program.symmetric:
        sink.run_rounds(0)
    else:
        sink.run(n_tasks, sink.n_threads)
    with np.errstate(all="ignore"):
        panels = sums[0] if len(sums) == 1 else sums.sum(axis=0)
    return panels.transpose(1, 0, 2).reshape(program.n_rows, -1)[:, : factor.shape[1]]
