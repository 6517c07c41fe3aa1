# The sink that adds up each output over all pairs.

ctypedef fused wide_real:
    double
    long double


cdef double tile_sum(const wide_real* values, const Tile* tile) noexcept nogil:
    cdef double partial[8]
    cdef Py_ssize_t _, start, column, whole = tile.n_columns // 8 * 8
    memset(partial, 0, sizeof(partial))
    for _ in range(tile.n_rows):
        for start in range(0, whole, 8):
            for column in range(8):
                partial[column] += <double>values[start + column]
        for column in range(whole, tile.n_columns):
            partial[column - whole] += <double>values[column]
        values += tile.stride
    for column in range(1, 8):
        partial[0] += partial[column]
    return partial[0]


cdef class Contraction(BlockSink):
    """Adds up each output over all pairs. Each task has its own totals."""

    cdef const int64_t* leaves
    cdef double* totals
    cdef double* by_row  # the sums of the leaves that are left to the sink, by chunk, leaf, row of X and feature
    cdef Py_ssize_t n_sums, n_totals, n_by_row

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef double* totals = self.totals + index * self.n_totals
        cdef double* by_row = self.by_row + index % self.n_chunks * self.n_by_row
        cdef double copies = 2 if self.has_mirror(tile) else 1
        cdef const Instruction* leaf
        cdef void* values
        cdef Py_ssize_t output
        for output in range(self.n_sums):
            values = self.tiled.output(thread, output)
            if self.leaves[output] < 0:
                if self.tiled.loops.real_size == sizeof(double):
                    totals[0] += copies * tile_sum(<double*>values, tile)
                else:
                    totals[0] += copies * tile_sum(<long double*>values, tile)
                totals += 1
                continue
            leaf = self.tiled.code + self.leaves[output]
            if is_left_to_sink(leaf):
                own = self.tiled.register_at(thread, leaf.result)
                self.tiled.loops.add_by_row(&leaf.reduction, tile, self.tiled.scratch(thread), own, values, by_row)
                by_row += self.tiled.n_rows * leaf.reduction.bytecode.n_features
            else:
                self.tiled.loops.split_tile(&leaf.reduction, tile, values, copies, totals)
                totals += leaf.reduction.n_features


def add_up(Program program, list leaves) -> tuple:
    """Sum the first outputs of a program, in float64 or wider, over all pairs. Returns the totals and the row sums.

    For each of these outputs, `leaves` has -1 or the step of a leaf. With -1, the output has one total. With a leaf, it
    has one total per feature: the sum of the output times that feature's summand in the leaf. If the leaf is left to
    the sink, each row of X has such sums of its own, and the program must not be symmetric. In both results, the
    outputs' sums are concatenated.
    """
    cdef Contraction sink = Contraction()
    cdef Py_ssize_t step
    sink.start_tiles(program, 1)
    sink.leaves, sink.n_sums = <int64_t*>program.keep(np.array(leaves, INT64), INT64), len(leaves)
    for step in leaves:
        if step >= 0 and is_left_to_sink(program.code + step):
            sink.n_by_row += program.n_rows * program.code[step].reduction.bytecode.n_features
        else:
            sink.n_totals += 1 if step < 0 else program.code[step].reduction.n_features
    cdef cnp.ndarray totals = np.zeros((sink.split_stripes(), sink.n_totals))
    cdef cnp.ndarray by_row = np.zeros((sink.n_chunks, sink.n_by_row))
    sink.totals, sink.by_row = <double*>totals.data, <double*>by_row.data
    sink.run(len(totals), sink.n_threads)
    return totals.sum(axis=0), by_row.sum(axis=0)
