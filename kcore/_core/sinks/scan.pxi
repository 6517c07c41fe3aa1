# The sparse sink that looks at every pair, a tile at a time.

cdef struct Entry:
    int64_t row, column
    double value


cdef class Scan(RowSink):
    """Counting remembers up to `memory` entries. If that is all of them, filling computes nothing again.

    The tiles run `tiled`, which is either the whole program or its only leaf, step `reused_step`. In the second case,
    the rest of the program runs only on the pairs in the support: those where the leaf is at most `limit` for a ball,
    or above `limit` for a box.
    """

    cdef double limit
    cdef bint is_box
    cdef Entry* remembered
    cdef Py_ssize_t n_remembered, memory
    cdef Py_ssize_t* mirrored_counts

    def __init__(
        self, Program program, dtype, double threshold, Py_ssize_t memory, Program tiled, double limit, bint is_box,
        Py_ssize_t reused_step,
    ):
        self.start_tiles(tiled, 1)
        self.start(program, dtype, threshold, self.n_threads)
        self.limit, self.is_box, self.reused_step = limit, is_box, reused_step
        if tiled is not program:
            program.start_pairs(self.n_threads)
        self.memory = min(memory, program.n_rows * program.n_columns)
        self.remembered = <Entry*>program.allocate(self.memory * sizeof(Entry))

    def count(self, bint exactly):
        cdef cnp.ndarray mirrored = np.zeros(self.program.n_rows, np.intp)
        self.mirrored_counts = <Py_ssize_t*>mirrored.data
        return RowSink.count(self, True) + mirrored

    def fill(self, cnp.ndarray cursors, cnp.ndarray data, cnp.ndarray indices) -> bool:
        cdef cnp.ndarray starts = cursors.copy()
        finite = RowSink.fill(self, cursors, data, indices)
        if self.tiled.symmetric:
            with nogil:
                self.mirror(<int64_t*>starts.data)
            self.raise_if_failed()
        return finite

    cdef int search(self) except -1:
        cdef Batch* batch = self.batches
        cdef Entry* entry
        cdef Py_ssize_t start, pair
        if self.mode == COUNT or self.n_remembered > self.memory:
            return self.run(self.n_stripes(), self.n_threads)
        with nogil:
            for start from 0 <= start < self.n_remembered by PAIR_BATCH:
                batch.count = min(PAIR_BATCH, self.n_remembered - start)
                for pair in range(batch.count):
                    entry = self.remembered + start + pair
                    batch.rows[pair], batch.columns[pair], batch.values[pair] = entry.row, entry.column, entry.value
                RowSink.consume(self, batch)
        return 0

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef bint is_final = self.tiled is self.program
        cdef double high = self.threshold if is_final else self.limit, low = -high if is_final else -1
        cdef uint64_t masks[MAX_TILE >> 6]
        cdef const char* values
        cdef Py_ssize_t row, count
        for row in range(tile.n_rows):
            values = <char*>self.tiled.output(thread, 0) + row * tile.stride * self.tiled.loops.real_size
            count = row + 1 if self.tiled.symmetric and tile.row == tile.column else tile.n_columns
            if self.tiled.loops.mark(values, count, low, high, is_final or self.is_box, masks):
                self.push_marked(thread, tile.row + row, NULL, tile.column, masks, count, values)

    cdef void finish(self, int thread) noexcept nogil:
        self.flush(thread)

    cdef const void* evaluate(self, int thread, const Batch* batch) noexcept nogil:
        if self.tiled is self.program:
            return batch.known_values
        return RowSink.evaluate(self, thread, batch)

    cdef void consume(self, const Batch* batch) noexcept nogil:
        cdef Py_ssize_t first, pair
        RowSink.consume(self, batch)
        if self.mode != COUNT:
            return
        first = counter_add(&self.n_remembered, batch.count)
        for pair in range(min(batch.count, self.memory - first)):
            self.remembered[first + pair] = Entry(batch.rows[pair], batch.columns[pair], batch.values[pair])
        if self.tiled.symmetric:
            for pair in range(batch.count):
                if batch.columns[pair] != batch.rows[pair] and not fabs(batch.values[pair]) <= self.threshold:
                    counter_add(self.mirrored_counts + batch.columns[pair], 1)

    cdef void mirror(self, const int64_t* starts) noexcept nogil:
        """Append each entry left of the diagonal to its column's row. Going down the rows keeps those sorted."""
        cdef int64_t row, column, entry, place
        for row in range(self.program.n_rows):
            if self.must_stop(0):
                return
            for entry in range(starts[row], self.cursors[row]):
                column = (<int64_t*>self.indices)[entry] if self.has_wide_indices else (<int32_t*>self.indices)[entry]
                if column != row:
                    place = self.cursors[column]
                    self.cursors[column] += 1
                    if self.has_wide_indices:
                        (<int64_t*>self.indices)[place] = row
                    else:
                        (<int32_t*>self.indices)[place] = <int32_t>row
                    if self.is_single:
                        (<float*>self.data)[place] = (<float*>self.data)[entry]
                    else:
                        (<double*>self.data)[place] = (<double*>self.data)[entry]
