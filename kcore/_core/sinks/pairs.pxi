# The sink that evaluates a list of pairs.

cdef class PairSink(Job):
    cdef Program program
    cdef const int64_t* rows
    cdef const int64_t* columns
    cdef Py_ssize_t count, batch
    cdef Matrix out
    cdef bint overflowed

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.batch, count = min(self.batch, self.count - first), output
        cdef Tile tile
        self.program.run_pairs(thread, self.rows + first, self.columns + first, count, -1, NULL)
        for output in range(self.program.n_outputs):
            tile = Tile(output, 1, first, count, count)
            if not self.program.loops.write_tile(self.program.output(thread, output), &tile, &self.out):
                self.overflowed = True


def write_pairs(Program program, rows, columns, cnp.ndarray out) -> bool:
    """out[k, p] = output k at (rows[p], columns[p]). Returns whether all values are finite."""
    cdef PairSink sink = PairSink()
    cdef double cost = program.cost_per_pair + 2 * program.cost_per_point
    cdef int n_threads = program.threads(len(rows) * cost)
    program.start_pairs(n_threads)
    sink.program, sink.count, sink.out = program, len(rows), as_matrix(out)
    sink.rows = <int64_t*>program.keep(rows, INT64)
    sink.columns = <int64_t*>program.keep(columns, INT64)
    sink.batch = PAIR_BATCH if cost < 1000 else TILE_UNIT
    sink.run(pieces(sink.count, sink.batch), n_threads)
    return not sink.overflowed
