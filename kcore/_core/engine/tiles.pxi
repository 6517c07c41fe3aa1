# The one loop over tiles. A sink says which tiles each task takes, and what to do with one.

cdef struct Area:
    Py_ssize_t top, bottom, left, right


cdef class TileSink(Job):
    """If the matrix is symmetric, a sink gets only the tiles on and below the diagonal."""

    cdef Program tiled
    cdef Py_ssize_t height  # of its tiles: at most their width, and a multiple of TILE_UNIT
    cdef int n_threads
    cdef bint overflowed

    cdef int start_tiles(self, Program program, double work) except -1:
        """`work` is this sink's total time for a tile, divided by the time that computing the tile takes."""
        self.tiled, self.n_threads = program, program.start_tiles(work / 2 if program.symmetric else work)
        self.height = program.tile_size
        return 0

    cdef Py_ssize_t n_stripes(self) noexcept nogil:
        return pieces(self.tiled.n_rows, self.height)

    cdef bint has_mirror(self, const Tile* tile) noexcept nogil:
        """Whether the tile stands for its transpose too."""
        return self.tiled.symmetric and tile.row != tile.column

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Area area = self.area(index)
        cdef Py_ssize_t row, column, height, left_of_diagonal
        for row from area.top <= row < min(area.bottom, self.tiled.n_rows) by self.height:
            height = min(self.height, self.tiled.n_rows - row)
            left_of_diagonal = min(area.right, row if self.tiled.symmetric else self.tiled.n_columns)
            for column from area.left <= column < left_of_diagonal by self.tiled.tile_size:
                if self.must_stop(thread):
                    return
                self.visit(index, thread, row, height, column, min(self.tiled.tile_size, left_of_diagonal - column))
            if self.tiled.symmetric and area.left <= row < area.right:
                self.visit(index, thread, row, height, row, height)
        self.finish(thread)

    cdef void visit(
        self, Py_ssize_t index, int thread, Py_ssize_t row, Py_ssize_t height, Py_ssize_t column, Py_ssize_t width
    ) noexcept nogil:
        cdef Tile tile = Tile(row, height, column, width, round_up(width, self.tiled.loops.panel_width))
        self.compute(index, thread, &tile)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        """By default a task is a stripe of rows. The last goes first, since in a symmetric matrix it is the longest."""
        cdef Py_ssize_t top = (self.n_tasks - 1 - index) * self.height
        return Area(top, top + 1, 0, self.tiled.n_columns)

    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        self.tiled.run_tile(thread, tile)
        self.take(index, thread, tile)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        """Use one tile's values, which are in `tiled.output(thread, ...)`."""

    cdef void finish(self, int thread) noexcept nogil:
        """Called after a task's last tile."""
