# Distances as |x|^2 + |y|^2 - 2 x.y. That cancels for close points, so those are recomputed from differences.

cdef real squared_distance(const Reduction* reduction, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef Py_ssize_t d = reduction.n_features, whole = d - d % LANES, block, k
    cdef const real* x = <const real*>reduction.x.values + row * d
    cdef const real* y = <const real*>reduction.y.values + column * d
    cdef const real* weights = <const real*>reduction.weights
    cdef bint scaled = reduction.term == Term.SCALED
    cdef vec differences, partial, run = splat(0)
    cdef double total = 0
    cdef real difference, rest = 0
    for block from 0 <= block < whole by FEATURE_BLOCK * LANES // 2:
        partial = splat(0)
        for k from block <= k < min(block + FEATURE_BLOCK * LANES // 2, whole) by LANES:
            differences = load(x + k) - load(y + k)
            if scaled:
                differences = differences * load(weights + k)
            partial += differences * differences
        run += partial
        if sizeof(real) == sizeof(float) and block % FEATURE_RUN == 0 and block:
            total, run = total + sum_lanes(run), splat(0)
    for k in range(whole, d):
        difference = (x[k] - y[k]) * (weights[k] if scaled else 1)
        rest += difference * difference
    return <real>(total + sum_lanes(run) + rest)


cdef void recompute_doubtful(
    const Reduction* reduction, const Panels* panels, Py_ssize_t first_row, Py_ssize_t n_rows, Py_ssize_t first_column,
    Py_ssize_t n_columns,
) noexcept nogil:
    cdef Py_ssize_t row, start, column, down = panels.tile.row, across = panels.tile.column
    cdef unsigned doubtful
    cdef vec norms
    cdef real* cells
    for row in range(first_row, min(first_row + n_rows, panels.n_rows)):
        cells = panels.out + row * panels.stride
        for start from first_column <= start < first_column + n_columns by LANES:
            norms = splat(panels.x_norms[row]) + load(panels.y_norms + start)
            doubtful = lanes_at_most(
                load(cells + start) - splat(reduction.min_safe_fraction) * norms, splat(DISTANCE_FLOOR)
            )
            while doubtful:
                column = start + lowest_bit(doubtful)
                doubtful &= doubtful - 1
                if column >= panels.n_columns:
                    cells[column] = 0
                elif not has_sparse_rows(reduction):
                    cells[column] = squared_distance(reduction, down + row, across + column)
                else:
                    cells[column] = sparse_pair(reduction, down + row, across + column, panels.scratch)


cdef inline void store_distances(
    int n_rows, const Reduction* reduction, const Panels* panels, Py_ssize_t row, Py_ssize_t column, const vec* dots
) noexcept nogil:
    """Store a register tile of dot products as distances."""
    cdef Py_ssize_t stride = panels.stride
    cdef const real* x_norms = panels.x_norms + row
    cdef const real* y_norms = panels.y_norms + column
    cdef real* out = panels.out + row * stride + column
    cdef vec across[VECTORS]
    cdef vec minimum[VECTORS]
    cdef vec down, distance, margin, largest_down = splat(0)
    cdef int r, c
    for c in range(VECTORS):
        across[c] = load(y_norms + c * LANES)
    for r in range(n_rows):
        down = splat(x_norms[r])
        largest_down = down if r == 0 else vmax(largest_down, down)
        for c in range(VECTORS):
            distance = (down + across[c]) - splat(2) * dots[r * VECTORS + c]
            store(out + r * stride + c * LANES, distance)
            minimum[c] = distance if r == 0 else vmin(minimum[c], distance)
    # A test of each column against the longest row is quicker than one of each pair, and misses none.
    for c in range(VECTORS):
        distance = minimum[c] - splat(reduction.min_safe_fraction) * (largest_down + across[c])
        margin = distance if c == 0 else vmin(margin, distance)
    if lanes_at_most(margin, splat(DISTANCE_FLOOR)):
        recompute_doubtful(reduction, panels, row, n_rows, column, PANEL)


cdef void overlaps_to_distances(const Reduction* reduction, const Panels* panels) noexcept nogil:
    """Turn a whole tile of sparse rows' overlaps into distances."""
    cdef vec dots[VECTORS]
    cdef Py_ssize_t row, column
    cdef int c
    for row in range(panels.n_rows):
        for column from 0 <= column < panels.n_columns by PANEL:
            for c in range(VECTORS):
                dots[c] = load(panels.out + row * panels.stride + column + c * LANES)
            store_distances(1, reduction, panels, row, column, dots)
