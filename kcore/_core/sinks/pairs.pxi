# The sink that evaluates a list of pairs.

cdef class PairSink(Job):
    """Evaluates a list of pairs."""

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

    cdef int run_on(self, Program program, object rows, object columns, cnp.ndarray out) except -1:
        cdef double cost = program.cost_per_pair + 2 * program.cost_per_point
        cdef int n_threads = program.threads(len(rows) * cost)
        program.start_pairs(n_threads)
        self.program, self.count, self.out = program, len(rows), as_matrix(out)
        self.rows = <int64_t*>program.keep(rows, INT64)
        self.columns = <int64_t*>program.keep(columns, INT64)
        self.batch = PAIR_BATCH if cost < 1000 else TILE_UNIT
        return self.run(pieces(self.count, self.batch), n_threads)


cdef class FeatureSink(PairSink):
    """Writes one value per pair and feature. The program's first output must be a leaf that is left to the sink."""

    cdef const Instruction* leaf

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.batch, count = min(self.batch, self.count - first)
        self.program.run_pairs(thread, self.rows + first, self.columns + first, count, -1, NULL)
        self.program.loops.list_features(
            &self.leaf.reduction, self.rows + first, self.columns + first, count, self.program.scratch(thread),
            self.program.output(thread, 0), <double*>self.out.values + first * self.out.row_stride,
        )


def write_pairs(Program program, rows, columns, cnp.ndarray out) -> bool:
    """out[k, p] = output k at (rows[p], columns[p]). Returns whether all values are finite."""
    cdef PairSink sink = PairSink()
    sink.run_on(program, rows, columns, out)
    return not sink.overflowed


def write_features(Program program, Py_ssize_t leaf, rows, columns, cnp.ndarray out) -> bool:
    """Like `write_pairs`, but out[p, k] is the leaf's value for feature k. `out` is contiguous, in float64."""
    cdef FeatureSink sink = FeatureSink()
    sink.leaf = program.code + leaf
    sink.run_on(program, rows, columns, out)
    return bool(np.isfinite(out).all())
