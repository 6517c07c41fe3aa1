# The sink that keeps each row's smallest values. No two tasks that run together offer to the same shortlist.

cdef inline Py_ssize_t scattered(Py_ssize_t index, Py_ssize_t total) noexcept nogil:
    """A permutation of range(total) that jumps about.

    If sorted rows were visited in order, each would displace the one before it from the shortlist.
    """
    cdef uint64_t mask = 0, place = index
    while mask < <uint64_t>total - 1:
        mask = 2 * mask + 1
    while True:
        place = place * 0x9E3779B97F4A7C15ULL & mask
        place ^= place >> 1
        if place < <uint64_t>total:
            return place


cdef class NearestSink(BlockSink):
    """Keeps each row's smallest values. In a symmetric matrix, round -1 takes the blocks on the diagonal first."""

    cdef Offers offers
    cdef Py_ssize_t n_partitions, n_lists

    cdef Area area(self, Py_ssize_t index) noexcept nogil:
        if self.round < 0:
            return self.block(index, index)
        cdef Py_ssize_t other = (scattered(self.round, self.n_chunks) + self.n_chunks - index) % self.n_chunks
        return self.block(index, other) if other < index else Area(0, 0, 0, 0)

    cdef void take(self, Py_ssize_t index, int thread, const Tile* tile) noexcept nogil:
        cdef Offers offers = self.offers
        cdef Py_ssize_t first = index % self.n_partitions * self.n_lists
        offers.lists.keys += first * offers.lists.length
        offers.lists.indices += first * offers.lists.length
        offers.lists.worst += first
        if self.tiled.symmetric:
            offers.to_columns = self.has_mirror(tile)
        if self.tiled.n_instructions == 1 and self.tiled.code.reduction.center != NULL:
            offers.expanded = &self.tiled.code.reduction
        else:
            offers.slack = 1e-15  # for the rounding of a long double
        self.tiled.loops.offer_tile(self.tiled.output(thread, 0), tile, &offers)


cdef class NearestByStripes(NearestSink):
    """A task is a stripe of the query points against one partition of the others. Each partition has its own lists."""

    cdef void task(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t size = self.height, n_own = self.tiled.n_rows, n_others = self.tiled.n_columns, turn, other
        cdef Py_ssize_t own = index // self.n_partitions * size
        if self.offers.to_columns:
            n_own, n_others = n_others, n_own
        for turn from index % self.n_partitions <= turn < pieces(n_others, size) by self.n_partitions:
            if self.must_stop(thread):
                return
            other = scattered(turn, pieces(n_others, size)) * size
            if self.offers.to_columns:
                self.visit(index, thread, other, min(size, n_others - other), own, min(size, n_own - own))
            else:
                self.visit(index, thread, own, min(size, n_own - own), other, min(size, n_others - other))


def offer_all(
    Program program, cnp.ndarray keys, cnp.ndarray indices, cnp.ndarray worst, Py_ssize_t top, Py_ssize_t left,
    bint is_transposed, bint skips_own, cnp.ndarray limits, double slack,
) -> bool:
    """Offer each row's values to its list (if `is_transposed`, each column's), and return whether any is NaN.

    `keys` and `indices` have the shape (partitions, points, length), and `worst` has the shape (partitions, points).
    If the program is one leaf that comes from dot products, its relative error must be below `slack`. With `limits`,
    point i takes only indices below limits[i]. A symmetric program takes one partition, and no limits.
    """
    cdef NearestSink sink = NearestSink() if program.symmetric else NearestByStripes()
    cdef Shortlists lists = Shortlists(<double*>keys.data, <int64_t*>indices.data, <double*>worst.data, keys.shape[2])
    cdef const int64_t* bounds = NULL if limits is None else <int64_t*>program.keep(limits, INT64)
    sink.start_tiles(program, 1)
    sink.offers = Offers(
        lists, not is_transposed, is_transposed, top, left, skips_own, bounds, NULL, slack, &sink.overflowed
    )
    sink.n_partitions, sink.n_lists = keys.shape[0], keys.shape[1]
    if program.symmetric:
        sink.run_rounds(-1)
    else:
        n_stripes = pieces(program.n_columns if is_transposed else program.n_rows, sink.height)
        sink.run(n_stripes * sink.n_partitions, sink.n_threads)
    return sink.overflowed
