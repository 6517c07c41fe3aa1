# Between the caller's arrays and tiles.

ctypedef fused stored:
    float
    double


cdef void survey(const void* array, Py_ssize_t count, double* largest, double* smallest) noexcept nogil:
    cdef const real* values = <const real*>array
    cdef real rest[LANES]
    cdef vec size, zero = splat(0), high = zero, low = splat(INFINITY)
    cdef unsigned finite = ALL_LANES
    cdef Py_ssize_t start, lane, whole = count - count % LANES
    for lane in range(LANES):
        rest[lane] = values[whole + lane] if whole + lane < count else 0
    for start from 0 <= start < whole + 1 by LANES:
        size = vabs(load(values + start if start < whole else <const real*>rest))
        finite &= lanes_at_most(size, splat(INFINITY))
        high = vmax(high, size)
        low = vmin(low, if_equal(size, zero, splat(INFINITY), size))
    largest[0], smallest[0] = 0 if finite == ALL_LANES else INFINITY, INFINITY
    store(rest, high)
    for lane in range(LANES):
        largest[0] = max(largest[0], <double>rest[lane])
    store(rest, low)
    for lane in range(LANES):
        smallest[0] = min(smallest[0], <double>rest[lane])


cdef void read_tile(const Matrix* matrix, const Tile* tile, void* out) noexcept nogil:
    """From a matrix of float64."""
    cdef const double* source
    cdef Py_ssize_t row, column
    for row in range(tile.n_rows):
        source = <double*>matrix.values + (tile.row + row) * matrix.row_stride + tile.column * matrix.column_stride
        for column in range(tile.stride):
            (<real*>out)[row * tile.stride + column] = source[min(column, tile.n_columns - 1) * matrix.column_stride]


cdef inline bint copy_run(const real* source, Py_ssize_t step, Py_ssize_t count, stored* out) noexcept nogil:
    """Copy values that lie `step` apart to adjacent cells. Returns whether all are finite there."""
    cdef real limit = FLT_MAX if stored is float else DBL_MAX
    cdef Py_ssize_t i, whole = count - count % LANES if sizeof(stored) == sizeof(real) else 0
    cdef unsigned finite = ALL_LANES
    cdef vec values
    for i from 0 <= i < whole by LANES:
        values = load(source + i) if step == 1 else load_strided(source + i * step, step)
        finite &= lanes_at_most(vabs(values), splat(limit))
        store(<real*>(out + i), values)
    for i in range(whole, count):
        out[i] = <stored>source[i * step]
        if not -limit <= out[i] <= limit:
            finite = 0
    return finite == ALL_LANES


cdef inline bint write_typed(const real* values, const Tile* tile, const Matrix* matrix, stored* out) noexcept nogil:
    cdef Py_ssize_t row, column, down = matrix.row_stride, across = matrix.column_stride
    cdef bint finite = True
    out += tile.row * down + tile.column * across
    if across == 1:
        for row in range(tile.n_rows):
            finite &= copy_run(values + row * tile.stride, 1, tile.n_columns, out + row * down)
    elif down == 1:
        for column in range(tile.n_columns):
            # Each run is a cache miss of its own, too short for the processor to see coming.
            for row from 0 <= row < tile.n_rows + 7 by 8:
                prefetch(out + (column + 8) * across + row)
            finite &= copy_run(values + column, tile.stride, tile.n_rows, out + column * across)
    else:
        for row in range(tile.n_rows):
            for column in range(tile.n_columns):
                finite &= copy_run(values + row * tile.stride + column, 1, 1, out + row * down + column * across)
    return finite


cdef bint write_tile(const void* values, const Tile* tile, const Matrix* matrix) noexcept nogil:
    if matrix.is_single:
        return write_typed(<const real*>values, tile, matrix, <float*>matrix.values)
    return write_typed(<const real*>values, tile, matrix, <double*>matrix.values)


cdef void symmetrize(void* square, const Tile* tile) noexcept nogil:
    cdef real* values = <real*>square
    cdef Py_ssize_t row, column
    for row in range(tile.n_rows):
        for column in range(row):
            values[column * tile.stride + row] = values[row * tile.stride + column]
