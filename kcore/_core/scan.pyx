"""The sparse sink that looks at every pair, a tile at a time."""

from libc.stdint cimport int64_t, uint64_t

from kcore._core.program cimport Program, pieces
from kcore._core.rows cimport BOUND, COUNT, FILL, Batch, RowSink
from kcore._core.table cimport MAX_TILE, Tile

cdef extern from "parallel.h" nogil:
    Py_ssize_t counter_add(Py_ssize_t*, Py_ssize_t)

cdef struct Entry:
    int64_t row, column
    double value


cdef class Scan(RowSink):
    """Counting remembers up to `memory` entries. If that is all of them, filling computes nothing again."""

    cdef Entry* remembered
    cdef Py_ssize_t n_remembered, memory

    def __init__(self, Program program, dtype, double threshold, Py_ssize_t memory):
        self.start(program, dtype, threshold, program.start_tiles(1))
        self.memory = min(memory, program.n_rows * program.n_columns)
        self.remembered = <Entry*>program.allocate(self.memory * sizeof(Entry))

    cdef int search(self) except -1:
        cdef Batch* batch = self.batches
        cdef Entry* entry
        cdef Py_ssize_t start, pair
        if self.mode == BOUND:
            self.mode = COUNT
        if self.mode != FILL or self.n_remembered > self.memory:
            return self.run(pieces(self.program.n_rows, self.program.tile_size), self.n_threads)
        with nogil:
            for start in range(0, self.n_remembered, 64):
                batch.count = min(64, self.n_remembered - start)
                for pair in range(batch.count):
                    entry = self.remembered + start + pair
                    batch.rows[pair], batch.columns[pair], batch.values[pair] = entry.row, entry.column, entry.value
                self.consume(batch)
        return 0

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.program.tile_size, column, row
        cdef uint64_t masks[MAX_TILE >> 6]
        cdef const char* values
        cdef Tile tile
        for column from 0 <= column < self.program.n_columns by size:
            if self.must_stop(thread):
                return
            tile = self.program.tile_at(index * size, column)
            self.program.run_tile(thread, &tile)
            for row in range(tile.n_rows):
                values = <char*>self.program.output(thread, 0) + row * tile.stride * self.program.loops.real_size
                if self.program.loops.mark(values, tile.n_columns, -self.threshold, self.threshold, True, masks):
                    self.push_marked(thread, tile.row + row, NULL, column, masks, tile.n_columns, values)
        self.flush(thread)

    cdef void flush(self, int thread) noexcept nogil:
        """The values are final already."""
        cdef Batch* batch = self.batches + thread
        cdef Py_ssize_t first, pair
        self.round_values(batch, batch.known)
        self.consume(batch)
        if self.mode == COUNT:
            first = counter_add(&self.n_remembered, batch.count)
            for pair in range(min(batch.count, self.memory - first)):
                self.remembered[first + pair] = Entry(batch.rows[pair], batch.columns[pair], batch.values[pair])
        batch.count = 0
