# The one loop over tiles. A sink says which tiles each task takes, and what to do with one.

cdef struct Area:
    Py_ssize_t top, bottom, left, right


cdef class Sink(Job):
    """Of a symmetric matrix, a sink gets only the tiles on and below the diagonal."""

    cdef Program tiled
    cdef int n_threads
    cdef bint overflowed

    cdef int start_tiles(self, Program program, double work) except -1:
        """`work` is the time of a tile in this sink, over that of computing it."""
        self.tiled, self.n_threads = program, program.start_tiles(work / 2 if program.symmetric else work)
        return 0

    cdef Py_ssize_t n_stripes(self) noexcept nogil:
        return pieces(self.tiled.n_rows, self.tiled.tile_size)

    cdef bint has_mirror(self, const Tile* tile) noexcept nogil:
        """Whether the tile stands for its transpose too."""
        return self.tiled.symmetric and tile.row != tile.column

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Area area = self.area(index)
        cdef Py_ssize_t size = self.tiled.tile_size, row, column, right
        cdef Tile tile
        for row from area.top <= row < min(area.bottom, self.tiled.n_rows) by size:
            right = min(area.right, row + 1 if self.tiled.symmetric else self.tiled.n_columns)
            for column from area.left <= column < right by size:
                if self.must_stop(thread):
                    return
                tile = self.tiled.tile_at(row, column)
                self.compute(index, thread, &tile)
        self.finish(thread)

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        """By default a task is a stripe of rows. The last goes first, since in a symmetric matrix it is the longest."""
        cdef Py_ssize_t top = (self.n_tasks - 1 - index) * self.tiled.tile_size
        return Area(top, top + 1, 0, self.tiled.n_columns)

    cdef void compute(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        self.tiled.run_tile(thread, tile)
        self.take(index, thread, tile)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        """The tile's values are in `tiled.output(thread, ...)`."""

    cdef void finish(self, int thread) noexcept nogil:
        """The task has had its last tile."""
