# Sums whose vectors run along the features of unpacked rows. Packing panels pays only if many rows share them.

cdef inline vec add_summand(Term term, vec total, vec x, vec y, vec w, vec p) noexcept nogil:
    """Add one vector of features to a sum. Here each fraction takes a division of its own."""
    if is_fraction(term):
        return total + numerator(term, x, y, w) / denominator(term, x, y, size_of(y), w, p)
    return accumulate(term, total, x, y, w, p)


cdef inline vec sums_along(
    Term term, bint paired, const Reduction* reduction, const real** x, const real** y, Py_ssize_t first,
    Py_ssize_t last,
) noexcept nogil:
    """Sum the features first..last of LANES pairs: x[0] with each y[i], or if `paired`, x[i] with y[i]."""
    cdef const real* weights = <const real*>reduction.weights
    cdef Py_ssize_t whole = last - (last - first) % LANES, k
    cdef vec totals[LANES]
    cdef vec w, p = splat(reduction.parameter), summand
    cdef real positions[LANES]
    cdef int i
    for i in range(LANES):
        totals[i], positions[i] = splat(0), i
    for k from first <= k < whole by LANES:
        w = load(weights + k) if is_weighted(term) else p
        for i in range(LANES):
            totals[i] = add_summand(term, totals[i], load(x[i if paired else 0] + k), load(y[i] + k), w, p)
    if whole < last:  # the last vector overlaps the one before
        k = last - LANES
        w = load(weights + k) if is_weighted(term) else p
        for i in range(LANES):
            summand = add_summand(term, totals[i], load(x[i if paired else 0] + k), load(y[i] + k), w, p)
            totals[i] = if_less(load(positions), splat(whole - k), totals[i], summand)
    return sum_each(totals)


cdef inline void sweep_along(
    Term term, bint paired, const Reduction* reduction, const real** x, Py_ssize_t n_rows, const real** y, real* out,
    Py_ssize_t stride,
) noexcept nogil:
    """Up to FEW_ROWS rows against LANES others, a block at a time, with Kahan's compensation between the blocks."""
    cdef Py_ssize_t d = reduction.n_features, step = FEATURE_BLOCK * LANES, first, row
    cdef vec lost[FEW_ROWS]
    cdef vec before, added, total
    for row in range(n_rows):
        lost[row] = splat(0)
    for first from 0 <= first < d by step:
        for row in range(n_rows):
            total = sums_along(term, paired, reduction, x + row, y, first, min(first + step, d))
            if first > 0:
                before, added = load(out + row * stride), total + lost[row]
                total = before + added
                lost[row] = if_less(vabs(total), splat(INFINITY), added - (total - before), splat(0))
            store(out + row * stride, total)


cdef inline void thin_tile(Term term, const Reduction* reduction, const Tile* tile, real* out) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, top, count, column, i
    cdef const real* columns = <const real*>reduction.y.values + tile.column * d
    cdef const real* x[FEW_ROWS]
    cdef const real* y[LANES]
    for top from 0 <= top < tile.n_rows by FEW_ROWS:
        count = min(<Py_ssize_t>FEW_ROWS, tile.n_rows - top)
        for i in range(count):
            x[i] = <const real*>reduction.x.values + (tile.row + top + i) * d
        for column from 0 <= column < tile.n_columns by LANES:
            for i in range(LANES):
                y[i] = columns + min(column + i, tile.n_columns - 1) * d
            sweep_along(term, False, reduction, x, count, y, out + top * tile.stride + column, tile.stride)
        for i in range(top, top + count):  # the padding must be as finite as the values are
            for column in range(tile.n_columns, tile.stride):
                out[i * tile.stride + column] = out[i * tile.stride]


cdef inline void thin_pairs(
    Term term, const Reduction* reduction, const int64_t* rows, const int64_t* columns, Py_ssize_t count, real* out
) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, start, i
    cdef const real* x[LANES]
    cdef const real* y[LANES]
    for start from 0 <= start < count by LANES:
        for i in range(LANES):
            x[i] = <const real*>reduction.x.values + rows[min(start + i, count - 1)] * d
            y[i] = <const real*>reduction.y.values + columns[min(start + i, count - 1)] * d
        sweep_along(term, True, reduction, x, 1, y, out + start, 0)
