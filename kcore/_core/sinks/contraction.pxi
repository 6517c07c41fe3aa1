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


cdef class Contraction(Sink):
    """Each stripe of rows has its own totals, so the sums don't depend on the number of threads."""

    cdef const int64_t* leaves
    cdef double* totals
    cdef Py_ssize_t n_sums, n_totals

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef double* totals = self.totals + index * self.n_totals
        cdef double copies = 2 if self.has_mirror(tile) else 1
        cdef const Reduction* leaf
        cdef const void* values
        cdef Py_ssize_t output
        for output in range(self.n_sums):
            values = self.tiled.output(thread, output)
            if self.leaves[output] >= 0:
                leaf = &self.tiled.code[self.leaves[output]].reduction
                self.tiled.loops.split_tile(leaf, tile, values, copies, totals)
                totals += leaf.n_features
                continue
            if self.tiled.loops.real_size == sizeof(double):
                totals[0] += copies * tile_sum(<double*>values, tile)
            else:
                totals[0] += copies * tile_sum(<long double*>values, tile)
            totals += 1


def add_up(Program program, list leaves):
    """The sums of the first outputs of a program in float64 or wider, end to end.

    For each of them, `leaves` has -1 or the step of a leaf. With a leaf, the output has one sum for each feature: that
    of its products with the feature's share of the leaf.
    """
    cdef Contraction sink = Contraction()
    sink.start_tiles(program, 1)
    sink.leaves, sink.n_sums = <int64_t*>program.keep(np.array(leaves, INT64), INT64), len(leaves)
    sink.n_totals = sum([1 if step < 0 else program.code[<Py_ssize_t>step].reduction.n_features for step in leaves])
    cdef cnp.ndarray totals = np.zeros((sink.n_stripes(), sink.n_totals))
    sink.totals = <double*>totals.data
    sink.run(len(totals), sink.n_threads)
    return totals.sum(axis=0)
