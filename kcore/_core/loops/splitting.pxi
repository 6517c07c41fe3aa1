# Each feature's summand of a sum, added up over the pairs. Here the vectors run along the features of the rows.

cdef enum:
    SPLIT_ROWS = 4  # rows that share each load of Y


cdef inline vec split_rows(
    Term term, int n_rows, const Reduction* reduction, const Tile* tile, const real* factors, Py_ssize_t row,
    Py_ssize_t first,
) noexcept nogil:
    """The sums over a few rows of the tile, for LANES features from the `first` on."""
    cdef Py_ssize_t d = reduction.n_features, column
    cdef const real* y = <const real*>reduction.y.values + tile.column * d + first
    cdef vec w = load(<const real*>reduction.weights + first), p = splat(reduction.parameter), summand, across
    cdef vec down[SPLIT_ROWS]
    cdef vec sums[SPLIT_ROWS]
    cdef int r
    for r in range(n_rows):
        down[r], sums[r] = load(<const real*>reduction.x.values + (tile.row + row + r) * d + first), splat(0)
    for column in range(tile.n_columns):
        across = load(y + column * d)
        for r in range(n_rows):
            summand = add_summand(term, splat(0), down[r], across, w, p)
            sums[r] += splat(factors[(row + r) * tile.stride + column]) * summand
    for r in range(1, n_rows):
        sums[0] += sums[r]
    return sums[0]


cdef inline void split_features(
    Term term, const Reduction* reduction, const Tile* tile, const real* factors, double scale, double* totals
) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, whole = tile.n_rows - tile.n_rows % SPLIT_ROWS, start, first, row, k
    cdef real lanes[LANES]
    cdef vec total
    for start from 0 <= start < d by LANES:
        first, total = min(start, d - LANES), splat(0)  # the last vector overlaps the one before
        for row from 0 <= row < whole by SPLIT_ROWS:
            total += split_rows(term, SPLIT_ROWS, reduction, tile, factors, row, first)
        for row in range(whole, tile.n_rows):
            total += split_rows(term, 1, reduction, tile, factors, row, first)
        store(lanes, total)
        for k in range(start, first + LANES):
            totals[k] += scale * lanes[k - first]
