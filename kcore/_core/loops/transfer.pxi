# Copies values between the caller's arrays and tiles.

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


cdef double sum_squares(const void* array, Py_ssize_t count) noexcept nogil:
    cdef const real* values = <const real*>array
    cdef vec totals[4]
    cdef real rest = 0
    cdef Py_ssize_t start, i, whole = count - count % (4 * LANES)
    for i in range(4):
        totals[i] = splat(0)
    for start from 0 <= start < whole by 4 * LANES:
        for i in range(4):
            totals[i] += load(values + start + i * LANES) * load(values + start + i * LANES)
    for i in range(whole, count):
        rest += values[i] * values[i]
    return sum_lanes(totals[0] + totals[1] + totals[2] + totals[3]) + rest


cdef inline void read_typed(const Matrix* matrix, const stored* values, const Tile* tile, real* out) noexcept nogil:
    """The last column also fills the padding."""
    cdef Py_ssize_t down = matrix.row_stride, across = matrix.column_stride, stride = tile.stride, row, column
    values += tile.row * down + tile.column * across
    if across == 1:
        for row in range(tile.n_rows):
            for column in range(tile.n_columns):
                out[row * stride + column] = values[row * down + column]
    else:
        for column in range(tile.n_columns):
            for row in range(tile.n_rows):
                out[row * stride + column] = values[row * down + column * across]
    for row in range(tile.n_rows):
        for column in range(tile.n_columns, stride):
            out[row * stride + column] = out[row * stride + tile.n_columns - 1]


cdef void read_tile(const Matrix* matrix, const Tile* tile, void* out) noexcept nogil:
    if matrix.is_single:
        read_typed(matrix, <float*>matrix.values, tile, <real*>out)
    else:
        read_typed(matrix, <double*>matrix.values, tile, <real*>out)


cdef inline bint copy_run(const real* source, Py_ssize_t step, Py_ssize_t count, stored* out) noexcept nogil:
    """Copy values that lie `step` apart to adjacent cells. Returns whether all are finite there."""
    cdef real limit = FLT_MAX if stored is float else DBL_MAX
    cdef Py_ssize_t i, whole = count - count % LANES if sizeof(stored) == sizeof(real) and step == 1 else 0
    cdef unsigned finite = ALL_LANES
    cdef vec values
    for i from 0 <= i < whole by LANES:
        values = load(source + i)
        finite &= lanes_at_most(vabs(values), splat(limit))
        store(<real*>(out + i), values)
    for i in range(whole, count):
        out[i] = <stored>source[i * step]
        if not -limit <= out[i] <= limit:
            finite = 0
    return finite == ALL_LANES


cdef inline bint copy_columns(
    const real* values, Py_ssize_t stride, Py_ssize_t n_rows, real* out, Py_ssize_t across, bint prefetches
) noexcept nogil:
    """Copy a few columns, of at least LANES rows, to runs that start `across` apart. Returns whether all are finite."""
    cdef const real* rows[LANES]
    cdef vec columns[COLUMNS]
    cdef vec seen = splat(0)
    cdef Py_ssize_t start, row, i
    for i in range(LANES):
        rows[i] = values + i * stride
    for start from 0 <= start < n_rows by LANES:
        row = min(start, n_rows - LANES)
        load_columns(rows, row * stride, columns)
        for i in range(COLUMNS):
            if prefetches:  # each run is a cache miss, and too short for the hardware to prefetch
                prefetch(out + (i + 8) * across + row)
            store(out + i * across + row, columns[i])
            seen += splat(0) * columns[i]
    return is_finite(seen)


cdef inline bint write_typed(const real* values, const Tile* tile, const Matrix* matrix, stored* out) noexcept nogil:
    cdef Py_ssize_t row, column, whole = 0, down = matrix.row_stride, across = matrix.column_stride
    cdef bint finite = True
    out += tile.row * down + tile.column * across
    if across == 1:
        for row in range(tile.n_rows):
            finite &= copy_run(values + row * tile.stride, 1, tile.n_columns, out + row * down)
    elif down == 1:
        if sizeof(stored) == sizeof(real) and tile.n_rows >= LANES:
            whole = tile.n_columns - tile.n_columns % COLUMNS
        for column from 0 <= column < whole by COLUMNS:
            finite &= copy_columns(
                values + column, tile.stride, tile.n_rows, <real*>(out + column * across), across, True
            )
        for column in range(whole, tile.n_columns):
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


cdef inline void stream_run(const real* source, Py_ssize_t count, real* out) noexcept nogil:
    """Copy at least a cache line's worth of values. Whole lines bypass the cache."""
    cdef Py_ssize_t per_line = 64 // sizeof(real), head = -<size_t>out % 64 // sizeof(real), i
    cdef Py_ssize_t end = count - (count - head) % per_line
    for i in range(head):
        out[i] = source[i]
    for i from head <= i < end by LANES:
        stream(out + i, load(source + i))
    for i in range(end, count):
        out[i] = source[i]


cdef void mirror_tile(const Matrix* matrix, const Tile* tile, bint bypasses_cache) noexcept nogil:
    """Copy a tile across the diagonal. Nothing near those cells is in use, so caching them would be wasted."""
    cdef Py_ssize_t stride = matrix.row_stride, count = tile.n_rows, whole = 0, column, i
    cdef const real* values = <real*>matrix.values + tile.row * stride + tile.column
    cdef real* out = <real*>matrix.values + tile.column * stride + tile.row
    cdef real runs[COLUMNS][MAX_TILE]
    cdef Matrix transpose = Matrix(matrix.values, 1, stride, matrix.is_single)
    cdef Tile rest
    cdef bint has_partial_lines = (<size_t>out | stride * sizeof(real)) % 64 != 0
    if bypasses_cache and count >= 16:
        whole = tile.n_columns - tile.n_columns % COLUMNS
    for column from 0 <= column < whole by COLUMNS:
        for i in range(COLUMNS if has_partial_lines else 0):
            prefetch(out + (column + i + 12) * stride)
            prefetch(out + (column + i + 12) * stride + count)
        copy_columns(values + column, stride, count, runs[0], MAX_TILE, False)
        for i in range(COLUMNS):
            stream_run(runs[i], count, out + (column + i) * stride)
    finish_streams()
    rest = Tile(tile.row, count, tile.column + whole, tile.n_columns - whole, stride)
    write_tile(values + whole, &rest, &transpose)


cdef void symmetrize(void* square, const Tile* tile) noexcept nogil:
    cdef real* values = <real*>square
    cdef Py_ssize_t row, column
    for row in range(tile.n_rows):
        for column in range(row):
            values[column * tile.stride + row] = values[row * tile.stride + column]
