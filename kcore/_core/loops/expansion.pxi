# Distances as |x|^2 + |y|^2 - 2 x.y. That cancels for close points, which are done again from differences.

cdef real squared_distance(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, whole = d - d % LANES, block, k
    cdef const real* x = <const real*>reduction.x.values + row * d
    cdef const real* y = <const real*>reduction.y.values + column * d
    cdef const real* weights = <const real*>reduction.weights
    cdef bint scaled = reduction.term == Term.SCALED
    cdef vec gaps, partial, total = splat(0)
    cdef real gap, rest = 0
    for block from 0 <= block < whole by FEATURE_BLOCK * LANES // 2:
        partial = splat(0)
        for k from block <= k < min(block + FEATURE_BLOCK * LANES // 2, whole) by LANES:
            gaps = load(x + k) - load(y + k)
            if scaled:
                gaps = gaps * load(weights + k)
            partial += gaps * gaps
        total += partial
    for k in range(whole, d):
        gap = (x[k] - y[k]) * (weights[k] if scaled else 1)
        rest += gap * gap
    return sum_lanes(total) + rest


cdef void finish_expansion(
    const Reduction* reduction, const Tile* tile, const real* x_norms, const real* y_norms, real* out
) noexcept nogil:
    """Turn a tile of dot products into distances."""
    cdef Py_ssize_t row, start, column, stride = tile.stride
    # The floor covers norms so small that their own rounding is no longer relative.
    cdef vec distrust = splat(reduction.distrust), floor = splat(REAL_MIN / REAL_EPSILON), x_norm, norms, distance
    cdef unsigned doubtful
    cdef real* cells
    for row in range(tile.n_rows):
        cells, x_norm = out + row * stride, splat(x_norms[row])
        for start from 0 <= start < stride by LANES:
            norms = x_norm + load(y_norms + start)
            distance = norms - splat(2) * load(cells + start)
            store(cells + start, distance)
            doubtful = lanes_at_most(distance, distrust * norms + floor)
            while doubtful:
                column = start + lowest_lane(doubtful)
                doubtful &= doubtful - 1
                if column >= tile.n_columns:
                    cells[column] = 0
                elif reduction.x.indptr == NULL:
                    cells[column] = squared_distance(reduction, tile.row + row, tile.column + column)
                else:
                    cells[column] = sparse_pair(reduction, tile.row + row, tile.column + column)
