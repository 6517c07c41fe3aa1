# The multipole method's loops, on points of one to three axes. For float64 only.

cdef enum:
    SERIES_POINTS = 32  # points whose polynomials are tabulated at a time
    AXIS_STRIDE = MAX_ORDER * SERIES_POINTS


cdef inline void distance_rows(
    int n_axes, bint divides, const Metric* metric, const real* points, Py_ssize_t stride, const Tile* tile, real* out
) noexcept nogil:
    cdef vec own[MAX_AXES]
    cdef vec scales[MAX_AXES]
    cdef vec total, difference
    cdef Py_ssize_t row, column, width = tile.stride
    cdef const real* columns = points + tile.column
    cdef int axis
    for row in range(tile.n_rows):
        for axis in range(n_axes):
            own[axis], scales[axis] = splat(points[axis * stride + tile.row + row]), splat(metric.scales[axis])
        for column from 0 <= column < width by LANES:
            total = splat(0)
            for axis in range(n_axes):
                difference = own[axis] - load(columns + axis * stride + column)
                difference = difference / scales[axis] if divides else difference * scales[axis]
                total = held(total + difference * difference)
            store(out + row * width + column, total)


cdef void squared_distances(
    const Metric* metric, const double* points, Py_ssize_t stride, const Tile* tile, double* out
) noexcept nogil:
    if sizeof(real) != sizeof(double):
        return
    if metric.divides:
        distance_rows(metric.n_axes, True, metric, <real*>points, stride, tile, <real*>out)
    elif metric.n_axes == 1:
        distance_rows(1, False, metric, <real*>points, stride, tile, <real*>out)
    elif metric.n_axes == 2:
        distance_rows(2, False, metric, <real*>points, stride, tile, <real*>out)
    else:
        distance_rows(3, False, metric, <real*>points, stride, tile, <real*>out)


cdef inline void tabulate_polynomials(
    const Series* series, Py_ssize_t first, Py_ssize_t count, Py_ssize_t padded, const double* weights, real* table
) noexcept nogil:
    """table[axis, degree, point]. Those of the first axis are multiplied by any weights, and are 0 in the padding."""
    cdef real places[SERIES_POINTS]
    cdef const double* coordinates
    cdef real* rows
    cdef Py_ssize_t axis, degree, i
    for axis in range(series.n_axes):
        rows, coordinates = table + axis * AXIS_STRIDE, series.points + axis * series.stride + first
        for i from 0 <= i < padded by LANES:
            store(places + i, splat(0))
            store(rows + i, splat(0))
        for i in range(count):
            places[i] = (coordinates[i] - series.center[axis]) * series.inverse_radii[axis]
            rows[i] = weights[i] if weights != NULL and axis == 0 else 1
        for i from 0 <= i < padded by LANES:
            store(rows + SERIES_POINTS + i, load(rows + i) * load(places + i))
            store(places + i, splat(2) * load(places + i))
        for degree in range(2, series.order):
            for i from 0 <= i < padded by LANES:
                store(
                    rows + degree * SERIES_POINTS + i,
                    load(places + i) * load(rows + (degree - 1) * SERIES_POINTS + i)
                    - load(rows + (degree - 2) * SERIES_POINTS + i),
                )


cdef inline vec basis_function(int n_axes, const real* table, const int32_t* degrees) noexcept nogil:
    cdef vec value = load(table + degrees[0] * SERIES_POINTS)
    cdef int axis
    for axis in range(1, n_axes):
        value = value * load(table + axis * AXIS_STRIDE + degrees[axis] * SERIES_POINTS)
    return value


cdef inline void add_to_terms(
    int n_axes, const Series* series, const real* table, Py_ssize_t padded, real* moments
) noexcept nogil:
    cdef vec totals[LANES]
    cdef Py_ssize_t term, i
    cdef int lane
    for term from 0 <= term < series.n_terms by LANES:
        for lane in range(LANES):
            totals[lane] = splat(0)
        for i from 0 <= i < padded by LANES:
            for lane in range(LANES):
                totals[lane] += basis_function(n_axes, table + i, series.degrees + (term + lane) * n_axes)
        store(moments + term, load(moments + term) + sum_each(totals))


cdef void add_moments(const Series* series, const double* weights, Py_ssize_t count, double* moments) noexcept nogil:
    cdef real table[MAX_AXES * AXIS_STRIDE]
    cdef Py_ssize_t first, size, padded
    if sizeof(real) != sizeof(double):
        return
    for first from 0 <= first < count by SERIES_POINTS:
        size = min(count - first, <Py_ssize_t>SERIES_POINTS)
        padded = (size + LANES - 1) // LANES * LANES
        tabulate_polynomials(series, first, size, padded, weights + first, table)
        if series.n_axes == 1:
            add_to_terms(1, series, table, padded, <real*>moments)
        elif series.n_axes == 2:
            add_to_terms(2, series, table, padded, <real*>moments)
        else:
            add_to_terms(3, series, table, padded, <real*>moments)


cdef inline void sum_terms(
    int n_axes, const Series* series, const real* table, const double* coefficients, real* values
) noexcept nogil:
    """At four vectors of points."""
    cdef vec totals[4]
    cdef Py_ssize_t term
    cdef int c
    for c in range(4):
        totals[c] = splat(0)
    for term in range(series.n_terms):
        for c in range(4):
            totals[c] += splat(coefficients[term]) * basis_function(
                n_axes, table + c * LANES, series.degrees + term * n_axes
            )
    for c in range(4):
        store(values + c * LANES, totals[c])


cdef void add_values(const Series* series, const double* coefficients, Py_ssize_t count, double* sums) noexcept nogil:
    cdef real table[MAX_AXES * AXIS_STRIDE]
    cdef real values[SERIES_POINTS]
    cdef Py_ssize_t first, size, padded, i
    if sizeof(real) != sizeof(double):
        return
    for first from 0 <= first < count by SERIES_POINTS:
        size = min(count - first, <Py_ssize_t>SERIES_POINTS)
        padded = (size + 4 * LANES - 1) // (4 * LANES) * (4 * LANES)
        tabulate_polynomials(series, first, size, padded, NULL, table)
        for i from 0 <= i < padded by 4 * LANES:
            if series.n_axes == 1:
                sum_terms(1, series, table + i, coefficients, values + i)
            elif series.n_axes == 2:
                sum_terms(2, series, table + i, coefficients, values + i)
            else:
                sum_terms(3, series, table + i, coefficients, values + i)
        for i in range(size):
            sums[first + i] += values[i]


cdef inline void transform_block(
    int n_rows, int n_vectors, const Transform* transform, Py_ssize_t column, double** inputs, double** outputs,
    bint adds,
) noexcept nogil:
    cdef vec totals[DOT_ROWS * VECTORS]
    cdef vec across[VECTORS]
    cdef const real* rows[DOT_ROWS]
    cdef const real* entries = <real*>transform.entries + column
    cdef Py_ssize_t k, stride = transform.stride
    cdef real* out
    cdef int r, c
    for r in range(n_rows):
        rows[r] = <real*>inputs[r]
        for c in range(n_vectors):
            totals[r * VECTORS + c] = splat(0)
    for k in range(transform.depth):
        for c in range(n_vectors):
            across[c] = held(load(entries + k * stride + c * LANES))
        for r in range(n_rows):
            for c in range(n_vectors):
                totals[r * VECTORS + c] += splat(rows[r][k]) * across[c]
    for r in range(n_rows):
        for c in range(n_vectors):
            out = <real*>outputs[r] + column + c * LANES
            store(out, load(out) + totals[r * VECTORS + c] if adds else totals[r * VECTORS + c])


cdef inline void transform_panel(
    int n_vectors, const Transform* transform, Py_ssize_t column, double** inputs, double** outputs, Py_ssize_t count,
    bint adds,
) noexcept nogil:
    cdef Py_ssize_t row, whole = count - count % DOT_ROWS
    for row from 0 <= row < whole by DOT_ROWS:
        transform_block(DOT_ROWS, n_vectors, transform, column, inputs + row, outputs + row, adds)
    for row in range(whole, count):
        transform_block(1, n_vectors, transform, column, inputs + row, outputs + row, adds)


cdef void transform_rows(
    const Transform* transform, double** inputs, double** outputs, Py_ssize_t count, bint adds
) noexcept nogil:
    cdef Py_ssize_t column = 0, n_vectors = (transform.width + LANES - 1) // LANES
    if sizeof(real) != sizeof(double):
        return
    while n_vectors:
        if n_vectors == 1:
            transform_panel(1, transform, column, inputs, outputs, count, adds)
            return
        if n_vectors == 2 or n_vectors == VECTORS + 1:  # a single vector has too few sums to hide their latency
            transform_panel(2, transform, column, inputs, outputs, count, adds)
            column, n_vectors = column + 2 * LANES, n_vectors - 2
        else:
            transform_panel(VECTORS, transform, column, inputs, outputs, count, adds)
            column, n_vectors = column + PANEL, n_vectors - VECTORS
